"""Decomposing one row's score into a sum over its words and cells."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from naively.bayes_rule import Number
from naively.evidence.protocol import Part
from naively.explaining.exact import check_exact, work
from naively.explaining.explanation import Explanation, Unused
from naively.explaining.reasons import Reason, log_ratio, runners_up
from naively.model import Model
from naively.options import Label
from naively.schema import Column, Rows


def explain(model: Model, row: Rows, *, exact: bool = False) -> Explanation:
    """The explanation of a single row. With `exact`, its probabilities are Fractions."""
    if exact:
        check_exact(model)
    posterior = model.posterior(row)
    first, second = posterior.winners.item(), runners_up(posterior.log, posterior.winners)[0].item()
    parts, draws, unused = _parts(model, row)
    logs = {f"{part.column}={part.value}": part.log for part in parts if part.log is not None}

    table = np.array([part.log for part in parts]).reshape(-1, len(model.classes))
    offsets = model.offsets * posterior.known[0]
    table = np.vstack([model.log_prior, offsets, table])
    prior_odds, offset_odds, *odds = log_ratio(table[:, first], table[:, second]).tolist()
    reasons = [_reason(part, o, first, second) for part, o in zip(parts, odds, strict=True)]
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
        return dict(zip(model.classes, values, strict=True))

    return Explanation(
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
        reasons=tuple(sorted(reasons, key=lambda reason: -abs(reason.log_odds))),
        unused=tuple(unused),
        _logs=logs,
        _working=working,
    )


def _parts(model: Model, row: Rows) -> tuple[list[Part], list[list[float]], list[Unused]]:
    """The parts that are evidence, each multinomial column's word counts, and what was unused."""
    merged: dict[tuple[str, str], Part] = {}
    draws: list[list[float]] = []
    unknown: list[Part] = []
    read: set[str] = set()
    for feature, evidence in model.sources():
        parts = evidence.parts(row)
        if evidence.lexicon():
            unknown += [part for part in parts if part.log is None and part.value]
        if parts := [part for part in parts if part.log is not None]:
            read.update(set(feature.columns) - set(row.absent))
        if parts and evidence.multinomial:
            draws.append([part.times for part in parts])
        for part in parts:
            key = part.column, part.value
            merged[key] = _summed(merged[key], part) if key in merged else part
    return list(merged.values()), draws, list(_unused(model, row, unknown, read))


def _summed(one: Part, other: Part) -> Part:
    """The sum of two sources' parts for one value. The counts shown are those of the first."""
    assert one.log is not None
    assert other.log is not None
    return replace(one, log=one.log + other.log)


def _reason(part: Part, log_odds: float, first: int, second: int) -> Reason:
    seen = part.counts
    counts = None if seen is None else (float(seen[first]), float(seen[second]))
    return Reason(part.column, part.value, log_odds, part.times, counts)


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
    if kind == "category":
        return "empty" if row.categories(name).codes[0] < 0 else "unseen"
    if np.isnan(row.numbers(name)[0]):
        return "empty"
    return "never varied" if model.options.plain else "unseen"
