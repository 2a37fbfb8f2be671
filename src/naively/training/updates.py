"""Changing a trained model. Each change is fully validated before any count changes.

An `Update` changes the tally in place, so the model that it was made for is consumed.
"""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import TypeAlias

import numpy as np

from naively.base.errors import Either, Message, NaivelyError, Option, fold, warn
from naively.io.memory import are_mail_columns
from naively.model import Categories, Classes, Model, Tally
from naively.model.familiarity import check_update
from naively.model.history import MANY_REPEATS, SCORED, HeldRows, accuracy_of, digests_of, row_keys
from naively.model.model import prior_weights
from naively.schema import Rows, Schema
from naively.schema.coding import in_layout
from naively.training import monitoring, tuner
from naively.training.class_names import outweighs_names
from naively.training.data import Counting, Data
from naively.training.grouping import Groups
from naively.training.kinds import extended, late_columns
from naively.training.pipeline import warn_of_twins, warn_of_untuned
from naively.training.sample import Sample, is_brief
from naively.training.self_training import retuned

# Options that change the counts. The others only change how counts are read.
_COUNTING_OPTIONS = ("plain", "text_model", "ngrams", "char_ngrams", "stop_words")
# Tuning on under half of a model's rows is a fair sample only if they are at least this many.
_FAIR_SAMPLE = 1000
# A batch is a repeat if the model holds nearly all of it. One that is half held can be refused too,
# unless its rows are brief, and so recur by chance.
_NEARLY_ALL, _HALF = 0.9, 0.5

Names: TypeAlias = Sequence[str]
# A checked change. Calling it changes the counts, and gives the model that has them.
Update: TypeAlias = Callable[[], Model]


def to_learn(model: Model, data: Data, schema: Schema, files: Names, again: bool | None) -> Update:
    """Count and score rows whose label and weight `schema` names.

    The model gains any column that has its first values in these rows. If a tuned one holds them
    already, `again` says whether to accept that or to refuse it. None accepts it with a warning.
    """
    model.require_whole("learn")
    head, used = data.head(), set(schema.used)
    may_grow = schema.streamed or any(column.is_awaited for column in schema.columns)
    if may_grow and head and head.size and (late := late_columns(schema, head)):
        schema = schema.with_columns(late)
        model = extended(model, schema, head)
    wider, counted = Counting.more(model, data, schema)
    more = counted.tally
    if wider != schema:
        # A number or a date keeps its own format, whatever these rows were read as.
        columns = [
            new if new.kind == "category" else own.replace(strays=new.strays)
            for own, new in zip(model.schema.columns, wider.columns, strict=True)
        ]
        model = model.replace(schema=model.schema.with_columns(columns))
    check_update(model, first := Rows(wider, head) if head else None, more, set(schema.used) - used)
    if not more.classes:
        return lambda: model
    repeated = _repeated(model, more, first)
    if repeated >= MANY_REPEATS and model.tally.held and not again:
        part = f"about {repeated:.0%} of " if repeated < 1 else ""
        cause = f"The model has already learned {part}{data.name}"
        if again is not None and repeated >= _HALF:
            fix = Message("To count it twice, pass {again}.", again=True)
            raise NaivelyError(f"{cause}. Nothing was changed.", fix)
        fix = Message("If that is meant, pass {again}.", again=True)
        warn(f"{cause}, and now counts it twice.", fix)
    sample = counted.to_score() if repeated < 1 else None
    rows = monitoring.scored(model, sample, more) if sample else np.empty(0, SCORED)
    share = more.total / (more.total + model.tally.total)
    history = monitoring.observed(model, model.history, rows, share * (1 - repeated))
    history = monitoring.unmeasured(history, share * repeated)
    history = history.after("learn", more.total, files, accuracy_of(rows))
    history = history.with_digests(digests_of(more.held))
    return partial(_add, model.replace(history=history), more, sample)


def _repeated(model: Model, more: Tally, first: Rows | None = None) -> float:
    """The share of these rows that are clearly repeats. No match of mail is taken for chance."""
    is_known = not set(digests_of(more.held)).isdisjoint(model.history.digests)
    if is_known or not (held := model.tally.held) or not more.held:
        return is_known
    is_mail = are_mail_columns(model.schema.by_name) and held.weights_of(more.held.keys).any()
    share = held.repeated(more.held)
    if share >= _NEARLY_ALL or (is_mail and not held.lacks(more.held).any()):
        return 1
    return 0 if share and first and is_brief(first) else share


