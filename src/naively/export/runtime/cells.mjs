// One cell as text, a category or a number, as naively/schema/coding.py and parsing.py read it.

import { dateReadings } from "./dates.mjs";
import { amountReadings } from "./numbers.mjs";
import { _WHOLE as WHOLE } from "python:schema.coding";
import { _CLOCK as CLOCK, _CODE as CODE } from "python:schema.coding";
import { ANSWERS, GAPS, TRUTHS } from "python:schema.numbers";
import {
  _BOUND_OR_NO_DIGIT as BOUND_OR_NO_DIGIT,
  _INFINITY as INFINITY,
} from "python:schema.parsing";

const TRUTH = /^(?:true|false)$/i;
// From the first to the last character that is not white space to Python, whose `strip` differs
// from `trim`.
const TRIMMED = /[^\p{White_Space}\x1c-\x1f](?:.*[^\p{White_Space}\x1c-\x1f])?/su;
const HOLDS = { number: "numbers", binary: "true or false", date: "dates", counts: "counts" };

/** A cell that its column cannot hold. */
export class CellError extends Error {
  name = "CellError";

  constructor(column, problem) {
    super(`Column ${JSON.stringify(column.name)} ${problem}`);
    this.column = column.name;
  }
}

function misfit(column, text, why = "") {
  const unit = column.unit ?? column.symbol;
  const holds = unit ? `numbers in ${unit}` : HOLDS[column.kind];
  const shown = JSON.stringify(text.length > 60 ? `${text.slice(0, 57)}...` : text);
  return new CellError(column, `holds ${holds}, but this cell is ${shown}${why}.`);
}

export const trimmed = (text) => TRIMMED.exec(text)?.[0] ?? "";

/** A number as Python writes it. */
function spelledNumber(x) {
  if (Number.isInteger(x)) return BigInt(x).toString();
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "" : String(x).replace("Infinity", "inf");
  return Math.abs(x) < 1e-4 ? x.toExponential().replace(/-(\d)$/, "-0$1") : String(x);
}

/** A value as it would be written in a CSV file. */
function spelled(value, column) {
  if (typeof value === "number") return spelledNumber(value);
  if (value instanceof Date) {
    return (value.toJSON() ?? "").replace("T", " ").replace(/(?:(?: 00:00:00)?\.000)?Z$/, "");
  }
  if (Object(value) === value) {
    throw new CellError(column, "takes one value, but this cell is a list or an object.");
  }
  return String(value ?? "");
}

/** The text by which values are compared: "1.0" and "1" are one value, and "01" another. */
function canonical(written) {
  const text = trimmed(written);
  if (TRUTH.test(text)) return text.toLowerCase();
  return WHOLE.fullmatch(text)?.[1].replace(/^-0$/, "0") ?? text.normalize("NFC");
}

/** A canonical text as a category of this layout has it: true as Yes, or 2134 as 02134. */
function inLayout(text, layout) {
  if (layout.includes("/")) return layout.split("/")[TRUTHS.get(text)] ?? text;
  if (layout.includes(":")) {
    const clock = CLOCK.fullmatch(text);
    return clock ? clock[1].padStart(5, "0") + layout.slice(5) : text;
  }
  return CODE.fullmatch(text) ? text.replace(/^0+/, "").padStart(layout.length, "0") : text;
}

/** Whether a text that is no number or date is a value of its own, and not a mistake. */
function isWord(text, { hasWords, kind, unit }) {
  if (!hasWords || (kind === "number" && INFINITY.fullmatch(text))) return false;
  return !(unit || kind === "date") || BOUND_OR_NO_DIGIT.fullmatch(text);
}

/** The one number that the readings of a text give under the column's format. */
function chosen(readings, column, text) {
  if (column.spelling in readings) return readings[column.spelling];
  const values = new Set(Object.values(readings));
  if (!values.size && isWord(text, column)) return NaN;
  if (!values.size) throw misfit(column, text);
  if (column.kind === "date") {
    if (values.size === 1 && !column.spelling) return [...values][0];
    throw misfit(column, text, ", whose order of day and month is in doubt: write 2024-12-31");
  }
  if (values.size === 1) return [...values][0];
  if (!text.includes(",")) return readings.point;
  throw misfit(column, text, ", whose comma could mark decimals or thousands");
}

/** Reads cells. `missing` lists further values that mean an empty cell. */
export class CellReader {
  #texts;
  #numbers;

  constructor(missing) {
    this.#texts = new Set(missing);
    this.#numbers = new Set(missing.map(Number).filter(Number.isFinite));
  }

  /** "" if the cell is empty. */
  text(value, column) {
    const text = spelled(value, column);
    return this.#texts.has(trimmed(text)) ? "" : text;
  }

  /** The canonical text, or "" if the cell is empty. */
  category(value, column) {
    const text = canonical(spelled(value, column));
    if (this.#texts.has(text)) return "";
    return column.kind === "category" && column.layout ? inLayout(text, column.layout) : text;
  }

  /** Among numbers or dates: the word, "" if the cell is empty, or else the kind in brackets. */
  word(value, column) {
    if (!Number.isNaN(this.number(value, column))) return `(${column.kind})`;
    const text = this.category(value, column);
    return GAPS.has(text.toLowerCase()) || !Number.isNaN(this.#parsed(value, column)) ? "" : text;
  }

  /** A finite number, or NaN for an empty cell or a word. A date is its seconds since 1970. */
  number(value, column) {
    const x = this.#parsed(value, column);
    if (column.kind !== "date" && this.#numbers.has(x)) return NaN;
    if (Math.abs(x) === Infinity || (column.kind === "counts" && x < 0)) {
      throw misfit(column, String(value));
    }
    return x;
  }

  #parsed(value, column) {
    const { kind } = column;
    if (typeof value === "number" && (kind === "number" || kind === "counts")) return value;
    const text = trimmed(spelled(value, column));
    const category = this.category(text, column);
    if (!category || GAPS.has(text.toLowerCase())) return NaN;
    if (kind === "date") return chosen(dateReadings(text, column), column, text);
    if (kind !== "binary" && !TRUTH.test(text)) {
      return chosen(amountReadings(text, column), column, text);
    }
    const answer = ANSWERS.get(category.toLowerCase());
    // Unless the user said that the column is binary, a third value is merely unseen.
    if (answer === undefined && column.asked) throw misfit(column, text);
    return answer ?? NaN;
  }
}
