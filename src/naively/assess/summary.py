"""What a model is and what it has learned, in a size that does not grow with the model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from naively.answer import display
from naively.answer.display import Block, Printable, Table, amount, counted, factor, short
from naively.answer.promises import how_to_flag
from naively.assess.highlights import Highlights, TopTerms, commonest, details, summaries
from naively.assess.profiles import Profile
from naively.base.errors import Either, Message, inert, some
from naively.base.options import Kind, Label
from naively.base.statistics import Curve, rare_class
from naively.model import Model, Target
from naively.model.history import Event, LeaveOneOutScores

_COLUMNS = 40
_CLASSES = 10
_CLASSES_ACROSS = 6
_EVENTS = 5


@dataclass(frozen=True, slots=True)
class ColumnSummary:
    name: str
    kind: Kind
    reason: str
    # Why tuning gave the column no weight, if it gave none.
    dropped: str | None


@dataclass(frozen=True, slots=True)
class RareClass:
    """How well the held-out scores rank a rare class. `gain` is its share in the top tenth."""

    label: Label
    share: float
    average_precision: float
    auc: float
    gain: float

    @property
    def brief(self) -> str:
        rare = f"Class {short(self.label)} is rare"
        return f"{rare}, and is ranked with an average precision of {self.average_precision:.3f}."

    def __str__(self) -> str:
        return (
            f"Class {short(self.label)} is rare ({self.share:.1%} of rows), so judge the model by "
            "how it ranks that class, and not by accuracy.\n"
            f"On held-out rows: average precision {self.average_precision:.3f}, ROC AUC "
            f"{self.auc:.3f}, and the top 10% of rows hold {self.gain:.1%} of the class (a lift "
            f"of {10 * self.gain:.1f})."
        )


class Overview(Printable):
    """What training made of the data. Rows are summed weights, if rows were weighted.

    It is quick for a model of any size: only a new one from class names has its words read.
    """

    def __init__(self, model: Model) -> None:
        schema, tuning, notes = model.schema, model.tuning, [*_notes(model)]
        self.label = "y" if schema.label is None else schema.label
        self.plain = model.options.plain
        self.rows = model.total_rows
        self.classes = dict(zip(model.labels, model.class_rows.tolist(), strict=False))
        self.columns = tuple(
            ColumnSummary(c.name, c.kind, c.reason, tuning.dropped.get(c.name))
            for c in schema.columns
        )
        # Whether a row may have several labels. It then has a micro F1, and no accuracy.
        self.multilabel = schema.multilabel is not None
        # The leave-one-out figures date from training, or from the last tuning.
        held_out = model.held_out if model.held_out and model.held_out.rows else None
        self.rows_scored = held_out.rows if held_out else None
        self.micro_f1 = held_out.micro_f1 if held_out else None
        by_accuracy = held_out if self.micro_f1 is None else None
        self.accuracy = by_accuracy.accuracy if by_accuracy else None
        # The accuracy of always answering the largest class.
        self.baseline = by_accuracy.baseline if by_accuracy else None
        self.rare = _rare(model)
        # The rows added and removed since training or tuning.
        self.learned, self.forgotten = tuning.learned, tuning.forgotten
        # The accuracy on the latest rows that it learned, each scored just before.
        self.recent_accuracy, self.recent_rows = model.history.recent()
        self.id = model.id
        self.history = model.history.events
        self.notes = tuple(note for note in notes if isinstance(note, str))
        self._target = model.target
        self._foot = [_measured(model, held_out), *self.notes] if held_out else [*self.notes]
        self._advice = [note for note in notes if isinstance(note, Message)]
        # What a new model from class names made of each class.
        words = Highlights(model).words if tuning.names and len(self.history) == 1 else []
        self._named = [_words(each) for each in words if each.telling]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Overview) and self.to_dict() == other.to_dict()

    def _blocks(self) -> Iterator[Block]:
        yield from (self.head(), *self.column_blocks(), *self._named)
        if self.rare:
            yield from (str(self.rare), how_to_flag(self.rare.label))
        if self._foot:
            yield "\n".join(self._foot)
        yield from self._advice

    def head(self) -> str:
        sizes = [f"{short(label)} ({amount(self.classes[label])})" for label in self._by_size()]
        number = counted(len(sizes), *self._target.nouns) + self._target.per_row
        return (
            f"A {'plain' if self.plain else 'tuned'} model of {short(self.label)}, from "
            f"{counted(self.rows, 'row')}.\n"
            f"{number}: {some(sizes, _CLASSES)}"
        )

    def column_blocks(self) -> Iterator[str | Table]:
        """Each column's kind and why, and why it has no weight if it has none."""
        names = display.distinct([column.name for column in self.columns])
        lines, rest = [], self.columns[_COLUMNS:]
        for column, name in zip(self.columns[:_COLUMNS], names, strict=False):
            why = column.reason, column.dropped and f"no weight: {column.dropped}"
            lines.append([name, column.kind, inert("; ".join(filter(None, why)), 120)])
        yield Table(["column", "kind", "why"], lines, "<")
        if rest:
            kinds = Counter(column.kind for column in rest).most_common()
            more = f"{len(rest):,} more: {', '.join(f'{n:,} {kind}' for kind, n in kinds)}."
            if unread := [short(c.name) for c in rest if c.dropped or c.kind == "ignore"]:
                more += f" Ignored or without weight: {some(unread, _CLASSES)}."
            yield more

    def _by_size(self) -> list[Label]:
        return sorted(self.classes, key=lambda label: -self.classes[label])


