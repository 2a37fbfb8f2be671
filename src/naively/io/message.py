"""Parsing a mail message into a row of texts, and many messages on several cores."""

import binascii
import codecs
import pickle
import re
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any, TypeAlias, cast
from urllib.parse import unquote

import webencodings
from webencodings import UTF8, Encoding

from naively.base.limits import MAX_HEADER_CHARS, MAX_MESSAGE_BYTES, MAX_MESSAGE_PARTS, MAX_NESTING
from naively.base.options import threads
from naively.io.html_text import html_text, unescaped
from naively.io.mbox import is_mail, unwrapped

# Only these are read, so no filter's verdict is, whatever its header is called. The sender or a
# mailing list writes them, and they stay the same when a message is delivered, filed or flagged.
_TELLING_HEADERS = frozenset(
    {"to", "cc", "reply-to", "organization", "x-mailer", "user-agent", "x-priority", "importance"}
    | {"list-id", "auto-submitted"}
)
# These repeat `List-Id`, and so would outweigh the spam that comes through a list.
_LIST_HEADERS = frozenset({"sender", "list-unsubscribe", "precedence"})
# Only whether a message has these is read.
_PRESENCE_ONLY = ("in-reply-to", "references", "mime-version", "x-mimeole", "x-msmail-priority")
_ADDRESSES = ("from", "message-id", "reply-to", "to", "sender")
_MOST_HEADERS = 50
# Names that mail programs give to character sets which browsers know by another.
_ALIASES = {"latin-1": "l1", "cp932": "ms932", "cp936": "gbk", "cp949": "korean", "cp950": "big5"}
_ZONE = re.compile(r":\d\d ([-+]?\w+)")
_RUN = re.compile(r"([A-Za-z]+)|([0-9]+)|[^A-Za-z0-9]+")
# What a filter puts before the subject, such as [SPAM] or *****SPAM(7.2)*****.
_VERDICT = re.compile(
    r"(?:[\[{(]|(?<!\*)\*++) ?(?:(?:possible|probable|suspected|likely)[ -])?(?:spam|junk)"
    r"[ ?!:=(\d.)]*+(?:[\]}]|\*++|(?<=\))) ?",
    re.IGNORECASE,
)
# A browser goes to what follows the last @, whatever comes before it.
_LINK = re.compile(r"://(?:[^\s/\\?#@<>\"']*+@)*+([\w.%-]++)")
_QUOTED_FROM = re.compile(rb"\n>+From ")
_DOMAIN = re.compile(rb"@(?:[\w-]++\.(?=[\w-]++\.\w))*+([\w.-]++)")
_LOCAL_REPORT = re.compile(rb"\s*from localhost by \S+\s+with SpamAssassin \(")


def message_row(raw: bytes, columns: Collection[str], charset: str | None = None) -> dict[str, str]:
    """A message's cell for each of a model's `columns`. `charset` is for text that declares none.

    The row is the same whether the message comes from a file, a mailbox or a pipe. A saved model
    without `capitals` has counted unseen text and all of a list's headers, and still gets them.
    """
    is_first_layout = "capitals" not in columns
    # A byte-order mark says that the whole message was turned into UTF-8, whatever it declares.
    is_utf8 = raw.startswith(codecs.BOM_UTF8)
    raw = unwrapped(raw[:MAX_MESSAGE_BYTES]).strip()
    raw = raw.replace(b"\r\n" if b"\n" in raw else b"\r", b"\n")
    parts = _without_report(_parts(_QUOTED_FROM.sub(b"\nFrom ", raw)))
    charset = charset or ("cp1252" if is_first_layout else "utf-8")
    default = Encoding(charset, codecs.lookup(charset))
    texts, hosts, attachments, forms = [], [], [], []
    for part in parts:
        forms += [part.kind, part.charset, part.transfer_encoding]
        if part.has_parts:
            continue
        disposition = _parameters(part.first("content-disposition"))
        is_attached = disposition[""] == "attachment" and part is not parts[0]
        if is_attached or not part.kind.startswith(("text/", "multipart/")):
            name = disposition.get("filename") or part.parameters.get("name", "")
            attachments.append(header_text(f"{part.kind} {name}".encode(errors="replace")))
            continue
        label = "utf-8" if is_utf8 and not part.body.isascii() else part.charset.partition(" (")[0]
        text = _decoded(_content(part), label, default)
        is_html = part.kind.startswith("text/html")
        hosts += _LINK.findall(unescaped(text) if is_html else text)
        if part.is_shown or is_first_layout:
            texts.append(html_text(text, hidden_too=is_first_layout) if is_html else text.strip())
    # Raw bytes in a header are in the character set of the message's text.
    declared = next((part.charset for part in parts if part.charset), "")
    own = UTF8 if is_utf8 else _encoding(declared) or default
    headers = [
        *_header_lines(parts[0], own, _LIST_HEADERS if is_first_layout else ()),
        _agreement(parts[0]) if parts[0].first("from") and not is_first_layout else "",
        " ".join(" ".join(forms).split()),
        " ".join(dict.fromkeys(unquote(host).lower().strip(".") for host in hosts)),
        *attachments,
    ]
    subject = _VERDICT.sub("", header_text(parts[0].first("subject"), own))
    body = "\n\n".join(filter(None, texts))
    row = {"subject": subject, "headers": "\n".join(filter(None, headers)), "body": body}
    if not is_first_layout:
        # The tokenizer folds case.
        row["capitals"] = " ".join(dict.fromkeys(filter(str.isupper, f"{subject} {body}".split())))
    return row


