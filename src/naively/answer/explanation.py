"""Why a model gave one row its answer: the score as a sum over its words and cells."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from naively.answer.display import (
    Block,
    Printable,
    Table,
    amount,
    json_safe,
    negated,
    short,
    some,
    written,
)
from naively.answer.exact import Working, check_exact, work
from naively.answer.reasons import Reason, column_odds, is_shared, log_ratio, terms_name
from naively.base.arrays import Floats
from naively.base.bayes_rule import Number
from naively.base.errors import Option, inert
from naively.base.options import Label
from naively.model.crosses import FeatureCross
from naively.model.evidence import Part
from naively.model.feature import CROSS, EMPTY_CELL
from naively.model.model import Model, positive_class
from naively.model.shapes import Lexicon
from naively.model.target import Posterior
from naively.model.tokenizer import displayed
from naively.schema import Column, Rows

_REASONS = 15
_CROSSES, _CROSS_WIDTH = 5, 200
_OTHER_CLASSES = 3
_UNUSED = 8


@dataclass(frozen=True, slots=True)
class Unused:
    """A word or cell of the row that gave no evidence, and why not."""

    column: str
    value: str
    why: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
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

    label: Label
    probability: Number
    note: str
    prior: dict[Label, Number]
    coefficient: Number
    likelihood: dict[Label, Number]
    posterior: dict[Label, Number]
    runner_up: Label | None
    log_odds: float
    prior_log_odds: float
    offset_log_odds: float
    calibration_log_odds: float = 0.0
    reasons: tuple[Reason, ...]
    crosses: tuple[Reason, ...]
    unused: tuple[Unused, ...]
    _logs: dict[str, Floats]
    _working: Working | None

    @cached_property
    def factors(self) -> dict[Label, dict[str, Number]]:
        """For each class, the factor of each word, cell and cross, named as `column=value`."""
        if self._working:
            by_class = zip(self.prior, self._working.factors, strict=True)
            return {label: {f.name: f.value for f in factors} for label, factors in by_class}
        with np.errstate(over="ignore"):
            table = np.exp(list(self._logs.values())).reshape(-1, len(self.prior))
        return {
            label: dict(zip(self._logs, factors, strict=True))
            for label, factors in zip(self.prior, table.T.tolist(), strict=True)
        }

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"factors": json_safe(self.factors)}

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self._verdict()]
        if self._working:
            blocks += self._working.blocks()
        elif self.runner_up is not None:
            blocks += [self._sum(), *([self._crosses()] if self.crosses else [])]
        if self.unused:
            blocks.append(self._no_evidence())
        return blocks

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
        return written(p)
    return f"{p:.1e}" if 0 < p < 1e-4 else f"{p:.4f}"


def explain(
    model: Model, row: Rows, *, exact: bool = False, positive: object = None
) -> Explanation:
    """Why a single row has its likeliest class, or `positive`. With `exact`, in Fractions."""
    if exact:
        model.target.require_one_label(Option("exact"), "Leave it out.")
        check_exact(model)
    posterior = model.posterior(row)
    found, named = _parts(model, row), positive_class(positive, model.labels)
    first = posterior.winners.item() if named is None else named
    second = model.target.rivals(posterior.log, np.array([first])).item()
    if model.tuning.guesses:
        # The counts shown are those of labelled rows.
        labelled = _parts(model.without_guesses, row).words
        for key, part in found.words.items():
            found.words[key] = replace(part, counts=labelled.get(key, Part(*key)).counts)
    parts, draws = list(found.by_feature.values()), found.draws
    logs = {f"{part.column}={part.value}": part.log for part in parts if part.log is not None}

    table = np.array([part.log for part in parts]).reshape(-1, len(model.classes))
    offsets = model.offsets * posterior.known[0]
    table = np.vstack([model.log_prior, offsets, table])
    prior_odds, offset_odds = log_ratio(table[:2, first], table[:2, second]).tolist()
    reasons = _reasons(list(found.words.values()), first, second)
    reasons = _by_strength([*reasons, *_cell_reasons(model, row, found, first, second)])
    odds = [reason.log_odds for reason in reasons]
    if offsets.any():
        logs["(class offsets)"] = offsets

    working = work(model, parts, draws) if exact else None
    numbers: Sequence[Sequence[Number]]
    if working:
        coefficient: Number = working.coefficient
        numbers = working.prior, working.likelihood, working.posterior
    else:
        log_coefficient = sum(map(_log_multinomial_coefficient, draws))
        with np.errstate(over="ignore"):
            coefficient = float(np.exp(log_coefficient))
            likelihood = np.exp(log_coefficient + table[1:].sum(axis=0))
        numbers = model.prior.tolist(), likelihood.tolist(), posterior.probabilities[0].tolist()

    def by_class(values: Sequence[Number]) -> dict[Label, Number]:
        return dict(zip(model.labels, values, strict=False))

    why = Explanation(
        label=model.classes[first],
        probability=numbers[2][first],
        note=posterior.note(0),
        prior=by_class(numbers[0]),
        coefficient=coefficient,
        likelihood=by_class(numbers[1]),
        posterior=by_class(numbers[2]),
        runner_up=None if first == second else model.classes[second],
        log_odds=0.0 if posterior.impossible[0] else math.fsum([prior_odds, offset_odds, *odds]),
        prior_log_odds=prior_odds,
        offset_log_odds=offset_odds,
        reasons=reasons,
        crosses=_by_strength(_reasons([*found.crosses.values()], first, second)),
        unused=tuple(_unused(model, row, found.unknown, found.read)),
        _logs=logs,
        _working=working,
    )
    # A rival that is no label is the class that counts every row.
    return why if second < len(model.labels) else _against_absence(why, model, first, posterior)


def _against_absence(
    why: Explanation, model: Model, label: int, posterior: Posterior
) -> Explanation:
    """A label's explanation against every row, restated as one against "not LABEL"."""
    sides, prior, p = (why.label, negated(why.label)), why.prior[why.label], why.probability
    knots = model.tuning.calibration if posterior.known[0] else ()
    odds = float(np.interp(why.log_odds, *np.transpose(knots))) if knots else why.log_odds
    logs = {name: np.array([log[label] - log[-1], 0]) for name, log in why._logs.items()}
    if calibration := odds - why.log_odds:
        logs["(calibration)"] = np.array([calibration, 0])
    reasons = (
        replace(each, counts=each.counts and (each.counts[0], each.counts[1] - each.counts[0]))
        for each in why.reasons
    )
    likelihood = math.exp(min(odds - why.prior_log_odds, 700))
    return replace(
        why,
        prior={sides[0]: prior, sides[1]: 1 - prior},
        likelihood={sides[0]: likelihood, sides[1]: 1.0},
        posterior={sides[0]: p, sides[1]: 1 - p},
        runner_up=sides[1],
        log_odds=odds,
        calibration_log_odds=calibration,
        reasons=tuple(reasons),
        _logs=logs,
    )


