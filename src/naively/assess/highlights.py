"""What drives a model: its strongest columns and words, and each table with its bits and counts."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from naively.answer import display
from naively.answer.display import Block, Table, amount, as_written, counted, is_words, short
from naively.assess.profiles import axis_name, laid_out, lifts, line_names, profiles
from naively.base.options import Label
from naively.base.types import Floats, Ids, Offsets, runs
from naively.io.batch import Batch
from naively.model import Embedding, Lexicon, Model
from naively.model.shapes import Lookup, Multivariate, Normal, Shape, Votes
from naively.model.tally import CROSS
from naively.model.tokenizer import DERIVED_GROUPS, MARKERS
from naively.model.vectors import together
from naively.schema import Rows

_CLASSES, _NAMED_CLASSES, _TEXT_COLUMNS, _WORDS = 30, 200, 5, 8
# A term with a smaller factor than 1.1 is not worth listing.
_LEAST_LOG_ODDS = 0.1
# Rows with fewer words than this on average, such as names, are described by parts of words.
_ONE_WORD = 1.5
# For each class, only this many terms are scored: those that it uses most, and most exclusively.
_CANDIDATES = 500
_TERMS_AT_ONCE = 2**16
# For ranking terms: the letters in a long word, those that a sign of an unspaced script counts as,
# and what each further word of a phrase multiplies its score by.
_LONG_WORD, _LETTERS_IN_A_SIGN, _PHRASE = 5, 2.5, 0.7
# In a small corpus a stop word can point to one class by chance. These rank lower, in lists only.
_ENGLISH_GRAMMAR = """
a about again all also an and any are as at be been but by can could did do does for from had has
have here i if in into is it its just me my of on or our should since so still than that the their
them then there these they this to us very was we were will with would you your
"""
_GRAMMAR = frozenset(_ENGLISH_GRAMMAR.split())
_GRAMMAR_WEIGHT = 0.5
_PRIOR_COUNT = 2


@dataclass(frozen=True, slots=True)
class InformativeTerm:
    term: str
    # How a row of this term alone changes the log odds of the class. A part of a word cannot stand
    # alone, so for one it is how they differ among its occurrences in training.
    log_odds: float
    count: float


@dataclass(frozen=True, slots=True)
class TopTerms:
    column: str
    terms: int
    # Whether the terms are parts of words.
    are_parts: bool
    # Only the classes that have such terms.
    telling: dict[Label, tuple[InformativeTerm, ...]]


class Highlights:
    """For the class `first` and the largest classes. With two, the smaller one comes first."""

    def __init__(self, model: Model, first: Label | None = None) -> None:
        shares, is_named = model.reference.importance if model.reference else {}, model.tuning.names
        # Each column's share of the evidence on held-out rows, the largest first, if measured.
        self.importance = dict(sorted(shares.items(), key=lambda pair: -pair[1]))
        # What a model from class names has guessed is most of what it knows, and needs checking.
        counted, most = (model, _NAMED_CLASSES) if is_named else (model.without_guesses, _CLASSES)
        numbers = commonest(model, len(model.labels))[:: -1 if len(model.classes) == 2 else 1]
        self.classes = sorted(numbers, key=lambda number: model.labels[number] != first)[:most]
        self.shapes, self.left_out = laid_out(model)
        # The strongest first. A profile compares classes that exclude each other.
        has_rivals = len(model.classes.partition) > 1
        found = profiles(model, self.shapes, self.left_out) if has_rivals else []
        self.profiles = sorted(found, key=lambda profile: -shares.get(profile.column, 0))
        lexicons = sorted(_listed(counted), key=lambda each: -shares.get(each.vocabulary.name, 0))
        # A word's odds are scored without any encoder.
        others = tuple(f for f in model.tuning.estimators if not isinstance(f.feature, Embedding))
        model = model.with_tuning(estimators=others)
        self.words = [_top_terms(model, each, self.classes) for each in lexicons[:_TEXT_COLUMNS]]
        self.more_texts = [lexicon.vocabulary.name for lexicon in lexicons[_TEXT_COLUMNS:]]


def commonest(model: Model, most: int) -> list[int]:
    """The numbers of the labels with the most rows."""
    weights = model.tally.weights[: len(model.labels)]
    return [int(number) for number in np.argsort(-weights, kind="stable")[:most]]


def _listed(model: Model) -> list[Lexicon]:
    """A lexicon for each column: its words, or its character n-grams if a row is about one word."""
    listed: dict[tuple[str, ...], Lexicon] = {}
    for lexicon in model.lexicons():
        first = listed.setdefault(lexicon.vocabulary.feature.columns, lexicon)
        words = first.vocabulary.group_totals[0].sum()
        if words < _ONE_WORD * model.tally.total:
            listed[lexicon.vocabulary.feature.columns] = lexicon
    return list(listed.values())


def _top_terms(model: Model, lexicon: Lexicon, classes: Sequence[int]) -> TopTerms:
    """Chosen by their counts, since a tuned weight also depends on the phrases around a word."""
    vocabulary, tokenizer, telling = lexicon.vocabulary, lexicon.vocabulary.feature.tokenizer, {}
    are_parts = bool(tokenizer and tokenizer.characters)
    totals = vocabulary.group_totals.sum(axis=0) + 1e-9
    shares = totals / model.classes.overall(totals)
    for number, terms in zip(classes, _candidates(lexicon, classes), strict=True):
        terms = terms[~np.isin(vocabulary.counts.groups(terms), DERIVED_GROUPS)]
        counts, names = vocabulary.counts.dense(terms), vocabulary.names(terms)
        own, everywhere = counts[:, number], model.classes.overall(counts)
        ranked = _best_first(lexicon, names, _distinctiveness(own, everywhere, shares[number]))
        best = [*itertools.islice(_distinct(names, ranked, are_parts=are_parts), 2 * _WORDS)]
        texts = [as_written(names[at]) if tokenizer else names[at] for at in best]
        if are_parts:
            log = np.log((own + shares[number]) / (everywhere + 1))[best]
            odds = _log_odds(log) - _log_odds(np.log(shares[number]))
        else:
            log = _log_alone(model, lexicon, texts)[:, number]
            odds = _log_odds(log) - _log_odds(np.log(model.prior[number].clip(1e-300)))
        found = map(InformativeTerm, texts, odds.tolist(), own[best].tolist())
        if kept := [term for term in found if term.log_odds >= _LEAST_LOG_ODDS]:
            telling[model.labels[number]] = tuple(kept[:_WORDS])
    return TopTerms(vocabulary.name, vocabulary.size, are_parts, telling)


def _log_alone(model: Model, lexicon: Lexicon, terms: list[str]) -> Floats:
    """log P(c | a row that holds only the term), as (terms, classes)."""
    if not terms:
        return np.empty((0, len(model.classes)))
    cells = {lexicon.vocabulary.name: terms}
    if not lexicon.vocabulary.feature.tokenizer:
        # The terms are columns of counts, and each row has a 1 in its own.
        cells = {name: [str(int(name == term)) for term in terms] for name in terms}
    rows = Rows(model.schema, Batch(cells, len(terms), ragged=True), partial=True)
    return model.posterior(rows).log


def _log_odds(log: Floats) -> Floats:
    """The log odds of a probability that is given as its log. They stay finite at 1."""
    return log - np.log(np.maximum(-np.expm1(log), 1e-300))


def _best_first(lexicon: Lexicon, names: Sequence[str], score: Floats) -> Offsets:
    """The positions of the terms that score above 0, with words that are hard to read put lower."""
    if lexicon.vocabulary.feature.tokenizer:
        score = score * np.array([*map(_readability, names)])
    # Ties go by name, since the terms' ids change when a model is saved.
    return np.lexsort((np.array(names, object), -score))[: np.count_nonzero(score > 0)]


def _distinctiveness(own: Floats, everywhere: Floats, share: float) -> Floats:
    """The squared log lift times √count, of terms in a class that has this share of all terms."""
    lift = (own + _PRIOR_COUNT * share) / (everywhere + _PRIOR_COUNT) / (share or 1)
    score: Floats = np.square(np.log(lift.clip(1))) * np.sqrt(own)
    return score


def _readability(term: str) -> float:
    """From 0 to 1. Readers look for long words: in most languages the short ones are grammar.

    A term with punctuation, or with a marker of the text's start or end, gets 0.
    """
    tokens = term.split()
    if re.search(MARKERS, term) or not is_words(term):
        return 0
    words = as_written(term).split()
    letters = min(map(len, words)) * (_LETTERS_IN_A_SIGN if len(words) < len(tokens) else 1)
    parts = max(len(words), len(tokens) - 1)
    grammar = 1 if _GRAMMAR.isdisjoint(words) else _GRAMMAR_WEIGHT
    return grammar * min(letters / _LONG_WORD, 1) * _PHRASE ** (parts - 1)


def _distinct(names: Sequence[str], ranked: Offsets, *, are_parts: bool) -> Iterator[int]:
    """Skips a term that overlaps an earlier one, or one word's n-grams would fill the list."""
    seen: list[str] = []
    for at in ranked.tolist():
        # A part of a word is written in brackets.
        own = [names[at][1:-1]] if are_parts else [f" {word} " for word in names[at].split()]
        if not any(piece in other or other in piece for piece in own for other in seen):
            seen += own
            yield at


