"""A model of categories and numbers as one SELECT that scores a table in the database.

Each row gets one score for each class. A score of NULL stands for likelihood 0: like minus
infinity, which SQL lacks, it survives every sum and is never the largest.
"""

from __future__ import annotations

from naively.errors import Either, Message, NaivelyError
from naively.evidence.shapes import Lookup, Multivariate, Normal, Shape, has_evidence
from naively.model import Model, refuse_multilabel
from naively.names import fold, listed, shown
from naively.scorer import TIE, Scorer
from naively.sql.dialects import BY_NAME, Dialect, identifier
from naively.sql.distances import Distances, summed
from naively.sql.lookups import ArrayLookups, CaseLookups
from naively.sql.row_parsing import ParsedRow

DIALECTS = tuple(BY_NAME)

# About 30 MB of SQL.
_MAX_NUMBERS = 1_000_000
# PostgreSQL raises an error on underflow, so exponents and z-scores are kept above these.
_MIN_EXPONENT = -700
_MIN_Z = 1e-100
_PREDICT = Either("model.predict", "'naively predict'")


def to_sql(model: Model, dialect: str, table: str) -> str:
    """A query that gives the columns of `table`, then `prediction` and `probability`.

    A dot in `table` separates the name of a schema from that of the table.
    """
    refuse_multilabel(model.schema, Either("to_sql", "--sql"))
    if dialect not in DIALECTS:
        raise NaivelyError(f"The dialect is {dialect!r}.", f"Use one of: {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not all(table.split(".")):
        raise NaivelyError(f"The table is {table!r}.", "Give its name, as orders or shop.orders.")
    return _Query(model.scorer, BY_NAME[dialect]).on(".".join(map(identifier, table.split("."))))


def _shapes(scorer: Scorer) -> list[Shape]:
    """The evidence that has weight. Refuses what a query cannot hold."""
    schema = scorer.schema
    if texts := schema.names("text"):
        raise NaivelyError(
            f"The model reads text in {listed(texts)}, and SQL cannot tokenise it the same way.",
            Message("Train with {columns}, or use {}.", _PREDICT, columns={texts[0]: "ignore"}),
        )
    if schema.names("counts"):
        raise NaivelyError(
            "The model reads word counts, and SQL can score only categories, numbers and dates.",
            Message("Train with those columns as numbers, or use {}.", _PREDICT),
        )
    shapes: list[Shape] = []
    numbers = 0
    for feature, shape in scorer.tables():
        if not isinstance(shape, Shape):
            cause = f"The model's evidence from {shown(feature.name)} has no form in SQL."
            raise NaivelyError(cause, Message("Use {} instead.", _PREDICT))
        if has_evidence(shape):
            shapes.append(shape)
            numbers += shape.size if isinstance(shape, Multivariate) else shape.counts.size
        if numbers > _MAX_NUMBERS:
            raise NaivelyError(
                f"The query would hold more than {_MAX_NUMBERS:,} numbers (values × classes).",
                Message("Ignore the columns that have the most values, or use {}.", _PREDICT),
            )
    return shapes


class _Query:
    def __init__(self, scorer: Scorer, dialect: Dialect) -> None:
        self._scorer, self._dialect, self._shapes = scorer, dialect, _shapes(scorer)
        values: dict[str, list[str]] = {}
        for shape in self._shapes:
            for axis in shape.axes:
                values.setdefault(axis.column, []).extend(axis.values or ())
        self._cells = ParsedRow(scorer.schema, dialect, values)
        self._tables = (ArrayLookups if dialect.brackets else CaseLookups)(dialect, self._cells)
        # Classes are numbered in the order in which they win a tie.
        self._order = sorted(range(len(scorer.classes)), key=lambda number: number != scorer.tie)
        joint = (shape for shape in self._shapes if isinstance(shape, Multivariate))
        self._distances = [Distances(shape, k, dialect) for k, shape in enumerate(joint, 1)]

    def on(self, table: str) -> str:
        dialect, scorer = self._dialect, self._scorer
        numbers = ", ".join(f"({n})" for n in range(len(self._order)))
        steps = self._cells.steps()
        for distances in self._distances:
            steps |= distances.steps(self._cells, self._order)
        steps |= {
            "classes(n)": f"SELECT * FROM (VALUES {numbers}) AS numbers",
            "scores": self._scores(),
            "ranked": "SELECT n, score - max(score) OVER () AS gap FROM scores",
        }
        written = ",\n".join(f"{name} {dialect.step.format(x=sql)}" for name, sql in steps.items())
        # If every class has likelihood 0, those that the prior allows tie.
        allowed = [n for n, number in enumerate(self._order) if scorer.prior[number] > 0]
        total = f"sum(CASE WHEN gap > {_MIN_EXPONENT} THEN exp(gap) END)"
        source = dialect.lateral_join.format(
            t=f"{table} AS t",
            steps=f"WITH {written}",
            winner=f"coalesce(min(CASE WHEN gap >= {dialect.real(-TIE)} THEN n END), {allowed[0]})",
            probability=f"1 / coalesce({total}, {len(allowed)}.0)",
        )
        label = self._tables.pick(dialect.winner, self._labels())
        return (
            f"SELECT\n  t.*,\n  {label} AS {self._unused('prediction')},\n"
            f"  {dialect.probability} AS {self._unused('probability')}\nFROM {source}"
        )

    def _unused(self, name: str) -> str:
        """A name for an added column that no column of the training data has."""
        schema = self._scorer.schema
        taken = {fold(each) for each in (*schema.by_name, schema.label, schema.weight) if each}
        while name in taken:
            name = f"model_{name}"
        return name

    def _labels(self) -> list[str]:
        """The labels as literals of one type, which is text if they have several."""
        classes = self._scorer.classes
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
        dialect, scorer, by_class = self._dialect, self._scorer, self._tables.by_class
        sources = [self._source(s) for s in self._shapes if not isinstance(s, Multivariate)]
        sources += [each.source(lambda x: by_class(x[self._order])) for each in self._distances]
        terms = [by_class(scorer.log_prior[self._order]), *(log for log, _ in sources)]
        if scorer.offsets.any():
            known = summed(["0", *(flag for _, flag in sources)])
            terms.append(f"{by_class(scorer.offsets[self._order])} * {dialect.least}(1, {known})")
        # DuckDB searches a sum for repeated parts, which is slow, but not inside a CASE.
        score = f"CASE WHEN n >= 0 THEN\n  {summed(terms)}\nEND"
        joins = "".join(f" JOIN {each.name} USING (n)" for each in self._distances)
        return f"SELECT n, {score} AS score\nFROM cells CROSS JOIN classes{joins}"

    def _source(self, shape: Lookup | Normal) -> tuple[str, str]:
        """Two expressions: the log evidence for class `n`, and 1 if the row has any or else 0."""
        if isinstance(shape, Normal):
            if_empty = f"CASE WHEN {self._cells.name(shape.column)} IS NULL THEN 0 ELSE"
            return f"{if_empty} {self._log_density(shape)} END", f"{if_empty} 1 END"
        log = self._tables.look_up(shape.axes, shape.slots, shape.log[:, self._order])
        return log, self._tables.is_listed(shape.axes, shape.slots)

    def _log_density(self, normal: Normal) -> str:
        """Weighted, and without the constant that all classes share."""
        dialect, x = self._dialect, self._cells.name(normal.column)
        real, greatest = dialect.real, dialect.greatest
        mean = self._tables.by_class(normal.means[self._order])
        sd = self._tables.by_class(normal.deviations[self._order])
        clipped = f"{dialect.least}({greatest}({x}, {real(normal.low)}), {real(normal.high)})"
        distance = f"{greatest}(abs({clipped} - {mean}), {real(normal.deviations.min() * _MIN_Z)})"
        return f"{real(-normal.weight)} * (ln({sd}) + power({distance} / {sd}, 2) / 2)"
