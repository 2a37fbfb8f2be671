// The last step of scoring, from log P(c) + Σ evidence to the probabilities and the answer.
// Each function gives `chosen`, the numbers of the labels that the row gets, most probable first.

import { largest } from "./arrays.mjs";
import { TIE } from "python:model.target";

// Values that are equal as fractions can have this relative error as floats.
const ROUNDING = 1e-12;

/** One class a row. If classes tie, the class `winner` or else the first is chosen. */
export function oneClass(joint, winner) {
  const best = largest(joint);
  const tied = Array.from(joint, (log) => log - best >= -TIE);
  const weights = joint.map((log) => Math.exp(log - best));
  const total = weights.reduce((a, b) => a + b);
  return {
    chosen: [tied[winner] ? winner : tied.indexOf(true)],
    probabilities: weights.map((weight) => weight / total),
  };
}

/** A piecewise-linear curve through [x, y] knots, constant beyond its ends. With none, x itself. */
function interpolated(x, knots) {
  const after = knots.findIndex(([knot]) => knot > x);
  if (after <= 0) return knots.at(after)?.[1] ?? x;
  const [[x0, y0], [x1, y1]] = knots.slice(after - 1, after + 1);
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

/** Any number of labels a row. The last class stands for every row. */
export function severalLabels(joint, cuts, calibration) {
  const odds = joint.slice(0, -1).map((log) => interpolated(log - joint.at(-1), calibration));
  const probabilities = odds.map((x) => 1 / (1 + Math.exp(-x)));
  const chosen = [...cuts.keys()].filter((c) => probabilities[c] >= cuts[c] * (1 - ROUNDING));
  return { chosen: chosen.sort((a, b) => probabilities[b] - probabilities[a]), probabilities };
}
