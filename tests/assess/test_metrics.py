import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn import metrics

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.assess import measuring
from naively.assess.measuring import metrics_of
from naively.assess.metrics import rows_of
from naively.io.memory import from_memory
from naively.schema import Rows
from tests.tickets import KINDS, TEAMS, tickets

NEW = tickets(200, seed=1, clarity=0.3)
TRUTH = np.array([row["team"] for row in NEW])


@pytest.fixture(scope="module", params=[True, False], ids=["plain", "tuned"])
def desk(request):
    return naively.train(tickets(300), "team", columns=KINDS, plain=request.param)


class InPieces:
    name, repeatable = "the data", True

    def __init__(self, rows, size):
        (self.batch,), self.size = from_memory(rows).batches(), size

    def batches(self):
        starts = range(0, self.batch.size, self.size)
        return (self.batch.slice(start, start + self.size) for start in starts)


@pytest.mark.parametrize("weights", [None, np.arange(200) % 4 / 2])
def test_metrics_agree_with_scikit_learn(desk, weights):
    result, by = desk.test(NEW, TRUTH, weights), {"sample_weight": weights}
    predicted, probabilities = desk.predict(NEW), desk.predict_proba(NEW)
    assert result.accuracy == pytest.approx(metrics.accuracy_score(TRUTH, predicted, **by))
    assert result.log_loss == pytest.approx(metrics.log_loss(TRUTH, probabilities, **by))
    auc = metrics.roc_auc_score(TRUTH, probabilities, multi_class="ovr", **by)
    assert result.auc == pytest.approx(auc)
    by_class = [[c.precision, c.recall, c.f1, c.support] for c in result.classes]
    expected = metrics.precision_recall_fscore_support(TRUTH, predicted, **by)
    np.testing.assert_allclose(by_class, np.transpose(expected))
    assert result.macro_f1 == pytest.approx(expected[2].mean())
    assert result.baseline == pytest.approx(expected[3].max() / expected[3].sum())
    confusion = [[result.confusion[actual].get(p, 0) for p in TEAMS] for actual in TEAMS]
    np.testing.assert_allclose(confusion, metrics.confusion_matrix(TRUTH, predicted, **by))


def test_reliability_and_ece_use_ten_bins_of_the_top_probability(desk):
    result, top = desk.test(NEW), desk.predict_proba(NEW).max(axis=1)
    right, error = desk.predict(NEW) == TRUTH, 0
    for each in result.reliability:
        its = (top >= each.low) & (top < each.high)
        expected = its.sum(), top[its].mean(), right[its].mean()
        assert (each.rows, each.probability, each.accuracy) == pytest.approx(expected)
        error += its.mean() * abs(top[its].mean() - right[its].mean())
    assert sum(each.rows for each in result.reliability) == 200
    assert result.ece == pytest.approx(error)


def test_each_coverage_point_agrees_with_decide(desk):
    cuts = desk.test(NEW).coverage
    assert len(cuts) > 5
    for cut in cuts:
        decisions = desk.decide(NEW, min_probability=cut.min_probability)
        right = np.mean(np.array(decisions.predictions, object) == TRUTH)
        assert cut.coverage == pytest.approx(decisions.coverage)
        assert cut.precision == pytest.approx(right / decisions.coverage)


def test_the_most_confident_mistakes_come_first_with_their_rows(desk):
    mistakes = desk.test(NEW).mistakes
    top = desk.predict_proba(NEW).max(axis=1) * (desk.predict(NEW) != TRUTH)
    worst = np.argsort(-top)[:20]
    assert [m.place for m in mistakes] == [
        f"{rows_of([m]).origin}, row {row + 1}" for m, row in zip(mistakes, worst, strict=True)
    ]
    assert (
        Rows(desk._model.schema, rows_of(mistakes)).cell("subject", 0) == NEW[worst[0]]["subject"]
    )


@given(st.integers(20, 200))
def test_the_size_of_batches_changes_nothing(desk, size):
    whole, pieces = desk.test(NEW), metrics_of(desk._model, InPieces(NEW, size))
    assert str(pieces) == str(whole)
    assert [m.place for m in pieces.mistakes] == [m.place for m in whole.mistakes]


