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
    email = sys.modules.get("email.message")
    return isinstance(value, bytes | str) or (
        email is not None and isinstance(value, email.Message)
    )


def message_cells(message: Any) -> dict[str, str]:
    """A message's cell for each column. A string without mail headers is a body."""
    from naively.mail.message import message_row

    if isinstance(message, str):
        raw = message.encode(errors="replace")
        raw = raw if is_mail(raw) else b"Content-Type: text/plain\n\n" + raw
    else:
        raw = bytes(message)
    return dict(zip(COLUMNS, message_row(raw), strict=True))
