"""The recipe for text and counts: which n-grams are counted, and how their evidence is weighted.

docs/methods/text.md has the equations.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log1p

import numpy as np

from naively.base.errors import Message, warn
from naively.base.options import Options
from naively.base.types import Floats, Mask, Offsets, Sparse, sums_by
from naively.model import Family, LeftOut, Model, Plan, Tally, TermTally, Tokenizer, Weighted
from naively.model.multilabel import MultilabelCurves
from naively.model.term_curves import BANDS, STEPS, TermCurves
from naively.model.tokenizer import GROUPS, TOKENIZER_VERSION
from naively.model.vocabulary import rarely_repeats
from naively.model.words import Bag, Textbook, Words, bag_of, term_features, vocabulary_of
from naively.schema.identifiers import are_serial
from naively.training import recipe
from naively.training.recipe import Offer, PairCandidate, Planning, Recipe
from naively.training.sample import Sample
from naively.training.weights import Candidate, Stack, fit_weights

# A vocabulary of this many terms takes from 1 GB with two classes to 3 GB with thousands.
MAX_TERMS = 15_000_000
_PILOT = 16

_NGRAMS, _OPENING, _STEM = 3, 6, 4
_SMOOTHING = 0.5
# Default curves whose fitted weight is under _FULL_WEIGHT are shrunk, and regularised harder.
_FULL_WEIGHT, _MIN_SHRINKAGE, _SHRINKAGE_RIDGE, _SHRINKAGE_SCORES = 0.5, 0.1, 8.0, 2**17
# A fit's time is cubic in its predictors, so past this many, neighbouring slopes share a weight.
_MAX_PREDICTORS = 400
# Bounds on the work of scoring a sample: its terms, and their non-zero counts.
_MAX_TERMS, _MAX_COUNTS = 5_000_000, 50_000_000
_TRIAL_ROWS = 200
_NUMBERED_WORDS = 4
# Counts are binarized only if that gains this much log likelihood, on at most this many rows.
_PRESENCE_GAIN, _PRESENCE_ROWS = 2.0, 3000

# For the text models that keep their textbook form.
TEXTBOOK_MODELS = ("bernoulli", "complement")
_TEXTBOOK_SMOOTHINGS = (0.03, 0.1, 0.3, 1.0)
_TEXTBOOK_WEIGHT = 0.3

# Character n-grams cost several times as much as words do, so a large input gets them only if a
# trial shows that they pay.
_LONGEST = 5
# Pairs of letters say much about a name or a code, and nothing more about a phrase.
_NAME_TOKENS, _SHORTEST_IN_NAMES, _SHORTEST_IN_PHRASES = 3, 2, 3
_PAIR_WINDOW = 10
# By default, rows with more tokens than this get no character n-grams: their words are enough.
_MAX_TOKENS = 40
_MEASURED_ROWS = 200
# Up to this many characters in a column, a trial would cost about as much as it could save.
_FREE_CHARACTERS = 250_000
# A trial counts this many characters, and scores more of those rows when classes are few.
_TRIAL_CHARACTERS, _TRIAL_SCORES, _CHARACTER_TRIAL_ROWS = 1_000_000, 40_000, (500, 2000)
# The share of the log loss that they must remove, and a gain that chance seldom gives.
_MIN_GAIN, _SIGNIFICANT = 0.04, 5.0

# In a multilabel model of more rows, they take three times as long and add almost nothing.
_MULTILABEL_CHARACTER_ROWS = 5000
# Before it is tuned, the terms of a typical row together cost each label this much log odds.
_MULTILABEL_SLOPE, _ROW_COST, _MULTILABEL_RIDGE = 1.8, 5.0, 0.5


class WordRecipe(Recipe):
    def plan(self, planning: Planning) -> Plan:
        sample, options = planning.sample, planning.options
        terms = _plan_words(options, sample)
        return terms + _plan_characters(terms, options, sample)

    def defaults(self, model: Model) -> list[Family]:
        return _defaults(model.options, model.tally.plan)

    def size(self, model: Model) -> int:
        features = term_features(model.tally.plan)
        if model.options.text_model in TEXTBOOK_MODELS:
            return len(features)
        return sum(map(_slope_count, features)) // _tie(features, model.options)

    def most_rows(self, model: Model, sample: Sample) -> int:
        return _most_rows(model.tally, sample)

    def offer(self, model: Model, sample: Sample) -> Offer:
        """A candidate for each text, and one for all the counts."""
        features = term_features(model.tally.plan)
        if model.options.text_model in TEXTBOOK_MODELS:
            return Offer([_weight(feature, model, sample) for feature in features])
        read = dict.fromkeys(feature.columns for feature in features)
        return Offer([_slopes(columns, model, sample) for columns in read])

    def multilabel_plan(self, planning: Planning) -> Plan:
        sample, options = planning.sample, planning.options
        # Binarized, since a term's count is compared with the label's number of rows.
        terms = _plan_words(options.replace(text_model="binarized"), sample)
        if options.char_ngrams or len(sample) <= _MULTILABEL_CHARACTER_ROWS:
            terms += _plan_characters(terms, options, sample)
        return terms

    def multilabel_offer(self, model: Model, unit: float) -> list[PairCandidate]:
        features = term_features(model.tally.plan)
        return [_multilabel_slopes(each, len(features), model.tally, unit) for each in features]

    def may_abstain(self, model: Model) -> bool:
        """False if some text holds names or codes, whose words are new in most rows."""
        terms = Words.among(model.tally.plan)
        words = (f for f in terms if not f.tokenizer.characters)
        worded = {f.column for f in words if not rarely_repeats(model.tally[f])}
        return all(f.column in worded for f in terms if f.tokenizer.characters)


def _plan_words(options: Options, sample: Sample) -> Plan:
    """What to count for the text and counts columns, apart from character n-grams."""
    schema = sample.rows.schema
    texts, model = schema.names("text"), options.text_model
    presence = model not in ("multinomial", "complement")
    tokenizer = _word_tokenizer(options)
    if texts and tokenizer.ngrams > 1 and not (options.ngrams or options.max_terms):
        tokenizer = tokenizer.replace(ngrams=_affordable_ngrams(tokenizer, sample))
    unstemmed = tokenizer.replace(stem=0)
    features: Plan = tuple(
        Words(name, unstemmed if _is_numbered(name, sample) else tokenizer, presence)
        for name in texts
    )
    if schema.names("counts"):
        if model is None:
            presence = _presence_is_better(options, sample)
        features += (bag_of(schema, presence=presence),)
    return tuple(feature for family in _defaults(options, features) for feature in family.plan)


def _defaults(options: Options, plan: Plan) -> list[Family]:
    features = term_features(plan)
    if options.text_model in TEXTBOOK_MODELS:
        return [_textbook(feature, options, options.smoothing_or(1.0)) for feature in features]
    # The words and the characters of a column say much the same, so they share one weight.
    alike = Counter(feature.columns for feature in features)
    return [_linear(f, options, len(features) * alike[f.columns]) for f in features]


def _is_numbered(name: str, sample: Sample) -> bool:
    """Whether a text column holds a few words and a serial number, as in `Web order 1001`.

    It is read by whole words alone, since part of the number tells how the file was sorted.
    """
    return are_serial(sample.rows.texts(name), (), words=_NUMBERED_WORDS)


def _word_tokenizer(options: Options) -> Tokenizer:
    tokenizer = Tokenizer(options.ngrams or 1, options.stop_words, version=TOKENIZER_VERSION)
    if options.text_model in TEXTBOOK_MODELS:
        # They have one weight for all terms, so a harmful group of terms could not be turned off.
        return tokenizer
    phrases = tokenizer.replace(ngrams=options.ngrams or _NGRAMS, punctuation=True, markers=True)
    return phrases.replace(opening=_OPENING, stem=_STEM, unaccented=True)


def _textbook(feature: Words | Bag, options: Options, smoothing: float) -> Weighted:
    return Weighted(Textbook.named(feature, options, smoothing), _TEXTBOOK_WEIGHT)


def _linear(feature: Words | Bag, options: Options, columns: int, unit: float = 1) -> TermCurves:
    # Groups and columns are correlated, like the terms of a row, so they too are scaled by 1/√n.
    line = ((len(feature.groups) * columns) ** -0.5,) * (BANDS * STEPS)
    slopes, smoothing = dict.fromkeys(feature.groups, line), options.smoothing_or(_SMOOTHING * unit)
    return TermCurves(feature, slopes, smoothing, unit, options.min_count or 0)


def _unit(feature: Words | Bag, sample: Sample) -> float:
    """The count that a term has when one row holds it."""
    return float(np.clip(sample.unit * _usual_value(feature, sample), 1e-100, 1e100))


def _usual_value(feature: Words | Bag, sample: Sample) -> float:
    if feature.tokenizer or feature.presence:
        return 1
    values = Sparse.of(sample.rows.bag()).values
    return float(np.median(values[values > 0])) if values.any() else 1


def _tie(features: list[Words | Bag], options: Options) -> int:
    """How many adjacent slopes share a weight: 1, those of a curve, or those of a whole group."""
    # Beside an encoder the terms matter less, and it needs the memory.
    ties, slopes = (STEPS,) if options.encoder else (1, STEPS), sum(map(_slope_count, features))
    return next((tie for tie in ties if slopes // tie <= _MAX_PREDICTORS), BANDS * STEPS)


def _slope_count(feature: Words | Bag) -> int:
    return len(feature.groups) * BANDS * STEPS


def _slopes(columns: tuple[str, ...], model: Model, sample: Sample) -> Candidate:
    """One predictor for every `_tie` steps of the curves that read these columns."""
    options, features = model.options, term_features(model.tally.plan)
    own, tie = [each for each in features if each.columns == columns], _tie(features, options)
    curves = [_linear(each, options, len(features), _unit(each, sample)) for each in own]
    ends = np.cumsum([_slope_count(each) // tie for each in own])
    # A length-normalised sum grows as the square root of the counts' unit, so undo that.
    scale = _usual_value(own[0], sample) ** -0.5
    evidence = np.empty((ends[-1], len(model.classes), len(sample)), np.float32)
    known, defaults, ridges = np.zeros(len(sample), bool), [], []
    for each, part in zip(curves, np.split(evidence, ends), strict=False):
        slots = np.zeros((GROUPS, BANDS * STEPS), np.int32)
        slots[list(each.slopes)] = np.arange(len(part)).repeat(tie).reshape(-1, BANDS * STEPS)
        steps = slots.ravel(), np.full(slots.size, scale)
        known |= each.estimate(model.tally).sum_steps(sample.left_out, *steps, part)
        default = np.ravel(list(each.slopes.values()))[::tie]
        shrinkage = _shrinkage(default, part, model.tally, sample)
        defaults.append(shrinkage * default)
        ridges.append(recipe.ridge_for(len(part), sample) / shrinkage**2)

    def build(weights: Floats) -> Iterator[TermCurves]:
        for each, part in zip(curves, np.split(scale * weights, ends), strict=False):
            slopes = map(tuple, part.repeat(tie).reshape(len(each.slopes), -1).tolist())
            if part.any():
                yield each.replace(slopes=dict(zip(each.slopes, slopes, strict=True)))

    return Candidate(evidence, known, np.concatenate(defaults), np.concatenate(ridges), build)


def _multilabel_slopes(
    feature: Words | Bag, columns: int, tally: Tally, unit: float
) -> PairCandidate:
    """A predictor for each step of the curves, and one for the cost of a term."""
    groups, steps = feature.groups, BANDS * STEPS
    linear = (_MULTILABEL_SLOPE * (len(groups) * columns) ** -0.5,) * steps
    terms = max(float(vocabulary_of(feature, tally).totals[-1]) / tally.total, 1)
    # On very few rows no term can lift a label by that much.
    cost = min(_ROW_COST, log1p(tally.total / unit)) / (columns * terms**0.5)
    untuned = MultilabelCurves(feature, dict.fromkeys(groups, linear), cost, unit)
    evidence = untuned.estimate(tally)

    def read(left: LeftOut, rows: Offsets, labels: Offsets) -> tuple[Floats, Mask]:
        basis, roots = evidence.basis_without(left, rows, labels)
        return np.column_stack([basis.reshape(len(basis), -1), -roots[rows]]), roots > 0

    def build(weights: Floats, factors: dict[str, Floats]) -> Family:
        slopes = map(tuple, weights[:-1].reshape(len(groups), -1).tolist())
        return untuned.replace(
            slopes=dict(zip(groups, slopes, strict=True)),
            cost=float(weights[-1]),
            factors={text: tuple(each.tolist()) for text, each in factors.items()},
        )

    default = np.append(linear * len(groups), cost)
    return PairCandidate(untuned, default, _MULTILABEL_RIDGE, len(groups), steps, read, build)


def _shrinkage(default: Floats, predictors: Stack, tally: Tally, sample: Sample) -> float:
    """A factor below 1 for a weak column, whose many slopes would otherwise fit noise."""
    first = sample.first(max(_SHRINKAGE_SCORES // len(tally.classes), _TRIAL_ROWS))
    untuned = np.tensordot(default.astype(np.float32), predictors, 1)[None, :, : len(first)]
    fit = fit_weights(untuned, first.targets(tally), np.ones(1), np.array([_SHRINKAGE_RIDGE]))
    return float(np.clip(fit.weights[0] / _FULL_WEIGHT, _MIN_SHRINKAGE, 1))


def _weight(feature: Words | Bag, model: Model, sample: Sample) -> Candidate:
    """A single predictor: the textbook evidence, at the smoothing that predicts best."""
    options, tally, unit = model.options, model.tally, _unit(feature, sample)
    smoothings = dict.fromkeys(options.smoothing_or(unit * each) for each in _TEXTBOOK_SMOOTHINGS)
    families = (_textbook(feature, options, smoothing) for smoothing in smoothings)
    choices = (recipe.one_weight(family, tally, sample) for family in families)
    return min(choices, key=lambda choice: _loss(choice.evidence, tally, sample))


def _presence_is_better(options: Options, sample: Sample) -> bool:
    """Binarizing usually helps word counts and harms other amounts, so both are tried."""
    bags = tuple(bag_of(sample.rows.schema, presence=each) for each in (False, True))
    tally = sample.counted(bags)
    first = sample.first(min(_PRESENCE_ROWS, _most_rows(tally, sample)))
    counted, binarized = (
        _loss(_untuned_evidence(bag, options, tally, first), tally, first) for bag in bags
    )
    return binarized < counted - _PRESENCE_GAIN


def _untuned_evidence(
    feature: Words | Bag, options: Options, tally: Tally, sample: Sample
) -> Stack:
    """The sample's leave-one-out evidence under the default curves, as one predictor."""
    curves = _linear(feature, options, 1, _unit(feature, sample))
    scale = _usual_value(feature, sample) ** -0.5
    return recipe.one_predictor(curves.times(scale), tally, sample)[0]


