"""How closely the exported JavaScript module agrees with Python, on every public set.

    python benchmarks/javascript.py DATA [--only NAME]... [--rows N]

DATA is the folder that docs/methods/data.md describes, and NAME is a set or a folder of sets. It
needs `node`. It fails if any probability differs by more than 1e-4. A module that was cut is
compared with the compact model, and "same answer" then shows what the cut costs.
"""

from __future__ import annotations

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import naively
from naively.apps.cli import main as command
from naively.io.mbox import messages
from naively.io.memory import COLUMNS
from naively.io.message import message_row

LABELS = {"tables": "class", "rare": "class", "text": "label", "short": "label", "tags": "labels"}
TOLERANCE = 1e-4
SCRIPT = """
import { readFileSync } from "node:fs";
const rows = JSON.parse(readFileSync(0, "utf8"));
const started = process.cpuUsage();
const { labels, predict } = await import("./model.mjs");
const { user, system } = process.cpuUsage(started);
const answers = rows.map(predict).map(({ probabilities }) => labels.map((l) => probabilities[l]));
console.log(JSON.stringify({ answers, seconds: (user + system) / 1e6 }));
"""


def read(path: Path) -> pd.DataFrame:
    """Every cell as a string, so that the module has to parse it."""
    if ".jsonl" in path.suffixes:
        return pd.read_json(path, lines=True, dtype=False)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_mail(folder: Path) -> pd.DataFrame:
    """The messages as their columns, since the module does not parse mail."""
    rows = []
    for path in sorted(folder.glob("*.mbox.gz")):
        with gzip.open(path) as mailbox:
            rows += [message_row(raw, COLUMNS) | {"label": path.name} for raw in messages(mailbox)]
    return pd.DataFrame(rows)


def sets(data: Path, only: list[str]) -> Iterator[tuple[str, str, pd.DataFrame, pd.DataFrame]]:
    """Each set's name, label, training rows and test rows. Without a split, a third is tested."""
    for folder, label in LABELS.items():
        for path in sorted((data / folder).glob("*.gz")):
            name, _, part = path.name.partition(".")[0].partition("_train")
            is_other = part or name.endswith(("_test", "_offtopic"))
            if is_other or (only and not {name, folder} & set(only)):
                continue
            rows, test = read(path), path.with_name(path.name.replace("_train", "_test"))
            if test != path:
                yield name, label, rows, read(test)
            else:
                tested = np.random.RandomState(0).permutation(len(rows)) % 3 == 0
                yield name, label, rows[~tested], rows[tested]
    if not only or "mail" in only:
        yield "mail", "label", read_mail(data / "mail/train"), read_mail(data / "mail/test")


def compare(model: naively.NaiveBayes, test: pd.DataFrame, folder: Path) -> dict[str, Any]:
    saved, compact = folder / "whole.naively", folder / "compact.naively"
    model.save(saved)
    with warnings.catch_warnings(record=True) as cut:
        warnings.simplefilter("always", naively.NaivelyWarning)
        size = (folder / "model.mjs").write_bytes(naively.load(saved).to_js().encode())
    node, rows = ["node", "--input-type=module", "--eval", SCRIPT], test.to_json(orient="records")
    found = json.loads(subprocess.check_output(node, input=rows, cwd=folder, text=True))
    answers, whole = np.array(found["answers"]), model.predict_proba(test)
    expected = whole
    if cut:
        command(["export", str(saved), "--compact", "-o", str(compact)])
        expected = naively.load(compact).predict_proba(test)
    return {
        "MB": size / 1e6,
        "cut": "yes" if cut else "",
        "difference": np.abs(answers - expected).max(),
        "same answer": np.mean(answers.argmax(axis=1) == whole.argmax(axis=1)),
        "seconds to load": found["seconds"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--rows", type=int, default=2000, help="the most test rows of a set")
    given, worst = parser.parse_args(), 0.0
    warnings.simplefilter("ignore", naively.NaivelyWarning)
    print(f"{'set':16}{'MB':>7}{'cut':>5}{'difference':>12}{'same answer':>13}{'load, s':>9}")
    for name, label, train, test in sets(given.data, given.only):
        model = naively.train(train, label, multilabel="all" if label == "labels" else None)
        test = test.sample(min(len(test), given.rows), random_state=0).drop(columns=label)
        with tempfile.TemporaryDirectory() as folder:
            figures = compare(model, test, Path(folder))
        line = "{:16}{:7.2f}{:>5}{:12.0e}{:13.1%}{:9.2f}".format(name, *figures.values())
        print(line, flush=True)
        worst = np.maximum(worst, figures["difference"])
    if not worst <= TOLERANCE:
        sys.exit(f"A probability differs by {worst:.0e}.")


if __name__ == "__main__":
    main()
