"""A plain model's answer in fractions, with the working as a teacher would write it."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from naively.answer.display import Table, rounded, short, written
from naively.base.bayes_rule import Number
from naively.base.errors import Message, NaivelyError, shown
from naively.model import Model
from naively.model.evidence import Part
from naively.model.model import prior_weights

# A limit on the total digits of all classes' products: adding fractions takes quadratic time.
_MAX_DIGITS = 100_000
# A product with more factors than this is not written out.
_WRITTEN_OUT = 12
_LISTED = 40
# Counts are kept in units of 2**-32. One with a larger denominator than this was rounded.
_MAX_DENOMINATOR = 2**16
_LEAVE_OUT = Message("Leave out {exact}.", exact=True)


class _Factor:
    """((count + α) / (total + α × outcomes)) ** power, for a part and the class of this number."""

    def __init__(self, name: str, part: Part, number: int) -> None:
        if (ratio := part.ratio) is None:
            fix = "Leave it out of the row, train with {columns}, or leave out {exact}."
            raise NaivelyError(
                f"Column {shown(part.column)} holds numbers, whose normal density is not a "
                "fraction.",
                Message(fix, columns={part.column: "category"}, exact=True),
            )
        if not float(part.times).is_integer():
            raise NaivelyError(
                f"The row has {shown(part.value)} {part.times:g} times, and a power that is not "
                "whole is not a fraction.",
                _LEAVE_OUT,
            )
        count, total = _count(ratio.counts[number]), _count(ratio.totals[number])
        smoothing, outcomes = _as_fraction(ratio.smoothing), int(ratio.outcomes)
        above, below = count + smoothing, total + smoothing * outcomes
        # How they add up, where they are not just the counts.
        self.name, self.sums = name, ""
        if smoothing:
            added = outcomes if smoothing == 1 else f"{_term(smoothing)} × {outcomes}"
            self.sums = f"({_term(count)} + {_term(smoothing)})/({_term(total)} + {added})"
        elif not total:
            # 0/0 is taken as 1/outcomes, its limit as α goes to 0.
            above, below = Fraction(1), Fraction(outcomes)
            self.sums = "0/0: every value is as likely"
        # How often the word occurs. Negative in Complement NB, which counts the other classes.
        self.power = ratio.power * int(part.times)
        if self.power < 0 and not above:
            raise NaivelyError(
                f"Only one class has {shown(part.value)}, so without smoothing its complement "
                "factor divides by 0.",
                Message("Train with {smoothing} above 0, or leave out {exact}.", exact=True),
            )
        self.value: Fraction = (above / below) ** self.power
        fraction = _over(above, below)
        self.text = fraction if self.power == 1 else f"({fraction})^{self.power}"


class Working:
    """Every number on the way from a plain model's counts to a row's posterior, by class.

    `draws` has, for each bag of words, how often the row has each word.
    """

    def __init__(self, model: Model, parts: Sequence[Part], draws: Sequence[Sequence[float]]):
        if not model.options.plain:
            raise NaivelyError(
                "A tuned model's weights are not fractions of counts, so it has no exact working.",
                Message("Train with {plain} for the textbook classifier.", plain=True),
            )
        named, self._names = _single_factors(model, parts), [*map(short, model.classes)]
        self._factors = [[_Factor(*each, n) for each in named] for n in range(len(model.classes))]
        self._draws = [[int(times) for times in bag] for bag in draws]
        self.coefficient = Fraction(1)
        for bag in self._draws:
            self.coefficient *= math.factorial(sum(bag)) // math.prod(map(math.factorial, bag))

        read = _count if model.options.prior == "empirical" else _as_fraction
        given = prior_weights(model.options.prior, model.classes, model.tally.weights)
        self._weights = [read(weight) for weight in given.tolist()]
        self.prior = _shares(self._weights)
        self.likelihood = [self.coefficient * _product(row) for row in self._factors]
        self._scores = [p * q for p, q in zip(self.prior, self.likelihood, strict=True)]
        tied = [Fraction(p > 0) for p in self.prior]
        self.posterior = _shares(self._scores if any(self._scores) else tied)

    def factors(self) -> Iterator[dict[str, Number]]:
        return ({factor.name: factor.value for factor in row} for row in self._factors)

    def tables(self) -> Iterator[Table]:
        scores, total = self._scores, sum(self._scores, Fraction(0))
        yield from map(self._of_class, range(len(scores)))
        added = " + ".join(map(written, scores)) if len(scores) <= _WRITTEN_OUT else "all classes"
        lines = [["P(row)", added, written(total)]]
        for name, score, posterior in zip(self._names, scores, self.posterior, strict=True):
            division = f"({written(score)}) / ({written(total)})" if total else "a tie"
            decimal = f" ≈ {rounded(posterior)}" if "/" in written(posterior) else ""
            lines.append([f"P({name} | row)", division, written(posterior) + decimal])
        yield Table(["Posterior", "working", "value"], lines, "<")

    def _of_class(self, number: int) -> Table:
        name, factors, score = self._names[number], self._factors[number], self._scores[number]
        prior = _over(self._weights[number], sum(self._weights, Fraction(0)))
        lines = [[f"P({name})", "", prior]]
        for factor in factors[:_LISTED]:
            given = name if factor.power > 0 else f"not {name}"
            power = "" if factor.power == 1 else f"^{factor.power}"
            lines.append([f"P({short(factor.name)} | {given}){power}", factor.sums, factor.text])
        if rest := factors[_LISTED:]:
            lines.append([f"{len(rest):,} more factors", "", written(_product(rest))])
        terms = [factor.text for factor in factors[: _WRITTEN_OUT + 1]]
        if self._draws:
            orders = " × ".join(map(_coefficient_formula, self._draws))
            lines.append(["multinomial coefficient", orders, written(self.coefficient)])
            terms.insert(0, written(self.coefficient))
        product = " × ".join(terms) if len(factors) <= _WRITTEN_OUT else "the product of the above"
        likelihood = written(self.likelihood[number])
        lines.append([f"P(row | {name})", product, likelihood])
        lines.append([f"P({name}) × P(row | {name})", f"{prior} × {likelihood}", written(score)])
        return Table([f"Class {name}", "working", "value"], lines, "<")


def _single_factors(model: Model, parts: Sequence[Part]) -> list[tuple[str, Part]]:
    """The parts by name, with aggregates such as absent words expanded. Refuses too many."""
    if any(part.expand for part in parts):
        _check_size(len(model.classes) * sum(each.vocabulary.size for each in model.lexicons()))
    named, digits = list[tuple[str, Part]](), 0.0
    for whole in parts:
        for part in whole.expand() if whole.expand else [whole]:
            named.append((f"{whole.column}{': ' if whole.expand else '='}{part.value}", part))
            if ratio := part.ratio:
                above, below = _as_fraction(ratio.smoothing).as_integer_ratio()
                largest = (ratio.totals.max() + 1) * below + above * ratio.outcomes
                digits += part.times * len(model.classes) * math.log10(largest + 1)
    _check_size(digits)
    return named


def _check_size(digits: float) -> None:
    if digits > _MAX_DIGITS:
        raise NaivelyError(
            f"The fractions for this row would have more than {_MAX_DIGITS:,} digits, as it has "
            "too many words, or the model too many words or classes.",
            _LEAVE_OUT,
        )


def _count(count: float) -> Fraction:
    fraction = Fraction(count)
    if fraction.denominator > _MAX_DENOMINATOR:
        raise NaivelyError(
            f"The model has a count of about {count:.6g}, and such counts are kept rounded, so "
            "the fractions would not be exact.",
            Message("Train with whole weights and counts, or leave out {exact}.", exact=True),
        )
    return fraction


def _as_fraction(number: float) -> Fraction:
    """The fraction that a setting stands for: 0.1 is 1/10, and 0.3333333333333333 is 1/3."""
    simple = Fraction(number).limit_denominator(1000)
    return simple if float(simple) == number else Fraction(repr(number))


def _shares(weights: Sequence[Fraction]) -> list[Fraction]:
    total = sum(weights)
    return [weight / total for weight in weights]


def _product(factors: Sequence[_Factor]) -> Fraction:
    return math.prod((factor.value for factor in factors), start=Fraction(1))


def _coefficient_formula(repeats: Sequence[int]) -> str:
    if len(repeats) > _WRITTEN_OUT:
        return f"{sum(repeats)}!/(each word's repeats!)"
    return f"{sum(repeats)}!/({' '.join(f'{times}!' for times in repeats)})"


def _over(above: Fraction, below: Fraction) -> str:
    return f"{_term(above)}/{_term(below)}"


def _term(number: Fraction) -> str:
    """A numerator or denominator: 3, 3.1 or (10/3)."""
    if number.denominator == 1:
        return written(number)
    decimal = repr(float(number))
    return decimal if Fraction(decimal) == number else f"({written(number)})"
