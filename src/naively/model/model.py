"""A model: its counts, the tuning that reads them, and its score, log prior + Σ evidence."""

import difflib
import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from numbers import Real
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import force_setattr

from naively.base.errors import Message, NaivelyError, Option, invalid, warn
from naively.base.options import Amount, Label, Options, Prior
from naively.base.types import Floats, Mask, Record, runs
from naively.io.batch import Batch
from naively.io.memory import are_mail_columns, as_mail_rows, one_row
from naively.model.evidence import Block, Evidence, Family, LeftOut
from naively.model.history import Finite, History, LeaveOneOutScores, Reference, Share
from naively.model.shapes import Lexicon
from naively.model.tally import Classes, Feature, Tally
from naively.model.target import Posterior, Target, target_of
from naively.model.words import Words
from naively.schema import EVERY_ROW, Rows, Schema
from naively.schema.inference import rows_to_score

_CELLS_AT_ONCE = 2**21

Row: TypeAlias = str | Mapping[Any, Any] | Sequence[Any]


class Unscored(Record):
    """Rows kept until their scores are needed, since scoring them takes longer than the fit."""

    @abstractmethod
    def score(self, model: "Model") -> LeaveOneOutScores: ...


class Guesses(Record):
    """What self-training did to a tuning: see `training/self_training.py`."""

    rows: Annotated[int, msgspec.Meta(ge=0)]
    # What the evidence of texts was multiplied by.
    scale: Annotated[float, msgspec.Meta(gt=0, le=100)]
    # The families before self-training, which read the labelled counts alone.
    labelled: tuple[Family, ...]


class Tuning(Record, kw_only=True):
    """All that a model holds beside its counts. A plain model's is set by its options alone."""

    estimators: tuple[Family, ...]
    # Class intercepts, by canonical text. A row with no evidence gets the prior, without these.
    offsets: dict[str, Finite] = {}
    # Estimates of them, for the classes that have arrived since tuning.
    new_offsets: dict[str, Finite] = {}
    # With several labels a row: the probability from which a row gets each, by canonical text.
    # The cut under EVERY_ROW is for the labels that have none of their own.
    cuts: dict[str, Share] = {}
    # And the knots (x, y) of a piecewise-linear curve, through which the log odds of a row with
    # some evidence pass. It is constant beyond its ends. Without knots they stay as they are.
    calibration: tuple[tuple[Finite, Finite], ...] = ()
    # And whether a row gets no label unless the model knows one of its words or values.
    abstains: bool = False
    # Columns that tuning gave no weight, with the reason.
    dropped: dict[str, str] = {}
    fitted: bool = False
    # The total weight of the rows learned, and of those forgotten, since training or tuning.
    learned: Amount = 0
    forgotten: Amount = 0
    guesses: Guesses | None = None
    reference: Reference | None = None
    # For a model from class names, by canonical text: the pseudo-count in each class's weight.
    names: dict[str, Amount] = {}

    def cut(self, label: str) -> float:
        return self.cuts.get(label, self.cuts.get(EVERY_ROW, 0.5))

    @property
    def leaves_out(self) -> bool:
        return all(family.leaves_out for family in self.estimators)

    @property
    def guessed_rows(self) -> int:
        return self.guesses.rows if self.guesses else 0

    def with_guessed_rows(self, rows: int) -> "Tuning":
        guesses = self.guesses and self.guesses.replace(rows=rows)
        return self.replace(guesses=guesses)


