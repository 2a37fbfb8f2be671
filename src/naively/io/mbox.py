"""How mail is stored: recognising it, splitting an mbox as it streams, and marks of deletion."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO

from naively.base.limits import MAX_MESSAGE_BYTES

_BLOCK_BYTES = 2**18
_LEADING = BOM_UTF8 + b" \t\r\n"
_HEADER = rb"[A-Za-z][\w-]{0,80}:"
# A sender and a time, or else a sender alone and a header below. Prose that starts with "From"
# is neither, so it splits nothing even where it was not quoted.
_ENVELOPE = re.compile(
    rb"From (?:[^\n]{0,300} \w{3},? [^\n]{0,20} \d\d?:\d\d[^\n]{0,60}\n|\S{0,300} *\r?\n(?=%s))"
    % _HEADER
)
_SEPARATOR = re.compile(rb"\n" + _ENVELOPE.pattern)
# The longest that a separator can be.
_OVERLAP = 512
_STARTS_WITH_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + _HEADER)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_TRANSPORT = re.compile(rb"^(?:received|return-path|delivered-to|mime-version):", re.I | re.M)
_AUTHORED = re.compile(rb"^(from|to|subject|date|message-id):", re.I | re.M)

_CONTENT_LENGTH = re.compile(rb"\ncontent-length: *(\d{1,9})\s", re.I)
_AFTER_A_MESSAGE = re.compile(rb"\s*\Z|\s*(?<=\n)" + _ENVELOPE.pattern)
# Apple Mail's .emlx has the message's length above it, and a property list below.
_EMLX = re.compile(rb"(\d{1,10}) *\n(?=%s)" % _HEADER)
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})")
# Thunderbird's bits 0x8 and 0x200000, Evolution's 0x2, and the D of Mutt, Pine and Dovecot.
# X-IMAP marks the dummy message in which the last two keep a folder's state.
_DELETED = re.compile(
    rb"\nX-(?:Mozilla-Status: *\w{3}[89a-f]\b|Mozilla-Status2: *\w\w[2367abef]\w{5}"
    rb"|Evolution: *\w{8}-\w{3}[2367abef]\b|Status: *[AFT]*D[AFT]*\s|IMAP: *\d+ \d)",
    re.I,
)


def is_mbox(start: bytes) -> bool:
    return bool(_ENVELOPE.match(start.lstrip(_LEADING)))


def starts_with_headers(start: bytes) -> bool:
    return is_mbox(start) or bool(_STARTS_WITH_HEADER.match(start))


def is_mail(start: bytes, *, delivered: bool = False) -> bool:
    """Whether a file that starts so is an mbox or a message.

    With `delivered`, a sender and a subject are not enough, since many plain documents have them.
    """
    if envelope := _ENVELOPE.match(start := start.lstrip(_LEADING)):
        return bool(_STARTS_WITH_HEADER.match(start, envelope.end()))
    if not _STARTS_WITH_HEADER.match(start := unwrapped(start)):
        return False
    headers = head(start)
    if _TRANSPORT.search(headers):
        return True
    return not delivered and len(set(_AUTHORED.findall(headers))) > 1


def head(message: bytes) -> bytes:
    """A message's headers, with a line feed before and after each."""
    blank = _BLANK_LINE.search(message)
    return b"\n%s\n" % message[: blank.start() if blank else None]


def unwrapped(raw: bytes) -> bytes:
    """A message without a byte-order mark, an envelope line, or the rest of an .emlx file."""
    if length := _EMLX.match(raw):
        return raw[length.end() :][: int(length[1])]
    raw = raw.removeprefix(BOM_UTF8).lstrip()
    return raw[envelope.end() :] if (envelope := _ENVELOPE.match(raw)) else raw


def is_deleted(raw: bytes, *, in_mbox: bool) -> bool:
    """Whether a mail program has marked a message as gone, to be removed later."""
    if length := _EMLX.match(raw):
        flags = _EMLX_FLAGS.search(raw, length.end() + int(length[1]))
        return bool(flags and int(flags[1]) & 2)
    return in_mbox and bool(_DELETED.search(head(raw)))


def messages(stream: IO[bytes], *, one: bool = False) -> Iterator[bytes]:
    """Each message of an mbox without its envelope line, or the whole of any other file.

    With `one`, the file is a single message even if it is empty or has envelope lines. Whatever
    a message has past the limit on size is dropped.
    """
    held = bytearray(stream.read(_BLOCK_BYTES))
    envelope = _ENVELOPE.match(held, len(held) - len(held.lstrip(_LEADING)))
    if one or not envelope:
        if one or held.strip():
            start = bytes(held[envelope.end() if envelope else 0 :])
            yield (start + stream.read(MAX_MESSAGE_BYTES))[:MAX_MESSAGE_BYTES]
        return
    while envelope:
        # From the envelope's own line feed, so that an empty message ends at the next envelope.
        del held[: envelope.end() - 1]
        envelope = _next_envelope(stream, held, 0)
        if envelope and (end := _stated_end(stream, held, envelope.start())):
            envelope = _next_envelope(stream, held, end - 1)
        end = envelope.start() if envelope else len(held)
        yield bytes(held[1 : min(end, MAX_MESSAGE_BYTES + 1)])


def _next_envelope(stream: IO[bytes], held: bytearray, at: int) -> re.Match[bytes] | None:
    """Read into `held` until it has an envelope line after `at`, or the stream ends."""
    while not (found := _SEPARATOR.search(held, at)) and (more := stream.read(_BLOCK_BYTES)):
        del held[max(at, MAX_MESSAGE_BYTES + 1) : -_OVERLAP]
        at = max(at, len(held) - _OVERLAP)
        held += more
    return found


def _stated_end(stream: IO[bytes], held: bytearray, first: int) -> int | None:
    """Where `Content-Length` ends a message, if that is past `first` and just before another.

    A mailbox that states lengths (mboxcl2) does not quote the lines of a body that look like
    envelopes. Elsewhere the length may be wrong.
    """
    blank = _BLANK_LINE.search(held, 0, first + 1)
    length = blank and _CONTENT_LENGTH.search(held, 0, blank.end())
    end = blank.end() + int(length[1]) if blank and length else 0
    if not first + 1 < end < MAX_MESSAGE_BYTES:
        return None
    held += stream.read(max(end + _OVERLAP - len(held), 0))
    fits = end <= len(held) and _AFTER_A_MESSAGE.match(held, end, end + _OVERLAP)
    return end if fits else None
