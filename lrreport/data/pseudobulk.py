"""Cells summed to samples, so that the replicates of a test are the donors (Squair et al. 2021)."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lrreport import limits
from lrreport.arrays import Array
from lrreport.data.cells import CellMatrix, Entries, open_cells
from lrreport.data.dataset import Dataset
from lrreport.data.levels import text_of, used_levels
from lrreport.data.matrix import MATRIX_NAME, matrix_of
from lrreport.data.rows import Tally
from lrreport.data.subjects import names_subjects
from lrreport.errors import Problems, counted, listing, placed, wrong
from lrreport.plan.schema import FeatureMatrix, source_key
from lrreport.results.base import Finding
from lrreport.results.data import Pseudobulk, SummedSample
from lrreport.stored import sha256

_LEAST_WHOLE = 0.25  # of the values above zero. Estimated counts, as from alevin, are mostly whole too
_ENOUGH_TO_JUDGE = 10_000  # values
_MANY_ROWS, _MOSTLY_ZERO = 50, 0.5  # a matrix with more rows, and a larger share of zeros, is taken to hold cells
_BARCODE = "[ACGT]{12}"


def with_cells(dataset: Dataset, source: Path | Any, needed: Collection[str]) -> Dataset:
    """The data with their matrix, and with a row for each sample where they had one for each cell.

    `needed` are the columns that the analyses read.
    """
    spec, key = dataset.spec.features, f"{source_key(dataset.name)}.features"
    assert spec is not None and dataset.samples is not None
    names, file = dataset.samples, spec.file or MATRIX_NAME
    with placed(file), open_cells(source, spec.layer) as cells, ThreadPoolExecutor(1) as beside:
        places = _places(names, cells.barcodes, key)
        if spec.aggregate:
            dataset, sample_of = _aggregated(dataset, spec, needed)
        else:
            _refuse_cells(cells, key)
            sample_of = np.arange(len(names))
        if (size := len(dataset.frame) * len(cells.features)) > limits.SUMMED_VALUES:
            cause = f"{counted(len(dataset.frame), 'sample')} by {counted(len(cells.features), 'feature')} make "
            cause += f"{size:,} values, past the limit of {limits.SUMMED_VALUES:,}."
            raise wrong(cause, "Sum to fewer samples, or choose some cell types with `where`.", f"{key}.aggregate")
        digest = beside.submit(sha256, source) if isinstance(source, Path) else None
        targets = np.full(len(cells.barcodes), -1)
        targets[places] = sample_of
        blocks = _counts(cells) if spec.aggregate else cells.blocks()
        sums = _sums(blocks, targets, len(dataset.frame), len(cells.features))
        features, findings = cells.features, [*cells.findings, *_unlisted(cells, dataset)]
        if cells.genes is not None:
            features, sums = list(compress(features, cells.genes)), sums[:, cells.genes]
        matrix = matrix_of(features, sums, digest.result() if digest else "", file)
    digests = {name: each for name, each in {**dataset.digests, file: matrix.digest}.items() if each}
    return replace(dataset, matrix=matrix, digests=digests, findings=(*dataset.findings, *findings))


def _sums(blocks: Iterator[Entries], targets: Array, samples: int, features: int) -> Array:
    """(samples, features). A cell whose target is −1 goes to a spare line."""
    sums, starts = np.zeros((samples + 1) * features), (targets + 1) * features
    for block in blocks:
        np.add.at(sums, starts[block.cells] + block.features, block.values.astype(float))
    return sums.reshape(samples + 1, features)[1:]


def _counts(cells: CellMatrix) -> Iterator[Entries]:
    """The blocks, until they show that they are not counts."""
    seen = fractional = 0
    for block in cells.blocks():
        if not block.values.min(initial=0) >= 0:
            raise _not_counts("some are negative or missing", cells)
        seen += int(np.count_nonzero(block.values))
        if block.values.dtype.kind == "f":
            fractional += int(np.count_nonzero(block.values != np.rint(block.values)))
        if seen > _ENOUGH_TO_JUDGE and fractional > (1 - _LEAST_WHOLE) * seen:
            break
        yield block
    if fractional > (1 - _LEAST_WHOLE) * seen:
        raise _not_counts(f"{fractional / seen:.0%} of those above zero have fractions", cells)


def _not_counts(sign: str, cells: CellMatrix) -> Exception:
    remedy = "Save the raw counts, from before any normalising, logging or scaling, and use those."
    if cells.layers:
        remedy = f"Name the raw counts in `features.layer`. There is also {listing(map(repr, cells.layers))}."
    return wrong(f"The values are already normalised: {sign}. Only raw counts can be summed over cells.", remedy)


def _refuse_cells(cells: CellMatrix, key: str) -> None:
    """Unless the rows look like bulk samples."""
    rows = len(cells.barcodes)
    if not (cells.is_ten_x or cells.barcodes[:_MANY_ROWS].str.contains(_BARCODE).all()):
        stored, whole = 0, rows * len(cells.features)
        for block in cells.blocks() if rows > _MANY_ROWS and whole <= limits.SUMMED_VALUES else ():
            stored += int(np.count_nonzero(block.values))
        if rows <= _MANY_ROWS or stored >= (1 - _MOSTLY_ZERO) * whole:
            return
    raise wrong(
        f"The {rows:,} rows of the matrix seem to be single cells. The cells of a donor are not independent "
        "replicates, and testing them as such gives false discoveries.",
        "Sum them, as with `aggregate: [donor, cell_type]`. If each row is a whole library, name its column of "
        "libraries there, and add `min_cells: 1`.",
        f"{key}.aggregate",
    )


def _places(names: pd.Series, barcodes: pd.Index, key: str) -> Array:
    """Each row's place in the matrix. The matrix's own table needs no names, so that its barcodes may repeat."""
    own = names.index.to_numpy() - 1
    if own.max() < len(barcodes) and barcodes[own].equals(pd.Index(names)):
        return own
    for where, each in (("matrix", barcodes), ("table", pd.Index(names))):
        if each.has_duplicates:
            cause = f"The {where} repeats {listing(map(repr, each[each.duplicated()].unique()[:1000]), 3)}."
            raise wrong(cause, "Make the barcodes unique, as by adding each one's library.", f"{key}.sample")
    if (absent := (places := barcodes.get_indexer(pd.Index(names))) < 0).any():
        cause = f"The matrix lacks {absent.sum():,} of the table's {counted(len(names), 'row')}, such as "
        cause += f"{names[absent].iloc[0]!r}. Its own names start with {barcodes[0]!r}."
        raise wrong(cause, "Name the column of barcodes here, and write them alike in both.", f"{key}.sample")
    return places


def _unlisted(cells: CellMatrix, dataset: Dataset) -> Iterator[Finding]:
    if (count := len(cells.barcodes) - dataset.account[0].rows) > 0:
        message = f"{count:,} of the matrix's {len(cells.barcodes):,} barcodes are not in the table, and were left out."
        yield Finding(code="unmatched", severity="note", message=message)


def _aggregated(dataset: Dataset, spec: FeatureMatrix, needed: Collection[str]) -> tuple[Dataset, Array]:
    """A row for each sample that has enough cells, and each cell's place among those rows, or −1."""
    key, keys = f"{source_key(dataset.name)}.features", list(spec.aggregate)
    tally, account, cells = Tally(dataset.spec.unit, dataset.grouped_by), list(dataset.account), dataset.frame
    if not (known := cells[keys].notna().all(axis=1).to_numpy()).all():
        account.append(tally.step(f"Missing {listing(keys)}", cells := cells[known]))
    if cells.empty:
        raise wrong(f"No cell has a value for {listing(keys)}.", "Check these columns.", f"{key}.aggregate")
    group = cells.groupby(keys, observed=True).ngroup().to_numpy()
    _, first, sizes = np.unique(group, return_index=True, return_counts=True)
    constant = [name for name in dataset.columns if _is_constant(cells[name], group, first)]
    _check_samples(dataset, cells, group, first, {*needed} & {*cells} - {*constant})
    frame, enough = cells[constant].iloc[first], sizes >= spec.min_cells
    if not enough.any():
        cause = f"No combination of {listing(keys)} has {counted(spec.min_cells, 'cell')}. The most is {sizes.max()}."
        raise wrong(cause, "Sum the cells of each donor, or lower `min_cells`.", f"{key}.aggregate")
    names = pd.Series([", ".join(map(text_of, row)) for row in frame[keys].itertuples(index=False)], frame.index)
    levels = frame[spec.by].map(text_of, na_action="ignore").dropna().to_dict() if spec.by else {}
    record = Pseudobulk(
        aggregate=keys,
        min_cells=spec.min_cells,
        samples=[
            SummedSample(name=name, level=levels.get(row), cells=size, kept=size >= spec.min_cells)
            for (row, name), size in zip(names.items(), sizes.tolist(), strict=True)
        ],
    )
    findings = _few_cells(record, cells_unknown=int((~known).sum()))
    account.append(tally.step(f"Cells summed within {listing(keys)}", frame))
    if not enough.all():
        account.append(tally.step(f"Samples of under {counted(spec.min_cells, 'cell')}", frame := frame[enough]))
    columns = {name: dataset.columns[name] for name in constant}
    for name in (name for name, column in columns.items() if column.type == "id"):
        frame[name] = used_levels(frame[name])
    sample_of = np.full(len(known), -1)
    sample_of[known] = np.where(enough, np.cumsum(enough) - 1, -1)[group]
    fields: dict[str, Any] = {"account": tuple(account), "findings": (*dataset.findings, *findings)}
    summed = replace(dataset, frame=frame, columns=columns, samples=names[enough], pseudobulk=record, **fields)
    return summed, sample_of


