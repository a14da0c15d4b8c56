"""What the examples share: options, reading files, the text that comes with Python, and plots."""

import argparse
import ast
import csv
import functools
import gzip
import io
import math
import sys
import sysconfig
import unicodedata
from pathlib import Path
from pydoc_data.topics import topics

from matplotlib.figure import Figure

import tinygrad_nn as tn

PACKAGES = ["asyncio", "email", "http", "importlib", "logging", "unittest", "urllib", "xml"]


class Options(argparse.ArgumentParser):
    """A parser with --seed and --device, and with those of the other usual options it is given."""

    def __init__(self, description, *, plot, epochs=None, data=None, columns=None, device=True):
        super().__init__(description=description, formatter_class=Help)
        if data:
            self.add_argument("--data", help=data)
            self.add_argument("--encoding", default="utf-8", help="of the files")
        if columns:
            about = "their names in the table's header or, if it has none, their numbers from 1"
            self.add_argument("--columns", nargs=len(columns), default=columns, help=about)
        if epochs:
            self.number("--epochs", epochs, "passes over the training data")
        if device:
            self.add_argument("--device", default="cpu", help="cpu or cuda")
        self.add_argument("--seed", type=int, default=0, help="of all random choices")
        self.add_argument("--plot", type=Path, default=plot, help="where to save the picture")

    def number(self, name, default, about):
        def positive(text):
            if not 0 < (value := type(default)(text)) < math.inf:
                raise argparse.ArgumentTypeError(f"must be over 0, not {text}")
            return value

        self.add_argument(name, type=positive, default=default, help=about)

    def start(self, argv):
        """Read the options, refuse now what would fail after the training, and set the seed."""
        args = self.parse_args(argv)
        if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe may not take every character.
            sys.stdout.reconfigure(errors="replace")
        if args.plot.suffix not in (".png", ".svg", ".pdf") or not args.plot.parent.is_dir():
            self.error(f"--plot {args.plot}: give a .png, .svg or .pdf in a folder that exists")
        try:
            tn.zeros(1, device=getattr(args, "device", "cpu"))
            tn.manual_seed(args.seed)
        except (RuntimeError, ValueError) as error:
            self.error(str(error))
        return args


class Help(argparse.ArgumentDefaultsHelpFormatter, argparse.RawDescriptionHelpFormatter):
    """Shows the defaults, and keeps the paragraphs of a script's docstring."""


def read_text(path, encoding="utf-8"):
    """A text file, gzipped or not, with plain line ends and without a byte-order mark."""
    try:
        with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding=encoding) as f:
            text = f.read().removeprefix("\ufeff")
    except UnicodeError:
        text = None
    except (OSError, EOFError, LookupError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if text is None or "\0" in text:
        sys.exit(f"{path} is not {encoding} text; give its --encoding, such as cp1252 or utf-16")
    return unicodedata.normalize("NFC", text)  # An accented letter has two spellings.


def read_table(path, columns, encoding="utf-8", kinds=(str, str)):
    """These columns of a CSV or TSV file, as a list of rows. `kinds` converts each column.

    Columns are given by name, and then whatever is above the header is skipped; or by number, for
    a file with no header, and then only opening comments ("# ...") are. Empty rows are skipped.
    """
    lines = io.StringIO(read_text(path, encoding)).readlines()
    csv.field_size_limit(2**30)
    start, delimiter, width, places = _layout(path, lines, columns)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    table, line = [], start + 1
    try:
        for row in reader:
            cells = [" ".join(unicodedata.normalize("NFKC", cell).split()) for cell in row]
            cells += [""] * width
            if any(cells[width:]):
                raise ValueError(f"more than {width} cells; put text with {delimiter!r} in quotes")
            if any(cells):
                if empty := [name for name, place in zip(columns, places) if not cells[place]]:
                    raise ValueError(f"column {empty[0]!r} is empty; fill it or delete the row")
                table.append([kind(cells[place]) for kind, place in zip(kinds, places)])
            line = start + reader.line_num + 1
    except csv.Error:
        sys.exit(f'{path}, line {line}: a cell that starts with " must end so, and use "" inside')
    except ValueError as error:
        sys.exit(f"{path}, line {line}: {error}")
    return table or sys.exit(f"{path} has no rows of data")


def _layout(path, lines, columns):
    """Where the data starts, its delimiter, how many columns it has, and where ours are."""
    names = [column.casefold() for column in columns]
    numbered = all(name.isdecimal() and int(name) > 0 for name in names)
    # Text has commas and semicolons of its own, but only the delimiter is in nearly every line.
    delimiters = sorted("\t;,|", key=lambda mark: -sum(mark in line for line in lines))
    for start, line in enumerate(lines[:100]):
        if not line.strip(' \t\n;,"') or (numbered and line.startswith("# ")):
            continue
        for delimiter in delimiters:
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            cells = [cell.strip().casefold() for cell in row]
            if numbered and len(cells) >= max(map(int, names)):
                return start, delimiter, len(cells), [int(name) - 1 for name in names]
            if not numbered and all(cells.count(name) == 1 for name in names):
                return start + 1, delimiter, len(cells), [cells.index(name) for name in names]
        if numbered:
            break
    sys.exit(
        f"{path}: found no columns {' and '.join(map(repr, columns))}. Give --columns with their "
        "names in the header or, if there is no header or title, with their numbers from 1. The "
        f"file begins {''.join(lines[:3])[:80]!r}"
    )


def paragraphs():
    """Real English that every Python has: the text behind help(), each paragraph once."""
    return list(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))


@functools.cache
def docstrings():
    """Labelled English: (package, docstring), from the source of Python's own library."""
    found = {}
    for package in PACKAGES:
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
            if "test" not in path.parts[-4:-1]:
                for node in ast.walk(ast.parse(path.read_bytes())):
                    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                        found[" ".join((ast.get_docstring(node) or "").split())] = package
    return [(package, text) for text, package in found.items() if len(text) > 40]


def subplots(rows, columns, size=(4.5, 4), **options):
    """A figure's axes, each of this size in inches. It needs no display."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure.subplots(rows, columns, **options)


def save(ax, path):
    """Save the figure that holds these axes."""
    ax.figure.savefig(path)
    print(f"saved {path}")