def test_past_its_bound_auc_comes_from_a_sample(desk, monkeypatch):
    rows = tickets(2000, seed=2, clarity=0.3)
    exact = desk.test(rows).auc
    monkeypatch.setattr(measuring, "_MAX_SCORES", 4000)
    assert 0 < abs(metrics_of(desk._model, InPieces(rows, 100)).auc - exact) < 0.03


def test_a_named_class_is_measured_as_scikit_learn_and_decide_do(desk):
    result, positive = desk.test(NEW, positive=TEAMS[1]), TEAMS[1] == TRUTH
    p = desk.predict_proba(NEW)[:, 1]
    assert result.average_precision == pytest.approx(metrics.average_precision_score(positive, p))
    assert len(result.thresholds) > 9
    for cut in result.thresholds:
        decided = desk.decide(NEW, positive=TEAMS[1], min_probability=cut.min_probability)
        flags = np.array(decided.predictions) == TEAMS[1]
        assert (cut.flagged, cut.caught) == (flags.sum(), positive[flags].sum())
        assert cut.precision == pytest.approx(metrics.precision_score(positive, flags))
        assert cut.recall == pytest.approx(metrics.recall_score(positive, flags))
    top = positive[np.argsort(-p)].cumsum()[19::20]
    assert [d.caught for d in result.lift] == pytest.approx(top)
    assert result.lift[0].lift == pytest.approx(top[0] / 20 / positive.mean())
    assert desk.test(NEW).average_precision is None
    with pytest.raises(NaivelyError, match="nothing to find"):
        desk.test([row for row in NEW if row["team"] != TEAMS[1]], positive=TEAMS[1])


def test_the_sample_keeps_a_rare_class_whole(monkeypatch):
    y = np.arange(5000) % 100 == 0
    rows = [{"x": x, "y": bool(n)} for x, n in zip(np.cos(np.arange(5000)) + y, y, strict=True)]
    model = naively.train(rows, "y", plain=True)
    exact = model.test(rows)
    monkeypatch.setattr(measuring, "_MAX_SCORES", 4000)
    sampled = metrics_of(model._model, InPieces(rows, 500))
    assert [t.caught for t in sampled.thresholds] == [t.caught for t in exact.thresholds]
    assert (sampled.positive, sampled.lift[-1].flagged) == (True, pytest.approx(5000))


def test_auc_ranks_rows_whose_probabilities_round_to_one():
    model = NaiveBayes(plain=True).fit(["red red", "blue"], ["a", "b"])
    assert model.test(["red " * 200, "red " * 100], ["a", "b"]).auc == 1


def test_a_class_unseen_in_training_is_a_mistake():
    model = NaiveBayes(plain=True).fit(["red red", "blue"], [1, 2])
    result = model.test(["red", "blue", "red"], ["1", "2.0", "3"])
    assert (result.accuracy, result.unseen) == (pytest.approx(2 / 3), 1)
    assert result.log_loss == pytest.approx(-np.log([9 / 13, 8 / 11, 1e-15]).mean())
    assert result.confusion == {1: {1: 1}, 2: {2: 1}, "3": {1: 1}}
    assert "1 row of a class not in training" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["classes"][2]["auc"] is None


def test_rows_without_a_label_are_skipped_and_counted(desk):
    with pytest.warns(NaivelyWarning, match="1 row has no label"):
        assert desk.test(NEW[:3], ["billing", None, "billing"]).rows == 2
    with pytest.raises(NaivelyError, match="no row to test on"):
        desk.test(NEW[:1], [None])


def test_many_classes_print_in_a_screen_or_two_and_as_inert_text():
    labels = [f"<b>\x1b[31m{number}" for number in range(300)]
    texts = [f"word{number}" for number in range(300)]
    result = NaiveBayes(plain=True).fit(texts, labels).test([*texts, "word1"], [*labels, labels[2]])
    lines = str(result).splitlines()
    assert len(lines) < 80
    assert max(map(len, lines)) < 80
    assert lines[lines.index("The most common confusions") + 2].split() == [
        r"<b>\x1b[31m2",
        r"<b>\x1b[31m1",
        "1",
    ]
    assert "<b>\\x1b" not in result._repr_html_()
