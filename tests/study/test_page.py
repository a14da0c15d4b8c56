"""The page, in a real browser."""

import os
import shutil

import pytest
from hypothesis import HealthCheck, given, settings

import tinygrad_nn as tn
from tests.study import programs
from tinygrad_nn import study


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root.
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, chromium_sandbox=not is_root)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. The test fails if it logs an error or asks for anything else."""
    page, problems, path = browser.new_page(offline=True), [], tmp_path / "graph.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))

    def show(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert problems == []


def small_graph():
    w = tn.tensor(3.0, requires_grad=True)
    with study.record():
        h = w * 2
        loss = h * w
    return study.graph(loss)


def test_buttons_keys_and_slider_step_through_both_passes(show):
    page = show(small_graph().html())

    def state():
        flowing = page.locator(".flow").all_text_contents()
        return page.text_content("#status"), flowing, page.text_content(".leaf .grad")

    assert state() == ("Backward: start", [], "")
    page.click("#next")
    assert state() == ("Backward: 1 of 2", ["3", "6"], "grad 6 + …")
    page.keyboard.press("ArrowRight")
    assert state() == ("Backward: 2 of 2", ["6"], "grad 12")
    assert page.is_disabled("#next")
    page.click("#previous")
    assert state() == ("Backward: 1 of 2", ["3", "6"], "grad 6 + …")
    page.locator("#slider").fill("1")
    assert state() == ("Forward: 1 of 2", ["3"], "")
    assert page.locator(".card.waiting").count() == 1
    page.keyboard.press("ArrowRight")
    assert state() == ("Forward: 2 of 2", ["6", "3"], "")
    page.keyboard.press("Home")
    assert state() == ("Forward: start", [], "")


def test_a_click_shows_the_rule_and_the_source_line(show):
    page = show(small_graph().html())
    page.locator(".card.op").first.click()
    assert page.text_content("#title") == "h = Mul(a=w, b=2)"
    assert page.text_content("dd.line").endswith("h = w * 2")
    assert "return grad * b" in page.text_content("dd.code")


def test_a_box_opens_and_closes(show):
    page = show(study.graph(programs.residual_loss(blocks=10)).html())
    page.click("#next")
    page.locator(".card.box").last.dblclick()
    assert [title.split()[-1] for title in page.locator(".op .title").all_text_contents()] == [
        "Linear",
        "Tanh",
        "Add",
    ]
    page.keyboard.press("End")
    assert "weight=model.9.inner.weight" in page.text_content("#title")
    page.keyboard.press("Escape")
    assert page.locator(".card.box").count() == 10
    assert page.text_content("#status") == "Backward: 1 of 11"


@settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(program=programs.programs)
def test_the_numbers_are_those_of_backward(show, program):
    with study.record():
        loss, xs = programs.run(program)
    page = show(study.graph(loss).html())
    expected = programs.true_gradients(loss, xs)
    page.keyboard.press("End")
    cards = page.locator(".card").evaluate_all(
        """cards => cards.map(card => {
            card.dispatchEvent(new MouseEvent("click"));
            const rows = document.querySelectorAll("dd.incoming, dd.gradient");
            return [[...rows].map(row => row.textContent), card.textContent];
        })"""
    )
    rows = [(row, card) for rows, card in cards for row in rows if row.startswith("grad xs[")]
    printed = {row.split()[1]: programs.shown(row) for row, _ in rows}
    assert printed == {name: programs.rounded(grad) for name, grad in expected.items()}
    for row, card in rows:
        if (grad := expected[row.split()[1]]).ndim == 0:
            assert f"grad {grad + 0:.4g}\n" in card


def test_markup_in_a_name_stays_text_also_in_a_notebook(show):
    graph = study.graph(programs.hostile_loss())
    for html, framed in ((graph.html(), False), (graph._repr_html_(), True)):
        page = show('<meta charset="utf-8">' * framed + html)
        scope = page.frame_locator("iframe") if framed else page
        scope.locator(".card.op").first.click()
        assert f"weight=model.{programs.HOSTILE}.weight" in scope.locator("#title").text_content()
        assert scope.locator("dd.line").text_content().endswith('</script><b>"<!--')
        assert scope.locator("b").count() == 0
