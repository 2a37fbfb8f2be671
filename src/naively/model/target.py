"""What a model predicts for a row: one label, or any number of them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress, pairwise
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from naively.base.errors import Either, Message, NaivelyError, Option
from naively.base.options import Label, Options
from naively.base.types import Array, Floats, Ids, Mask, Offsets, places_in_runs
from naively.io.cells import from_numpy
from naively.io.labels import multilabel_cells
from naively.model.categories import Categorical, Categories
from naively.model.evidence import Family
from naively.model.multilabel import OneVsRest
from naively.model.numbers import Gaussian, Numbers
from naively.model.tally import Classes
from naively.model.tokenizer import Tokenizer
from naively.model.words import Textbook, Words, bag_of
from naively.schema import EVERY_ROW, LabelForm, Labelled, Rows, Schema
from naively.schema.labels import check_labels, classes_in, labelled
from naively.schema.multilabel import check_multilabels, multilabelled

if TYPE_CHECKING:
    from naively.model.model import Model

_Subject: TypeAlias = str | Option | Either | Message

NO_EVIDENCE = "no known evidence"
IMPOSSIBLE = "every class has likelihood 0"
# Scores that are equal as fractions can differ by this much as floats.
TIE = 1e-10

_ONE_LABEL = "It needs a model of one label a row."
# Values that are equal as fractions can have this relative error as floats.
RELATIVE_ERROR = 1e-12


class Posterior(NamedTuple):
    """Class probabilities and predicted classes, for some rows.

    With several labels a row, each label has a probability of its own, and the likeliest wins.
    """

    log: Floats  # log P(c | row), as (rows, classes)
    winners: Offsets
    known: Mask
    impossible: Mask
    # The rows that may get labels, which is all of them unless the tuning abstains.
    answerable: Mask

    @property
    def probabilities(self) -> Floats:
        return np.exp(self.log)

    def margins(self) -> Floats:
        """The log odds of each winner, which still rank rows whose probability rounds to 1."""
        rows, others = np.arange(len(self.log)), self.log.copy()
        others[rows, self.winners] = -np.inf
        margins: Floats = self.log[rows, self.winners] - np.logaddexp.reduce(others, axis=1)
        return margins.clip(-1e300, 1e300)

    def note(self, row: int) -> str:
        """Why a row's answer does not rest on evidence, or nothing if it does."""
        if self.impossible[row]:
            return IMPOSSIBLE
        return "" if self.known[row] else NO_EVIDENCE


