// Steps through pictures that Python has laid out.
// A pass of n steps has one clock for all its views. At time s, step s of the backward pass has just
// run, and at time -s that same op has just run forward. So the forward pass starts at -(n + 1), and
// the backward pass at 0. A card covers the steps from `first` to `last`. An op's definition is a
// pass of its own.

const LEGIBLE = 0.75; // A picture that would need a smaller scale to fit is scrolled instead.
const trail = []; // The open views, outermost first, each with the card that was opened in it.
let view, pass, cards, edges, grads, stops, time, selected, zoom, zoomed;
let tab = "step";

const isInside = () => trail.length > 1;
const covers = (card, step) => card.first <= step && step <= card.last;

function enter(card) {
  if (card?.opens === undefined) return;
  const forward = time < 0;
  const midway = covers(card, Math.abs(time)) && time !== (forward ? -card.first : card.last);
  const samePass = data.views[card.opens].pass === view.pass;
  trail.at(-1).card = card;
  trail.push({ index: card.opens });
  draw();
  go(midway && samePass ? time : stops.find((stop) => stop < 0 === forward));
}

// Goes out to a level, and gives the time there.
function leave(level) {
  let now = time;
  while (trail.length > level + 1) {
    const [{ index }, outer] = [trail.pop(), trail.at(-1)];
    if (data.views[index].pass !== data.views[outer.index].pass) now = Math.sign(now) * outer.card.first;
  }
  draw();
  return now;
}

// To the next stop, or the one before. At the end of a box, that is outside it.
function step(direction) {
  const beyond = stops.filter((stop) => (stop - time) * direction > 0).at(direction > 0 ? 0 : -1);
  if (isInside() && Math.sign(beyond) !== Math.sign(time)) {
    time = leave(trail.length - 2);
    step(direction);
  } else go(beyond ?? time);
}

function draw() {
  view = data.views[trail.at(-1).index];
  pass = data.passes[view.pass];
  const picture = byId("picture");
  picture.innerHTML = view.svg;
  cards = [...picture.querySelectorAll(".card")];
  edges = [...picture.querySelectorAll(".edge")];
  const slots = view.cards.flatMap((card) => card.gives);
  grads = [...picture.querySelectorAll("text.grad")].map((text) => ({
    text,
    final: text.textContent,
    sums: data.tensors[slots[text.dataset.slot]].sums,
  }));
  stops = view.cards.flatMap((card) => (card.first ? [-card.first, card.last] : []));
  if (!isInside()) stops.push(-pass.slopes.length - 1, 0);
  stops.sort((a, b) => a - b);
  cards.forEach((card, i) => {
    card.setAttribute("tabindex", 0);
    card.setAttribute("role", "button");
    card.onclick = () => select(i);
    card.ondblclick = () => enter(view.cards[i]);
  });

  const crumbs = trail.map(({ index }, level) => {
    const crumb = element("button", "", data.views[index].name);
    crumb.disabled = level === trail.length - 1;
    crumb.onclick = () => go(leave(level));
    return crumb;
  });
  byId("trail").replaceChildren(...crumbs);
  byId("trail").hidden = !isInside();
  byId("slider").max = stops.length - 1;
  zoomed = false;
  fit();
}

function fit() {
  const picture = byId("picture");
  const { width, height } = picture.firstElementChild.viewBox.baseVal;
  const whole = Math.min(picture.offsetWidth / width, picture.offsetHeight / height) * 0.97;
  const across = Math.min(1, (picture.offsetWidth - 20) / width);
  scale(whole >= LEGIBLE ? Math.min(whole, 1.2) : Math.max(LEGIBLE, across));
}

function scale(factor) {
  const svg = byId("picture").firstElementChild;
  zoom = Math.min(3, Math.max(0.05, factor));
  svg.style.width = `${svg.viewBox.baseVal.width * zoom}px`;
}

function zoomBy(factor) {
  zoomed = true;
  scale(zoom * factor);
  centre(cards[selected]);
}

