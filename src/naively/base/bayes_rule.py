"""Bayes' rule by itself: P(H | E) = P(H) × P(E | H) / P(E)."""

from collections.abc import Hashable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, TypeAlias, TypeVar, overload

from naively.base.errors import NaivelyError

Number: TypeAlias = Fraction | float
Hypothesis = TypeVar("Hypothesis", bound=Hashable)

# The tolerance for floats. Fractions must agree exactly.
_ROUNDING = Fraction(1, 10**9)


@overload
def bayes(*, prior: Number, likelihood: Number, evidence: Number) -> Number: ...


@overload
def bayes(
    *,
    prior: Mapping[Hypothesis, Number],
    likelihood: Mapping[Hypothesis, Number],
    evidence: Number | None = None,
) -> dict[Hypothesis, Number]: ...


def bayes(*, prior: Any, likelihood: Any, evidence: Any = None) -> Number | dict[Any, Number]:
    """P(H | E), from P(H), P(E | H) and P(E). It is a Fraction unless a float is given.

    For several hypotheses, `prior` and `likelihood` are mappings with the same keys. Without
    `evidence` they are taken to be all the hypotheses there are, and P(E) is the total probability.

    >>> bayes(prior=Fraction(1, 50000), likelihood=Fraction(1, 2), evidence=Fraction(1, 20))
    Fraction(1, 5000)
    """
    if isinstance(prior, Mapping) and isinstance(likelihood, Mapping):
        return _posteriors(prior, likelihood, evidence)
    if isinstance(prior, Mapping) or isinstance(likelihood, Mapping):
        raise NaivelyError(
            "Only one of prior and likelihood is a mapping.",
            "Give a number for each, or a mapping of hypotheses to numbers for each.",
        )
    if evidence is None:
        raise NaivelyError(
            "One hypothesis needs evidence=P(E).",
            "Give it, or give prior and likelihood as mappings that hold every hypothesis.",
        )
    return _posteriors({None: prior}, {None: likelihood}, evidence)[None]


def _posteriors(
    prior: Mapping[Any, object], likelihood: Mapping[Any, object], evidence: object
) -> dict[Any, Number]:
    if not prior:
        raise NaivelyError("The prior has no hypothesis.", "Give at least one.")
    for name in (*prior, *likelihood):
        if name not in prior or name not in likelihood:
            lacking = "likelihood" if name in prior else "prior"
            raise NaivelyError(f"Hypothesis {name!r} has no {lacking}.", "Give each one both.")
    given = [*prior.values(), *likelihood.values(), evidence]
    exact = all(value is None or isinstance(value, Rational | Decimal) for value in given)
    slack = 0 if exact else _ROUNDING

    # Floats are converted to fractions too, so that tiny products do not underflow.
    priors = {name: _probability("prior", name, p) for name, p in prior.items()}
    joint = {
        name: p * _probability("likelihood", name, likelihood[name]) for name, p in priors.items()
    }
    covered, explained = sum(priors.values()), sum(joint.values())
    if covered > 1 + slack or (evidence is None and covered < 1 - slack):
        raise NaivelyError(
            f"The priors add up to {float(covered):.12g}.",
            "Make them add up to 1, or give evidence=P(E) if there are other hypotheses.",
        )
    total = explained if evidence is None else _probability("evidence", None, evidence)
    if not total:
        raise NaivelyError("The evidence has probability 0, so there is no posterior given it.")
    most = explained + 1 - covered
    if total * (1 + slack) < explained or total > most + slack:
        raise NaivelyError(
            f"The evidence is {evidence}, which this prior and likelihood rule out.",
            f"With them, P(E) is from {float(explained):.6g} to {float(most):.6g}.",
        )
    return {name: p / total if exact else min(float(p / total), 1.0) for name, p in joint.items()}


def _probability(role: str, hypothesis: object, value: Any) -> Fraction:
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    # NaN is tested first, since comparing a Decimal NaN with <= raises.
    if is_number and value == value and 0 <= value <= 1:
        if isinstance(value, Rational):
            return Fraction(int(value.numerator), int(value.denominator))
        return Fraction(value if isinstance(value, Decimal) else float(value))
    whose = "" if hypothesis is None else f" of {hypothesis!r}"
    raise NaivelyError(f"The {role}{whose} is {value!r:.60}.", "Give a probability, from 0 to 1.")
