"""How new a row is to a model, and warnings about the values that it has not seen."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from naively.base.errors import Either, Message, NaivelyError, Option, listed, shown, warn
from naively.base.types import Floats, Mask, Offsets
from naively.model.categories import Categories
from naively.model.history import RUN_TUNE, Reference
from naively.model.model import Model
from naively.model.tally import Feature, Plan, Tally
from naively.model.target import Posterior
from naively.model.vocabulary import respelled
from naively.schema import Rows

# A score for each of some rows, and the feature that gives it, unless it is about the whole row.
Novelty: TypeAlias = tuple[Feature[Any] | None, Floats]

# Stands in for the logarithm of a likelihood of 0, so that sums and ranks stay finite.
RULED_OUT = -1e3
# Keeps the square of a distance finite.
_MAX_NOVELTY = 1e6

# A column is judged on about this many rows, evenly spaced in the first chunks of the input.
_PICKS, _MIN_CELLS = 32, 10
_NEARLY_ALL = 0.9
_EXAMPLES = 3
_NEW = {
    "text": "words are new",
    "number": "numbers are out of range",
    "date": "dates are out of range",
}


def signal_name(feature: Feature[Any] | None) -> str:
    """The name of a novelty among the signals of a `Reference`."""
    return f"{type(feature).__name__} {feature.name}" if feature else "evidence"


def novelties(
    model: Model, rows: Rows, posterior: Posterior, unit: float, own: Floats | None = None
) -> Iterator[Novelty]:
    """Every novelty score of the rows. For training rows, `own` is as in `LeftOut`."""
    weights = np.zeros(rows.size) if own is None else own.sum(axis=1)
    evidence = dict(model.by_feature)
    firsts: dict[tuple[type, str], Feature[Any]] = {}
    for feature in model.tally.plan:
        # Score a text column by its words, or by its character n-grams if it counts no words.
        if firsts.setdefault((type(feature), feature.name), feature) is not feature:
            continue
        scores = evidence[feature].novelty(rows, own) if feature in evidence else None
        if scores is None:
            scores = feature.novelty(model.tally[feature], rows, weights, unit)
        if scores is not None:
            yield feature, scores.clip(max=_MAX_NOVELTY)
    # An off-topic text can be all common words, so weak evidence counts as novelty too. In a table
    # it does not, since rows between two classes are ordinary there.
    if model.lexicons():
        possible = model.prior > 0
        log = (posterior.log[:, possible] - model.log_prior[possible]).clip(RULED_OUT)
        # -log(1 + s), where s is the best class's log evidence above that of the average class.
        yield None, -np.log1p((log.max(axis=1) - log.mean(axis=1)).clip(0))


def totals(found: Iterable[Novelty], reference: Reference, size: int) -> tuple[Floats, Floats]:
    """The sum of each row's z-scores: all of them, and those that matter to the prediction.

    They are centred on the median, so that an empty cell, which adds nothing, is a typical one.
    The first sum is infinite for a row that has only empty cells.
    """
    total, relevant, filled = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    for feature, scores in found:
        if signal := reference.signals.get(signal_name(feature)):
            z = np.nan_to_num((scores - signal.median) / signal.deviation)
            total += z
            if not feature or any(map(reference.relies_on, feature.columns)):
                relevant += z
            if feature:
                filled |= ~np.isnan(scores)
    return np.where(filled, total, np.inf), relevant


def judge(
    model: Model, reference: Reference, rows: Rows, posterior: Posterior
) -> tuple[Floats, Mask]:
    """Each row's familiarity, and which rows are plainly unfamiliar."""
    if model.tuning.guesses:
        # The reference is of the labelled rows alone.
        model = model.without_guesses
        posterior = model.posterior(rows)
    found = novelties(model, rows, posterior, reference.unit)
    total, relevant = totals(found, reference, rows.size)
    is_strange = relevant > reference.cutoff
    for column in filter(reference.relies_on, reference.ends):
        is_strange |= rows.numbers(column) >= reference.ends[column]
    return np.interp(total, *np.transpose(reference.scale)), is_strange


def reference_for(model: Model, need: str | Option | Either) -> Reference:
    """The model's reference, or an error that names what needs it and says how to get one."""
    model.target.require_one_label(need)
    if model.reference is not None:
        return model.reference
    cause = "{} compares rows with held-out training rows, and this {}model has no record of those."
    if model.compact:
        raise NaivelyError(Message(cause, need, "compact "), "Use the full model.")
    raise NaivelyError(Message(cause, need, ""), RUN_TUNE)


