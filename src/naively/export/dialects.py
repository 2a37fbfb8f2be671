"""What SQLite, DuckDB and PostgreSQL spell differently, and reading a row as `predict` does."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np

from naively.base.errors import NaivelyError, shown
from naively.base.types import Array, Floats, Record
from naively.model.shapes import Axis
from naively.schema import Column
from naively.schema.coding import in_layout
from naively.schema.numbers import ANSWERS, GAPS, TRUTHS, number_readings

# Databases read more than this, each in its own way, so any other text stops the query.
_NUMBER = "'^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$'"
_DAY = "^(0001|[1-9][0-9][0-9][0-9])-[0-9][0-9]-[0-9][0-9]"
_TIME = "[ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ZONE = " ?(Z|UTC|[-+][01][0-9](:?[0-5][0-9]|:[0-5][0-9]:[0-5][0-9])?)$"
_NAIVE, _ZONED = f"'{_DAY}({_TIME})?$'", f"'{_DAY}{_TIME}{_ZONE}'"
_WHOLE = r"'^[+]?(-?(0|[1-9][0-9]*))([.]0+)?$'"
_TIMESTAMPS = "'timestamp without time zone', 'timestamp with time zone'"
_AS_WHOLE = "CAST(CAST({x} AS INTEGER) AS TEXT)"
# From seconds since 1970, whose first day was a Thursday. Databases differ in a remainder below 0.
_CALENDARS = {
    "weekday": "(floor({x} / 86400) + 3 - 7 * floor((floor({x} / 86400) + 3) / 7.0))",
    "hour": "(floor({x} / 3600) - 24 * floor({x} / 86400))",
}
# All that `str.strip` removes. The last of them is the ideographic space.
_SPACES = "".join(char for char in map(chr, range(0x3001)) if char.isspace())


class Dialect(Record, kw_only=True):
    """Templates of SQL, in which {x} is a cell. The defaults are PostgreSQL's."""

    double: str = "DOUBLE PRECISION"
    cast: str = "CAST"
    char: str = "chr"
    greatest: str = "greatest"
    least: str = "least"
    # The name of a cell's type. coalesce turns a domain into the type that it is based on.
    type: str = "CAST(pg_typeof(coalesce({x}, NULL)) AS TEXT)"
    # The names in each group of types that is read in its own way.
    texts: str = "'text', 'character varying', 'character'"
    fractions: str = "'real', 'double precision', 'numeric'"
    singles: str = "'real'"
    intervals: str = "'interval'"
    times: str = "'time without time zone'"
    others: str = f"'interval', 'bytea', 'json', 'jsonb', {_TIMESTAMPS}"
    # A cell of any type as text, trimmed of `spaces`, whatever the session's settings or the
    # column's collation. JSON gives ISO dates under any DateStyle. An array is as COPY writes it.
    text: str = (
        "btrim(CASE json_typeof(to_json({x})) WHEN 'array' THEN CAST({x} AS TEXT) "
        """ELSE to_json({x}) #>> '{{}}' END COLLATE "C", spaces)"""
    )
    # Trimmed text in Unicode's composed form, with 12.0 and +12 as 12. SQLite is given the
    # composed text as {other}.
    canonical: str = rf"regexp_replace(normalize({{x}}), {_WHOLE}, E'\\1')"
    # Trimmed text as a finite number, or as seconds since 1970. NULL if it is not one.
    number: str = f"CASE WHEN {{x}} ~ {_NUMBER} THEN CAST({{x}} AS DOUBLE PRECISION) END"
    seconds: str = (
        f"CASE WHEN {{x}} ~ {_NAIVE} THEN extract(epoch FROM {{cast}}({{x}} AS TIMESTAMP)) "
        f"WHEN {{x}} ~ {_ZONED} THEN extract(epoch FROM {{cast}}({{x}} AS TIMESTAMPTZ)) END"
    )
    # An expression that stops the query with the message {x}. A cast that fails quotes its text.
    error: str = "CAST({x} AS DOUBLE PRECISION)"
    # The month, from seconds since 1970.
    month: str = "extract(month FROM to_timestamp({x}) AT TIME ZONE 'UTC')"
    # The query {x} as a CTE that is evaluated once, however often its columns are used.
    step: str = "AS MATERIALIZED (\n{x}\n)"
    # The table {t}, joined laterally to each row's winner and probability from the CTEs {steps}.
    lateral_join: str = (
        "{t}\nCROSS JOIN LATERAL (\n{steps}\n"
        "SELECT {winner} AS winner, {probability} AS probability\nFROM ranked\n) AS answer"
    )
    winner: str = "answer.winner"
    probability: str = "answer.probability"
    # An array literal's brackets, and the number of its {edges} that are at most {x}. SQLite has no
    # arrays. The others need them, since they compile every branch of a CASE.
    brackets: str = "{}"
    bucket: str = "width_bucket({x}, {edges})"

    def pick(self, index: str, literals: Sequence[str]) -> str:
        """The literal at an index from 0."""
        if self.brackets:
            return f"(ARRAY[{', '.join(literals)}])[{index} + 1]"
        return f"CASE {index} {' '.join(f'WHEN {n} THEN {x}' for n, x in enumerate(literals))} END"

    def clipped(self, x: str, low: float, high: float) -> str:
        return f"{self.least}({self.greatest}({x}, {self.real(low)}), {self.real(high)})"

    def element(self, numbers: Array, index: str) -> str:
        """The number at an index from 0, or NULL where it is minus infinity."""
        if self.brackets:
            return f"({self._array(numbers)})[1 + {index}]"
        # A blob of equally wide numerals stands in for an array.
        texts = [text.replace("inf", "9e999") for text in self._literals(numbers)]
        width, kind = max(map(len, texts)), "INTEGER" if numbers.dtype.kind == "i" else "REAL"
        blob = f"CAST('{''.join(text.rjust(width) for text in texts)}' AS BLOB)"
        size = f"length(CAST('{' ' * width}' AS BLOB))"
        return f"nullif(CAST(substr({blob}, 1 + ({index}) * {size}, {size}) AS {kind}), -9e999)"

    def position(self, values: list[str] | Array, x: str) -> str:
        """Where `x` is among the values, from 1, or else NULL."""
        if self.brackets:
            return f"array_position({self._array(values)}, {x})"
        cases = (f"WHEN {value} THEN {at}" for at, value in enumerate(self._literals(values), 1))
        return f"CASE {x} {' '.join(cases)} END" if len(values) else "NULL"

    def edges_below(self, edges: Floats, x: str) -> str:
        """How many of these ascending numbers are at most `x`."""
        if self.brackets:
            return self.bucket.format(x=x, edges=self._array(edges))
        cases = (f"WHEN {x} < {edge} THEN {at}" for at, edge in enumerate(self._literals(edges)))
        return f"CASE {' '.join(cases)} ELSE {len(edges)} END"

    def _array(self, values: list[str] | Array) -> str:
        if isinstance(values, list):
            return f"CAST(ARRAY[{', '.join(self._literals(values))}] AS TEXT[])"
        texts = ",".join("NULL" if x == -np.inf else repr(x) for x in values.tolist())
        kind = "BIGINT" if values.dtype.kind == "i" else self.double
        return f"CAST('{texts.join(self.brackets)}' AS {kind}[])"

    def _literals(self, values: list[str] | Array) -> list[str]:
        if isinstance(values, list):
            return [*map(self.string, values)]
        return [*map(str if values.dtype.kind == "i" else self.real, values.tolist())]

    def string(self, text: str) -> str:
        """A literal. Backslashes and controls use char(), since some settings interpret them."""
        _check_writable(text)
        pieces = []
        for plain, chars in itertools.groupby(text, lambda c: c.isprintable() and c != "\\"):
            if plain:
                pieces.append("'" + "".join(chars).replace("'", "''") + "'")
            else:
                pieces += [f"{self.char}({ord(char)})" for char in chars]
        return " || ".join(pieces) or "''"

    def real(self, number: float) -> str:
        """A literal that is read as exactly this double."""
        # SQLite rounds twice, which can miss by one bit unless the digits are few or in full.
        in_full = self is SQLITE and round(float(number), 4) != number
        text = f"{number:.17g}" if in_full else repr(float(number))
        # Without an exponent, DuckDB reads a decimal, whose sums can overflow.
        return f"{text}e0" if self is DUCKDB and "e" not in text else text


