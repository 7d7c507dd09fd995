"""The names of levels: how they are spelt, sorted and matched."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lrreport.errors import suggestion, wrong
from lrreport.plan.fields import number_in

MOST_SUGGESTED = 2_000  # levels searched for a near miss

_OPEN_BAND = re.compile(r"([<>≤≥])=? ?([0-9]+(?:\.[0-9]+)?)(.*)")
_NUMBER_IN_TEXT = re.compile(r"((?:(?<!\S)-)?[0-9]+(?:\.[0-9]+)?)")  # a minus sign only where a word starts


def text_of(value: object) -> str:
    """A cell or a plan's value as the name of a level: 1.0 is `1`."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    return str(value)


def tidy(text: str) -> str:
    """The text with single plain spaces and composed accents, which is how it looks on a screen."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def words_and_numbers(level: str) -> list[str | float]:
    """`Week 12` as "week ", 12 and "": text in the even places, and numbers in the odd ones."""
    if bound := _OPEN_BAND.fullmatch(level):  # <65 before 65-80, and >=65 after it
        level = bound[2] + "~" * (bound[1] in ">≥") + bound[3]
    return [float(part) if at % 2 else part for at, part in enumerate(_NUMBER_IN_TEXT.split(level.casefold()))]


def sorted_levels(levels: Iterable[str], key: Callable[[str], Any] = words_and_numbers) -> list[str]:
    """Alphabetically, whatever their case and the machine's locale, with numbers by value: Week 2 before Week 12."""
    levels = sorted(levels, key=lambda level: (key(level), level))
    are_numbers = all(number_in(level) is not None for level in levels)
    return sorted(levels, key=lambda level: number_in(level) or 0) if are_numbers else levels


class Matcher:
    """Finds the level that a text means: itself, or else the only one that it equals in any case or as a number."""

    def __init__(self, levels: Collection[str]) -> None:
        self.alike: dict[Hashable, list[str]] = defaultdict(list)
        for level in levels:
            for key in self._keys(level):
                self.alike[key].append(level)

    @staticmethod
    def _keys(text: str) -> list[Hashable]:
        number = number_in(text)
        return [(text,), tidy(text).casefold(), *([] if number is None else [number])]

    def __call__(self, text: str) -> str | None:
        found = next((self.alike[key] for key in self._keys(text) if key in self.alike), [])
        return found[0] if len(found) == 1 else None


def level_of(column: pd.Series, value: float | str) -> str:
    """The level of a categorical column that a plan's value names."""
    text, levels = text_of(value), column.cat.categories
    if text in levels:
        return text
    if (level := Matcher(levels.tolist())(text)) is None:
        remedy = suggestion(text, levels[:MOST_SUGGESTED])
        raise wrong(f"{column.name} has no level {text!r}.", f"{remedy} A level that may be absent goes in `levels`.")
    return level


def recoded(codes: NDArray[np.integer], names: Sequence[str | None], levels: Sequence[str]) -> pd.Categorical:
    """The factor whose rows are `names[codes]`. A code of -1 and a name of None are missing."""
    position: dict[str | None, int] = {level: index for index, level in enumerate(levels)}
    lookup = np.array([*(position.get(name, -1) for name in names), -1], dtype=np.min_scalar_type(-len(levels) - 1))
    return pd.Categorical.from_codes(lookup[codes], pd.Index(list(levels), dtype="str"), validate=False)


def as_factor(values: pd.Series | NDArray[np.float64]) -> pd.Categorical:
    """A factor of the distinct values, with sorted levels."""
    codes, distinct = pd.factorize(values)
    names = [text_of(value) for value in distinct.tolist()]
    return recoded(codes, names, sorted_levels(set(names)))


def used_levels(column: pd.Series) -> pd.Series:
    """The factor without the levels that no row has."""
    used = levels_present(pd.Categorical(column))
    return column if len(used) == len(column.cat.categories) else column.cat.set_categories(used)


def levels_present(factor: pd.Categorical) -> pd.Index:
    """Those that some row has, in their own order."""
    used = np.zeros(len(factor.categories) + 1, dtype=bool)  # the last is for the missing
    used[factor.codes] = True
    return factor.categories[used[:-1]]
