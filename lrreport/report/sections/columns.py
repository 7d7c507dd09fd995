"""The outcome and the other columns, in the plan's own words and units."""

import re
from dataclasses import dataclass
from typing import Literal

from lrreport.plan.families import FAMILIES
from lrreport.report.markup import Markup, code, joined, literal, markup, named, plain
from lrreport.report.scales import Scale
from lrreport.report.sections import shared
from lrreport.report.sections.terms import words_in
from lrreport.results import Results
from lrreport.results.comparison import Comparison, Contrast
from lrreport.results.data import Variable
from lrreport.results.means import Figure, Means

Kind = Literal["event", "count", "number", "time", "grade", "category"]

_AFFIRMATIVE = {"1", "y", "yes", "true"}
# Levels that mean little without their column.
_CODES = _AFFIRMATIVE | {"no", "false", "low", "high", "none", "other", "present", "absent"}
_GENERIC = {"status", "event", "outcome", "state", "result"}  # columns that are better called by their event
_COUNTABLE = {"seconds", "minutes", "hours", "days", "weeks", "months", "years", "points"}
_TIME = re.compile(r"(?:at|up to) ([\d.e+]+)$")  # in the name of a quantity: "survival at 24"


def speaks(level: str) -> bool:
    """Whether a level can be understood without its column."""
    return len(level) > 2 and level[0].isalpha() and level.lower() not in _CODES


@dataclass(frozen=True)
class Outcome:
    """`words` stand within a sentence. For a time to event they name the event, and the units are the time's."""

    kind: Kind
    words: Markup
    units: str = ""
    decimals: int | None = None