def identifier(name: str) -> str:
    _check_writable(name)
    return '"' + name.replace('"', '""') + '"'


def _check_writable(text: str) -> None:
    if "\0" in text:
        raise NaivelyError(f"{shown(text)} has a NUL character, which SQL rejects.", "Remove it.")


SQLITE = Dialect(
    double="REAL",
    char="char",
    greatest="max",
    least="min",
    type="typeof({x})",
    texts="'text'",
    fractions="'real'",
    singles="",
    intervals="",
    times="",
    others="'blob'",
    text="trim(CAST({x} AS TEXT), spaces)",
    canonical=(
        f"CASE WHEN {{x}} = '+' || {_AS_WHOLE} OR {{x}} GLOB '*0' AND rtrim({{x}}, '0') "
        f"IN ({_AS_WHOLE} || '.', '+' || {_AS_WHOLE} || '.') THEN {_AS_WHOLE} ELSE {{other}} END"
    ),
    number=(
        "CASE WHEN CAST({x} AS NUMERIC) = {x} AND abs(CAST({x} AS REAL)) < 1e999 "
        "THEN CAST({x} AS REAL) END"
    ),
    # strftime accepts 30 February and 24:00, and rounds a fraction of a second.
    seconds=(
        "CASE WHEN {x} >= '0001' AND date(substr({x}, 1, 10), '+0 days') = substr({x}, 1, 10) "
        "AND (length({x}) = 10 OR {x} GLOB '??????????[ T][0-2]*' AND substr({x}, 12) < '24') "
        "THEN CASE WHEN substr({x}, 20) GLOB '.[0-9]*' THEN CAST(substr({x}, 20) AS REAL) "
        "+ strftime('%s', substr({x}, 1, 19) || ltrim(substr({x}, 21), '0123456789')) "
        "ELSE strftime('%s', {x}) END END"
    ),
    # No function raises an error on request. An invalid JSON path does, and the error quotes it.
    error="json_extract('0', {x})",
    month="CAST(strftime('%m', {x}, 'unixepoch') AS INTEGER)",
    step="AS (\n{x}\nLIMIT -1 OFFSET 0\n)",
    # SQLite has no LATERAL, but the argument of json_each may refer to the joined row.
    lateral_join=(
        "{t},\njson_each((\n{steps}\n"
        "SELECT json_object(CAST({winner} AS TEXT), {probability})\nFROM ranked\n)) AS answer"
    ),
    winner="CAST(answer.key AS INTEGER)",
    probability="answer.value",
    brackets="",
)

