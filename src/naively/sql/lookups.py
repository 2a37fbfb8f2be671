"""Tables of evidence as SQL expressions over the cells of a row and the class number `n`.

PostgreSQL compiles a query's expressions once a table has a few thousand rows, and DuckDB plans
each branch, so for them a table is an array. SQLite has no arrays, and gets nested CASEs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from naively.arrays import Floats, Ids
from naively.evidence.shapes import Axis
from naively.sql.dialects import Dialect
from naively.sql.row_parsing import ParsedRow


class CaseLookups:
    def __init__(self, dialect: Dialect, cells: ParsedRow) -> None:
        self._dialect, self._cells = dialect, cells

    def pick(self, index: str, literals: Sequence[str]) -> str:
        """The literal at an index, which counts from 0."""
        cases = "".join(f" WHEN {n} THEN {literal}" for n, literal in enumerate(literals))
        return f"CASE {index}{cases} END"

    def by_class(self, numbers: Floats) -> str:
        """The number for class `n`, or NULL where it is minus infinity."""
        real = self._dialect.real
        return self.pick("n", ["NULL" if x == -np.inf else real(x) for x in numbers.tolist()])

    def look_up(self, axes: Sequence[Axis], slots: Ids, log: Floats) -> str:
        """The evidence of the row's slots for class `n`, or 0 if they are not listed."""
        return self._nested(axes, sorted(zip(slots.tolist(), map(self.by_class, log), strict=True)))

    def is_listed(self, axes: Sequence[Axis], slots: Ids) -> str:
        """1 if the row's slots are listed, or else 0."""
        return self._nested(axes, [(line, "1") for line in sorted(slots.tolist())])

    def _nested(self, axes: Sequence[Axis], entries: list[tuple[list[int], str]]) -> str:
        if not axes:
            return entries[0][1]
        axis, dialect = axes[0], self._dialect
        x = self._cells.name(axis.column, axis.calendar)
        results = {
            slot: self._nested(axes[1:], [(slots[1:], result) for slots, result in group])
            for slot, group in itertools.groupby(entries, lambda entry: entry[0][0])
        }
        cases = [f"WHEN {x} IS NULL THEN {results.pop(-1, '0')}"]
        if axis.values is None and axis.points is None and not axis.calendar:
            edges = [] if axis.edges is None else axis.edges.tolist()
            cases += [
                f"WHEN {x} < {dialect.real(edge)} THEN {results.get(slot, '0')}"
                for slot, edge in enumerate(edges)
                if results.get(slot) != results.get(slot + 1)
            ]
            return f"CASE {' '.join(cases)} ELSE {results.get(len(edges), '0')} END"
        cases += [f"WHEN {x} = {self._value(axis, at)} THEN {then}" for at, then in results.items()]
        return f"CASE {' '.join(cases)} ELSE 0 END"

    def _value(self, axis: Axis, slot: int) -> str:
        if axis.points is not None:
            return self._dialect.real(float(axis.points[slot]))
        return str(slot) if axis.values is None else self._dialect.string(axis.values[slot])


class ArrayLookups:
    """The same expressions as `CaseLookups` gives, at a size that does not grow with the tables."""

    def __init__(self, dialect: Dialect, cells: ParsedRow) -> None:
        self._dialect, self._cells = dialect, cells

    def pick(self, index: str, literals: Sequence[str]) -> str:
        return f"(ARRAY[{', '.join(literals)}])[{index} + 1]"

    def by_class(self, numbers: Floats) -> str:
        return f"({self._doubles(numbers)})[n + 1]"

    def look_up(self, axes: Sequence[Axis], slots: Ids, log: Floats) -> str:
        classes = log.shape[1]
        # The first line is for slots that are not listed.
        table = self._doubles(np.append(np.zeros(classes), log))
        return f"({table})[{self._line(axes, slots)} * {classes} + n + 1]"

    def is_listed(self, axes: Sequence[Axis], slots: Ids) -> str:
        return f"least(1, {self._line(axes, slots)})"

    def _line(self, axes: Sequence[Axis], slots: Ids) -> str:
        """The row's line of `slots`, from 1, or 0 if it has none. Found by a mixed-radix key."""
        key, keys = "CAST(0 AS BIGINT)", [0] * len(slots)
        for axis, digits in zip(axes, (slots.T + 1).tolist(), strict=True):
            x, base = self._cells.name(axis.column, axis.calendar), max(digits) + 2
            # Slots past the last that is listed share one digit. An unknown value has none.
            digit = f"CASE WHEN {x} IS NULL THEN 0 ELSE {self._digit(axis, x, base - 1)} END"
            key = f"({key} * {base} + {digit})"
            keys = [known * base + own for known, own in zip(keys, digits, strict=True)]
        return f"coalesce(array_position({self._array(map(str, keys), 'BIGINT')}, {key}), 0)"

    def _digit(self, axis: Axis, x: str, most: int) -> str:
        """The slot of a cell that is not empty, plus 1, and at most `most`."""
        if axis.calendar:
            return f"least(CAST({x} AS INTEGER) + 1, {most})"
        if axis.values is not None:
            values = ", ".join(map(self._dialect.string, axis.values[:most]))
            return f"array_position(CAST(ARRAY[{values}] AS TEXT[]), {x})"
        if axis.points is not None:
            return f"array_position({self._doubles(axis.points[:most])}, {x})"
        if axis.edges is None or not len(edges := axis.edges[: most - 1]):
            return "1"
        return "1 + " + self._dialect.bucket.format(x=x, edges=self._doubles(edges))

    def _doubles(self, numbers: Floats) -> str:
        texts = ("NULL" if x == -np.inf else repr(x) for x in numbers.tolist())
        return self._array(texts, self._dialect.double)

    def _array(self, texts: Iterable[str], kind: str) -> str:
        opening, closing = self._dialect.brackets
        return f"CAST('{opening}{','.join(texts)}{closing}' AS {kind}[])"
