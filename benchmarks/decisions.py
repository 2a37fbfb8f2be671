"""How often the precision promise holds, and how many flipped labels an audit finds.

    python benchmarks/decisions.py DATA

DATA is the folder that docs/methods/data.md describes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import naively

SETS = {
    "sms_spam": ("text", "label"),
    "r8": ("text", "label"),
    "adult": ("tables", "class"),
    "mushroom": ("tables", "class"),
}
PROMISED, AUDITED = ("sms_spam", "r8", "adult"), ("sms_spam", "r8", "mushroom")
PRECISIONS = (0.90, 0.95, 0.98, 0.99)
TESTED, FLIPPED = 0.3, 0.05


def read(folder, name):
    """All of a set's rows, as written, and the name of its label."""
    kind, label = SETS[name]
    paths = sorted((folder / kind).glob(f"{name}*.csv.gz"))
    if not paths:
        raise SystemExit(f"There is no {name} in {folder / kind}.")
    frames = [pd.read_csv(path, dtype=str, keep_default_na=False) for path in paths]
    return pd.concat(frames, ignore_index=True), label


def hindsight(model, rows, label):
    """For each precision, the widest coverage that any threshold reaches on the test rows."""
    log = np.sort(model.predict_log_proba(rows), axis=1)
    margins = log[:, -1] - np.logaddexp.reduce(log[:, :-1], axis=1)
    order = np.argsort(-margins)
    right = (model.predict(rows) == rows[label].to_numpy())[order]
    ends = np.flatnonzero(np.diff(margins[order], append=-np.inf))
    shares = np.cumsum(right)[ends] / (ends + 1)
    return {p: (ends[shares >= p] + 1).max(initial=0) / len(rows) for p in PRECISIONS}


def promises(frame, label, plain, seed):
    """For each precision on one split: whether it held (NaN if refused), and the two coverages."""
    tested = np.random.RandomState(seed).permutation(len(frame)) < TESTED * len(frame)
    model, rows = naively.train(frame[~tested], label, plain=plain), frame[tested]
    for precision, best in hindsight(model, rows, label).items():
        try:
            decisions = model.decide(rows, precision=precision)
        except naively.NaivelyError:
            yield np.nan, 0, best
            continue
        right = np.mean(np.array(decisions.predictions, object) == rows[label].to_numpy())
        yield right >= precision * decisions.coverage, decisions.coverage, best


def flips_found(frame, label, plain, seed):
    """Flip k labels, and return the share of flipped rows among the audit's top k."""
    random = np.random.RandomState(seed)
    classes, codes = np.unique(frame[label].to_numpy(), return_inverse=True)
    flipped = random.choice(len(frame), round(FLIPPED * len(frame)), replace=False)
    codes[flipped] += random.randint(1, len(classes), len(flipped))
    noisy = frame.assign(**{label: classes[codes % len(classes)]})
    audit = naively.audit(noisy, label, top=len(flipped), explain=0, plain=plain)
    return np.isin([suspect.position for suspect in audit.suspects], flipped).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of public data")
    parser.add_argument("--splits", type=int, default=20, help="random splits of each set")
    parser.add_argument("--audits", type=int, default=3, help="random choices of flipped rows")
    parser.add_argument("--only", choices=SETS, help="one set")
    parser.add_argument("--model", choices=("tuned", "plain"), help="one model")
    given = parser.parse_args()
    models = [given.model] if given.model else ["tuned", "plain"]

    print("| Set | Model | Precision | Refused | Held | Coverage | Hindsight |")
    print("|---|---|---|---|---|---|---|")
    for name in (name for name in PROMISED if given.splits and given.only in (None, name)):
        frame, label = read(given.folder, name)
        for model in models:
            runs = [list(promises(frame, label, model == "plain", s)) for s in range(given.splits)]
            results = np.array(runs, float).transpose(1, 2, 0)
            for precision, (held, coverage, best) in zip(PRECISIONS, results, strict=True):
                made = np.count_nonzero(~np.isnan(held))
                print(
                    f"| {name} | {model} | {precision:.0%} | {len(held) - made} | "
                    f"{np.nansum(held):.0f} of {made} | "
                    f"{coverage.mean():.1%} | {best.mean():.1%} |",
                    flush=True,
                )

    print("\n| Set | Model | Flips in the top 5%, mean | Lowest |\n|---|---|---|---|")
    for name in (name for name in AUDITED if given.audits and given.only in (None, name)):
        frame, label = read(given.folder, name)
        for model in models:
            found = [flips_found(frame, label, model == "plain", s) for s in range(given.audits)]
            print(f"| {name} | {model} | {np.mean(found):.1%} | {min(found):.1%} |", flush=True)


if __name__ == "__main__":
    main()
