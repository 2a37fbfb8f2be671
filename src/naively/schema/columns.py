"""The schema: which columns a model reads, the kind of each, and matching a batch's to them."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

import msgspec

from naively.base import errors
from naively.base.errors import Message, NaivelyError, Notice, Option
from naively.base.limits import MAX_FEATURES, MAX_VECTOR_WIDTH
from naively.base.options import Kind, Label
from naively.base.types import Record
from naively.io.batch import TEXT, Batch, position_name

# The decimal separator of a column of numbers, or the order of day and month in one of dates.
ValueFormat: TypeAlias = Literal["point", "comma", "dmy", "mdy"]
# How a bank marks a credit and a debit.
Mark: TypeAlias = Literal["CR", "DR", "D", "S"]
# A column's name in a batch, or its position in the batch's matrix.
_Key: TypeAlias = str | int

# The one column that stands for a whole matrix of counts.
MATRIX = "matrix"


class Column(Record, omit_defaults=True):
    """A column's kind, and a short phrase that says why it was chosen."""

    name: str
    kind: Kind
    reason: str = ""
    spelling: ValueFormat | None = None
    # True when the user set the kind, so that no cell can change it.
    asked: bool = False
    # The unit that its numbers may carry, such as "kg".
    unit: str | None = None
    # True when the first rows held only empty cells or only zeros, so that the kind is a guess.
    blank: bool = False
    # Which mark makes a number negative, if the training data had any.
    minus: Mark | None = None
    # How the user said that dates are written: "excel", "unix" or a pattern for `strptime`.
    # Or how a category's answers, codes or times are: "No/Yes", "00000" or "00:00".
    layout: str | None = None
    # Set when the kind is doubtful: the other kind that the user may want.
    alternative: Kind | None = None
    # How many numbers each cell of a vector column holds.
    width: Annotated[int, msgspec.Meta(ge=0, le=MAX_VECTOR_WIDTH)] = 0
    # The percent or currency sign that most of its numbers carry. Unless `asked`, no other fits.
    symbol: str | None = None
    # True when its times came with a zone, which Spark's types do not record.
    zoned: bool = False
    # The words that recur among its numbers or dates, such as "<1". They are counted as categories.
    words: tuple[str, ...] = ()
    # The words that occurred only once. A column that has had any word accepts every other.
    strays: tuple[str, ...] = ()
    # True when it joined a model that had already learned rows, in which it was empty.
    late: bool = False
    # Set when the first rows left its kind open to a further check: all its values differ, they are
    # words beside codes, or they are a category with many rare values.
    looks_like: Literal["identifier", "names", "varied"] | None = None

    @property
    def all_words(self) -> tuple[str, ...]:
        return self.words + self.strays

    @property
    def non_word(self) -> str:
        """The category, beside its `words`, of every cell that is a number or a date."""
        return f"({self.kind})"

    @property
    def is_awaited(self) -> bool:
        """Whether the column is ignored only because it has had no value yet."""
        return self.blank and self.kind == "ignore"


class LabelForm(Record, omit_defaults=True):
    """How rows give their labels, where each may have any number of them."""

    # What stands between the labels in a cell of text.
    separator: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    # If `y` was a matrix of 0 and 1, the labels of its columns.
    matrix: tuple[Label, ...] = ()


