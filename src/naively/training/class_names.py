"""Training from the names of the classes. Each name is counted as a row, and self-training follows.

docs/methods/few-labels.md has the method.
"""

import math
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from naively.base.errors import Message, NaivelyError, shown
from naively.base.options import Label
from naively.base.types import Floats, Mask, fixed_point, sums_by
from naively.io.batch import Batch
from naively.model import Classes, Family, Model, Plan, Tally, Tuning, Weighted
from naively.model.counts import sum_rows
from naively.model.term_curves import TermCurves
from naively.model.tokenizer import STEM_GROUP
from naively.model.vectors import Embedding
from naively.model.words import Words, vocabulary_of
from naively.schema import Labelled, Rows, Schema
from naively.schema.coding import canonical
from naively.training import self_training, tuner
from naively.training.data import Counting, Data, Folded, Job, Merge, Task, sampler_of
from naively.training.grouping import Groups
from naively.training.recipe import Planning
from naively.training.sample import Sample, Sampler
from naively.training.self_training import directions, draw_pool, has_no_label, joined

# In the prior a name weighs this many rows on average, so that the first labels do not swing it.
_PRIOR_ROWS = 5.0
# Tuning needs this many labelled rows, and this many for each class on average.
_ROWS_TO_TUNE, _CLASS_ROWS_TO_TUNE = 100, 4
_PLANNING_ROWS = 200
# The log odds of one unit of TF-IDF cosine, and the ridge of untuned vectors, in rows.
_TF_IDF_WEIGHT, _RIDGE = 5.0, 1e4
# A cosine below this share of the 90th percentile is taken for a chance overlap of characters.
_MIN_COSINE_SHARE = 0.15
# Scales down an encoder's evidence, which is overconfident when fitted to its own guesses.
_VECTOR_SCALE = 0.6
# Between words: a separator, or a change of case.
_WORD_BREAK = re.compile(r"[_./:|-]|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# In a file of names: a comment or a bullet, and what shows that the file has another format.
_NOT_A_NAME = re.compile(r"^[ \t]*(?:#+ .*|[-*•] )", re.MULTILINE)
_HAS_FIELDS = re.compile(r'[,;\t"{}]|^[\[\]]$')


def described(classes: Any) -> dict[Label, str]:
    """Each class with its describing words, from a list, a mapping or the path of a file."""
    if isinstance(classes, str | os.PathLike):
        fix = "Give a UTF-8 file with a class on each line, as `billing` or `billing: refund`."
        try:
            lines = _NOT_A_NAME.sub("", Path(classes).read_text("utf-8-sig")).splitlines()
        except (OSError, UnicodeError) as error:
            cause = Message("{classes} is {}, which is no readable file.", shown(str(classes)))
            raise NaivelyError(cause, fix) from error
        pairs: list[Any] = [line.partition(":")[::2] for line in lines if line.strip()]
        if pairs and all(_HAS_FIELDS.search(name.strip()) for name, _ in pairs):
            raise NaivelyError(Message("{classes} is a table, a list on one line, or JSON."), fix)
    elif isinstance(classes, Mapping):
        pairs = [*classes.items()]
    else:
        pairs = [(name, "") for name in classes] if isinstance(classes, Iterable) else []
    found: dict[str, tuple[Label, str]] = {}
    for name, words in pairs:
        name = name.item() if isinstance(name, np.generic) else name
        text = canonical(name) if isinstance(name, Label) else ""
        if not text or text in found:
            problem = "twice" if text else "as a class"
            cause = Message("{classes} has {:.60} {}.", repr(name), problem)
            raise NaivelyError(cause, "Give each class one name.")
        words = " ".join(map(str, words)) if isinstance(words, list | tuple | set) else words
        found[text] = name.strip() if isinstance(name, str) else name, str(words or "").strip()
    if not found:
        raise NaivelyError(Message("{classes} names no class."), "Give a name for each.")
    return dict(found.values())


def train_from_names(data: Data, schema: Schema, task: Task) -> Model:
    """The rows of `data` that have a label are counted as usual, and the others are guessed."""
    names, options = task.classes, task.options
    labelled, most = _LabelledRows(data, schema), self_training.pool_size(len(names))
    pool = data.fold(partial(draw_pool, schema, most=most), partial(joined, most=most))
    sampler = labelled.fold(partial(sampler_of, schema), Sampler.merge)
    classes = (some.classes if (some := sampler.sample()) else Classes()).including(names)
    groups = some and Groups.among(sampler.sample(classes) or some, options)
    if groups and task.complete and outweighs_names(groups.sample):
        plan = tuner.plan(groups.distinct, options)
    else:
        plan = _plan(Rows(schema, pool.batch) if pool.total or not some else some.rows, task)
    tally = Counting(schema, plan, options.max_terms, hashed=True).of(labelled).tally
    name_rows, by_names = _as_rows(names, classes, schema), Tally(plan)
    for each in tally, by_names:
        each.admit(classes)
        each.count(name_rows)
    model = Model(schema, options, tally, Tuning(estimators=()))
    families = _defaults(model)
    if task.unlabelled:
        pool = joined(pool, self_training.pool_of(model, task.unlabelled(model)), most)
    rows = Rows(schema, pool.batch)
    alone = self_training.summed_evidence(families if pool.total else (), by_names, rows)
    prior = _prior_rows(*alone)[name_rows.labels]
    tally.rows.count(0 * name_rows.labels, name_rows.labels, prior - 1)
    model = model.replace(tuning=Tuning(estimators=families))
    if groups and task.complete:
        measure = tuner.tune if outweighs_names(groups.sample) else tuner.score_leave_one_out
        model = groups.measured(measure, model)
    weights = dict(zip(map(canonical, names), prior.tolist(), strict=True))
    model = model.with_tuning(names=weights)
    if not (pool.total and task.complete):
        return model
    if groups and model.tuning.fitted:
        return self_training.self_trained(model, groups.sample, pool)
    first = alone if options.encoder else _name_similarity(by_names, rows)
    # The untuned evidence of words is too strong for few classes, and too weak for many.
    scale = _VECTOR_SCALE if options.encoder else math.sqrt(math.log(len(classes) + 1) / 2)
    return self_training.with_guesses(model, rows, 1, scale, first)


def outweighs_names(sample: Sample) -> bool:
    """Whether the labels are enough to choose better weights than those for names."""
    return len(sample) >= max(_ROWS_TO_TUNE, _CLASS_ROWS_TO_TUNE * len(sample.classes))


def _as_rows(names: Mapping[Label, str], classes: Classes, schema: Schema) -> Labelled:
    """A row for each class, with its name as words, and its description, in every text column."""
    split = (_WORD_BREAK.sub(" ", str(name)).lower() + " " + names[name] for name in names)
    texts = [" ".join(text.split()) for text in split]
    batch = Batch(dict.fromkeys(schema.names("text"), texts), len(texts), ragged=True)
    return Labelled(Rows(schema, batch), classes.find(names), None, classes.labels)


def _plan(rows: Rows, task: Task) -> Plan:
    """What to count for rows like these, by the recipes that need no labels."""
    size, sampler = min(rows.size, _PLANNING_ROWS), Sampler(rows.schema)
    some = Rows(rows.schema, rows.batch.slice(0, size))
    sampler.add(Labelled(some, np.zeros(size, np.int32), None, ["any"]))
    sample = sampler.sample()
    assert sample is not None, "the data has rows"
    recipes = (recipe.plan for recipe in tuner.RECIPES if not recipe.searched)
    return Planning(sample, task.options).by(recipes)


def _defaults(model: Model) -> tuple[Family, ...]:
    """The untuned families that read text, without the phrases, which names seldom match."""
    families: list[Family] = []
    for family in (each for recipe in tuner.RECIPES for each in recipe.defaults(model)):
        if isinstance(family, TermCurves) and isinstance(words := family.feature, Words):
            groups = words.groups if words.tokenizer.characters else (0, STEM_GROUP)
            kept = {group: each for group, each in family.slopes.items() if group in groups}
            gain = (len(family.slopes) / len(kept)) ** 0.5
            families.append(family.replace(slopes=kept).times(gain))
        elif isinstance(family, Weighted) and isinstance(family.feature, Embedding):
            inner: Any = family.inner
            families.append(Weighted(inner.replace(ridge=_RIDGE), family.weight))
    return tuple(families)


def _prior_rows(log: Floats, known: Mask) -> Floats:
    """What each name weighs in the prior, given the rows' evidence from the names alone.

    Self-training tends to balance the classes, so a name that wins more rows gets a larger prior.
    With many classes this is damped: wins then reflect the name's wording more than the class size.
    """
    is_best = log[known] == log[known].max(axis=1, keepdims=True)
    wins = _PRIOR_ROWS + (is_best / is_best.sum(axis=1, keepdims=True)).sum(axis=0)
    shares = wins ** min(self_training.FEW_CLASSES / len(wins), 1)
    return fixed_point(1 + (_PRIOR_ROWS - 1) * shares / shares.mean())


def _name_similarity(names: Tally, rows: Rows) -> tuple[Floats, Mask]:
    """The rows' evidence from the terms of the names, and which rows have any."""
    # The names are too few to estimate IDF from, so it comes from the rows.
    cosines = np.mean([_tf_idf(f, names, rows) for f in Words.among(names.plan)], axis=0)
    best = cosines.max(axis=1)
    strong = np.quantile(best[best > 0], 0.9) if best.any() else 0
    return _TF_IDF_WEIGHT * cosines, best > _MIN_COSINE_SHARE * strong


def _tf_idf(feature: Words, names: Tally, rows: Rows) -> Floats:
    """The cosine of each row with each name, over the terms of the names."""
    matrix = vocabulary_of(feature, names).read(rows)
    frequencies = np.bincount(matrix.indices, minlength=matrix.width)
    idf = np.log((rows.size + 1) / (frequencies + 0.5)) * (frequencies > 0)
    matrix = matrix.replace(values=matrix.values * idf[matrix.indices])
    lengths = np.sqrt(sums_by(matrix.row_of_entries(), matrix.values**2, rows.size))
    by_term = directions(names[feature].dense().T * idf).T.copy()
    cosines: Floats = sum_rows(matrix, by_term) / lengths.clip(1e-300)[:, None]
    return cosines


class _LabelledRows:
    """The data without the rows that have no label."""

    def __init__(self, data: Data, schema: Schema) -> None:
        self._data, self._schema = data, schema
        self.name, self.repeatable, self.head = data.name, data.repeatable, data.head

    def fold(self, job: Job[Folded], merge: Merge[Folded]) -> Folded:
        return self._data.fold(partial(_on_labelled, job, self._schema), merge)


def _on_labelled(job: Job[Folded], schema: Schema, batches: Iterable[Batch]) -> Folded:
    kept = (batch.take(np.flatnonzero(~has_no_label(schema, batch))) for batch in batches)
    return job(batch for batch in kept if batch.size)
