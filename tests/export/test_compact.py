"""What cutting a vocabulary does to the answers."""

import numpy as np
import pytest

from naively import NaiveBayes
from naively.classifier import classifier_of
from naively.export.compact import compact, term_count
from naively.model import storage


def reviews(size, seed):
    """Long texts of mostly rare words, of which one class has four times as many."""
    random = np.random.default_rng(seed)
    labels = (random.random(size) < 0.2).astype(int)
    words = (
        random.zipf(1.2, (size, 40)) % 50_000 + (random.random((size, 40)) < 0.2) * labels[:, None]
    )
    return [" ".join(f"w{word}" for word in row) for row in words], labels


def test_the_terms_that_stay_keep_their_proportions_and_the_answers_their_confidence():
    model = NaiveBayes().fit(*reviews(600, 0))
    smaller = storage.from_bytes(storage.to_bytes(compact(model._model, 100_000)))
    assert term_count(smaller) < term_count(model._model) / 2
    whole, cut = (next(iter(each.lexicons())) for each in (model._model, smaller))
    kept = cut.vocabulary.terms()
    same = whole.vocabulary.counts.find(cut.vocabulary.spelled(kept))
    scale = cut.log(kept).sum() / whole.log(same).sum()
    assert cut.log(kept) == pytest.approx(scale * whole.log(same), abs=1e-12)
    texts = reviews(300, 1)[0]
    before, after = (
        np.diff(m.predict_log_proba(texts))[:, 0] for m in (model, classifier_of(smaller))
    )
    assert np.polyfit(before, after, 1)[0] == pytest.approx(1, abs=0.1)