class Schema(Record, dict=True):
    """The columns of the training data, in order, apart from the label and the weight."""

    columns: tuple[Column, ...]
    # None when the labels were passed separately, as `y`.
    label: str | None
    weight: str | None = None
    # Further values that mean an empty cell, as canonical text.
    missing: tuple[str, ...] = ()
    # False when the training data had no names, so that columns match by position.
    named: bool = True
    # Set when the one column, MATRIX, is a matrix of counts: how wide it was in the sample.
    matrix_width: int | None = None
    # True when the user said that the label is a category, whatever it looks like.
    label_asked: bool = False
    # True when the model was begun on the first rows of a stream, whose dicts may gain keys.
    streamed: bool = False
    # Set when a row may have any number of labels.
    multilabel: LabelForm | None = None
    # The column that ties rows together, so that they are held out together.
    group: str | None = None

    def names(self, kind: Kind) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.kind == kind)

    def require(self, option: Option, *kinds: Kind) -> None:
        """Refuse an option that no column can use."""
        if not any(map(self.names, kinds)):
            cause = Message(
                "{} applies to {} columns, and there is none.", option, " or ".join(kinds)
            )
            fix = Message("Leave it out, or name one with {columns}.", columns={"NAME": "text"})
            raise NaivelyError(cause, fix)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def used(self) -> tuple[str, ...]:
        """The names of the columns that are not ignored."""
        return tuple(column.name for column in self.columns if column.kind != "ignore")

    @cached_property
    def only_text(self) -> str | None:
        """The name of the text column, if that is used and no other."""
        return self.used[0] if len(self.used) == 1 and self.used == self.names("text") else None

    @property
    def width(self) -> int:
        """How many columns the training data had, the ignored ones too."""
        return len(self.columns) if self.matrix_width is None else self.matrix_width

    def with_columns(self, columns: Iterable[Column]) -> "Schema":
        """The schema with these columns added, or in place of those of the same names."""
        by_name = self.by_name | {column.name: column for column in columns}
        return self.replace(columns=tuple(by_name.values()))

    def with_targets(self, label: str | None, weight: str | None) -> "Schema":
        """The schema for data whose label or weight column, where given, has another name."""
        label = self.label if label is None else label
        return self.replace(label=label, weight=weight or self.weight)

    def with_label_form(self, form: LabelForm | None) -> "Schema":
        """The schema for data that was said to have several labels a row, if it was."""
        if form is None:
            return self
        if self.multilabel is None:
            fix = Message("Train a new model with {multilabel}.", multilabel="all")
            raise NaivelyError("The model gives a row one label, and cannot take several.", fix)
        form = LabelForm(form.separator or self.multilabel.separator, self.multilabel.matrix)
        return self.replace(multilabel=form)

    def locate(self, batch: Batch) -> dict[str, _Key]:
        """Where each column is, for those that the batch has."""
        names = list(batch.columns)
        if batch.matrix is not None:
            # A sparse file is as wide as its highest index so far, and so has no width to check.
            if not batch.named:
                self._check_width(batch.matrix.shape[1])
            return {
                name: position
                for position, name in enumerate(self.by_name)
                if not batch.named or name == position_name(position)
            }
        if self.matrix_width is not None:
            return {}
        if names == [TEXT] and (not batch.named or TEXT not in self.by_name):
            only = self.used if len(self.used) == 1 else self.names("text")
            if len(only) == 1:
                return {only[0]: TEXT}
            if not batch.named:
                raise NaivelyError(
                    f"{batch.origin} is plain text, but the model reads the columns "
                    f"{errors.listed(self.used)}.",
                    "Give each row's cells by name, as in a dict or a table.",
                )
        if batch.named:
            found: dict[str, _Key] = dict(errors.match(self.by_name, batch.columns))
            names = [name for name in names if name not in (self.label, self.weight)]
            in_order = not self.named and (len(names) == 1 or not batch.ragged)
            if found or not in_order or len(names) != self.width:
                return found
        self._check_width(len(names))
        return dict(zip(self.by_name, names, strict=True))

    def matrix_positions(self, batch: Batch) -> dict[str, int]:
        """Where a table's columns are in the matrix of the training data, from left to right.

        A dict gives only the counts that are not 0, as in {3: 1} or {"x3": 1}.
        """
        names = [name for name in batch.columns if name not in (self.label, self.weight)]
        if not batch.ragged:
            self._check_width(len(names))
            return {name: position for position, name in enumerate(names)}
        positions, most = {}, MAX_FEATURES if self.named else self.width
        for name in names:
            numbered = re.fullmatch(r"x?([0-9]{1,9})", name)
            if not numbered or int(numbered[1]) >= most:
                raise NaivelyError(
                    f"The model was trained on a matrix, which has no column {errors.shown(name)}.",
                    f"Its columns are x0 to x{self.width - 1}.",
                )
            positions[name] = int(numbered[1])
        return dict(sorted(positions.items(), key=lambda item: item[1]))

    def _check_width(self, width: int) -> None:
        if width != self.width:
            expected = f"NaiveBayes is expecting {self.width} features as input"
            raise NaivelyError(f"X has {width} features, but {expected}.")

    def difference(self, other: "Schema") -> str | None:
        """Why counts made with the two schemas cannot be added, or None if they can."""
        each = "{} in the first and {} in the second".format
        mine = {errors.fold(name): self.by_name[name] for name in self.used}
        theirs = {errors.fold(name): other.by_name[name] for name in other.used}
        for key, column in (mine | theirs).items():
            if key not in mine or key not in theirs:
                which = "first" if key in mine else "second"
                return f"only the {which} uses column {column.name!r}"
            one, name = mine[key], f"column {column.name!r}"
            if one.kind != column.kind:
                return f"{name} is {each(one.kind, column.kind)}"
            if len({one.unit, column.unit} - {None}) > 1:
                return f"{name} is {each(f'in {one.unit!r}', f'in {column.unit!r}')}"
            if one.minus != column.minus:
                return f"they differ in which of CR and DR is negative in {name}"
            if one.width != column.width:
                return f"the vectors of {name} have {each(f'{one.width} numbers', column.width)}"
            if one.name != column.name:
                return f"the first has column {one.name!r}, the second {column.name!r}"
        if not self.named and not other.named and self.width != other.width:
            return f"the first has {self.width} columns, the second {other.width}"
        if odd := set(self.missing) ^ set(other.missing):
            return f"only one of them takes {min(odd)!r} to be an empty cell"
        return None


class KindError(NaivelyError):
    """A cell does not fit its column's kind. `batch` holds its row, to infer the kind again."""

    batch: Batch


class CellError(Notice):
    """A KindError from code that sees only cells. `row` is the cell's position among them."""

    def __init__(self, row: int, cause: str | Message, fix: str | Message = "") -> None:
        super().__init__(cause, fix)
        self.row = row
        # The rows to infer the kind from again.
        self.rows = [row]

    def located(self, batch: Batch) -> tuple[Message, Message]:
        """The cause, prefixed with the file and row number, and the fix."""
        return Message("{}: {}", batch.place(self.row), self.cause), self.fix


def find_column(batch: Batch, name: str, role: str) -> str:
    """The batch's name for the column that the user calls `name`."""
    if (found := batch.name_of(name)) is not None:
        return found
    cause = f"{batch.origin} has no column {errors.shown(name)} for the {role}."
    raise NaivelyError(cause, errors.suggestion(name, batch.columns))
