"""What every record of results.json shares."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _drawn(values: list[float | None]) -> list[float | None]:
    return [None if (number := _finite(value)) is None else float(f"{number:.6g}") for value in values]


Number = Annotated[float | None, BeforeValidator(_finite)]
"""JSON has no NaN or infinity: both become null."""

Points = Annotated[list[float | None], BeforeValidator(_drawn)]
"""Coordinates for a figure, to six digits. Their number is bounded whatever the size of the data."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


Code = Literal[
    # These refuse a comparison.
    "response_mismatch", "measure_mismatch", "weights_mismatch", "offset_mismatch", "censoring_mismatch",
    "objective_mismatch", "invalid_calibration", "equivalent", "nesting_unknown",
    "not_converged", "not_imputed", "outcome_as_covariate",
    # These record a repair.
    "fallback", "rows_dropped", "jacobian", "reml_refit", "aliased", "unmatched", "summary_rows", "feature_names",
    "sample_names", "estimated_counts", "few_cells",
    # These bear on the reference distribution.
    "boundary", "unidentified", "separation", "sparse", "dependence", "slope_varies", "miscalibrated",
    "indistinguishable", "weakly_identified", "failed_refits", "few_imputations", "misspecified",
    # These bear on the reading.
    "hierarchy", "overdispersion", "lack_of_fit", "influential", "poor_overlap", "unstable", "selection",
    "deviation", "not_estimable", "not_assessed", "cross_check", "order_matters", "unseen_level",
    "many_nuisance_parameters", "uninformative_sets",
]  # fmt: skip

Severity = Literal["error", "warning", "note"]


class Finding(Record):
    """An error refuses the comparison, a warning needs the reader's attention, and a note is for the record."""

    code: Code
    severity: Severity
    message: str
    remedy: str | None = None


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    """Those that refuse an analysis."""
    return [finding for finding in findings if finding.severity == "error"]


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    """Each only once."""
    return sorted(dict.fromkeys(findings), key=lambda finding: get_args(Severity).index(finding.severity))


class Estimate(Record):
    """A limit that is null beside an estimate (or beside `infinite`) is open: the data do not bound that side."""

    estimate: Number = None
    se: Number = None
    lower: Number = None
    upper: Number = None
    p: Number = None
    p_adjusted: Number = None
    # Among all pairs of levels, or each against the first: Tukey's or Dunnett's, which hold for the rows together.
    p_simultaneous: Number = None
    lower_simultaneous: Number = None
    upper_simultaneous: Number = None
    # After multiple imputation: the fraction of missing information, and the estimate's Monte Carlo error, as `se` is.
    missing_information: Number = None
    mc_error: Number = None
    interval: str | None = None  # how the limits were found, in words: "profile likelihood", "Wald, t on 54 df"
    infinite: Literal["+", "-"] | None = None  # the supremum lies at this infinity (for a ratio, "-" is zero)
    note: str | None = None  # why there is no estimate: "aliased", "fixed by a restriction"


class Curve(Record):
    """A line, with a band where `lower` and `upper` are given."""

    x: Points
    y: Points
    lower: Points | None = None
    upper: Points | None = None
