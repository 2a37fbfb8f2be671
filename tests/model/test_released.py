"""A model file saved by any release opens, whole, in this one.

`python -m tests.model.test_released` adds the files of a new format version. It replaces none.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import naively
from naively.classifier import classifier_of
from naively.model import storage, vocabulary
from naively.model.storage import FORMAT_VERSION, REGISTRY
from tests.model import models

RELEASED = Path(__file__).parent / "released"
FILES = sorted(RELEASED.glob("v*/*.naively"))
ASKED = 5

each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def rows_behind(path):
    return [json.loads(line) for line in (path.parent / "rows.jsonl").read_text().splitlines()]


@each_file
def test_it_answers_as_it_did(path, tmp_path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    naively.load(path).save(tmp_path / "again")
    for model in map(naively.load, (path, tmp_path / "again")):
        found = model.predict_proba(rows_behind(path)[:ASKED])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@each_file
def test_it_holds_the_counts_of_its_rows(path):
    model, rows = naively.load(path), rows_behind(path)
    if model._model.compact:
        with pytest.raises(naively.NaivelyError, match="compact"):
            model.partial_fit(rows)
    else:
        assert model._model.tally == naively.train(rows, "kind", like=model)._model.tally


def test_it_keeps_its_history_and_knows_its_rows():
    model = naively.load(path := RELEASED / "v3" / "learned.naively")
    shown = model.show()
    assert [(event.action, event.rows) for event in shown.history] == [
        ("train", 200),
        ("learn", 200),
    ]
    assert shown.recent_accuracy == pytest.approx(shown.history[-1].accuracy)
    with pytest.raises(naively.NaivelyError, match="already learned"):
        model.partial_fit(rows_behind(path)[50:150], again=False)


def test_the_current_format_has_files_with_every_tally_and_evidence():
    current = [storage.load(path) for path in RELEASED.glob(f"v{FORMAT_VERSION}/*.naively")]
    parts = [part for m in current for part in (*m.tally.plan, *m.tuning.estimators)]
    held = {type(each) for part in parts for each in (part, getattr(part, "inner", part))}
    assert held == set(REGISTRY)


if __name__ == "__main__":
    folder = RELEASED / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    answers = {}
    for kind in models.KINDS:
        model = classifier_of(models.trained(kind))
        model.save(folder / f"{kind}.naively")
        answers[kind] = model.predict_proba(models.ROWS[:ASKED]).tolist()
    for kind, plain in (("tuned-tags", False), ("plain-tags", True)):
        model = naively.train(
            models.ROWS, "kind", columns=models.COLUMNS, multilabel="all", plain=plain
        )
        model.save(folder / f"{kind}.naively")
        answers[kind] = model.predict_proba(models.ROWS[:ASKED]).tolist()
    model = naively.train(models.ROWS[:200], "kind", columns=models.COLUMNS)
    model.partial_fit(models.ROWS[200:]).save(folder / "learned.naively")
    answers["learned"] = model.predict_proba(models.ROWS[:ASKED]).tolist()
    vocabulary._INDEX_FROM = 1
    naively.load(folder / "tuned.naively").save(folder / "indexed.naively")
    answers["indexed"] = answers["tuned"]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in models.ROWS))
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
