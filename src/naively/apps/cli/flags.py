"""The flags that verbs share, and what they give: options, data, a model and a checked output."""

import re
import sys
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import naively
from naively.base.atomic import check_writable
from naively.base.errors import NaivelyError, Option
from naively.base.keywords import DecideKeywords, Keywords, ModelKeywords, ReadKeywords, described
from naively.base.types import Record
from naively.classifier import NaiveBayes
from naively.inputs import Input
from naively.io.batch import TEXT, Source
from naively.io.files import BY_SUFFIX, FORMATS, Progress, reads_file
from naively.io.memory import are_mail_columns
from naively.io.stream import plain_name
from naively.io.writers import check_format
from naively.model import storage
from naively.schema.inference import KINDS

_Verb = TypeVar("_Verb", bound=Callable[[Namespace], int | None])

_PRIOR_HELP = "empirical, uniform, or CLASS=WEIGHT,CLASS=WEIGHT,..."


class Flags(Record):
    """Some flags. As a decorator, it makes the function `_NAME` the verb NAME, which takes them.

    The function's docstring is the verb's help, and it may return an exit status.
    """

    # Adds them to a parser, or to a section of its help.
    add: Callable[[Any], object]

    def __call__(self, run: _Verb) -> _Verb:
        vars(run)["declared"] = takes(self, getattr(run, "declared", takes()))
        return run


def flag(*names: str, **how: Any) -> Flags:
    """One flag, given as to `add_argument`."""
    return Flags(lambda parser: parser.add_argument(*names, **how))


def takes(*flags: Flags, title: str = "") -> Flags:
    """Several flags, in order. With a title, they are a section of the help."""

    def add(parser: ArgumentParser) -> None:
        section = parser.add_argument_group(title) if title else parser
        for each in flags:
            each.add(section)

    return Flags(add)


def output(what: str, *, required: bool = False) -> Flags:
    return flag("-o", "--output", type=Path, metavar="FILE", required=required, help=what)


def files(what: str = "files; - or none is standard input") -> Flags:
    return takes(flag("data", nargs="*", metavar="DATA", help=what), READING, _JOBS)


class _OneColumn(Action):
    """If the last of a repeated flag won, the other column would become a feature."""

    def __call__(self, _: ArgumentParser, given: Namespace, name: Any, flag: Any = None) -> None:
        if (former := getattr(given, self.dest)) not in (None, name):
            fix = "Give it once." + " Commas join columns of labels." * (self.dest == "label")
            raise NaivelyError(f"{flag} takes one column, but names {former!r} and {name!r}.", fix)
        setattr(given, self.dest, name)


def of(group: type, only: Collection[str] = ()) -> Flags:
    """A flag for each option of a group, with the option's type and help text."""

    def add(parser: ArgumentParser) -> None:
        helps = described(group)
        for name in only or [name for name in group.__annotations__ if name != "n_jobs"]:
            kind, text = helps.get(name, ("", ""))
            text = re.sub(r"`(\w+)`", _in_help, text).replace("%", "%%")
            text = text[:1].lower() + text[1:].removesuffix(".")
            choices = ",".join(re.findall(r'"(\w+)"', kind))
            metavar = f"{{{choices}}}" if choices else None
            how = _BY_TYPE.get(group.__annotations__[name], {"metavar": metavar})
            spellings = Option(name).text(flags=True), f"--{name.replace('_', '-')}"
            how = {"help": text} | how | _SPECIAL.get(name, {})
            parser.add_argument(*dict.fromkeys(spellings), dest=name, default=None, **how)

    return Flags(add)


def _in_help(quoted: re.Match[str]) -> str:
    """A word that Python's help text quotes: a flag if it names an option."""
    is_option = quoted[1] in Keywords.__annotations__ | DecideKeywords.__annotations__
    return Option(quoted[1]).text(flags=True) if is_option else quoted[1]


def number(text: str) -> float:
    """A decimal, or a fraction such as 1/3."""
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except ZeroDivisionError:
        raise ValueError(text) from None


_BY_TYPE: dict[object, dict[str, Any]] = {
    bool: {"action": "store_true"},
    bool | None: {"action": BooleanOptionalAction},
    int: {"type": int, "metavar": "N"},
    int | None: {"type": int, "metavar": "N"},
    float | None: {"type": number, "metavar": "X"},
}


