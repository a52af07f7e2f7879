// Draws the inspection. Text from the model enters the page only as text nodes.
"use strict";

const ROW_HEIGHT = 22;
const MAX_GRAPH_WIDTH = 220;
const ENGINES = ["LOAD", "CONV", "MISC", "SAVE"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const layers = data.layers;
const totalCycles = Math.max(data.estimate.cycles, 1);
let picked = null;

function element(tag, className, ...children) {
  const result = document.createElement(tag);
  result.className = className;
  for (const child of children) result.append(child);
  return result;
}

function shape(tag, attributes) {
  const result = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) result.setAttribute(name, value);
  return result;
}

const toMs = (cycles) => cycles / data.mhz / 1000;
const ms = (cycles) => `${toMs(cycles).toFixed(3)} ms`;
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const bytes = (n) => (n < 1e6 ? `${(n / 1e3).toFixed(1)} kB` : `${(n / 1e6).toFixed(1)} MB`);
const layerMs = (layer) => toMs(layer.estimate.cycles) + layer.cpu_ms;
const traffic = (estimate) => estimate.loaded_bytes + estimate.saved_bytes;
const largest = (amount) => layers.reduce((most, layer) => Math.max(most, amount(layer)), 1e-9);
const deviceClass = ({ device }) => (device === "DPU" || device === "CPU" ? device : "USER");

function link(layer) {
  const button = element("button", "", layer.name);
  button.onclick = () => pick(layer, true);
  return button;
}

function connect() {
  for (const [index, layer] of layers.entries()) {
    Object.assign(layer, { index, users: [], marks: [], edges: [] });
    for (const input of layer.inputs) layers[input].users.push(index);
  }
  const counts = new Map();
  for (const subgraph of data.subgraphs) {
    counts.set(subgraph.device, (counts.get(subgraph.device) ?? 0) + 1);
    subgraph.number = counts.get(subgraph.device);
  }
}

function describeFrame() {
  const { frame } = data;
  const parts = [["preprocessing", frame.preprocessing_ms], ["DPU", frame.dpu_ms], ["CPU operators", frame.cpu_ms],
    ["crossings", frame.crossings_ms], ["decoding", frame.decoding_ms]];
  const times = parts.map(([name, time]) => `${name} ${time.toFixed(2)}`).join(", ");
  const overlap = frame.overlap_ms > 0 ? `, less ${frame.overlap_ms.toFixed(2)} that overlap` : "";
  return `The frame is ${times} ms${overlap}. It is estimated ${frame.method}.`;
}

function drawChanges() {
  byId("changes-section").hidden = data.changes.length === 0;
  for (const { change, gain_ms } of data.changes) {
    byId("changes").append(element("div", "", element("b", "", `${gain_ms.toFixed(3)} ms`), ` ${change}`));
  }
}

function drawFigures() {
  document.title = `${data.model} on ${data.target}`;
  byId("model").append(data.model);
  byId("target").append(`${data.target} at ${data.mhz} MHz`);
  const on = (items, device) => items.filter((item) => item.device === device).length;
  const figures = [
    [`${data.frame_ms.toFixed(2)} ms`, "estimated frame"],
    [data.fps.toFixed(1), `frames a second, limited by the ${data.frame.limit}`],
    [on(data.subgraphs, "DPU"), "DPU subgraphs"],
    [ms(data.estimate.cycles), "estimated DPU time"],
    [`${on(layers, "CPU")} of ${on(layers, "CPU") + on(layers, "DPU")}`, "operators on the CPU"],
    [bytes(traffic(data.estimate)), "DDR traffic"],
  ];
  const notes = [describeFrame(), ...data.notes];
  if (data.analysis) {
    const { snr_db, samples, keep_float } = data.analysis;
    figures.push([`${snr_db.toFixed(1)} dB`, `output SNR on ${samples} samples`]);
    if (keep_float.length) notes.push(`To gain most, keep in float: ${keep_float.join(", ")}`);
  } else {
    byId("order").lastElementChild.remove();
  }
  for (const [value, label] of figures) byId("figures").append(element("div", "", element("b", "", value), label));
  for (const note of notes) byId("notes").append(element("div", "", note));
}

function drawReasons() {
  byId("reasons-section").hidden = data.cpu_groups.length === 0;
  for (const group of data.cpu_groups) {
    const counts = new Map();
    const list = element("ul", "");
    for (const layer of group.layers.map((index) => layers[index])) {
      counts.set(layer.type, (counts.get(layer.type) ?? 0) + 1);
      list.append(element("li", "", link(layer), element("span", "quiet", ` ${layer.source}`)));
    }
    const types = [...counts].map(([type, count]) => `${count} × ${type}`).join(", ");
    const summary = element("summary", "", element("b", "", types), `, because ${group.reason}`);
    if (group.remedy) summary.append(element("div", "", `Remedy: ${group.remedy}`));
    byId("reasons").append(element("details", "", summary, list));
  }
}

