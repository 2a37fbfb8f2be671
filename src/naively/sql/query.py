"""A model of categories and numbers as one SELECT that scores a table where it is.

Each row gets one score for each class. A score of NULL stands for likelihood 0: like minus
infinity, which SQL lacks, it survives every sum and is never the largest.
"""

from __future__ import annotations

from naively.errors import NaivelyError
from naively.evidence.shapes import Normal, Shape, has_evidence
from naively.model import TIE, Model
from naively.names import column_flag, listed, shown
from naively.sql.dialects import BY_NAME, Dialect, identifier
from naively.sql.lookups import ArrayLookups, CaseLookups
from naively.sql.row_parsing import ParsedRow

DIALECTS = tuple(BY_NAME)

# About 30 MB of SQL.
_MAX_NUMBERS = 1_000_000
# A long sum is a deep expression, and SQLite and DuckDB stop at a depth of 1,000.
_TERMS_AT_ONCE = 50
# PostgreSQL raises an error where a result would round to 0, so both stop short of that.
_MIN_EXPONENT = -700
_MIN_Z = 1e-100


def to_sql(model: Model, dialect: str, table: str) -> str:
    """A query that gives the columns of `table`, then `prediction` and `probability`.

    A dot in `table` parts the name of a schema from that of the table.
    """
    if dialect not in DIALECTS:
        raise NaivelyError(f"The dialect is {dialect!r}. Use one of: {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not all(table.split(".")):
        raise NaivelyError(f"The table is {table!r}. Give its name, as orders or shop.orders.")
    return _Query(model, BY_NAME[dialect]).on(".".join(map(identifier, table.split("."))))


def _shapes(model: Model) -> list[Shape]:
    """The evidence that has weight. Refuses what a query cannot hold."""
    schema = model.schema
    if texts := schema.names("text"):
        raise NaivelyError(
            f"The model reads text in {listed(texts)}, and SQL cannot split text into the same "
            f"words. Train with {column_flag(texts[0], 'ignore')}, or score with predict."
        )
    if schema.names("counts"):
        raise NaivelyError(
            "The model reads a bag of word counts, and only categories, numbers and dates can be "
            "scored in SQL. Train with those columns as numbers, or score with predict."
        )
    shapes: list[Shape] = []
    numbers = 0
    for feature, evidence in model.sources():
        if (shape := evidence.shape()) is None:
            raise NaivelyError(
                f"The model's evidence from {shown(feature.name)} has no form in SQL.",
                "Score with predict instead.",
            )
        if has_evidence(shape):
            shapes.append(shape)
            numbers += shape.counts.size
        if numbers > _MAX_NUMBERS:
            raise NaivelyError(
                f"The query would hold more than {_MAX_NUMBERS:,} numbers, one for each value "
                "and class. Ignore the columns that have the most values, or score with predict."
            )
    return shapes


class _Query:
    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._model, self._dialect, self._shapes = model, dialect, _shapes(model)
        values: dict[str, list[str]] = {}
        for shape in self._shapes:
            for axis in shape.axes:
                values.setdefault(axis.column, []).extend(axis.values or ())
        self._cells = ParsedRow(model.schema, dialect, values)
        self._tables = (ArrayLookups if dialect.brackets else CaseLookups)(dialect, self._cells)
        # Classes are numbered in the order in which they win a tie.
        self._order = sorted(range(len(model.classes)), key=lambda number: number != model.tie)

    def on(self, table: str) -> str:
        dialect, model = self._dialect, self._model
        numbers = ", ".join(f"({n})" for n in range(len(self._order)))
        steps = self._cells.steps() | {
            "classes(n)": f"SELECT * FROM (VALUES {numbers}) AS numbers",
            "scores": self._scores(),
            "ranked": "SELECT n, score - max(score) OVER () AS gap FROM scores",
        }
        written = ",\n".join(f"{name} {dialect.step.format(x=sql)}" for name, sql in steps.items())
        # If every class has likelihood 0, those that the prior allows tie.
        allowed = [n for n, number in enumerate(self._order) if model.prior[number] > 0]
        total = f"sum(CASE WHEN gap > {_MIN_EXPONENT} THEN exp(gap) END)"
        source = dialect.beside.format(
            t=f"{table} AS t",
            steps=f"WITH {written}",
            winner=f"coalesce(min(CASE WHEN gap >= {dialect.real(-TIE)} THEN n END), {allowed[0]})",
            probability=f"1 / coalesce({total}, {len(allowed)}.0)",
        )
        label = self._tables.pick(dialect.winner, self._labels())
        return (
            f"SELECT\n  t.*,\n  {label} AS prediction,\n"
            f"  {dialect.probability} AS probability\nFROM {source}"
        )

    def _labels(self) -> list[str]:
        """The labels as literals of one type, which is text if they have several."""
        classes = self._model.classes
        kinds = set(map(type, classes))
        if kinds == {bool}:
            return [classes.texts[number].upper() for number in self._order]
        if kinds == {int}:
            return [classes.texts[number] for number in self._order]
        if kinds <= {int, float}:
            double = self._dialect.double
            return [f"CAST('{classes[number]}' AS {double})" for number in self._order]
        return [self._dialect.string(str(classes[number])) for number in self._order]

    def _scores(self) -> str:
        dialect, model, by_class = self._dialect, self._model, self._tables.by_class
        terms = [by_class(model.log_prior[self._order]), *map(self._evidence, self._shapes)]
        if model.offsets.any():
            known = _sum(["0", *map(self._has_evidence, self._shapes)])
            terms.append(f"{by_class(model.offsets[self._order])} * {dialect.least}(1, {known})")
        # DuckDB searches a sum for repeated parts, which is slow, but not inside a CASE.
        score = f"CASE WHEN n >= 0 THEN\n  {_sum(terms)}\nEND"
        return f"SELECT n, {score} AS score\nFROM cells CROSS JOIN classes"

    def _has_evidence(self, shape: Shape) -> str:
        if isinstance(shape, Normal):
            return f"CASE WHEN {self._cells.name(shape.column)} IS NULL THEN 0 ELSE 1 END"
        return self._tables.is_listed(shape.axes, shape.slots)

    def _evidence(self, shape: Shape) -> str:
        if isinstance(shape, Normal):
            return self._bell(shape)
        return self._tables.look_up(shape.axes, shape.slots, shape.log[:, self._order])

    def _bell(self, bell: Normal) -> str:
        """The log density, without the constant that all classes share."""
        dialect, x = self._dialect, self._cells.name(bell.column)
        real, greatest = dialect.real, dialect.greatest
        mean, spread = (
            self._tables.by_class(a[self._order]) for a in (bell.means, bell.deviations)
        )
        clipped = f"{dialect.least}({greatest}({x}, {real(bell.low)}), {real(bell.high)})"
        distance = f"{greatest}(abs({clipped} - {mean}), {real(bell.deviations.min() * _MIN_Z)})"
        log = f"{real(-bell.weight)} * (ln({spread}) + power({distance} / {spread}, 2) / 2)"
        return f"CASE WHEN {x} IS NULL THEN 0 ELSE {log} END"


def _sum(terms: list[str]) -> str:
    while len(terms) > _TERMS_AT_ONCE:
        starts = range(0, len(terms), _TERMS_AT_ONCE)
        terms = [f"({_sum(terms[start : start + _TERMS_AT_ONCE])})" for start in starts]
    return "\n  + ".join(terms)
