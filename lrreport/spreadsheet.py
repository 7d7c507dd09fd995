"""Tables as CSV that a spreadsheet opens without running anything in them."""

import io
from collections.abc import Collection

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

_FORMULA_START = r"(\s*[=+\-@＝＋－＠]|[\t\r])"


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """UTF-8 with no index. Numbers keep every digit, and what is missing is an empty cell.

    Text that a spreadsheet would take for a formula gets an apostrophe in front. All other text is unchanged.
    """
    columns = [_inert(pa.array(column, from_pandas=True)) for _, column in frame.items()]
    names = _inert(pa.array(map(str, frame.columns), pa.string())).to_pylist()
    written = pa.BufferOutputStream()
    csv.write_csv(pa.Table.from_arrays(columns, names), written)
    return written.getvalue().to_pybytes()


def csv_frame(content: bytes, texts: Collection[str]) -> pd.DataFrame:
    """What `csv_bytes` wrote, as it was. The columns `texts` stay text, whatever they look like."""
    frame = pd.read_csv(io.BytesIO(content), dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values="")
    for name in frame.columns.intersection(list(texts)):
        frame[name] = frame[name].str.replace(f"^'{_FORMULA_START}", r"\1", regex=True)
    return frame


def _inert(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return compute.replace_substring_regex(cells, f"^{_FORMULA_START}", r"'\1") if is_text else cells
