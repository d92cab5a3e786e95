"""A column of dates as days since 30 December 1899, which is how spreadsheets number them."""

import re

import numpy as np
import pandas as pd

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.table import MISSING, Table

DATE_ORDERS = ("dmy", "mdy", "ymd")

_TIME = r"(?:[ T,]+\d{1,2}:\d\d.{0,30})?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_PLAIN = re.compile(
    r"(?i)(?:\d{4}([-/.])\d\d?\1\d\d?|(?:19|20)\d\d[01]\d[0-3]\d|(?:[a-z]{3,9},? )?"
    rf"(?:{_DAY}[ -]{_MONTH}|{_MONTH} {_DAY})[ ,-]+\d\d(?:\d\d)?){_TIME}"
)
# With dots and a short year it is written in full, since 1.2.10 is a version.
_EITHER = re.compile(
    rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(\d\d?)([-/.])(\d\d?)\2(?:\d\d|\d{{4}}){_TIME}"
)
_FIRST_DAY = pd.Timestamp("1899-12-30", tz="UTC")


def days_of(table: Table, column: int, order: str | None, notes: LoadingNotes) -> np.ndarray | None:
    """NaN where one is missing. None if it holds no dates, or if they are in doubt."""
    sample = (text for text in map(str, table.frame[column].iloc[:20]) if text[:1].isalnum())
    if not _may_be_date(next((t for t in sample if t.lower() not in {*MISSING, "nat"}), "1/1/00")):
        return None
    codes, texts = table.distinct(column)
    filled = [text for text in texts.tolist() if text.lower() not in MISSING]
    if not filled or 2 * sum(map(_may_be_date, filled)) <= len(filled):
        return None
    place = f"{table.source}: {table.name(column)}"
    has_digits_alone = any(map(str.isdecimal, filled))
    if has_digits_alone and order != "ymd":
        notes.warn(f"{place} is read as numbers; if they are dates, give date_order as ymd")
        return None
    either = [found for found in map(_EITHER.fullmatch, filled) if found]
    # With dots the day comes first wherever they are used.
    shown = {"dmy" for found in either if int(found[1]) > 12 or found[2] == "."}
    shown |= {"mdy" for found in either if int(found[3]) > 12}
    possible = {"dmy", "mdy"} if any(found[1] != found[3] for found in either) else {"dmy"}
    orders = {order} if order in ("dmy", "mdy") else shown or possible
    if len(orders) > 1:
        notes.warn(
            f"{place} is not read as dates, since in {either[0][0]} the day or the month may come "
            "first; give date_order, as dmy or mdy"
        )
        return None
    days = pd.Series(np.nan, texts)
    for pattern, day_first in ((_PLAIN, False), (_EITHER, orders == {"dmy"})):
        own = list(filter(pattern.fullmatch, filled))
        times = pd.to_datetime(own, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
        days[own] = (times - _FIRST_DAY) / pd.Timedelta(days=1)
    against = [found[0] for found in either if int(found[3 if orders == {"dmy"} else 1]) > 12]
    if wrong := [*against, *days[filled].index[days[filled].isna()]]:
        if has_digits_alone:  # or the others would pass for plain numbers
            problem = f"{table.name(column)} is {wrong[0][:40]!r}, which is no date"
            raise table.fault(codes == texts.get_loc(wrong[0]), problem)
        notes.warn(f"{place} is not read as dates, since {wrong[0][:40]!r} is none of its kind")
        return None
    return days.to_numpy(np.float32)[codes]


def _may_be_date(text: str) -> bool:
    return len(text) < 70 and bool(_PLAIN.fullmatch(text) or _EITHER.fullmatch(text))