def _candidates(lexicon: Lexicon, classes: Sequence[int]) -> list[Ids]:
    tally, live = lexicon.vocabulary.counts, lexicon.vocabulary.terms()
    kept = [(live[:0], np.zeros(0)) for _ in classes]
    for run in (live[some] for some in runs(len(live), _TERMS_AT_ONCE)):
        counts = tally.rows(run)
        wanted = np.flatnonzero(np.isin(counts.indices, classes))
        terms = run[np.searchsorted(counts.offsets, wanted, "right") - 1]
        owners, values = counts.indices[wanted], counts.values[wanted]
        uses = values * (values / tally.key_totals(terms))
        for place, number in enumerate(classes):
            selected = owners == number
            ids = np.append(kept[place][0], terms[selected])
            use = np.append(kept[place][1], uses[selected])
            best = np.argsort(-use, kind="stable")[:_CANDIDATES]
            kept[place] = ids[best], use[best]
    return [terms for terms, _ in kept]


_TABLES, _LINES = 10, 10
# To estimate bits, a tree is cut at nodes of this many rows, where its splits overfit little.
_TREE_CELL = 200
# For bits: each cell is shrunk towards their mean by whichever of these many rows predicts best.
_SMOOTHINGS = np.array([1e-9, 0.1, 1, 3, 10, 30, 100])


