"""Dates as files store them: as text, or as a count from a day that the format fixes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lrreport.errors import wrong
from lrreport.plan.dates import ISO_DATE, SECONDS_A_DAY, day_in


@dataclass(frozen=True)
class Clock:
    """Stored numbers count `per_day` ticks a day from the day `origin`."""

    origin: float = 0.0
    per_day: float = 1.0

    def days(self, ticks: NDArray[np.float64]) -> NDArray[np.float64]:
        return (ticks + self.origin * self.per_day) / self.per_day


_1960, _1582 = -3_653.0, -141_428.0  # 1960-01-01 and 1582-10-14
_SAS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM|(E|B|IS)8601D[TNZX]": Clock(
        _1960, SECONDS_A_DAY
    ),
    r"DATE|DDMMYY|MMDDYY|MMYY|YYM|YYQ|MONYY|JULIAN|(WEEK|WORD)DAT|NLDATE|EURDF(DD|DE|MY)|(E|B|IS)8601DA": Clock(_1960),
}
_CLOCKS = {
    "dta": {r"%-?T?D": Clock(_1960), r"%-?TC": Clock(_1960, 1000 * SECONDS_A_DAY)},
    "sav": {r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": Clock(_1582, SECONDS_A_DAY)},
}

_ISO = re.compile(ISO_DATE)
_WRITTEN = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|(\d\d?[-/. ]*[^\W\d]{3,9}|\w{1,9}[-/. ]+\d\d?\b)[-/., ]*\d{4}")
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")


def clock_of(display_format: str | None, kind: str = "sas") -> Clock | None:
    """The clock of a column that SAS, Stata (`dta`) or SPSS (`sav`) displays as a date."""
    clocks = _CLOCKS.get(kind, _SAS).items()
    return next((clock for start, clock in clocks if re.match(start, (display_format or "").upper())), None)


def looks_like_date(text: str) -> bool:
    return bool(_ISO.fullmatch(text) or _WRITTEN.fullmatch(text))


def read_dates(texts: Sequence[str]) -> NDArray[np.float64]:
    """The day in each text, or NaN. Without ISO dates, the parts are read in the one order that fits the most.

    Other forms beside ISO dates stay unread: a spreadsheet that converts only some has swapped their day and month.
    """
    days = np.array([day_in(text) for text in texts], dtype=float)
    if np.isnan(days).all() and (others := [at for at, text in enumerate(texts) if _WRITTEN.fullmatch(text)]):
        parts = pd.Series([" ".join(re.findall(r"\d+|[^\W\d]+", texts[at])) for at in others])
        readings = [days_of(pd.to_datetime(parts, format=order, errors="coerce")) for order in _ORDERS]
        best, second, *_ = sorted(readings, key=lambda found: np.isnan(found).sum())
        if np.isnan(best).sum() == np.isnan(second).sum() and (differ := np.abs(best - second) > 0).any():
            raise wrong(
                f"In {texts[others[differ.argmax()]]!r} the day or the month may come first, and no row settles it.",
                "Save the dates as year-month-day, such as 2020-06-01.",
            )
        days[others] = best
    return days


def days_of(moments: pd.Series) -> NDArray[np.float64]:
    return (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
