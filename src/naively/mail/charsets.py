"""Decoding the text of real mail, whose character set may be absent, unknown or wrong."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header

# Mail that names one of these is written in its superset.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "euc_kr": "cp949", "shift_jis": "cp932"}
# The first two need the fallback. The others are Python's own codecs, and no character sets.
_NOT_USED = ("ascii", "utf-8", "idna", "punycode", "unicode-escape", "raw-unicode-escape")
# What mail adds to a name: a private prefix, the direction of Hebrew or Arabic, or a language.
_EXTRAS = re.compile(r"^x-|(?<=\d)-[ie]$|\*.*")
_CODE_PAGE = re.compile(r"^(?:windows|win|cp)-?(?=\d+$)")
_STRAY_BYTES = {0xDC00 + at: bytes([at]).decode("cp1252", "replace") for at in range(128, 256)}


def decoded(data: bytes, charset: str | None) -> str:
    """The text in its declared character set, unless it is plainly UTF-8.

    Without a known character set it is UTF-8, in which any stray byte is read as Windows-1252.
    """
    if not data.isascii():
        with suppress(UnicodeError):
            return data.decode()
    with suppress(LookupError, ValueError):
        name = codecs.lookup(_CODE_PAGE.sub("cp", _EXTRAS.sub("", charset or "ascii"))).name
        if name not in _NOT_USED:
            return data.decode(_SUPERSETS.get(name, name), "replace")
    text = data.decode(errors="surrogateescape")
    return text if text.isascii() else text.translate(_STRAY_BYTES)


def header_text(value: str, charset: str | None) -> str:
    """A header on one line, with its encoded words (RFC 2047) and any raw 8-bit bytes decoded."""
    raw = b" ".join(value.encode(errors="surrogateescape").split())
    if b"=?" in raw:
        with suppress(HeaderParseError):
            # Latin-1 carries raw bytes through `decode_header` unchanged.
            words = decode_header(raw.decode("latin-1"))
            text = "".join(
                decoded(word if isinstance(word, bytes) else word.encode("latin-1"), own or charset)
                for word, own in words
            )
            return " ".join(text.split())
    return raw.decode() if raw.isascii() and b"\x1b" not in raw else decoded(raw, charset)
