"""What `show` and the report say drives a model: its strongest columns, values and words."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from naively.answer.display import as_written, is_words
from naively.assess.profiles import laid_out, profiles
from naively.base.options import Label
from naively.base.types import Floats, Ids, Offsets, runs
from naively.io.batch import Batch
from naively.model.model import Model
from naively.model.shapes import Lexicon
from naively.model.tokenizer import DERIVED_GROUPS, MARKERS
from naively.model.vectors import Embedding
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