def _repeated(metavar: str, text: str) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar, "help": f"{text}; repeat it for several"}


# The options whose values are written otherwise than in Python.
_SPECIAL: dict[str, dict[str, Any]] = {
    "columns": _repeated("NAME=KIND", f"a column's kind, or KIND for all: {', '.join(KINDS)}"),
    "missing": _repeated("TEXT", "another spelling of a missing value"),
    "keep": _repeated("COL", "copy a column to the output"),
    "prior": {"action": "append", "metavar": "PRIOR", "help": _PRIOR_HELP},
    "stop_words": {"metavar": "WORDS", "help": "a file of words to leave out, or A,B,C"},
    "costs": {"metavar": "FILE", "help": "decide by least expected cost, from this table"},
    "format": {"help": f"overrides the extension: {', '.join(FORMATS)}"},
    "names": {"metavar": "A,B,C"},
    "like": {"metavar": "MODEL"},
    "tie": {"metavar": "CLASS"},
    "positive": {"metavar": "CLASS"},
}


_JOBS = flag("--jobs", dest="n_jobs", type=int, metavar="N", help="threads (default: every core)")
_LABEL = "the column of classes, a path such as tags[].name, or 0/1 columns: a,b or tag_*"
_GROUP = "a column that ties rows together, such as a customer; they are held out together"
_CLASSES = "start from the classes' names: one on each line, as NAME or NAME: WORDS"
_FORMATS = "how a column's numbers or dates are written, such as when=date:dmy"

MODEL = flag("model", type=Path, metavar="MODEL", help="a model file")
JSON = flag("--json", action="store_true", help="print the result as JSON")
POSITIVE = flag("--positive", metavar="CLASS", help="the class that matters, such as fraud")
GROUP = flag("--group", action=_OneColumn, metavar="COL", help=_GROUP)
CLASSES = flag("--classes", type=Path, metavar="FILE", help=_CLASSES)
LABELS = takes(
    flag("--label", action=_OneColumn, metavar="COL", help=_LABEL),
    flag("--weight", action=_OneColumn, metavar="COL", help="a column of row weights"),
)
# How cells are written in the data of a trained model.
CELLS = takes(
    flag("--missing", **_SPECIAL["missing"]),
    flag("--column", dest="columns", action="append", metavar="NAME=KIND", help=_FORMATS),
)
READING = takes(of(ReadKeywords), title="reading files")
OPTIONS = takes(of(ModelKeywords), title="the model")
DATA = files()


def reading(given: Namespace) -> dict[str, Any]:
    return keywords(given, ReadKeywords)


def keywords(given: Namespace, group: type) -> dict[str, Any]:
    """The options of a group that were given, as Python takes them."""
    convert: dict[str, Callable[[Any], object]]
    convert = {"prior": _prior, "columns": columns, "stop_words": _stop_words}
    values = {name: getattr(given, name, None) for name in group.__annotations__}
    return {n: convert[n](v) if n in convert else v for n, v in values.items() if v is not None}


def _stop_words(text: str) -> str | list[str]:
    is_list = "," in text and not Path(text).exists()
    return [word for word in text.split(",") if word.strip()] if is_list else text


def _prior(texts: list[str]) -> str | dict[str, float]:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    # A class's own name may hold a comma or an equals sign, so a pair ends only at a weight.
    weights, pending = [], ""
    for piece in ",".join(texts).split(","):
        name, sign, weight = (pending + piece).rpartition("=")
        try:
            weights.append((name.strip(), number(weight if sign else "")))
            pending = ""
        except ValueError:
            pending += piece + ","
    if pending:
        raise NaivelyError(f"--prior has {pending[:-1]!r}.", f"Give {_PRIOR_HELP}")
    return _once_each("--prior", weights)


def columns(texts: list[str] | None) -> str | dict[str, str] | None:
    if not texts or (len(texts) == 1 and "=" not in texts[0]):
        return texts[0] if texts else None
    for text in texts:
        if "=" not in text:
            raise NaivelyError(f"--column is {text!r}.", "Give NAME=KIND, or one KIND for all.")
    pairs = (text.rpartition("=") for text in texts)
    return _once_each("--column", [(name, kind.strip()) for name, _, kind in pairs])


