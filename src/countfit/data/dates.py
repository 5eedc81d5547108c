"""Dates that are held as text, in the ways that people and programs write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_CLOCK = r"(?:(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?) ?(?P<rest>[AP]M|Z|[+-]\d\d:?\d\d)?)?"
_FORMS = [
    re.compile(form + _CLOCK, re.I | re.ASCII)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d{4}|\d\d)",
        r"(?P<first>\d\d?)-(?P<second>\d\d?)-(?P<year>\d{4})",
        rf"(?P<day>\d\d?)[- ]?{_MONTH}[-, ]*(?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?")
_PROBE = 20  # A column with no date among this many labels is not searched further.


@dataclass(frozen=True)
class Dates:
    """What a set of labels means as dates."""

    moments: list[datetime | None]  # None for a label that is not a date
    is_certain: bool  # No century was assumed, and no order of day and month.
    unclear: str | None  # a label whose order of day and month decides which other labels it equals


def date_name(moment: object) -> str:
    """'2021-05-03', followed by the time of day unless that is midnight."""
    return str(moment).removesuffix(" 00:00:00")


def read_dates(labels: Sequence[str]) -> Dates | None:
    """The order in 03/05/2021 is taken from labels such as 13/05/2021. None if the labels are not dates."""
    if not any(map(_fields, [*labels[:_PROBE], *labels[-_PROBE:]])):
        return None
    if all(map(_ISO.fullmatch, labels)):  # This is ten times as quick, which matters for time stamps.
        with suppress(ValueError):
            return Dates([*map(datetime.fromisoformat, labels)], True, None)
    fields = list(map(_fields, labels))
    orders = {int(each["first"]) > 12 for each in fields if "first" in each and not _is_either_way(each)}
    moments = [_moment(each, day_first=orders != {False}) for each in fields]
    either_way = [
        label
        for label, each in zip(labels, fields, strict=True)
        if len(orders) != 1 and "first" in each and _is_either_way(each)
        if int(each["first"]) != int(each["second"])
    ]
    # If all dates are written in one unknown order, either order tells alike which are equal.
    is_mixed = len(orders) > 1 or any("day" in each for each in fields)
    is_certain = not either_way and all(len(each["year"]) == 4 for each in fields if each)
    return Dates(moments, is_certain, either_way[0] if either_way and is_mixed else None)


def _fields(label: str) -> dict[str, str]:
    for form in _FORMS:
        if match := form.fullmatch(label.strip()):
            return match.groupdict("")
    return {}


def _is_either_way(fields: dict[str, str]) -> bool:
    return int(fields["first"]) <= 12 and int(fields["second"]) <= 12


def _moment(fields: dict[str, str], day_first: bool) -> datetime | None:
    if not fields:
        return None
    if "first" in fields:
        day, month = fields["first"], fields["second"]
        if int(month) > 12 or (int(day) <= 12 and not day_first):
            day, month = month, day
    else:
        day, month = fields["day"], fields["month"]
    number = int(month) if month.isdecimal() else _MONTHS.index(month.lower()) + 1
    year = fields["year"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    hour, minutes = (fields["clock"] or "0:00").split(":", 1)
    zone, hours = fields["rest"].upper(), int(hour)
    if zone in ("AM", "PM"):
        zone, hours = "", hours % 12 + 12 * (zone == "PM")
    with suppress(ValueError):
        return datetime.fromisoformat(f"{year}-{number:02}-{int(day):02} {hours:02}:{minutes}{zone}")
    return None
