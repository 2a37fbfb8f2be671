"""The options for reading files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

from naively.errors import Message, NaivelyError, Option

FIX_OR_SET_FORMAT = Message("Fix the file, or pass another {format}.")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read files. Whatever is left unset is inferred from each file."""

    format: str | None = None
    encoding: str | None = None
    # Column names for a table without a header: a sequence, or one string with commas.
    names: Sequence[str] | None = None
    # Lines, or rows of a sheet, to skip at the top.
    skip: int = 0
    sheet: str | None = None
    delimiter: str | None = None
    # True trusts every quoted cell; False reads quotes as ordinary characters.
    quotes: bool | None = None
    # For a row with too few or too many cells: "skip" it, or "fit" it to the columns.
    ragged: str | None = None
    # For a row with several labels: keep "all" or the "first", or "skip" the row.
    multilabel: str | None = None
    # Rows that the header takes. The first holds the names, and the others are left out.
    header_rows: int | None = None
    # What stands between the labels in a cell. It implies that all are kept.
    label_separator: str | None = None

    def __post_init__(self) -> None:
        if self.names is not None:
            names = self.names.split(",") if isinstance(self.names, str) else self.names
            object.__setattr__(self, "names", tuple(str(name) for name in names))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not _can_delimit(self.delimiter):
            fix = "Give one ASCII punctuation character, such as ';', or 'tab'."
            raise invalid_option("delimiter", self.delimiter, fix)
        if not isinstance(self.skip, int) or self.skip < 0:
            raise invalid_option("skip", self.skip, "Give a number of lines, 0 or more.")
        self._check_header_rows()
        if self.ragged not in (None, "skip", "fit"):
            raise invalid_option("ragged", self.ragged, "Give 'skip' or 'fit'.")
        self._check_labels()
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            fix = "Give a known text encoding, such as cp1252, latin-1 or utf-16."
            raise invalid_option("encoding", self.encoding, fix) from None

    @property
    def keeps_all_labels(self) -> bool:
        return self.multilabel == "all" or self.label_separator is not None

    def _check_labels(self) -> None:
        if self.multilabel not in (None, "all", "first", "skip"):
            raise invalid_option("multilabel", self.multilabel, "Give 'all', 'first' or 'skip'.")
        if self.label_separator is None:
            return
        if not isinstance(self.label_separator, str) or not self.label_separator:
            fix = "Give what stands between labels, such as ';'."
            raise invalid_option("label_separator", self.label_separator, fix)
        if self.multilabel not in (None, "all"):
            cause = "{label_separator} keeps all of a row's labels, and {multilabel} does not."
            raise NaivelyError(Message(cause, multilabel=self.multilabel), "Leave one of them out.")

    def _check_header_rows(self) -> None:
        if self.header_rows is None:
            return
        if not isinstance(self.header_rows, int) or self.header_rows < 1:
            fix = Message("Give 1 or more. For a table without a header, pass {names}.")
            raise invalid_option("header_rows", self.header_rows, fix)
        if self.names is not None:
            cause = Message("{names} is for a table with no header, so {header_rows} cannot apply.")
            raise NaivelyError(cause, Message("Pass {skip} to leave out the rows above the data."))

    def given(self) -> list[str]:
        """The names of the fields that are set, apart from those that suit every format."""
        names = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        general = ("multilabel", "label_separator") if self.keeps_all_labels else ()
        return [name for name in names if name not in general]


def invalid_option(name: str, value: object, fix: str | Message) -> NaivelyError:
    return NaivelyError(Message("{} cannot be {!r}.", Option(name), value), fix)


def _can_delimit(mark: str) -> bool:
    return len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0'