def _loss(predictors: Stack, tally: Tally, sample: Sample) -> float:
    """The log loss of the labels from these predictors alone, at their best weights."""
    size = len(predictors)
    default, ridge = np.full(size, max(size, 1) ** -0.5), recipe.ridge_for(size, sample)
    log = fit_weights(predictors, sample.targets(tally), default, ridge).log
    return -float(sample.scaled_weights @ log[sample.labels, np.arange(len(sample))])


def _most_rows(tally: Tally, sample: Sample) -> int:
    """How many of the sample's rows can be scored in a few seconds, going by the first of them."""
    first, terms, counts = sample.first(_TRIAL_ROWS), 0, 0
    for feature in term_features(tally.plan):
        vocabulary = vocabulary_of(feature, tally)
        met = vocabulary.read(first.rows).indices
        distinct, repeats = np.unique(met, return_counts=True)
        terms += len(met)
        counts += int(np.diff(vocabulary.counts.rows(distinct).offsets) @ repeats)
    load = max(terms / _MAX_TERMS, counts / _MAX_COUNTS)
    return max(int(len(first) / load), len(first)) if load else len(sample)


def _plan_characters(terms: Plan, options: Options, sample: Sample) -> Plan:
    """A feature of character n-grams for each feature of words in `terms` that should have one."""
    asked, chosen = options.char_ngrams, []
    for words in Words.among(terms) if _are_allowed(options) else ():
        characters, tokens, size = _characters_of(words, options, sample)
        if not asked and (tokens > _MAX_TOKENS or _is_numbered(words.column, sample)):
            continue
        if asked or size * len(sample) <= _FREE_CHARACTERS:
            chosen.append(characters)
            continue
        trial = sample.first(int(_TRIAL_CHARACTERS / size))
        before, after = _losses([words, characters], options, trial)
        if before - after >= _MIN_GAIN * before:
            chosen += _affordable(characters, trial)
    return tuple(chosen)