def _is_constant(column: pd.Series, group: Array, first: Array) -> bool:
    codes = pd.factorize(column)[0]
    return bool((codes == codes[first][group]).all())


def _check_samples(dataset: Dataset, cells: pd.DataFrame, group: Array, first: Array, varying: set[str]) -> None:
    """What the analyses read must describe whole samples, and no subject may be spread over mixed samples."""
    problems, key = Problems(), f"{source_key(dataset.name)}.features.aggregate"
    for name in sorted(varying):
        remedy = "Add it to `aggregate`, or leave it out of the analyses. To choose cells, use the data's own `where`."
        problems.add(key, f"{name} differs among the cells of one sample, so their sum has no value for it.", remedy)
    for name, column in dataset.subjects.items():
        subjects = column.loc[cells.index]
        is_spread = (pd.Series(group).groupby(subjects.to_numpy()).nunique() > 1).any()
        if names_subjects(name) and is_spread and not _is_constant(subjects, group, first):
            cause = f"These samples mix the cells of several values of {name}, and share them: they are no replicates."
            problems.add(key, cause, f"Add {name} to `aggregate`.")
    problems.raise_any()


def _few_cells(record: Pseudobulk, cells_unknown: int) -> Iterator[Finding]:
    if cells_unknown:
        message = f"{counted(cells_unknown, 'cell')} had no value for one of {listing(record.aggregate)}."
        yield Finding(code="rows_dropped", severity="note", message=f"{message} They belong to no sample.")
    if few := [f"{each.name} ({each.cells})" for each in record.samples if not each.kept]:
        rest = f"; and {len(few) - 8:,} more" if len(few) > 8 else ""
        yield Finding(
            code="few_cells",
            severity="note",
            message=f"{counted(len(few), 'sample')} of {len(record.samples):,} had under "
            f"{counted(record.min_cells, 'cell')}, and so stayed out: {'; '.join(few[:8])}{rest}.",
            remedy="`min_cells` sets this rule.",
        )
