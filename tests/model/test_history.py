"""A tuned model knows which rows it holds."""

import copy
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

import naively
from naively import NaiveBayes, NaivelyError, NaivelyWarning
from naively.model import history
from naively.model.history import HeldRows
from tests.tickets import KINDS, tickets

BATCHES = st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0.25, 1.0, 3.0])), max_size=30)


def held(*batches):
    rows = HeldRows()
    for batch in batches:
        keys, weights = np.array(batch).reshape(-1, 2).T
        rows._put(keys.astype(np.uint64) << np.uint64(58), weights)
    return rows


@given(BATCHES, BATCHES, st.sampled_from([4, 100]))
def test_the_sample_does_not_depend_on_order_or_shards(first, second, most):
    with mock.patch.object(history, "MAX_ROWS", most):
        merged = held(second)
        merged.add(held(first))
        assert merged == held(first, second) == held(second + first)
        assert HeldRows.from_arrays(merged.arrays()).ceiling == held(first + second).ceiling
        assert len(merged.keys) <= most


@given(BATCHES, BATCHES, st.sampled_from([4, 100]))
def test_forgetting_equals_never_seeing_below_the_ceiling(kept, dropped, most):
    with mock.patch.object(history, "MAX_ROWS", most):
        rows, gone = held(kept, dropped), held(dropped)
    assert not rows.lacks(gone).any()
    rows.subtract(gone)
    assert rows == held([(key, weight) for key, weight in kept if key << 58 <= rows.ceiling])


def test_100_000_rows_are_exact_in_under_2_mb():
    rows = HeldRows()
    rows._put(np.random.default_rng(0).integers(0, 2**64, 10**6, np.uint64), np.full(10**6, 0.1))
    assert len(rows.keys) >= 100_000
    assert sum(array.nbytes for array in rows.arrays().values()) < 2 * 10**6


def grid():
    """Every combination of four coarse columns once, so that the counts alone allow any row."""
    cells = np.random.RandomState(0).permutation(np.indices((5, 5, 5, 5)).reshape(4, -1).T)
    return [
        {**{f"c{n}": f"v{v}" for n, v in enumerate(row)}, "y": str(row[0] + row[1] > 3)}
        for row in cells
    ]


@pytest.mark.parametrize("most", [1000, 100], ids=["exact", "sampled"])
def test_rows_that_were_never_learned_cannot_be_forgotten(monkeypatch, tmp_path, most):
    monkeypatch.setattr(history, "MAX_ROWS", most)
    rows = grid()
    naively.train(rows[:500], "y").save(tmp_path / "m")
    model = naively.load(tmp_path / "m")
    for batch in [rows[500:], *([row] for row in rows[500:520] if most > 500)]:
        with pytest.raises(NaivelyError, match="cannot be forgotten"):
            model.forget(batch)
    assert model.forget(rows[:100]).show().rows == 400


def test_the_refusal_to_forget_names_no_key_of_a_cross_or_a_tree():
    model = naively.train(grid(), "y")
    swapped = [row | {"y": "True"} for row in grid() if row["c0"] == row["c1"] == "v1"][:5]
    with pytest.raises(NaivelyError, match="were not learned"):
        model.forget(swapped)


@pytest.mark.filterwarnings("error")
def test_a_row_keeps_its_hash_when_a_column_joins():
    rows = [row | {"late": None} for row in tickets(200)]
    model = naively.train(rows, "team", columns=KINDS)
    later = [row | {"late": "ab"[n % 2]} for n, row in enumerate(tickets(50, 1))]
    assert model.partial_fit(later).forget(rows[:50]).forget(later).show().rows == 150


def merchants(size, seed):
    chances = 1 / np.arange(5, 305)
    draws = np.random.RandomState(seed).choice(300, size, p=chances / chances.sum())
    return [{"merchant": f"shop {n}", "kind": f"k{n % 12}"} for n in draws]


@pytest.mark.parametrize("size", [1, 20, 500])
@pytest.mark.parametrize("trained_on", [300, 8000])
def test_rows_that_recur_by_chance_pass(trained_on, size):
    model = naively.train(merchants(trained_on, 0), "kind", columns={"merchant": "category"})
    for seed in range(1, 11):
        model.partial_fit(merchants(size, seed), again=False)
    assert model.show().rows == trained_on + 10 * size