class Target:
    """One label a row. The classes compete, and their probabilities sum to 1."""

    # What a message calls one of its answers, and several.
    nouns: ClassVar[tuple[str, str]] = "class", "classes"
    # The words that follow their number in a summary.
    per_row: ClassVar[str] = ""
    # The name of its metric, and the words that follow the number in "right 80% of the time".
    figure: ClassVar[str] = "accuracy"
    rate: ClassVar[str] = "of the time"
    # The reading option `multilabel`, for further rows that do not set it.
    keep: ClassVar[str | None] = None

    def check_labels(self, head: Rows) -> None:
        """Refuse labels that were probably meant otherwise, going by the first rows."""
        check_labels(head)

    def check_options(self, options: Options) -> None:
        """Refuse the training options that do not apply."""

    def check_classes(self, classes: Classes) -> None:
        """Refuse the classes that were counted, if they leave nothing to predict."""
        if not classes:
            cause = "There are no rows to learn from: every weight is zero."
            raise NaivelyError(cause, "Give some rows a weight above zero.")

    def require_one_label(self, subject: _Subject, fix: str | Message = _ONE_LABEL) -> None:
        """Refuse `subject`, by its name, unless a row has one label."""

    def label_cells(self, model: Model, y: Any) -> Any:
        """A caller's `y` for a trained model, as one cell for each row."""
        return y

    def partition_of(self, y: Any, schema: Schema) -> list[Label]:
        """The classes of `Classes.partition` that rows with these labels are in."""
        flat = np.asarray(y).ravel() if getattr(y, "ndim", 1) > 1 else y
        return classes_in(flat, "y", schema.missing)

    def read(self, rows: Rows) -> Labelled:
        """Each usable row once, with the `sets` of its labels."""
        return labelled(rows)

    def textbook(self, schema: Schema, options: Options) -> list[Family]:
        """The families of a plain model, in the order of the columns, with the counts last."""
        smoothing = options.smoothing_or(1.0)
        presence = options.text_model in ("binarized", "bernoulli")
        words = Tokenizer(options.ngrams or 1, options.stop_words)
        tokenizers = [words] if options.ngrams or not options.char_ngrams else []
        if options.char_ngrams:
            tokenizers.append(words.replace(ngrams=1, characters=options.char_ngrams))
        families: list[Family] = []
        for column in schema.columns:
            if column.words or column.kind in ("category", "binary"):
                families.append(
                    Categorical(Categories(column.name, column.kind == "binary"), smoothing)
                )
            if column.kind in Numbers.kinds:
                families.append(Gaussian(Numbers(column.name)))
            for each in tokenizers if column.kind == "text" else ():
                families.append(
                    Textbook.named(Words(column.name, each, presence), options, smoothing)
                )
        if schema.names("counts"):
            families.append(Textbook.named(bag_of(schema, presence=presence), options, smoothing))
        return families

    def columns(self, model: Model, declared: Iterable[Label] = ()) -> tuple[Label, ...]:
        """The order of `classes_`: the model's labels, and any that were only `declared`."""
        return model.classes.including(declared).labels

    def log_prior(self, prior: Floats) -> Floats:
        """Each class's score before any evidence."""
        with np.errstate(divide="ignore"):
            return np.log(prior)

    def normalise(
        self, model: Model, log_joint: Floats, known: Mask, answerable: Mask
    ) -> Posterior:
        """The posterior from the log prior + Σ evidence, which it may overwrite."""
        best = log_joint.max(axis=1, keepdims=True)
        impossible = best[:, 0] == -np.inf
        if np.count_nonzero(impossible):
            log_joint[impossible] = np.where(model.prior > 0, 0, -np.inf)
            best[impossible] = 0
        log_joint -= best
        tied = log_joint >= -TIE
        winners = tied.argmax(axis=1)
        if model.tie is not None:
            winners[tied[:, model.tie]] = model.tie
        log_joint -= np.log(np.exp(log_joint).sum(axis=1, keepdims=True))
        return Posterior(log_joint, winners, known, impossible, answerable)

    def cuts(self, model: Model) -> Floats | None:
        """The probability from which a row gets each label, unless the likeliest class wins."""
        return None

    def answers(
        self, model: Model, posterior: Posterior, least: float | None = None, top: int | None = None
    ) -> tuple[Offsets, Offsets]:
        """The rows, in order, and the labels that they get. `least` and `top` replace any cuts."""
        return np.arange(len(posterior.log)), posterior.winners

    def is_sure(self, posterior: Posterior, probability: Floats, least: float) -> Mask:
        """The rows to answer: those whose probability reaches `least`, and rests on evidence."""
        return reaches(probability, least) & posterior.known & ~posterior.impossible

    def predictions(self, model: Model, posteriors: Iterable[Posterior]) -> Any:
        """The answers in the form that `y` had."""
        winners = [np.empty(0, np.intp), *(posterior.winners for posterior in posteriors)]
        return class_array(model.classes)[np.concatenate(winners)]

    def listed(self, answers: tuple[Label, ...]) -> tuple[Label, ...] | None:
        """One row's `Prediction.labels`, which is None with one label a row."""
        return None

    def rivals(self, log: Floats, favoured: Offsets) -> Offsets:
        """For each row, the class against which its `favoured` one is explained."""
        return runners_up(log, favoured)[0]

    def cells(self, rows: Offsets, values: pa.Array, size: int) -> pa.Array:
        """A table's column, from a value for each answer of `size` rows."""
        return values

    def doubts(self, posterior: Posterior) -> Floats:
        """For each row, 1 - the gap between its answer's probability and the runner-up's."""
        others = posterior.probabilities
        others[np.arange(len(others)), posterior.winners] = 0
        # Summed from the small probabilities, since the largest can round to 1.
        return np.asarray(others.sum(axis=1) + others.max(axis=1))

    def marks(self, model: Model, data: Labelled, posterior: Posterior) -> Floats:
        """As (3, rows): each row's number of true labels, of predicted ones, and of both."""
        rows, labels = self.answers(model, posterior)
        has = data.has(model.labels.find(data.values), len(model.labels))
        given, right = (np.bincount(rows, x, data.rows.size) for x in (None, has[rows, labels]))
        return np.array([np.diff(data.sets.offsets), given, right])

    def measure(self, model: Model, rows: Rows) -> tuple[Mask, Floats]:
        """For the usable rows: whether each gets exactly its own labels, and its weight."""
        data = self.read(rows)
        marks = self.marks(model, data, model.posterior(data.rows))
        return are_exact(marks), data.weights_or_ones


