"""A schema from a sample of rows and the kinds that the user set, and the doubts that remain."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, cast, get_args

import numpy as np

from naively.base.errors import Message, NaivelyError, fold, match, shown, some, suggestion, warn
from naively.base.limits import MAX_COLUMNS
from naively.base.options import Kind
from naively.base.types import Sparse
from naively.io.batch import TEXT, Batch, Matrix, MatrixColumns, position_name, tidied
from naively.io.cells import Cells, is_nested, is_strings
from naively.io.memory import are_mail_columns
from naively.schema.coding import canonical, coded
from naively.schema.columns import MATRIX, CellError, Column, KindError, Schema, find_column
from naively.schema.dates import COUNTED_LAYOUTS, is_layout
from naively.schema.identifiers import Repeats, judged
from naively.schema.kinds import infer_float_kind, infer_kind, with_unit_and_words, word_counts
from naively.schema.parsing import kind_option, with_formats, without_missing
from naively.schema.rows import Rows
from naively.schema.vectors import infer_vector, with_width

_ByColumn: TypeAlias = Mapping[str, Repeats]
_Kinds: TypeAlias = str | Mapping[str, str] | None

_FORMATS = ("number:point", "number:comma", "date:dmy", "date:mdy")
# The values that the `columns` option accepts.
KINDS = (*get_args(Kind), *_FORMATS, *(f"date:{each}" for each in (*COUNTED_LAYOUTS, "PATTERN")))
_SETTLING_ROWS = 64
_RECURRING_ROWS = 20
_NAMED_COLUMNS = 5
_NOTE_WORDS = 16
# What pandas and Arrow call a column whose header is empty, which is usually a saved index.
_NO_NAME = re.compile(r"Unnamed: \d+(?:\.\d+)*|__index_level_\d+__|")
# The columns that `predict`, `suggest` and exported SQL add, and their prefixes for a taken name.
_ADDED = re.compile(
    r"(prediction|probability)(_\d+)?|reason_\d+|p_.+|familiarity|expected_cost|note"
)
_ANSWER = ("prediction", "probability")
_PREFIXES = re.compile(r"^(?:input_|model_|suggested_)+")


def _user_kinds(columns: _Kinds, names: list[str]) -> dict[str, Column]:
    """Those of the named columns to which the `columns` option gives a kind."""
    kinds = dict.fromkeys(names, columns) if isinstance(columns, str) else columns or {}
    found = match(kinds, dict.fromkeys(names))
    asked = {}
    for name, written in kinds.items():
        if name not in found:
            cause = f"There is no column {shown(name)} to read as {written}."
            raise NaivelyError(cause, suggestion(name, names))
        asked[found[name]] = _column(found[name], written)
    return asked


def read_as(schema: Schema, columns: _Kinds, missing: Iterable[str]) -> Schema:
    """A trained schema, for data with other formats of numbers and dates or more missing values."""
    names, changed = schema.used if isinstance(columns, str) else schema.by_name, []
    for name, asked in _user_kinds(columns, list(names)).items():
        trained = schema.by_name[name]
        if asked.kind != trained.kind:
            raise NaivelyError(
                f"Column {shown(name)} has the kind {trained.kind}, and only the format of a "
                "trained model's numbers and dates can change.",
                Message("Train again with {}.", kind_option(name, asked.kind)),
            )
        if asked.spelling or asked.layout:
            column = trained.replace(spelling=asked.spelling, layout=asked.layout, asked=True)
            changed.append(column)
    return schema.with_columns(changed).replace(missing=_gaps([*schema.missing, *missing]))


def _gaps(missing: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(canonical, missing)) - {""}))


def _column(name: str, written: str) -> Column:
    kind, _, form = written.partition(":")
    if written in (*get_args(Kind), *_FORMATS):
        return Column(name, cast("Kind", kind), "as asked", cast("Any", form or None), asked=True)
    if kind == "date" and is_layout(form):
        return Column(name, "date", "as asked", asked=True, layout=form)
    raise NaivelyError(
        f"{written!r} is not a kind.",
        f"The kinds are {', '.join(KINDS)}. A PATTERN is that of strptime, such as %y-%m-%d.",
    )


def infer_schema(
    sample: Batch,
    *,
    label: str | None,
    weight: str | None = None,
    group: str | None = None,
    columns: _Kinds = None,
    missing: Sequence[str] = (),
    plain: bool = False,
    repeats: _ByColumn | None = None,
) -> Schema:
    """Infer the kind of each column. `columns` overrides them: one for all, or some by name.

    With `plain`, a column of row numbers is kept, unless its name marks it as an id.
    `repeats` describes, for some columns, all the data of which this is a sample.
    """
    if sample.size == 0:
        raise NaivelyError(
            f"{sample.origin} has no rows: found 0 sample(s) while a minimum of 1 is required."
        )
    label = None if label is None else find_column(sample, label, "label")
    weight = None if weight is None else find_column(sample, weight, "weight")
    group = None if group is None else find_column(sample, group, "group")
    check_roles({"label": label, "weight": weight, "group": group})
    gaps = _gaps(missing)
    if sample.ragged and sample.size == 1 and isinstance(columns, Mapping):
        # The first of a stream of dicts need not have every key that is to come.
        given = [name.strip() for name in columns]
        known = match(given, [*sample.columns, label or "y"])
        sample = sample.with_columns({name: [""] for name in given if name not in known})
    names = [name for name in sample.columns if name not in (label, weight)]
    columns, label_asked = _without_label(columns, label or "y", names)
    schema = Schema((), label, weight, gaps, sample.named, None, label_asked, group=group)
    if (matrix := sample.matrix) is None:
        asked = _user_kinds(columns, names)
        asked |= {group: Column(group, "ignore", "the groups", asked=True)} if group else {}
        try:
            found = _infer_table(sample, schema, asked, plain, repeats or {})
        except CellError as error:
            raise NaivelyError(*error.located(sample)) from None
    elif _is_bag(matrix, columns):
        bag = Column(MATRIX, "counts", "a matrix of counts", asked=columns is not None)
        return schema.replace(columns=(bag,), matrix_width=matrix.shape[1])
    else:
        found = _infer_matrix(matrix, columns, gaps)
    if not found:
        only = shown(label or "y")
        raise NaivelyError(f"{sample.origin} has no column to learn from, only the label {only}.")
    schema = schema.with_columns(found)
    if schema.names("number"):
        # Beside numeric columns, an all-zero column is more likely numeric than an unset flag.
        zeros = [column for column in found if column.blank and column.kind == "binary"]
        return schema.with_columns(Column(each.name, "number", each.reason) for each in zeros)
    return schema


def check_roles(roles: dict[str, str | None]) -> None:
    """Refuse a column that has two roles, such as the label and the weight."""
    taken: dict[str, str] = {}
    for role, name in roles.items():
        if name is not None and taken.setdefault(fold(name), role) != role:
            cause = f"Column {shown(name)} cannot be both the {taken[fold(name)]} and the {role}."
            raise NaivelyError(cause, "Give each its own column.")


def _without_label(columns: _Kinds, label: str, names: list[str]) -> tuple[_Kinds, bool]:
    """The kinds of the other columns, and whether the label was said to be a category."""
    if columns is None or isinstance(columns, str):
        return columns, False
    kinds = dict(columns)
    key = match([label], kinds).get(label)
    if key is None or key in names:
        return kinds or None, False
    if kinds.pop(key) != "category":
        raise NaivelyError(f"Column {shown(key)} is the label, so its kind can only be category.")
    return kinds or None, True


def _is_bag(matrix: Matrix, columns: _Kinds) -> bool:
    if columns is not None or not isinstance(matrix, Sparse):
        return columns == "counts"
    # A negative entry may have duplicates, with which it sums to a valid count.
    return not (matrix.values < 0).any() or not (Sparse.of(tidied(matrix)).values < 0).any()


def _infer_matrix(matrix: Matrix, columns: _Kinds, missing: tuple[str, ...]) -> list[Column]:
    width = matrix.shape[1]
    if width > MAX_COLUMNS:
        raise NaivelyError(
            f"The matrix has {width:,} columns, and only counts may have over {MAX_COLUMNS:,}.",
            Message("Pass {columns}, with no negative values.", columns="counts"),
        )
    names = [position_name(position) for position in range(width)]
    asked = _user_kinds(columns, names)
    if any(column.kind == "vector" for column in asked.values()):
        raise NaivelyError(
            "The columns of a matrix hold single numbers, not vectors.",
            "To read each row as one vector, pass {'vector': list(X)} and no kind.",
        )
    if isinstance(matrix, Sparse):
        return [asked.get(name) or Column(name, "number", "0 where absent") for name in names]
    # One value other than 0 and 1 makes a column of numbers, so the first rows settle most.
    first = without_missing(matrix[:_SETTLING_ROWS], missing)
    settled = ((first != 0) & (first != 1) & ~np.isnan(first)).any(axis=0).tolist()
    values = MatrixColumns(matrix[:0] if all(settled) else matrix)
    return [
        asked.get(name)
        or (Column(name, "number", "numbers") if settled[at] else None)
        or infer_float_kind(name, without_missing(values[at], missing))
        for at, name in enumerate(names)
    ]


def _infer_table(
    sample: Batch, schema: Schema, asked: dict[str, Column], plain: bool, repeats: _ByColumn
) -> list[Column]:
    """The columns for a `schema` that has none yet."""
    label, missing = schema.label, schema.missing
    names = [name for name in sample.columns if name not in (label, schema.weight)]
    if names == [TEXT] and not sample.named and not asked:
        return [Column(TEXT, "text", "a list of strings")]
    if are_mail_columns(names):
        return [asked.get(name) or Column(name, "text", "a part of a message") for name in names]
    found: list[Column] = []
    alone, answers = len(names) == 1, _model_answers(sample, label or "")
    left_out = dict.fromkeys(answers, "a model's answers, which could give the label away")
    left_out |= dict.fromkeys(filter(_NO_NAME.fullmatch, names), "it has no name")
    left_out |= dict.fromkeys(_label_details(sample, label or ""), "it follows from the label")
    for name in names:
        cells = sample.columns[name]
        if name in asked:
            complete = with_width if asked[name].kind == "vector" else with_unit_and_words
            column = complete(asked[name], cells, missing)
        elif name in left_out and not alone:
            column = _ignored(name, left_out[name], cells, missing)
        else:
            vector = None if plain else infer_vector(name, cells, missing)
            column = vector or infer_kind(name, cells, missing, alone=alone)
            tuned = sample.named and not plain and not alone
            column = judged(column, cells, missing, repeats.get(name), tuned=tuned)
        found.append(column)
    return with_formats(found, sample, missing)


def _model_answers(sample: Batch, label: str) -> list[str]:
    """The columns that `predict`, `suggest` or SQL added, if their answers are of these classes."""
    bare = {name: _PREFIXES.sub("", name) for name in sample.columns}
    start = next((at for at, pair in enumerate(pairwise(bare.values())) if pair == _ANSWER), None)
    if start is None:
        return []
    added = [name for name in [*bare][start:] if _ADDED.fullmatch(bare[name])]
    guesses = _words_in(sample.columns[added[0]])
    classes = _words_in(sample.columns.get(label, sample.labels))
    if guesses and classes and guesses.isdisjoint(classes):
        return []
    # The notes of `predict` are a few phrases, which may name a class.
    if "note" in added and len(_words_in(sample.columns["note"]) - classes) > _NOTE_WORDS:
        added.remove("note")
    # Only `suggest` numbers the rows, and it adds nothing but the answer.
    is_numbered = len(added) == len(_ANSWER) and bare[first := next(iter(bare))] == "position"
    return [*added, first] if is_numbered else added


def _words_in(cells: Cells | None) -> set[str]:
    values = [] if cells is None or is_nested(cells) else coded(cells, ()).values
    return set(re.findall(r"\w+", " ".join(values)))


def _label_details(sample: Batch, label: str) -> list[str]:
    """The columns that describe the class and not the row, as `kind.id` does for `kind.name`.

    They are in the nearest object around the label, and have one value for each class. Unless most
    of the object does, it describes the row, and only other names for the classes are listed.
    """
    flat = {name: cells for name, cells in sample.columns.items() if not is_nested(cells)}
    parent, beside = fold(label), list[str]()
    while "." in parent and label in flat and not beside:
        parent = parent.rpartition(".")[0]
        beside = [name for name in flat if name != label and fold(name).startswith(f"{parent}.")]
    if not beside:
        return []
    labels = coded(flat[label], ())
    rows, classes = labels.codes >= 0, len(labels.values)
    # Where classes hardly recur, any column has one value for each.
    if not classes or rows.sum() - classes < min(classes, _RECURRING_ROWS):
        return []
    sizes, varying = {}, 0
    for name in beside:
        column = coded(flat[name], ())
        _, values = np.unique([labels.codes[rows], column.codes[rows]], axis=1)
        varying += len(values) > classes
        # A constant tells nothing, unless the sample has one class, as that of a sorted file may.
        if column.values and len(values) == classes and len({*values}) >= min(classes, 2):
            sizes[name] = len({*values})
    return [name for name in sizes if len(sizes) > varying or sizes[name] == classes]


def _ignored(name: str, reason: str, cells: Cells, missing: tuple[str, ...]) -> Column:
    """A column that is left out, with the kind that it would otherwise have."""
    try:
        kind = infer_kind(name, cells, missing, alone=True).kind
    except CellError:
        kind = "category"
    return Column(name, "ignore", reason, alternative=None if kind == "ignore" else kind)


def with_strays(rows: Rows, unread: Container[str] = ()) -> list[Column]:
    """The columns of numbers or dates that first hold a few stray words here, with those words."""
    if rows.size < 4 or rows.batch.matrix is not None:
        return []
    most, found = max(rows.size // 10, 1), []
    for column in rows.schema.columns:
        is_strict = column.kind in ("number", "date") and not column.all_words
        if is_strict and column.name not in unread and is_strings(cells := rows.cells(column.name)):
            try:
                rows.numbers(column.name)
            except KindError:
                words = word_counts(column, cells, rows.schema.missing)
                if 0 < sum(words.values()) <= most:
                    found.append(column.replace(strays=tuple(words)))
    return found


def with_codes_as_written(schema: Schema, batch: Batch) -> Schema:
    """The schema for rows to learn, in which the text 123 may be another code than 0123."""
    found = Rows(schema, batch).other_codes()
    return schema.with_columns(column.replace(layout=None) for column, _ in found)


def widened(schema: Schema, batch: Batch) -> Schema:
    """A trained schema, changed as far as it can be to fit more rows to learn."""
    return with_codes_as_written(schema.with_columns(with_strays(Rows(schema, batch))), batch)


def rows_to_score(
    schema: Schema, batches: Iterable[Batch], unread: Container[str] = ()
) -> Iterator[Rows]:
    """The batches as rows, in which a stray word among numbers or dates is a warning."""
    for batch in batches:
        rows = Rows(schema, batch)
        for column in with_strays(rows, unread):
            schema = schema.with_columns([column])
            rows = Rows(schema, batch)
            rows.warn_of_stray(column)
        yield rows


def check_some_column(schema: Schema, origin: str) -> None:
    """Refuse a schema whose every column is left out."""
    if schema.used:
        return
    # Those that could be used come first.
    columns = sorted(schema.columns, key=lambda column: column.blank)
    reasons = some([f"{shown(c.name)} ({c.reason})" for c in columns], _NAMED_COLUMNS)
    cause = f"{origin} has no column to learn from. Left out: {reasons}."
    raise NaivelyError(cause, _how_to_use(columns[0]))


def warn_of_doubts(schema: Schema) -> None:
    """Warn of each column whose kind is doubtful, and count those past the first few."""
    doubtful = [column for column in schema.columns if column.alternative]
    for column in doubtful[:_NAMED_COLUMNS]:
        fate = "left out" if column.kind == "ignore" else f"read as {column.kind}"
        confirm = kind_option(column.name, column.kind)
        warn(
            f"Column {shown(column.name)} is {fate} ({column.reason}).",
            Message("{} If this is right, pass {}.", _how_to_use(column), confirm),
        )
    if len(doubtful) > _NAMED_COLUMNS:
        more = len(doubtful) - _NAMED_COLUMNS
        warn(f"The kinds of {more:,} more columns are doubtful.", "The model's summary lists them.")


def _how_to_use(column: Column) -> str | Message:
    if column.alternative == "ignore":
        return "To use it, give each cell one value, such as its items joined by spaces."
    if column.alternative is None:
        return "Add a column that says something about each row."
    option = kind_option(column.name, column.alternative)
    return Message("Pass {} to read it as {}.", option, column.alternative)
