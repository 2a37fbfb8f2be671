"""One message as a row of text. Nothing in it is fetched, opened or run, and no input raises."""

from __future__ import annotations

import binascii
import re
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from itertools import count, islice
from typing import Any

from naively.limits import MAX_HEADER_CHARS, MAX_MESSAGE_BYTES, MAX_MESSAGE_PARTS, MAX_NESTING
from naively.mail.charsets import decoded, header_text
from naively.mail.html_text import link_hosts, unescaped, visible_text

# Only these are read, so no filter's verdict is, whatever its header is called. The sender or a
# mailing list writes them, and they stay the same when a message is delivered, filed or flagged.
_TELLING_HEADERS = frozenset(
    {"to", "cc", "reply-to", "sender", "organization", "x-mailer", "user-agent", "x-priority"}
    | {"importance", "list-id", "list-unsubscribe", "precedence", "auto-submitted"}
)
_TELLING_IF_PRESENT = (
    "in-reply-to",
    "references",
    "mime-version",
    "x-mimeole",
    "x-msmail-priority",
)
_MOST_HEADERS = 50
_ZONE = re.compile(r":\d\d ([-+]?\w+)")
_RUN = re.compile(r"([A-Za-z]+)|([0-9]+)|[^A-Za-z0-9]+")
# What a filter puts before the subject, such as [SPAM] or *****SPAM(7.2)*****.
_VERDICT = re.compile(
    r"(?:[\[{(]|(?<!\*)\*++) ?(?:(?:possible|probable|suspected|likely)[ -])?(?:spam|junk)"
    r"[ ?!:=(\d.)]*+(?:[\]}]|\*++|(?<=\))) ?",
    re.IGNORECASE,
)
_QUOTED_FROM = re.compile(rb"\n>+From ")
_TOKEN = re.compile(r"[\w-]+")
_NEEDED_HEADER = re.compile(rb"^(?:from|subject|content-[\w-]+) *:", re.I | re.M)
_SPACE_BEFORE_COLON = re.compile(rb"^([\w-]++) ++:", re.M)
_NO_HEADER = re.compile(rb"\n(?![!-9;-~]*+:|[ \t])")
_PLAIN_LINE = re.compile(rb"^(?:[-_]{2}|\S++ ++\S)|\Z", re.M)
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/=]+")


class _PastLimitError(Exception):
    """A message has too many parts, or they are nested too deeply."""


class _Policy(Compat32):
    """Headers as they were written, up to a length. Parsing parameters is quadratic in it."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        value = value[:MAX_HEADER_CHARS]
        # The parser would take an encoding for unknown if a space or a comment is beside it.
        token = name.lower() == "content-transfer-encoding" and _TOKEN.search(value)
        return token[0] if token else value


class _Part(Message):
    """Stops the parser at the limits. The parser attaches each part before it reads it."""

    def __init__(self, policy: Any = None) -> None:
        super().__init__(policy)
        self.depth, self.numbers = 0, count(1)

    def attach(self, payload: Any) -> None:
        payload.depth, payload.numbers = self.depth + 1, self.numbers
        if payload.depth > MAX_NESTING or next(self.numbers) > MAX_MESSAGE_PARTS:
            raise _PastLimitError
        super().attach(payload)


_PARSER = BytesParser(_Part, policy=_Policy())


def message_row(raw: bytes, charset: str | None = None) -> tuple[str, ...]:
    """A cell for each of `sources.messages.COLUMNS`. `charset` is for text that declares none.

    The row is the same whether the message comes from a file, a mailbox or a pipe.
    """
    raw = raw[:MAX_MESSAGE_BYTES].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").strip()
    raw = _with_sound_headers(_QUOTED_FROM.sub(b"\nFrom ", raw))
    try:
        return _row(_without_report(_PARSER.parsebytes(raw)), charset)
    except (_PastLimitError, ValueError, TypeError, LookupError):
        # Without its MIME headers, the body is one plain text.
        message = _PARSER.parsebytes(raw, headersonly=True)
        for name in ("content-type", "content-disposition", "content-transfer-encoding"):
            del message[name]
        return _row(message, charset)


def sender(headers: bytes) -> bytes:
    """The `From` header, from a row's cell of headers."""
    return headers.partition(b"\n")[0].removeprefix(b"from: ")


