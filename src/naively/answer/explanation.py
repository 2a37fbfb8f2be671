"""Why a model gave one row its answer: the score as a sum over its words and cells."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from naively.answer import display
from naively.answer.display import Block, Printable, Table, amount, negated, short
from naively.answer.exact import Working
from naively.answer.reasons import Reason, column_odds, is_shared, log_ratio, terms_name
from naively.base.bayes_rule import Number
from naively.base.errors import Option, inert, some
from naively.base.options import Label
from naively.base.types import Floats
from naively.io.cells import from_numpy, numbered
from naively.model import Lexicon, Model
from naively.model.crosses import FeatureCross
from naively.model.evidence import Part
from naively.model.model import positive_class
from naively.model.tally import CROSS, EMPTY_CELL
from naively.schema import Column, Rows

_REASONS = 15
_CROSSES, _CROSS_WIDTH = 5, 200
_OTHER_CLASSES = 3
_UNUSED = 8

# Parts by their column and value.
_Sums: TypeAlias = dict[tuple[str, str], Part]


@dataclass(frozen=True, slots=True)
class Unused:
    """A word or cell of the row that gave no evidence, and why not."""

    column: str
    value: str
    why: str


class Explanation(Printable):
    """The prediction for one row, and the evidence behind it. `NaiveBayes.explain` returns it.

    The posterior is proportional to prior × likelihood. The likelihood, P(row | class), is the
    multinomial coefficient times the class's factors; as a float it underflows to 0 for long text.
    A tuned model's factors are weighted, so only their ratios between classes mean anything.

    `log_odds` is that of `label` against `runner_up`: the sum of the prior's, the offsets' and
    every reason's. If all classes have likelihood 0, it is 0. `reasons` has the strongest first,
    whichever class they favour. `runner_up` is None for a model with one class.

    A cell's reason is its column's whole effect, with its part of the evidence that columns give
    together. `crosses` lists that evidence by feature; it is already in `reasons`.

    With several labels a row, the two classes are the label and "not LABEL", and the sum also has
    `calibration_log_odds`.
    """

    def __init__(
        self, model: Model, row: Rows, *, exact: bool = False, positive: object = None
    ) -> None:
        """Why a single row has its likeliest class, or `positive`. With `exact`, in Fractions."""
        if exact:
            model.target.require_one_label(Option("exact"), "Leave it out.")
        posterior, named = model.posterior(row), positive_class(positive, model.labels)
        first = posterior.winners.item() if named is None else named
        second = model.target.rivals(posterior.log, np.array([first])).item()
        self.label, self.note = model.classes[first], posterior.note(0)
        self.runner_up = None if first == second else model.classes[second]

        found, offsets = _Evidence(model, row, first, second), model.offsets * posterior.known[0]
        self.reasons = found.reasons()
        self.crosses = _by_strength(found.as_reasons(found.crosses.values()))
        self.unused = tuple(found.unused())
        self.prior_log_odds = found.log_odds(model.log_prior)
        self.offset_log_odds = found.log_odds(offsets)
        terms = [self.prior_log_odds, self.offset_log_odds, *(r.log_odds for r in self.reasons)]
        self.log_odds = 0.0 if posterior.impossible[0] else math.fsum(terms)
        self.calibration_log_odds = 0.0

        parts = [*found.by_feature.values()]
        self._logs = {f"{p.column}={p.value}": p.log for p in parts if p.log is not None}
        if offsets.any():
            self._logs["(class offsets)"] = offsets
        sides, prior, chances = [*model.labels], model.prior, posterior.probabilities[0]
        if found.is_against_all:
            sides = [self.label, negated(self.label)]
            self.runner_up = sides[1]
            prior, chances = (np.array([p[first], 1 - p[first]]) for p in (prior, chances))
            self._logs = {key: np.array([found.log_odds(x), 0]) for key, x in self._logs.items()}
            if posterior.known[0] and (knots := model.tuning.calibration):
                calibrated = float(np.interp(self.log_odds, *np.transpose(knots)))
                self.calibration_log_odds, self.log_odds = calibrated - self.log_odds, calibrated
                self._logs["(calibration)"] = np.array([self.calibration_log_odds, 0])

        self._working = working = Working(model, parts, found.draws) if exact else None
        numbers: Sequence[Sequence[Number]]
        if working:
            self.coefficient: Number = working.coefficient
            numbers = working.prior, working.likelihood, working.posterior
        else:
            log = sum(map(_log_multinomial_coefficient, found.draws))
            with np.errstate(over="ignore"):
                self.coefficient = float(np.exp(log))
                likelihood = np.exp(log + sum(self._logs.values(), np.zeros(len(sides))))
            numbers = prior.tolist(), likelihood.tolist(), chances.tolist()
        by_class = (dict(zip(sides, each, strict=True)) for each in numbers)
        self.prior, self.likelihood, self.posterior = by_class
        self.probability = self.posterior[self.label]

    @cached_property
    def factors(self) -> dict[Label, dict[str, Number]]:
        """For each class, the factor of each word, cell and cross, named as `column=value`."""
        if self._working:
            return dict(zip(self.prior, self._working.factors(), strict=True))
        with np.errstate(over="ignore"):
            table = np.exp(list(self._logs.values())).reshape(-1, len(self.prior))
        factors = (dict(zip(self._logs, each, strict=True)) for each in table.T.tolist())
        return dict(zip(self.prior, factors, strict=True))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"factors": display.json_safe(self.factors)}

    def _blocks(self) -> Iterator[Block]:
        yield self._verdict()
        if self._working:
            yield from self._working.tables()
        elif self.runner_up is not None:
            yield from (self._sum(), self._crosses()) if self.crosses else [self._sum()]
        if self.unused:
            yield self._no_evidence()

    def _verdict(self) -> str:
        verdict = f"{short(self.label)}, with probability {_probability(self.probability)}"
        others = [label for label in self.posterior if label != self.label]
        others.sort(key=lambda label: (label != self.runner_up, -self.posterior[label]))
        rest = [f"{short(c)} {_probability(self.posterior[c])}" for c in others[:_OTHER_CLASSES]]
        verdict += f" (then {', '.join(rest)})." if rest else ": the model has no other class."
        return f"{verdict}\nNote: {self.note}." if self.note else verdict

    def _sum(self) -> Table:
        label, rival = short(self.label), short(self.runner_up)
        lines = []
        for reason in self.reasons[:_REASONS]:
            value = short(reason.value) or EMPTY_CELL
            value += "" if reason.times == 1 else f" ×{amount(reason.times)}"
            counts = map(amount, reason.counts) if reason.counts else ["", ""]
            lines.append([short(reason.column), value, f"{reason.log_odds:+.3f}", *counts])
        rest = self.reasons[_REASONS:]
        sums = [(f"({len(rest):,} weaker)", sum(r.log_odds for r in rest))] if rest else []
        sums.append(("(prior)", self.prior_log_odds))
        if self.offset_log_odds:
            sums.append(("(class offsets)", self.offset_log_odds))
        if self.calibration_log_odds:
            sums.append(("(calibration)", self.calibration_log_odds))
        sums.append(("(total)", self.log_odds))
        lines += [[name, "", f"{odds:+.3f}", "", ""] for name, odds in sums]
        header = ["column", "value", "log odds", f"seen in {label}", f"in {rival}"]
        return Table(header, lines, "<<>", f"Above 0 favours {label}, and below 0 {rival}.")

    def _crosses(self) -> Table:
        lines = [
            [f"{each.log_odds:+.3f}", inert(f"{each.column} = {each.value}", _CROSS_WIDTH)]
            for each in self.crosses[:_CROSSES]
        ]
        if rest := self.crosses[_CROSSES:]:
            lines.append([f"{sum(each.log_odds for each in rest):+.3f}", f"({len(rest):,} weaker)"])
        title = "The columns above include their parts of these feature crosses."
        return Table(["log odds", "cross"], lines, "><", title)

    def _no_evidence(self) -> str:
        groups: dict[str, list[str]] = {}
        for unused in self.unused:
            name = short(unused.column) + (f"={short(unused.value)}" if unused.value else "")
            groups.setdefault(unused.why, []).append(name)
        lines = (f"No evidence ({why}): {some(names, _UNUSED)}" for why, names in groups.items())
        return "\n".join(lines)


def _probability(p: Number) -> str:
    if isinstance(p, Fraction):
        return display.written(p)
    return f"{p:.1e}" if 0 < p < 1e-4 else f"{p:.4f}"


class _Evidence:
    """A row's evidence, read as for the class `first` against `second`.

    Its words, cells and crosses have the same sum as its parts by feature.
    """

    def __init__(self, model: Model, row: Rows, first: int, second: int) -> None:
        self._model, self._row, self._sides = model, row, [first, second]
        # A rival that is no label is the class that counts every row. It is shown as "not LABEL".
        self.is_against_all = second == len(model.labels)
        self.by_feature, self.words, self.cells, self.crosses = (_Sums() for _ in range(4))
        # For each multinomial column, how often the row has each word.
        self.draws: list[list[float]] = []
        # The words that some family does not know, and the columns that gave evidence.
        self._unknown, self._read = _Sums(), set[str]()
        firsts: dict[frozenset[str], Part] = {}
        for feature, evidence in model.by_feature:
            parts, lexicon = evidence.parts(row), evidence.lexicon()
            if lexicon:
                name = terms_name(feature, model.schema)
                parts = [p if p.column == name else p.replace(column=name) for p in parts]
                self._unknown |= {(name, p.value): p for p in parts if p.log is None and p.value}
            if not (parts := [part for part in parts if part.log is not None]):
                continue
            self._read.update(set(parts[0].read or feature.columns) - set(row.absent))
            if evidence.multinomial:
                self.draws.append([part.times for part in parts])
            if isinstance(feature, FeatureCross):
                # The same columns, crossed in another order or with other bins, are one entry.
                alike = firsts.setdefault(frozenset(feature.name.split(CROSS)), parts[0])
                parts = [part.replace(column=alike.column, value=alike.value) for part in parts]
            words = _by_word(parts, lexicon, row) if lexicon else parts
            # The textbook's factors are those of its terms, even if they are parts of words.
            _add(self.by_feature, parts if model.options.plain else words)
            if lexicon:
                _add(self.words, words)
            else:
                _add(self.crosses if is_shared(feature) else self.cells, parts)

    def log_odds(self, log: Floats) -> float:
        return float(log_ratio(*log[self._sides]))

    def as_reasons(self, parts: Collection[Part]) -> Iterator[Reason]:
        logs = np.array([part.log for part in parts]).reshape(-1, len(self._model.classes))
        for part, odds in zip(parts, log_ratio(*logs.T[self._sides]).tolist(), strict=True):
            counts = None
            if part.counts is not None:
                own, other = part.counts[self._sides].tolist()
                counts = own, other - own if self.is_against_all else other
            yield Reason(part.column, part.value, odds, part.times, counts)

    def reasons(self) -> tuple[Reason, ...]:
        """One for each word, and for each cell with its column's whole effect."""
        model, row, words = self._model, self._row, self.words
        if model.tuning.guesses:
            # The counts shown are those of labelled rows.
            known = _Evidence(model.without_guesses, row, *self._sides).words
            words = {k: p.replace(counts=known.get(k, Part(*k)).counts) for k, p in words.items()}
        cells = [*self.as_reasons(self.cells.values())]
        if self.crosses:
            whole = column_odds(model, row, *np.array(self._sides)[:, None])
            cells = [replace(each, log_odds=whole.pop(each.column).item()) for each in cells]
            cells += [Reason(c, row.cell(c, 0), odds.item()) for c, odds in whole.items() if odds]
        return _by_strength([*self.as_reasons(words.values()), *cells])

    def unused(self) -> Iterator[Unused]:
        """The unknown words, and the columns that gave no evidence."""
        model, row = self._model, self._row
        pruned = model.options.min_count or model.compact or model.tally.pruned
        # A new word is evidence if another family knows its characters.
        unknown = [key for key in self._unknown if key not in self.words]
        yield from (Unused(*key, "unseen or rare" if pruned else "unseen") for key in unknown)
        covered = self._read | {column for column, _ in unknown}
        for column in model.schema.columns if model.schema.matrix_width is None else ():
            if column.name not in covered and (why := _why(model, row, column)):
                yield Unused(column.name, row.cell(column.name, 0) if why == "unseen" else "", why)
        yield from (Unused(name, "", "not a column of the model") for name in row.extra)