@dataclass(frozen=True, slots=True)
class EvidenceSummary:
    """A column read in one way, a feature cross, the number columns together, or the trees."""

    columns: tuple[str, ...]
    title: str
    form: str
    weight: float
    # The information that it alone gives on the class, whatever its weight. Empty is a value too.
    bits: float


def summaries(
    model: Model, shapes: Sequence[Shape], largest: list[int]
) -> dict[EvidenceSummary, Shape]:
    """The most informative first. Crosses of the same columns are listed as the first of them."""
    found = ((_summary(model, shape, largest), shape) for shape in shapes)
    merged: dict[object, tuple[EvidenceSummary, Shape]] = {}
    for summary, shape in sorted(found, key=lambda pair: -pair[0].bits):
        is_cross = isinstance(shape, Lookup) and len(shape.axes) > 1
        if (key := frozenset(summary.columns) if is_cross else summary) in merged:
            first, shape = merged[key]
            summary = replace(first, weight=first.weight + summary.weight)
        merged[key] = summary, shape
    return dict(merged.values())


def details(
    model: Model, found: Mapping[EvidenceSummary, Shape], across: list[int]
) -> Iterator[Block]:
    """The list of evidence, then the counts of the first, for the classes numbered in `across`."""
    if not found:
        return
    lines = [[each.title, each.form, f"{each.weight:.2f}", f"{each.bits:.3f}"] for each in found]
    title = "Evidence, by the bits of information that each part alone gives on the class"
    yield Table(["evidence", "read as", "weight", "bits"], lines, "<<>", title)
    lift = "the weighted log of P(class | value) / P(class)"
    what = "P(value | class)" if model.options.plain else lift
    which = f" The {len(across)} largest classes are shown." * (len(across) < len(model.classes))
    yield f"Rows by value and class. In brackets: {what}.{which}"
    for summary, shape in list(found.items())[:_TABLES]:
        header = [summary.title, *(short(model.classes[n]) for n in across)]
        if isinstance(shape, Normal):
            yield Table(header, _normals(model, shape, across), "<>")
        elif isinstance(shape, Lookup):
            yield Table(header, [*_counts(model, shape, across)], "<>")


