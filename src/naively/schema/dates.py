"""Dates, timestamps and time zones in common formats. A time without a zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from naively.schema.columns import ValueFormat
from naively.schema.numbers import Readings

# Hours ahead of UTC. The tz database has no such index, since some abbreviations have several
# meanings. Those take their commonest: CST is in America, IST in India and BST in Britain.
_ABBREVIATIONS = {
    -10: "HST",
    -9: "AKST HDT",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT COT PET",
    -4: "AST EDT",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "CET MEZ BST WEST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT IDT TRT",
    4: "GST",
    5: "PKT",
    5.5: "IST",
    7: "WIB ICT",
    8: "HKT SGT MYT PHT AWST WITA",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _ABBREVIATIONS.items() for name in names.split()}
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}
# An offset decides, whatever name follows it: +0100 CET, or GMT+0100 (Central European Time).
_OFFSET = re.compile(
    r"(?:UTC|GMT)? ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
    r" ?(?:\(.*\)|\[.*\]|(?P<name>[A-Z]+))?",
    re.IGNORECASE | re.ASCII,
)
_REGION = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w-]+){1,2}", re.ASCII)
_CLOCK = re.compile(r"\d:\d\d(?::\d\d)?(?:\.\d+)?( ?(?:Z|[-+]\d\d(?::?\d\d)?|[A-Z]{3,4})\b)?")


def zones_in(text: str) -> set[bool]:
    """For the times of day in a text: whether some have a zone, and whether some have none."""
    return set(map(bool, _CLOCK.findall(text)))


def _seconds_ahead(zone: str, local: datetime) -> float | None:
    """How far ahead of UTC the zone is at this local time, or None if the text names no zone."""
    if found := _OFFSET.fullmatch(zone):
        if found["name"] and found["name"].upper() not in _HOURS:
            return None
        seconds = int(found["hours"]) * 3600 + int(found["minutes"] or 0) * 60
        return -seconds if found["sign"] == "-" else seconds
    name = zone.strip("()[]")
    if not name or name.upper() in _HOURS:
        return _HOURS.get(name.upper(), 0) * 3600
    name = _REGIONS.get(name, name)
    try:
        offset = ZoneInfo(name).utcoffset(local) if _REGION.fullmatch(name) else None
    except (LookupError, OSError, ValueError):
        return None
    return None if offset is None else offset.total_seconds()


# Layouts that count time: the seconds in their unit, and the count at the start of 1970.
COUNTED_LAYOUTS = {"excel": (86_400, 25_569), "unix": (1, 0)}

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:T|(?:,| at| -)? |:(?=\d\d:\d\d:))"
    r"(?P<hour>\d\d?)(?:(?:[:.h]|(?<=T\d\d))(?P<minute>\d\d)"
    r"(?:(?:[:.]|(?<=T\d{4}))(?P<second>[0-5]\d(?:[.,]\d+)?))?)?(?!\d)"
    r" ?(?:(?P<half>[ap])\.? ?m\.?|Uhr)? ?(?P<zone>.*))?"
)
# A time that comes before the year, as in "Tue Mar 5 13:00:00 EST 2024" or "8:11 PM 04/08/2023".
_EARLY_TIME = re.compile(
    r"(?P<start>(?:.* )?)(?P<time>\d\d?:\d\d\S*?(?: ?[AaPp]\.?[Mm]\.?)?(?: [A-Z]{1,4}| [-+]\d{4})?)"
    r",? (?P<end>.*\d)"
)
_COUNT = re.compile(r"-?[0-9]{1,13}(?:[.,][0-9]+)?")
_LONGEST = 100
# A count of seconds this large would be past the year 5000, so it is of milliseconds.
_MILLISECONDS = 1e11
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.]|\. )(?P<month>\d\d?|[a-z]{3})\2(?P<day>\d\d?)\.?",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
        _DAY + r"\.?[- /]?(?P<month>[a-z]{3,9})[.,]?[- /]?(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.?[- /]" + _DAY + r",?[- /](?P<year>\d{4})",
    )
]
# With dots and a short year, both parts must have two digits: 1.2.10 is a version.
_EITHER_ORDER = re.compile(
    _WEEKDAY + r"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"
    r"(?P<first>\d\d?)([-/.]|\. )(?P<next>\d\d?)\2(?P<year>\d{4}|\d\d)" + _TIME,
    re.IGNORECASE | re.ASCII,
)


def date_readings(text: str) -> Readings:
    """The seconds since 1970 that a trimmed text can mean, day first or month first."""
    if len(text) > _LONGEST:
        return {}
    text = " ".join(text.split())
    readings = _readings(text)
    if not readings and (early := _EARLY_TIME.fullmatch(text)):
        return _readings(f"{early['start']}{early['end']} {early['time']}")
    return readings


def layout_readings(text: str, layout: str) -> Readings:
    """The seconds since 1970 of a text in this layout, or in one that cannot be misread."""
    if likely_layout(text) == layout:
        (unit, epoch), count = COUNTED_LAYOUTS[layout], float(text.replace(",", "."))
        return _both(count / 1000 if count >= _MILLISECONDS else round((count - epoch) * unit, 3))
    with suppress(ValueError, re.error):
        if layout not in COUNTED_LAYOUTS:
            moment = datetime.strptime(text, layout)
            return _both(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return {} if _EITHER_ORDER.fullmatch(text) else date_readings(text)


def is_layout(layout: str) -> bool:
    """Whether this is the name of a layout, or a pattern that `strptime` accepts."""
    with suppress(ValueError, re.error):
        if "%" in layout and layout.isprintable():
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(layout), layout)
            return True
    return layout in COUNTED_LAYOUTS


def likely_layout(text: str) -> str | None:
    """The layout in which a cell that is only a number could be a date."""
    if not _COUNT.fullmatch(text):
        return None
    return "excel" if float(text.replace(",", ".")) < 1e6 else "unix"


def _both(seconds: float | None) -> Readings:
    return {} if seconds is None else {"dmy": seconds, "mdy": seconds}


def _readings(text: str) -> Readings:
    for form in _FORMS:
        if found := form.fullmatch(text):
            month = found["month"]
            number = int(month) if month.isdigit() else _MONTHS.get(month.lower(), 0)
            return _both(_seconds(found, number, int(found["day"])))
    orders: dict[ValueFormat, float | None] = {}
    if found := _EITHER_ORDER.fullmatch(text):
        first, second = int(found["first"]), int(found["next"])
        orders = {"dmy": _seconds(found, second, first), "mdy": _seconds(found, first, second)}
    return {order: seconds for order, seconds in orders.items() if seconds is not None}


def _seconds(found: re.Match[str], month: int, day: int) -> float | None:
    year, hour = int(found["year"]), int(found["hour"] or 0)
    if len(found["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # The POSIX rule.
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    try:
        moment = datetime(year, month, day, hour, int(found["minute"] or 0), tzinfo=UTC)
    except ValueError:
        return None
    ahead = _seconds_ahead(found["zone"] or "", moment.replace(tzinfo=None))
    if ahead is None:
        return None
    return moment.timestamp() - ahead + float((found["second"] or "0").replace(",", "."))