@pytest.mark.parametrize(
    ("rows", "label", "size"),
    [(merchants, "kind", 200), (tickets, "team", 200), (tickets, "team", 1)],
)
def test_a_batch_that_is_learned_twice_is_noticed(rows, label, size):
    model, batch = naively.train(rows(1000, 0), label), rows(size, 1)
    with warnings.catch_warnings(action="error"):
        model.partial_fit(batch)
    with pytest.raises(NaivelyError, match=r"already learned .* again=True"):
        model.partial_fit(batch[::-1], again=False)
    with warnings.catch_warnings(action="error"):
        copy.deepcopy(model).forget(batch).partial_fit(batch).partial_fit(batch, again=True)
    with pytest.warns(NaivelyWarning, match="counts it twice"):
        assert model.partial_fit(batch).show().rows == 1000 + 2 * size


@pytest.mark.parametrize("types", [(float, np.float32), (np.float32, float)])
@pytest.mark.parametrize("form", ["numbers", "counts", "vector"])
def test_a_float32_copy_is_the_same_rows(types, form):
    random = np.random.RandomState(0)
    X, y = random.rand(600, 4) * [1e-4, 1, 1e3, 1e9], random.randint(2, size=600)
    first, second = (X.astype(each) for each in types)
    if form == "vector":
        first, second = ([{"v": row.tolist()} for row in each] for each in (first, second))
    model = NaiveBayes(columns="counts" if form == "counts" else None).fit(first[:400], y[:400])
    with pytest.raises(NaivelyError, match="already learned"):
        model.partial_fit(second[100:300], y[100:300], again=False)
    assert model.partial_fit(second[400:], y[400:], again=False).show().rows == 600


def test_one_message_is_a_batch():
    from email.message import EmailMessage

    def message(text):
        mail = EmailMessage()
        mail["Subject"] = mail["From"] = text
        mail.set_content(text)
        return mail

    model = NaiveBayes().fit([message("win cash"), message("lunch today")], ["spam", "ham"])
    model.partial_fit([message("cheap pills")], as_="spam", again=False)
    with pytest.raises(NaivelyError, match="already learned"):
        model.partial_fit([message("cheap pills")], as_="spam", again=False)


@pytest.mark.parametrize("given_share", [1, 0.8])
def test_tuning_leaves_a_row_out_as_often_as_it_was_counted(given_share):
    random = np.random.RandomState(0)
    texts = [" ".join(f"w{n}" for n in random.randint(5000, size=12)) for _ in range(1000)]
    labels = random.choice(["a", "b"], 1000).tolist()
    model = NaiveBayes().fit(texts, labels).partial_fit(texts[:500], labels[:500], again=True)
    given = int(1000 * given_share)
    assert model.tune(texts[:given], labels[:given]).show().accuracy < 0.57


def test_a_model_without_hashes_still_learns_forgets_and_merges():
    rows = tickets(300)
    new = naively.train(rows, "team", columns=KINDS)
    old = copy.deepcopy(new)
    old._model.tally.held = None
    for merged in naively.merge([new, old]), naively.merge([old, new]):
        assert merged.forget(rows[:50]).forget(rows[:50]).partial_fit(rows[:9]).show().rows == 509


def test_a_file_that_has_grown_is_refused_and_a_small_overlap_gets_a_warning():
    model, old, new = naively.train(tickets(300), "team"), tickets(300), tickets(100, 1)
    with pytest.raises(NaivelyError, match="already learned about 75% of"):
        model.partial_fit(old + new, again=False)
    with pytest.warns(NaivelyWarning, match="already learned about 20% of"):
        assert model.partial_fit(old[:25] + new, again=False).show().rows == 425


def test_transactions_pass_after_a_list_of_their_merchants():
    listed = [{"merchant": f"shop {n}", "kind": f"k{n % 12}"} for n in range(300)]
    model = naively.train(listed, "kind", columns={"merchant": "category"})
    with warnings.catch_warnings(action="error"):
        assert model.partial_fit(merchants(200, 1), again=False).show().rows == 500
