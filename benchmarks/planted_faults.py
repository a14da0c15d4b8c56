"""Show that the op table's tests can fail: plant a fault in each backward rule, and see it caught.

    python benchmarks/planted_faults.py [Op ...]

Each part of each rule gets a wrong sign, and then a factor that is 1% too large. The table's own
finite-difference test then runs on the rows that reach that part, as do the tests of
`tests/ops/test_one_way.py`. It needs the `test` extra.
"""

import argparse
import collections
import contextlib
import functools
import sys
import warnings
from pathlib import Path
from unittest import mock

from hypothesis import Phase, settings

from tinygrad_nn.ops.apply import rules_for
from tinygrad_nn.ops.op import Rule

sys.path.insert(0, str(Path(__file__).parents[1]))

import tests.conftest  # noqa: F401  (It chooses the examples that Hypothesis draws.)
from tests import standin
from tests.ops import test_one_way, test_table
from tests.ops.rows import our_ops
from tests.ops.table import TABLE
from tinygrad_nn.arrays.sparse import Patch, Rows, Zeroed

FAULTS = {"wrong sign": -1.0, "wrong factor": 1.01}
CHECK = test_table.test_values_and_two_orders_of_derivatives_are_right
TESTS = {
    **{row.name: functools.partial(CHECK, row, "cpu") for row in TABLE},
    "one cast": test_one_way.test_one_cast_passes_the_gradient_back,
    "a watched index": test_one_way.test_a_watched_0d_index_passes_the_gradient_back,
    "one transfer": lambda: test_one_way.test_one_transfer_passes_the_gradient_back("cuda"),
}


def scaled(part, factor):
    if isinstance(part, Patch | Zeroed):
        return part._replace(values=part.values * factor)
    if isinstance(part, Rows):
        return part._replace(source=part.source * factor)
    return part * factor


@contextlib.contextmanager
def intercepted(op, change):
    """Pass each gradient that op's rules return through `change(part's name, gradient)`."""

    def wrap(name, rule):
        def wrapper(*arguments):
            result = rule(*arguments)
            if type(result) not in (tuple, list):
                return result if result is None else change(name, result)
            names = (op.parameters[min(i, len(op.parameters) - 1)] for i in range(len(result)))
            return tuple(
                x if x is None else change(f"{name}[{p}]", x) for p, x in zip(names, result)
            )

        return wrapper

    rules = [
        rule and Rule(wrap(rule.function.__name__, rule.function), rule.reads) for rule in op.rules
    ]
    with mock.patch.object(op, "rules", rules):
        rules_for.cache_clear()
        yield
    rules_for.cache_clear()


def fails(test):
    try:
        TESTS[test]()
    except AssertionError:
        return True
    return False


def survey(ops):
    """Run the table unharmed. For each op and part: its rows, and whether it was ever nonzero."""
    rows, nonzero = {op: collections.defaultdict(dict) for op in ops}, set()

    def note(op, name, part):
        rows[op][name][test] = None  # An ordered set.
        if (op, name) not in nonzero and (
            isinstance(part, Patch | Zeroed | Rows) or (part != 0).any()
        ):
            nonzero.add((op, name))
        return part

    with contextlib.ExitStack() as stack:
        for op in ops:
            stack.enter_context(intercepted(op, functools.partial(note, op)))
        for test in TESTS:
            TESTS[test]()
    return rows, nonzero


def caught_by(op, target, fault, rows):
    with intercepted(op, lambda name, part: fault(part) if name == target else part):
        return next(filter(fails, rows), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("ops", nargs="*", help="names of Op classes; by default, all")
    chosen = parser.parse_args().ops
    ops = {op.__name__: op for op in our_ops() if op.rules}
    if unknown := set(chosen) - set(ops):
        parser.error(f"no op with a rule is called {', '.join(unknown)}")
    sys.modules.update(standin.modules)
    warnings.simplefilter("ignore")
    phases = Phase.explicit, Phase.generate  # A failure need not be shrunk.
    settings.register_profile("faults", settings(), phases=phases, report_multiple_bugs=False)
    settings.load_profile("faults")

    reached, nonzero = survey([ops[name] for name in chosen or ops])
    planted, missed = 0, []
    for op, parts in reached.items():
        expected = [rule.function.__name__ for rule in op.rules if rule]
        if any("[" in name for name in parts):
            expected = [f"backward[{p}]" for p, own in zip(op.parameters, op.operands) if own]
        missed += [f"{op.__name__}.{name}: never runs" for name in expected if name not in parts]
        for name, rows in parts.items():
            faults = {kind: functools.partial(scaled, factor=k) for kind, k in FAULTS.items()}
            if (op, name) not in nonzero:  # No sign or factor can spoil a zero.
                faults = {"not zero": lambda part: part + 1}
            for kind, fault in faults.items():
                row = caught_by(op, name, fault, rows)
                planted += 1
                print(f"{op.__name__ + '.' + name:36} {kind:13} {row or 'SURVIVED'}", flush=True)
                if row is None:
                    missed.append(f"{op.__name__}.{name}: {kind}")
    print(f"{planted} faults in {len(reached)} ops; {len(missed)} missed", *missed, sep="\n")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
