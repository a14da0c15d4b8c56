import re

import pytest

from docs import make_api


def names(page):
    """(section, name) for each entry. Parameters and descriptions may differ."""
    found = set()
    for section, body in re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", page, re.S | re.M):
        repeats = "".join(re.findall(r"^- As in `tinygrad_nn`:(.*)", body, re.M))
        entries = re.findall(r"^- `(\w+)", body, re.M) + re.findall(r"\w+", repeats)
        found |= {(section, name) for name in entries}
    return found


def test_the_api_reference_lists_exactly_the_public_names():
    pytest.importorskip("sklearn")
    listed = names(make_api.PAGE.read_text("utf-8"))
    assert {("nn", "Linear"), ("Tensor", "sum")} <= listed
    assert listed == names(make_api.page()), "run: python docs/make_api.py"
