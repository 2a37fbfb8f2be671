"""Shorthands for reading in-memory data by an inferred schema."""

from naively.io.batch import concatenate
from naively.io.memory import from_memory
from naively.schema import Rows, infer_schema


def whole(data):
    """All the data as one batch."""
    return concatenate(list(from_memory(data).batches()))


def labelled(data):
    batch = whole(data)
    return batch.replace(labels=["a"] * batch.size)


def schema_of(data, **options):
    return infer_schema(labelled(data), label=None, **options)


def kinds(data, **options):
    return {column.name: column.kind for column in schema_of(data, **options).columns}


def rows_of(data, **options):
    batch = labelled(data)
    return Rows(infer_schema(batch, label=None, **options), batch)


def decoded(coded):
    return [None if code < 0 else coded.values[code] for code in coded.codes]
