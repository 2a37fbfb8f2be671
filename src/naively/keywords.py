"""The types and the help text of the options that `train`, `evaluate` and `audit` pass on.

A model option is declared and documented in `NaiveBayes`, and a reading option is declared in
`ReadOptions` and documented here. tests/test_keywords.py keeps the copies in step.
"""

import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from naively.classifier import NaiveBayes
from naively.options import PriorRule, TextModel

_Function = TypeVar("_Function", bound=Callable[..., object])


class ReadKeywords(TypedDict, total=False):
    """The options for reading files.

    Parameters
    ----------
    format : str, optional
        The files' format, such as "csv" or "parquet". Detected by default.
    encoding : str, optional
        The encoding of a text file, such as "cp1252". UTF-8 by default.
    names : sequence of str, optional
        The column names, for a file that has no header.
    skip : int, default 0
        How many lines to skip at the top of a file.
    header_rows : int, optional
        How many rows the header takes. The first holds the names. Detected by default.
    sheet : str, optional
        The sheet of an Excel workbook. By default, the first that has the wanted columns.
    delimiter : str, optional
        The character between a CSV file's cells, or "tab". Detected by default.
    quotes : bool, optional
        True trusts every quoted cell, and False reads quotes as ordinary characters. By default,
        only stray quotes are read as characters, with a warning.
    ragged : {"skip", "fit"}, optional
        Skip a row with too few or too many cells, or fit it to the columns. By default it is an
        error.
    multilabel : {"all", "first", "skip"}, optional
        For a row of several labels: train a model that gives any number, keep the first, or skip
        the row. By default it is an error. "all" also applies to a table in memory.
    label_separator : str, optional
        What stands between the labels in a cell, such as ";". It implies `multilabel="all"`.
    """

    format: str | None
    encoding: str | None
    names: Sequence[str] | None
    skip: int
    header_rows: int | None
    sheet: str | None
    delimiter: str | None
    quotes: bool | None
    ragged: str | None
    multilabel: str | None
    label_separator: str | None


class Keywords(ReadKeywords, total=False):
    """The options of `NaiveBayes`, and those for reading files."""

    plain: bool
    columns: str | Mapping[Any, str] | None
    text_model: TextModel | None
    smoothing: float | None
    prior: PriorRule | Mapping[Any, float]
    ngrams: int | None
    char_ngrams: int | None
    stop_words: Collection[str] | str | os.PathLike[str] | None
    min_count: int | None
    tie: Any
    missing: Collection[str] | str | None
    max_terms: int | None
    encoder: str | os.PathLike[str] | None
    like: NaiveBayes | str | os.PathLike[str] | None
    n_jobs: int | None


def with_options_help(function: _Function) -> _Function:
    """List every option in the function's docstring, in a section above its examples."""
    sections = (inspect.cleandoc(each.__doc__ or "") for each in (NaiveBayes, ReadKeywords))
    entries = (text.partition("Parameters\n----------\n")[2].split("\n\n")[0] for text in sections)
    section = "\n".join(["Other Parameters", "----------------", *entries, "", "Examples\n"])
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Examples\n", section, 1)
    return function