def _by_word(parts: list[Part], lexicon: Lexicon, row: Rows) -> list[Part]:
    """A part for each word and phrase. Its repeats and counts are those of its own term, if any."""
    matrix, own = lexicon.vocabulary.matrix(row), {part.value: part for part in parts}
    found = lexicon.vocabulary.attribute(row, matrix)
    owners, words = numbered(found.names.take(from_numpy(found.owners)))
    logs = np.array([part.log for part in parts])
    sums = np.zeros((len(words), logs.shape[1]))
    np.add.at(sums, owners, found.fractions[:, None] * logs[found.entries])
    named = (own.get(word) or Part(parts[0].column, word) for word in words.to_pylist())
    pairs = zip(named, sums, strict=True)
    credited = [Part(part.column, part.value, log, part.times, part.counts) for part, log in pairs]
    return credited + parts[len(matrix.indices) :]


def _add(sums: _Sums, parts: Sequence[Part]) -> None:
    """Sum the parts by column and value. The counts shown are those of the first."""
    for part in parts:
        key = part.column, part.value
        if earlier := sums.get(key):
            assert earlier.log is not None
            assert part.log is not None
            part = earlier.replace(log=earlier.log + part.log)
        sums[key] = part


def _by_strength(reasons: Iterable[Reason]) -> tuple[Reason, ...]:
    return tuple(sorted(reasons, key=lambda reason: -abs(reason.log_odds)))


def _log_multinomial_coefficient(repeats: Sequence[float]) -> float:
    """log n! / (n₁! n₂! …), the number of possible orderings of the words."""
    return math.lgamma(sum(repeats) + 1) - math.fsum(math.lgamma(n + 1) for n in repeats)


def _why(model: Model, row: Rows, column: Column) -> str | None:
    name, kind = column.name, column.kind
    if kind == "ignore":
        return "ignored" if row.cell(name, 0) else None
    if name in row.absent:
        return "absent"
    if name in model.tuning.dropped:
        return "no weight"
    if kind == "counts":
        # A count of 0 is like a word that a text lacks, and is not worth listing.
        return None
    if kind == "text":
        return "no words" if row.has_text(name)[0] else "empty"
    if kind == "vector":
        return "unseen" if row.cell(name, 0) else "empty"
    if kind == "category" or np.isnan(row.numbers(name)[0]):
        has_words = kind in ("category", "binary") or column.all_words
        return "unseen" if has_words and row.categories(name).codes[0] >= 0 else "empty"
    return "never varied" if model.options.plain else "unseen"
