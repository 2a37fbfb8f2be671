"""Short texts and few labels: the default model, rows without labels, and suggested labels.

    python benchmarks/short.py DATA [--only PART]...

DATA is the folder that docs/methods/data.md describes. PART is `accuracy`, `unlabelled`, `suggest`,
`names` or `encoder`. Some download an encoder. docs/methods/few-labels.md gives the protocols.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import Split, figures, header, line, measure, read
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from timing.measure import command

import naively
from naively.base.options import using_threads
from naively.model import encoder

INTENTS = ("banking77", "clinc150")
SETS = (*(f"{name}_train{size}" for name in INTENTS for size in (5, 10, "")), "surnames_train")
ENCODER = "Xenova/all-MiniLM-L6-v2"
# Labelling starts from this many random rows, and adds a step of rows in each round.
START, STEP, ROUNDS = 50, 90, 8
MORE_RANDOM, SEEDS = 1.5, 2
# r8's classes have codes for names.
R8 = {
    "earn": "earnings profit net loss dividend",
    "acq": "acquisition merger buy stake takeover",
    "crude": "oil barrels opec petroleum",
    "trade": "tariffs deficit imports exports",
    "money-fx": "currency dollar exchange yen",
    "interest": "rates bank prime lending",
    "ship": "shipping port vessel cargo",
    "grain": "wheat corn harvest tonnes",
}


def split(folder: Path, name: str) -> Split:
    return read(folder / f"{name}.csv.gz"), read(folder / f"{name.split('_')[0]}_test.csv.gz")


def svm_accuracy(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """A linear SVM on sublinear TF-IDF of word 1-2-grams and character 2-5-grams."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = make_pipeline(make_union(words, characters), LinearSVC(random_state=0))
    return 100 * float(svm.fit(train["text"], train["label"]).score(test["text"], test["label"]))


def accuracy(folder: Path) -> None:
    header(["short", "accuracy", "log loss", "ECE", "fit (s)", "SVM", "SVM (s)"])
    results = []
    for name in SETS:
        rows = split(folder, name)
        ours, start = measure([rows], "label"), time.perf_counter()
        results.append(ours | {"svm": svm_accuracy(*rows), "spent": time.perf_counter() - start})
        line([name, *_cells(results[-1])])
    line([f"mean of {len(SETS)}", *_cells(pd.DataFrame(results).mean())])


def _cells(result: dict[str, float] | pd.Series) -> list[str]:
    others = f"{result['seconds']:.1f}", f"{result['svm']:.2f}", f"{result['spent']:.1f}"
    return [*figures(result), *others]


def unlabelled(folder: Path) -> None:
    header(["5 a class", "unlabelled", "accuracy", "log loss", "ECE", "fit (s)"])
    for name in INTENTS:
        (few, test), every = split(folder, f"{name}_train5"), read(folder / f"{name}_train.csv.gz")
        rest = every.loc[~every["text"].isin(few["text"]), ["text"]]
        for reader, rows in product((None, ENCODER), (None, rest)):
            fit = partial(naively.train, unlabelled=rows, encoder=reader)
            result, size = measure([(few, test)], "label", fit), 0 if rows is None else len(rows)
            line(
                [
                    f"{name}, encoder" if reader else name,
                    f"{size:,}",
                    *figures(result),
                    f"{result['seconds']:.1f}",
                ]
            )


def from_names(folder: Path) -> None:
    """The names alone are given one row to guess, since training needs some."""
    header(["no labels", "names alone", "with the rows", "ECE", "encoder: alone", "rows", "ECE"])
    sets = {name: split(folder, f"{name}_train") for name in INTENTS}
    sets["clinc150, skewed"] = _skewed(sets["clinc150"][0]), _skewed(sets["clinc150"][1])
    sets["r8, described"] = split(folder.parent / "text", "r8_train")
    for name, (train, test) in sets.items():
        classes, cells = R8 if name.startswith("r8") else sorted(set(train["label"])), []
        for options in ({}, {"encoder": ENCODER}):
            fit = partial(_from_names, classes=classes, columns="text", **options)
            alone, ours = (measure([(rows, test)], "label", fit) for rows in (train[:1], train))
            cells += [figures(alone)[0], figures(ours)[0], figures(ours)[2]]
        line([name, *cells])


