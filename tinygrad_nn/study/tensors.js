// Draws tensors as grids of numbers or as heat maps, and lights the cells that a cell reaches.
// The slopes come from the real rules. Here they are only multiplied and added up.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const HUES = { value: [[23, 99, 184], [190, 60, 140]], grad: [[226, 98, 20], [15, 140, 130]] }; // +, -.
const LISTED = 64; // The most terms that the working lists.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children); // A string becomes text, never markup.
  return node;
}

const unpack = (Type, text) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const range = (n) => [...Array(n).keys()];
const product = (sides) => sides.reduce((a, b) => a * b, 1);
const tuple = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;

// An array's numbers, or undefined if the page had no room for them.
function numbers(index) {
  const array = data.arrays[index];
  if ("f4" in array) return (array.values ??= unpack(Float32Array, array.f4));
  if ("f8" in array) return (array.values ??= unpack(Float64Array, array.f8));
}

// As Python's "%.4g".
function format(x) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const rounded = Number(x.toPrecision(4));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e4);
  return plain ? String(rounded) : rounded.toExponential();
}

function unravel(cell, shape) {
  return shape.map((side, axis) => Math.floor(cell / product(shape.slice(axis + 1))) % side);
}

function colour(kind, x, top, strength) {
  if (!Number.isFinite(x)) return "rgb(190 190 190)";
  const share = top ? (Math.abs(x) / top) * strength : 0;
  return `rgb(${HUES[kind][Number(x < 0)].map((c) => Math.round(255 + (c - 255) * share)).join(" ")})`;
}

// One tensor: its value beside its gradient. The last two axes that are longer than 1 are the rows
// and columns, and the others make slices. A few slices are all shown, and many get a picker.
class Figure {
  constructor(spec, backward, onClick) {
    const tensor = data.tensors[spec.tensor];
    this.tensor = spec.tensor;
    this.name = tensor?.name ?? spec.name;
    this.panes = spec.panes.filter(([, kind]) => backward || kind === "value");
    this.shape = this.panes.length ? data.arrays[this.panes[0][2]].shape : tensor.shape;
    this.onClick = onClick;
    this.axes = range(this.shape.length).filter((axis) => this.shape[axis] > 1).slice(-2);
    this.outer = this.shape.map((side, axis) => (this.axes.includes(axis) ? 1 : side));
    this.size = product(this.axes.map((axis) => this.shape[axis]));
    const isColumn = this.axes.length === 1 && this.shape.at(-1) === 1 && this.size <= 16;
    this.wraps = this.axes.length === 1 && this.size > 8 && !isColumn; // Onto several rows.
    const across = isColumn ? 1 : (this.shape[this.axes.at(-1)] ?? 1);
    this.columns = this.wraps ? (this.size > 128 ? 64 : 8) : across;
    this.rows = Math.ceil(this.size / this.columns);
    this.slices = product(this.outer);
    this.picks = this.slices > 8 || (this.slices > 1 && this.slices * this.size > 40);
    const skipsAxes = this.shape.length > 2 && this.axes[0] < this.shape.length - 2;
    this.namesSlices = !this.picks && (this.slices > 1 || skipsAxes);
    this.slice = 0;
    this.body = element("div", "");
    const note = backward && spec.note ? [element("span", "note", ` ${spec.note}`)] : [];
    const shape = element("span", "shape", ` ${tuple(tensor?.shape ?? this.shape)}`);
    const caption = element("figcaption", "", element("strong", "", this.name), shape, ...note);
    this.node = element("figure", "", caption, this.body);
    this.node.dataset.name = this.name;
    this.draw();
  }

  cellName(cell) {
    return this.name + (this.shape.length ? `[${unravel(cell, this.shape).join(", ")}]` : "");
  }

  // The number in a cell of the first pane of a kind or, with `last`, of the last.
  at(kind, cell, last = false) {
    const pane = this.panes.filter((pane) => pane[1] === kind).at(last ? -1 : 0);
    return pane && numbers(pane[2])?.[cell];
  }

  // `lit` is a Map whose keys are cells, or undefined to light nothing and dim nothing.
  light(lit, chosen) {
    [this.lit, this.chosen] = [lit, chosen];
    const slices = [...(lit?.keys() ?? [])].map((cell) => Math.floor(cell / this.size));
    if (slices.length && !slices.includes(this.slice)) this.slice = slices[0];
    this.litSlices = new Set(slices);
    this.draw();
  }

  draw() {
    const panes = product(this.shape) ? this.panes.map((pane) => this.pane(...pane)) : [];
    this.body.replaceChildren(...(this.picks ? [this.picker()] : []), element("div", "panes", ...panes));
  }