def _rare(model: Model) -> RareClass | None:
    weights, held_out = model.tally.weights, model.held_out
    if held_out is None or (number := rare_class(weights)) is None:
        return None
    if (ranking := held_out.by_class.get(model.classes.texts[number])) is None:
        return None
    share, gain = float(weights[number] / weights.sum()), Curve.from_points(ranking.curve).gain(0.1)
    return RareClass(model.classes[number], share, ranking.average_precision, ranking.auc, gain)


def _measured(model: Model, held_out: LeaveOneOutScores) -> str:
    rows = counted(size := round(held_out.rows), "row")
    rows = f"a sample of {rows}" if size < round(model.total_rows) else rows
    if held_out.micro_f1 is not None:
        return f"Leave-one-out micro F1 {held_out.micro_f1:.1%} on {rows}{proviso(held_out)}."
    return (
        f"Leave-one-out accuracy {held_out.accuracy:.1%} on {rows}{proviso(held_out)}; "
        f"always answering the largest class gives {held_out.baseline:.1%}."
    )


def proviso(held_out: LeaveOneOutScores) -> str:
    """The end of a sentence with the held-out figure, if new rows may well do far worse."""
    if held_out.neighbours:
        return f", but about {held_out.neighbours.later:.0%} on later rows"
    if (copies := held_out.near_copies) and copies.apart:
        return f", but about {copies.without:.0%} without their near copies"
    return ""


def _caveats(held_out: LeaveOneOutScores, target: Target) -> Iterator[str | Message]:
    """Which rows the leave-one-out accuracy describes, where it does not describe all."""
    if not held_out.rows:
        yield "The rows are too few to measure its accuracy: most are the only one of their class."
    elif (copies := held_out.near_copies) and copies.missed:
        yield (
            "Some rows have near copies, and the input is too large to leave them all out, so the "
            "accuracy may be too high. Test it on new rows."
        )
    elif copies and copies.matters and copies.recur:
        yield (
            f"{copies.share:.0%} of rows have a copy or a near copy, and the {target.figure} "
            "assumes that new rows will too. Without it, such a row is right about "
            f"{copies.without:.0%} {target.rate}."
        )
        fix = "If new rows will have no copies, pass {group}; if they surely will, {independent}."
        yield Message(fix, independent=True)
    elif copies and copies.matters:
        # Older files have no such figure for several labels.
        if copies.with_copy:
            yield (
                f"{copies.share:.0%} of rows were copied, and are left out together with their "
                f"copies. So the {target.figure} and any promise are for a new row that has none. "
                f"A row with a near copy in training is right {copies.with_copy:.1%} {target.rate}."
            )
        yield Message("If new rows will have copies too, pass {independent}.", independent=True)
    if held_out.rows and (neighbours := held_out.neighbours):
        yield (
            f"The labels change with {some([*map(short, neighbours.columns)], _CLASSES)}. The "
            f"{target.figure} and any promise hold within the training period, and later rows are "
            f"right about {neighbours.later:.0%} {target.rate}."
        )
        evaluate, column = Either("naively.evaluate", "naively evaluate"), neighbours.columns[0]
        yield Message("To measure later rows, run {} with {time}.", evaluate, time=column)


