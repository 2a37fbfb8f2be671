"""Cells of an .xlsx sheet whose number format changes what they mean: codes, times and durations.

fastexcel gives only values, so the formats are read from the workbook's own XML (ECMA-376).
"""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from xml.etree import ElementTree

_BUILT_IN = {
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "45": "mm:ss",
    "46": "[h]:mm:ss",
    "47": "mm:ss.0",
}
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|AM/PM|h+|m+|s+|\.0+|.', re.IGNORECASE)
_TIME_PART = re.compile(r"\[?(h+|m+|s+)\]?", re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d{1,10})")

# Gives a number as the sheet shows it, or None if the format does not apply to it.
Display = Callable[[float], str | None]


def column_number(letters: bytes) -> int:
    """1 for column A."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def shown_cells(workbook: bytes, sheet: str) -> dict[int, dict[int, bytes]]:
    """The text of such cells by column and row, both counted from 0. Empty for other workbooks."""
    columns: dict[int, dict[int, bytes]] = defaultdict(dict)
    if not workbook.startswith(b"PK"):
        return columns
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        if {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()) and (
            displays := _displays(ElementTree.parse(archive.open("xl/styles.xml")))
        ):
            for column, row, cell in _cells(archive, sheet):
                display = displays.get(cell.get("s", "0")) if cell.get("t", "n") == "n" else None
                value = cell.findtext("{*}v") if display else None
                if display and value and (text := display(float(value))):
                    columns[column - 1][row - 1] = text.encode()
    return columns


def _displays(styles: ElementTree.ElementTree[ElementTree.Element]) -> dict[str, Display]:
    """By the number of the style."""
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in formats}
    used = (codes.get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(at): display for at, code in enumerate(used) if (display := _display(code))}


def _display(code: str) -> Display | None:
    tokens = _TOKEN.findall(code)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    marks = "".join(t for t in tokens if t[0] not in '"\\_*[' or _TIME_PART.fullmatch(t)).lower()
    if re.search(r"[hs]|\[m", marks) and not re.search("[dy]", marks):
        return partial(_time, tokens)
    if re.fullmatch(r"[-() /]*(?:0[-() /]*){2,}", marks):
        return partial(_code, tokens)
    return None


def _literal(token: str) -> str:
    """The text of a token that is no placeholder. Colours, locales and padding have none."""
    return "" if token[0] in "[_*" else token.removeprefix("\\").strip('"')


def _code(tokens: list[str], number: float) -> str | None:
    """A whole number in a pattern of digits, such as 00000 or 000-00-0000."""
    if number < 0 or not number.is_integer():
        return None
    places = tokens.count("0")
    digits = f"{number:0{places}.0f}"
    first = len(digits) - places + 1
    pieces = iter([digits[:first], *digits[first:]])
    return "".join(next(pieces) if token == "0" else _literal(token) for token in tokens)


def _time(tokens: list[str], days: float) -> str | None:
    """A time of day or, where the largest unit is in brackets, a duration."""
    if not abs(days) < 1e7:
        return None
    seconds, milliseconds = divmod(round(abs(days) * 86_400_000), 1000)
    half_days = "AM/PM" in map(str.upper, tokens)
    pieces = ["-" if days < 0 else ""]
    for token in tokens:
        if part := _TIME_PART.fullmatch(token):
            unit = part[1][0].lower()
            value = seconds // _SECONDS[unit]
            if token[0] != "[":
                value = value % 60 if unit != "h" else value % 12 or 12 if half_days else value % 24
            pieces.append(f"{value:0{len(part[1])}}")
        elif token.upper() == "AM/PM":
            pieces.append("PM" if seconds // 43_200 % 2 else "AM")
        elif token.startswith(".0"):
            pieces.append(f".{milliseconds:03}"[: len(token)])
        else:
            pieces.append(_literal(token))
    return "".join(pieces)


def _cells(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Each cell with its column and row, from 1. One without a reference follows the last."""
    row = 0
    for _, element in ElementTree.iterparse(archive.open(_sheet_part(archive, sheet))):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                place = _REFERENCE.fullmatch(cell.get("r", ""))
                column = column_number(place[1].encode()) if place else column + 1
                yield column, int(place[2]) if place else row, cell
            element.clear()


def _sheet_part(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    ids = {e.get("name"): v for e in sheets for key, v in e.items() if key.endswith("}id")}
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return posixpath.join("xl", targets[ids[sheet]]).lstrip("/")