  picker() {
    const place = unravel(this.slice, this.outer);
    const parts = this.outer.map((side, axis) => {
      if (side === 1) return this.axes.includes(axis) ? ":" : "0";
      const stride = product(this.outer.slice(axis + 1));
      const slice = (i) => this.slice + (i - place[axis]) * stride;
      const option = (i) => new Option(this.litSlices?.has(slice(i)) ? `${i} •` : i, i);
      const select = element("select", "", ...range(side).map(option));
      select.value = place[axis];
      select.ariaLabel = `Axis ${axis} of ${this.name}`;
      select.onchange = () => {
        this.slice = slice(Number(select.value));
        this.draw();
        this.body.querySelectorAll("select")[this.outer.slice(0, axis).filter((n) => n > 1).length].focus();
      };
      return select;
    });
    return element("div", "picker", "[", ...parts.flatMap((part, i) => (i ? [", ", part] : [part])), "]");
  }

  pane(label, kind, index) {
    const { summary } = data.arrays[index];
    const values = numbers(index);
    const node = element("div", `pane ${kind}`, element("div", "label", label));
    if (values) {
      const top = values.reduce((top, x) => (Number.isFinite(x) ? Math.max(top, Math.abs(x)) : top), 0);
      const isGrid = this.columns <= 10 && this.rows <= 16;
      const grids = (this.picks ? [this.slice] : range(this.slices)).map((slice) =>
        isGrid ? this.grid(kind, values, top, slice) : this.heatMap(kind, values, top, slice),
      );
      node.append(element("div", "slices", ...grids));
      if (!isGrid) node.append(this.legend(kind, top));
    }
    if (summary) {
      const why = values ? `the first ${tuple(this.shape)} of` : "the page has no room for the numbers of";
      node.append(element("div", "note", `${why} ${summary}`));
    }
    return node;
  }

  state(cell) {
    return cell === this.chosen ? "chosen" : !this.lit ? "" : this.lit.has(cell) ? "lit" : "dim";
  }

  sliceName(slice) {
    return `[${unravel(slice, this.outer).map((i, axis) => (this.axes.includes(axis) ? ":" : i)).join(", ")}]`;
  }

  grid(kind, values, top, slice) {
    const table = element("table", "");
    if (this.namesSlices) table.append(element("caption", "", this.sliceName(slice)));
    const head = (text) => element("th", "", text);
    const labelsRows = this.rows > 1;
    if (this.columns > 1) {
      table.append(element("tr", "", ...(labelsRows ? [head("")] : []), ...range(this.columns).map(head)));
    }
    for (const row of range(this.rows)) {
      const start = row * this.columns;
      const cells = range(Math.min(this.columns, this.size - start)).map((column) => {
        const cell = slice * this.size + start + column;
        const node = element("td", this.state(cell), format(values[cell]));
        node.style.background = colour(kind, values[cell], top, 0.45);
        node.title = this.cellName(cell);
        node.onclick = () => this.onClick(this, cell);
        return node;
      });
      table.append(element("tr", "", ...(labelsRows ? [head(this.wraps ? `+${start}` : row)] : []), ...cells));
    }
    return table;
  }

  heatMap(kind, values, top, slice) {
    const side = Math.max(3, Math.min(18, Math.floor(280 / Math.max(this.columns, this.rows / 1.5))));
    const canvas = element("canvas", "");
    [canvas.width, canvas.height] = [2 * side * this.columns, 2 * side * this.rows];
    canvas.style.width = `${side * this.columns}px`;
    const pen = canvas.getContext("2d");
    const first = slice * this.size;
    const box = (i) => [(i % this.columns) * side, Math.floor(i / this.columns) * side, side, side];
    pen.scale(2, 2);
    for (const i of range(this.size)) {
      pen.fillStyle = colour(kind, values[first + i], top, this.state(first + i) === "dim" ? 0.6 : 1);
      pen.fillRect(...box(i));
    }
    for (const i of range(this.size)) {
      pen.lineWidth = { chosen: 2.5, lit: side > 5 ? 1.2 : 0.5 }[this.state(first + i)];
      if (["chosen", "lit"].includes(this.state(first + i))) pen.strokeRect(...box(i));
    }
    const cellAt = (event) => {
      const { x, y, width, height } = canvas.getBoundingClientRect();
      const along = (share, n) => Math.max(0, Math.min(n - 1, Math.floor(share * n)));
      const row = along((event.clientY - y) / height, this.rows);
      return first + Math.min(this.size - 1, row * this.columns + along((event.clientX - x) / width, this.columns));
    };
    canvas.onmousemove = (event) => {
      canvas.title = `${this.cellName(cellAt(event))} = ${format(values[cellAt(event)])}`;
    };
    canvas.onclick = (event) => this.onClick(this, cellAt(event));
    const caption = this.namesSlices ? [element("div", "note", this.sliceName(slice))] : [];
    return element("div", "", ...caption, canvas);
  }

  legend(kind, top) {
    const bar = element("span", "bar");
    bar.style.background = `linear-gradient(90deg, ${[-1, 0, 1].map((x) => colour(kind, x, 1, 1))})`;
    return element("div", "legend", format(-top), bar, format(top));
  }
}

