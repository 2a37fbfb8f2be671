import random
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

import naively
from naively.base.errors import NaivelyError, NaivelyWarning
from naively.classifier import task_of
from naively.schema import identifiers
from naively.training.data import Local
from naively.training.pipeline import train
from tests.schema.reading import kinds, whole

SHOPS = ["GASGO {}", "FRESHCO #{}", "BP {}", "Cineplex - {}", "AMZN*{}"]
WITH_GAPS = sorted(random.Random(0).sample(range(10, 30_000), 200))


def kinds_of(model):
    return {column.name: column.kind for column in model.schema.columns}


@pytest.mark.parametrize("stores", [99, 10**6])
def test_payees_with_numbers_are_text(stores):
    rng = random.Random(0)
    shops = [rng.choice(SHOPS) for _ in range(400)]
    rows = [{"payee": s.format(rng.randrange(stores)), "amount": rng.random()} for s in shops]
    model = naively.NaiveBayes().fit(rows[:300], shops[:300])
    assert model.score(rows[300:], shops[300:]) == 1


@pytest.mark.parametrize(
    "cells",
    [
        [f"Order {1000 + n}" for n in range(200)],
        [f"{'INV' if n % 2 else 'CRN'}-{1000 + 3 * n}" for n in range(200)],
        [f"{random.Random(n).getrandbits(64):x}" for n in range(200)],
        [None, *range(199)],
    ],
)
def test_ids_are_left_out_in_any_order(cells):
    for order in (cells, random.Random(0).sample(cells, len(cells))):
        assert kinds({"ref": order, "other": ["u"] * 200})["ref"] == "ignore"


@pytest.mark.filterwarnings("ignore:Column 'ref' is left out")
@pytest.mark.parametrize(
    "cells",
    [
        [f"Support case {10_000 + n}" for n in range(200)],
        [f"{'Web' if n % 2 else 'App'} order {10_000 + n}" for n in range(200)],
        [f"T-{1000 + n - (n % 10 == 0)}" for n in range(200)],
        [f"AB{n}" for n in WITH_GAPS],
        [f"Order no. {n}" for n in WITH_GAPS],
        ["AB1", *(f"AC{n}" for n in WITH_GAPS[1:])],
        WITH_GAPS,
    ],
)
def test_ids_in_a_file_sorted_by_class_get_no_weight(cells):
    model = naively.train({"ref": cells, "x": ["u"] * 200, "y": ["a"] * 100 + ["b"] * 100}, "y")
    found = model.predict_proba({"ref": [f"{cells[5]}1", f"{cells[-5]}1"], "x": ["u"] * 2})
    np.testing.assert_allclose(found, 0.5, atol=0.1)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("Invoice No.", WITH_GAPS, "ignore"),
        ("orderNumber", WITH_GAPS, "ignore"),
        ("ticket", sorted(random.Random(0).sample(range(1000), 200)), "ignore"),
        ("salary", WITH_GAPS, "number"),
        ("casino", WITH_GAPS, "number"),
        ("dose", list(range(0, 1000, 5)), "number"),
    ],
)
def test_integers_with_gaps_are_ids_by_their_name_or_their_density(name, cells, kind):
    for order in (cells, random.Random(0).sample(cells, len(cells))):
        assert kinds({name: order, "other": ["u"] * 200})[name] == kind


def test_several_codes_in_a_cell_are_text():
    cells = [f"w{n % 7} w{n % 11} w{n % 13}" for n in range(200)]
    assert kinds({"c": cells, "other": ["u"] * 200})["c"] == "text"


