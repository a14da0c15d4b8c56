"""The page, in a real browser."""

import os
import re
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings

import tinygrad_nn as tn
from tests.study import programs
from tinygrad_nn import nn, study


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
    page.set_default_timeout(15_000)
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
    assert status(page) == "Backward: 2–4 of 31"


def status(page):
    return page.text_content("#status")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_box_shares_its_clock_with_the_view_round_it(show):
    page = show(study.graph(programs.residual_loss(blocks=10)).html())
    page.locator(".card.box").nth(8).dblclick()
    press(page, "ArrowRight")
    assert status(page) == "Backward: 6 of 31"
    press(page, "Escape")
    assert status(page) == "Backward: 6 of 31"
    assert "model.8" in page.text_content(".card.active")
    assert page.locator(".box .grad").nth(8).text_content().startswith("grad [[")
    press(page, "Enter", "ArrowRight")
    assert status(page) == "Backward: 7 of 31"
    page.click("#next")
    assert status(page) == "Backward: 8–10 of 31" and page.is_hidden("#trail")


def test_inside_a_box_a_shared_tensor_shows_its_sum_so_far(show):
    class Twice(nn.Module):
        def forward(self, h):
            return h + w * 10 + w * 20

    w, box = tn.tensor(1.0, requires_grad=True), Twice()
    with study.record():
        loss = box(w * 100) + w
    page = show(study.graph(loss, depth=0).html())
    page.locator(".card.box").dblclick()
    sums = []
    for _ in range(5):
        sums.append(page.text_content(".leaf .grad"))
        press(page, "ArrowRight")
    assert sums == [*(f"grad {n} + …" for n in (1, 21, 21, 31)), "grad 131"]


def test_the_current_card_stays_in_view_through_zooming_and_resizing(show):
    playwright = pytest.importorskip("playwright.sync_api")
    page = show(study.graph(programs.residual_loss(blocks=10), depth=3).html())
    press(page, *["ArrowRight"] * 12, "+", "+")
    playwright.expect(page.locator(".card.active")).to_be_in_viewport(ratio=0.9)
    page.set_viewport_size({"width": 390, "height": 800})
    playwright.expect(page.locator(".card.active")).to_be_in_viewport(ratio=0.9)


def test_the_forward_panel_has_no_gradient(show):
    page = show(small_graph().html())
    press(page, "Home", "ArrowRight")
    assert page.locator(".pane.value").count() == 2 and page.locator(".pane.grad").count() == 0
    assert "a * b" in page.text_content("dd.forward") and page.locator("dd.code").count() == 0


def test_enter_opens_a_box_after_a_click_on_next_and_tab_reaches_the_cards(show):
    page = show(study.graph(programs.residual_loss(blocks=10)).html())
    page.focus("#larger")
    press(page, "Tab", "Tab", "Tab")
    assert page.evaluate("document.activeElement.matches('.card.selected')")
    page.click("#next")
    page.click("#next")
    press(page, "Enter")
    assert page.text_content("#trail button:disabled") == "model.9"


def cells(page, name, kind, state=""):
    return page.locator(f'figure[data-name="{name}"] .pane.{kind} td{state}')


def convolution(side):
    image = tn.arange(side * side * 1.0).reshape(1, 1, side, side).requires_grad_()
    kernels = tn.arange(1.0, 9).reshape(2, 1, 2, 2).requires_grad_()
    with study.record():
        y = nn.functional.conv2d(image, kernels)
        return study.graph(y.sum())


def test_a_cell_of_an_output_lights_its_window_also_in_a_notebook(show):
    graph = convolution(4)
    for framed in (False, True):
        page = show('<meta charset="utf-8">' + graph._repr_html_() if framed else graph.html())
        scope = page.frame_locator("iframe") if framed else page
        scope.locator("#last").click()
        cells(scope, "y", "value").nth(4).click()
        assert cells(scope, "image", "value", ".lit").all_text_contents() == ["5", "6", "9", "10"]
        assert cells(scope, "kernels", "value", ".lit").all_text_contents() == ["1", "2", "3", "4"]


def test_a_large_tensor_is_a_heat_map_with_a_picker(show):
    page = show(convolution(12).html())
    press(page, "End")
    page.select_option('figure[data-name="y"] select', "1")
    page.locator('figure[data-name="y"] canvas').first.click()
    assert page.text_content("#working strong") == "y[0, 1, 5, 5]"
    window = [f"image[0, 0, {i}, {j}]" for i in (5, 6) for j in (5, 6)]
    assert page.locator("#working td:first-child").all_text_contents()[:4] == window