def message_cells(message: Any, columns: Collection[str]) -> dict[str, str]:
    """`message_row` for bytes, a `Message` or a string, which is a body if it has no headers."""
    if not isinstance(message, str):
        # One that was parsed from a string may hold characters beyond ASCII.
        with suppress(UnicodeEncodeError):
            return message_row(bytes(message), columns)
    raw = str(message).encode(errors="replace")
    is_body = isinstance(message, str) and not is_mail(raw)
    return message_row(codecs.BOM_UTF8 + b"Content-Type: text/plain\n\n" * is_body + raw, columns)


def whole_text(raw: bytes, charset: str | None) -> str:
    """A message unparsed, as a file in a folder of texts is read."""
    text = raw.decode(charset or "utf-8", "replace").encode(errors="replace").decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")


def header_text(value: bytes, default: Encoding = UTF8) -> str:
    """A header on one line, with its encoded words (RFC 2047) decoded."""
    value = b" ".join(value.split())
    if b"=?" in value:
        with suppress(HeaderParseError):
            # Latin-1 carries raw bytes through `decode_header` unchanged.
            text = "".join(
                _decoded(word if isinstance(word, bytes) else word.encode("latin-1"), own, default)
                for word, own in decode_header(value.decode("latin-1"))
            )
            return " ".join(text.split())
    is_plain = value.isascii() and b"\x1b" not in value
    return value.decode() if is_plain else _decoded(value, None, default)


def _decoded(data: bytes, label: str | None, default: Encoding) -> str:
    return str(webencodings.decode(data, _encoding(label or "") or default)[0])


def _encoding(label: str) -> Encoding | None:
    return webencodings.lookup(_ALIASES.get(label.lower(), label))


def _without_report(parts: "list[_Part]") -> "list[_Part]":
    """The original message, if SpamAssassin has wrapped it in a report.

    A sender can imitate a report, but not the first `Received`, which is the last to be added.
    """
    if _LOCAL_REPORT.match(parts[0].first("received")):
        for at, part in enumerate(parts):
            if part.has_parts and part.parameters.get("x-spam-type") == "original":
                return parts[at + 1 :]
    return parts


def _header_lines(message: "_Part", charset: Encoding, also: Collection[str]) -> list[str]:
    telling = (each for each in message.headers if each[0] in _TELLING_HEADERS or each[0] in also)
    listed = [("from", message.first("from")), *islice(telling, _MOST_HEADERS)]
    lines = [f"{name}: {header_text(value, charset)}" for name, value in listed]
    if identifier := header_text(message.first("message-id")):
        unique, _, host = identifier.strip("<>").partition("@")
        lines.append(f"message-id: {_pattern(unique)} {host}")
    if zone := _ZONE.search(header_text(message.first("date"))):
        lines.append(f"date: zone{zone[1].replace('-', 'minus').replace('+', 'plus')}")
    return lines + [name for name in _PRESENCE_ONLY if name in message.by_name]