def _guessing(model: Model) -> Iterator[str]:
    """What the model learned without labels."""
    tuning = model.tuning
    guessed = f"{counted(tuning.guessed_rows, 'row')} whose labels it guessed"
    if tuning.names and not model.held_out:
        yield (
            f"It learned from the classes' names, and from {guessed}. Its accuracy is unknown, and "
            "its probabilities are rough. To measure it, label some rows picked at random, and run "
            "test. For a promised precision, learn those rows and run tune."
        )
    elif tuning.guessed_rows:
        yield (
            f"It also learned from {guessed}. "
            "Its counts, its held-out accuracy and any promised precision leave those out."
        )


def _changes(model: Model) -> Iterator[str]:
    """What it has learned and forgotten, and how it did on rows before it learned them."""
    tuning, (accuracy, rows), events = model.tuning, model.history.recent(), model.history.events
    changes = f"{counted(tuning.learned, 'row')} learned and {amount(tuning.forgotten)} forgotten"
    yield f"Since {'tuning' if tuning.fitted else 'training'}: {changes}."
    if events and (last := events[-1]).accuracy is not None:
        batch = counted(last.rows, "row")
        yield f"It got {last.accuracy:.1%} of its last batch of {batch} right, before learning it."
    if accuracy is not None:
        yield f"Recent accuracy {accuracy:.1%}, on {counted(rows, 'row')} scored before learning."


def history_table(events: Sequence[Event], title: str = "") -> Table:
    lines = []
    for event in events:
        time, files = event.time[:16].replace("T", " "), ", ".join(map(short, event.files))
        right = "" if event.accuracy is None else f"{event.accuracy:.1%}"
        lines.append([f"{time} UTC", event.action, amount(event.rows), right, files])
    return Table(["time", "change", "rows", "right before", "files"], lines, "<<>><", title)


def _notes(model: Model) -> Iterator[str | Message]:
    """JSON and the report have the strings, which spell out no option. Messages are advice."""
    tuning, is_plain = model.tuning, model.options.plain
    yield from _caveats(model.held_out, model.target) if model.held_out else ()
    if len(model.classes) == 1:
        yield "It has one class, and so gives every row the same answer."
    if tuning.fitted and (new := [c for c in model.classes.texts if c not in tuning.offsets]):
        yield f"It was tuned without {some([*map(short, new)], _CLASSES)}. Run tune again."
    if not (is_plain or tuning.fitted or tuning.names):
        yield "It is not tuned yet, and has default weights. Run tune to fit them."
    yield from _guessing(model)
    if tuning.learned or tuning.forgotten:
        yield from _changes(model)
    elif is_plain and tuning.leaves_out and not (model.held_out or model.compact):
        yield (
            "It has no leave-one-out scores, as a plain fit reads large or incremental input only "
            "once. Run tune to measure its accuracy, and before asking for a precision."
        )
    if model.options.encoder:
        yield f"It reads text with the encoder {inert(model.options.encoder, 200)}, and needs it."
    if model.tally.pruned:
        yield "Rare terms were dropped to cap the vocabulary, so the counts are no longer exact."
    if model.compact:
        yield "It is compact: it can predict, but not learn, forget or merge."


