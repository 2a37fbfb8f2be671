"""Every option that users can set, with its type and its help text.

The signatures and docstrings of the public functions, and the flags of the command line, are made
from these declarations. An option's default is None, or False for a `bool` and 0 for an `int`.
"""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from naively.base.errors import NaivelyError
from naively.base.options import Costs, FilePath, PriorRule, TextModel

if TYPE_CHECKING:
    from naively import NaiveBayes

_Function = TypeVar("_Function", bound=Callable[..., object])
_ENTRY = re.compile(r"^(\w+) : (.*)\n((?:    .*\n?)+)", re.MULTILINE)
_EMPTY = {bool: False, int: 0}


class ModelKeywords(TypedDict, total=False):
    """The options of a model. `Options` holds them once they are checked.

    plain : bool, default False
        Use the textbook classifier, with no tuning.
    columns : str or mapping, optional
        The kinds of columns, as {name: kind}, or one kind for all. The kinds are "text",
        "category", "binary", "number", "date", "counts", "vector" and "ignore". Inferred by
        default.
    text_model : {"multinomial", "binarized", "bernoulli", "complement"}, optional
        The event model for text and counts. Tuned by default; "multinomial" when plain.
    smoothing : float, optional
        The additive (Laplace) smoothing, 0 or more. Tuned by default; 1 when plain.
    prior : {"empirical", "uniform"} or mapping, default "empirical"
        The class prior: the classes' shares of the training rows, equal shares, or
        {class: weight} for every class.
    ngrams : int, optional
        The longest word n-gram, from 1 to 8. By default 3, or less on a large corpus; 1 when plain.
    char_ngrams : int, optional
        The longest character n-gram, from 1 to 8, or 0 for none. By default 5 on short texts
        where they help. A plain model counts them in place of words, unless `ngrams` is set too.
    stop_words : collection of str, or path, optional
        Words to leave out, or a file of them. None by default.
    min_count : int, optional
        Ignore terms that were seen fewer times than this. By default every term is used.
    tie : label, optional
        The class that wins a tie. By default, the first in sorted order.
    missing : str or collection of str, optional
        More spellings of a missing value, such as "n.a.". None by default.
    max_terms : int, optional
        Keep at most this many terms in each vocabulary, the most frequent ones. A model that has
        dropped terms cannot `forget`. No limit by default.
    encoder : str or path, optional
        A pretrained sentence encoder that reads the text columns too: a folder, or a Hugging Face
        name such as "Xenova/all-MiniLM-L6-v2", which is then downloaded. It needs the extra
        "encoder". None by default.
    independent : bool, default False
        Take every row for an independent draw, however alike rows are. By default, rows that were
        plainly copied are left out together when the model is tuned and measured.
    like : NaiveBayes or path, optional
        A fitted model whose columns, options and tuning to reuse, so that the two can be merged.
        None by default.
    n_jobs : int, optional
        The number of threads; -1 is every core, and -2 all but one. By default every core, or
        one thread for each task on a cluster.
    """

    plain: bool
    columns: str | Mapping[Any, str] | None
    text_model: TextModel | None
    smoothing: float | None
    prior: PriorRule | Mapping[Any, float]
    ngrams: int | None
    char_ngrams: int | None
    stop_words: Collection[str] | FilePath | None
    min_count: int | None
    tie: Any
    missing: Collection[str] | str | None
    max_terms: int | None
    encoder: FilePath | None
    independent: bool
    like: "NaiveBayes | FilePath | None"
    n_jobs: int | None


