"""The data as the report describes them: counts and summaries, never a participant's row."""

from typing import Literal

from lrreport.results.base import Finding, Number, Record


class RowStep(Record):
    """One step from the file to an analysis set, with the rows and units that are left after it."""

    step: str  # "Read from trial.csv", "where ITTFL == 'Y'", "Missing age"
    rows: int
    units: int
    groups: dict[str, int] = {}  # the units in each level of `DataDescription.grouped_by`


class Summary(Record):
    """A number has the first five fields; a factor has `counts` of its commonest levels and its number of `levels`."""

    mean: Number = None
    sd: Number = None
    min: Number = None
    median: Number = None
    max: Number = None
    levels: int | None = None
    counts: dict[str, int] | None = None


class Variable(Record):
    type: str
    label: str | None = None
    units: str | None = None  # of measurement
    decimals: int | None = None
    declared: bool
    derived: str | None = None  # the expression, for a derived column
    reference: str | None = None  # a factor's first level
    event: str | None = None
    missing: int
    summary: Summary


class SummedSample(Record):
    name: str  # its values of `aggregate`
    level: str | None = None  # of `features.by`
    cells: int
    kept: bool


class Pseudobulk(Record):
    aggregate: list[str]
    min_cells: int
    samples: list[SummedSample]


class DataDescription(Record):
    file: str | None = None  # as the plan names it; null for a DataFrame
    unit: str | None = None
    where: str | None = None
    population: str | None = None  # the plan's name for it
    grouped_by: str | None = None  # the column by whose levels accounts count units
    frequencies: list[str] = []  # the columns by which analyses count each row; `variables` counts it once
    account: list[RowStep]
    variables: dict[str, Variable]
    pseudobulk: Pseudobulk | None = None  # where the rows are sums of cells
    findings: list[Finding] = []


class BalanceRow(Record):
    by_group: dict[str, Summary]
    standardised_difference: Number  # the largest over levels and pairs of groups


class Balance(Record):
    """The other covariates across the groups that a contrast compares."""

    groups: dict[str, int]  # how many of `counted` are in each
    counted: Literal["rows", "units", "trials"] = "rows"
    covariates: dict[str, BalanceRow]
    outside_overlap: Number = None  # the share of them whose covariates all but rule out one of the groups
