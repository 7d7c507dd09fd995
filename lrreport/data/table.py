"""A file's contents as it stores them, before the plan gives any column a type."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrreport.data.dates import Clock
from lrreport.data.levels import text_of, tidy
from lrreport.errors import wrong
from lrreport.plan.fields import number_in

HEAD_ROWS = 200  # searched for the header and the separator


@dataclass(frozen=True, eq=False)
class Cells:
    """One column: an Arrow array of numbers or of text."""

    values: Any
    label: str | None = None
    is_text: bool = False  # the file itself says so, and digits are then not numbers
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    levels: tuple[str, ...] = ()  # the file's own order
    is_ordered: bool = False
    clock: Clock | None = None  # of numbers that the file displays as dates

    @property
    def is_numeric(self) -> bool:
        return bool(pa.types.is_floating(self.values.type) or pa.types.is_integer(self.values.type))


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]  # a name may be empty or repeated
    columns: tuple[Cells, ...]
    separator: str = ""  # of a text file
    digest: str = ""  # the SHA-256 of the file

    @property
    def rows(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    def column(self, name: str) -> Cells:
        if (count := self.names.count(name)) > 1:
            raise wrong(f"{count} columns are named {name!r}.", "Give each a name of its own.")
        cells = self.columns[self.names.index(name)]
        return replace(cells, values=_widened(cells.values)) if cells.values.type == pa.float32() else cells


def _widened(values: Any) -> Any:
    """A 4-byte float as the shortest decimal that it stands for: 5.7, and not 5.69999981. Whole numbers are exact."""
    return pc.if_else(pc.equal(pc.floor(values), values), values.cast(pa.float64()), _through_text(values))


def _through_text(values: Any) -> Any:
    return values.cast(pa.string()).cast(pa.float64())


def table_of(names: Iterable[object], columns: Iterable[Cells], separator: str = "") -> Table:
    """The table under tidy names, without its blank rows."""
    columns = tuple(columns)
    blank = None
    for cells in columns:
        empty = pc.is_null(cells.values, nan_is_null=True)
        if not cells.is_numeric:
            empty = pc.or_kleene(empty, pc.or_(pc.equal(cells.values, ""), pc.utf8_is_space(cells.values)))
        if not pc.any(blank := empty if blank is None else pc.and_(blank, empty)).as_py():
            break
    else:
        columns = tuple(Cells(cells.values.filter(pc.invert(blank))) for cells in columns)
    return Table(tuple(tidy(text_of(name)) for name in names), columns, separator)


def header_index(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Which of a sheet's first rows names the columns.

    It is the first with most of the `expected` names. Without any, it is the fullest row above the first numbers.
    A comment, which starts with #, gives way to any row that does as well.
    """
    known = [sum(tidy(cell) in expected for cell in set(row)) for row in rows]
    is_plain = [not "".join(row[:1]).startswith("#") for row in rows]
    if max(known) > 1:
        return max(range(len(rows)), key=lambda index: (known[index], is_plain[index]))
    filled = [sum(map(bool, row[1:])) + any(row) for row in rows]  # the first column is often left unnamed
    wide = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    numbers = next((index for index in wide if any(number_in(cell) is not None for cell in rows[index])), len(rows))
    above = [index for index in wide if index < numbers] or wide[:1] or [0]
    return max(above, key=lambda index: (filled[index], is_plain[index]))


def cells_of_objects(values: Sequence[Any]) -> Cells:
    """A column of Python values of any mixture of kinds."""
    present = [None if value is None or (isinstance(value, str) and not value) else value for value in values]
    if {type(value) for value in present} <= {float, type(None)}:
        return Cells(pa.array(present, pa.float64(), from_pandas=True))
    exact = (str(value).removesuffix(".0") if isinstance(value, float) else value for value in present)
    return Cells(pa.array([None if value is None else text_of(value) for value in exact], pa.string()))


def cells_of_arrow(values: Any) -> Cells:
    kind = values.type
    if pa.types.is_dictionary(kind):
        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        values = values.unify_dictionaries().combine_chunks()
        levels = [text_of(level) for level in values.dictionary.to_pylist()]
        texts = pa.array(levels, pa.string()).take(values.indices)
        return Cells(texts, is_text=True, levels=tuple(map(tidy, levels)), is_ordered=kind.ordered)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return Cells(values)
    if pa.types.is_decimal(kind):  # a direct cast can miss the nearest float
        return Cells(_through_text(values))
    if pa.types.is_null(kind):
        return Cells(values.cast(pa.float64()))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return Cells(values, is_text=True)
    return Cells(values.cast(pa.string())) if pa.types.is_boolean(kind) else cells_of_objects(values.to_pylist())


def cells_of_series(column: pd.Series) -> Cells:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = pa.array([text_of(level) for level in column.cat.categories.tolist()], pa.string())
        codes = pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy())
        return cells_of_arrow(pa.DictionaryArray.from_arrays(codes, levels, ordered=bool(column.cat.ordered)))
    try:
        return cells_of_arrow(pa.array(column, from_pandas=True))
    except (pa.ArrowException, TypeError, OverflowError):
        return cells_of_objects(column.astype(object).where(column.notna(), None).tolist())


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Each level of the index that has a name of its own becomes a column."""
    return frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])


def table_of_frame(frame: pd.DataFrame, wanted: Collection[str]) -> Table:
    """A DataFrame's columns, a named index among them. Only the `wanted` ones are converted."""
    frame = with_named_index(frame)
    names = tuple(tidy(text_of(name)) for name in frame.columns)
    unused = Cells(pa.nulls(len(frame), pa.float64()))
    columns = (cells_of_series(frame.iloc[:, at]) if name in wanted else unused for at, name in enumerate(names))
    return Table(names, tuple(columns))
