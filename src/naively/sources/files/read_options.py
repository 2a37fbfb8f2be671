"""What a user can say about how their files are laid out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

from naively.errors import NaivelyError


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read files. Whatever is left unset is worked out from each file."""

    format: str | None = None
    encoding: str | None = None
    # Column names for a table without a header: a sequence, or one string with commas.
    names: Sequence[str] | None = None
    # Lines, or rows of a sheet, to pass over at the top.
    skip: int = 0
    sheet: str | None = None
    delimiter: str | None = None
    # True trusts every quoted cell; False reads quotes as ordinary characters.
    quotes: bool | None = None
    # For a row with too few or too many cells: "skip" it, or "fit" it to the columns.
    ragged: str | None = None
    # For a row with several labels: keep the "first", or "skip" the row.
    multilabel: str | None = None

    def __post_init__(self) -> None:
        if self.names is not None:
            names = self.names.split(",") if isinstance(self.names, str) else self.names
            object.__setattr__(self, "names", tuple(str(name) for name in names))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not _can_delimit(self.delimiter):
            raise NaivelyError(
                f"--delimiter is {self.delimiter!r}. Give one ASCII mark, such as ';', or 'tab'."
            )
        if not isinstance(self.skip, int) or self.skip < 0:
            raise NaivelyError(f"--skip is {self.skip!r}. Give a number of lines, 0 or more.")
        if self.ragged not in (None, "skip", "fit"):
            raise NaivelyError(f"--ragged is {self.ragged!r}. Give 'skip' or 'fit'.")
        if self.multilabel not in (None, "first", "skip"):
            raise NaivelyError(f"--multilabel is {self.multilabel!r}. Give 'first' or 'skip'.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise NaivelyError(
                f"--encoding is {self.encoding!r}, which is not a known text encoding. "
                "Common ones are cp1252, latin-1 and utf-16."
            ) from None

    def given(self) -> list[str]:
        """The names of the fields that are set."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]


def _can_delimit(mark: str) -> bool:
    return len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0'