class Model(Record, eq=False, dict=True, weakref=True):
    """Counts and a tuning. It caches what it estimates, so changed counts need `replace`."""

    schema: Schema
    options: Options
    tally: Tally
    tuning: Tuning
    # From training or the last tuning, if rows were scored. Read them through `held_out`.
    scores: LeaveOneOutScores | Unscored | None = None
    # A compact model has only the terms that matter, and so can predict but not learn.
    compact: bool = False
    history: History = History()

    def with_tuning(self, **changes: Any) -> "Model":
        return self.replace(tuning=self.tuning.replace(**changes))

    def with_scores(self, **changes: Any) -> "Model":
        return self.replace(scores=self.scores and self.scores.replace(**changes))

    def require_whole(self, action: str) -> None:
        if self.compact:
            raise NaivelyError(
                f"A compact model can predict, but not {action}.", "Use the full model."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to another process in its file format, which leaves the caches behind."""
        from naively.model import storage

        return storage.from_bytes, (storage.to_bytes(self),)

    @cached_property
    def target(self) -> Target:
        return target_of(self.schema)

    @cached_property
    def id(self) -> str:
        """A short hash, which changes whenever the model does."""
        parts = self.history.events, self.tally.weights.tolist(), self.tuning.offsets, self.compact
        return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:12]

    @property
    def classes(self) -> Classes:
        return self.tally.classes

    @property
    def class_rows(self) -> Floats:
        """The weight of each class's labelled rows."""
        names = self.tuning.names
        return self.tally.weights - [names.get(text, 0) for text in self.classes.texts]

    @property
    def total_rows(self) -> float:
        return self.tally.total - sum(self.tuning.names.values())

    @property
    def labels(self) -> Classes:
        """What it can answer: the classes, without the one that counts every row."""
        return self.classes.named

    @property
    def held_out(self) -> LeaveOneOutScores | None:
        """How the model does on its own rows, each left out. Unscored rows are scored now."""
        scores = self.scores
        if isinstance(scores, Unscored):
            # The result takes the place of the rows, which frees them.
            force_setattr(self, "scores", scores := scores.score(self.replace(scores=None)))
        return scores

    @property
    def reference(self) -> Reference | None:
        """What held-out rows looked like. A tuned model keeps it through updates."""
        if self.tuning.reference is None and self.held_out is not None:
            return self.held_out.reference
        return self.tuning.reference

    @cached_property
    def by_feature(self) -> Sequence[tuple[Feature[Any], Evidence]]:
        """Each family's evidence, with the feature that it reads."""
        return tuple((f.feature, f.estimate(self.tally)) for f in self.tuning.estimators)

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return tuple(evidence for _, evidence in self.by_feature)

    @cached_property
    def blocks(self) -> list[tuple[Feature[Any], Block]]:
        """`by_feature`, with runs joined into blocks. Each is paired with its first feature."""
        blocks: list[tuple[Feature[Any], Block]] = []
        for kind, run in groupby(self.by_feature, lambda pair: type(pair[1])):
            features, evidence = zip(*run, strict=True)
            blocks += zip(features, kind.together(evidence), strict=False)
        return blocks

    def lexicons(self) -> list[Lexicon]:
        return [lexicon for evidence in self.evidence if (lexicon := evidence.lexicon())]

    @cached_property
    def prior(self) -> Floats:
        """P(c), which smoothing does not touch."""
        weights = prior_weights(self.options.prior, self.classes, self.tally.weights)
        return weights / self.classes.overall(weights)

    @cached_property
    def log_prior(self) -> Floats:
        return self.target.log_prior(self.prior)

    @cached_property
    def offsets(self) -> Floats:
        offsets = self.tuning.new_offsets | self.tuning.offsets
        return np.array([offsets.get(text, 0.0) for text in self.classes.texts])

    @cached_property
    def tie(self) -> int | None:
        """The class that the user chose to win a tie."""
        number = -1 if self.options.tie is None else int(self.classes.find([self.options.tie])[0])
        return None if number < 0 else number

    def with_prior(self, prior: Prior) -> "Model":
        """The same evidence under another prior."""
        if not isinstance(prior, str):
            check_named(Option("prior"), (label for label, _ in prior), self.classes)
        prior_weights(prior, self.classes, self.tally.weights)
        options = self.options.replace(prior=prior)
        return self.replace(options=options, scores=None)

    @cached_property
    def without_guesses(self) -> "Model":
        """The model of the labelled rows alone, which `held_out` measures. It shares the counts."""
        if (guesses := self.tuning.guesses) is None:
            return self
        labelled = self.with_tuning(estimators=guesses.labelled, guesses=None)
        return labelled.replace(tally=self.tally.without_guesses())

    def read(self, batches: Iterable[Batch]) -> Iterator[Rows]:
        """The batches as rows to score, in chunks whose scores take bounded memory."""
        step = max(_CELLS_AT_ONCE // len(self.classes), 1)
        chunks = (
            batch if batch.size <= step else batch.slice(run.start, run.stop)
            for batch in batches
            for run in runs(batch.size, step)
        )
        return rows_to_score(self.schema, chunks, self.tuning.dropped)

    def read_one(self, row: Row) -> Rows:
        """A single row, which may leave columns out."""
        if are_mail_columns(self.schema.by_name):
            (row,) = as_mail_rows([row], tuple(self.schema.by_name))
        rows = Rows(self.schema, one_row(row), partial=True)
        for name in rows.extra if rows.absent else ():
            for near in difflib.get_close_matches(name, rows.absent, 1):
                warn(f"The model has no column {name!r}.", f"Did you mean {near!r}?")
        return rows

    def posterior(self, rows: Rows) -> Posterior:
        scores = ((feature, *block.score(rows)) for feature, block in self.blocks)
        return self._combined(rows.size, self.log_prior, scores)

    def posterior_leave_one_out(self, left_out: LeftOut) -> Posterior:
        """The posterior of training rows, each scored without its own counts."""
        log_prior = self.log_prior
        if self.options.prior == "empirical" and not self.tuning.fitted:
            with np.errstate(divide="ignore"):
                log_prior = np.log((self.tally.weights - left_out.own).clip(0))
        scores = ((f, *each.leave_one_out(left_out)) for f, each in self.by_feature)
        return self._combined(left_out.rows.size, log_prior, scores)

    def _combined(
        self, size: int, log_prior: Floats, scores: Iterable[tuple[Feature[Any], Floats, Mask]]
    ) -> Posterior:
        """The posterior from each family's log evidence, and the rows for which it had any."""
        # Column-major, since with few classes NumPy is far faster along the rows.
        log_joint = np.empty((size, len(self.classes)), order="F")
        log_joint[:] = log_prior
        abstains = self.tuning.abstains
        known, answerable = np.zeros(size, bool), np.full(size, not abstains)
        for feature, log, had_evidence in scores:
            log_joint += log
            known |= had_evidence
            if abstains and not (isinstance(feature, Words) and feature.tokenizer.characters):
                answerable |= had_evidence
        if np.count_nonzero(self.offsets):
            log_joint += known[:, None] * self.offsets
        return self.target.normalise(self, log_joint, known, answerable)


def prior_weights(prior: Prior, classes: Classes, seen: Floats) -> Floats:
    """Weights in proportion to P(c), given the weight `seen` of each class."""
    if isinstance(prior, str):
        return seen if prior == "empirical" else np.ones(len(classes))
    weights = np.full(len(classes) + 1, np.nan)
    weights[classes.find(label for label, _ in prior)] = [weight for _, weight in prior]
    weights = weights[:-1]
    if np.isnan(weights).any():
        cause = f"The prior has no weight for class {classes[int(np.isnan(weights).argmax())]!r}."
        raise NaivelyError(cause, "Give every class one.")
    if not weights.any():
        cause = "The prior gives every class of the model weight 0."
        raise NaivelyError(cause, "Raise one of them.")
    return weights


def positive_class(positive: Any, classes: Classes) -> int | None:
    """The number of the class that the option `positive` names, if it is set."""
    if positive is None:
        return None
    if not isinstance(positive, str | Real | np.bool_):
        raise invalid("positive", positive, "Give one class.")
    named: list[Any] = [positive]
    check_named(Option("positive"), named, classes)
    return int(classes.find(named)[0])


def check_named(subject: str | Option | Message, labels: Iterable[Label], classes: Classes) -> None:
    """Refuse a label that is not a class. `subject` is the option or the place that names it."""
    for label in labels:
        if classes.find([label])[0] < 0:
            near = difflib.get_close_matches(str(label), classes.texts, 1)
            listed = ", ".join(map(repr, classes.labels[:10]))
            hint = f"Did you mean {near[0]!r}?" if near else f"The classes include {listed}."
            cause = Message("{} names {!r}, which is not a class.", subject, label)
            raise NaivelyError(cause, hint)
