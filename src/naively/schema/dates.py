"""Parsing dates and timestamps in common formats. A time without a zone is taken to be in UTC."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from naively.schema.numbers import Readings

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        _WEEKDAY + _DAY + r"\.?[- /](?P<month>[a-z]{3,9})[.,]?[- /](?P<year>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? " + _DAY + r",? (?P<year>\d{4})",
    )
]
# With dots and a short year, both parts must have two digits: 1.2.10 is a version.
_EITHER_ORDER = re.compile(
    r"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"
    r"(?P<first>\d\d?)([-/.])(?P<next>\d\d?)\2(?P<year>\d{4}|\d\d)" + _TIME,
    re.IGNORECASE | re.ASCII,
)


def date_readings(text: str) -> Readings:
    """The seconds since 1970 that a trimmed text can mean, day first or month first."""
    for form in _FORMS:
        if found := form.fullmatch(text):
            month = found["month"]
            number = int(month) if month.isdigit() else _MONTHS.get(month.lower(), 0)
            seconds = _seconds(found, number, int(found["day"]))
            return {} if seconds is None else {"dmy": seconds, "mdy": seconds}
    readings: Readings = {}
    if found := _EITHER_ORDER.fullmatch(text):
        first, second = int(found["first"]), int(found["next"])
        if (seconds := _seconds(found, second, first)) is not None:
            readings["dmy"] = seconds
        if (seconds := _seconds(found, first, second)) is not None:
            readings["mdy"] = seconds
    return readings


def _seconds(found: re.Match[str], month: int, day: int) -> float | None:
    year, hour = int(found["year"]), int(found["hour"] or 0)
    if len(found["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # The POSIX rule.
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    try:
        moment = datetime(year, month, day, hour, int(found["minute"] or 0), tzinfo=UTC)
    except ValueError:
        return None
    zone = found["zone"] or "+00"
    ahead = int(zone) * 3600 + int(zone[0] + (found["zone_minute"] or "0")) * 60
    return moment.timestamp() - ahead + float((found["second"] or "0").replace(",", "."))