def _agreement(message: "_Part") -> str:
    """Which headers name the domain of `From`, and roughly how many recipients there are."""
    domains = {name: _DOMAIN.findall(message.first(name).lower())[-1:] for name in _ADDRESSES}
    own = domains.pop("from")
    words = [
        name.replace("-", "") + ("none" if not found else "same" if found == own else "other")
        for name, found in domains.items()
    ]
    recipients = (message.first("to") + message.first("cc")).count(b"@")
    return f"{' '.join(words)} recipients{recipients.bit_length()}"


def _pattern(identifier: str) -> str:
    """The order of its letters (a), digits (0) and marks (x), which tells the sender's program."""
    runs = islice(_RUN.finditer(identifier), 7)
    return "id" + "".join("a" if run[1] else "0" if run[2] else "x" for run in runs)


# A message is cut into parts here, since `email.parser` goes line by line, which takes most of the
# time, and has no limits. The library still reads parameters, encoded words and transfer encodings.

_NEEDED_HEADER = re.compile(rb"\n(?:from|subject|content-[\w-]+) *:", re.I)
_HEADER_NAME = re.compile(rb"\n([!-9;-~]++) *+:[ \t]*+")
_END_OF_HEADERS = re.compile(rb"\n(?![!-9;-~]*+:|[ \t])|\Z")
_DELIMITER = re.compile(rb"\n--(.*)")
_READABLE = ("text/plain", "text/html", "multipart/")
_TOKEN = re.compile(rb"[\w-]+")
# A list's footer: a line of dashes, or words after the padding or empty line that ends base64.
_FOOTER = re.compile(rb"^[-_]{2}|(?:(?<==\n)|(?<=\S\n)\n++)(?=\S++ ++\S)|\Z", re.M)
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/=]+")


class _Part:
    """A message or one of its parts. A malformed line belongs to the header above it."""

    def __init__(self, raw: bytes, kind: str = "text/plain") -> None:
        self.has_parts, self.is_shown = False, True
        raw = b"\n" + raw
        end = 0
        if _HEADER_NAME.match(raw):
            blank = raw.find(b"\n\n")
            needed = _NEEDED_HEADER.finditer(raw, 0, blank if blank > 0 else len(raw))
            last = max((found.end() for found in needed), default=1)
            end = next(_END_OF_HEADERS.finditer(raw, last)).start()
        pieces = _HEADER_NAME.split(raw[:end])
        self.headers = [
            (name.decode().lower(), value[:MAX_HEADER_CHARS])
            for name, value in zip(pieces[1::2], pieces[2::2], strict=True)
        ]
        self.by_name: dict[str, bytes] = dict(reversed(self.headers))
        self.body = raw[end + 1 :].removeprefix(b"\n")
        self.parameters = _parameters(self.first("content-type"))
        self.kind = self.parameters[""] if self.parameters[""].count("/") == 1 else kind
        self.charset = self.parameters.get("charset", "").lower()
        encoding = _TOKEN.search(self.first("content-transfer-encoding"))
        self.transfer_encoding = encoding[0].decode() if encoding else ""

    def first(self, name: str) -> bytes:
        return self.by_name.get(name, b"")

    def pieces(self) -> list[bytes]:
        """The parts directly inside this one."""
        if self.kind.startswith("message/"):
            return self.body.split(b"\n\n") if self.kind.endswith("-status") else [self.body]
        if not self.kind.startswith("multipart/") or "boundary" not in self.parameters:
            return []
        boundary, body = self.parameters["boundary"].rstrip().encode(), b"\n" + self.body
        either, found = (boundary, boundary + b"--"), []
        marks = [mark for mark in _DELIMITER.finditer(body) if mark[1].rstrip() in either]
        for mark, following in zip_longest(marks, marks[1:]):
            if mark[1].rstrip() != boundary:
                break
            found.append(body[mark.end() + 1 : following.start() if following else None])
        return found


