"""How often a promised recall or precision for one class holds, over random splits.

    python benchmarks/rare.py DATA

DATA is the folder that docs/methods/data.md describes.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import naively

# Each set's file, label, positive class, and the precisions to ask for.
SETS = {
    "bank": ("tables/bank", "class", "yes", (0.3, 0.4, 0.5, 0.6)),
    "telco_churn": ("tables/telco_churn", "class", "Yes", (0.5, 0.6, 0.7, 0.8)),
    "sms_spam": ("text/sms_spam", "label", "spam", (0.8, 0.9, 0.95, 0.99)),
    "fraud": ("rare/fraud_train", "class", "1", (0.1, 0.15, 0.2, 0.5)),
}
RECALLS = (0.5, 0.7, 0.8, 0.9, 0.95)
TESTED = 0.3


def hindsight(scores, truth, target, level):
    """The share of rows that the best threshold on the test rows flags, and its recall."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    caught = np.cumsum(truth[order])[ends]
    met = np.flatnonzero(caught / (truth.sum() if target == "recall" else ends + 1) >= level)
    if not len(met):
        return 0, 0
    best = met[0] if target == "recall" else met[-1]
    return (ends[best] + 1) / len(truth), caught[best] / truth.sum()


def promises(frame, label, positive, asked, seed, plain):
    """For each promise on one split: whether it held, its flags and recall, and hindsight's."""
    tested = np.random.RandomState(seed).permutation(len(frame)) < TESTED * len(frame)
    model, rows = naively.train(frame[~tested], label, plain=plain), frame[tested]
    truth = rows[label].to_numpy() == positive
    log, number = model.predict_log_proba(rows), list(model.classes_).index(positive)
    scores = log[:, number] - log[:, 1 - number]
    for target, level in asked:
        try:
            decisions = model.decide(rows, positive=positive, **{target: level})
        except naively.NaivelyError as error:
            if "cannot support" not in str(error):
                raise
            yield [np.nan] * 5
            continue
        flags = np.array(decisions.predictions) == positive
        caught = np.count_nonzero(flags & truth)
        held = caught >= level * (truth if target == "recall" else flags).sum()
        yield held, flags.mean(), caught / truth.sum(), *hindsight(scores, truth, target, level)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of public data")
    parser.add_argument("--splits", type=int, default=30, help="random splits of each set")
    parser.add_argument("--only", choices=SETS, help="one set")
    parser.add_argument("--plain", action="store_true", help="the textbook model")
    given = parser.parse_args()
    warnings.simplefilter("ignore", naively.NaivelyWarning)

    print("| Set | Promise | Refused | Held | Flagged | Hindsight | Recall | Hindsight |")
    print("|---|---|---|---|---|---|---|---|")
    for name in [given.only] if given.only else SETS:
        file, label, positive, precisions = SETS[name]
        frame = pd.read_csv(given.folder / f"{file}.csv.gz", dtype=str, keep_default_na=False)
        asked = [*(("recall", r) for r in RECALLS), *(("precision", p) for p in precisions)]
        seeds = range(1000, 1000 + given.splits)
        runs = [list(promises(frame, label, positive, asked, s, given.plain)) for s in seeds]
        for (target, level), found in zip(asked, np.array(runs, float).swapaxes(0, 1), strict=True):
            made = found[~np.isnan(found[:, 0])]
            cells = [name, f"{target} {level:.0%}", str(len(found) - len(made))]
            if len(made):
                cells.append(f"{made[:, 0].sum():.0f} of {len(made)}")
                cells += [f"{share:.1%}" for share in made.mean(axis=0)[[1, 3, 2, 4]]]
            print("|", " | ".join(cells + [""] * (8 - len(cells))), "|", flush=True)


if __name__ == "__main__":
    main()
