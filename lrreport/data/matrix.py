"""A matrix with one row for each feature and one column for each sample."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lrreport.data.convert import Reading
from lrreport.data.files import read_table
from lrreport.data.levels import text_of
from lrreport.data.numerals import Notation
from lrreport.data.rules import Rule
from lrreport.data.table import HEAD_ROWS, Cells, Table
from lrreport.data.validate import breach
from lrreport.errors import Problems, listing, placed, suggestion, wrong
from lrreport.plan.fields import number_in
from lrreport.plan.schema import Column, FeatureMatrix

_NUMBER = Rule(pd.notna, "a number", "Correct it: a matrix holds only numbers after its first column.")
_MOST_REPORTED = 10  # columns
_ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene|effective)?[ _.]?(length|width)|(entrez|gene)[ _.]?(gene)?[ _.]?id",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Matrix:
    features: list[str]  # the first column, as text; a name may be empty or repeated
    values: NDArray[np.float64]  # (features, samples), NaN where a cell is empty
    digest: str  # the SHA-256 of the file


def read_matrix(spec: FeatureMatrix, folder: Path, samples: Sequence[str], listed: Collection[str] = ()) -> Matrix:
    """The columns named `samples`, in that order. The sample sheet has the `listed` ones too, but they are left out."""
    with placed(spec.file):
        table = read_table(folder / spec.file, spec.sheet, set(samples))
        _check_columns(table, samples, {*samples, *listed, *spec.ignore})
    notation, problems = Notation(table, spec.decimal), Problems()
    values = np.empty((len(samples), table.rows))
    for index, name in enumerate(samples):
        with problems.at(f"{spec.file}, column {name}"):
            converted = Reading(table.column(name), notation).converted(Column(type="number"))
            values[index] = converted.values
            if converted.unreadable is not None:
                words = pd.Series(converted.unreadable, pd.RangeIndex(1, table.rows + 1)).dropna()
                problems.found.append(
                    breach(name, _NUMBER, words, lambda at, rows: (f"{spec.file}, column {at}", rows))
                )
        if len(problems.found) >= _MOST_REPORTED:
            break
    problems.raise_any()
    features = ["" if name is None else text_of(name).strip() for name in table.columns[0].values.to_pylist()]
    return Matrix(features, np.ascontiguousarray(values.T), table.digest)


def _check_columns(table: Table, samples: Sequence[str], known: Collection[str]) -> None:
    """The sheet and the matrix must name the same samples. Columns that describe the features are passed over."""
    if table.names[0] in samples:
        raise wrong(f"The first column is the sample {table.names[0]!r}.", "Put the features' names first.")
    problems, names = Problems(), set(table.names)
    unlisted = [
        name
        for name, cells in zip(table.names[1:], table.columns[1:], strict=True)
        if name and name not in known and not _ANNOTATION.fullmatch(name) and _holds_numbers(cells)
    ]
    if absent := [name for name in dict.fromkeys(samples) if name not in names]:
        near = suggestion(absent[0], unlisted)
        remedy = (
            f"Write the names alike in both files. For {absent[0]!r}, d{near[1:]}"
            if near.endswith("?")
            else "Add what is missing, or leave those samples out with `where`."
        )
        problems.add("", f"The matrix has no column for {listing(map(repr, absent))}.", remedy)
    if unlisted:
        remedy = "Give each sample a row there, or name the columns to pass over in `features.ignore`."
        problems.add("", f"The sample sheet has no row for {listing(map(repr, unlisted))}.", remedy)
    problems.raise_any()


def _holds_numbers(cells: Cells) -> bool:
    head = [text for value in cells.values[:HEAD_ROWS].to_pylist() if value is not None and (text := text_of(value))]
    return 2 * sum(number_in(text.replace(",", ".")) is not None for text in head) > len(head)
