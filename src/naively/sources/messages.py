"""The columns of a mail message, and messages in memory as rows."""

from __future__ import annotations

import sys
from collections.abc import Collection
from typing import Any

from naively.mail.mbox import is_mail

# Each column has its own weights to tune, and a mailbox has few hard messages to tune them on. So
# the sender, link hosts and attachments share the column of the headers.
COLUMNS = ("subject", "headers", "body")


def are_mail_columns(names: Collection[str]) -> bool:
    """Whether these are the columns of a message. A model that has just these is one of mail."""
    return len(names) == len(COLUMNS) and tuple(names) == COLUMNS


def is_message(value: object) -> bool:
    """Whether this is bytes, a string or an `email.message.Message`."""
    return isinstance(value, bytes | str) or _is_a(value, "email.message", "Message")


def as_mail_rows(X: Any, mail: bool | None) -> Any:
    """A row of cells for each message in a list, Series or `mailbox.Mailbox`. Other data stays.

    Strings and bytes are messages only if `mail` is True, and nothing is if it is False.
    """
    is_flat = isinstance(X, list | tuple) or (hasattr(X, "tolist") and getattr(X, "ndim", 0) == 1)
    if mail is False or not (is_flat or _is_a(X, "mailbox", "Mailbox")):
        return X
    first = next(iter(X), None)
    if _is_a(first, "email.message", "Message") or (mail and is_message(first)):
        messages = list(X)
        return [*map(message_cells, messages)] if all(map(is_message, messages)) else X
    return X


def message_cells(message: Any) -> dict[str, str]:
    """A message's cell for each column. A string without mail headers is a body."""
    from naively.mail.message import message_row

    if isinstance(message, str):
        raw = message.encode(errors="replace")
        raw = raw if is_mail(raw) else b"Content-Type: text/plain\n\n" + raw
    else:
        try:
            raw = bytes(message)
        except UnicodeEncodeError:
            # It was parsed from a string, and holds characters beyond ASCII.
            raw = str(message).encode(errors="replace")
    return dict(zip(COLUMNS, message_row(raw), strict=True))


def _is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that nobody has used."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
