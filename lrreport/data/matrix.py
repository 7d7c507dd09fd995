"""A matrix with one row for each feature and one column for each sample."""

from collections.abc import Sequence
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
from lrreport.data.validate import breach
from lrreport.errors import Problems, listing, placed, suggestion, wrong
from lrreport.plan.schema import Column, FeatureMatrix

_NUMBER = Rule(pd.notna, "a number", "Correct it: a matrix holds only numbers after its first column.")
_MOST_REPORTED = 10  # columns


@dataclass(frozen=True, eq=False)
class Matrix:
    features: list[str]  # the first column, as text; a name may be empty or repeated
    values: NDArray[np.float64]  # (features, samples), NaN where a cell is empty
    other_columns: tuple[str, ...]  # those that are no sample asked for
    digest: str  # the SHA-256 of the file


def read_matrix(spec: FeatureMatrix, folder: Path, samples: Sequence[str]) -> Matrix:
    """The columns named `samples`, in that order."""
    with placed(spec.file):
        table = read_table(folder / spec.file, spec.sheet, wanted := set(samples))
        others = tuple(name for name in table.names[1:] if name and name not in wanted)
        if absent := [name for name in dict.fromkeys(samples) if name not in table.names]:
            remedy = suggestion(absent[0], others) if others else "Add them, or leave them out with `where`."
            raise wrong(f"The matrix has no column for {listing(map(repr, absent))}.", remedy)
        if table.names[0] in wanted:
            raise wrong(f"The first column is the sample {table.names[0]!r}.", "Put the features' names first.")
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
    return Matrix(features, np.ascontiguousarray(values.T), others, table.digest)
