"""The labelling page's model: it follows the answers, picks rows, and checks itself on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from naively.answer.suggestions import suggest
from naively.apps.worksheet import Answer, Answers, Ledger, Score
from naively.base.errors import NaivelyError
from naively.base.options import Label
from naively.base.statistics import interval
from naively.base.types import Floats
from naively.io.batch import Batch
from naively.model import Model
from naively.training.data import Local, Task
from naively.training.pipeline import train_locally
from naively.training.updates import to_forget, to_learn

# Enough suggestions to last until the next fit is done.
_QUEUE = 20
# They come from a random sample of the rows, of at most this size.
_POOL_ROWS, _POOL_BYTES = 10_000, 2**22
# Random rows have this many folds of their own, so that nearly the whole model guesses each.
_FOLDS = 8
# The prior odds that a label is a mistake.
_SLIPS = 0.05


class Guess(NamedTuple):
    """A model's answer for a row, and its probability of each of the classes with these `names`."""

    answer: Answer
    names: Sequence[str]
    probabilities: Floats

    def doubt(self, given: Answer) -> float:
        """The odds that `given` is a mistake: it has an improbable class, or lacks a sure one."""
        p, is_given = self.probabilities, np.array([name in given for name in self.names])
        # A slip may fall on any other class. A class that the model lacks is no evidence.
        wrong, lacking = 1 - p[is_given].min(initial=1), p[~is_given].max(initial=0)
        return float(_SLIPS * max(_odds(wrong) / max(len(p) - 1, 1), _odds(lacking)))


def guesses(model: Model, batch: Batch) -> Iterator[Guess]:
    names = model.labels.texts
    for posterior in map(model.posterior, model.read([batch])):
        rows, chosen = model.target.answers(model, posterior)
        for row, p in enumerate(posterior.probabilities):
            yield Guess(tuple(sorted(names[number] for number in chosen[rows == row])), names, p)


class Fit(msgspec.Struct):
    """A tuned model, which follows the answers until the next fit, and what it found."""

    model: Model | None = None
    # What the model has learned.
    answers: Answers = {}
    suggestions: list[int] = []
    # For each labelled row, the guess of the model without the row's fold.
    verdicts: dict[int, Guess] = {}