function rulerMark(text, start, cycles) {
  const mark = element("span", "", text);
  mark.style.left = percent(start / totalCycles, 4);
  mark.style.width = percent(cycles / totalCycles, 4);
  return mark;
}

function drawTimeline() {
  const subgraphs = data.subgraphs.filter((subgraph) => subgraph.device === "DPU");
  byId("timeline-section").hidden = subgraphs.length === 0;
  const svg = shape("svg", { viewBox: `0 0 ${totalCycles} 80`, preserveAspectRatio: "none" });
  for (const [track, engine] of ENGINES.entries()) {
    const busy = percent(data.estimate.busy_cycles[engine] / totalCycles, 0);
    byId("engines").append(element("div", "", engine, element("span", "quiet", `${busy} busy`)));
    const outlines = new Map();
    for (const [start, end, index] of data.timeline[engine]) {
      const box = `M${start} ${20 * track + 3}H${end}v14H${start}z`;
      outlines.set(index, (outlines.get(index) ?? "") + box);
    }
    for (const [index, d] of outlines) {
      const path = shape("path", { d, class: index % 2 ? "odd" : "", "data-engine": engine });
      path.appendChild(shape("title", {})).append(layers[index].name);
      path.onclick = () => pick(layers[index], true);
      layers[index].marks.push(svg.appendChild(path));
    }
  }
  const names = element("div", "ruler");
  for (const { number, start_cycle: x, estimate } of subgraphs) {
    names.append(rulerMark(estimate.cycles > totalCycles / 10 ? `Subgraph ${number}` : number, x, estimate.cycles));
    if (x > 0) svg.append(shape("line", { x1: x, x2: x, y1: 0, y2: 80 }));
  }
  byId("tracks").append(names, svg, element("div", "ruler"));
  zoom();
}

// Keeps the middle of the view where it is, and puts ticks at round times.
function zoom() {
  const factor = 2 ** byId("zoom").value;
  const scroller = byId("scroller");
  const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / scroller.scrollWidth;
  byId("tracks").style.width = percent(factor);
  scroller.scrollLeft = middle * scroller.scrollWidth - scroller.clientWidth / 2;
  const least = toMs(totalCycles) / factor / 10;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least);
  const stepCycles = step / toMs(1);
  const ruler = byId("tracks").lastChild;
  ruler.replaceChildren();
  for (let tick = 0; tick * stepCycles < totalCycles; ++tick) {
    ruler.append(rulerMark(`${Number((tick * step).toPrecision(6))} ms`, tick * stepCycles, stepCycles));
  }
}

function bar(text, share, colour) {
  const cell = element("span", "number bar", text);
  cell.style.setProperty("--part", percent(share));
  cell.style.setProperty("--fill", colour);
  return cell;
}

function makeRows() {
  const columns = [["name", "Name"], ["type", "Type"], ["shape", "Shape"], ["number", "ms"], ["number", "DDR"]];
  if (data.analysis) columns.push(["number", "SNR dB"], ["number", "Error"]);
  byId("columns").append(...columns.map(([kind, title]) => element("span", kind, title)));
  const slowest = largest(layerMs);
  const worst = largest((layer) => layer.error?.share ?? 0);
  for (const layer of layers) {
    const { estimate, error } = layer;
    const timed = layer.device === "DPU" || layer.cpu_ms > 0;
    layer.row = element("div", `row layer ${deviceClass(layer)}`,
      element("button", "name", element("bdi", "", layer.name)),
      element("span", "type", layer.type),
      element("span", "shape quiet", layer.shape.join("×")),
      bar(timed ? layerMs(layer).toFixed(3) : "", layerMs(layer) / slowest, "#bcd7f5"),
      element("span", "number", traffic(estimate) ? bytes(traffic(estimate)) : ""));
    if (data.analysis) {
      layer.row.append(element("span", "number", error?.snr_db.toFixed(1) ?? ""),
        bar(error ? percent(error.share) : "", (error?.share ?? 0) / worst, "#f7c0c0"));
    }
    layer.row.firstChild.title = layer.name;
    layer.row.onclick = () => pick(layer, false);
  }
}

// As in a history of commits: a result keeps its lane until its last reader, which may take it over.
function assignLanes() {
  const busyUntil = [];
  for (const layer of layers) {
    const ending = layer.inputs.map((input) => layers[input]).filter((input) => input.users.at(-1) === layer.index);
    const free = busyUntil.findIndex((last) => last < layer.index);
    if (ending.length) layer.lane = Math.min(...ending.map((input) => input.lane));
    else layer.lane = free < 0 ? busyUntil.length : free;
    busyUntil[layer.lane] = layer.users.at(-1) ?? layer.index;
  }
  return busyUntil.length;
}