DUCKDB = Dialect(
    double="DOUBLE",
    cast="TRY_CAST",
    type="split_part(typeof({x}), '(', 1)",
    texts="'VARCHAR', 'ENUM'",
    fractions="'FLOAT', 'DOUBLE', 'DECIMAL'",
    singles="'FLOAT'",
    intervals="'INTERVAL'",
    times="'TIME'",
    others="'INTERVAL', 'BLOB', 'TIMESTAMP', 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMP_S', "
    "'TIMESTAMP_MS', 'TIMESTAMP_NS', 'BIT'",
    text='trim(CAST({x} AS TEXT) COLLATE "C", spaces)',
    canonical=rf"regexp_replace(nfc_normalize({{x}}), {_WHOLE}, '\1')",
    number=(
        f"CASE WHEN {{x}} ~ {_NUMBER} AND isfinite(TRY_CAST({{x}} AS DOUBLE)) "
        "THEN TRY_CAST({x} AS DOUBLE) END"
    ),
    error="error({x})",
    month="month(make_timestamp(CAST(floor({x}) AS BIGINT) * 1000000))",
    step="AS (\n{x}\n)",
    brackets="[]",
    bucket="len(list_filter({edges}, lambda edge: edge <= {x}))",
)

DIALECTS = {"sqlite": SQLITE, "duckdb": DUCKDB, "postgres": Dialect()}