def whole_text(raw: bytes, charset: str | None) -> str:
    """A message unparsed, as a file in a folder of texts is read."""
    text = raw.decode(charset or "utf-8", "replace").encode(errors="replace").decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")


def _with_sound_headers(raw: bytes) -> bytes:
    """A message in which no malformed line hides later headers, as it would from the parser.

    Such a line becomes part of the header above it.
    """
    top = raw.partition(b"\n\n")[0]
    end = max((found.end() for found in _NEEDED_HEADER.finditer(top)), default=0)
    return _NO_HEADER.sub(b"\n ", _SPACE_BEFORE_COLON.sub(rb"\1:", top[:end])) + raw[end:]


def _content(part: Message) -> bytes:
    """A part without its transfer encoding.

    Base64 may be cut short, be padded in the middle, or have a mailing list's plain footer.
    """
    is_base64 = part.get("content-transfer-encoding", "").lower() == "base64"
    if is_base64:
        del part["content-transfer-encoding"]
    payload = part.get_payload(decode=True)
    data = payload if isinstance(payload, bytes) else b""
    if not is_base64:
        return data
    end = next(_PLAIN_LINE.finditer(data)).start()
    runs = _NOT_BASE64.sub(b"", data[:end]).split(b"=")
    # One character alone is less than a byte.
    whole = (run[: len(run) - (len(run) % 4 == 1)] + b"==" for run in runs if run)
    return b"".join(map(binascii.a2b_base64, whole)) + (data[end:] and b"\n" + data[end:])


def _without_report(message: Message) -> Message:
    """The original message, if SpamAssassin has wrapped it in a report."""
    for part in message.walk():
        if part.is_multipart() and part.get_param("x-spam-type") == "original":
            return next(islice(part.walk(), 1, None), message)
    return message


def _row(message: Message, charset: str | None) -> tuple[str, ...]:
    texts, hosts, attachments, forms = [], [], [], []
    declared = None
    for part in message.walk():
        kind, name = part.get_content_type(), part.get_filename()
        own = part.get_content_charset()
        declared = declared or own
        forms += [kind, own or "", part.get("content-transfer-encoding", "")]
        if part.is_multipart():
            continue
        is_text = part.get_content_maintype() in ("text", "multipart")
        if not is_text or (part is not message and part.get_content_disposition() == "attachment"):
            attachments.append(header_text(f"{kind} {name or ''}", declared or charset))
            continue
        text = decoded(_content(part), own or charset)
        is_html = kind.startswith("text/html")
        hosts += link_hosts(unescaped(text) if is_html else text)
        texts.append(visible_text(text) if is_html else text.strip())
    charset = declared or charset
    headers = [
        f"from: {header_text(message.get('from', ''), charset)}",
        *_headers(message, charset),
        header_text(" ".join(forms), None),
        " ".join(dict.fromkeys(hosts)),
        *attachments,
    ]
    cells = (
        _VERDICT.sub("", header_text(message.get("subject", ""), charset)),
        "\n".join(filter(None, headers)),
        "\n\n".join(filter(None, texts)),
    )
    # UTF-7 can hold an unpaired surrogate, which is no character.
    return tuple(c if c.isascii() else c.encode(errors="replace").decode() for c in cells)


def _headers(message: Message, charset: str | None) -> list[str]:
    telling = ((k, value) for k, value in message.items() if k.lower() in _TELLING_HEADERS)
    lines = [f"{k.lower()}: {header_text(v, charset)}" for k, v in islice(telling, _MOST_HEADERS)]
    if identifier := header_text(message.get("message-id", ""), None):
        unique, _, host = identifier.strip("<>").partition("@")
        lines.append(f"message-id: {_pattern(unique)} {host}")
    if zone := _ZONE.search(header_text(message.get("date", ""), None)):
        lines.append(f"date: zone{zone[1].replace('-', 'minus').replace('+', 'plus')}")
    return lines + [name for name in _TELLING_IF_PRESENT if name in message]


def _pattern(identifier: str) -> str:
    """The order of its letters (a), digits (0) and marks (x), which tells the sender's program."""
    runs = islice(_RUN.finditer(identifier), 7)
    return "id" + "".join("a" if run[1] else "0" if run[2] else "x" for run in runs)
