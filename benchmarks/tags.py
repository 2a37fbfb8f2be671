"""Several labels a row, beside one linear SVM for each label: accuracy, time and memory.

    python benchmarks/tags.py DATA [--encoder NAME]

DATA is the folder that docs/methods/data.md describes. Both train on one thread, from rows in
memory.
"""

import argparse
import gzip
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC
from timing.measure import command, megabytes

import naively
import naively.training.multilabel  # Loaded now, so that neither side's imports are timed.

SETS = ("nlu_banking", "cooking")


def read(path):
    with gzip.open(path) as lines:
        rows = [json.loads(line) for line in lines]
    return [row["text"] for row in rows], [row["labels"] for row in rows]


def timed(fit, *arguments):
    start = time.process_time()
    return fit(*arguments), time.process_time() - start


def ours(train, texts, labels, **options):
    """The labels given and their scores, as (rows, labels), and the seconds to train."""
    model, seconds = timed(naively.NaiveBayes(n_jobs=1, **options).fit, *train)
    scores = np.full((len(texts), len(labels.classes_)), -np.inf)
    scores[:, np.searchsorted(labels.classes_, model.classes_)] = model.predict_log_proba(texts)
    return labels.transform(model.predict(texts)), scores, seconds


def svm(train, texts, labels):
    y = labels.transform(train[1])
    seen = y.any(axis=0)
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        OneVsRestClassifier(LinearSVC(class_weight="balanced", random_state=0)),
    )
    model, seconds = timed(model.fit, train[0], y[:, seen])
    scores = np.full((len(texts), len(seen)), -np.inf)
    scores[:, seen] = model.decision_function(texts)
    return (scores > 0).astype(int), scores, seconds


def line(name, model, truth, given, scores, seconds):
    used = (truth | given).any(axis=0)
    f1 = [f1_score(truth[:, used], given[:, used], average=way) for way in ("micro", "macro")]
    ranked = np.take_along_axis(truth, np.argsort(-scores, axis=1), axis=1)
    figures = " | ".join(f"{100 * x:.1f}" for x in (*f1, ranked[:, 0].mean(), ranked[:, :5].mean()))
    print(f"| {name} | {model} | {figures} | {seconds:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", help="also train with this sentence encoder")
    given = parser.parse_args()
    variants = {"naively": {}, "naively, plain": {"plain": True}}
    if given.encoder:
        variants["naively, with the encoder"] = {"encoder": given.encoder}
    print("| Set | Model | Micro F1 | Macro F1 | Precision at 1 | At 5 | CPU seconds |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in SETS:
        paths = [given.data / "tags" / f"{name}_{part}.jsonl.gz" for part in ("train", "test")]
        train, (texts, wanted) = map(read, paths)
        labels = MultiLabelBinarizer().fit(train[1] + wanted)
        truth = labels.transform(wanted)
        for variant, options in variants.items():
            line(name, variant, truth, *ours(train, texts, labels, **options))
        line(name, "SVM", truth, *svm(train, texts, labels))
    with tempfile.TemporaryDirectory() as folder:
        flags = "--label", "labels", "--multilabel", "all", "-o", Path(folder, "model")
        peak = command("train", paths[0], *flags)().peak
    print(f"\nThe command that trains on {SETS[-1]} peaks at {megabytes(peak)}.")


if __name__ == "__main__":
    main()