class Cell(Record):
    """A column of the table `t`, which is `x` in the steps that read it, and NULL where empty.

    A cell is read as `predict` reads it, or else it stops the query.
    """

    column: Column
    x: str
    axes: list[Axis]
    missing: tuple[str, ...]
    dialect: Dialect

    def digit(self, axis: Axis, most: int) -> str:
        """The cell's slot on an axis plus 1, up to `most`. It is NULL for an unknown value."""
        dialect, x = self.dialect, self.x
        if axis.values is not None and self.column.words:
            x = f"CASE WHEN {x} IS NULL THEN word_{x} ELSE '{self.column.non_word}' END"
        if axis.calendar:
            part = _CALENDARS.get(axis.calendar, dialect.month).format(x=x)
            digit = f"{dialect.least}(CAST({part} AS INTEGER) + 1, {most})"
        elif (listed := axis.points if axis.values is None else axis.values) is not None:
            digit = dialect.position(listed[:most], x)
        elif axis.edges is not None and len(edges := axis.edges[: most - 1]):
            digit = f"1 + {dialect.edges_below(edges, x)}"
        else:
            digit = "1"
        return f"CASE WHEN {x} IS NULL THEN 0 ELSE {digit} END"

    def selected(self) -> list[str]:
        """What each of the three steps selects: trimmed text, parsed, and as the model has it."""
        x, cell = self.x, f"t.{identifier(self.column.name)}"
        text = self.dialect.text.format(x=cell)
        if self.column.kind == "category":
            steps = self._category_text(cell, text), self._canonical(), self._category()
        else:
            steps = self._number_text(cell, text), self._parsed(), self._number()
        selected = [f"{step} AS {x}" for step in steps]
        if self.column.words:
            selected[1] += f", CASE WHEN {self._is_word()} THEN {x} END AS word_{x}"
            selected[2] += f", word_{x}"
        return selected

    def _category_text(self, cell: str, text: str) -> str:
        error = f"CAST({self._error('text, or plain numbers', text)} AS TEXT)"
        # Python and the databases differ in when they round a fraction or give it an exponent.
        digits = f"ltrim({text}, '-')"
        is_odd = f"ltrim({digits}, '.0123456789') <> '' OR rtrim({digits}, '0') LIKE '0.0000%'"
        is_odd += f" OR CAST({text} AS REAL) <> {cell}" if self.dialect is SQLITE else ""
        fraction = (
            f"CASE WHEN lower({text}) = 'nan' THEN NULL WHEN {is_odd} THEN {error} "
            f"WHEN {text} LIKE '%.%' THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"
        )
        cases = {self.dialect.others: error, self.dialect.fractions: fraction}
        # Only Python pads a fraction of a second with zeros.
        cases[self.dialect.times] = f"CASE WHEN {text} LIKE '%.%' THEN {error} ELSE {text} END"
        return self._by_type(cell, cases, text)

    def _canonical(self) -> str:
        x = self.x
        other = self._composed() if self.dialect is SQLITE else x
        return (
            f"CASE WHEN lower({x}) IN ('true', 'false') THEN lower({x}) "
            f"WHEN {x} = '-0' OR {x} LIKE '%0' AND rtrim({x}, '0') = '-0.' THEN '0' "
            f"ELSE {self.dialect.canonical.format(x=x, other=other)} END"
        )

    def _composed(self) -> str:
        """SQLite cannot normalise text, so this composes each accented letter of the model's."""
        letters = {*"".join([*self._known(), *self.missing])}
        pairs = [
            f"({n}, {self.dialect.string(spelling)}, {self.dialect.string(letter)})"
            for n, (spelling, letter) in enumerate(_other_spellings(letters))
        ]
        if not pairs:
            return self.x
        return (
            f"CASE WHEN {self.x} IN ({self._listed(self._known())}) THEN {self.x} ELSE "
            f"(WITH RECURSIVE pairs(n, old, new) AS (VALUES {', '.join(pairs)}), done(n, text) AS "
            f"(SELECT 0, {self.x} UNION ALL SELECT n + 1, replace(text, old, new) "
            f"FROM done JOIN pairs USING (n)) SELECT text FROM done WHERE n = {len(pairs)}) END"
        )

    def _category(self) -> str:
        """NULL if empty, and otherwise `in_layout`."""
        x, layout = self.x, self.column.layout or ""
        if self.dialect is SQLITE and self._known() == {"false", "true"}:
            layout = "false/true"  # It stores them as 0 and 1, and older models have no layout.
        cases = [f"WHEN {x} IN ({self._listed(['', *self.missing])}) THEN NULL"]
        if layout.isdigit():
            digits = f"ltrim({x}, '0')"
            zeros = f"substr('{layout}', 1 + length({digits}))"
            cases.append(f"WHEN ltrim({x}, '0123456789') = '' THEN {zeros} || {digits}")
        elif layout:
            clocks = (value[start:5] for value in self._known() for start in (0, 1))
            others = {*TRUTHS, *(clock + end for clock in clocks for end in ("", ":00"))}
            cases += [
                f"WHEN {x} = '{text}' THEN '{in_layout(text, layout)}'"
                for text in sorted(others)
                if in_layout(text, layout) != text
            ]
        return f"CASE {' '.join(cases)} ELSE {x} END"

    def _number_text(self, cell: str, text: str) -> str:
        column, dialect = self.column, self.dialect
        # A cast from text is valid whatever the column's type.
        span = f"CAST({text} AS INTERVAL)"
        # Twelve months are 360 days in `predict`, and 365.25 here.
        seconds = f"extract(epoch FROM {span}) - 453600 * extract(year FROM {span})"
        cases = {dialect.intervals: f"CAST({seconds} AS TEXT)"}
        if self._is_single():
            cases[dialect.singles] = f"CAST(CAST(CAST({text} AS REAL) AS {dialect.double}) AS TEXT)"
        if dialect is SQLITE:
            # Its text would have only 15 digits.
            cases[dialect.fractions] = cell
        # Text that the model would read in another way: 1.234 as thousands, or 2024-03-04 as April.
        if column.spelling == "comma" or (column.layout or "").startswith("%Y-%d"):
            misread = "____-%" if column.layout else "%.%"
            error = f"CAST({self._error('a type other than text', text)} AS TEXT)"
            cases[dialect.texts] = f"CASE WHEN {text} LIKE '{misread}' THEN {error} ELSE {text} END"
        return self._by_type(cell, cases, text)

    def _parsed(self) -> str:
        column, dialect, x = self.column, self.dialect, self.x
        empty = f"{x} IS NULL OR lower({x}) IN ({self._listed(GAPS)})"
        if self.missing:
            empty += f" OR {x} IN ({self._listed(self.missing)})"
        if column.all_words:
            empty += f" OR {self._is_word()}"
        if column.kind == "date":
            seconds = f"CAST({dialect.seconds.format(x=x, cast=dialect.cast)} AS {dialect.double})"
            error = self._error("dates such as 2024-12-31 08:30:00+01:00", x)
            return f"CASE WHEN {empty} THEN NULL ELSE coalesce({seconds}, {error}) END"
        error = self._error("numbers such as 1234.5", x)
        words = ANSWERS if column.kind == "binary" else ("true", "false")
        yes, no = (self._listed(w for w in words if ANSWERS[w] == truth) for truth in (1, 0))
        return (
            f"CASE WHEN {empty} THEN NULL WHEN lower({x}) IN ({yes}) THEN 1 "
            f"WHEN lower({x}) IN ({no}) THEN 0 "
            f"ELSE coalesce({dialect.number.format(x=x)}, {error}) END"
        )

    def _number(self) -> str:
        """NULL for one of the user's missing values, and in a binary column for a third value."""
        column, x = self.column, self.x
        readings = map(number_readings, () if column.kind == "date" else self.missing)
        gaps = [self.dialect.real(found["point"]) for found in readings if "point" in found]
        cases = [f"WHEN {x} IN ({', '.join(gaps)}) THEN NULL"] if gaps else []
        if column.kind == "binary":
            third = self._error("true or false", x) if column.asked else "NULL"
            cases.append(f"WHEN {x} NOT IN (0, 1) THEN {third}")
        return f"CASE {' '.join(cases)} ELSE {x} END" if cases else x

    def _by_type(self, cell: str, cases: Mapping[str, str], otherwise: str) -> str:
        kind = self.dialect.type.format(x=cell)
        branches = (f"WHEN {kind} IN ({names}) THEN {cases[names]}" for names in cases if names)
        return f"CASE {' '.join(branches)} ELSE {otherwise} END"

    def _error(self, needs: str, x: str) -> str:
        problem = self.dialect.string(f"column {self.column.name} needs {needs}, not ")
        return self.dialect.error.format(x=f"{problem} || {x}")

    def _known(self) -> set[str]:
        return {value for axis in self.axes for value in axis.values or ()}

    def _is_word(self) -> str:
        """A word that the model does not list stops the query, as any other text does."""
        words = {*self.column.all_words, *self._known()} - {*self.missing}
        return f"{self.x} IN ({self._listed(words)})"

    def _is_single(self) -> bool:
        """Whether training saw single-precision numbers, whose 0.1 is 0.10000000149."""
        arrays = (each for axis in self.axes for each in (axis.points, axis.edges))
        numbers = np.concatenate([[0], *(each for each in arrays if each is not None)])
        singles = numbers.clip(-1e38, 1e38).astype(np.float32)
        return bool(((singles == numbers) & (singles.astype(str).astype(float) != numbers)).any())

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.string, sorted(texts)))