def _summary(model: Model, shape: Shape, largest: list[int]) -> EvidenceSummary:
    columns = tuple(map(axis_name, shape.axes))
    title = together(tuple(map(short, columns)))
    if isinstance(shape, Votes):
        # The cells are those of the first tree, cut off where its nodes get small.
        forest, is_large = shape.forest, shape.counts.sum(axis=1) >= _TREE_CELL
        is_cell = (forest.roots == 0) & is_large[forest.parents]
        is_cell[forest.parents[is_cell]] = False
        form, bits = "trees", _counted_bits(model, shape.counts[is_cell]) if is_cell.any() else 0.0
    elif isinstance(shape, Lookup):
        title = CROSS.join(map(short, columns)) + display.in_brackets(shape.qualifier)
        noun = "combination" if columns[1:] else "value" if shape.axes[0].edges is None else "bin"
        form, bits = counted(len(shape.slots), noun), _counted_bits(model, shape.counts)
    else:
        form, bits = "a multivariate normal", _counted_bits(model, shape.counts[None])
        bits += _normal_bits(shape, largest) * float(shape.counts.sum()) / model.tally.total
        if isinstance(shape, Normal):
            title, form = short(shape.column), "a normal curve"
    return EvidenceSummary(columns, title, form, float(shape.weight), bits)


def _counted_bits(model: Model, counts: Floats) -> float:
    """The information gain of some cells, and of one more for the rows that are in none of them.

    In a tuned model each row is left out of its cell, so that rare values earn nothing by chance.
    """
    totals, filled = model.tally.weights, counts.sum(axis=0)
    counts = np.vstack([counts, (totals - filled).clip(0)])
    cells, classes = np.nonzero(counts)
    rows, prior = counts[cells, classes], totals[classes] / totals.sum()
    usual = np.where(cells < len(counts) - 1, filled[classes] / filled.sum(), prior)
    own, smoothing = 0 if model.options.plain else rows.clip(0, 1), _SMOOTHINGS[:, None]
    posterior = (rows - own + smoothing * usual) / (counts.sum(axis=1)[cells] - own + smoothing)
    return max(float((np.log2(posterior / prior) @ rows).max() / totals.sum()), 0.0)


def _normal_bits(shape: Normal | Multivariate, largest: list[int]) -> float:
    """The mean KL divergence of P(c | x) from P(c), over points that stand for each class."""
    if isinstance(shape, Normal):
        means, deviations = shape.means[largest], shape.deviations[largest]
        log = shape.replace(weight=1).log_at(np.append(means - deviations, means + deviations))
    else:
        log = shape.replace(weight=1).log_at_points(shape.centres[largest])
    prior = shape.counts / shape.counts.sum()
    lift, rows = lifts(log, prior), np.resize(prior[largest], len(log))
    return max(float((np.exp(lift) * lift) @ prior @ rows / (rows.sum() or 1) / np.log(2)), 0.0)


def _normals(model: Model, shape: Normal, across: list[int]) -> list[list[str]]:
    is_date = shape.column in model.schema.names("date")
    unit, scale = (" in days", 86400) if is_date else ("", 1)
    means = shape.means[across].tolist()
    return [
        ["rows", *map(amount, shape.counts[across])],
        ["mean", *(display.number_name(mean, "date" if is_date else "number") for mean in means)],
        [f"standard deviation{unit}", *(f"{s / scale:.6g}" for s in shape.deviations[across])],
    ]


def _counts(model: Model, shape: Lookup, across: list[int]) -> Iterator[list[str]]:
    size, plain = len(shape.slots), model.options.plain
    if len(shape.axes) == 1 and shape.axes[0].edges is not None:
        # Bins hold about as many rows each, so evenly spaced ones show the whole curve.
        lines = np.linspace(0, size - 1, min(size, _LINES)).round().astype(np.int64)
    else:
        lines = np.sort(np.argsort(-shape.counts.sum(axis=1), kind="stable")[:_LINES])
    evidence = np.exp(shape.log[lines]) if plain else lifts(shape.log[lines], model.prior)
    style, names = ".3f" if plain else "+.2f", line_names(model, shape, lines)
    for values, counts, figures in zip(names, shape.counts[lines], evidence, strict=True):
        yield [CROSS.join(values), *(f"{amount(counts[n])} ({figures[n]:{style}})" for n in across)]
    if size > len(lines):
        yield [f"({size - len(lines):,} more)", *[""] * len(across)]