def watched(model: Model, chunks: Iterable[Rows]) -> Iterator[Rows]:
    """The chunks to predict, with at most one warning for each column.

    A chunk is checked after its use, when its cells are already parsed.
    """
    warned: set[str] = set()
    first: list[Rows] | None = []
    for rows in chunks:
        yield rows
        check_spelling(model, rows, warned)
        if first is not None:
            first.append(rows)
            if sum(each.size for each in first) >= _PICKS:
                _warn_of_unseen(model, first, warned)
                first = None
    _warn_of_unseen(model, first or [], warned)


def check_spelling(model: Model, rows: Rows, warned: set[str]) -> None:
    """The checks that even a single row can fail. It adds the columns that do to `warned`."""
    for column in model.schema.columns:
        if column.all_words and column.name not in warned:
            learned = model.tally[Categories(column.name)].terms() if column.words else ()
            if rows.warn_of_stray(column, learned):
                warned.add(column.name)
    scored = tuple(feature for feature, _ in model.by_feature)
    _warn_of_spelling(model, scored, lambda feature: feature.read(rows).values, warned)


def check_update(model: Model, first: Rows | None, more: Tally, joining: set[str]) -> None:
    """The same warnings for rows to learn, given the first of them and the counts of all.

    The `joining` columns have their first values in these rows, so all of those are new.
    """
    warned = set(joining)
    _warn_of_spelling(model, more.plan, lambda feature: more[feature].terms(), warned)
    if first and first.size >= _MIN_CELLS:
        _warn_of_unseen(model, [_thinned(first)], warned, are_scored=False)


def unseen_in(
    model: Model, feature: Feature[Any], chunks: Iterable[Rows], most: int = _PICKS
) -> tuple[Counter[str], int]:
    """The unseen values among `most` rows of each chunk, and how many values those rows hold."""
    unseen, total = Counter[str](), 0
    for rows in chunks:
        values, size = feature.unseen(model.tally[feature], rows, _spaced(rows.size, most))
        unseen.update(values)
        total += size
    return unseen, total


def examples(unseen: Counter[str]) -> str:
    return listed([value for value, _ in unseen.most_common(_EXAMPLES)])


def _warn_of_spelling(
    model: Model, plan: Plan, values: Callable[[Categories], list[str]], warned: set[str]
) -> None:
    for feature in Categories.among(plan):
        is_settled = feature.binary or feature.name in warned
        if not is_settled and (pair := respelled(model.tally[feature], values(feature))):
            warned.add(feature.name)
            warn(
                f"Column {shown(feature.name)} has {shown(pair[0])}, but the model learned "
                f"{shown(pair[1])}, and takes them for two values.",
                "If they are one, spell them alike.",
            )


def _warn_of_unseen(
    model: Model, chunks: list[Rows], warned: set[str], *, are_scored: bool = True
) -> None:
    if sum(rows.size for rows in chunks) < _MIN_CELLS:
        return
    read = {column for family in model.tuning.estimators for column in family.feature.columns}
    thinned: list[Rows] = []
    # Skip the columns that a block, which has already parsed them, finds to be familiar.
    familiar, picks = set[str](), [_spaced(rows.size) for rows in chunks]
    for _, block in model.blocks if are_scored else ():
        familiar |= set.intersection(*map(block.familiar, chunks, picks))
    # The other features of a model from class names may have seen few rows, or none.
    for feature in dict(model.by_feature) if model.tuning.names else model.tally.plan:
        column = model.schema.by_name[feature.columns[0]]
        is_settled = column.name in familiar or column.name in warned
        if is_settled or not _is_watched(model, column.name, column.name in read):
            continue
        # Scoring has not parsed an unused column, so parse only a few of its cells.
        if column.name not in read:
            thinned = thinned or [_thinned(rows) for rows in chunks]
        unseen, total = unseen_in(model, feature, chunks if column.name in read else thinned)
        if total >= _MIN_CELLS and unseen.total() >= _NEARLY_ALL * total:
            warned.add(column.name)
            warn(
                f"Column {shown(column.name)} is unlike its training data: nearly all of its "
                f"{_NEW.get(column.kind, 'values are new')}, such as {examples(unseen)}.",
                "Check that it holds the same thing, written in the same way.",
            )


def _is_watched(model: Model, column: str, is_read: bool) -> bool:
    """Dates and counters normally outgrow their range, so warn only if the model uses them."""
    kind, reference = model.schema.by_name[column].kind, model.tuning.reference
    if kind not in ("number", "date", "binary"):
        return True
    return is_read and (kind != "date" or reference is None or reference.relies_on(column))


def _thinned(rows: Rows) -> Rows:
    return Rows(rows.schema, rows.batch.take(_spaced(rows.size)), partial=rows.partial)


def _spaced(size: int, most: int = _PICKS) -> Offsets:
    count = min(size, most)
    return np.arange(count) * size // max(count, 1)