class ReadKeywords(TypedDict, total=False):
    """The options for reading files.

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
        Whether to trust every quoted cell, or to read quotes as ordinary characters. By default,
        only stray quotes are read as characters, with a warning.
    ragged : {"skip", "fit"}, optional
        Skip a row with too few or too many cells, or fit it to the columns. By default it is an
        error.
    multilabel : {"all", "first", "skip"}, optional
        For a row of several labels: train a model that gives any number, keep the first, or skip
        the row. By default it is an error. It also applies to a table in memory.
    label_separator : str, optional
        What stands between the labels in a cell, such as ";". It implies `multilabel` "all".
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


class Keywords(ModelKeywords, ReadKeywords, total=False):
    """The options of the functions that train on files."""


class RowKeywords(TypedDict, total=False):
    """The options for deciding one row.

    min_probability : float, optional
        Withhold a prediction whose probability is below this. By default none is withheld.
    precision : float, optional
        Choose the threshold so that at least this share of the predictions made are right.
        It cannot be combined with `min_probability`, `costs` or a changed `prior`. Without
        `positive`, it also withholds rows that are plainly unlike the training rows.
    recall : float, optional
        Choose the threshold so that at least this share of the `positive` class is found.
    positive : label, optional
        The class that matters. Its probability gets a column `p_CLASS`. `min_probability`,
        `precision` and `recall` are then about this class: a row that reaches the threshold
        is answered with it, and any other row with the best other class.
    min_familiarity : float, optional
        Withhold a row whose `familiarity` is below this, and add that column. At 0.05, about
        5% of ordinary rows are withheld.
    costs : mapping or path, optional
        Predict the class of least expected cost, given {actual: {predicted: cost}} or a file.
        A pair that is left out costs 1 if it is a mistake, and otherwise 0.
    prior : {"empirical", "uniform"} or mapping, optional
        The class prior for these rows. By default, the model's own.
    explain : int, optional
        Give this many reasons for each row, the strongest first. 0 by default.
    """

    min_probability: float | None
    precision: float | None
    recall: float | None
    positive: Any
    min_familiarity: float | None
    costs: Costs | None
    prior: PriorRule | Mapping[Any, float] | None
    explain: int | None


class TableKeywords(TypedDict, total=False):
    """The options that lay out a table of predictions.

    top : int, optional
        Give this many classes for each row, the most probable first. 1 by default.
    proba : bool, default False
        Add a column `p_CLASS` with each class's probability.
    keep : str or sequence of str, optional
        Columns of `X` to copy to the table. By default none, or all for Dask and Spark.
    """

    top: int | None
    proba: bool
    keep: str | Sequence[str] | None


class DecideKeywords(RowKeywords, TableKeywords, total=False):
    """The options of `NaiveBayes.decide`."""


def described(group: type) -> dict[str, tuple[str, str]]:
    """Each option's type in words, and its help text."""
    entries = _ENTRY.findall(inspect.cleandoc(group.__doc__ or ""))
    return {name: (kind, " ".join(text.split())) for name, kind, text in entries}


def defaults(group: type) -> dict[str, Any]:
    found = {name: _EMPTY.get(kind) for name, kind in group.__annotations__.items()}
    return found | {"prior": "empirical"} if group is ModelKeywords else found


def takes(*groups: type) -> Callable[[_Function], _Function]:
    """Show the options of a function with `**options` in its signature, and in its docstring."""

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        for group in groups:
            own += (
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in defaults(group).items()
            )
        vars(function)["__signature__"] = signature.replace(parameters=own)
        function.__doc__ = with_options(function.__doc__, *groups)
        return function

    return decorate


def with_options(docstring: str | None, *groups: type) -> str:
    """The docstring, with the options' help in place of its line `**options`."""
    texts = (inspect.cleandoc(group.__doc__ or "").partition("\n\n")[2] for group in groups)
    return inspect.cleandoc(docstring or "").replace("**options", "\n".join(texts))


def check_names(options: Collection[str], group: type, function: str) -> None:
    """Refuse an option that is not in the group."""
    for name in options:
        if name not in group.__annotations__:
            fix = f"Its options are {', '.join(group.__annotations__)}."
            raise NaivelyError(f"{function} has no option {name!r}.", fix)
