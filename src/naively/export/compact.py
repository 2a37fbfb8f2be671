"""A smaller, predict-only model: the same tuning over a pruned vocabulary."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from naively.base.types import Floats, Ids, Offsets
from naively.model import Family, Feature, Lexicon, Model, Tally, TermTally
from naively.model.history import History
from naively.model.term_curves import TermCurves
from naively.schema import Rows

# The size budget is in non-zero counts, each a little over a byte of a file. A term's text costs
# about as much as four of them.
ROOM, _TEXT_ROOM = 7_000_000, 4
_TERMS_AT_ONCE = 2**14
_NOISE = 0.2
# Absolute discounting: a term that was seen n times comes about n - 0.75 times in as many new rows.
_DISCOUNT = 0.75


def compact(model: Model, room: int = ROOM) -> Model:
    """The model without its weakest terms. One that is small enough keeps its answers exactly."""
    whole, tally = model.tally, copy.copy(model.tally)
    tally.parts, tally.held = dict(whole.parts), None
    sizes = {feature: _sizes(whole[feature]) for feature in whole.plan if feature.prunable}
    needed = sum(int(each.sum()) for each in sizes.values())
    tuning = model.tuning.replace(reference=model.reference)
    if needed > room:
        # Ordinary rows would look unfamiliar without the rare terms.
        tuning = tuning.replace(reference=None)
        for feature, kept in zip(sizes, _best(model, sizes, room), strict=True):
            tally.parts[feature] = whole[feature].select(kept)
        estimators = (_adjusted(family, whole, tally) for family in tuning.estimators)
        tuning = tuning.replace(estimators=tuple(estimators))
    history = History(model.history.events)
    return model.replace(tally=tally, tuning=tuning, scores=None, compact=True, history=history)


def _adjusted(family: Family, whole: Tally, cut: Tally) -> Family:
    """The curves, rescaled so that the kept terms add about as much to a score as before."""
    if not isinstance(family, TermCurves):
        return family
    before, after = (each.parts[family.feature] for each in (whole, cut))
    totals = family.totals or tuple(map(tuple, np.atleast_2d(before.totals()).tolist()))
    # A row's sum is divided by √(its known terms), and fewer of them will be known.
    known = [
        (each.key_totals() - _DISCOUNT * family.unit).clip(0).sum() for each in (before, after)
    ]
    return family.times(math.sqrt(known[1] / (known[0] or 1))).replace(totals=totals)


def cost_of_cut(model: Model, smaller: Model, rows: Iterable[Rows]) -> str:
    """What a compact model lacks, and how often that changes an answer. Empty if nothing."""
    if (kept := term_count(smaller)) == (whole := term_count(model)):
        return ""
    size = changed = 0
    for batch in rows:
        width = len(model.classes)
        answers = (model.target.answers(m, m.posterior(batch)) for m in (model, smaller))
        before, after = (row * width + label for row, label in answers)
        differing = np.setxor1d(before, after)
        size, changed = size + batch.size, changed + len(np.unique(differing // width))
    holds = f"It holds {kept:,} of the model's {whole:,} terms"
    if not size:
        return f"{holds}, so some answers differ. Given a file of test rows, it says how many."
    share = f"{changed:,} of {size:,} test rows ({changed / size:.1%})"
    return f"{holds}, which changes the answer for {share}."


def term_count(model: Model) -> int:
    """How many terms the model has of the kind that `compact` may drop."""
    tally = model.tally
    return sum(int(tally[feature].sizes().sum()) for feature in tally.plan if feature.prunable)


def _sizes(terms: TermTally) -> Offsets:
    """What each term costs of the budget. A forgotten term costs nothing."""
    counts = np.diff(terms.rows().offsets)
    return np.where(counts > 0, counts + _TEXT_ROOM, 0)


def _best(model: Model, sizes: Mapping[Feature[Any], Offsets], room: int) -> list[Ids]:
    """Each feature's terms, of those that give the most evidence for their size and fit in all."""
    # Other families count their totals again. Dropping one class's rare terms before another's
    # would then tilt every term that stays, so their terms go by frequency alone.
    curves = [each.feature for each in model.tuning.estimators if isinstance(each, TermCurves)]
    lexicons = {each.vocabulary.feature: each for each in model.lexicons()}
    strengths: dict[object, Floats] = {feature: _strengths(lexicons[feature]) for feature in curves}
    usual = np.concatenate([[1], *strengths.values()]).mean()
    worth = np.concatenate([model.tally[f].key_totals() * strengths.get(f, usual) for f in sizes])
    size = np.concatenate([*sizes.values()])
    # Noise breaks near ties, or one class would lose all its rarest terms and another none.
    worth *= np.random.default_rng(0).lognormal(0, _NOISE, len(worth))
    live = np.flatnonzero(size)
    order = live[np.argsort(-worth[live] / size[live])]
    kept = np.zeros(len(size), bool)
    kept[order[size[order].cumsum() <= room]] = True
    parts = np.split(kept, np.cumsum([*map(len, sizes.values())])[:-1])
    return [np.flatnonzero(part).astype(np.int32) for part in parts]


def _strengths(lexicon: Lexicon) -> Floats:
    """The most that each term moves the log odds of one class against another."""
    terms = np.arange(lexicon.vocabulary.span, dtype=np.int32)
    runs = np.array_split(terms, len(terms) // _TERMS_AT_ONCE + 1)
    return np.concatenate([np.ptp(lexicon.log(run), axis=1) for run in runs])
