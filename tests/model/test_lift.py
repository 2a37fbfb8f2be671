"""The tuned families of tables: each shortcut against the slow way."""

import copy
import pickle

import msgspec
import numpy as np
import pandas as pd
import pytest

import naively
from naively import NaiveBayes
from naively.io.memory import from_memory
from naively.model.bins import BinnedLift, ExactValueLift, Values
from naively.model.categories import Categories, CategoryLift
from naively.model.crosses import CrossLift, Discretizer, FeatureCross
from naively.model.evidence import LeftOut
from naively.model.tally import Tally
from naively.schema import Rows, infer_schema
from naively.schema.labels import labelled


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "colour": random.choice(["red", 'say "[,]"', "grün", f"only {seed}"], rows),
            "flag": random.random(rows) < 0.3,
            "age": random.integers(12, size=rows) * 1.5,
            "mass": random.normal(size=rows),
            "when": pd.to_datetime(random.integers(-(10**8), 10**8, size=rows), unit="s"),
        }
    )
    for name in ("colour", "age", "when"):
        frame[name] = frame[name].mask(random.random(rows) < 0.1)
    return frame.assign(y=random.choice(["a", "b", "c"], rows))


def batch_of(frame):
    (batch,) = from_memory(frame).batches()
    return batch


SEEN, NEW = table(2500, 0), table(60, 1)
SCHEMA = infer_schema(batch_of(SEEN), label="y")
COLOUR, AGE = Discretizer("colour", "value"), Discretizer("age", "edges", (3.0, 7.5))
FAMILIES = {
    "category": CategoryLift(Categories("colour"), 0.4, (0.7,)),
    "binary": CategoryLift(Categories("flag", binary=True), 0.4),
    "few numbers": BinnedLift(Values("age"), 0.4, (0.2, 0.3, 0.5)),
    "many numbers": BinnedLift(Values("mass"), 0.4),
    "exact values": ExactValueLift(Values("age"), 1.5),
    "runs of values": ExactValueLift(Values("mass"), 1.5),
    "filled": CrossLift(
        FeatureCross((Discretizer("colour", "filled"), Discretizer("when", "edges"))), 0.4
    ),
    "triple": CrossLift(
        FeatureCross((COLOUR, AGE, Discretizer("when", "weekday"))), 0.4, (0.3, 0.9)
    ),
    "calendar": CrossLift(
        FeatureCross((Discretizer("when", "hour"), Discretizer("when", "month"))), 0
    ),
}
each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def rows_of(frame):
    return Rows(SCHEMA, batch_of(frame))


def evidence_of(family, frame):
    tally = Tally((family.feature,))
    tally.count(labelled(rows_of(frame)))
    return family.estimate(tally)


def slot_of(axis, cell):
    if pd.isna(cell):
        return -1
    if axis.calendar:
        return {"weekday": cell.weekday(), "hour": cell.hour, "month": cell.month}[axis.calendar]
    if axis.edges is not None:
        return sum(axis.edges <= cell)
    if axis.values is None and axis.points is None:
        return 0
    listed = list(axis.points if axis.values is None else axis.values)
    return listed.index(cell) if cell in listed else None


@each_family
def test_the_shape_and_the_parts_give_the_score(family):
    evidence = evidence_of(family, SEEN)
    scores, known = evidence.score(rows_of(NEW))
    shape = evidence.shape()
    listed = dict(zip(map(tuple, shape.slots.tolist()), shape.log, strict=True))
    assert known.any()
    for at, row in NEW.iterrows():
        slots = tuple(slot_of(axis, row[axis.column]) for axis in shape.axes)
        (part,) = evidence.parts(rows_of(NEW[at : at + 1]))
        assert (slots in listed) == known[at] == (part.log is not None)
        assert listed.get(slots, np.zeros(3)) == pytest.approx(scores[at])
        assert (part.log if known[at] else np.zeros(3)) == pytest.approx(scores[at])


# Among many numbers, one row fewer would give other bins, and there would be nothing to compare.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "many numbers"])
def test_leave_one_out_equals_a_refit(name):
    family = FAMILIES[name]
    labels = SEEN["y"][:8].map("abc".index).to_numpy(np.int32)
    left_out = LeftOut(rows_of(SEEN[:8]), labels, np.eye(3)[labels])
    whole = evidence_of(family, SEEN)
    scores, known = whole.leave_one_out(left_out)
    slow = [evidence_of(family, SEEN.drop(i)).score(rows_of(SEEN[:8])) for i in range(8)]
    assert known.tolist() == [had[i] for i, (_, had) in enumerate(slow)]
    expected = np.array([log[i] for i, (log, _) in enumerate(slow)])
    # Ranks stay as they are for a row that is left out, and move a little without it.
    in_sample_bias = np.abs(whole.score(left_out.rows)[0] - expected).mean()
    slack = in_sample_bias / 3 if isinstance(family.feature, Values) else 1e-9
    assert np.abs(scores - expected).mean() < slack


def test_a_lift_is_the_count_over_the_expected_count():
    frame = SEEN[:5].assign(colour=["red", "red", "red", "blue", "blue"], y=list("aabbb"))
    scores, _ = evidence_of(CategoryLift(Categories("colour"), 1), frame).score(rows_of(frame[:1]))
    assert np.exp(scores[0]) == pytest.approx([3 / (3 * 2 / 5 + 1), 2 / (3 * 3 / 5 + 1)])


def test_edges_out_of_order_are_refused():
    with pytest.raises(msgspec.ValidationError, match="not in order"):
        msgspec.json.decode('{"column": "x", "by": "edges", "edges": [2, 1]}', type=Discretizer)


@pytest.fixture(scope="module")
def crossed():
    X = SEEN[:1000].drop(columns="y")
    model = NaiveBayes().fit(X, np.where((X["colour"] == "red") ^ (X["age"] > 7), "a", "b"))
    assert any(isinstance(feature, FeatureCross) for feature in model._model.tally.plan)
    return model


def test_a_new_class_arrives_and_leaves_without_trace(crossed):
    X, model = NEW.drop(columns="y").assign(colour="mauve"), copy.deepcopy(crossed)
    model.partial_fit(X, ["c"] * len(X))
    assert model.score(X, ["c"] * len(X)) > 0.9
    model.forget(X, ["c"] * len(X))
    assert model._model.tally == crossed._model.tally
    assert np.array_equal(model.predict_proba(NEW), crossed.predict_proba(NEW))


def test_crosses_survive_saving_and_pickling(crossed, tmp_path):
    crossed.save(tmp_path / "model")
    for again in (naively.load(tmp_path / "model"), pickle.loads(pickle.dumps(crossed))):
        assert np.array_equal(again.predict_proba(NEW), crossed.predict_proba(NEW))


@pytest.mark.parametrize("term", ['["red",3]', "[0,0]", '["red"]', '["red",'])
def test_a_combination_that_a_cross_cannot_have_is_damage(term):
    family = CrossLift(FeatureCross((COLOUR, AGE)), 0.4)
    tally, first = Tally((family.feature,)), np.zeros(1, np.int32)
    tally.count(labelled(rows_of(NEW)))
    tally[family.feature].count_values([term], first, first, None)
    with pytest.raises(naively.NaivelyError, match="damaged: a cross"):
        family.estimate(tally).shape()
