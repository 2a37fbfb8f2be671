"""A model's evidence as tables of terms."""

from collections import Counter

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
            (expected,), (expected_known,) = evidence.score(model.read_one(row))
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
