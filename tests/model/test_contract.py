"""What every feature and family in the registry must do, in a plain, tuned or multilabel model.

A new entry fails `test_every_entry_is_covered` until a model in tests/model/models.py holds it.
"""

import copy
import functools
import sqlite3

import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaivelyError
from naively.classifier import classifier_of
from naively.export.compact import compact
from naively.model import storage
from naively.model.bins import Values
from naively.model.evidence import LeftOut
from naively.model.multilabel import ByLabel
from naively.model.shapes import Shape
from naively.model.tally import Tally
from naively.model.trees import Forest
from naively.schema import Rows
from naively.training import tuner
from tests.model.models import COLUMNS, KINDS, ROWS
from tests.model.text_length import ByLength, Length, LengthRecipe
from tests.schema.reading import whole

TOYS = {
    "toy-tuned": {"columns": COLUMNS | {"apples": "ignore", "pears": "ignore"}},
}
ONE_LABEL = {kind: options for kind, options in KINDS.items() if kind != "compact"} | TOYS
MULTILABEL = {
    "multilabel-tuned": {"columns": COLUMNS | {"corner": "vector"}, "multilabel": "all"},
    "multilabel-plain": {"columns": COLUMNS, "multilabel": "all", "plain": True},
}
MODELS = ONE_LABEL | MULTILABEL
# Each has none, one or two labels.
MULTILABEL_ROWS = [
    row | {"kind": [row["kind"]] * (row["kind"] != "c") + ["wide"] * (row["width"] > 14)}
    for row in ROWS
]
one_label = pytest.mark.parametrize("model", ONE_LABEL, indirect=True)


@functools.cache
def trained(kind):
    rows = MULTILABEL_ROWS if kind in MULTILABEL else ROWS
    return naively.train(rows, "kind", **MODELS[kind])._model


@pytest.fixture(params=MODELS)
def model(request, monkeypatch):
    if request.param in TOYS:
        monkeypatch.setattr(storage, "REGISTRY", [*storage.REGISTRY, Length, ByLength])
        monkeypatch.setattr(tuner, "RECIPES", [*tuner.RECIPES, LengthRecipe()])
    return trained(request.param)


@pytest.fixture
def rows(model):
    return MULTILABEL_ROWS if model.schema.multilabel else ROWS


def rows_of(model, rows):
    return Rows(model.schema, whole(rows))


def counted(model, rows):
    tally = Tally(model.tally.plan)
    tally.count(model.target.read(rows_of(model, rows)).to_count())
    return tally


def entries(model):
    families = [getattr(family, "inner", family) for family in model.tuning.estimators]
    return set(map(type, [*model.tally.plan, *model.tuning.estimators, *families]))


def test_every_entry_is_covered():
    held = set().union(*(entries(trained(kind)) for kind in MODELS.keys() - TOYS))
    assert held == set(storage.REGISTRY)


@pytest.mark.parametrize("model", TOYS, indirect=True)
def test_a_family_needs_only_its_entry_to_be_used(model):
    assert {Length, ByLength} <= entries(model)


def test_tallies_add_and_subtract(model, rows):
    total = counted(model, rows[150:])
    total.add(counted(model, rows[:150]))
    assert total == model.tally
    total.subtract(counted(model, rows[150:]))
    assert total == counted(model, rows[:150])


@pytest.mark.parametrize("model", [*ONE_LABEL, "multilabel-tuned"], indirect=True)
def test_leave_one_out_equals_a_refit(model, rows):
    for given in rows[::57]:
        gone, rest = counted(model, [given]), copy.deepcopy(model.tally)
        labels, row = model.classes.find(gone.classes), rows_of(model, [given])
        rest.subtract(gone)
        left_out = LeftOut(row, labels[:1], np.eye(len(model.classes))[labels].sum(0)[None])
        for family, evidence in zip(model.tuning.estimators, model.evidence, strict=True):
            found, known = evidence.leave_one_out(left_out)
            expected, expected_known = family.estimate(rest).score(row)
            if isinstance(family.feature, Forest):
                # The trees whose splits saw the row do not vote, whatever the counts.
                uncounted = LeftOut(row, labels[:1], 0 * left_out.own)
                expected, expected_known = family.estimate(rest).leave_one_out(uncounted)
            # Leave-one-out keeps a number's bins, which a refit would move a little.
            tolerance = 0.05 if isinstance(family.feature, Values) else 1e-9
            if isinstance(family, ByLabel):
                tolerance *= family.weight * max(family.factors.values())
            np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=repr(family))
            assert known == expected_known


