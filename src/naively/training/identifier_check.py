"""Checking on all the data whether a column is an identifier, which its first rows cannot show."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from naively.errors import Message, warn
from naively.names import shown
from naively.schema import Rows, Schema
from naively.schema.identifiers import Repeats, may_identify
from naively.schema.parsing import kind_option
from naively.sources.batch import Batch
from naively.training.data import HEAD_BYTES, HEAD_ROWS, Data, Folded

ByColumn = dict[str, Repeats]


def with_checked_identifiers(
    data: Data,
    head: Batch,
    schema: Schema,
    infer: Callable[[Mapping[str, Repeats]], Schema],
    work: Callable[[Data, Schema], Folded],
) -> Folded:
    """Do `work`, and start it again if its first pass shows that `schema` misjudged a column.

    `infer` gives the schema of `head`, given how some columns repeat in all the data.
    """
    # The margin is for a cluster, which only estimates how many rows fill a head.
    is_whole = head.size < HEAD_ROWS and head.nbytes < HEAD_BYTES / 2
    names = [] if is_whole or head.matrix is not None else _in_doubt(Rows(schema, head))
    if not names:
        return work(data, schema)
    try:
        return work(_Watched(data, schema, names, infer), schema)
    except _MisjudgedError as error:
        revised = error.schema
    return work(data, revised)


def _in_doubt(rows: Rows) -> list[str]:
    columns, missing = rows.schema.columns, rows.schema.missing
    return [c.name for c in columns if may_identify(c, rows.cells(c.name), missing)]


class _MisjudgedError(Exception):
    def __init__(self, schema: Schema) -> None:
        self.schema = schema


class _Watched:
    """Data whose first pass also counts the repeats of some columns."""

    def __init__(
        self,
        data: Data,
        schema: Schema,
        names: list[str],
        infer: Callable[[Mapping[str, Repeats]], Schema],
    ) -> None:
        self._data, self._schema, self._names, self._infer = data, schema, names, infer
        self.name, self.repeatable, self.head = data.name, data.repeatable, data.head

    def fold(
        self, job: Callable[[Iterable[Batch]], Folded], merge: Callable[[Folded, Folded], Folded]
    ) -> Folded:
        names, self._names = self._names, []
        if not names:
            return self._data.fold(job, merge)
        result: Folded
        watching = partial(_watch, job, self._schema, names)
        result, repeats = self._data.fold(watching, partial(_merge, merge))
        revised = self._infer(repeats)
        for name in names:
            column = revised.by_name[name]
            if column.kind == self._schema.by_name[name].kind:
                continue
            if self.repeatable:
                raise _MisjudgedError(revised)
            warn(
                f"The first rows of {self.name} gave column {shown(name)} the kind "
                f"{self._schema.by_name[name].kind}, but later rows do not bear that out.",
                Message("Train again with {}.", kind_option(name, column.kind)),
            )
        return result


def _watch(
    job: Callable[[Iterable[Batch]], Folded],
    schema: Schema,
    names: list[str],
    batches: Iterable[Batch],
) -> tuple[Folded, ByColumn]:
    repeats = {name: Repeats() for name in names}

    def watched() -> Iterator[Batch]:
        for batch in batches:
            rows = Rows(schema, batch)
            for name in names:
                repeats[name].add(rows.cells(name), schema.missing)
            yield batch

    return job(watched()), repeats


def _merge(
    merge: Callable[[Folded, Folded], Folded],
    one: tuple[Folded, ByColumn],
    other: tuple[Folded, ByColumn],
) -> tuple[Folded, ByColumn]:
    for name, repeats in one[1].items():
        repeats.merge(other[1][name])
    return merge(one[0], other[0]), one[1]
