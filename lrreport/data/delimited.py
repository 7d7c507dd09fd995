"""Text files of separated values."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from lrreport.data.table import HEAD_ROWS, Cells, Table, header_index, table_of
from lrreport.errors import counted, listing, wrong

_SEPARATORS = "\t;|,"  # in order of preference, since a decimal comma can pass for a separator
_HEAD_BYTES = 1_000_000


def read_delimited(content: bytes, expected: Collection[str]) -> Table:
    content = _as_utf8(content)
    head = [line.decode(errors="ignore") for line in content[:_HEAD_BYTES].splitlines(keepends=True)[:HEAD_ROWS]]
    separator = _separator(head)
    lines, rows = zip(*_records(head, separator), strict=True)
    at = header_index(rows, expected)
    names = _names(rows[at], [row for row in rows[at + 1 :] if any(row)])
    regular = b'"' not in content or not (content.count(b'"') % 2 or f'{separator} "' in "".join(head))
    columns = _columns_quickly(content, separator, lines[at], len(names)) if regular else None
    if columns is None:
        columns = _columns_by_line(content, separator, lines[at], len(names))
    return table_of(names, map(Cells, columns), separator)


def _as_utf8(content: bytes) -> bytes:
    if not content.isascii():
        from charset_normalizer import from_bytes

        matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100.0)
        # Its own ranking can prefer Windows-1252 for valid UTF-8 with signs such as − and ≥.
        match = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
        content = match.output() if match else b"\0"
    if b"\0" in content:
        raise wrong(
            "This is not a table in a format that lrreport reads.",
            "Save it as CSV (UTF-8), xlsx, Parquet, XPT, sas7bdat, dta, sav or Dataset-JSON, with that ending.",
        )
    return content


def _records(lines: Iterator[str] | list[str], separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for row in reader:
            yield (line := reader.line_num), [cell.strip() for cell in row]
    except csv.Error:
        raise wrong(
            f"A quotation mark on line {line + 1:,} is not closed where its cell ends.",
            "Correct that cell or, if the file is cut off, copy it again.",
        ) from None


def _separator(head: list[str]) -> str:
    """The separator that splits most lines into the same number of cells."""

    def agreeing(separator: str) -> int:
        if not any(separator in line for line in head):
            return 0
        widths = Counter(len(row) for _, row in _records(head, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreeing)
    return " " if 2 * agreeing(best) < len(head) / 2 < agreeing(" ") else best if agreeing(best) else ","


def _names(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, with a nameless cell for R's row names or for a separator that ends each row."""
    if rows and Counter(map(len, rows)).most_common(1)[0][0] == len(header) + 1:
        return ["", *header] if any(row[-1] for row in rows if len(row) > len(header)) else [*header, ""]
    return header


def _columns_quickly(content: bytes, separator: str, skipped: int, width: int) -> list[pa.ChunkedArray] | None:
    """The columns of a file whose rows all have `width` cells, and None for any other."""
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped, use_threads=False, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in content),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _columns_by_line(content: bytes, separator: str, skipped: int, width: int) -> list[pa.ChunkedArray]:
    """The columns of a file with blank rows or spare separators, or else the lines that cannot be read."""
    faulty: list[tuple[int, int]] = []

    def rows() -> Iterator[list[str]]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
        for line, row in _records(text, separator, strict=content.count(b'"') % 2 == 1):
            if line > skipped and any(row):
                if len(row) < width or any(row[width:]):
                    faulty.append((line, len(row)))
                else:
                    yield row[:width]

    blocks, pending = [], rows()
    while block := list(islice(pending, 50_000)):
        blocks.append([pa.array(column, pa.string()) for column in zip(*block, strict=True)])
    if faulty:
        lines = listing(f"line {line:,} has {count}" for line, count in faulty)
        raise wrong(
            f"The header has {counted(width, 'cell')}, but {lines}.",
            "Give each row a cell for every column, put quotation marks round text with a separator in it, and remove "
            "notes below the table. If the file is cut off, copy it again.",
        )
    return [pa.chunked_array([block[index] for block in blocks], pa.string()) for index in range(width)]
