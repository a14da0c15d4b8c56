// Steps through pictures that Python has laid out. It computes no value and no gradient.
// With n cards that run, positions 1 to n are the forward pass, n + 1 is the start of the backward
// pass, and the n positions after that are its steps.
"use strict";

const byId = (id) => document.getElementById(id);
const { views, hint } = JSON.parse(byId("data").textContent);
const LEGIBLE = 0.75; // A picture that would need a smaller scale to fit is scrolled instead.
const trail = []; // The views that are open, outermost first, each with its position.
let view, cards, edges, grads, order, selected, zoom;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function enter(index) {
  trail.push({ index });
  draw();
}

function leave(level) {
  trail.length = level + 1;
  draw();
}

function draw() {
  view = views[trail.at(-1).index];
  const picture = byId("picture");
  picture.innerHTML = view.svg;
  cards = [...picture.querySelectorAll(".card")];
  edges = [...picture.querySelectorAll(".edge")];
  grads = [...picture.querySelectorAll("text.grad")].map((text) => ({
    text,
    final: text.textContent,
    uses: [],
  }));
  const bySlot = new Map(grads.map((grad) => [grad.text.dataset.slot, grad]));
  for (const edge of edges) if (edge.dataset.total) bySlot.get(edge.dataset.slot)?.uses.push(edge);
  order = view.cards.flatMap((card, i) => (card.runs ? [i] : []));
  cards.forEach((card, i) => {
    card.onclick = () => select(i);
    card.ondblclick = openSelected;
  });

  const crumbs = trail.map(({ index }, level) => {
    const crumb = element("button", views[index].name);
    crumb.disabled = level === trail.length - 1;
    crumb.onclick = () => leave(level);
    return crumb;
  });
  byId("trail").replaceChildren(...crumbs);
  byId("trail").hidden = trail.length === 1;
  byId("slider").max = 2 * order.length + 1;
  const { width, height } = picture.firstElementChild.viewBox.baseVal;
  const fit = Math.min(picture.clientWidth / width, picture.clientHeight / height) * 0.97;
  const across = Math.min(1, (picture.clientWidth - 20) / width);
  scale(fit >= LEGIBLE ? Math.min(fit, 1.2) : Math.max(LEGIBLE, across));
  go(trail.at(-1).position ?? order.length + 1);
}

function scale(factor) {
  const svg = byId("picture").firstElementChild;
  zoom = Math.min(3, Math.max(0.05, factor));
  svg.style.width = `${svg.viewBox.baseVal.width * zoom}px`;
}

function go(wanted) {
  const n = order.length;
  const position = Math.max(0, Math.min(2 * n + 1, wanted));
  const backward = position > n;
  const step = backward ? position - n - 1 : position;
  const active = step ? order[backward ? n - step : step - 1] : undefined;
  const waiting = (i) => !backward && view.cards[i].runs && !(i <= active);
  const passed = (edge) => backward && Number(edge.dataset.target) >= active;

  trail.at(-1).position = byId("slider").value = position;
  document.body.classList.toggle("backward", backward);
  byId("status").value = `${backward ? "Backward" : "Forward"}: ${step ? `${step} of ${n}` : "start"}`;
  byId("first").disabled = byId("previous").disabled = position === 0;
  byId("last").disabled = byId("next").disabled = position === 2 * n + 1;

  cards.forEach((card, i) => {
    card.classList.toggle("active", i === active);
    card.classList.toggle("waiting", waiting(i));
  });
  for (const { text, final, uses } of grads) {
    // Edges are in the order of the forward pass, so the first that has passed is the latest.
    const arrived = uses.filter(passed);
    const partial = arrived.length ? `grad ${arrived[0].dataset.total} + …` : "";
    text.textContent = backward && arrived.length === uses.length ? final : partial;
  }
  for (const label of document.querySelectorAll(".flow, .pill")) label.remove();
  const placed = [];
  for (const edge of edges) {
    const target = Number(edge.dataset.target);
    const carries = !backward || "part" in edge.dataset;
    edge.classList.toggle("waiting", waiting(target));
    edge.classList.toggle("passed", carries && passed(edge));
    edge.classList.toggle("active", carries && target === active);
    const text = backward ? edge.dataset.part : edge.dataset.value;
    if (target === active && text && placed.length < 8) label(edge, text, placed);
  }
  select(active ?? (backward ? cards.length - 1 : 0));
  centre(cards[selected]);
}

// Not scrollIntoView, which would scroll the notebook around the page too.
function centre(card) {
  const [inner, outer] = [card, byId("picture")].map((node) => node.getBoundingClientRect());
  byId("picture").scrollBy(
    inner.x + inner.width / 2 - outer.x - outer.width / 2,
    inner.y + inner.height / 2 - outer.y - outer.height / 2,
  );
}

// Write on an edge, in the gap above its target or, if other labels are there, further up.
function label(edge, text, placed) {
  const node = document.createElementNS(edge.namespaceURI, "text");
  node.setAttribute("class", "flow");
  node.textContent = text;
  edge.parentNode.append(node);
  const length = edge.getTotalLength();
  const half = node.getComputedTextLength() / 2 + 4;
  const clear = ({ x, y }) =>
    placed.every((other) => Math.abs(other.y - y) > 15 || Math.abs(other.x - x) > other.half + half);
  const bottom = edge.getPointAtLength(length).y;
  const spots = [];
  for (let back = 0; back < Math.min(length, 600); back += 4) {
    const spot = edge.getPointAtLength(length - back);
    if (bottom - spot.y >= 30) spots.push(spot);
  }
  const { x, y } = spots.find(clear) ?? { x: spots[0].x, y: bottom - 8 };
  node.setAttribute("x", Math.max(half, Math.min(x, edge.parentNode.viewBox.baseVal.width - half)));
  node.setAttribute("y", y + 4);
  const box = node.getBBox();
  const pill = document.createElementNS(edge.namespaceURI, "rect");
  const shape = { class: "pill", x: box.x - 3, y: box.y, width: box.width + 6, height: box.height, rx: 4 };
  for (const [name, value] of Object.entries(shape)) pill.setAttribute(name, value);
  node.before(pill);
  placed.push({ x, y, half });
}

function select(index) {
  selected = index;
  cards.forEach((card, i) => card.classList.toggle("selected", i === index));
  const { title, rows, opens } = view.cards[index];
  byId("title").textContent = title;
  byId("open").hidden = opens === undefined;
  byId("rows").replaceChildren(
    ...rows.flatMap(([name, text]) => [element("dt", name), element("dd", text, name)]),
  );
}

function openSelected() {
  const { opens } = view.cards[selected];
  if (opens !== undefined) enter(opens);
}

const actions = {
  first: ["Home", () => go(0)],
  previous: ["ArrowLeft", () => go(trail.at(-1).position - 1)],
  next: ["ArrowRight", () => go(trail.at(-1).position + 1)],
  last: ["End", () => go(Infinity)],
  smaller: ["-", () => scale(zoom / 1.25)],
  larger: ["+", () => scale(zoom * 1.25)],
  open: ["Enter", openSelected],
};
const keys = new Map(Object.values(actions));
keys.set("Escape", () => trail.length > 1 && leave(trail.length - 2));
for (const [id, [, action]] of Object.entries(actions)) byId(id).onclick = action;
byId("slider").oninput = (event) => go(Number(event.target.value));
document.onkeydown = (event) => {
  const pressesButton = event.key === "Enter" && event.target.tagName === "BUTTON";
  if (!keys.has(event.key) || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys.get(event.key)();
};
byId("hint").textContent = hint;
enter(0);
