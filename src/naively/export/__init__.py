"""A model as SQL, JavaScript, a report or a compact file; and what the first two share."""

from collections.abc import Iterator, Mapping

from naively.base.errors import Either, Message, NaivelyError, listed, shown
from naively.base.options import Kind
from naively.model import Model
from naively.model.shapes import Table, has_evidence

PREDICT = Either("model.predict", "'naively predict'")


def refuse_kinds(model: Model, language: str, instead: Mapping[Kind, Kind]) -> None:
    """Refuse evidence from columns of these kinds, and name the kinds to train with instead."""
    read = {column for feature, _ in model.by_feature for column in feature.columns}
    if refused := [c for c in model.schema.columns if c.name in read and c.kind in instead]:
        kinds = dict.fromkeys(column.kind.replace("vector", "vectors") for column in refused)
        others = {column.name: instead[column.kind] for column in refused}
        cause = f"The model reads {' and '.join(kinds)} in {listed([*others])}"
        columns = others if model.schema.matrix_width is None else "number"
        fix = Message("Train with {columns}, or use {}.", PREDICT, columns=columns)
        raise NaivelyError(f"{cause}, and {language} cannot.", fix)


def tables_for(model: Model, language: str) -> Iterator[Table]:
    """The evidence that has weight."""
    for feature, evidence in model.by_feature:
        if (table := evidence.shape()) is None:
            cause = f"The model's evidence from {shown(feature.name)} has no form in {language}."
            raise NaivelyError(cause, Message("Use {} instead.", PREDICT))
        if has_evidence(table):
            yield table


def too_large(cause: str) -> NaivelyError:
    fix = Message("Ignore the columns that have the most values, or use {}.", PREDICT)
    return NaivelyError(cause, fix)
