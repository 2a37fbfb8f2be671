"""Training a new model: infer the columns' kinds, plan, count, tune."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from naively.base.errors import Message, NaivelyError, Option, listed, warn
from naively.base.options import Kind, Label, Options
from naively.io.batch import Batch, Source
from naively.model import Classes, Model, Tuning, target_of
from naively.model.history import TUNE, History, LeaveOneOutScores, digests_of
from naively.model.model import Unscored, check_named, prior_weights
from naively.schema import Schema
from naively.schema.inference import check_some_column, warn_of_doubts
from naively.schema.labels import near_twins, total_among
from naively.training import class_names, self_training, tuner
from naively.training.data import Counting, Data, Local, Task, fits_head, sampler_of, spooled
from naively.training.grouping import Groups
from naively.training.kinds import formats_of, schema_like, with_settled_kinds
from naively.training.monitoring import observed, scored

_MAX_LEAVE_ONE_OUT_WORK = 2**26  # bytes of input × classes
_NAMED = 5


def train_locally(source: Source, task: Task) -> Model:
    """Train on this machine. Input that cannot be reread is spooled if it must be."""
    if task.options.plain or task.like:
        return train(Local(source), task)
    with spooled(source) as repeatable:
        return train(Local(repeatable), task)


def train(data: Data, task: Task) -> Model:
    if task.like and task.guessing:
        cause = Message("{} would change the tuning that {like} is to keep.", task.guessing)
        raise NaivelyError(cause, "Leave one of them out.")
    if task.like:
        model = _train_like(data, task, task.like)
    else:
        model = with_settled_kinds(data, task, partial(_train_afresh, task))
        if task.complete:
            check_some_column(model.schema, data.name)
        warn_of_doubts(model.schema)
    _check_classes(model, task)
    _warn_of_odd_classes(model)
    if len(model.classes) == 1 and task.complete and not task.like:
        warn(
            f"Every row has the class {model.classes[0]!r}, so the model can give no other answer.",
            "Add rows of the other classes, or check that the right column is the label.",
        )
    history = model.history.after("train", model.total_rows, task.files)
    return model.replace(history=history.with_digests(digests_of(model.tally.held)))


def warn_of_twins(classes: Classes) -> None:
    for one, other in near_twins(list(classes)):
        warn(
            f"The labels {one!r} and {other!r} are kept as two classes.",
            "If they are one, spell them alike.",
        )


def warn_of_untuned(tuning: Tuning, arrivals: Iterable[Label]) -> None:
    """Warn if a tuned model gains classes that its weights and offsets were not fitted to."""
    if tuning.fitted and (new := [c for c in Classes(arrivals).texts if c not in tuning.offsets]):
        which = f"{'classes' if new[1:] else 'class'} {listed(new, _NAMED)}"
        fix = "A new class can be far less accurate until you run {} on all the rows learned."
        warn(f"The model was tuned without the {which}, so tune is due.", Message(fix, TUNE))


def check_named_classes(options: Options, classes: Classes) -> None:
    """Refuse a `tie` or a `prior` that names a class which does not exist."""
    check_named(Option("tie"), [] if options.tie is None else [options.tie], classes)
    if not isinstance(options.prior, str):
        check_named(Option("prior"), (label for label, _ in options.prior), classes)


def check_like(like: Model, options: Options, given: Collection[str]) -> None:
    """Refuse a model that cannot be the `like` of a task with these `given` options."""
    like.require_whole("lend its plan to another")
    for name in sorted(given):
        if name == "missing" or (name == "columns" and formats_of(options)):
            continue
        if getattr(options, name) != getattr(like.options, name):
            cause = "{} cannot be set together with {like}, whose model decides it."
            raise NaivelyError(Message(cause, Option(name)), "Leave one of them out.")


def _train_afresh(task: Task, data: Data, schema: Schema, head: Batch) -> Model:
    _check_options(schema, task.options)
    if task.guessing:
        kinds: list[Kind] = ["text"] if task.classes else ["text", "counts"]
        self_training.check_self_training(task.guessing, schema, task.options, *kinds)
    target_of(schema).check_options(task.options)
    if task.classes:
        return class_names.train_from_names(data, schema, task)
    if task.options.plain:
        return _train_plain(data, schema, task, head)
    return _train_tuned(data, schema, task)


def _train_plain(data: Data, schema: Schema, task: Task, head: Batch) -> Model:
    tuning = Tuning(estimators=tuple(target_of(schema).textbook(schema, task.options)))
    plan = tuple(feature for family in tuning.estimators for feature in family.plan)
    counted = Counting(schema, plan, task.options.max_terms).of(data)
    model = Model(schema, task.options, counted.tally, tuning)
    # A plain fit is one pass, so only input that is small enough to hold gets leave-one-out scores.
    is_held = counted.rows == head.size and fits_head(head.size, head.nbytes)
    is_quick = head.nbytes * len(model.classes) <= _MAX_LEAVE_ONE_OUT_WORK
    if task.complete and is_held and is_quick and tuning.leaves_out:
        copy = head.take(np.arange(head.size))
        return model.replace(scores=_TrainingRows(schema, copy))
    return model


class _TrainingRows(Unscored):
    """All the rows of a plain model, and the schema by which they were read."""

    schema: Schema
    rows: Batch

    def score(self, model: Model) -> LeaveOneOutScores:
        model = model.replace(schema=self.schema)
        sample = sampler_of(self.schema, [self.rows]).sample(model.classes)
        assert sample is not None, "these rows gave the model its classes"
        groups = Groups.among(sample, model.options)
        model = groups.measured(tuner.score_leave_one_out, model)
        assert model.held_out is not None, "it was just measured"
        return model.held_out


def _train_tuned(data: Data, schema: Schema, task: Task) -> Model:
    options = task.options
    first, sample = Counting(schema, hashed=True).with_sample(data)
    # Otherwise BLAS leaves threads spinning on the cores that the search needs next.
    with tuner.one_blas_thread():
        groups = Groups.among(sample, options).replace(is_training=True)
    plan = tuner.plan(groups.distinct, options)
    # If the sample is all of the input, count the trees on it, since its rows' leaves are cached.
    searched = sample.counted(tuner.remembering(plan) if sample.fraction == 1 else ())
    rest = tuple(feature for feature in plan if feature not in searched.parts)
    tally = Counting(schema, rest, options.max_terms).again(data, first)
    tally.parts = dict.fromkeys(plan) | tally.parts | searched.parts
    model = Model(schema, options, tally, Tuning(estimators=()))
    _check_classes(model, task)
    model = model.replace(tuning=Tuning(estimators=tuner.defaults(model, sample)))
    if not task.complete:
        return model
    model = groups.measured(tuner.tune, model)
    if task.unlabelled is None:
        return model
    pool = self_training.pool_of(model, task.unlabelled(model))
    return self_training.self_trained(model, sample, pool)


def _train_like(data: Data, task: Task, like: Model) -> Model:
    schema, counted = Counting.more(like, data, schema_like(like, task))
    tally, history = counted.tally, History()
    if sample := counted.to_score():
        # A merge then knows how the model did on these rows.
        share = tally.total / (tally.total + like.tally.total)
        history = observed(like, history, scored(like, sample, tally), share)
    # It keeps the rows' hashes only if the other model does.
    tally.held = like.tally.held and tally.held
    tuning = like.tuning.replace(learned=tally.total, forgotten=0, names={})
    tuning = tuning.with_guessed_rows(0)
    warn_of_untuned(tuning, tally.classes)
    # As in `learn`, more missing values apply to these rows only, so that the models still merge.
    schema = schema.replace(missing=like.schema.missing)
    return like.replace(schema=schema, tally=tally, tuning=tuning, scores=None, history=history)


def _check_options(schema: Schema, options: Options) -> None:
    """Refuse an option that no column can use."""
    if options.plain and (options.encoder or schema.names("vector")):
        problem = Message("{plain} is the textbook classifier, which reads no vectors.", plain=True)
        vectors = Option("encoder") if options.encoder else "them"
        raise NaivelyError(problem, Message("Leave out either that or {}.", vectors))
    for name in filter(partial(getattr, options), options.chosen()):
        if name in ("ngrams", "char_ngrams", "stop_words", "max_terms", "encoder"):
            schema.require(Option(name), "text")
        elif name in ("text_model", "min_count"):
            schema.require(Option(name), "text", "counts")


def _check_classes(model: Model, task: Task) -> None:
    options, classes = model.options, model.classes
    model.target.check_classes(classes)
    if task.complete and not task.like:
        check_named_classes(options, classes)
    prior_weights(options.prior, classes, model.tally.weights)


def _warn_of_odd_classes(model: Model) -> None:
    warn_of_twins(model.classes)
    numbers = model.classes.partition
    names = [model.classes.texts[number] for number in numbers]
    total = total_among(names, model.tally.weights[numbers])
    if total is not None and not model.schema.label_asked:
        warn(
            f"The class {model.classes[total]!r} has one row, which looks like a row of totals.",
            "If it is, delete it and train again.",
        )
