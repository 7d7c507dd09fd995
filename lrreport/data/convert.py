"""Giving a file's column the type that the plan declares, or the one that its cells show."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lrreport.data.dates import looks_like_date, read_dates
from lrreport.data.levels import Matcher, recoded, sorted_levels, text_of, tidy
from lrreport.data.numerals import BLANKS, Notation, is_numeral
from lrreport.data.table import HEAD_ROWS, Cells
from lrreport.errors import InputError, counted, listing, wrong
from lrreport.plan.dates import day_in, iso_date
from lrreport.plan.fields import number_in
from lrreport.plan.schema import Column
from lrreport.plan.usage import Role

_MOST_SORTED = 20_000  # ids; more than this stay in the order of the file
_MOST_PLAUSIBLE = 20  # levels that look like measurements or dates
# What laboratories write for a result beyond a limit: <5, ND, BLQ, LLOQ, not detected.
_BEYOND_LIMIT = re.compile(r"(?i)[<>≤≥].*|n\.?d\.?|[ab]?[lu]?(lo[dq]|lq|ql|dl)|(below|not|un).*(detect|quantif).*")
_YES = {"yes": "no", "y": "n", "t": "f"}


@dataclass(frozen=True, eq=False)
class Converted:
    """Values that are not among the declared levels are kept as further levels, for the schema to find."""

    column: Column
    values: NDArray[np.float64] | pd.Categorical
    unreadable: pd.Categorical | None = None  # the text in a column of numbers, and missing in its other rows


@dataclass(frozen=True, eq=False)
class Reading:
    """The work is done once for each distinct value."""

    cells: Cells
    notation: Notation = field(default_factory=Notation)

    @cached_property
    def _encoded(self) -> Any:
        encoded = pc.dictionary_encode(self.cells.values)
        return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded

    @cached_property
    def codes(self) -> NDArray[np.integer]:
        return self._encoded.indices.fill_null(-1).to_numpy()

    @cached_property
    def stored(self) -> list[str]:
        return ["" if value != value else tidy(text_of(value)) for value in self._encoded.dictionary.to_pylist()]

    @cached_property
    def labels(self) -> list[str]:
        """What each distinct value says: its value label or its date, if it has one."""
        if (clock := self.cells.clock) and self.plain is not None:
            days = clock.days(np.array([number_in(text) for text in self.stored], dtype=float))
            return ["" if np.isnan(day) else iso_date(day) for day in days]
        labels = {text_of(code): tidy(label) for code, label in self.cells.value_labels.items()}
        return [labels.get(text) or text for text in self.stored] if labels else self.stored

    @cached_property
    def texts(self) -> list[str]:
        """The labels, each with its code where several codes share it: they are still different values."""
        if not self.cells.value_labels:
            return self.labels
        codes = Counter(label.casefold() for label, _ in set(zip(self.labels, self.stored, strict=True)))
        return [
            f"{label} ({code})" if codes[label.casefold()] > 1 and label != code else label
            for label, code in zip(self.labels, self.stored, strict=True)
        ]

    @cached_property
    def counts(self) -> list[int]:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:].tolist()

    @cached_property
    def plain(self) -> NDArray[np.float64] | None:
        return self.notation.plain(self.cells)

    def converted(self, column: Column) -> Converted:
        column = column.model_copy(update={"label": column.label or self.cells.label})
        if column.type in ("number", "count"):
            return self._numbers(column)
        if column.type == "date":
            return self._dates(column)
        if column.type == "id":
            return Converted(column, self.ids(column.missing))
        return self._binary(column) if column.type == "binary" else self._factor(column)

    def inferred(self, roles: Collection[Role]) -> Column:
        """The type of an undeclared column. A doubt that would change a model is an error."""
        cells = self.cells
        if (uses := {*roles} - {"name"}) == {"group"} or ("group" in uses and self._padded):
            return Column(type="id")
        if uses - {"group"} == {"factor"} and (
            cells.is_text or cells.clock or cells.value_labels or self.plain is None or self._padded
        ):
            return Column(type="factor")
        if not cells.levels and self.holds_dates:
            return self._date_or_batch(roles)
        if cells.levels:
            return Column(type="ordered" if cells.is_ordered else "factor")
        if cells.value_labels and cells.is_numeric:
            return self._labelled()
        if not cells.is_text and self.plain is not None:
            return self._number_or_code(roles)
        written = [text for text in dict.fromkeys(self.texts) if text not in BLANKS]
        if {text.lower() for text in written} <= {"true", "false"} and written and not cells.is_text:
            return Column(type="binary")
        numerals = list(filter(is_numeral, written))
        if cells.is_numeric or (numerals and not cells.is_text and self._are_most(numerals, written)):
            return self._number_or_code(roles)
        measures = [text for text in written if re.match(r"[^\w\s]*\s*\d", text)]
        if "term" in roles and len(measures) > max(_MOST_PLAUSIBLE, len({*self.texts}) / 2):
            words = [text for text in written if not is_numeral(text)] or measures
            raise wrong(
                f"The column is text with {len(written):,} values that look like numbers or dates, "
                f"such as {words[0]!r}.",
                "Store plain numbers and declare `type: number`, or declare `type: factor`.",
            )
        limits = [text for text in written if _BEYOND_LIMIT.fullmatch(text)]
        fractions = [text for text in numerals if not text.isdigit()]
        if "term" in roles and len(written) > len(numerals) > 1 and (limits or len(fractions) > 1):
            word = [*limits, *(text for text in written if text not in numerals)][0]
            raise wrong(
                f"The column has numbers, such as {numerals[0]!r}, and words, such as {word!r}.",
                "For a measurement, put numbers in place of the words, or declare `type: number` and list them under "
                "`missing`. For categories, declare `type: factor`.",
            )
        return Column(type="factor")

    def _are_most(self, some: list[str], written: list[str]) -> bool:
        """Whether `some` texts are most of those `written`, or stand in most of their rows."""
        own, whole = (sum(compress(self.counts, map({*each}.__contains__, self.texts))) for each in (some, written))
        return 2 * own > whole or 2 * len(some) > len(written)

    @cached_property
    def holds_dates(self) -> bool:
        """Whether the file displays the column as dates, or every value is text that reads as a date in one way."""
        if self.cells.is_numeric or self.plain is not None:
            return self.cells.clock is not None
        head = (text.strip() for text in self.cells.values[:HEAD_ROWS].to_pylist() if text)
        if not all(text in BLANKS or looks_like_date(text) for text in head):
            return False
        try:
            days = read_dates([text for text in self.stored if text not in BLANKS])
        except InputError:
            return False
        return len(days) > 0 and not np.isnan(days).any()

    def _date_or_batch(self, roles: Collection[Role]) -> Column:
        if "term" in roles and (count := len({*self.stored} - {*BLANKS})) <= _MOST_PLAUSIBLE:
            raise wrong(
                f"As a term, its {counted(count, 'date')} may stand for batches or for a trend in time.",
                "Declare the column with `type: factor` or `type: date`.",
            )
        return Column(type="date" if {"term", "value"} & {*roles} else "factor")

    def _labelled(self) -> Column:
        labelled = [text for text, code in zip(self.texts, self.stored, strict=True) if text != code]
        if labelled and not {*self.stored} <= {"", *map(text_of, self.cells.value_labels)}:
            raise wrong(
                f"Only some values have labels ({listing(labelled, 4)}), so this may be a number or a factor.",
                "Declare its `type`, with any codes for missing under `missing`.",
            )
        return Column(type="factor" if labelled else "number")

    @cached_property
    def _padded(self) -> list[str]:
        """An example of whole numbers with leading zeros, if there are any."""
        if self.cells.is_numeric or (self.plain is not None and (self.plain[:100] % 1 > 0).any()):
            return []
        starting = pc.unique(self.cells.values.filter(pc.starts_with(self.cells.values, "0")))
        return starting.filter(pc.match_substring_regex(starting, r"^0[0-9]+$"))[:1].to_pylist()

    def _number_or_code(self, roles: Collection[Role]) -> Column:
        if "term" in roles and self._padded:
            raise wrong(
                f"Values such as {self._padded[0]!r} may be codes or numbers.",
                "Declare the column with `type: factor` or `type: number`.",
            )
        return Column(type="number")

    def _parsed(self, column: Column, read: Callable[[list[str]], Any]) -> Converted:
        """The cells that are not missing as `read` gives them, which is None or NaN where it cannot."""
        is_missing = Matcher([*BLANKS, *column.missing])
        texts = ["" if is_missing(text) is not None else text for text in self.stored]
        numbers = np.array([*read(texts), None], dtype=float)
        words = [text if text and unread else None for text, unread in zip(texts, np.isnan(numbers), strict=False)]
        unreadable = recoded(self.codes, words, list(dict.fromkeys(filter(None, words)))) if any(words) else None
        return Converted(column, numbers[self.codes], unreadable)

    def _dates(self, column: Column) -> Converted:
        if (clock := self.cells.clock) is None or self.plain is None:
            return self._parsed(column, read_dates)
        days = clock.days(np.asarray(self._numbers(column).values))
        codes = [day for code in column.missing if (day := day_in(code)) is not None]
        return Converted(column, np.where(np.isin(days, codes), np.nan, days))

    def _numbers(self, column: Column) -> Converted:
        read = self._parsed(column, self.notation.read) if self.plain is None else Converted(column, self.plain)
        values, unreadable = np.asarray(read.values), read.unreadable
        labelled = {label: text_of(code) for code, label in self.cells.value_labels.items()}
        codes = [number for code in column.missing if (number := number_in(labelled.get(code, code))) is not None]
        return Converted(column, np.where(np.isin(values, codes), np.nan, values) if codes else values, unreadable)

    def ids(self, missing: Collection[str] = ()) -> pd.Categorical:
        """The values as text, letter for letter."""
        distinct = self._encoded.dictionary
        if len(distinct) <= _MOST_SORTED or pa.types.is_floating(distinct.type):
            blanks = {*BLANKS, *missing}
            names = [None if text in blanks else text for text in (self.labels if self.cells.clock else self.stored)]
            return recoded(self.codes, names, sorted_levels(set(filter(None, names)), str.casefold))
        texts = pc.utf8_trim_whitespace(distinct.cast(pa.string()))
        blank = pc.is_in(texts, pa.array([*BLANKS, *missing]))
        codes = self.codes
        if pc.any(blank).as_py() or not texts.equals(distinct.cast(pa.string())):
            merged = pc.dictionary_encode(pc.if_else(blank, pa.scalar(None, pa.string()), texts))
            codes, texts = np.append(merged.indices.fill_null(-1).to_numpy(), -1)[codes], merged.dictionary
        return pd.Categorical.from_codes(codes, pd.Index(texts.to_pandas(), dtype="str"), validate=False)

    def _names(self, column: Column, levels: Collection[str]) -> list[str | None]:
        """For each distinct value, the level that its label or its code matches, else itself, or None if missing."""
        level, missing = Matcher(levels), Matcher(column.missing)

        def name(label: str, text: str, code: str, pointed: str) -> str | None:
            if any(missing(each) is not None for each in {label, text, code}) or text == "":
                return None
            if text == "NA" or (text == code and code in BLANKS):
                return text if text in levels else None
            return level(text) or level(label) or level(code) or level(pointed) or pointed

        return list(map(name, self.labels, self.texts, self.stored, self.notation.with_point(self.texts)))

    def _in_order(self, names: list[str | None]) -> list[str]:
        present = set(filter(None, names))
        labels = self.cells.value_labels
        if labels and self.cells.is_numeric:
            by_code = dict(zip(self.stored, names, strict=True))
            return list(dict.fromkeys(filter(None, (by_code[code] for code in sorted_levels(filter(None, by_code))))))
        own = [level for level in dict.fromkeys(self.cells.levels) if level in present]
        return [*own, *sorted_levels(present - {*own})]

    def _factor(self, column: Column) -> Converted:
        declared = column.levels or ()
        names = self._names(column, declared)
        values = recoded(self.codes, names, list(dict.fromkeys([*declared, *self._in_order(names)])))
        return Converted(column, values.as_ordered() if column.type == "ordered" else values)

    def _binary(self, column: Column) -> Converted:
        levels = column.levels or self._two_levels(column)
        event = (column.event and Matcher(levels)(column.event)) or self._usual_event(column, levels)
        other = next((level for level in levels if level != event), f"not {event}")
        factor = self._factor(column.model_copy(update={"levels": (other, event), "event": event}))
        if (number_in(other), number_in(event)) != (0, 1):
            return factor
        assert isinstance(factor.values, pd.Categorical)
        codes, found = factor.values.codes, factor.values.categories
        unreadable = factor.values.set_categories(found[2:]) if len(found) > 2 else None
        return Converted(factor.column, np.where((codes == 0) | (codes == 1), codes, np.nan), unreadable)

    def _two_levels(self, column: Column) -> tuple[str, ...]:
        """The event and the commonest other value, each in its commonest spelling."""
        names = self._names(column, [column.event] if column.event else [])
        rows, spelling = Counter[object](), dict[object, str]()
        for count, name in sorted(zip(self.counts, names, strict=True), key=lambda pair: -pair[0]):
            if name is not None:
                key = name.casefold() if (number := number_in(name)) is None else number
                rows[key] += count
                spelling.setdefault(key, name)
        common = [spelling[key] for key, _ in rows.most_common()]
        if column.event is None and {key for key, _ in rows.most_common(2)} <= {0, 1}:
            return ("false", "true") if common and common[0].isalpha() else ("0", "1")
        if column.event is None:
            return tuple(level for level in self._in_order(names) if level in common[:2])
        others = [level for level in common if level != column.event]
        if column.event not in common and len(others) > 1:
            raise wrong(f"No row has the event {column.event!r}.", f"Choose from {listing(others)}.")
        return (*others[:1], column.event) if others or number_in(column.event) != 1 else ("0", column.event)

    def _usual_event(self, column: Column, levels: tuple[str, ...]) -> str:
        if {number_in(level) for level in levels} == {0, 1}:
            return next(level for level in levels if number_in(level))
        by_code = dict(zip(self.stored, self.texts, strict=True))
        for level in levels:
            others = {other.casefold() for other in levels if other != level}
            if others <= {_YES.get(level.casefold())} and level.casefold() in _YES:
                return level
        if set(by_code) - {""} == {"0", "1"} and (level := Matcher(levels)(by_code["1"]) or ""):
            return level
        if len(levels) == 2 and (column.levels or self.cells.levels):
            return levels[1]
        raise wrong(
            f"It is not clear which of {listing(map(repr, levels))} is the event.",
            f"Declare the column as {{type: binary, event: {levels[-1]}}}, with the value that you mean.",
        )
