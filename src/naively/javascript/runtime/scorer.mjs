// Score: log prior + Σ evidence, normalised once, as naively/scorer.py does.

import { addTo, largest, unpack } from "./arrays.mjs";
import { Schema } from "./row.mjs";
import { lookupSource, multivariateSource, normalSource } from "./shapes.mjs";
import { countsSource, wordsSource } from "./terms.mjs";
import { Unicode } from "./unicode.mjs";

// A source's `score(row)` is null, or its `log` evidence by class and whether it has `known` any
// of the row's values.
const SOURCES = {
  lookup: lookupSource,
  normal: normalSource,
  multivariate: multivariateSource,
  words: wordsSource,
  counts: countsSource,
};

export class Scorer {
  #logPrior;
  #offsets;
  #tie;
  #notes;

  /** `data` is what naively/javascript/scorer_data.py writes. */
  constructor(data) {
    this.labels = data.labels;
    this.schema = new Schema(data.schema);
    this.#logPrior = unpack(data.logPrior);
    this.#offsets = unpack(data.offsets);
    this.#tie = data.tie;
    this.#notes = data.notes;
    const shared = {
      classes: this.#logPrior.length,
      unicode: data.unicode && new Unicode(data.unicode),
    };
    this.sources = data.sources.map((table) => SOURCES[table.type](table, shared));
  }

  predict(given) {
    const { winner, probabilities, note } = this.posterior(this.schema.read(given));
    return {
      label: this.labels[winner],
      probability: probabilities[winner],
      // Unlike an assignment, this makes a label such as __proto__ an ordinary key.
      probabilities: Object.fromEntries(this.labels.map((label, c) => [label, probabilities[c]])),
      note,
    };
  }

  /** The number of the winning class, the probabilities, and why they rest on no evidence. */
  posterior(row) {
    const { joint, note } = this.#logJoint(row);
    const best = largest(joint);
    const tied = Array.from(joint, (log) => log - best >= -this.#tie.within);
    const winner = tied[this.#tie.winner] ? this.#tie.winner : tied.indexOf(true);
    const weights = joint.map((log) => Math.exp(log - best));
    const total = weights.reduce((a, b) => a + b);
    return { winner, probabilities: weights.map((weight) => weight / total), note };
  }

  #logJoint(row) {
    const scores = this.sources.map((source) => source.score(row)).filter(Boolean);
    const joint = this.#logPrior.slice();
    for (const { log } of scores) addTo(joint, log);
    const known = scores.some((score) => score.known);
    if (known) addTo(joint, this.#offsets);
    if (largest(joint) > -Infinity) return { joint, note: known ? "" : this.#notes.unknown };
    const possible = this.#logPrior.map((log) => (log > -Infinity ? 0 : log));
    return { joint: possible, note: this.#notes.impossible };
  }
}