// Such as "Backward: 4 of 15" or, inside that op, "4.2 of 4.9".
// The forward pass counts the same ops from the other end.
function status(card, whole) {
  const name = time < 0 ? "Forward" : "Backward";
  if (!card) return `${name}: start`;
  const count = (step, { slopes }) => (time < 0 ? slopes.length + 1 - step : step);
  const passOf = ({ index }) => data.passes[data.views[index].pass];
  const outer = trail.filter((level, i) => trail[i + 1] && passOf(trail[i + 1]) !== passOf(level));
  const prefix = outer.map((level) => `${count(level.card.first, passOf(level))}.`).join("");
  const ends = (whole ? [card.first, card.last] : [Math.abs(time)]).map((step) => count(step, pass));
  const span = [...new Set(ends)].sort((a, b) => a - b).map((n) => prefix + n);
  return `${name}: ${span.join("–")} of ${prefix}${pass.slopes.length}`;
}

function go(wanted) {
  time = wanted;
  const backward = time >= 0;
  const active = view.cards.findIndex((card) => covers(card, Math.abs(time)));
  const whole = stops.includes(time); // After Escape, a box may be only partly done.
  const waiting = (i) => !backward && (view.cards[i].last < -time || (i === active && !whole));

  byId("slider").value = stops.findIndex((stop) => stop >= time);
  document.body.classList.toggle("backward", backward);
  byId("status").value = status(view.cards[active], whole);
  byId("first").disabled = time === stops[0];
  byId("last").disabled = time === stops.at(-1);
  byId("previous").disabled = !isInside() && time === stops[0];
  byId("next").disabled = !isInside() && time === stops.at(-1);

  cards.forEach((card, i) => {
    card.classList.toggle("active", i === active);
    card.classList.toggle("waiting", waiting(i));
  });
  for (const { text, final, sums } of grads) {
    const arrived = sums.filter(([step]) => step <= time);
    const partial = arrived.length ? `grad ${arrived.at(-1)[1]} + …` : "";
    text.textContent = backward && arrived.length === sums.length ? final : partial;
  }
  for (const label of document.querySelectorAll(".flow, .pill")) label.remove();
  const placed = [];
  for (const edge of edges) {
    const target = Number(edge.dataset.target);
    const carries = !backward || "part" in edge.dataset;
    const flows = carries && whole && target === active;
    edge.classList.toggle("waiting", waiting(target));
    edge.classList.toggle("passed", carries && view.cards[target].last <= time);
    edge.classList.toggle("active", flows);
    const text = backward ? edge.dataset.part : edge.dataset.value;
    if (flows && text && placed.length < 8) label(edge, text, placed);
  }
  select(active >= 0 ? active : backward ? cards.length - 1 : 0);
  centre(cards[selected]);
  if (cards.includes(document.activeElement)) cards[selected].focus({ preventScroll: true });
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
  showPanel();
  byId("panel").scrollTop = 0;
}

function showPanel() {
  for (const button of byId("tabs").children) {
    button.setAttribute("aria-pressed", button.dataset.tab === tab);
    byId(button.dataset.tab).hidden = button.dataset.tab !== tab;
  }
  byId("working").replaceChildren();
  ({ step: showStep, sizes: showSizes, memory: showMemory })[tab]();
}

function showStep() {
  const card = view.cards[selected];
  const backward = time >= 0;
  const hidden = backward ? ["formula", "forward"] : ["rule", "code", "parts", "inside"];
  const isAbove = (name) => ["line", "module", "ops", "closed", "formula", "rule"].includes(name);
  const rows = (above) =>
    card.rows
      .filter(([name]) => !hidden.includes(name) && isAbove(name) === above)
      .flatMap(([name, text]) => [element("dt", "", name), element("dd", name, data.texts[text])]);
  byId("title").textContent = card.title;
  byId("open").hidden = card.opens === undefined;
  byId("open").textContent = cards[selected].matches(".box") ? "Open this box" : "Open its definition";
  byId("about").replaceChildren(...rows(true));
  byId("rows").replaceChildren(...rows(false));
  byId("time").replaceChildren(...(backward && card.time ? timeChart(card.time) : []));
  showFigures(card, card.first ? pass.slopes.slice(card.first - 1, card.last) : [], backward);
}

