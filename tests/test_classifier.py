"""Arguments that a Python caller may get wrong."""

import numpy as np
import pytest

import naively
from naively import NaiveBayes, NaivelyError

ROWS = [{"colour": "red", "kind": "a"}, {"colour": "blue", "kind": "b"}] * 3


@pytest.mark.parametrize(
    ("call", "role"),
    [
        (naively.train, "label"),
        (naively.train, "weight"),
        (naively.audit, "weight"),
        (naively.evaluate, "group"),
        (naively.evaluate, "time"),
    ],
)
def test_values_in_place_of_a_column_name_are_refused(call, role):
    with pytest.raises(NaivelyError, match=f"{role} is of type ndarray, but must be the name"):
        call(ROWS, **{"label": "kind", role: np.ones(6)})


@pytest.mark.parametrize("X", [ROWS, "rows.csv"])
def test_fit_given_a_column_name_points_to_train(X):
    with pytest.raises(NaivelyError, match=r"naively\.train"):
        NaiveBayes().fit(X, "kind")


@pytest.mark.parametrize("options", [{"smoothing": 10**400}, {"stop_words": iter(["the"])}])
def test_an_unusable_option_is_refused(options):
    with pytest.raises(NaivelyError, match=next(iter(options))):
        NaiveBayes(**options).fit(["red", "blue"], ["a", "b"])


@pytest.mark.parametrize(("keep", "first"), [(None, "prediction"), (7, "7"), ([7], "7")])
def test_keep_takes_no_name_or_a_number(keep, first):
    model = naively.train(ROWS, "kind", plain=True)
    assert model.decide([{"colour": "red", 7: "x"}], keep=keep).table.column_names[0] == first