class Summary(Overview):
    """What `NaiveBayes.show` returns. Its tables and terms cover only the largest classes."""

    def __init__(self, model: Model, *, full: bool = False) -> None:
        super().__init__(model)
        # Bits and offsets compare classes that exclude each other.
        across = sorted({*commonest(model, _CLASSES_ACROSS)} & {*model.classes.partition})
        view, offsets = Highlights(model), zip(model.classes, model.offsets.tolist(), strict=True)
        found = summaries(model, view.shapes if across else [], across)
        self.prior = dict(zip(model.labels, model.prior.tolist(), strict=False))
        self.offsets = dict(offsets) if across and model.offsets.any() else {}
        self.importance = view.importance
        # All the evidence but words, the most informative first.
        self.evidence = tuple(found)
        self.words = tuple(view.words)
        self._named, self._drivers = [], _drivers(model, self, view)
        self._details = [*details(model, found, across)] if full else []
        self._fits_screen = not full

    def _blocks(self) -> Iterator[Block]:
        words = [_words(each) for each in self.words if each.telling]
        legend = "×2 doubles the odds of a class."
        if any(each.are_parts for each in self.words):
            legend += " For [letters], that is in the training counts."
        if not self._fits_screen:
            yield from super()._blocks()
            yield from (self._classes(), self._drivers, *words, legend, *self._details)
            yield from [history_table(self.history, "History")] if self.history else []
            return
        yield "\n".join([self.head(), *self._foot, *([self.rare.brief] if self.rare else [])])
        yield from self._advice
        yield from (self._drivers.first(_COLUMNS), *words[:1])
        if len(self.history) > 1:
            # The latest come first, since a table that does not fit loses its last rows.
            yield history_table(self.history[::-1][:_EVENTS])
        yield Message("{} For everything, pass {full}.", legend, full=True)

    def _classes(self) -> Table:
        header = ["class", "rows", "prior", *(["offset"] if self.offsets else [])]
        lines = [
            [short(c), amount(self.classes[c]), f"{self.prior[c]:.4f}"]
            + ([f"{self.offsets[c]:+z.2f}"] if self.offsets else [])
            for c in self._by_size()
        ]
        return Table(header, lines, "<>")


def _drivers(model: Model, about: Overview, view: Highlights) -> Table:
    """The columns, the strongest first, each with its strongest values or why it has none."""
    by_name = {column.name: column for column in about.columns}
    profiles = {each.column: each for each in reversed(view.profiles)}
    ranked = [*view.importance, *(each.column for each in view.profiles), *model.schema.used]
    lines: list[list[str]] = []
    for column in (by_name[name] for name in dict.fromkeys([*ranked, *by_name])):
        profile = profiles.get(column.name) if len(lines) < _COLUMNS else None
        values = _strongest_values(model, profile, view.classes) if profile else ""
        share = f"{view.importance[column.name]:.0%}" if column.name in view.importance else ""
        if column.dropped or column.kind == "ignore":
            values = column.dropped or column.reason
        elif column.name in view.left_out and column.kind not in ("text", "vector"):
            values = "(too many to lay out)"
        lines.append([short(column.name), column.kind, share, values])
    header = ["column", "kind", "evidence" if view.importance else "", "strongest values → class"]
    return Table(header, lines, "<<><")


def _strongest_values(model: Model, profile: Profile, classes: Sequence[int]) -> str:
    """The common value that most favours each of two classes."""
    common = profile.common(model.tally.total) if len(model.classes) > 1 else []
    by_class = ((profile.log_odds(number), number) for number in classes if common)
    best = sorted(min((-odds[at], at, number) for at in common) for odds, number in by_class)
    return "; ".join(
        f"{short(profile.names[at])} → {short(model.classes[number])} {factor(-odds)}"
        for odds, at, number in best[:2]
        if odds < 0 and factor(odds) != factor(0)
    )


def _words(words: TopTerms) -> Table:
    lines = [
        [short(label), ", ".join(f"{short(term.term)} {factor(term.log_odds)}" for term in terms)]
        for label, terms in words.telling.items()
    ]
    what = "parts of words" if words.are_parts else "words, each alone,"
    return Table(["class", f"typical {what} in {short(words.column)}"], lines, "<")
