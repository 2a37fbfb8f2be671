"""Counts in trees, on a forest small enough to follow by hand, and against a slow twin."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, strategies as st

import naively
from naively import _kernel
from naively.model.evidence import LeftOut
from naively.model.tally import Tally
from naively.model.trees import (
    LEAF,
    SHARE_SMOOTHING,
    Forest,
    ForestLift,
    Slotting,
    bags_of,
    mean_effects,
    slots_of,
)
from naively.schema import Rows
from naively.schema.labels import labelled
from tests.model.models import ROWS, trained
from tests.schema.reading import whole

# The first tree splits x at 5 and then its low side by colour. The second splits only the colour.
# They take an unknown x for a high one, and an unknown colour for red and for blue.
BY_HAND = Forest(
    (Slotting("x", (5.0,)), Slotting("colour", values=("red", "blue"), gaps=True)),
    trees=2,
    ranks=bytes([1, 1, 0, 1, 1, 0, 1, 2, 1, 1, 0, 1, 0, 2, 1, 0]),
    splits=bytes([0, 1, 1, LEAF, LEAF, LEAF, LEAF, LEAF]),
    thresholds=bytes([0, 0, 1, 0, 0, 0, 0, 0]),
)
SEEN = [(1, "pink", "a"), *[(1, "red", "a")] * 3, *[(1, "blue", "b")] * 2, *[(9, "red", "b")] * 4]


@pytest.fixture(scope="module")
def by_hand():
    rows = [dict(zip(("x", "colour", "y"), row, strict=True)) for row in SEEN]
    model = naively.train(rows, "y", columns={"x": "number", "colour": "category"})._model
    tally = Tally((BY_HAND,))
    tally.count(labelled(Rows(model.schema, whole(rows))))
    return model, ForestLift(BY_HAND, 0).estimate(tally)


def log_lift(share_of_a):
    shares, prior = np.array([share_of_a, 1 - share_of_a]), np.array([0.4, 0.6])
    return np.log((shares + SHARE_SMOOTHING) / (prior + SHARE_SMOOTHING))


@pytest.mark.parametrize(
    ("row", "share_of_a"),
    [
        ({"x": 1, "colour": "red"}, (4 / 4 + 3 / 7) / 2),
        ({"x": 5, "colour": "blue"}, (0 + 1 / 3) / 2),
        # A value that the trees do not list is unknown, and so is a column that is left out.
        ({"x": 1, "colour": "green"}, (4 / 4 + 1 / 3) / 2),
        ({"x": 1}, (4 / 4 + 1 / 3) / 2),
        # An empty colour has a rank of its own, and an empty x is unknown.
        ({"x": None, "colour": ""}, (0 + 3 / 7) / 2),
    ],
)
def test_the_score_is_the_lift_of_the_mean_vote(by_hand, row, share_of_a):
    model, evidence = by_hand
    (log,), (known,) = evidence.score(model.read_one(row))
    assert known
    np.testing.assert_allclose(log, log_lift(share_of_a), atol=1e-9)


def test_a_row_with_no_known_cell_is_no_evidence(by_hand):
    model, evidence = by_hand
    log, known = evidence.score(model.read_one({"colour": "green"}))
    assert not known.any()
    assert not log.any()


def test_each_column_gets_the_steps_that_split_it(by_hand):
    model, evidence = by_hand
    parts = dict(evidence.by_column(model.read_one({"x": 1, "colour": "red"})))
    by_x, by_colour = 4 / 6 - 0.4, (1 - 4 / 6) + (3 / 7 - 0.4)
    total = log_lift((1 + 3 / 7) / 2)
    np.testing.assert_allclose(parts["x"][0], total * by_x / (by_x + by_colour))
    np.testing.assert_allclose(parts["colour"][0], total * by_colour / (by_x + by_colour))
    parts = dict(evidence.by_column(model.read_one({"x": 1, "colour": "new"})))
    assert not parts["colour"].any()
    np.testing.assert_allclose(parts["x"][0], log_lift((1 + 1 / 3) / 2))


def test_a_chart_has_the_mean_step_of_each_slot(by_hand):
    model, evidence = by_hand
    table = mean_effects(evidence.shape(), "x", model.tally.distribution("x"))
    expected = [log_lift(0.4 + (share - 0.4) / 2) for share in (4 / 6, 0)]
    np.testing.assert_allclose(table.log_at(np.array([1.0, 9.0])), expected, atol=1e-9)


def test_leave_one_out_asks_only_the_trees_whose_bag_lacks_the_row():
    model = trained("tuned-trees")
    (family,) = (f.inner for f in model.tuning.estimators if isinstance(f.feature, Forest))
    forest, rows = family.feature, Rows(model.schema, whole(ROWS))
    labels = model.classes.find([row["kind"] for row in ROWS])
    slots = slots_of(forest.slottings, rows)
    own = np.eye(3)[labels]
    found, _ = family.estimate(model.tally).leave_one_out(LeftOut(rows, labels, own))

    starts, ranks, splits, thresholds = forest.arrays
    children = forest.trees + 2 * (np.cumsum(splits != LEAF) - 1)

    def path(tree, row):
        nodes = [tree]
        while (column := splits[nodes[-1]]) != LEAF:
            rank = ranks[tree, starts[column] + slots[column, row]]
            nodes.append(children[nodes[-1]] + (rank > thresholds[nodes[-1]]))
        return nodes

    paths = [[path(tree, row) for tree in range(forest.trees)] for row in range(len(ROWS))]
    counts = np.zeros((len(splits), 3))
    for label, of_row in zip(labels, paths, strict=True):
        counts[np.concatenate(of_row), label] += 1
    bags = bags_of(slots, forest.trees)
    assert (bags.sum(axis=0) == forest.trees / 2).all()
    assert np.abs(bags.mean(axis=1) - 0.5).max() < 0.1
    for row in range(0, len(ROWS), 13):
        prior = (model.tally.weights - own[row]) / (len(ROWS) - 1)
        ends = [nodes[-1] for nodes, saw in zip(paths[row], bags[:, row], strict=True) if not saw]
        votes = counts[ends] - own[row] + family.smoothing * prior
        mean = (votes / votes.sum(axis=1, keepdims=True)).mean(axis=0)
        expected = np.log((mean + SHARE_SMOOTHING) / (prior + SHARE_SMOOTHING))
        np.testing.assert_allclose(found[row], expected, atol=1e-9)


@pytest.mark.parametrize(
    "damage",
    [
        {"splits": bytes([0, 1, 1, LEAF, LEAF, LEAF, LEAF, 0])},
        {"splits": bytes([LEAF, LEAF, 1, 0, 0, LEAF, LEAF, LEAF])},
        {"splits": bytes([2, 1, 1, LEAF, LEAF, LEAF, LEAF, LEAF])},
        {"thresholds": b""},
        {"ranks": bytes(14)},
    ],
)
def test_nodes_that_are_not_trees_are_refused(damage):
    with pytest.raises(ValueError, match=r"node|split|ranks"):
        Forest(**msgspec.structs.asdict(BY_HAND) | damage)


@given(st.lists(st.floats(allow_nan=False), unique=True), st.lists(st.floats()))
def test_the_kernel_finds_bins_as_numpy_does(edges, numbers):
    edges, numbers = np.sort(np.array(edges, float)), np.array(numbers, float)
    expected = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, "right"))
    assert _kernel.find_bins(edges, numbers).tolist() == expected.tolist()
