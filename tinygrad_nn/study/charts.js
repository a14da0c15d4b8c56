// Line charts: the size of the gradient through time and depth, and the memory over both passes.

const LINES = ["#c2410c", "#0f8c82", "#6b4fc4", "#1763b8", "#be3c8c", "#66727f"];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function inBytes(count) {
  const power = Math.min(3, Math.floor(Math.log10(count || 1) / 3));
  return `${format(count / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

// `series` pairs names with values. `label(i)` names a place across, `now` is marked, and a click
// calls `pick(i)`. Sizes are on a log scale, where 0 has no place; bytes are on a plain one.
function chart(series, { label, now, pick, bytes = false }) {
  const [width, height] = [Math.min(640, byId("panel").clientWidth - 28), 190];
  const [left, right, top, bottom] = [62, width - 12, 10, height - 24];
  const count = Math.max(...series.map(([, values]) => values.length));
  const scaled = (x) => (bytes ? x : Math.log10(x));
  const all = series.flatMap(([, values]) => values.map(scaled)).filter(Number.isFinite);
  if (!all.length) return element("p", "note", "Every gradient here is 0, or not finite.");
  const [least, most] = [Math.min, Math.max].map((extreme) => all.reduce((a, b) => extreme(a, b)));
  const low = bytes ? 0 : Math.floor(least);
  const high = Math.max(bytes ? most : Math.ceil(most), low + (bytes ? 2 : 1));
  const across = (i) => left + ((right - left) * i) / Math.max(1, count - 1);
  const down = (y) => bottom - ((bottom - top) * (y - low)) / (high - low);
  const svg = shape("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, width });

  const pitch = bytes ? high / 2 : Math.ceil((high - low) / 6);
  for (let y = high; y >= low; y -= pitch) {
    const text = bytes ? inBytes(y) : format(10 ** y);
    svg.append(shape("line", { x1: left, x2: right, y1: down(y), y2: down(y) }));
    svg.append(shape("text", { x: left - 6, y: down(y) + 4, "text-anchor": "end" }, text));
  }
  const middle = Math.floor((count - 1) / 2);
  for (const [i, anchor] of [[0, "start"], ...(count > 4 ? [[middle, "middle"]] : []), [count - 1, "end"]]) {
    svg.append(shape("text", { x: across(i), y: height - 6, "text-anchor": anchor }, label(i).slice(-20)));
  }
  if (now >= 0) svg.append(shape("line", { class: "now", x1: across(now), x2: across(now), y1: top, y2: bottom }));

  const keys = series.map(([name, values], k) => {
    const stroke = LINES[k % LINES.length];
    const drawn = range(values.length).filter((i) => Number.isFinite(scaled(values[i])));
    const points = drawn.map((i) => [across(i), down(scaled(values[i]))]);
    svg.append(shape("polyline", { points: points.join(" "), stroke }));
    for (const [j, [cx, cy]] of count <= 80 ? points.entries() : []) {
      const tip = `${label(drawn[j])}: ${(bytes ? inBytes : format)(values[drawn[j]])}`;
      svg.append(shape("circle", { cx, cy, r: 3, fill: stroke }, shape("title", {}, tip)));
    }
    const ends = `${format(values.at(-1))} at the end, ${format(values[0])} at the start`;
    const key = element("div", "key", bytes ? name : `● ${name}: ${ends}`);
    key.style.color = stroke;
    return key;
  });
  if (pick) {
    svg.style.cursor = "pointer";
    svg.onclick = (event) => {
      const box = svg.getBoundingClientRect();
      const share = (((event.clientX - box.x) * width) / box.width - left) / (right - left);
      pick(Math.round(Math.max(0, Math.min(1, share)) * (count - 1)));
    };
  }
  return element("div", "", svg, ...keys);
}

function timeChart(series) {
  return [
    element("h2", "", "Through time"),
    element("p", "note", "The root mean square of the gradient at each time step. It flows from right to left."),
    chart(series, { label: (i) => `step ${i + 1}` }),
  ];
}