def _parts(raw: bytes) -> list[_Part]:
    """A message and its parts at every depth, in order. Past a limit, it is one plain text."""
    found, waiting = list[_Part](), [(_Part(raw), 0)]
    while waiting:
        part, depth = waiting.pop()
        pieces = part.pieces()
        total = len(found) + len(waiting) + len(pieces)
        found.append(part)
        if pieces and (depth == MAX_NESTING or total > MAX_MESSAGE_PARTS):
            return [_Part(raw)]
        part.has_parts = bool(pieces)
        kind = "message/rfc822" if part.kind == "multipart/digest" else "text/plain"
        inner = [_Part(piece, kind) for piece in reversed(pieces)]
        # Of alternatives, a mail program shows the last that it can.
        best = next((p for p in inner if p.kind.startswith(_READABLE) and p.body.strip()), None)
        for each in inner:
            each.is_shown = part.is_shown and (each is best or part.kind != "multipart/alternative")
            waiting.append((each, depth + 1))
    return found


@lru_cache(maxsize=256)
def _parameters(value: bytes) -> dict[str, str]:
    """A header's parameters, and under "" what comes before them."""
    message, text = Message(), value.decode(errors="replace")
    message["content-type"], found = text, {}
    with suppress(ValueError, TypeError, LookupError):
        for name, given in (message.get_params() or [])[:0:-1]:
            found[name.lower()] = collapse_rfc2231_value(given).encode(errors="replace").decode()
    return found | {"": text.partition(";")[0].strip().lower()}


def _content(part: _Part) -> bytes:
    """A part without its transfer encoding.

    Base64 may be cut short, be padded in the middle, or have a mailing list's plain footer.
    """
    data, encoding = part.body, part.transfer_encoding.lower()
    if encoding in ("", "7bit", "8bit"):
        return data
    if encoding != "base64":
        message = Message()
        message["content-transfer-encoding"] = encoding
        message.set_payload(data.decode("ascii", "surrogateescape"))
        return cast("bytes", message.get_payload(decode=True))
    end = next(_FOOTER.finditer(data)).start()
    runs = _NOT_BASE64.sub(b"", data[:end]).split(b"=")
    # One character alone is less than a byte.
    whole = (run[: len(run) - (len(run) % 4 == 1)] + b"==" for run in runs if run)
    return b"".join(map(binascii.a2b_base64, whole)) + (data[end:] and b"\n" + data[end:])


# The parser is pure Python, so several cores take processes. They start afresh and read from pipes:
# `multiprocessing` would either fork a process that has threads, or run the user's script again.

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from naively.io.message import *; serve()"
# One process cannot split a mailbox fast enough for more workers, and fewer bytes need none.
_MOST_WORKERS, _LARGE_BYTES = 8, 2_000_000

_Rows: TypeAlias = list[dict[str, str]]
# Messages, and the other arguments of `message_row`.
_Job: TypeAlias = tuple[list[bytes], Collection[str], str | None]


def parsed(jobs: Iterable[_Job]) -> Iterator[_Rows]:
    """The rows of each job, in order. The job of a worker that has died is done here."""
    idle, busy = list[Any](), deque[tuple[Any, _Job]]()
    with ExitStack() as stack:
        for job in jobs:
            if not (idle or busy):
                # Workers start up while the first large job is done without them.
                if threads() > 1 and sum(map(len, job[0])) >= _LARGE_BYTES:
                    idle = _started(min(threads(), _MOST_WORKERS), stack)
                yield _rows(*job)
                continue
            worker, done = (idle.pop(), []) if idle else (busy[0][0], [_answer(*busy.popleft())])
            with suppress(OSError):
                _send(job, worker.stdin)
            busy.append((worker, job))
            yield from done
        yield from (_answer(*each) for each in busy)


def serve() -> None:
    """A worker's loop, which the end of its input ends."""
    while True:
        _send(_rows(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def _started(count: int, stack: ExitStack) -> list[Any]:
    from subprocess import DEVNULL, PIPE, Popen

    command, workers = [sys.executable, "-c", _SERVE, *map(str, sys.path)], []
    with suppress(OSError):
        for _ in range(count if sys.executable and not hasattr(sys, "frozen") else 0):
            workers.append(worker := Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL))
            stack.callback(worker.communicate)
            stack.callback(worker.kill)
    return workers


def _send(value: object, pipe: Any) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _answer(worker: Any, job: _Job) -> _Rows:
    try:
        return cast("_Rows", pickle.load(worker.stdout))
    except (OSError, EOFError, pickle.UnpicklingError):
        worker.kill()
        return _rows(*job)


def _rows(raws: list[bytes], columns: Collection[str], charset: str | None) -> _Rows:
    return [message_row(raw, columns, charset) for raw in raws]