def _from_names(rows: pd.DataFrame, label: str, **options: object) -> naively.NaiveBayes:
    return naively.train(rows.drop(columns=label), **options)


def _skewed(rows: pd.DataFrame) -> pd.DataFrame:
    """Each class keeps its first rows, in a share that falls from 1 to 1/25 by Zipf's law."""
    names = np.random.default_rng(100).permutation(sorted(set(rows["label"])))
    shares = pd.Series(1 / np.linspace(1, 25, len(names)), names)
    labels = rows.groupby("label")["label"]
    return rows[labels.cumcount() < rows["label"].map(shares) * labels.transform("size")]


def suggest(folder: Path) -> None:
    labels = START + STEP * ROUNDS
    more = round(MORE_RANDOM * labels)
    header(["labels", f"{labels} suggested", f"{labels} random", f"{more} random"])
    for name in INTENTS:
        (rows, test), results = split(folder, f"{name}_train"), []
        for seed in range(SEEDS):
            rows = rows.sample(frac=1, random_state=seed, ignore_index=True)
            choices = _suggested(rows), rows[:labels], rows[:more]
            results.append([100 * naively.train(each, "label").score(test) for each in choices])
        line([name, *map("{:.2f}".format, np.mean(results, axis=0))])


def _suggested(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that are labelled after all rounds. Each round trains a new model."""
    known = np.arange(len(rows)) < START
    for _ in range(ROUNDS):
        model = naively.train(rows[known], "label")
        known[model.suggest(rows.assign(label=rows["label"].where(known)), STEP).positions] = True
    return rows[known]


def with_encoder(folder: Path) -> None:
    """The peer reads the same vectors."""
    with tempfile.TemporaryDirectory() as scratch:
        model, rows = Path(scratch, "model"), folder / "clinc150_train.csv.gz"
        peak = command("train", rows, "--label", "label", "--encoder", ENCODER, "-o", model)().peak
        print(
            f"clinc150: peak memory {peak / 1e6:.0f} MB, file {model.stat().st_size / 1e6:.0f} MB"
        )
    embed = using_threads(None)(encoder.load(*encoder.named(ENCODER)).embed)
    header(["with the encoder", "accuracy", "log loss", "ECE", "logistic"])
    results = []
    for name in SETS[:-1]:
        train, test = split(folder, name)
        peer = LogisticRegression(C=100, max_iter=1000).fit(embed(train["text"]), train["label"])
        ours = measure([(train, test)], "label", partial(naively.train, encoder=ENCODER))
        results.append(ours | {"peer": 100 * peer.score(embed(test["text"]), test["label"])})
        line([name, *figures(results[-1]), f"{results[-1]['peer']:.2f}"])
    means = pd.DataFrame(results).mean()
    line([f"mean of {len(results)}", *figures(means), f"{means['peer']:.2f}"])
    train, test = split(folder, "clinc150_train10")
    rows = pd.concat([test, read(folder / "clinc150_offtopic.csv.gz")])
    familiarity = naively.train(train, "label", encoder=ENCODER).familiarity(rows)
    auc = roc_auc_score(np.arange(len(rows)) < len(test), familiarity)
    print(f"\nOff-topic AUC at 10 a class: {auc:.3f}")


PARTS = {
    "accuracy": accuracy,
    "unlabelled": unlabelled,
    "suggest": suggest,
    "names": from_names,
    "encoder": with_encoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--only", action="append", choices=PARTS, metavar="PART")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", naively.NaivelyWarning)
    for part in arguments.only or PARTS:
        PARTS[part](arguments.data / "short")


if __name__ == "__main__":
    main()