function showSizes() {
  const ops = view.cards.filter((card) => card.first && card.gives.length);
  const tensors = ops.map((card) => data.tensors[card.gives[0]]);
  const series = trail.slice(0, -1).findLast(({ card }) => card.time)?.card.time ?? data.time;
  byId("sizes").replaceChildren(
    ...(series.length ? timeChart(series) : []),
    element("h2", "", "Through depth"),
    element("p", "note", "The root mean square of the gradient of each card's output. Click to go there."),
    chart([["gradient", tensors.map(({ size }) => size)]], {
      label: (i) => tensors[i].name,
      now: ops.indexOf(view.cards[selected]),
      pick: (i) => go(ops[i].last),
    }),
  );
}

// The memory is that of the real pass, so inside a definition it is that at the op.
function showMemory() {
  const { memory } = data.passes[0];
  const n = memory.length;
  const op = trail.findLast(({ index }) => data.views[index].pass === 0).card;
  const now = view.pass ? Math.sign(time) * op.first : time;
  const held = (t) => memory[t < 0 ? -t - 1 : t] ?? 0;
  const label = (i) => (i < n ? `forward ${i || "start"}` : i === n ? "loss" : `backward ${i - n}`);
  const timeAt = (i) => (i < n ? i - n - 1 : i - n);
  byId("memory").replaceChildren(
    element("h2", "", `Saved now: ${inBytes(held(now))}. At the peak: ${inBytes(held(0))}.`),
    element("p", "note", "Each op saves what its rule will read, and its backward step frees that. An array counts once, and leaves, such as weights, not at all. Click to go there."),
    chart([["", range(2 * n + 1).map((i) => held(timeAt(i)))]], {
      label,
      bytes: true,
      now: now < 0 ? n + 1 + now : n + now,
      pick: (i) => (leave(0), go(timeAt(i))),
    }),
  );
}

const actions = {
  first: ["Home", () => go(stops[0])],
  previous: ["ArrowLeft", () => step(-1)],
  next: ["ArrowRight", () => step(1)],
  last: ["End", () => go(stops.at(-1))],
  smaller: ["-", () => zoomBy(1 / 1.25)],
  larger: ["+", () => zoomBy(1.25)],
  open: ["Enter", () => enter(view.cards[selected])],
};
const keys = new Map(Object.values(actions));
keys.set("Escape", () => isInside() && go(leave(trail.length - 2)));
for (const [id, [, action]] of Object.entries(actions)) byId(id).onclick = action;
for (const button of byId("tabs").children) {
  button.onclick = () => {
    tab = button.dataset.tab;
    showPanel();
  };
}
byId("slider").oninput = (event) => go(stops[event.target.value]);
// A button that the mouse pressed gives up the focus, so that Enter opens the selected card.
document.onclick = (event) => {
  if (event.detail && event.target.tagName === "BUTTON") cards[selected].focus({ preventScroll: true });
};
document.onkeyup = (event) => {
  if (event.key === "Tab" && cards.includes(event.target)) select(cards.indexOf(event.target));
};
document.onkeydown = (event) => {
  const { key, target } = event;
  const isTheirs = target.tagName === "SELECT" || (key === "Enter" && target.tagName === "BUTTON");
  if (!keys.has(key) || isTheirs || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys.get(key)();
};
byId("hint").textContent = data.hint;
trail.push({ index: 0 });
draw();
go(0);
new ResizeObserver(() => {
  if (!zoomed) fit();
  centre(cards[selected]);
}).observe(byId("picture"), { box: "border-box" });
