"""Numbers written as text, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lrreport.data.table import Cells, Table
from lrreport.errors import wrong

BLANKS = ("", "NA", "NaN", "nan", "<NA>", "NaT", "#N/A", ".")  # what R, pandas, Excel, SAS and Stata write for missing

_EVIDENCE_ROWS = 500
_EVIDENCE_COLUMNS = 500
_SPACES = " '’\u00a0\u202f"
_STYLES = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][-+]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans({mark: ".", other: None, **dict.fromkeys(_SPACES)}) for mark, other in (".,", ",.")}


def reading(text: str, mark: str) -> float | None:
    """The finite number that the text spells with that decimal mark. Thousands may be grouped."""
    if not _STYLES[mark].fullmatch(text := text.replace("−", "-")):
        return None
    return number if abs(number := float(text.translate(_PLAIN[mark]))) < np.inf else None


def is_numeral(text: str) -> bool:
    return any(reading(text, mark) is not None for mark in _STYLES)


def _marks_shown(texts: Iterable[str]) -> set[str]:
    """The decimal marks of the texts that can be read in only one way."""
    possible = ([mark for mark, style in _STYLES.items() if style.fullmatch(text)] for text in texts)
    return {marks[0] for marks in possible if len(marks) == 1}


@dataclass(frozen=True, eq=False)
class Notation:
    """How one file writes its numbers. `1,234` is read only if the plan, its column or the file's others settle it."""

    table: Table | None = None
    stated: str | None = None  # the plan's `decimal`

    @cached_property
    def _marks_in_file(self) -> set[str]:
        columns = [cells for cells in self.table.columns if not cells.is_numeric] if self.table else []
        heads = (cells.values[:_EVIDENCE_ROWS] for cells in columns[:_EVIDENCE_COLUMNS])
        return _marks_shown(text.strip() for head in heads for text in head.to_pylist() if text)

    @property
    def _separator(self) -> str:
        return self.table.separator if self.table else ""

    def plain(self, cells: Cells) -> NDArray[np.float64] | None:
        """The quick way, for a column of blanks and finite numbers that are beyond doubt; None for any other."""
        values, mark = cells.values, self.stated
        if not cells.is_numeric:
            head = [text.strip() for text in values[:_EVIDENCE_ROWS].to_pylist() if text]
            if not all(text in BLANKS or is_numeral(text) for text in head[:5]):
                return None
            if mark is None and self._separator in ("", ",") and self._point_in_doubt(values, head):
                if self._marks_in_file == {","}:
                    return None
            elif mark is None and self._separator not in ("", ","):
                mark = "comma" if _marks_shown(head) == {","} else None
                if mark is None and self._point_in_doubt(values, head):
                    return None
            if mark == "comma":
                if _has_point(values):
                    return None
                values = pc.replace_substring(values, ",", ".")
        numbers = _cast(values)
        return None if numbers is None or np.isinf(numbers).any() else numbers

    def with_point(self, texts: list[str]) -> list[str]:
        """Levels that are all numbers with a decimal comma, as a file with decimal points would name them."""
        written = [text for text in texts if text not in BLANKS]
        if self._separator in ("", ",") or not all(map(is_numeral, written)) or _marks_shown(written) != {","}:
            return texts
        return [text.translate(_PLAIN[","]) for text in texts]

    def _point_in_doubt(self, values: pa.Array, head: list[str]) -> bool:
        if "." in _marks_shown(text for text in head if "." in text):
            return False
        return _has_point(values)

    def read(self, texts: list[str]) -> list[float | None]:
        """The number in each text, or None."""
        shown = _marks_shown(texts)
        if self.stated:
            mark = "," if self.stated == "comma" else "."
        elif len(shown) == 1:
            (mark,) = shown
        elif shown:  # the rarer mark is then reported cell by cell
            mark = max(_STYLES, key=lambda mark: sum(reading(text, mark) is not None for text in texts))
        else:
            mark = self._settled(texts)
        return [reading(text, mark) for text in texts]

    def _settled(self, texts: list[str]) -> str:
        """The decimal mark of a column that does not show its own."""
        if not (doubtful := [text for text in texts if reading(text, ".") != reading(text, ",")]):
            return "."
        if len(self._marks_in_file) == 1 and (self._marks_in_file == {"."} or self._separator not in ("", ",")):
            return next(iter(self._marks_in_file))
        may_be_grouped = self._separator == ";" or "," in self._marks_in_file or any(map(str.isdigit, texts))
        has_points = self._separator in ("", ",") and self._marks_in_file != {","}
        if "," not in "".join(doubtful) and (has_points or not may_be_grouped):
            return "."
        text = doubtful[0]
        raise wrong(
            f"{text!r} could be {reading(text, '.'):g} or {reading(text, ','):g}, and the file does not settle it.",
            "Beside `file`, state `decimal: point` or `decimal: comma`.",
        )


def _has_point(texts: pa.Array | pa.ChunkedArray) -> bool:
    """A search of the bytes, which may include those of other cells, spares most columns the search by cell."""
    stored = (chunk.buffers()[2] for chunk in (texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]))
    return any(each and b"." in each.to_pybytes() for each in stored) and pc.any(pc.match_substring(texts, ".")).as_py()


def _cast(values: pa.Array) -> NDArray[np.float64] | None:
    def blanked() -> pa.Array:
        trimmed = pc.utf8_trim_whitespace(values)
        return pc.if_else(pc.is_in(trimmed, pa.array(BLANKS, values.type)), pa.scalar(None, values.type), trimmed)

    for prepared in (lambda: values, blanked):
        try:
            return prepared().cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
    return None
