import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import naively
from naively import NaiveBayes, NaivelyError
from naively.answer import suggestions
from naively.io.memory import from_memory
from tests.tickets import KINDS, tickets
from tests.training.corpora import as_matrix, corpus

TEXTS, LABELS = corpus(300, shares=(0.4, 0.3, 0.3), lean=0.4)


@pytest.fixture(scope="module")
def desk():
    return NaiveBayes().fit(["refund my card", "parcel is late"], ["billing", "shipping"])


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("X", [TEXTS, sparse.csr_array(as_matrix(TEXTS))], ids=["texts", "counts"])
def test_the_suggested_rows_are_the_unsure_ones(X, plain):
    model = NaiveBayes(plain=plain).fit(X[:100], LABELS[:100])
    found = model.suggest(X[100:], top=10)
    sureness = model.predict_proba(X[100:]).max(axis=1)
    assert len(set(found.positions)) == 10
    assert sureness[found.positions].mean() < np.quantile(sureness, 0.25)
    assert found.table["probability"].to_pylist() == pytest.approx(sureness[found.positions])


def test_each_unknown_topic_gets_one_row_and_the_commonest_comes_first(desk):
    topics = ["password reset"] * 30 + ["demo booking"] * 15 + ["vacancy"] * 6 + ["my card"] * 9
    texts = [f"{topic} {n}" for n, topic in enumerate(topics)] + ["zebra", ""]
    chosen = [
        texts[position].rstrip(" 0123456789") for position in desk.suggest(texts, 3).positions
    ]
    assert chosen == ["password reset", "demo booking", "vacancy"]


def test_many_near_copies_of_the_least_sure_row_do_not_fill_the_list(desk):
    others = ["my card is late", "is my parcel late", "refund is due", "refund my parcel"]
    texts = [*others, *(f"please reset the password {n}" for n in range(500))]
    assert sum(position >= 4 for position in desk.suggest(texts, 2).positions) == 1


def test_a_model_of_one_class_still_finds_varied_rows():
    with pytest.warns(naively.NaivelyWarning, match="Every row has the class"):
        model = NaiveBayes().fit(["refund my card"], ["billing"])
    texts = [f"{topic} {n}" for n, topic in enumerate(["parcel late"] * 9 + ["login fails"] * 9)]
    assert {position // 9 for position in model.suggest(texts, 2).positions} == {0, 1}


def test_copies_are_suggested_once_and_few_rows_give_a_short_list(desk):
    assert sorted(desk.suggest(["hello", "late card", "hello"]).positions) == [0, 1]
    assert desk.suggest(pd.DataFrame({"text": []})).positions == []


def test_the_table_is_one_to_fill_in_and_learn():
    rows = pd.DataFrame(tickets(200)).assign(position="clerk")
    model = naively.train(rows[:40], "team", columns=KINDS)
    truth = rows["team"].copy()
    rows.loc[40:, "team"] = None
    found = model.suggest(rows, top=160)
    assert (sorted(found.positions), found.rows) == (list(range(40, 200)), 160)
    table = found.table.to_pandas()
    assert list(table) == [
        *("suggested_position", "subject", "channel", "amount", "position"),
        *("prediction", "probability", "team"),
    ]
    assert table["amount"].tolist() == rows["amount"][found.positions].tolist()
    model.partial_fit(table.assign(team=truth[found.positions].to_numpy()))
    assert model.show().rows == 200
    assert model.suggest(rows[:40]).to_dict()["positions"] == []


def test_order_and_batches_do_not_change_the_choice(monkeypatch):
    monkeypatch.setattr(suggestions, "_POOL_ROWS", 100)
    monkeypatch.setattr(suggestions, "_AT_ONCE", 2)
    model = NaiveBayes().fit(TEXTS[:50], LABELS[:50])
    (batch,) = from_memory(TEXTS[::-1]).batches()
    pieces = [batch.slice(start, start + 70) for start in range(0, 300, 70)]
    backwards = suggestions.suggest(model._model, pieces, 5).positions
    assert [299 - position for position in backwards] == model.suggest(TEXTS, 5).positions


def test_top_is_checked(desk):
    with pytest.raises(NaivelyError, match="top is 0"):
        desk.suggest(TEXTS, top=0)