def to_forget(model: Model, data: Data, schema: Schema, files: Names) -> Update:
    """Count rows to forget, whose label and weight `schema` names."""
    model.require_whole("forget")
    if model.tally.pruned:
        raise NaivelyError(
            Message("This model cannot forget, because {max_terms} has thrown some counts away."),
            "Train it again without those rows.",
        )
    plan, hashed = model.tally.plan, bool(model.tally.held or model.held_out)
    gone = Counting(schema, plan, None, hashed, are_learned=True).of(data).tally
    if not gone.classes:
        return lambda: model
    keys, share = (gone.held or HeldRows()).keys, gone.total / model.tally.total
    history = monitoring.after_forgetting(model.history, keys, share)
    history = history.after("forget", gone.total, files)
    # Reading `held_out` computes any deferred scores before the counts change. The quantiles and
    # the stray words are dropped, since they are values of rows that may now be forgotten.
    scores = model.held_out and model.held_out.replace(quantiles={})
    tolerant = (c for c in model.schema.columns if c.strays)
    schema = model.schema.with_columns(c.replace(strays=("?",)) for c in tolerant)
    return partial(_subtract, model.replace(schema=schema, scores=scores, history=history), gone)


def _add(model: Model, more: Tally, sample: Sample | None = None) -> Model:
    """The model with more counts. A `sample` of their rows gives offsets to new classes."""
    tally, options = model.tally, model.options
    classes = tally.classes.including(more.classes)
    if classes is not tally.classes:
        try:
            prior_weights(options.prior, classes, tally.weights)
        except NaivelyError as error:
            fix = Message(
                "A model keeps its prior, so train it again, with these rows too. One trained "
                "without {prior} can learn any class, and take a prior to predict."
            )
            raise NaivelyError(error.cause, fix) from None
        arrivals = {text.casefold() for text in more.classes.texts}
        warn_of_twins(Classes(c for c in classes if str(c).casefold() in arrivals))
        warn_of_untuned(model.tuning, compress(more.classes, tally.classes.find(more.classes) < 0))
    learned = model.tuning.learned + more.total
    tally.add(more)
    if options.max_terms:
        # Pruning to 90% of the cap spares the next small updates a pass over the vocabulary.
        tally.prune(options.max_terms - options.max_terms // 10, above=options.max_terms)
    model = model.with_tuning(learned=learned)
    return monitoring.with_new_offsets(model, sample) if sample and model.tuning.fitted else model


def _subtract(model: Model, gone: Tally) -> Model:
    weight, tally = gone.total, model.tally
    try:
        staying = tally.classes_without(gone)
    except NaivelyError:
        if not model.tuning.guesses:
            raise
        # A class may keep guessed counts and no rows, so retry without them. Other errors recur.
        model = _subtract(model.without_guesses, gone.without_guesses())
        cause = "Some rows without labels were guessed to be of a class that is now gone"
        warn(f"{cause}, so all guesses were dropped.", Message("Train again with {unlabelled}."))
        return model
    prior_weights(model.options.prior, staying, tally.weights)
    tally.subtract(gone, staying)
    return model.with_tuning(forgotten=model.tuning.forgotten + weight)


def merge(models: Sequence[Model], names: Names, files: Names) -> Model:
    """The sum of models with one plan, under the first one's tuning. None of them changes."""
    first = models[0]
    for model, name in zip(models, names, strict=True):
        model.require_whole("be merged")
        if difference := _difference(first, model):
            raise NaivelyError(
                Message("{} and {} cannot be merged: {}.", names[0], name, difference),
                Message("Train one with {like} set to the other."),
            )
    # A model trained with `like` has no scores, but it has the tuning of one that does.
    alike = (m for m in models if m.tuning.estimators == first.tuning.estimators)
    measured = next((m for m in alike if m.tuning.fitted and m.held_out), first)
    total = first.replace(scores=measured.held_out, tally=copy.deepcopy(first.tally))
    history = measured.history
    for model in models[1:]:
        if not model.tally.held or _hashing(model) != _hashing(first):
            total.tally.held = None
        other = (first if model is measured else model).history
        unscored = max(_repeated(total, model.tally), other.is_stale, other.unchecked > 0)
        total = _add(total, copy.deepcopy(model.tally))
        history = monitoring.unmeasured(history, unscored * model.tally.total / total.tally.total)
        history = history.accepting(other.scored).with_digests(other.digests)
    history = history.after("merge", total.tally.total - first.tally.total, files)
    guessed = sum(model.tuning.guessed_rows for model in models)
    named = sum((Counter(model.tuning.names) for model in models), Counter[str]())
    tuning = total.tuning.with_guessed_rows(guessed).replace(names=dict(named))
    return total.replace(schema=_without_false_layouts(total), tuning=tuning, history=history)


def _without_false_layouts(model: Model) -> Schema:
    """A merged schema, without the layouts that would rewrite a value that was counted."""
    schema = model.schema
    for feature in Categories.among(model.tally.plan):
        column = schema.by_name[feature.column]
        layout = column.kind == "category" and column.layout
        if layout and any(in_layout(v, layout) != v for v in model.tally[feature].terms()):
            schema = schema.with_columns([column.replace(layout=None)])
    return schema


def _hashing(model: Model) -> set[tuple[str, bool, bool]]:
    """What two models of one plan must share, to give a row the same hash."""
    read = (column for column in model.schema.columns if column.kind != "ignore")
    return {(fold(column.name), column.late, bool(column.words)) for column in read}


def retune(model: Model, data: Data, schema: Schema, files: Names) -> Model:
    """Fit the tuning again, to rows that the model has learned. A plain model only scores them."""
    model.require_whole("be tuned")
    tally, guesses, model = model.tally, model.tuning.guesses, model.without_guesses
    # Where terms were pruned, only the classes can be checked.
    plan = () if model.tally.pruned else model.tally.plan
    counting = Counting(schema, plan, None, bool(tally.held), are_learned=True)
    counted, sample = counting.with_sample(data, model.classes)
    given, names = counted.tally, model.tuning.names
    if reason := model.tally.shortfall(given):
        fix = Message("Learn them first, with {}.", Either("partial_fit", "`naively learn`"))
        raise NaivelyError(f"Tuning takes rows that the model has learned, but {reason}.", fix)
    share = given.total / model.total_rows
    if share < 0.5 and counted.rows < _FAIR_SAMPLE:
        warn(
            f"{data.name} holds only {share:.1%} of what the model has learned, so the tuning and "
            "the leave-one-out scores now rest on few rows.",
            "Tune again on all of them.",
        )
    if not model.options.plain and (not names or model.tuning.fitted or outweighs_names(sample)):
        measure = tuner.tune
    else:
        subject = Message("With {plain}, tuning", plain=True)
        model.target.require_one_label(subject, "To measure it, run test or evaluate.")
        measure = tuner.score_leave_one_out
        model = model.with_tuning(learned=0, forgotten=0)
    model = model.replace(scores=None)
    if model.tally.held and given.held:
        sample = _as_counted(sample, given.held, model.tally.held)
    model = Groups.among(sample, model.options).measured(measure, model)
    history = model.history.without_scores().after("tune", given.total, files)
    model = model.with_tuning(names=names).replace(history=history)
    return retuned(model.replace(tally=tally), guesses, sample) if guesses else model


def _as_counted(sample: Sample, given: HeldRows, held: HeldRows) -> Sample:
    """The sample with the weights that the model holds, so that a row is left out whole."""
    if is_brief(sample.rows) and not given.weights_of(held.keys).all():
        # The data is only a part of the model, whose other rows repeat these by chance.
        return sample
    keys = row_keys(sample.label_sets)
    ours, theirs = given.weights_of(keys), held.weights_of(keys)
    times = np.divide(theirs, ours, out=np.ones(len(keys)), where=ours * theirs > 0)
    total = sample.total * float(np.average(times, weights=sample.weights))
    return sample.replace(weights=sample.weights * times, total=total)


def _difference(one: Model, other: Model) -> str | Message | None:
    """Why two models' counts do not add, if they do not."""
    if type(one.target) is not type(other.target):
        return "only one of them gives a row several labels"
    if difference := one.schema.difference(other.schema):
        return difference
    if bool(one.tuning.guesses) != bool(other.tuning.guesses):
        return Message("only one of them learned from {unlabelled} rows")
    if unshared := set(one.tally.plan) ^ set(other.tally.plan):
        for name in _COUNTING_OPTIONS:
            ours, theirs = getattr(one.options, name), getattr(other.options, name)
            if ours != theirs:
                shown = "" if name == "stop_words" else f" ({ours!r} and {theirs!r})"
                return Message("they differ in {}{}", Option(name), shown)
        return f"their plans differ in how they count {min(f.name for f in unshared)!r}"
    if one.options.plain != other.options.plain:
        return "one is plain and the other is tuned"
    return None