@dataclass(slots=True)
class _Parts:
    """A row's evidence. Its words, cells and crosses have the same sum as its parts by feature."""

    by_feature: dict[tuple[str, str], Part] = field(default_factory=dict)
    words: dict[tuple[str, str], Part] = field(default_factory=dict)
    cells: dict[tuple[str, str], Part] = field(default_factory=dict)
    # The parts of the features that read several columns.
    crosses: dict[tuple[str, str], Part] = field(default_factory=dict)
    # For each multinomial column, how often the row has each word.
    draws: list[list[float]] = field(default_factory=list)
    unknown: list[Part] = field(default_factory=list)
    # The columns that gave evidence.
    read: set[str] = field(default_factory=set)


def _parts(model: Model, row: Rows) -> _Parts:
    found, firsts = _Parts(), dict[frozenset[str], Part]()
    for feature, evidence in model.by_feature:
        parts, lexicon = evidence.parts(row), evidence.lexicon()
        if lexicon:
            parts = [replace(part, column=terms_name(feature, model.schema)) for part in parts]
            found.unknown += [part for part in parts if part.log is None and part.value]
        if not (parts := [part for part in parts if part.log is not None]):
            continue
        found.read.update(set(parts[0].read or feature.columns) - set(row.absent))
        if evidence.multinomial:
            found.draws.append([part.times for part in parts])
        if isinstance(feature, FeatureCross):
            # The same columns, crossed in another order or with other bins, are one entry.
            first = firsts.setdefault(frozenset(feature.name.split(CROSS)), parts[0])
            parts = [replace(part, column=first.column, value=first.value) for part in parts]
        _add(found.by_feature, parts)
        if lexicon:
            _add(found.words, _by_word(parts, lexicon, row))
        elif is_shared(feature):
            _add(found.crosses, parts)
        else:
            _add(found.cells, parts)
    # A new word is evidence if another family knows its characters.
    unknown = {(part.column, part.value): part for part in found.unknown}
    found.unknown = [part for key, part in unknown.items() if key not in found.words]
    return found


