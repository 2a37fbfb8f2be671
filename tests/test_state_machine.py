"""Any sequence of updates leaves a model with the counts of the rows that it should hold."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from tests.tables import KINDS, ORDINARY, WORDS, cells, split

# Many labels and few rows, so that classes of one row come and go. Many texts are one word.
ROW = st.tuples(
    st.builds(
        lambda row, word: row | {"note": word or row["note"]}, cells(ORDINARY), st.none() | WORDS
    ),
    st.sampled_from("aabbcde"),
    st.sampled_from([1, 1, 2, 0.5]),
)
ROWS = st.lists(ROW, min_size=1, max_size=5)


class Updates(RuleBasedStateMachine):
    """The rules for one label a row."""

    def __init__(self, plain, path):
        super().__init__()
        self.plain, self.path = plain, path

    def split(self, rows):
        return split(rows)

    @initialize(rows=st.lists(ROW, min_size=1, max_size=12))
    def train(self, rows):
        self.rows = rows
        self.model = NaiveBayes(plain=self.plain, columns=KINDS).fit(**self.split(rows))

    @rule(rows=ROWS)
    def learn(self, rows):
        self.model.partial_fit(**self.split(rows))
        self.rows = self.rows + rows

    @precondition(lambda self: len(self.rows) > 1)
    @rule(random=st.randoms(use_true_random=False))
    def forget(self, random):
        rows, cut = random.sample(self.rows, len(self.rows)), random.randrange(1, len(self.rows))
        self.model.forget(**self.split(rows[:cut]))
        self.rows = rows[cut:]

    @rule(row=ROW)
    def forget_what_was_never_learned(self, row):
        stranger = row[0] | {"note": "stranger"}, *self.rows[0][1:]
        with pytest.raises(NaivelyError):
            self.model.forget(**self.split([stranger]))

    @rule(rows=ROWS, shard_first=st.booleans())
    def merge(self, rows, shard_first):
        models = [self.model, NaiveBayes(like=self.model).fit(**self.split(rows))]
        self.model = naively.merge(models[::-1] if shard_first else models)
        self.rows = self.rows + rows

    @precondition(lambda self: self.model._model.tuning.leaves_out)
    @rule()
    def tune(self):
        self.model.tune(**self.split(self.rows))

    @rule(as_pickle=st.booleans())
    def save_and_load(self, as_pickle):
        X = split(self.rows)["X"]
        before = self.model.predict_proba(X)
        if as_pickle:
            self.model = pickle.loads(pickle.dumps(self.model))
        else:
            self.model.save(self.path)
            self.model = naively.load(self.path)
        np.testing.assert_allclose(self.model.predict_proba(X), before, atol=1e-9)

    @precondition(lambda self: len(self.model.classes_) > 1)
    @rule()
    def audit(self):
        table = [row | {"label": label} for row, label, _ in self.rows]
        found = naively.audit(table, "label", top=len(table), plain=self.plain, columns=KINDS)
        assert all(table[each.position]["label"] == each.label for each in found.suspects)

    @invariant()
    def counts_and_answers_are_those_of_one_pass(self):
        afresh, X = NaiveBayes(like=self.model).fit(**self.split(self.rows)), split(self.rows)["X"]
        assert self.model._model.tally == afresh._model.tally
        probabilities = self.model.predict_proba(X)
        np.testing.assert_allclose(probabilities, afresh.predict_proba(X), atol=1e-9)
        if not self.model._model.schema.multilabel:
            np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        assert self.model.explain(X[0]).probability == pytest.approx(probabilities[0].max())


class MultilabelUpdates(Updates):
    """The same rules, where a row's letter stands for one or two labels."""

    def split(self, rows):
        return split([(cells, {label, max(label, "c")}, weight) for cells, label, weight in rows])

    @rule()
    def audit(self):
        given = self.split(self.rows)
        table = [row | {"label": sorted(y)} for row, y in zip(given["X"], given["y"], strict=True)]
        options = {"multilabel": "all", "plain": self.plain, "columns": KINDS}
        for each in naively.audit(table, "label", top=len(table), **options).suspects:
            has = table[each.position]["label"]
            assert each.label in has or (each.label.startswith("not ") and each.likely not in has)


@pytest.mark.parametrize("machine", [Updates, MultilabelUpdates])
@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("examples", [8, pytest.param(50, marks=pytest.mark.slow)])
def test_updates_in_any_order(machine, plain, examples, tmp_path):
    with warnings.catch_warnings(action="ignore", category=NaivelyWarning):
        run_state_machine_as_test(
            lambda: machine(plain, tmp_path / "model"),
            settings=settings(max_examples=examples, stateful_step_count=10),
        )


def test_a_class_of_one_short_text_can_be_audited_and_forgotten():
    texts = ["my card was declined", "my card was stolen", "parcel is late", "parcel is lost"]
    labels = list("aabb")
    table = {"text": [*texts, "my card"], "label": [*labels, "c"]}
    assert naively.audit(table, "label", top=1).suspects[0].position == 4
    model = NaiveBayes().fit(texts, labels)
    before = model.predict_proba(texts)
    model.partial_fit(["test"], ["junk"]).forget(["test"], ["junk"])
    np.testing.assert_allclose(model.predict_proba(texts), before)
