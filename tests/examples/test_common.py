"""Reading tables as people save them, and refusing options early."""

import gzip

import pytest

from examples import common

NAMES, NUMBERS = ["label", "text"], ["1", "2"]
ROWS = [["café", 'hot; black, and "strong"'], ["tea", "green"]]
CLEAN = 'label,text\ncafé,"hot; black, and ""strong"""\ntea,green\n'


@pytest.fixture
def read(tmp_path):
    def call(content, columns=NAMES, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return common.read_table(tmp_path / name, columns, **options)

    return call


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("label,text", " Label , TEXT"),
        'Drinks; by "kind", 2024\n\n' + CLEAN,
        'label;text\ncafé;"hot; black, and ""strong"""\ntea;green',
        'id\ttext\tlabel\n1\thot; black, and "strong"\tcafé\n2\tgreen\ttea\n',
        CLEAN.replace("black, and", "black,\nand"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == ROWS


def test_a_table_without_a_header_is_read_by_column_number(read):
    assert read("# Drinks, hot\n" + CLEAN.partition("\n")[2], NUMBERS) == ROWS


def test_a_table_can_be_gzipped_or_in_a_stated_encoding(read):
    assert read(gzip.compress(CLEAN.encode()), name="table.csv.gz") == ROWS
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "is not utf-8 text; give its --encoding"),
        ("label,text".encode("utf-16-le"), "is not utf-8 text"),
        (CLEAN + "milk,cold, white\n", "line 4: more than 2 cells"),
        (CLEAN + "milk,\n", "line 4: column 'text' is empty"),
        (CLEAN + 'milk,"cold\nwater,clear\n', 'line 4: a cell that starts with "'),
        ("kind,body\na,b\n", "found no columns 'label' and 'text'. Give --columns"),
        ("label,text,text\na,b,c\n", "found no columns"),
        ("label,text\n", "has no rows of data"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, content, message):
    with pytest.raises(SystemExit, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SystemExit, match=r"cannot read .*absent\.txt"):
        common.read_text(tmp_path / "absent.txt")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--epochs 0", "must be over 0"),
        ("--device tpu", "unknown device 'tpu'"),
        ("--plot absent/a.png", "a folder that exists"),
        ("--plot a.txt", "give a .png"),
    ],
)
def test_a_bad_option_is_refused_before_any_training(arguments, message, capsys):
    with pytest.raises(SystemExit):
        common.Options("", epochs=1, plot="a.png").start(arguments.split())
    assert message in capsys.readouterr().err
