from decimal import Decimal
from fractions import Fraction as F

import pytest
from hypothesis import given, strategies as st

from naively import NaivelyError, bayes

chances = st.fractions(F(1, 100), F(99, 100), max_denominator=100)


@given(chances, chances, chances)
def test_one_hypothesis_agrees_with_total_probability(prior, if_true, if_false):
    evidence = prior * if_true + (1 - prior) * if_false
    both = bayes(prior={"h": prior, "not": 1 - prior}, likelihood={"h": if_true, "not": if_false})
    assert sum(both.values()) == 1
    assert bayes(prior=prior, likelihood=if_true, evidence=evidence) == both["h"]


def test_evidence_lets_hypotheses_be_left_out():
    posterior = bayes(prior={"a": F(1, 4)}, likelihood={"a": 1}, evidence=Decimal("0.5"))
    assert posterior == {"a": F(1, 2)}
    assert isinstance(posterior["a"], F)


def test_floats_may_be_rounded_or_tiny():
    prior = dict.fromkeys(range(10), 0.1)
    assert bayes(prior=prior, likelihood=dict.fromkeys(prior, 5e-324))[3] == pytest.approx(0.1)
    assert bayes(prior=0.1, likelihood=0.1, evidence=0.01) == 1.0


@pytest.mark.parametrize(
    ("prior", "likelihood", "evidence", "message"),
    [
        (0.5, 0.5, None, "needs evidence"),
        (1.5, 0.5, 0.5, "prior is 1.5"),
        (0.5, float("nan"), 0.5, "likelihood is nan"),
        ("1/2", 0.5, 0.5, "prior is '1/2'"),
        (0.5, 0, 0, "probability 0"),
        (0.5, 0.5, 0.1, "from 0.25 to 0.75"),
        (0.5, 0.5, 0.9, "from 0.25 to 0.75"),
        ({"a": 1}, 0.5, None, "Only one"),
        ({}, {}, None, "no hypothesis"),
        ({"a": 1}, {"b": 1}, None, "'a' has no likelihood"),
        ({"a": 0.5, "b": 0.4}, {"a": 1, "b": 1}, None, "add up to 0.9"),
        ({"a": 0.5, "b": 0.5}, {"a": -1, "b": 1}, None, "likelihood of 'a' is -1"),
    ],
)
def test_refusals(prior, likelihood, evidence, message):
    with pytest.raises(NaivelyError, match=message):
        bayes(prior=prior, likelihood=likelihood, evidence=evidence)
