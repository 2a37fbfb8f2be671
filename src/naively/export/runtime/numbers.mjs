// Numbers from text, as naively/schema/numbers.py reads them.

import { Pattern } from "./pattern.mjs";
import {
  _AROUND_DIGITS as AROUND_DIGITS,
  _CENTS as CENTS,
  _DASH as DASH,
  _DASH_FOR_ZERO as DASH_FOR_ZERO,
  _DIGITS as DIGITS,
  _FORMATTED as FORMATTED,
  _LETTERED as LETTERED,
  _LETTERS as LETTERS,
  _LONGEST as LONGEST,
  _LONGEST_SIGNED as LONGEST_SIGNED,
  _LONGEST_WITH_UNIT as LONGEST_WITH_UNIT,
  _MINUS as MINUS,
  _NOT_UNITS as NOT_UNITS,
  _POINT_CURRENCY as POINT_CURRENCY,
  _SIGN as SIGN,
  _SYMBOL as SYMBOL,
  _TO_ASCII as TO_ASCII,
  _UNIT_AFTER as UNIT_AFTER,
  _UNIT_BEFORE as UNIT_BEFORE,
} from "python:schema.numbers";

/** The text with ASCII for full-width, Arabic and Persian forms, and no direction marks. */
function toAscii(text) {
  const codes = Array.from(text, (char) => char.codePointAt(0));
  const ascii = codes.map((code) => (TO_ASCII.has(code) ? TO_ASCII.get(code) : code));
  return String.fromCodePoint(...ascii.filter((code) => code !== null));
}

/** The finite numbers that a text can mean: { point, comma }, by its decimal separator. */
function numberReadings(text) {
  if (DASH_FOR_ZERO.fullmatch(text)) return { point: 0, comma: 0 };
  const found = text.length <= LONGEST && FORMATTED.fullmatch(toAscii(text))?.groups;
  if (!found || !found.open !== !found.close) return {};
  const sign = found.open || MINUS.includes(found.sign) ? "-" : "";
  const readings = {};
  for (const [format, pattern] of DIGITS) {
    const { whole = "", fraction = "" } = pattern.fullmatch(found.digits)?.groups ?? {};
    const value = Number(`${sign}${whole.replace(/\D/g, "")}.${fraction}${found.power ?? ""}`);
    if (Number.isFinite(value)) readings[format] = found.unit === "%" ? value / 100 : value;
  }
  if ("point" in readings && text.includes(",") && POINT_CURRENCY.match(text)) delete readings.comma;
  return readings;
}

/** The text without this unit. Any other unit stays, so that the text fails to parse. */
function withoutUnit(text, unit) {
  if (!unit || text.length > LONGEST_WITH_UNIT) return text;
  const found = (UNIT_BEFORE.fullmatch(text) ?? UNIT_AFTER.fullmatch(text))?.groups;
  if (!found || NOT_UNITS.has(found.unit)) return text;
  // "1 day" and "2 days" have one unit, but "m" and "ms" are two.
  const own = found.unit.replace(/\.$/, "");
  return (own.length > 2 ? own.replace(/s$/, "") : own) === unit ? found.n : text;
}

/** { sign, amount } if the text has one sign, such as "-", "()" or "CR", on either side. */
function splitSign(text, minus) {
  const lettered = LETTERS.has(minus) && LETTERED.fullmatch(text);
  if (lettered && [minus, LETTERS.get(minus)].includes(lettered[2])) {
    return { sign: lettered[2], amount: lettered[1] };
  }
  const found = text.length <= LONGEST_SIGNED && AROUND_DIGITS.fullmatch(text);
  if (!found) return null;
  const [, start, digits, end] = found;
  const standard = (sign) => (sign.length === 1 ? sign : /^\(?c/i.test(sign) ? "CR" : "DR");
  const signsIn = (part) => SIGN.findall(part).map(standard).join("");
  const [before, after] = [start, end].map(signsIn);
  const sign = before + after;
  if (before !== "(" || after !== ")") {
    if ((before && after) || !/^(?:[-+−–]|[CD]R)$/.test(sign)) return null;
    // 65+ is an age group, CR 1001 a code, and 2- a grade.
    if ((after === "+" || before.endsWith("R")) && !CENTS.findall(digits).length) return null;
    if (MINUS.includes(after) && (digits.length < 2 || DASH.match(end))) return null;
  }
  return { sign, amount: (SIGN.sub("", start) + digits + SIGN.sub("", end)).trim() };
}

/** The readings of a trimmed text, which may have the column's unit and a bank's sign. */
export function amountReadings(text, { unit, symbol, asked, minus = "DR" }) {
  if (symbol && !asked && [...text].some((c) => c !== symbol && SYMBOL.fullmatch(c))) return {};
  const readings = numberReadings(withoutUnit(text, unit));
  const signed = !Object.keys(readings).length && splitSign(text, minus);
  if (!signed) return readings;
  const factor = [...MINUS, minus, minus === "CR" ? "CR" : "DR"].includes(signed.sign) ? -1 : 1;
  const unsigned = Object.entries(numberReadings(withoutUnit(signed.amount, unit)));
  return Object.fromEntries(unsigned.map(([format, value]) => [format, factor * value]));
}