def test_integer_ids_that_repeat_have_no_order_in_a_tuned_model():
    data = {"user_id": [n // 2 for n in range(200)], "other": ["u"] * 200}
    assert (kinds(data)["user_id"], kinds(data, plain=True)["user_id"]) == ("category", "number")


def test_repeats_that_the_probe_misses_count():
    months = {"customer": [f"C{n}" for n in range(20_000)] * 2, "other": ["u"] * 40_000}
    assert kinds(months)["customer"] == "category"


@given(st.lists(st.integers(0, 40), min_size=1), st.randoms(), st.integers(0, 20))
def test_the_sample_of_repeats_ignores_order_and_shards(values, rng, cut):
    one, first, second = (identifiers.Repeats() for _ in range(3))
    shuffled = rng.sample(values, len(values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identifiers, "_SAMPLED_VALUES", 4)
        one.add(pa.array(values), ())
        for repeats, part in [(first, shuffled[:cut]), (second, shuffled[cut:])]:
            for value in part:
                repeats.add(pa.array([value]), ())
        first.merge(second)
    assert first == one


class ShortHead(Local):
    """Data whose first 100 rows stand for the head of a large file."""

    def head(self):
        return super().head().slice(0, 100)


class Table:
    name = "the table"

    def __init__(self, data, repeatable):
        self.data, self.repeatable = whole(data), repeatable

    def batches(self):
        return iter([self.data.slice(0, 150), self.data.slice(150)])


def trained(cells, monkeypatch, *, repeatable=True, **options):
    monkeypatch.setattr("naively.training.data.HEAD_ROWS", 99)
    data = {"c": cells, "other": ["u"] * len(cells), "y": ["a", "b"] * (len(cells) // 2)}
    task = task_of(options).replace(label="y")
    return train(ShortHead(Table(data, repeatable)), task)


@pytest.mark.filterwarnings("ignore:Column 'c' is left out")
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"C{n}" for n in range(200)] * 3, "category"),
        ([f"C{n}" for n in range(600)], "ignore"),
        (list(range(200)) * 3, "number"),
        (random.Random(0).sample(range(600), 600), "ignore"),
        (random.Random(0).sample(range(10**6), 600), "number"),
    ],
)
def test_rows_past_the_head_decide_what_is_an_identifier(cells, kind, monkeypatch):
    assert kinds_of(trained(cells, monkeypatch))["c"] == kind


@pytest.mark.filterwarnings("ignore:Column 'c' is left out")
def test_a_stream_that_cannot_be_read_again_says_what_it_misjudged(monkeypatch):
    with pytest.warns(NaivelyWarning, match="later rows.*'c': 'category'"):
        trained([f"C{n}" for n in range(200)] * 3, monkeypatch, repeatable=False, plain=True)


def test_a_saved_index_is_left_out_of_a_frame(tmp_path):
    parts = [pd.DataFrame({"x": ["u"] * n, "y": y}) for n, y in [(30, "a"), (90, "b")]]
    pd.concat(parts).to_csv(tmp_path / "both.csv")
    with pytest.warns(NaivelyWarning, match="'Unnamed: 0' is left out"):
        model = naively.train(pd.read_csv(tmp_path / "both.csv"), "y")
    assert kinds_of(model._model) == {"Unnamed: 0": "ignore", "x": "category"}


@pytest.mark.parametrize("cells", [[["a"], ["b"]] * 15, [None] * 30])
def test_a_model_with_no_usable_column_is_refused(cells):
    with pytest.raises(NaivelyError, match=r"no column to learn from\. Left out: 'c'"):
        naively.train({"c": cells, "y": ["a", "b"] * 15}, "y")


@pytest.mark.parametrize("cells", [[f"x{n}" for n in range(30)], list(range(30)), [["a"]] * 30])
def test_a_doubtful_column_is_a_warning_whose_options_work(cells):
    data = {"c": cells, "id": list(range(30)), "x": ["u", "v"] * 15, "y": ["a", "b"] * 15}
    with pytest.warns(NaivelyWarning, match="'c' is left out") as caught:
        naively.train(data, "y", plain=False)
    (warning,) = (each.message for each in caught if "is left out" in str(each.message))
    for name, value in warning.fix.options:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*is left out")
            assert kinds_of(naively.train(data, "y", **{name: value})._model)["c"] == value["c"]
