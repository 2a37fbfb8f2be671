// The front page of `naively serve`: a form for one row, and its explanation.
import { call, element, name, percent, report } from "./client.js";

const SHOWN_CLASSES = 5;
const SHOWN_REASONS = 8;
const SHOWN_COLUMNS = 200;
const byId = (id) => document.getElementById(id);
const fields = new Map();
let latest = 0;

function table(header, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("tbody", {}, ...rows.map((cells) => line("td", cells)));
  return element("table", {}, element("thead", {}, line("th", header)), body);
}

function bar(share) {
  const made = element("div", { className: "bar" });
  made.style.width = percent(share);
  return made;
}

function show(found) {
  const classes = Object.entries(found.posterior).sort((a, b) => b[1] - a[1]);
  const bars = classes
    .slice(0, SHOWN_CLASSES)
    .map(([label, p]) => [name(label), bar(p), percent(p)]);
  const reasons = found.reasons.slice(0, SHOWN_REASONS).map(({ column, value, log_odds }) => {
    // An infinite number arrives as "inf" or "-inf".
    const odds = Number(String(log_odds).replace("inf", "Infinity"));
    const text = `${odds > 0 ? "+" : ""}${odds.toFixed(2)}`;
    const className = odds > 0 ? "for" : "against";
    return [name(column), name(value || "(empty)"), element("span", { className }, text)];
  });
  const parts = [element("h3", {}, name(found.label), `, ${percent(found.probability)}`)];
  if (found.note) parts.push(element("p", { className: "note" }, `Note: ${found.note}.`));
  parts.push(table(["Class", "", "Probability"], bars));
  if (reasons.length && found.runner_up !== null) {
    const sides = ["Above 0 favours ", name(found.label), ", and below 0 ", name(found.runner_up)];
    parts.push(table(["Column", "Value", "Log odds"], reasons));
    parts.push(element("p", { className: "note" }, ...sides, "."));
  }
  byId("result").replaceChildren(...parts);
}

async function explain() {
  const cells = [...fields].map(([column, field]) => [column, field.value]);
  const body = { rows: [Object.fromEntries(cells.filter(([, value]) => value !== ""))] };
  byId("request").textContent = `POST ${location.origin}/predict\n${JSON.stringify(body)}`;
  const turn = ++latest;
  const [found, error] = await call("/explain", body).then((r) => r.rows, (e) => [null, e]);
  if (turn !== latest) return;
  report(error);
  found ? show(found) : byId("result").replaceChildren();
}

async function start() {
  const model = await call("/model");
  byId("label").textContent = model.label;
  const classes = Object.keys(model.classes).length;
  byId("about").textContent =
    `A ${model.plain ? "plain" : "tuned"} Naive Bayes model that learned from ` +
    `${model.rows.toLocaleString("en")} rows to choose among ${classes} classes.`;
  const columns = model.columns.filter((column) => column.kind !== "ignore" && !column.dropped);
  for (const column of columns.slice(0, SHOWN_COLUMNS)) {
    const field = column.kind === "text" ? element("textarea", { rows: 3 }) : element("input", {});
    fields.set(column.name, field);
    const kind = element("small", {}, column.kind);
    byId("row").append(element("label", {}, name(column.name), kind, field));
  }
  byId("row").addEventListener("input", explain);
  byId("row").addEventListener("submit", (event) => event.preventDefault());
  await explain();
}

start().catch(report);