@dataclass(frozen=True)
class Columns:
    """The columns of one analysis."""

    results: Results
    comparison: Comparison

    def get(self, name: str | None) -> Variable | None:
        data = self.results.data.get(self.comparison.data)
        return data.variables.get(name or "") if data else None

    def label(self, name: str) -> str:
        """For an axis or a heading."""
        return ((variable := self.get(name)) and variable.label) or name

    def heading(self, name: str) -> str:
        label = self.label(name)
        return label if label == name else shared.capital(label)

    def words(self, name: str) -> Markup:
        """Within a sentence. A label loses its capital only where the plan has the same word without one."""
        label = self.label(name)
        if label == name:
            return named(name)
        first, *rest = label.split()
        written = f"{name} {self.results.title or ''} {self.comparison.question or ''}".replace("_", " ")
        common = first.istitle() and first.lower() in words_in(written) and not any(map(str.istitle, rest))
        return named(shared.without_capital(label) if common else label)

    def brief(self, name: str) -> Markup:
        """The column's own name where its label only adds to that, as `Processing batch` does to `batch`."""
        return named(name) if name in words_in(self.label(name).lower()) else self.words(name)

    def units(self, name: str | None) -> str:
        return ((variable := self.get(name)) and variable.units) or ""

    def is_number(self, name: str | None) -> bool:
        return (variable := self.get(name)) is not None and variable.type in ("number", "count", "date")

    def level(self, name: str, level: str) -> Markup:
        """`drug`, but `site B` and `age 70 years`."""
        if speaks(level) and not self.is_number(name):
            return named(level)
        units = self.units(name)
        return joined([self.brief(name), level, units.casefold() != self.label(name).casefold() and units])

    @staticmethod
    def bare_level(level: str) -> Markup:
        """After another level of the same column."""
        return named(level) if speaks(level) else literal(level)

    def axis(self, name: str) -> str:
        units = self.units(name)
        return self.heading(name) + f" ({units})" * (units.casefold() not in ("", self.label(name).casefold()))

    def step(self, name: str | None, step: float | None) -> str:
        """`per day`, `per 10 mmHg` or `per unit`."""
        units = self.units(name)
        if step in (None, 1):
            return f"per {units.removesuffix('s') if units in _COUNTABLE else units or 'unit'}"
        return f"per {step:,g} {units or 'units'}"

    @property
    def outcome(self) -> Outcome:
        fit = self.comparison.fits.get(shared.model_order(self.comparison)[-1])
        if fit is None:
            return Outcome("number", markup("the outcome"))
        family, names = FAMILIES[fit.family], [each for each in words_in(fit.response) if self.get(each)]
        first = self.get(names[0]) if names else None
        measured = ((first.units or ""), first.decimals) if first else ("", None)
        if family.is_timed:
            is_column = (
                fit.response.startswith("Surv") and len(names) > 1 and fit.response.rstrip("`)").endswith(names[-1])
            )
            return Outcome("time", self._event(names[-1]) if is_column else markup("the event"), *measured)
        kinds: dict[str, Kind] = {"ordinal": "grade", "multinomial": "category"}
        kind = "event" if family.has_trials else "count" if family.is_count else kinds.get(fit.family, "number")
        if first is None or not (fit.response.strip("`") == names[0] or fit.response.startswith(("cbind", "Interval"))):
            return Outcome(kind, code(fit.response))
        return Outcome(kind, self._event(names[0]) if kind == "event" else self.words(names[0]), *measured)

    def _event(self, name: str) -> Markup:
        event = (variable := self.get(name)) and variable.event
        if not event or event.lower() in _AFFIRMATIVE or event.lower().startswith(self.label(name).lower()):
            return self.words(name)
        if self.label(name).lower() in _GENERIC and speaks(event):
            return markup("“{}”", event)
        return markup("{} “{}”", self.words(name), event)

    def quantity(self, quantity: str | None, *, article: bool = True) -> Markup:
        """What is averaged, as the subject of a sentence: `the chance of response`."""
        words = self._quantity(quantity)
        return words if article else Markup(words.removeprefix("the "))

    def _quantity(self, quantity: str | None) -> Markup:
        outcome, quantity = self.outcome, quantity or "mean"
        time = (found := _TIME.search(quantity)) and joined([found[1], outcome.units])
        if quantity.startswith("chance"):
            return markup("the {}", quantity)
        if quantity.startswith("survival"):
            return markup("the chance of being free of {} at {}", outcome.words, time or "that time")
        if outcome.kind == "time" and "time" not in quantity:  # a hazard, or a cumulative incidence
            return joined([markup("the {} of {}", quantity.partition(" at ")[0], outcome.words), time], " at ")
        if outcome.kind == "time":
            average = "median " if quantity.startswith("median") else "mean " if quantity.startswith("mean") else ""
            if time:
                return markup("the mean time free of {} up to {}", outcome.words, time)
            return markup("the {}time to {}", average, outcome.words)
        if outcome.kind == "event":
            return markup("the chance of {}", outcome.words)
        if quantity.startswith("rate"):
            return markup("the rate of {}", outcome.words)
        if quantity.startswith("geometric"):
            return markup("the {}", quantity)
        needs_noun = outcome.kind == "count" and "count" not in plain(outcome.words).lower()
        return markup("the mean count of {}" if needs_noun else "mean {}", outcome.words)

    def scale(self, record: Means | Figure) -> Scale:
        """Of a group's own mean, risk or rate."""
        if record.is_probability:
            return Scale(percent=True, units="%", decimals=self.results.decimals.percentages)
        return self._measured(record)

    def contrast_scale(self, contrast: Contrast) -> Scale:
        if contrast.scale in ("ratio", "odds_ratio"):
            return Scale(ratio=True, decimals=self.results.decimals.ratios)
        if contrast.scale != "difference" or contrast.kind in ("linear", "expression"):
            return Scale()
        if contrast.is_probability:
            return Scale(percent=True, units="percentage points", decimals=self.results.decimals.percentages)
        return self._measured(contrast)

    def _measured(self, record: Means | Figure | Contrast) -> Scale:
        if record.per and record.exposure:
            amount = f"{record.per:,.10g} " if record.per not in (None, 1) else ""
            units = self.units(record.exposure)
            return Scale(units=f"per {amount}{units}" if amount and units else self._per(record.exposure, amount))
        if "hazard" in (record.quantity or "") or (record.quantity or "").startswith("log"):
            return Scale()
        return Scale(units=self.outcome.units, decimals=self.outcome.decimals)

    def _per(self, exposure: str, amount: str) -> str:
        if self.units(exposure):
            return self.step(exposure, 1)
        return f"per {amount}{'units' if amount else 'unit'} of {plain(self.brief(exposure))}"
