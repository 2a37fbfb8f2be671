"""What SQLite, DuckDB and PostgreSQL spell differently."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from naively.errors import NaivelyError
from naively.names import shown

_WHOLE = r"'^[+]?(-?(0|[1-9][0-9]*))([.]0+)?$'"
_ZONED = r"':[0-9.]+ ?(Z|[-+][0-9:]+)$'"
_AS_WHOLE = "CAST(CAST({x} AS INTEGER) AS TEXT)"
# A decimal column pads its values with zeros that are no part of them.
_UNPADDED = (
    "CASE WHEN {is_decimal} AND CAST({{x}} AS TEXT) LIKE '%.%' "
    "THEN rtrim(rtrim(CAST({{x}} AS TEXT), '0'), '.') ELSE CAST({{x}} AS TEXT) END"
)
# A duration is its number of seconds. Going through text keeps the cast valid for every type.
_IN_SECONDS = (
    "CASE WHEN {is_interval} THEN CAST(extract(epoch FROM CAST(CAST({{x}} AS TEXT) AS INTERVAL)) "
    "AS TEXT) ELSE CAST({{x}} AS TEXT) END"
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Templates of SQL, in which {x} is a cell and {problem} the text of an error."""

    name: str
    double: str
    char: str
    greatest: str
    least: str
    # A cell of any type, trimmed of `spaces`: as text, and in a form that keeps a number's digits.
    text: str
    numeric: str
    # Trimmed text, with 12.0 and +12 as 12.
    whole: str
    # Trimmed text as a number, or as seconds since 1970. Anything else stops the query.
    number: str
    seconds: str
    # The month, from seconds since 1970.
    month: str
    # The query {x} as a CTE that is evaluated once, however often its columns are used.
    step: str
    # The table {t}, joined laterally to each row's winner and probability from the CTEs {steps}.
    lateral_join: str
    winner: str
    probability: str
    # Only with arrays: an array literal's brackets, and the number of {edges} that are at most {x}.
    brackets: tuple[str, ...] = ()
    bucket: str = ""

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
        in_full = self.name == "sqlite" and round(number, 4) != number
        text = f"{number:.17g}" if in_full else repr(float(number))
        # Without an exponent, DuckDB reads a decimal, whose sums can overflow.
        return f"{text}e0" if self.name == "duckdb" and "e" not in text else text


def identifier(name: str) -> str:
    _check_writable(name)
    return '"' + name.replace('"', '""') + '"'


def _check_writable(text: str) -> None:
    if "\0" in text:
        raise NaivelyError(f"{shown(text)} has a NUL character, which SQL rejects.", "Remove it.")


_LATERAL = (
    "{t}\nCROSS JOIN LATERAL (\n{steps}\nSELECT {winner} AS winner, {probability} AS probability\n"
    "FROM ranked\n) AS answer"
)

SQLITE = Dialect(
    name="sqlite",
    double="REAL",
    char="char",
    greatest="max",
    least="min",
    text="trim(CAST({x} AS TEXT), spaces)",
    numeric="CASE typeof({x}) WHEN 'text' THEN trim({x}, spaces) ELSE {x} END",
    whole=(
        f"CASE WHEN {{x}} = '+' || {_AS_WHOLE} OR {{x}} GLOB '*0' AND rtrim({{x}}, '0') "
        f"IN ({_AS_WHOLE} || '.', '+' || {_AS_WHOLE} || '.') THEN {_AS_WHOLE} ELSE {{x}} END"
    ),
    # SQLite would read any text as some number, and has no function that raises an error.
    # An invalid JSON path does raise one, and the error quotes it.
    number=(
        "CASE WHEN CAST({x} AS NUMERIC) = {x} THEN CAST({x} AS REAL) "
        "ELSE json_extract('0', {problem}) END"
    ),
    seconds=(
        "CASE WHEN {x} LIKE '____-__-__%' AND strftime('%s', {x}) IS NOT NULL "
        "THEN strftime('%s', {x}) + (strftime('%f', {x}) - strftime('%S', {x})) "
        "ELSE json_extract('0', {problem}) END"
    ),
    month="CAST(strftime('%m', {x}, 'unixepoch') AS INTEGER)",
    step="AS (\n{x}\nLIMIT -1 OFFSET 0\n)",
    # SQLite has no LATERAL, but the argument of json_each may refer to the joined row.
    lateral_join=(
        "{t},\njson_each((\n{steps}\n"
        "SELECT json_object(CAST({winner} AS TEXT), {probability})\nFROM ranked\n)) AS answer"
    ),
    winner="CAST(answer.key AS INTEGER)",
    probability="answer.value",
)

DUCKDB = Dialect(
    name="duckdb",
    double="DOUBLE",
    char="chr",
    greatest="greatest",
    least="least",
    text="trim(" + _UNPADDED.format(is_decimal="typeof({x}) LIKE 'DECIMAL%'") + ", spaces)",
    numeric="trim(" + _IN_SECONDS.format(is_interval="typeof({x}) = 'INTERVAL'") + ", spaces)",
    whole=rf"regexp_replace({{x}}, {_WHOLE}, '\1')",
    number="coalesce(TRY_CAST({x} AS DOUBLE), error({problem}))",
    seconds=(
        "CASE WHEN {x} NOT LIKE '____-__-__%' THEN error({problem}) "
        f"WHEN regexp_matches({{x}}, {_ZONED}) THEN epoch(CAST({{x}} AS TIMESTAMPTZ)) "
        "ELSE epoch(CAST({x} AS TIMESTAMP)) END"
    ),
    month="month(make_timestamp(CAST(floor({x}) AS BIGINT) * 1000000))",
    step="AS (\n{x}\n)",
    lateral_join=_LATERAL,
    winner="answer.winner",
    probability="answer.probability",
    brackets=("[", "]"),
    bucket="len(list_filter({edges}, lambda edge: edge <= {x}))",
)

POSTGRES = Dialect(
    name="postgres",
    double="DOUBLE PRECISION",
    char="chr",
    greatest="greatest",
    least="least",
    text="btrim("
    + _UNPADDED.format(is_decimal="pg_typeof({x}) = 'numeric'::regtype")
    + ", spaces)",
    numeric="btrim("
    + _IN_SECONDS.format(is_interval="pg_typeof({x}) = 'interval'::regtype")
    + ", spaces)",
    whole=rf"regexp_replace({{x}}, {_WHOLE}, E'\\1')",
    number="CAST({x} AS DOUBLE PRECISION)",
    # PostgreSQL would guess the order of day and month. A cast that fails quotes its text.
    seconds=(
        "CASE WHEN {x} NOT LIKE '____-__-__%' THEN CAST({problem} AS DOUBLE PRECISION) "
        f"WHEN {{x}} ~ {_ZONED} THEN extract(epoch FROM CAST({{x}} AS TIMESTAMPTZ)) "
        "ELSE extract(epoch FROM CAST({x} AS TIMESTAMP)) END"
    ),
    month="extract(month FROM to_timestamp({x}) AT TIME ZONE 'UTC')",
    step="AS MATERIALIZED (\n{x}\n)",
    lateral_join=_LATERAL,
    winner="answer.winner",
    probability="answer.probability",
    brackets=("{", "}"),
    bucket="width_bucket({x}, {edges})",
)

BY_NAME = {dialect.name: dialect for dialect in (SQLITE, DUCKDB, POSTGRES)}
