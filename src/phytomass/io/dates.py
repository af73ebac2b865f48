"""Parse dates in any common format, without guessing the order of day and month."""

import re
from datetime import date, timedelta

from dateutil import parser

ORDERS = ("day-first", "month-first")
YEAR = re.compile(r"(19|20)\d\d")
DECIMAL_YEAR = re.compile(r"((?:19|20)\d\d)[.,](\d+)")
YEAR_AND_MONTH = re.compile(r"\d{4}[.,](0[1-9]|1[0-2])")

_TIME = re.compile(r"[t ]\d{1,2}:\d\d.*")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/. 年] ?(\d\d?)[-/. 月] ?(\d\d?)[日.]?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?")
_SPREADSHEET_DAY = re.compile(r"[1-6]\d{4}(\.\d+)?")
_MILLISECONDS = re.compile(r"\d{12,13}|\d\.\d+e\+?1[12]")  # as Earth Engine counts time


def read_date(text: str, order: str) -> date | None:
    """Parse a case-folded text in one of `ORDERS`. Return None if it is not a date."""
    try:
        day = _day(_TIME.sub("", text), order)
    except (ValueError, OverflowError):
        return None
    return day if day and 1900 <= day.year <= 2100 else None


def _day(text: str, order: str) -> date | None:
    if YEAR.fullmatch(year := text.removesuffix(".0")):
        return date(int(year), 7, 1)
    if found := DECIMAL_YEAR.fullmatch(text):
        start, end = date(int(found[1]), 1, 1), date(int(found[1]) + 1, 1, 1)
        return start + (end - start) * float(f"0.{found[2]}")
    if found := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in found.groups() if part))
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        day_first = order == "day-first" or mark == "."  # nobody writes month.day.year
        day, month = (first, second) if day_first else (second, first)
        century = "" if len(year) == 4 else "19" if int(year) >= 69 else "20"
        return date(int(century + year), int(month), int(day))
    if _SPREADSHEET_DAY.fullmatch(text):
        return date(1899, 12, 30) + timedelta(days=int(float(text)))
    if _MILLISECONDS.fullmatch(text):
        return date(1970, 1, 1) + timedelta(milliseconds=float(text))
    return _with_month_name(text) if re.search("[a-z]{3}", text) else None


def _with_month_name(text: str) -> date | None:
    """Parse a date such as 3 Apr 2021. Return None if its day, month or year is missing."""
    defaults = (parser.parse("2000-01-01"), parser.parse("2004-03-03"))
    first, second = (
        parser.parse(text, default=default, dayfirst=True, ignoretz=True) for default in defaults
    )
    return first.date() if first == second else None
