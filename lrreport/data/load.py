"""From a plan's files to data sets: read, join, derive, filter, and hold every column to the plan."""

import pandas as pd
import pyarrow as pa

from lrreport.data.dataset import Dataset
from lrreport.data.preparation import Preparation
from lrreport.data.rows import Tally, narrow
from lrreport.data.sources import Mask, repeated_keys
from lrreport.data.stack import unstacked
from lrreport.data.subjects import subject_columns
from lrreport.data.survey import with_survey
from lrreport.data.validate import model_problems
from lrreport.errors import Problems
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import Column, source_key
from lrreport.plan.usage import censored_times, grouping_of, stack_column
from lrreport.results.data import RowStep


def load_datasets(loaded: LoadedPlan, frame: pd.DataFrame | None = None) -> dict[str, Dataset]:
    """The main data, as "data", and each of the plan's `datasets`. `frame` replaces the main file."""
    problems, datasets = Problems(), {}
    for name in loaded.plan.sources:
        with problems.at(source_key(name)):
            datasets[name] = load_dataset(loaded, name, frame if name == "data" else None)
    problems.raise_any()
    pa.default_memory_pool().release_unused()  # the files' text, whose memory Arrow would keep from the fits
    return datasets


def load_dataset(
    loaded: LoadedPlan,
    name: str,
    frame: pd.DataFrame | None = None,
    mask: Mask | None = None,
    *,
    simulated: bool = False,
) -> Dataset:
    """One data set. `simulated` rows are never a stack of imputations.

    The columns that decide `where` are held to the plan in every row of the file, and all others in the rows that pass.
    """
    work = Preparation(loaded, name, frame, mask)
    spec, problems, frame = work.spec, work.problems, work.frame
    rows = work.read()
    samples = work.features.names(rows, frame) if work.features else None
    early = work.deciding_columns()
    rows = work.derive(rows, early)
    work.hold(rows, early - work.undecided)
    sizes = None
    if spec.sampling_strata and {spec.sampling_strata, spec.unit} <= {*rows, None}:
        with problems.at(f"{work.place}.sampling_strata"):
            rows, sizes = with_survey(spec, rows)
            if spec.unit in work.columns:
                work.columns[spec.unit] = Column(type="id", label=work.columns[spec.unit].label)
    tally = Tally(spec.unit if spec.unit in rows else None, grouping_of(loaded.plan, name))
    account = [tally.step(f"Read from {work.sources.main.name}", rows)]
    if spec.where:
        steps: list[RowStep] = []
        with problems.at(f"{work.place}.where"):
            if work.can_compute(spec.where, rows):
                work.is_date(spec.where, rows)
                rows, steps = narrow(rows, spec.where, tally)
        if not steps:  # which rows count is unknown, so none can be judged
            problems.raise_any()
        account += steps
    rows = work.derive(work.decide(rows), spec.derive.keys() - early)
    work.hold(rows, {*rows} - (early - work.undecided))
    rows = work.settle(rows)
    work.check_expressions(rows)
    problems.found += model_problems(rows, work.models, work.held, work.locate)
    account[-1], stack = tally.step(account[-1].step, rows), None  # the groups may have been derived since
    if (numbered := stack_column(loaded.plan, name)) and not (simulated or problems.found):
        with problems.at(work.place_of(numbered)):
            if sizes is not None and not spec.unit:  # each row that was drawn stands once in each imputation
                sizes = sizes // rows[numbered].nunique()
            rows, stack = unstacked(rows, numbered, spec.unit)
            account.append(tally.step(f"One data set, of the {len(stack.places):,} imputations in {numbered}", rows))
    if spec.key and all(column in rows for column in spec.key) and (repeats := repeated_keys(rows[list(spec.key)])):
        problems.add(f"{work.place}.key", repeats, "Remove the repeats, narrow `where`, or add a column to `key`.")
    problems.raise_any()
    files = [*([] if frame is not None else [work.sources.main]), *work.sources.joined]
    digests = {source.name: source.table.digest for source in files}
    subjects = {} if spec.unit or spec.independent_rows else subject_columns(work.sources, frame, rows.index)
    of_adam = {"AVAL"} if "CNSR" in work.sources.main.table.names else set()  # its layout for times to an event
    dataset = Dataset(
        name, spec, rows, work.columns, tuple(account), work.sources.unmatched(), digests, subjects,
        allocation=loaded.plan.allocation,
        allocation_strata=loaded.plan.allocation_strata,
        grouped_by=tally.by,
        stratum_sizes=sizes,
        stack=stack,
        censored=censored_times(each.model for each in work.models) | of_adam,
        frequencies=tuple(dict.fromkeys(use.column for use in work.uses if use.place.endswith(".frequency"))),
    )  # fmt: skip
    return work.features.attached(dataset, samples, work.uses) if work.features else dataset


def read_columns(loaded: LoadedPlan, name: str) -> pd.DataFrame:
    """The columns that the plan uses, joined and typed, in every row: the data before `derive` and `where`."""
    return Preparation(loaded, name, None, None).read()
