"""The text of HTML as a reader sees it, and the hosts that a text links to.

`html.parser` takes quadratic time on some malformed markup, and anyone can send that. Each pattern
here passes over the text once.
"""

from __future__ import annotations

import html
import re
from urllib.parse import unquote

_UNSEEN = re.compile(r"<!--.*?(?:--!?>|\Z)|<(script|style)\b.*?(?:</\1[^<>]*>|\Z)", re.I | re.S)
# These start a new line or cell. Any other tag may stand inside a word, as in V<b>ia</b>gra.
_BREAK = re.compile(
    r"</?(?:address|article|blockquote|br|center|d[dlt]|div|footer|form|h[1-6r]|header|img|input"
    r"|li|[ou]l|option|p|pre|section|table|t[dhr]|title)\b[^<>]*+>",
    re.I,
)
_TAG = re.compile(r"<[a-z/!?][^<>]*+>", re.I)
# Python refuses to convert an integer of thousands of digits.
_LONG_REFERENCE = re.compile(r"&#0*+(\d{1,8})\d*+")
# A browser goes to what follows the last @, whatever comes before it.
_LINK = re.compile(r"://(?:[^\s/\\?#@<>\"']*+@)*+([\w.%-]++)")


def visible_text(markup: str) -> str:
    text = _TAG.sub("", _BREAK.sub(" ", _UNSEEN.sub("", markup)))
    return " ".join(unescaped(text).split())


def unescaped(markup: str) -> str:
    return html.unescape(_LONG_REFERENCE.sub(r"&#\1", markup))


def link_hosts(text: str) -> list[str]:
    return [unquote(host).lower().strip(".") for host in _LINK.findall(text)]