def _by_word(parts: list[Part], lexicon: Lexicon, row: Rows) -> list[Part]:
    """The parts, with each character n-gram shared equally among the words that hold it."""
    tokenizer = lexicon.vocabulary.feature.tokenizer
    if tokenizer is None or not tokenizer.characters:
        return parts
    holders: dict[str, list[str]] = {}
    for word in dict.fromkeys(tokenizer.words_only().terms(row.cell(lexicon.vocabulary.name, 0))):
        for term in set(tokenizer.terms(word)):
            holders.setdefault(displayed(term), []).append(word)
    credited = [part for part in parts if part.value not in holders]
    for part in parts:
        if part.log is not None and (words := holders.get(part.value)):
            credited += [Part(part.column, word, part.log / len(words)) for word in words]
    return credited


def _add(sums: dict[tuple[str, str], Part], parts: Sequence[Part]) -> None:
    """Sum the parts by column and value. The counts shown are those of the first."""
    for part in parts:
        key = part.column, part.value
        if earlier := sums.get(key):
            assert earlier.log is not None
            assert part.log is not None
            part = replace(earlier, log=earlier.log + part.log)
        sums[key] = part


def _reasons(parts: Sequence[Part], first: int, second: int) -> Sequence[Reason]:
    """The parts as reasons for one class against another."""
    if not parts:
        return ()
    logs, reasons = np.array([part.log for part in parts]), []
    odds = log_ratio(logs[:, first], logs[:, second]).tolist()
    for part, log_odds in zip(parts, odds, strict=True):
        seen = part.counts
        counts = None if seen is None else (float(seen[first]), float(seen[second]))
        reasons.append(Reason(part.column, part.value, log_odds, part.times, counts))
    return reasons


def _cell_reasons(
    model: Model, row: Rows, found: _Parts, first: int, second: int
) -> Sequence[Reason]:
    """A reason for each cell, with its column's whole effect."""
    own = _reasons(list(found.cells.values()), first, second)
    if not found.crosses:
        return own
    effects = column_odds(model, row, np.array([first]), np.array([second]))
    whole = {column: float(odds[0]) for column, odds in effects.items()}
    reasons = [replace(reason, log_odds=whole.pop(reason.column)) for reason in own]
    return reasons + [Reason(name, row.cell(name, 0), odds) for name, odds in whole.items() if odds]


def _by_strength(reasons: Sequence[Reason]) -> tuple[Reason, ...]:
    return tuple(sorted(reasons, key=lambda reason: -abs(reason.log_odds)))


def _log_multinomial_coefficient(repeats: Sequence[float]) -> float:
    """log n! / (n₁! n₂! …), the number of possible orderings of the words."""
    return math.lgamma(sum(repeats) + 1) - math.fsum(math.lgamma(n + 1) for n in repeats)


def _unused(model: Model, row: Rows, unknown: Sequence[Part], read: set[str]) -> Iterator[Unused]:
    """The unknown words, and the columns that are not among those `read` as evidence."""
    pruned = model.options.min_count or model.compact or model.tally.pruned
    for part in unknown:
        yield Unused(part.column, part.value, "unseen or rare" if pruned else "unseen")
    covered = read | {part.column for part in unknown}
    for column in model.schema.columns if model.schema.matrix_width is None else ():
        if column.name not in covered and (why := _why(model, row, column)):
            value = row.cell(column.name, 0) if why == "unseen" else ""
            yield Unused(column.name, value, why)
    for name in row.extra:
        yield Unused(name, "", "not a column of the model")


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
    is_binary_or_word = kind == "binary" or column.all_words
    if kind == "category" or (is_binary_or_word and np.isnan(row.numbers(name)[0])):
        return "empty" if row.categories(name).codes[0] < 0 else "unseen"
    if np.isnan(row.numbers(name)[0]):
        return "empty"
    return "never varied" if model.options.plain else "unseen"
