"""A model's plain tables hold all of its evidence, and threads can share a model that learns."""

import pickle
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import naively
from naively.model.shapes import TermTable
from tests.model.models import COLUMNS, KINDS, ROWS
from tests.model.test_released import RELEASED

ASKED = [*ROWS[:10], {}, {"note": "unseen"}, {"note": "late late parcel", "apples": 2}]


def sum_of_terms(table, row):
    """A row's evidence, and whether it has any, from nothing but the table."""
    feature, log = table.feature, table.log
    if feature.tokenizer:
        repeats = Counter(feature.tokenizer.terms(row.get(feature.column, "")))
    else:
        repeats = {name: row[name] for name in feature.terms if row.get(name)}
    total, length = np.zeros(log.width), 0
    for term, line in zip(table.terms, table.rows, strict=True):
        if term in repeats:
            times = 1 if feature.presence else repeats[term]
            listed = slice(log.offsets[line], log.offsets[line + 1])
            total += times * table.unlisted
            total[log.indices[listed]] += times * log.values[listed]
            length += times
    if table.damped and length:
        total /= length**0.5
    is_empty = feature.tokenizer and not row.get(feature.column)
    return total + (0 if is_empty else table.baseline), length > 0


@pytest.mark.parametrize("kind", [kind for kind in KINDS if KINDS[kind].get("columns") == COLUMNS])
def test_a_table_of_terms_gives_its_sources_score(kind):
    model, checked = naively.load(RELEASED / "v2" / f"{kind}.naively")._model, 0
    for evidence in model.evidence:
        table = evidence.shape()
        assert table is not None
        for row in ASKED if isinstance(table, TermTable) else []:
            found, known = sum_of_terms(table, row)
            (expected,), (expected_known,) = evidence.score(model.read_one(row), 1)
            np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-9)
            assert known == expected_known
            checked += 1
    assert checked


def test_terms_with_equal_counts_share_a_row():
    model = naively.NaiveBayes(plain=True).fit(["red green blue blue", "pink"], ["a", "b"])
    (table,) = (evidence.shape() for evidence in model._model.evidence)
    rows = dict(zip(table.terms, table.rows, strict=True))
    assert rows["red"] == rows["green"]
    assert len(table.log) == 3


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
def test_a_prediction_sees_an_update_whole_or_not_at_all():
    model = naively.train(ROWS, "kind", columns=COLUMNS, plain=True)
    extra = [ROWS[0] | {"kind": "0 sorts first", "note": "new words"}, ROWS[1]]
    uses = [
        lambda: model.predict_proba(ROWS[:3]).round(9).tolist(),
        lambda: round(model.predict_one(ROWS[0]).probability, 9),
        lambda: pickle.loads(pickle.dumps(model)).predict_proba(ROWS[:3]).round(9).tolist(),
        lambda: naively.merge([model]).predict_proba(ROWS[:3]).round(9).tolist(),
    ]
    before = [use() for use in uses]
    model.partial_fit(extra)
    after, done = [use() for use in uses], threading.Event()

    def read(number):
        answers = [uses[number]()]
        while not done.is_set():
            answers.append(uses[number]())
        return all(answer in (before[number], after[number]) for answer in answers)

    with ThreadPoolExecutor(len(uses)) as pool:
        readers = [pool.submit(read, number) for number in range(len(uses))]
        try:
            for _ in range(15):
                model.forget(extra).partial_fit(extra)
        finally:
            done.set()
        assert all(reader.result() for reader in readers)


@pytest.mark.usefixtures("frequent_switches")
def test_updates_from_many_threads_all_count():
    model = naively.NaiveBayes(plain=True, columns="text")
    texts, labels = [f"word{n} shared" for n in range(40)], [f"c{n % 7}" for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text, label: model.partial_fit([text], [label]), texts, labels))
    whole = naively.NaiveBayes(plain=True, columns="text").fit(texts, labels)
    assert model._model.tally == whole._model.tally
