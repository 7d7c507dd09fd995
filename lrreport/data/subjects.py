"""The columns of a file that may identify its subjects, whether or not the plan reads them."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from lrreport.data.sources import Sources
from lrreport.data.table import with_named_index

_SUBJECT = re.compile(
    r"((unique|study|anon) ?)?(u?subj(ect)?|pat(ient)?|pt|participant|person|proband|respondent|individual|volunteer"
    r"|donor|animal|mouse|rat|child|pupil|student)s? ?(id|identifier|no|nr|num|number|code)?"
    r"|(record|study|case) ?(id|no|number)|[pu]?id|id ?(no|code|number)|mrn|seqn|eid|rand ?(id|no)"
)
# What groups rows without being a subject: a place, an occasion, a batch or a category.
_OTHER = re.compile(
    r"site|cent(er|re)|hospital|clinic|ward|school|countr|region|state|invest|visit|time|day|week|month|year|date|period"
    r"|inst|ctr|practice|facilit|loc|city|town|village|district|cohort|herd|farm|flock"
    r"|wave|batch|plate|well|lane|run|block|strat|dose|level|group|grade|stage|item|icd|diag|param"
)
_CODE = re.compile(r"[^\W\d]+[-_ ]?\d[\d_-]*")
_HEAD_ROWS = 200  # enough to see the form of a column's values


def names_subjects(name: str) -> bool:
    """Whether a column's name says that it identifies a subject: USUBJID, patient_id, `Animal No.`, id."""
    return bool(_SUBJECT.fullmatch(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).rstrip().lower()


def subject_columns(sources: Sources, frame: pd.DataFrame | None, rows: pd.Index) -> dict[str, pd.Series]:
    """Each column that is named as a subject's identifier is, or holds serial numbers: its values on `rows`, as codes.

    Missing values are −1.
    """
    found = {}
    for name, values in _columns(sources, frame):
        if names_subjects(name) or (not _OTHER.search(_words(name)) and _is_serial(_series(values[:_HEAD_ROWS]))):
            column = _series(values).iloc[rows - 1]
            found[name] = pd.Series(pd.factorize(column.mask(column.isin(["", "NA", "."])))[0], rows)
    return found


def _columns(sources: Sources, frame: pd.DataFrame | None) -> Iterator[tuple[str, Any]]:
    """Of a DataFrame, only the columns that the plan reads are in `sources`."""
    if frame is not None:
        frame = with_named_index(frame)
    for name, source in sources.of.items():
        if source.table.names.count(name) > 1:
            continue
        if frame is not None and source is sources.main:
            yield name, frame.iloc[:, source.table.names.index(name)].array
        else:
            yield name, source.reading(name).cells.values


def _series(values: Any) -> pd.Series:
    return values.to_pandas() if isinstance(values, pa.Array | pa.ChunkedArray) else pd.Series(values)


def _is_serial(head: pd.Series) -> bool:
    """Codes such as P001 and P002, or the numbers 1, 2, 3, … with the rows of each together."""
    texts = [str(value).removesuffix(".0") for value in head]
    runs = [text for text, before in zip(texts, [None, *texts], strict=False) if text != before]
    if 1 < len(runs) < len(texts) and runs == [str(number + 1) for number in range(len(runs))]:
        return True
    return all(map(_CODE.fullmatch, texts))
