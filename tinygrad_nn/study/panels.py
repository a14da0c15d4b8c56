"""What the page knows about each card: its rows of text, its tensors, and their slopes."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from typing import Any

from ..arrays.namespace import Array
from ..autograd.sketch import Sketch
from .definitions import Block
from .drawing import heading, svg
from .explanation import memory_text, origin, place_rows, remarks, saved_name, step_title
from .folding import Card, View
from .records import OpRecord, PassRecord, Quantity

NUMBERS = 300_000  # The most that a page holds. Tensors past that show only their statistics.
FIGURES = 12  # The most inputs or outputs that one card's panel draws.
ENDS = 20  # How many time steps open at each end of a long sequence. They are all alike.


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _finite(size: float) -> float:
    return float(f"{size:.4g}") if math.isfinite(size) else 0


class Panels:
    """The page's data. What several cards share is listed once, and they refer to it by index."""

    def __init__(self, trace: PassRecord, view: View) -> None:
        self._texts: dict[str, int] = {}
        self._arrays: dict[Any, tuple[int, Sketch]] = {}
        self._tensors: dict[Quantity, int] = {}
        self._passes = {trace: 0}
        self._views = [(view, trace, trace.loss.name)]
        views = [self._view(*each) for each in self._views]  # The list grows as boxes are met.
        passes = [self._pass(each) for each in self._passes]
        self.data = {
            "views": views,
            "passes": passes,
            "time": _series(trace.through_time()),
            "tensors": [_tensor(x) for x in self._tensors],
            "arrays": self._numbers(),
            "texts": list(self._texts),
        }

    def _tensor(self, x: Quantity) -> int:
        return self._tensors.setdefault(x, len(self._tensors))

    def _array(self, x: Sketch) -> int:
        key = (x.shape, x.numbers.dtype, x.numbers.tobytes()) if x.is_whole else x
        return self._arrays.setdefault(key, (len(self._arrays), x))[0]

    def _numbers(self) -> list[dict[str, Any]]:
        """Small arrays are sure of a place before large ones."""
        arrays, room = [dict[str, Any]() for _ in self._arrays], NUMBERS
        for i, x in sorted(self._arrays.values(), key=lambda pair: pair[1].numbers.size > 256):
            arrays[i]["shape"], fits = x.numbers.shape, x.numbers.size <= room
            if fits:
                room -= x.numbers.size
                dtype = "f8" if x.numbers.itemsize > 4 else "f4"
                arrays[i][dtype] = _packed(x.numbers, f"<{dtype}")
            if not (fits and x.is_whole):
                arrays[i]["summary"] = x.summary()
        return arrays

    def _pass(self, trace: PassRecord) -> dict[str, Any]:
        def slopes(y: Quantity, x: Quantity, rows: Array, columns: Array, values: Array) -> Any:
            packed = _packed(rows, "<u2"), _packed(columns, "<u2"), _packed(values, "<f4")
            return self._tensor(y), self._tensor(x), *packed

        steps = trace.steps
        return {
            "slopes": [step.slopes and [slopes(*each) for each in step.slopes] for step in steps],
            "memory": [step.memory.total for step in steps if step.memory],
        }

    def _view(self, view: View, trace: PassRecord, name: str) -> dict[str, Any]:
        times = [card for card in view.cards if _is_time_step(card)]
        middle = set(times[ENDS:-ENDS])
        cards = [self._card(card, trace, card in middle) for card in view.cards]
        return {"name": name, "pass": self._passes[trace], "svg": svg(view), "cards": cards}

    def _card(self, card: Card, trace: PassRecord, closed: bool) -> dict[str, Any]:
        steps = card.steps
        why = f"only the first {ENDS} and the last {ENDS} time steps open" if closed else ""
        data: dict[str, Any] = {
            "title": step_title(steps[0]) if len(steps) == 1 else heading(card),
            "rows": [
                (label, self._texts.setdefault(text, len(self._texts)))
                for label, text in [*_rows(card), ("closed", why)]
                if text
            ],
            "gives": [self._tensor(y) for y in card.outputs],
            "outputs": [self._output(y, card) for y in card.outputs[:FIGURES]],
            "inputs": [self._input(x, card) for x in _inputs(card)[:FIGURES]],
        }
        if not steps:
            return data
        data["first"], data["last"] = steps[-1].number, steps[0].number
        if len(steps) == 1:
            data["inputs"] += [
                {"name": f"saved {name}", "panes": [("value", "value", self._array(x))]}
                for name, x in steps[0].saved
                if isinstance(x, Sketch) and name not in (*steps[0].inputs, steps[0].output_name)
            ]
        if len(layers := [step for step in steps if step.through_time]) == 1:
            data["time"] = _series(layers[0].through_time)
        if closed:
            return data
        if card.kind == "box":
            inner = View(trace.loss, steps, card.path, 0 if trace.prefix else None)
            opened = inner, trace, card.path[-1].name or card.path[-1].kind
        elif inside := steps[0].inside:
            self._passes[inside] = len(self._passes)
            opened = View(inside.loss, inside.steps[::-1], (), 0), inside, steps[0].op
        else:
            return data
        self._views.append(opened)
        return data | {"opens": len(self._views) - 1}

    def _figure(self, x: Quantity, gradients: Mapping[str, Sketch | None], note: str) -> Any:
        panes = [("value", "value", x.value), *((k, "grad", g) for k, g in gradients.items())]
        shown = [(label, kind, self._array(sketch)) for label, kind, sketch in panes if sketch]
        return {"tensor": self._tensor(x), "panes": shown, "note": note}

    def _output(self, y: Quantity, card: Card) -> Any:
        """Its last pane is the gradient that the card is given."""
        gradients = {"gradient": y.grad}
        outside = [part for part in y.parts if card.steps and part.step < card.steps[-1].number]
        if outside and len(outside) < len(y.parts):
            gradients["of which from outside this box"] = outside[-1].total
        return self._figure(y, gradients, "; ".join(remarks(y)))

    def _input(self, x: Quantity, card: Card) -> Any:
        """With the part of its gradient that the card gives it, and the sum up to there."""
        first, last = card.steps[-1].number, card.steps[0].number
        own = [
            part for step in card.steps for key, part in step.parts.items() if step.inputs[key] is x
        ]
        if not own:
            return self._figure(x, {}, "needs no gradient" if x.kind == "constant" else "")
        own.sort(key=x.parts.index)
        if len(own) == len(x.parts):
            gradients, note = {"gradient": own[-1].total}, ""
        else:
            so_far = "total" if own[-1] is x.parts[-1] else "sum so far"
            here = f"part from this {'step' if first == last else 'box'}"
            gradients = {here: own[0].fitted} if len(own) == 1 and own[0] is not x.parts[0] else {}
            gradients[f"gradient, {so_far}"] = own[-1].total
            count = x.parts.index(own[-1]) + 1
            note = f"{count} of its {len(x.parts)} parts {'are' if count > 1 else 'is'} in"
        if len(own) == 1 and own[0].returned.shape != x.shape:
            copies = f"it was broadcast to {own[0].returned.shape}, so its copies' parts are summed"
            note = f"{note}; {copies}" if note else copies
        return self._figure(x, gradients, note)


