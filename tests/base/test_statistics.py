import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from sklearn import metrics

from naively.base.statistics import Curve, log_odds, rare_class

scores = st.integers(-3, 3).map(float) | st.floats(-40, 40) | st.sampled_from([-1e300, 1e300])
rows = st.lists(st.tuples(scores, st.booleans(), st.sampled_from([0.5, 1, 3])), min_size=2)


def columns(drawn):
    x, positive, weights = map(np.array, zip(*drawn, strict=True))
    assume(0 < positive.sum() < len(x))
    return x, positive, weights


@given(rows)
def test_the_figures_are_scikit_learns(drawn):
    x, positive, weights = columns(drawn)
    curve, by = Curve.of(x, positive, weights), {"sample_weight": weights}
    assert curve.auc() == pytest.approx(metrics.roc_auc_score(positive, x, **by))
    expected = metrics.average_precision_score(positive, x, **by)
    assert curve.average_precision() == pytest.approx(expected)


@given(rows, st.integers(4, 20))
def test_a_thinned_curve_counts_the_rows_at_its_thresholds(drawn, most):
    x, positive, weights = columns(drawn)
    points = Curve.of(x, positive, weights).thinned(most).points()
    assert len(points) <= most
    assert points[-1][1] == weights.sum()
    for threshold, flagged, caught in points:
        reaches = x >= threshold - 1e-9
        assert (flagged, caught) == (weights @ reaches, weights @ (reaches & positive))


def test_tied_rows_count_pro_rata_in_a_gain():
    curve = Curve.of(np.array([2.0, 1, 1, 0]), np.array([True, True, False, False]), np.ones(4))
    assert [curve.gain(share) for share in (0.25, 0.5, 0.75, 1)] == [0.5, 0.75, 1, 1]


def test_log_odds_tell_apart_probabilities_that_round_to_one():
    log = np.array([[0, -50, -50], np.log([0.2, 0.3, 0.5])])
    expected = [[50 - np.log(2), -50, -50], np.log([1 / 4, 3 / 7, 1])]
    assert log_odds(log) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("sizes", "rare"),
    [([940, 60], 1), ([70, 30], None), ([20, 500, 480], 0), ([20, 30, 900], None), ([99, 2], None)],
)
def test_a_class_is_rare_if_every_other_is_far_larger(sizes, rare):
    assert rare_class(np.array(sizes)) == rare