// The slopes between one cell and every cell at the other end of some steps, by tensor. From an
// output they go back, as the gradient does. From an input they go on, as in forward mode.
function follow(steps, tensor, cell, fromOutput) {
  const found = new Map([[tensor, new Map([[cell, 1]])]]);
  for (const entry of (fromOutput ? steps : [...steps].reverse()).flat()) {
    entry.arrays ??= [unpack(Uint16Array, entry[2]), unpack(Uint16Array, entry[3]), unpack(Float32Array, entry[4])];
    const [near, far] = fromOutput ? [0, 1] : [1, 0];
    const source = found.get(entry[near]);
    if (!source) continue;
    if (!found.has(entry[far])) found.set(entry[far], new Map());
    const target = found.get(entry[far]);
    entry.arrays[2].forEach((slope, i) => {
      const [from, to] = [source.get(entry.arrays[near][i]), entry.arrays[far][i]];
      if (from) target.set(to, (target.get(to) ?? 0) + from * slope);
    });
  }
  return found;
}

// The figures of a card. `steps` holds each of its steps' slopes, in the order of the backward pass.
function showFigures(card, steps, backward) {
  let chosen;
  const make = (spec) => new Figure(spec, backward, click);
  const [outputs, inputs] = [card.outputs.map(make), card.inputs.map(make)];
  const figures = backward ? [...outputs, ...inputs] : [...inputs, ...outputs];
  const traces = steps.length > 0 && steps.every(Boolean);

  function clear() {
    chosen = undefined;
    for (const figure of figures) figure.light();
    byId("working").replaceChildren();
  }

  function click(figure, cell) {
    if (chosen?.[0] === figure && chosen[1] === cell) return clear();
    chosen = [figure, cell];
    const isOutput = outputs.includes(figure);
    const others = traces && figure.panes.length && data.tensors[figure.tensor]?.sums.length ? (isOutput ? inputs : outputs) : [];
    const found = others.length ? follow(steps, figure.tensor, cell, isOutput) : new Map();
    const terms = [];
    for (const other of figures) {
      const reached = [...(found.get(other.tensor) ?? [])].filter(([, slope]) => slope).sort((a, b) => a[0] - b[0]);
      const takesPart = others.includes(other) && data.tensors[other.tensor]?.sums.length;
      other.light(takesPart ? new Map(reached) : undefined, other === figure ? cell : undefined);
      if (takesPart) terms.push(...reached.map(([cell, slope]) => ({ figure: other, cell, slope })));
    }
    const close = element("button", "close", "×");
    [close.onclick, close.ariaLabel] = [clear, "Close"];
    const facts = figure.panes.flatMap(([label, kind, index]) =>
      numbers(index) ? [" ", element("span", kind, `${label} ${format(numbers(index)[cell])}`)] : [],
    );
    const heading = element("p", "", element("strong", "", figure.cellName(cell)), ...facts);
    const rest = others.length ? working(figure, cell, isOutput, terms, backward) : [];
    byId("working").replaceChildren(close, heading, ...rest);
  }

  byId("working").replaceChildren();
  byId("figures").replaceChildren(...figures.map((figure) => figure.node));
  byId("invitation").textContent = !steps.length
    ? ""
    : traces
      ? "Click a cell of the output to light the cells that its gradient reaches, or a cell of an input to see its gradient added up."
      : "These cells cannot be traced: the op is too large for this page, has a slope that is not finite, or is a Function or hooked.";
}

// The chain rule for one cell, term by term.
function working(figure, cell, isOutput, terms, backward) {
  if (!terms.length) {
    return [element("p", "", isOutput ? "Its gradient reaches no cell: every slope is 0." : "No output changes with it, so it gets no gradient here.")];
  }
  const name = figure.cellName(cell);
  for (const term of terms) {
    term.grad = isOutput ? figure.at("grad", cell, true) : term.figure.at("grad", term.cell, true);
  }
  const multiplies = backward && terms.every((term) => term.grad !== undefined);
  const row = (tag, ...texts) =>
    element("tr", "", ...texts.slice(0, multiplies ? 4 : 2).map((text) => element(tag, "", text)));
  const rows = terms.slice(0, LISTED).map(({ figure, cell, slope, grad }) =>
    row("td", figure.cellName(cell), ...[slope, grad, slope * grad].map((x) => format(x ?? 0))),
  );
  if (terms.length > LISTED) rows.push(row("td", `and ${terms.length - LISTED} more`));
  const count = `${terms.length} cell${terms.length > 1 ? "s" : ""}`;
  const total = terms.reduce((sum, { slope, grad }) => sum + slope * grad, 0);
  const cancels = terms.some(({ slope, grad }) => Math.abs(total) < 1e-3 * Math.abs(slope * grad));
  const sentence = isOutput
    ? [`Its gradient reaches ${count}. A slope is ∂${name} / ∂cell.`]
    : [`It moves ${count}. A slope is ∂cell / ∂${name}.`];
  if (multiplies && !isOutput) {
    sentence.push(" The parts add up to ", element("strong", "grad", format(total)), ".");
    if (cancels) sentence.push(" They all but cancel, so rounding may change the digits that are left.");
  }
  const heads = row("th", "cell", "slope", "× incoming", "= part");
  return [element("p", "", ...sentence), element("table", "", heads, ...rows)];
}
