"""Each column's whole effect: its own evidence, and its part of what it gives with others.

docs/methods/tables.md gives the method.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from naively.arrays import Floats, Offsets
from naively.evidence.protocol import Evidence
from naively.model import Model
from naively.schema import Rows, Schema
from naively.tally.feature import Feature
from naively.tuning import table_sources

_MARGINALS: WeakKeyDictionary[Model, dict[str, Evidence]] = WeakKeyDictionary()


def log_ratio(favoured: Floats, against: Floats) -> Floats:
    """The difference of two log likelihoods. It is 0 where both are minus infinity."""
    with np.errstate(invalid="ignore"):
        return np.where(favoured == against, 0, favoured - against)


def is_shared(feature: Feature[Any]) -> bool:
    """Whether its evidence is shared out among columns, and is not simply one column's own."""
    return feature.columns != (feature.name,)


def column_odds(
    model: Model, rows: Rows, favoured: Offsets, against: Offsets, threads: int = 1
) -> dict[str, Floats]:
    """The log odds that each column's cells give. They sum to those of all sources but terms."""
    every = np.arange(rows.size)

    def odds_of(log: Floats) -> Floats:
        return log_ratio(log[every, favoured], log[every, against])

    whole, shared = (defaultdict[str, Floats](lambda: np.zeros(rows.size)) for _ in range(2))
    for feature, evidence in model.sources():
        for column, log in () if evidence.lexicon() else _split(feature, evidence, rows, threads):
            whole[column] += (odds := odds_of(log))
            if is_shared(feature):
                shared[column] += odds
    if not shared:
        return whole
    corrections, alone = np.zeros((len(whole), rows.size)), marginals(model)
    for correction, column in zip(corrections, whole, strict=True):
        if column in shared and column in alone:
            marginal = odds_of(alone[column].score(rows, threads)[0])
            correction[:] = double_counting(whole[column], shared[column], marginal)
    return dict(zip(whole, _passed_on(np.array([*whole.values()]), corrections), strict=True))


def double_counting(whole: Floats, shared: Floats, marginal: Floats) -> Floats:
    """The part of an effect that comes from crosses and opposes what its value says in the data.

    It only takes back evidence that correlated columns have counted twice.
    """
    size = np.minimum(np.abs(whole), np.minimum(np.abs(shared), np.abs(marginal)))
    return np.where((whole * marginal < 0) & (whole * shared > 0), np.copysign(size, whole), 0)


def marginals(model: Model) -> dict[str, Evidence]:
    """What each column of a tuned model says by itself, whatever weight it was given."""
    if model not in _MARGINALS:
        families = table_sources.defaults(model.schema, model.options)
        # A family's first source is the lift of its values, or of narrow bins.
        lifts = (each.with_weights([1] + [0] * (len(each.weights) - 1)) for each in families)
        counted = (each for each in lifts if each.feature in model.tally.parts)
        _MARGINALS[model] = {each.feature.name: each.estimate(model.tally) for each in counted}
    return _MARGINALS[model]


def terms_name(feature: Feature[Any], schema: Schema) -> str:
    """The name of a source of terms: in brackets, if it is also that of another column."""
    taken = feature.name in schema.by_name and feature.name not in feature.columns
    return f"({feature.name})" if taken else feature.name


def _split(
    feature: Feature[Any], evidence: Evidence, rows: Rows, threads: int
) -> Iterator[tuple[str, Floats]]:
    """A source's score, split among its columns: equally, unless it says how."""
    if is_shared(feature) and (parts := evidence.by_column(rows, threads)):
        yield from parts
        return
    log = evidence.score(rows, threads)[0] / len(feature.columns)
    yield from ((column, log) for column in feature.columns)


def _passed_on(effects: Floats, corrections: Floats) -> Floats:
    """The effects, as (columns, rows), with each correction taken from those that it opposes."""
    result = effects.copy()
    for sign in (1, -1):
        given = (sign * corrections).clip(0)
        room = (-sign * (effects - corrections)).clip(0)
        totals = given.sum(axis=0), room.sum(axis=0)
        moved = np.minimum(*totals)
        given_share, room_share = (moved / np.where(total > 0, total, 1) for total in totals)
        result += sign * (room * room_share - given * given_share)
    return result
