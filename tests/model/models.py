"""Small models of made-up rows that, between them, hold every kind of tally and of evidence."""

import os
import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import naively
from naively.export.compact import compact
from tests.model import tiny_encoder

# Saved models name an encoder whose folder is long gone, and find this copy by its hash.
_folder = tempfile.TemporaryDirectory()
ENCODER = os.environ["NAIVELY_ENCODER"] = str(tiny_encoder.build(Path(_folder.name)))

COLUMNS = {"note": "text", "apples": "counts", "pears": "counts", "when": "date"}
COLUMNS |= dict.fromkeys(["width", "height", "corner", "depth"], "ignore")
TABLE = COLUMNS | dict.fromkeys(["note", "apples", "pears"], "ignore")
KINDS = {
    "tuned": {"columns": COLUMNS},
    "tuned-table": {"columns": TABLE},
    "tuned-complement": {"columns": COLUMNS, "text_model": "complement", "prior": "uniform"},
    "tuned-measurements": {"columns": TABLE | {"width": "number", "height": "number"}},
    "tuned-trees": {"columns": TABLE | {"width": "number", "depth": "number"}},
    "tuned-trees-of-text": {
        "columns": TABLE | {"width": "number", "depth": "number", "right": "text"}
    },
    "tuned-vectors": {
        "columns": TABLE | {"note": "text", "corner": "vector", "when": "ignore"},
        "encoder": ENCODER,
    },
    "compact": {"columns": COLUMNS},
    "plain": {"columns": COLUMNS, "plain": True, "ngrams": 2, "min_count": 2},
    "plain-table": {"columns": TABLE, "plain": True, "smoothing": 0},
    "plain-bernoulli": {"columns": COLUMNS, "plain": True, "text_model": "bernoulli"},
}


def made_up_row(dice):
    def among(*values):
        # Of a seeded generator, only `random` gives the same in every release of Python.
        return values[int(dice.random() * len(values))]

    label, left = among(0, 1, 2), among(False, True)
    return {
        "note": f"{among('urgent', 'late', 'refunded', ('red', 'green', 'blue')[label])} parcel!",
        "apples": among(0, 1, label * 3),
        "pears": among(0, 2, 2 - label),
        "when": str(datetime(2024, 1, 1, 8 + among(0, 2 * label)) + timedelta(among(*range(300)))),
        "size": among(
            None, 10 * label + 0.5, *(round(label + 4 * dice.random(), 2) for _ in "abc")
        ),
        "left": left,
        "right": "on" if left == (label == 0) else "off",
        "kind": "abc"[label],
    }


def measured(row, dice):
    """The row with two related numbers, whose difference tells the class."""
    width = round(20 * dice.random(), 2)
    height = round(width + "abc".index(row["kind"]) + dice.random(), 2)
    corner = f"[{width}, {height}]"
    height = height if dice.random() < 0.9 else None
    return {"width": width, "height": height, "corner": corner} | row


_dice = random.Random(0)
ROWS = [made_up_row(_dice) for _ in range(400)]
ROWS = [measured(row, _dice) for row in ROWS]
# A boundary that is slanted, and differs by side, takes trees to follow.
for _row in ROWS:
    _depth = _row["width"] + 3 * "abc".index(_row["kind"])
    _row["depth"] = round(_depth if _row["left"] else -_depth, 2)


def trained(kind):
    model = naively.train(ROWS, "kind", **KINDS[kind])._model
    return compact(model, room=100) if kind == "compact" else model