def _other_spellings(letters: set[str]) -> list[tuple[str, str]]:
    """Each other way to write one of these letters, and that letter. The longest come first."""
    found = {(char, normalize("NFC", char)) for char in _replaced_letters()}
    for letter in letters:
        base, *marks = list(normalize("NFD", letter))
        for order, cut in itertools.product(itertools.permutations(marks), range(len(marks))):
            start = normalize("NFC", base + "".join(order[:cut]))
            found.add((start + "".join(order[cut:]), letter))
    pairs = [(a, b) for a, b in sorted(found) if a != b and normalize("NFC", a) == b in letters]
    return sorted(pairs, key=lambda pair: -len(normalize("NFD", pair[0])))


@functools.cache
def _replaced_letters() -> list[str]:
    """Those that normalising replaces, such as the sign for ohms. None is past this plane."""
    return [char for char in map(chr, range(0x30000)) if normalize("NFC", char) != char]


def reading_steps(cells: Iterable[Cell], dialect: Dialect) -> dict[str, str]:
    """The queries that read a row of `t`, by their names. The last is `cells`."""
    steps, source = {}, f"(SELECT {dialect.string(_SPACES)} AS spaces) AS constants"
    selected = [cell.selected() for cell in cells]
    for at, name in enumerate(["trimmed", "parsed", "cells"]):
        columns = ",\n  ".join(each[at] for each in selected) or "0 AS x0"
        steps[name], source = f"SELECT\n  {columns}\nFROM {source}", name
    return steps
