"use strict";

const EMPTY_SLOT = -1;
const NO_SLOT = -2;
const LISTED_CLASSES = 6;

function unpacked(text) {
  const view = new DataView(Uint8Array.from(atob(text), (char) => char.charCodeAt(0)).buffer);
  return Array.from({ length: view.byteLength / 8 }, (_, at) => view.getFloat64(8 * at, true));
}

// A field as a number: an option's value, a number, or seconds since 1970. NaN if it is empty.
function cellOf(field, missing) {
  if (field.value === "") return NaN;
  const x = field.type === "datetime-local" ? field.valueAsNumber / 1000 : Number(field.value);
  return missing[field.type]?.includes(x) ? NaN : x;
}

function slotOf(axis, x) {
  if (Number.isNaN(x)) return EMPTY_SLOT;
  if (axis.calendar) {
    const date = new Date(Math.floor(x) * 1000);
    if (axis.calendar === "weekday") return (date.getUTCDay() + 6) % 7;
    return axis.calendar === "hour" ? date.getUTCHours() : date.getUTCMonth() + 1;
  }
  if (axis.options) return axis.options[x] ?? NO_SLOT;
  if (axis.points) return axis.points.includes(x) ? axis.points.indexOf(x) : NO_SLOT;
  return axis.edges.filter((edge) => edge <= x).length;
}

// A source is a function from the cells to its log evidence by class, or to null if it has none.
function lookup({ axes, slots, log }, classes) {
  const table = unpacked(log);
  const lines = new Map(slots.map((combination, line) => [combination.join(), line]));
  return (cell) => {
    const line = lines.get(axes.map((axis) => slotOf(axis, cell(axis.field))).join());
    return line === undefined ? null : table.slice(line * classes, (line + 1) * classes);
  };
}

function normal({ field, means, deviations, low, high, weight }) {
  const [mean, sd] = [means, deviations].map(unpacked);
  return (cell) => {
    const x = Math.min(Math.max(cell(field), low), high);
    if (Number.isNaN(x)) return null;
    // Halving first keeps the difference of two huge numbers finite.
    return mean.map((m, c) => weight * (-2 * ((x / 2 - m / 2) / sd[c]) ** 2 - Math.log(sd[c])));
  };
}

// Number columns read together. A field of null is a column that is not on the form.
function multivariate(source) {
  const { fields, middle, surrogates, freedom, weight } = source;
  const [low, high, step] = source.bounds.map(unpacked);
  const [scales, constants] = [source.scales, source.constants].map(unpacked);
  const width = fields.length;
  const matrix = (text) => {
    const flat = unpacked(text);
    const length = flat.length / width;
    return Array.from({ length }, (_, row) => flat.slice(row * width, (row + 1) * width));
  };
  const [whitening, means] = [source.whitening, source.means].map(matrix);
  const principal = source.principal.map(matrix);
  const dot = (a, b) => a.reduce((sum, x, at) => sum + x * b[at], 0);
  return (cell) => {
    const steps = fields.map((field, j) => {
      const x = Math.min(Math.max(field ? cell(field) : NaN, low[j]), high[j]);
      return Math.floor((x - low[j]) / step[j] + 0.5) - middle;
    });
    const share = steps.filter(Number.isFinite).length / width;
    if (!share) return null;
    const guess = ([other, slope]) => Math.floor(slope * steps[other] + 0.5);
    const point = steps.map((z, j) => [z, ...surrogates[j].map(guess), 0].find(Number.isFinite));
    const whitened = whitening.map((axis) => dot(axis, point));
    return means.map((mean, c) => {
      const v = whitened.map((w, j) => w - mean[j]);
      const distance = principal[c].reduce((sum, axis) => sum - dot(axis, v) ** 2, dot(v, v));
      const kernel = Math.log1p((scales[c] * Math.max(distance, 0)) / freedom);
      return weight * share * (constants[c] - ((freedom + width) / 2) * kernel);
    });
  };
}

function scorer(model) {
  const [prior, start, offsets] = [model.prior, model.start, model.offsets].map(unpacked);
  const sources = model.sources.map((source) => {
    if (source.axes) return lookup(source, prior.length);
    return source.fields ? multivariate(source) : normal(source);
  });
  const largest = (scores) => scores.reduce((a, b) => Math.max(a, b));
  return (cell) => {
    const logs = sources.map((source) => source(cell)).filter(Boolean);
    const known = model.known || logs.length > 0;
    if (known) logs.push(offsets);
    let scores = logs.reduce((sums, log) => sums.map((sum, c) => sum + log[c]), start);
    let note = known ? "" : model.notes.unknown;
    if (largest(scores) === -Infinity) {
      scores = prior.map((p) => (p > 0 ? 0 : -Infinity));
      note = model.notes.impossible;
    }
    const best = largest(scores);
    const tied = scores.map((score) => score - best >= -model.tie.within);
    const winner = tied[model.tie.winner] ? model.tie.winner : tied.indexOf(true);
    const weights = scores.map((score) => Math.exp(score - best));
    const total = weights.reduce((a, b) => a + b);
    return { winner, note, probabilities: weights.map((weight) => weight / total) };
  };
}

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function percent(p) {
  if (p > 0.999) return ">99.9%";
  return p > 0 && p < 0.001 ? "<0.1%" : `${(100 * p).toFixed(1)}%`;
}

function answerOf(classes, { winner, note, probabilities }) {
  const others = [...classes.keys()].filter((c) => c !== winner);
  const order = [winner, ...others.sort((a, b) => probabilities[b] - probabilities[a])];
  const lines = order.slice(0, LISTED_CLASSES).map((c) => {
    const bar = element("progress", { value: probabilities[c], ariaHidden: "true" });
    const label = element("span", {}, element("bdi", {}, classes[c]));
    return element("li", {}, label, bar, element("b", {}, percent(probabilities[c])));
  });
  const rest = order.slice(LISTED_CLASSES);
  const share = rest.reduce((sum, c) => sum + probabilities[c], 0);
  const notes = [
    rest.length && `All other classes together: ${percent(share)}.`,
    note && `This answer does not rest on the row: ${note}.`,
  ];
  return [
    element("h3", {}, "The model answers ", element("bdi", { className: "for" }, classes[winner])),
    element("ul", { className: "bars" }, ...lines),
    ...notes.filter(Boolean).map((text) => element("p", { className: "note" }, text)),
  ];
}

function startForm(form, model) {
  const score = scorer(model);
  const answer = document.getElementById("answer");
  const fields = [...form.querySelectorAll("input, select")];
  const update = () => {
    if (fields.some((field) => field.validity.badInput)) {
      answer.replaceChildren("Finish or clear the marked field: it is not a whole date or a number.");
      return;
    }
    const posterior = score((id) => cellOf(form.elements[id], model.missing));
    answer.replaceChildren(...answerOf(model.classes, posterior));
  };
  // A date that is only partly typed has no value yet, and so fires no input event.
  for (const event of ["input", "focusout"]) form.addEventListener(event, update);
  form.addEventListener("submit", (event) => event.preventDefault());
  // The fields change only after this event.
  form.addEventListener("reset", () => setTimeout(update));
  document.getElementById("clear").addEventListener("click", () => {
    for (const field of fields) field.value = "";
    update();
  });
  update();
}

if (document.getElementById("row")) {
  startForm(document.getElementById("row"), JSON.parse(document.getElementById("model").textContent));
}