def gain(sample: Sample, options: Options) -> float:
    """The share of the prior's log loss that the characters of the one text column remove.

    It is 0 if chance could explain it, or if the options rule characters out.
    """
    if not _are_allowed(options):
        return 0
    (name,) = sample.rows.schema.names("text")
    words = Words(name, _word_tokenizer(options), presence=True)
    characters, _, size = _characters_of(words, options, sample)
    trial = sample.first(int(_TRIAL_CHARACTERS / max(size, 1)))
    before, after = _losses([characters], options, trial)
    return 1 - after / before if before - after >= _SIGNIFICANT else 0


def _are_allowed(options: Options) -> bool:
    if options.char_ngrams is not None:
        return options.char_ngrams > 0
    # A second vocabulary would defeat `max_terms`, and a textbook model counts only what is asked.
    return not options.max_terms and options.text_model not in TEXTBOOK_MODELS


def _characters_of(words: Words, options: Options, sample: Sample) -> tuple[Words, float, float]:
    """The feature of a column's character n-grams, and its mean tokens and characters in a row."""
    rows, splitter = sample.first(_MEASURED_ROWS).rows, words.tokenizer.words_only()
    tokens = size = 0
    for row in range(rows.size):
        split = splitter.terms(rows.cell(words.column, row))
        tokens, size = tokens + len(split), size + sum(map(len, split))
        if tokens > _MAX_TOKENS * rows.size:
            break
    longest, is_name = options.char_ngrams or _LONGEST, tokens <= _NAME_TOKENS * rows.size
    shortest = min(_SHORTEST_IN_NAMES if is_name else _SHORTEST_IN_PHRASES, longest)
    tokenizer = splitter.replace(characters=longest, min_characters=shortest)
    if not is_name and (stem := words.tokenizer.stem):
        tokenizer = tokenizer.replace(stem=stem, pair_window=_PAIR_WINDOW)
    return words.replace(tokenizer=tokenizer), tokens / rows.size, size / rows.size