def _tensor(x: Quantity) -> dict[str, Any]:
    size = _finite(x.grad.size) if x.grad else 0
    sums = [(part.step, "" if part is x.parts[-1] else part.total.brief) for part in x.parts]
    return {"name": x.name, "shape": x.shape, "size": size, "sums": sums}


def _series(sizes: dict[str, list[float]]) -> list[Any]:
    return [(name, list(map(_finite, each))) for name, each in sizes.items()]


def _is_time_step(card: Card) -> bool:
    return card.kind == "box" and isinstance(card.path[-1], Block) and not card.path[-1].kind


def _inputs(card: Card) -> list[Quantity]:
    made = {y for step in card.steps for y in step.outputs}
    used = dict.fromkeys(x for step in card.steps for x in step.inputs.values())
    return [x for x in used if isinstance(x, Quantity) and x not in made]


def _rows(card: Card) -> list[tuple[str, str]]:
    steps = card.steps
    if len(steps) == 1:
        return _op_rows(steps[0])
    if not steps:
        parts = card.outputs[0].parts
        listed = "\n".join(map(origin, parts[:20])) + "\n…" * bool(parts[20:])
        return [("parts", listed)] if parts[1:] else []
    rows = [("ops", ", ".join(dict.fromkeys(step.op for step in steps)))]
    if len({step.line for step in steps}) == 1 and steps[0].line:
        rows.append(("line", str(steps[0].line)))
    if isinstance(card.path[-1], Block) and card.path[-1].kind:
        formulas = dict.fromkeys(f"{step.op}: {step.formula}" for step in steps)
        rows.append(("rule", "\n".join(formulas)))
    if left_out := len(_inputs(card)[FIGURES:] + card.outputs[FIGURES:]):
        rows.append(("more", f"open the box for {left_out} more tensors"))
    return [*rows, ("memory", memory_text(steps))]


def _op_rows(step: OpRecord) -> list[tuple[str, str]]:
    saved = [
        saved_name(step, name) + ("" if isinstance(x, Sketch) else f" = {x}")
        for name, x in step.saved
    ]
    return [
        *place_rows(step),
        ("formula", step.formula),
        ("rule", step.texts.derivation),
        ("saved", ", ".join(saved) or "nothing"),
        ("memory", memory_text([step])),
        ("forward", step.texts.forward),
        ("code", step.rules),
    ]
