"""Time zones as they are written after a time."""

from __future__ import annotations

import re
from datetime import datetime
from zoneinfo import ZoneInfo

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


def seconds_ahead(zone: str, local: datetime) -> float | None:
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