class Multilabel(Target):
    """Any number of labels a row, each with a probability of its own.

    The last class, EVERY_ROW, counts every row. A label's log odds are its score less that class's.
    """

    nouns, per_row = ("label", "labels"), ", of which a row may have any number"
    figure, rate = "micro F1", "of the time, by micro F1"
    keep = "all"

    def __init__(self, form: LabelForm) -> None:
        self._matrix = form.matrix

    def check_labels(self, head: Rows) -> None:
        check_multilabels(head)

    def check_options(self, options: Options) -> None:
        for name in options.chosen():
            if name in ("prior", "tie", "min_count"):
                self.require_one_label(Option(name), "Leave it out.")
            if name in ("text_model", "smoothing") and not options.plain:
                fix = Message("Leave it out, or add {plain}.", plain=True)
                self.require_one_label(Message("Unless it is plain, {}", Option(name)), fix)
        if options.text_model in ("bernoulli", "complement"):
            self.require_one_label(Option("text_model", options.text_model), "Leave it out.")
        if options.smoothing == 0:
            self.require_one_label(Option("smoothing", 0), "Give a number above 0.")

    def check_classes(self, classes: Classes) -> None:
        if len(classes) < 2:
            raise NaivelyError("No row has a label.", "Check that the right column is the label.")

    def require_one_label(self, subject: _Subject, fix: str | Message = _ONE_LABEL) -> None:
        raise NaivelyError(Message("{} does not apply to a model of several labels.", subject), fix)

    def label_cells(self, model: Model, y: Any) -> Any:
        is_matrix = bool(self._matrix)
        return y if y is None else multilabel_cells(y, self.columns(model), is_matrix=is_matrix)

    def partition_of(self, y: Any, schema: Schema) -> list[Label]:
        return [EVERY_ROW]

    def read(self, rows: Rows) -> Labelled:
        return multilabelled(rows)

    def textbook(self, schema: Schema, options: Options) -> list[Family]:
        families: list[Any] = super().textbook(schema, options)
        return [OneVsRest(each.feature, options.smoothing_or(1.0)) for each in families]

    def columns(self, model: Model, declared: Iterable[Label] = ()) -> tuple[Label, ...]:
        # Those of a matrix `y` come first, then any that were learned, then any declared.
        columns = self._matrix
        for more in model.labels, model.classes.including(declared):
            listed = Classes([*columns, EVERY_ROW])
            columns += tuple(compress(more, listed.find(more) < 0))
        return columns

    def log_prior(self, prior: Floats) -> Floats:
        # Log odds, which stay finite for a label that every row has, or that a fold lacks.
        shares = prior[:-1].clip(1e-100)
        return np.append(np.log(shares) - np.log(np.maximum(1 - shares, 1e-9)), 0)

    def normalise(
        self, model: Model, log_joint: Floats, known: Mask, answerable: Mask
    ) -> Posterior:
        odds = np.subtract(log_joint[:, :-1], log_joint[:, -1:], order="C")
        if model.tuning.calibration:
            calibrated = np.interp(odds, *np.transpose(model.tuning.calibration))
            odds = np.where(known[:, None], calibrated, odds)
        log = np.minimum(odds, 0) - np.log1p(np.exp(-np.abs(odds)))
        return Posterior(log, odds.argmax(axis=1), known, np.zeros_like(known), answerable)

    def cuts(self, model: Model) -> Floats:
        return np.array([model.tuning.cut(text) for text in model.labels.texts])

    def answers(
        self, model: Model, posterior: Posterior, least: float | None = None, top: int | None = None
    ) -> tuple[Offsets, Offsets]:
        if top or least is not None:
            return choose(posterior.probabilities, least or 0, top)
        rows, labels = choose(posterior.probabilities, self.cuts(model))
        given = posterior.answerable[rows]
        return rows[given], labels[given]

    def is_sure(self, posterior: Posterior, probability: Floats, least: float) -> Mask:
        # No row is withheld, since one whose labels all fall short simply gets none.
        return np.ones(len(probability), bool)

    def predictions(self, model: Model, posteriors: Iterable[Posterior]) -> Any:
        if not self._matrix:
            lists = []
            for posterior in posteriors:
                rows, labels = self.answers(model, posterior)
                names = [model.labels[number] for number in labels.tolist()]
                starts = np.searchsorted(rows, np.arange(len(posterior.log) + 1)).tolist()
                lists += [names[start:stop] for start, stop in pairwise(starts)]
            return lists
        columns = model.labels.find(self.columns(model))
        parts = [np.empty((0, len(columns)), np.int64)]
        for posterior in posteriors:
            # A spare last column stands for the labels that no row has had.
            chosen = np.zeros((len(posterior.log), len(model.labels) + 1), np.int64)
            chosen[self.answers(model, posterior)] = 1
            parts.append(chosen[:, columns])
        return np.concatenate(parts)

    def listed(self, answers: tuple[Label, ...]) -> tuple[Label, ...]:
        return answers

    def rivals(self, log: Floats, favoured: Offsets) -> Offsets:
        return np.full(len(log), log.shape[1])

    def cells(self, rows: Offsets, values: pa.Array, size: int) -> pa.Array:
        starts = np.searchsorted(rows, np.arange(size + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(from_numpy(starts), values)

    def doubts(self, posterior: Posterior) -> Floats:
        # Each label is a choice of its own, and the doubt is that of the least sure.
        p = posterior.probabilities
        return np.asarray(2 * np.minimum(p, 1 - p).max(axis=1))


def target_of(schema: Schema) -> Target:
    return Multilabel(schema.multilabel) if schema.multilabel else Target()


def are_exact(marks: Floats) -> Mask:
    """Whether each row was given its labels and no other, by its `Target.marks`."""
    return np.asarray((marks == marks[0]).all(axis=0))


def reaches(p: Floats, least: Floats | float) -> Mask:
    """Which probabilities are at least `least`, allowing for rounding."""
    return p >= least * (1 - RELATIVE_ERROR)


def choose(p: Floats, cuts: Floats | float, top: int | None = None) -> tuple[Offsets, Offsets]:
    """The rows and the labels that reach their cuts: at most `top` a row, most probable first."""
    chosen = reaches(p, cuts)
    if top is not None and top < p.shape[1]:
        chosen &= p >= np.partition(p, -top, axis=1)[:, -top, None]
    rows, labels = np.nonzero(chosen)
    order = np.lexsort((-p[rows, labels], rows))
    if top is not None:
        order = order[places_in_runs(rows) < top]
    return rows[order], labels[order]


def runners_up(log: Floats, first: Offsets | Ids, count: int = 1) -> list[Offsets]:
    """Each row's `count` most probable classes other than `first`, in order.

    A model with one class gives that class again.
    """
    # Clipping ranks a class of probability 0 above those that are already taken.
    remaining, ranked = log.clip(np.finfo(np.float64).min), list[Offsets]()
    for _ in range(count):
        remaining[np.arange(len(log)), ranked[-1] if ranked else first] = -np.inf
        ranked.append(remaining.argmax(axis=1))
    return ranked


def class_array(classes: Iterable[Label]) -> Array:
    """The classes in a native dtype where that keeps their values, and otherwise as objects."""
    labels = tuple(classes)
    kinds = set(map(type, labels))
    array = np.array(labels, object if len(kinds) > 1 or str in kinds else None)
    return array if array.tolist() == list(labels) else np.array(labels, object)