def _once_each(flag: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs:
        if values[name] != value:
            raise NaivelyError(f"{flag} gives {name!r} two values.", "Keep one.")
    return values


def data(given: Namespace, progress: Progress | None = None) -> Input:
    """DATA, with the flags that say how to read it."""
    if not given.data and (sys.stdin is None or sys.stdin.isatty()):
        raise NaivelyError("There is no data.", "Name a file, pipe one in, or give - to type rows.")
    named = getattr(given, "label", None), getattr(given, "weight", None)
    cells = columns(given.columns), given.missing or ()
    return Input(given.data or ["-"], None, reading(given), progress, *named, *cells)


def data_if_any(given: Namespace, progress: Progress | None = None) -> Input | None:
    """For a verb that works without DATA too, and so does not wait for standard input."""
    cells = any(map(vars(given).get, ("label", "weight", "missing", "columns")))
    if not given.data and (cells or reading(given)):
        raise NaivelyError("The flags for reading need DATA.", "Name a file, or - for stdin.")
    return data(given, progress) if given.data else None


def training(given: Namespace, progress: Progress | None) -> dict[str, Any]:
    """The arguments that `train`, `evaluate` and `audit` share."""
    shared = {"data": data(given, progress), "label": given.label, "weight": given.weight}
    return shared | {"group": given.group} | keywords(given, Keywords)


def load(given: Namespace, path: Path | None = None) -> NaiveBayes:
    """The model in MODEL or at `path`, reading cells as --column and --missing say."""
    model = naively.load(path or given.model).set_params(n_jobs=getattr(given, "n_jobs", 1))
    return model.read_as(columns=columns(given.columns), missing=given.missing)


def to_label(given: Namespace, progress: Progress | None) -> Source:
    """Rows that may have a label column or not. A text file that is no table is plain lines."""
    wanted = {"label": given.label, "text_column": TEXT, "to_label": True}
    # Mail is read in the columns that its labels were saved with, if there are any.
    with suppress(NaivelyError, StopIteration):
        saved = next(Input([given.output]).open().batches()).columns
        if are_mail_columns(names := tuple(name for name in saved if name != given.label)):
            wanted |= {"mail": names, "expect": names}
    return data(given, progress).open(**wanted)


def inputs(given: Namespace) -> list[str | Path]:
    """The files that a verb reads."""
    single = map(vars(given).get, ("model", "old", "costs", "classes", "stop_words"))
    lists = (getattr(given, name, None) or () for name in ("data", "unlabelled"))
    return [*filter(None, single), *chain.from_iterable(lists)]


def check_output(given: Namespace, writes: str = "table", *, piped: bool = False) -> None:
    """Check -o, if it was given. With `piped`, `-` is standard output."""
    if given.output is not None and not (piped and str(given.output) == "-"):
        check_path(given.output, inputs(given), writes)


def check_path(output: Path, inputs: Iterable[str | Path], writes: str = "table") -> None:
    """Refuse, before any long work, an output that cannot be written or would destroy an input.

    `writes` is what the file will hold, such as "model".
    """
    if str(output) == "-":
        raise NaivelyError("-o is -, but this command writes a file.", "Give its name.")
    if output.is_dir() or not output.parent.is_dir():
        problem = "it is a folder" if output.is_dir() else "its folder does not exist"
        raise NaivelyError(f"{output} cannot be written: {problem}.", "Choose another path.")
    if output.exists() and any(reads_file(str(name), output) for name in inputs):
        raise NaivelyError(f"-o is {output}, which is also an input.", "Choose another name.")
    check_writable(output)
    if (held := _held(output)) not in (None, writes):
        raise NaivelyError(
            f"-o is {output}, which holds a {held}, and this command writes a {writes}.",
            "Choose another name, or delete that file first.",
        )
    if writes == "table":
        check_format(output)


def _held(path: Path) -> str | None:
    """Whether a file holds a "model" or a "table", which a slip of the hand must not replace."""
    if not path.is_file() or not path.stat().st_size:
        return None
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(storage.MAGIC)) == storage.MAGIC:
            return "model"
    return "table" if plain_name(path).suffix.lower() in BY_SUFFIX else None