def _losses(features: list[Words], options: Options, sample: Sample) -> tuple[float, float]:
    """The leave-one-out log loss of some of the rows, without the last feature and with it."""
    tally = sample.counted(tuple(features))
    rows = np.clip(_TRIAL_SCORES // len(sample.classes), *_CHARACTER_TRIAL_ROWS)
    scored = sample.first(int(rows))
    every = np.vstack([_untuned_evidence(f, options, tally, scored) for f in features])
    return _loss(every[:-1], tally, scored), _loss(every, tally, scored)


def _affordable(characters: Words, sample: Sample) -> list[Words]:
    """The feature without the pairs, and then the lengths, that would give it too many terms."""
    tokenizer = characters.tokenizer
    terms = _expected_terms(tokenizer, sample, characters.columns)
    if terms.sum() <= MAX_TERMS:
        return [characters]
    longest = int(np.count_nonzero(terms[: tokenizer.characters].cumsum() <= MAX_TERMS))
    shortened = characters.replace(tokenizer=tokenizer.replace(characters=longest, pair_window=0))
    return [shortened] if longest >= tokenizer.min_characters else []


def _affordable_ngrams(tokenizer: Tokenizer, sample: Sample) -> int:
    """The tokenizer's `ngrams`, or fewer with a warning if the input would have too many terms."""
    # A small pilot sample overestimates, so it can clear most inputs at little cost.
    pilot, columns = sample.first(len(sample) // _PILOT), sample.rows.schema.names("text")
    if _expected_terms(tokenizer, pilot, columns).sum() <= MAX_TERMS:
        return tokenizer.ngrams
    terms, longest = _expected_terms(tokenizer, sample, columns), tokenizer.ngrams
    while longest > 1 and terms.sum() - terms[longest : tokenizer.ngrams].sum() > MAX_TERMS:
        longest -= 1
    if longest < tokenizer.ngrams:
        fix = (
            "To keep the commonest runs instead, which is often more accurate, pass {max_terms}. "
            "To keep all, pass {ngrams}."
        )
        warn(
            f"Runs of up to {tokenizer.ngrams} words would come to about "
            f"{terms.sum() / 1e6:,.0f} million terms, so to bound memory the model counts "
            f"{'single words' if longest == 1 else f'runs of up to {longest}'}.",
            Message(fix, max_terms=2_000_000, ngrams=tokenizer.ngrams),
        )
    return longest


def _expected_terms(tokenizer: Tokenizer, sample: Sample, columns: Sequence[str]) -> Floats:
    """How many terms of each group these columns of the whole input have, by Heaps' law.

    Terms grow as rows ** β, where β is the share of them that only one row has.
    """
    # The sample is the smallest hashes, so its last one tells what share of the rows it is.
    growth = max((1 - 1 / len(sample)) * 2.0**64 / (float(sample.hashes[-1]) + 1), 1)
    expected = np.zeros(GROUPS)
    for name in columns:
        tally = TermTally.of(tokenizer, sample.rows.texts(name))
        groups = tally.groups()
        terms = np.bincount(groups, minlength=GROUPS)
        lone = sums_by(groups, (tally.key_totals() == 1).astype(float), GROUPS)
        expected += terms * growth ** (lone / terms.clip(1))
    return expected
