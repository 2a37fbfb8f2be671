"""The flags that several verbs share, and their conversion to Python options."""

import re
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Collection
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

from naively.base.errors import NaivelyError, Option
from naively.base.keywords import DecideKeywords, Keywords, ModelKeywords, ReadKeywords, described
from naively.base.types import Record
from naively.io.files import FORMATS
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


def data(what: str = "files; - or none is standard input") -> Flags:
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
DATA = data()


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