def novelty_scores(tuning, tally, row, own):
    scores = [f.novelty(tally[f], row, own.sum(axis=1), 1) for f in tally.plan]
    scores += [family.estimate(tally).novelty(row, own) for family in tuning.estimators]
    return np.array([score[0] for score in scores if score is not None])


@one_label
def test_novelty_by_leave_one_out_equals_a_refit(model):
    for number in range(0, len(ROWS), 133):
        row, rest = rows_of(model, [ROWS[number]]), copy.deepcopy(model.tally)
        rest.subtract(counted(model, [ROWS[number]]))
        own = np.eye(len(model.classes))[model.classes.find([ROWS[number]["kind"]])]
        found = novelty_scores(model.tuning, model.tally, row, own)
        assert len(found)
        np.testing.assert_allclose(found, novelty_scores(model.tuning, rest, row, 0 * own), 1e-6)


def test_an_empty_row_has_no_novelty(model):
    own = np.zeros((1, len(model.classes)))
    assert np.isnan(novelty_scores(model.tuning, model.tally, model.read_one({}), own)).all()


def test_parts_sum_to_the_score(model):
    for given in [*ROWS[:5], {}, {"note": "never seen", "right": "new", "size": 1e9}]:
        row = model.read_one(given)
        for evidence in model.evidence:
            logs = [part.log for part in evidence.parts(row) if part.log is not None]
            total = sum(logs, np.zeros(len(model.classes)))
            np.testing.assert_allclose(total, evidence.score(row)[0][0], atol=1e-9)


def test_it_saves_and_loads(model):
    loaded = storage.from_bytes(storage.to_bytes(model))
    assert (loaded.tally, loaded.tuning) == (model.tally, model.tuning)
    found, expected = (classifier_of(m).predict_proba(ROWS) for m in (loaded, model))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_compact_copy_agrees(model):
    small = storage.from_bytes(storage.to_bytes(compact(model)))
    found, expected = (classifier_of(m).predict_proba(ROWS) for m in (small, model))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@one_label
def test_sql_agrees_or_refuses_by_name(model):
    classifier, frame = classifier_of(model), pd.DataFrame(ROWS)
    if formless := [f.name for f, each in model.by_feature if not isinstance(each.shape(), Shape)]:
        with pytest.raises(NaivelyError, match="|".join(formless)):
            classifier.to_sql("sqlite", "rows")
        return
    with sqlite3.connect(":memory:") as database:
        frame.to_sql("rows", database)
        found = pd.read_sql(classifier.to_sql("sqlite", "rows"), database)
    assert found["prediction"].tolist() == classifier.predict(frame).tolist()
    np.testing.assert_allclose(found["probability"], classifier.predict_proba(frame).max(axis=1))


@one_label
def test_its_own_rows_are_familiar_and_have_not_drifted(model):
    classifier = classifier_of(model)
    assert np.mean(classifier.familiarity(ROWS) < 0.05) <= 0.06
    assert not classifier.drift(ROWS).drifted


def test_it_is_summarised_explained_and_reported(model, rows, tmp_path):
    classifier = classifier_of(model)
    classifier.report(tmp_path / "page.html", rows)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(column in page and column in repr(classifier.show()) for column in model.schema.used)
    explanation = classifier.explain(ROWS[0])
    assert explanation.probability == pytest.approx(classifier.predict_one(ROWS[0]).probability)
    assert classifier.decide(ROWS[:3], explain=1).table["reason_1"][0].as_py()
