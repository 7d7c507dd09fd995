"""Files that store a type with each column or cell."""

import io
import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lrreport.data.levels import text_of, tidy
from lrreport.data.table import HEAD_ROWS, Cells, Table, cells_of_arrow, cells_of_objects, header_index, table_of
from lrreport.errors import InputError, listing, suggestion, wrong

_CARD = 80  # a transport file is written in records of this many bytes


def damaged(detail: object) -> InputError:
    return wrong(
        f"The file is cut off, damaged or not of the format that its name says ({str(detail)[:200].strip()}).",
        "Copy or export it again.",
    )


def read_workbook(content: bytes, sheet: str | None, expected: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [entry.name for entry in book.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
        sheets = {tidy(name): name for name in book.sheet_names}
        if sheet is not None and tidy(sheet) not in sheets:
            raise wrong(f"The workbook has no sheet {sheet!r}.", suggestion(sheet, sheets))
        name = sheets[tidy(sheet)] if sheet else [*visible, *book.sheet_names][0]
        can_merge = b"opendocument" not in content[:200]
        page = book.get_sheet_by_name(name, load_merged_cells=can_merge)
    except CalamineError as error:
        if "limit exceeded" in str(error):
            raise wrong("The sheet spans too many cells.", "Delete any stray cell far from the table.") from None
        raise damaged(error) from None
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in page.to_python(preserve_errors=True)
    ]
    if not rows or not page.start:
        raise wrong(f"The sheet {page.name!r} is empty.", "Name the sheet with the data under `sheet`.")
    at = header_index([[text_of(cell).strip() for cell in row] for row in rows[:HEAD_ROWS]], expected)
    if (
        sheet is None
        and len(visible) > 1
        and expected
        and not any(tidy(text_of(cell)) in expected for cell in rows[at])
    ):
        raise wrong(
            f"The first sheet, {name!r}, has none of the columns that the plan names.",
            f"Name the sheet with the data under `sheet`. The others are {listing(map(repr, visible[1:]))}.",
        )
    first_row, first_column = page.start
    for (top, left), (bottom, _) in page.merged_cell_ranges if can_merge else ():
        # A cell that is merged downwards holds for all its rows.
        if top - first_row > at and 0 <= left - first_column < page.width:
            for row in rows[top - first_row + 1 : bottom - first_row + 1]:
                row[left - first_column] = rows[top - first_row][left - first_column]
    columns = list(zip(*rows[at:], strict=True))
    return table_of(rows[at], (cells_of_objects(column[1:]) for column in columns))


def read_parquet(content: bytes) -> Table:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    return Table(tuple(map(tidy, table.column_names)), tuple(map(cells_of_arrow, table.columns)))


def read_statistical(content: bytes, kind: str) -> Table:
    """SAS, Stata and SPSS files. Dates stay numbers, and values that the file declares missing are missing."""
    import pyreadstat

    def read(**options: str) -> Any:
        reader = getattr(pyreadstat, f"read_{kind}")
        return reader(io.BytesIO(content), disable_datetime_conversion=True, output_format="dict", **options)

    if content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-100:]:
        raise damaged("its end, with the value labels, is missing")
    try:
        try:
            columns, about = read()
        except UnicodeDecodeError:  # older files do not record their encoding
            columns, about = read(encoding="WINDOWS-1252")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise damaged(error) from None
    cells = tuple(
        replace(
            cells_of_arrow(pa.array(values, from_pandas=True)),
            label=tidy(about.column_names_to_labels.get(name) or "") or None,
            value_labels=about.variable_value_labels.get(name, {}),
        )
        for name, values in columns.items()
    )
    table = Table(tuple(tidy(name or "") for name in columns), cells)
    if kind == "xport":
        _check_transport(content, table.rows * sum(about.variable_storage_width.values()))
    return table


def _check_transport(content: bytes, row_bytes: int) -> None:
    """A transport file states no number of rows, but a whole one has only blanks after its last, up to a full card."""
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise wrong("The transport file holds several data sets.", "Export each to a file of its own.")
    start = content.find(b"HEADER RECORD*******OBS") + _CARD
    if len(content) % _CARD or content[start + row_bytes :].strip(b" \0"):
        raise damaged("it ends in the middle of a row")


def read_dataset_json(content: bytes) -> Table:
    """CDISC Dataset-JSON 1.0 and 1.1, the latter also with one row a line."""
    try:
        text = content.decode("utf-8-sig").strip()
        about, end = json.JSONDecoder().raw_decode(text)
        lines = [json.loads(line) for line in text[end:].split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise damaged(error) from None
    try:
        if "columns" not in about:
            (about,) = (about.get("clinicalData") or about["referenceData"])["itemGroupData"].values()
        columns, rows = about.get("columns") or about["items"], about.get("rows", about.get("itemData", lines))
        if len(rows) != about["records"] or any(len(row) != len(columns) for row in rows):
            raise damaged(f"it states {about['records']} whole records and holds {len(rows)}")
        cells = tuple(_json_cells(column, [row[at] for row in rows]) for at, column in enumerate(columns))
        return Table(tuple(tidy(column["name"]) for column in columns), cells)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise wrong("This JSON is not CDISC Dataset-JSON.", "Export the table as Dataset-JSON or CSV.") from None


def _json_cells(column: dict[str, Any], values: list[Any]) -> Cells:
    is_text = column.get("dataType", column.get("type")) not in ("integer", "decimal", "float", "double", "boolean")
    return replace(cells_of_objects(values), label=column.get("label") or None, is_text=is_text)
