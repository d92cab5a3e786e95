"""A column of dates as days since 30 December 1899, which is how spreadsheets number them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jgnnmi.data.tables.table import MISSING, Table
from jgnnmi.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")

_TIME = r"(?P<time>(?:[ T,]+\d{1,2}:\d\d.{0,30})?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d\d(?:\d\d)?)"
_YEAR_FIRST = re.compile(rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|(?:19|20)\d\d[01]\d[0-3]\d){_TIME}")
_WORDED = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?P<day>{_DAY}[ -]{_MONTH}|{_MONTH} {_DAY})[ ,-]+{_YEAR}{_TIME}"
)
# With dots and a short year it is written in full, since 1.2.10 is a version.
_NUMBERED = re.compile(
    r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}{_TIME}"
)
_FIRST_DAY = pd.Timestamp("1899-12-30", tz="UTC")
# Excel counts years of two digits from 1930, and POSIX from 1969. They agree on most.
_USUAL_FIRST_YEARS = (1930, 1969)
_OTHERWISE = "name the column in --ignore_columns or --categorical_columns"


class Dates(NamedTuple):
    """A parsed column: `days` is NaN for a missing date.

    `order` is set if the dates could have been ambiguous, and only that order fits them all.
    """

    days: np.ndarray
    order: str | None


def days_of(
    table: Table, column: int, order: str | None, first_year: int | None, dtype: type = np.float32
) -> Dates | None:
    """Parses a column of dates, or returns None if it holds none. Ambiguous dates are refused."""
    sample = (text for text in map(str, table.frame[column].iloc[:20]) if text[:1].isalnum())
    sample = (text for text in sample if text.lower() not in {*MISSING, "nat"})
    if not any(_may_be_date(text, order) for text in list(sample) or ["1/1/00"]):
        return None
    codes, texts = table.distinct(column)
    filled = [text for text in texts.tolist() if text.lower() not in MISSING]
    if not filled or 2 * sum(_may_be_date(text, order) for text in filled) <= len(filled):
        return None
    name = table.name(column)

    def fault(text: str, problem: str) -> InputError:
        return table.fault(codes == texts.get_loc(text), f"{name} is {text[:40]!r}, {problem}")

    if order != "ymd" and (digits := next(filter(str.isdecimal, filled), None)):
        raise fault(
            digits, "which may be a date or a number; give --date_order=ymd, or --numeric_columns"
        )
    start = first_year or _USUAL_FIRST_YEARS[0]
    readings = {each: _days(filled, each, start) for each in _possible_orders(filled, order)}
    valid = {each: days for each, days in readings.items() if days.notna().all()}
    if not valid:
        best = max(readings.values(), key=pd.Series.count)
        raise fault(
            best.isna().idxmax(),
            f"which is no date like the others; correct it or --date_order, or {_OTHERWISE}",
        )
    order, days = next(iter(valid.items()))
    for other in valid.values():
        if not days.equals(other):
            raise fault(
                (days != other).idxmax(),
                f"whose order is not clear; give --date_order, as {' or '.join(valid)}",
            )
    if first_year is None and not days.equals(later := _days(filled, order, _USUAL_FIRST_YEARS[1])):
        raise fault(
            (days != later).idxmax(),
            "whose century is not clear; give a round year before all, such as --first_year=1920",
        )
    is_shown = len(valid) == 1 and any(map(_NUMBERED.fullmatch, filled))
    return Dates(days.reindex(texts).to_numpy(dtype)[codes], order if is_shown else None)


def _possible_orders(texts: list[str], given: str | None) -> list[str]:
    numbered = list(filter(None, map(_NUMBERED.fullmatch, texts)))
    ends_in_year = any(len(date["year"]) == 4 for date in numbered)
    if given and not (given == "ymd" and ends_in_year):
        return [given]
    if not numbered or any(date["mark"] == "." for date in numbered):  # dots put the day first
        return ["dmy"]
    return ["dmy", "mdy"] if ends_in_year else list(DATE_ORDERS)


def _days(texts: list[str], order: str, first_year: int) -> pd.Series:
    """Returns the days indexed by their text, with NaN for a text that is no date in that order."""
    spelled = [_spelled_out(text, order, first_year) for text in texts]
    times = pd.to_datetime(spelled, format="mixed", utc=True, errors="coerce")
    return pd.Series((times - _FIRST_DAY) / pd.Timedelta(days=1), texts)


def _spelled_out(text: str, order: str, first_year: int) -> str:
    """The date in a form that leaves pandas nothing to guess, or empty text if it is none."""

    def in_full(year: str) -> int:
        return int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100

    if date := _NUMBERED.fullmatch(_with_full_day(text, order)):
        part = dict(zip(order, date.group("first", "second", "year"), strict=True))
        if int(part["m"]) > 12:
            return ""
        time = date["time"].lstrip(" T,")
        return f"{in_full(part['y'])}-{part['m']:0>2}-{part['d']:0>2} {time}".strip()
    if date := _WORDED.fullmatch(text):
        day, year = date.group("day", "year")
        if order == "ymd" and len(year) == 2 and re.fullmatch(r"\d\d-\w+", day):  # 24-Jan-13
            day, year = year + day[2:], day[:2]
        return f"{day.replace('-', ' ')} {in_full(year)} {date['time'].lstrip(' T,')}".strip()
    return text if _YEAR_FIRST.fullmatch(text) else ""


def _with_full_day(text: str, order: str | None) -> str:
    """Pads the day of 24/1/5 to two digits if the year comes first, so that it reads as a date."""
    return re.sub(r"^(\d\d([-/])\d\d?\2)(\d)\b", r"\g<1>0\3", text) if order == "ymd" else text


def _may_be_date(text: str, order: str | None) -> bool:
    forms = _YEAR_FIRST, _WORDED, _NUMBERED
    return len(text) < 70 and any(form.fullmatch(_with_full_day(text, order)) for form in forms)