class Learner:
    """Only one thread at a time may call it. A model that is being fitted is not shared."""

    def __init__(self, ledger: Ledger, task: Task) -> None:
        self._sheet, self._ledger, self._task = ledger.sheet, ledger, task
        self._folds = np.random.default_rng(0).permutation(ledger.sheet.rows.size) % _FOLDS
        self.fit = Fit()
        # The answers, the skipped rows, the random rows and the names that the latest fit had.
        self._started: tuple[Answers, list[int], set[int], dict[Label, str]] = {}, [], set(), {}
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[Fit] | None = None
        # Why the latest fit failed, if it did. Labelling goes on without it.
        self.problem: str | None = None

    def refresh(self) -> Future[Fit] | None:
        """Take up a finished fit, and start one if that is stale. Gives the one under way."""
        if self._pending and self._pending.done():
            pending, self._pending = self._pending, None
            try:
                self.fit, self.problem = pending.result(), None
            except NaivelyError as error:
                self._fail(error)
        now = self._ledger.answers, self._ledger.skipped, self._ledger.drawn, self._names()
        if self._pending is None and now != self._started:
            self._started, self._pending = now, self._thread.submit(self._refit, *now[:3])
        return self._pending

    def model(self, position: int) -> Model | None:
        """The model to show with a row. If that has a label, it is the one behind its verdict."""
        answers = self._ledger.answers
        if position in answers:
            folds = self._folded(answers, self._ledger.drawn)
            answers = _without(answers, next(fold for fold in folds if position in fold))
        try:
            return None if self.problem else self._follow(self.fit, answers)
        except NaivelyError as error:
            self._fail(error)
            return None

    def trained(self, answers: Answers, *, tuned: bool = True, like: Model | None = None) -> Model:
        """A new model. Any thread may ask for one."""
        if not self._can_train(answers):
            raise NaivelyError("There is no model yet.", "Label some rows first.")
        names = self._names()
        source = self._sheet.labelled(dict(sorted(answers.items())), then_the_rest=bool(names))
        task = self._task.replace(complete=tuned, like=None if names else like, classes=names)
        return train_locally(source, task)

    def score(self) -> Score:
        """How the latest fit did on the random rows."""
        verdicts, drawn = self.fit.verdicts, self._drawn()
        right = sum(verdicts[row].answer == answer for row, answer in drawn.items())
        return Score(len(verdicts), right, len(drawn))

    def accuracy(self) -> dict[str, Any]:
        """That of each fit so far. `baseline` is the share of the commonest answer."""
        is_fitting, drawn, curve = self.refresh() is not None, self._drawn(), []
        for score in (*(step.score for step in self._ledger.steps), self.score()):
            if score and score.rows:
                share = score.right / score.rows
                low, high = interval(share, score.rows)
                counts = {"labels": score.labels, "rows": score.rows}
                curve.append(counts | {"accuracy": share, "low": low, "high": high})
        baseline = max(Counter(drawn.values()).values(), default=0) / max(len(drawn), 1)
        return {"curve": curve, "rows": len(drawn), "baseline": baseline, "fitting": is_fitting}

    def doubts(self) -> dict[int, float]:
        """Those of the disputed labels, apart from any that were looked at again and kept."""
        answers = self._ledger.answers
        former = {step.position: step.before for step in self._ledger.steps if step.is_answer}
        return {
            row: guess.doubt(answers[row])
            for row, guess in self.fit.verdicts.items()
            if answers.get(row) not in (None, guess.answer, former.get(row))
        }

    def _drawn(self) -> Answers:
        """The answers for the random rows that the latest fit has guessed."""
        guessed = self.fit.verdicts.keys() & self._ledger.drawn
        return {row: self._ledger.answers[row] for row in guessed}

    def _can_train(self, answers: Answers) -> bool:
        return any(answers.values()) or bool(self._names())

    def _names(self) -> dict[Label, str]:
        """If the task starts from class names: the page's classes, with any words for them."""
        given = self._task.classes
        return {name: given.get(name, "") for name in self._ledger.classes} if given else {}

    def _refit(self, answers: Answers, skipped: list[int], drawn: set[int]) -> Fit:
        if not self._can_train(answers):
            return Fit()
        # Forgetting a row keeps the guesses that it led to, so self-train without the random rows.
        first = _without(answers, drawn) if self._task.classes else answers
        fit, rows = Fit(self.trained(first), first), self._sheet.rows
        for fold in self._folded(answers, drawn):
            if model := self._follow(fit, _without(answers, fold)):
                fit.verdicts.update(zip(fold, guesses(model, rows.take(fold)), strict=True))
        # Suggest without the random rows' labels. Otherwise suggestions would avoid rows like them,
        # and the accuracy measured on the random rows would be too low.
        chosen = _without(answers, drawn)
        model = self._follow(fit, chosen if len(set(chosen.values())) > 1 else answers)
        left = self._sheet.others([*answers, *skipped])
        most = min(_POOL_ROWS, _POOL_BYTES * rows.size // max(rows.nbytes, 1) + _QUEUE)
        pool = np.random.default_rng(len(left)).permutation(left)[:most]
        if model and len(pool):
            fit.suggestions = pool[suggest(model, [rows.take(pool)], _QUEUE).positions].tolist()
        self._follow(fit, answers)
        return fit

    def _follow(self, fit: Fit, answers: Answers) -> Model | None:
        """The model of exactly these answers, under the fit's tuning."""
        if not self._can_train(answers):
            return None
        new = dict(answers.items() - fit.answers.items())
        gone = dict(fit.answers.items() - answers.items())
        if fit.model is None or (gone and fit.model.tally.pruned):
            fit.model = self.trained(answers, tuned=False, like=fit.model)
        else:
            # Learning comes first, since a model cannot forget all its rows.
            for change, rows in (partial(to_learn, again=True), new), (to_forget, gone):
                if rows:
                    data = Local(self._sheet.labelled(rows))
                    fit.model = change(fit.model, data, fit.model.schema, ())()
        fit.answers = dict(answers)
        return fit.model

    def _folded(self, answers: Answers, drawn: set[int]) -> Collection[list[int]]:
        folds = defaultdict(list)
        for row in answers:
            folds[self._folds[row], row in drawn].append(row)
        return folds.values()

    def _fail(self, error: NaivelyError) -> None:
        self.fit, self.problem = Fit(), error.text(flags=True)


def _odds(p: float) -> float:
    return p / max(1 - p, 1e-16)


def _without(answers: Answers, rows: Collection[int]) -> Answers:
    return {row: answers[row] for row in answers.keys() - rows}
