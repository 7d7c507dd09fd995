"""A data set that has been held to the plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from lrreport.data.matrix import Matrix
from lrreport.data.stack import Stack
from lrreport.plan.schema import Column, Data
from lrreport.results.base import Finding
from lrreport.results.data import Pseudobulk, RowStep


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that pass the data's `where`, in the columns that the plan declares or uses.

    The index is the file's data row, from 1. Numbers, counts and dates (days since 1970) are float64, and so is a
    binary column of 0/1 or true/false whose event is 1. Every other column is categorical with text levels: a factor's
    in their order, reference first; a binary column's with the event second.
    """

    name: str  # "data", or its name under `datasets`
    spec: Data
    frame: pd.DataFrame
    columns: Mapping[str, Column]  # declared or inferred, with levels, event and label filled in
    account: tuple[RowStep, ...]
    findings: tuple[Finding, ...]
    digests: Mapping[str, str]  # the SHA-256 of each file read, by its name in the plan
    # Where the plan says nothing of independence: the columns that may identify subjects, as codes by row.
    subjects: Mapping[str, pd.Series] = field(default_factory=dict)
    allocation: str | None = None  # the plan's
    allocation_strata: tuple[str, ...] = ()
    grouped_by: str | None = None  # the column by whose levels accounts count units
    stratum_sizes: pd.Series | None = None  # of a survey: how many units were drawn in each of its strata
    stack: Stack | None = None  # where the file holds imputations; `frame` is then the data before imputation
    samples: pd.Series | None = None  # with features, each row's name in the matrix
    listed_samples: tuple[str, ...] = ()  # every sample that the sheet names, before `where`
    matrix: Matrix | None = None  # with a column for each of `samples`, where it came from an AnnData or a 10x folder
    pseudobulk: Pseudobulk | None = None  # where the rows are sums of cells
    frequencies: tuple[str, ...] = ()  # the columns by which some analysis counts each row
    censored: frozenset[str] = frozenset()  # the columns of follow-up times, which have no mean or median of their own