@pytest.mark.parametrize("layer", programs.LAYERS)
@pytest.mark.slow
def test_an_inputs_cell_adds_up_to_its_gradient_and_the_definition_agrees(show, layer):
    function, shape, _ = programs.LAYERS[layer]
    x = tn.randn(shape, dtype=tn.float64, requires_grad=True)
    with study.record():
        loss = function(x).exp().sum()
    page = show(study.graph(loss).html())
    (expected,) = tn.autograd.grad(loss, x)
    cell = expected.abs().argmax().item()
    expected = pytest.approx(expected.ravel()[cell].item(), rel=1e-3)
    press(page, "End")
    outside = status(page)
    cells(page, "x", "grad").nth(cell).click()
    assert float(page.text_content("#working strong.grad")) == expected
    page.click("#open")
    press(page, "End")
    page.locator(".card.port").filter(has_text=re.compile(r"^\s*[xq]\s")).click()
    assert float(page.locator(".pane.grad td").nth(cell).text_content()) == expected
    press(page, "Escape")
    assert status(page) == outside


def test_a_column_stands_upright_and_a_grid_names_the_axes_that_it_shows(show):
    layer, x = nn.RNN(1, 2), tn.randn(3, 1, 1, requires_grad=True)
    with study.record():
        y = layer(x)[0]
    page = show(study.graph(y.sum()).html())
    press(page, "End")
    weight = page.locator('figure[data-name="layer.weight_ih_l0"] .pane.value tr')
    assert [row.locator("td").count() for row in weight.all()] == [1, 1]
    assert page.text_content('figure[data-name="y"] caption') == "[:, 0, :]"
    assert page.locator("#figures").bounding_box()["y"] < page.locator("#time").bounding_box()["y"]
    fill = page.locator(".opens rect").evaluate("rect => getComputedStyle(rect).fill")
    assert fill == "rgb(243, 239, 255)"  # Still purple, though the current card's border is not.


def test_the_working_says_when_its_parts_cancel(show):
    x = tn.tensor([1.0, 2, 4], requires_grad=True)
    for weights, cancels in ((tn.ones(3), True), (tn.tensor([1.0, 0, 0]), False)):
        page = show(study.graph(nn.functional.layer_norm(x, [3]), weights).html())
        press(page, "End")
        cells(page, "x", "grad").first.click()
        assert ("cancel" in page.text_content("#working")) == cancels


def test_the_charts_show_each_time_step_and_the_memory_at_each_step(show):
    page = show(study.graph(programs.through_time(nn.LSTM)).html())
    page.click("[data-tab=sizes]")
    assert page.locator("#sizes .chart").first.locator("circle").count() == 2 * 40
    page = show(study.graph(tn.ones(100, requires_grad=True).exp().exp().sum()).html())
    page.click("[data-tab=memory]")
    press(page, "Home")
    held = []
    for _ in range(8):
        held.append(int(page.text_content("#memory h2").split()[2]))
        press(page, "ArrowRight")
    assert held == [0, 400, 800, 800, 800, 800, 400, 0]


@pytest.mark.slow
def test_the_page_works_in_firefox(tmp_path):
    """Playwright cannot drive a stock Firefox, so the page clicks itself and prints the result."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    script = """<script>
        byId("last").click();
        document.querySelector("figure td").click();
        const lit = document.querySelectorAll(".value td.lit").length;
        byId("open").click();
        document.querySelector("[data-tab=memory]").click();
        dump(`Lit ${lit}. ${byId("status").value}. ${byId("memory").textContent}\\n`);
    </script>"""
    page = tmp_path / "page.html"
    page.write_text(convolution(4).html().replace("</body>", script), "utf-8")
    settings = ["browser.dom.window.dump.enabled", "network.dns.disabled"]
    lines = [f'user_pref("{name}", true);' for name in settings]
    (tmp_path / "user.js").write_text("\n".join([*lines, 'user_pref("network.proxy.type", 0);']))
    options = [
        "--headless",
        "--offline",
        "--profile",
        tmp_path,
        "--screenshot",
        tmp_path / "page.png",
    ]
    run = subprocess.run([program, *options, page.as_uri()], capture_output=True, timeout=180)
    assert re.search(r"Lit 7\. Backward: 2\.1.*Saved now: 0 B", run.stdout.decode()), run.stdout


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
            const figure = document.querySelector("figure");
            const cells = figure.querySelector(".pane.grad")?.querySelectorAll("td") ?? [];
            return [figure.dataset.name, [...cells].map(td => +td.textContent), card.textContent];
        })"""
    )
    rows = [(name, numbers, card) for name, numbers, card in cards if name in expected]
    assert len(rows) >= len(program)
    for name, numbers, _ in rows:
        assert numbers == pytest.approx(expected[name].ravel().tolist(), rel=6e-4)
    for name, _, card in rows:
        if (grad := expected[name]).ndim == 0:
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