function subgraphRow({ device, number, name, estimate }) {
  const time = device === "DPU" ? `, ${ms(estimate.cycles)}` : "";
  return element("div", `row subgraph ${deviceClass({ device })}`,
    element("span", "", `${device} subgraph ${number}${time}`), element("span", "name quiet", element("bdi", "", name)));
}

// The rows in running order under their subgraphs' headings, and the drawing that goes beside them.
function makeGraph() {
  const rows = [];
  const lanes = assignLanes();
  const pitch = Math.min(14, MAX_GRAPH_WIDTH / lanes);
  const edges = shape("g", {});
  const nodes = shape("g", {});
  for (const layer of layers) {
    if (layer.subgraph >= 0 && layer.subgraph !== layers[layer.index - 1]?.subgraph) {
      rows.push(subgraphRow(data.subgraphs[layer.subgraph]));
    }
    const x = (layer.x = 10 + pitch * layer.lane);
    const y = (layer.y = (rows.push(layer.row) - 0.5) * ROW_HEIGHT);
    nodes.append(shape("circle", { cx: x, cy: y, r: 4.5, class: deviceClass(layer) }));
    for (const from of layer.inputs.map((input) => layers[input])) {
      const d = `M${from.x} ${from.y}V${y - 14}Q${from.x} ${y} ${x} ${y}`;
      const edge = edges.appendChild(shape("path", { d, class: deviceClass(from) }));
      for (const end of [from, layer]) end.edges.push(edge);
    }
  }
  const width = 14 + pitch * lanes;
  const svg = shape("svg", { id: "graph", width, height: rows.length * ROW_HEIGHT });
  svg.append(edges, nodes);
  return { parts: [...rows, svg], width };
}

// A search or another order leaves a plain table.
function arrange() {
  const wanted = byId("find").value.trim().toLowerCase();
  const order = byId("order").value;
  const amount = (layer) => ({ graph: 0, time: layer.estimate.cycles, cpu: layer.cpu_ms,
    error: layer.error?.share ?? -1 })[order];
  const matches = (layer) =>
    [layer.name, layer.type, layer.device, layer.source].some((text) => text.toLowerCase().includes(wanted));
  const view = order === "graph" && !wanted ? graph : {
    parts: layers.filter(matches).sort((a, b) => amount(b) - amount(a)).map((layer) => layer.row),
    width: 4,
  };
  byId("table").style.setProperty("--graph-width", `${view.width}px`);
  byId("rows").replaceChildren(view.parts.length ? "" : "No layer matches.");
  for (const part of view.parts) byId("rows").append(part);
}

function describe(layer) {
  const { estimate, error } = layer;
  const facts = [["Type", layer.type], ["Shape", layer.shape.join("×")], ["Module", layer.module],
    ["Source", layer.source], ["On the CPU because", layer.reason], ["Remedy", layer.remedy]];
  if (layer.device === "DPU") {
    const busy = ENGINES.filter((engine) => estimate.busy_cycles[engine] > 0);
    facts.push(["Adds to the time", `${ms(estimate.cycles)}, ${percent(estimate.cycles / totalCycles)}`],
      ["Engines", ...busy.map((engine) => element("div", "", `${engine} ${ms(estimate.busy_cycles[engine])}`))],
      ["DDR", `${bytes(estimate.loaded_bytes)} in, ${bytes(estimate.saved_bytes)} out`]);
  }
  if (layer.cpu_ms > 0) facts.push(["Time on the CPU", `${layer.cpu_ms.toFixed(3)} ms`]);
  if (error) {
    facts.push(["SNR of its result", `${error.snr_db.toFixed(1)} dB`], ["Values clipped", percent(error.clipped, 3)],
      ["Share of the outputs' error", percent(error.share)]);
  }
  facts.push(["Reads", ...layer.inputs.map((index) => link(layers[index]))],
    ["Read by", ...layer.users.map((index) => link(layers[index]))]);
  const list = element("dl", "");
  for (const [title, ...values] of facts) {
    if (values[0]) list.append(element("dt", "", title), element("dd", "", ...values));
  }
  byId("detail").replaceChildren(element("b", "", layer.name), list);
}

function pick(layer, reveal) {
  const partsOf = (owner) => (owner ? [owner.row, ...owner.marks, ...owner.edges] : []);
  for (const part of partsOf(picked)) part.classList.remove("picked");
  for (const part of partsOf(layer)) part.classList.add("picked");
  picked = layer;
  describe(layer);
  if (!reveal) return;
  if (!layer.row.isConnected) {
    byId("find").value = "";
    arrange();
  }
  layer.row.scrollIntoView({ block: "nearest" });
}

connect();
drawFigures();
drawChanges();
drawReasons();
drawTimeline();
makeRows();
const graph = makeGraph();
arrange();
byId("zoom").oninput = zoom;
byId("find").oninput = byId("order").onchange = arrange;
