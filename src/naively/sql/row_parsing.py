"""Reading a database row as `predict` reads a row, whatever types its columns have."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping

from naively.evidence.shapes import Calendar
from naively.schema import Column, Schema
from naively.schema.numbers import ANSWERS, GAPS, number_readings
from naively.sql.dialects import SQLITE, Dialect, identifier

# All that `str.strip` removes. The last of them is the ideographic space.
_SPACES = "".join(char for char in map(chr, range(0x3001)) if char.isspace())


class ParsedRow:
    """The steps that turn a row of `t` into canonical texts and numbers, NULL where empty."""

    def __init__(self, schema: Schema, dialect: Dialect, values: Mapping[str, list[str]]) -> None:
        """`values` has the columns to read, each with the categories that the model knows."""
        self._schema, self._dialect, self._values = schema, dialect, values
        self._names = {column: f"x{number}" for number, column in enumerate(values, 1)}

    def name(self, column: str, calendar: Calendar | None = None) -> str:
        """The expression for a cell, or a part of its date, in the step `cells`."""
        x = self._names[column]
        if calendar == "weekday":
            # Day 0 was a Thursday. The remainder operator differs between databases below 0.
            return f"(floor({x} / 86400) + 3 - 7 * floor((floor({x} / 86400) + 3) / 7.0))"
        if calendar == "hour":
            return f"(floor({x} / 3600) - 24 * floor({x} / 86400))"
        return self._dialect.month.format(x=x) if calendar else x

    def steps(self) -> dict[str, str]:
        """Each step's query by its name. The last is `cells`."""
        if not self._names:
            return {"cells": "SELECT 0 AS x0"}
        columns = [(self._schema.by_name[name], x) for name, x in self._names.items()]
        spaces = f"(SELECT {self._dialect.string(_SPACES)} AS spaces) AS constants"
        layers = [
            ("trimmed", self._trimmed, spaces),
            ("parsed", self._parsed, "trimmed"),
            ("cells", self._canonical, "parsed"),
        ]
        steps = {}
        for name, read, source in layers:
            selected = ",\n".join(f"  {read(column, x)} AS {x}" for column, x in columns)
            steps[name] = f"SELECT\n{selected}\nFROM {source}"
        return steps

    def _trimmed(self, column: Column, x: str) -> str:
        template = self._dialect.text if column.kind == "category" else self._dialect.numeric
        return template.format(x=f"t.{identifier(column.name)}")

    def _parsed(self, column: Column, x: str) -> str:
        dialect = self._dialect
        if column.kind == "category":
            whole = dialect.whole.format(x=x)
            return f"CASE WHEN lower({x}) IN ('true', 'false') THEN lower({x}) ELSE {whole} END"
        empty = f"{x} IS NULL OR lower({x}) IN ({self._listed(GAPS)})"
        if self._schema.missing:
            empty += f" OR {x} IN ({self._listed(self._schema.missing)})"
        if column.kind == "date":
            problem = dialect.string(f"column {column.name} needs dates such as 2024-12-31, not ")
            seconds = dialect.seconds.format(x=x, problem=f"{problem} || {x}")
            return f"CASE WHEN {empty} THEN NULL ELSE CAST({seconds} AS {dialect.double}) END"
        problem = dialect.string(f"column {column.name} needs numbers such as 1234.5, not ")
        number = dialect.number.format(x=x, problem=f"{problem} || {x}")
        words = ANSWERS if column.kind == "binary" else ("true", "false")
        yes, no = (self._listed(w for w in words if ANSWERS[w] == truth) for truth in (1, 0))
        return (
            f"CASE WHEN {empty} THEN NULL WHEN lower({x}) IN ({yes}) THEN 1 "
            f"WHEN lower({x}) IN ({no}) THEN 0 ELSE {number} END"
        )

    def _canonical(self, column: Column, x: str) -> str:
        """The cell as the model spells it, or NULL if it is one of the user's missing values."""
        dialect, missing = self._dialect, self._schema.missing
        if column.kind != "category":
            numbers = [
                found["point"] for text in missing if "point" in (found := number_readings(text))
            ]
            if not numbers or column.kind == "date":
                return x
            return f"CASE WHEN {x} NOT IN ({', '.join(map(dialect.real, numbers))}) THEN {x} END"
        cases = [f"WHEN {dialect.string(text)} THEN NULL" for text in ("", *missing)]
        for other, value in self._other_spellings(self._values[column.name]).items():
            cases.append(f"WHEN {dialect.string(other)} THEN {dialect.string(value)}")
        return f"CASE {x} {' '.join(cases)} ELSE {x} END"

    def _other_spellings(self, values: list[str]) -> dict[str, str]:
        spellings = {unicodedata.normalize("NFD", value): value for value in values}
        spellings |= {"-0": "0", "-0.0": "0"}
        if self._dialect is SQLITE:
            # SQLite stores true and false as numbers.
            spellings |= {"1": "true", "0": "false"}
        known = set(values)
        return {a: b for a, b in spellings.items() if a not in known and b in known}

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self._dialect.string, sorted(texts)))
