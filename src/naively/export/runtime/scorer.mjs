// Score: log prior + Σ evidence, normalised once, as naively/model/model.py does.

import { addTo, largest, unpacked } from "./arrays.mjs";
import { oneClass, severalLabels } from "./posterior.mjs";
import { Schema } from "./row.mjs";
import { lookupEvidence, multivariateEvidence, normalEvidence, votesEvidence } from "./shapes.mjs";
import { termsEvidence } from "./terms.mjs";
import { Unicode } from "./unicode.mjs";
import { IMPOSSIBLE, NO_EVIDENCE } from "python:model.target";

// Each one's `score(row)` is null, or its `log` evidence by class and whether it has `known` any
// of the row's values.
const EVIDENCE = {
  Lookup: lookupEvidence,
  Normal: normalEvidence,
  Multivariate: multivariateEvidence,
  Votes: votesEvidence,
  TermTable: termsEvidence,
};

export class Scorer {
  #logPrior;
  #offsets;
  #rules;

  /** `json` is what `scorer_json` in naively/export/javascript.py writes. */
  constructor(json) {
    const data = unpacked(json);
    this.labels = data.labels;
    this.schema = new Schema(data.schema);
    this.#logPrior = data.logPrior;
    this.#offsets = data.offsets;
    this.#rules = data.rules;
    const unicode = json.unicode && new Unicode(json.unicode);
    this.evidence = data.tables.map((table) => EVIDENCE[table.type](table, unicode));
  }

  predict(given) {
    const { chosen, probabilities, note } = this.posterior(this.schema.read(given));
    const labels = chosen.map((c) => this.labels[c]);
    return {
      label: labels[0] ?? null,
      ...(this.#rules.cuts && { labels }),
      probability: probabilities[chosen[0]] ?? largest(probabilities),
      // Unlike an assignment, this makes a label such as __proto__ an ordinary key.
      probabilities: Object.fromEntries(this.labels.map((label, c) => [label, probabilities[c]])),
      note,
    };
  }

  /** The numbers of the `chosen` labels, the `probabilities`, and the answer's `note`. */
  posterior(row) {
    const { tie, cuts, calibration, abstains } = this.#rules;
    const scores = this.evidence.map((each) => each.score(row)).filter(Boolean);
    const joint = this.#logPrior.slice();
    for (const { log } of scores) addTo(joint, log);
    const known = scores.some((score) => score.known);
    if (known) addTo(joint, this.#offsets);
    const note = known ? "" : NO_EVIDENCE;
    if (cuts) {
      const isAnswerable = !abstains || scores.some((score) => score.known && !score.byCharacters);
      return { ...severalLabels(joint, isAnswerable ? cuts : [], known ? calibration : []), note };
    }
    if (largest(joint) > -Infinity) return { ...oneClass(joint, tie), note };
    const possible = this.#logPrior.map((log) => (log > -Infinity ? 0 : log));
    return { ...oneClass(possible, tie), note: IMPOSSIBLE };
  }
}
