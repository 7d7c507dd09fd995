"""Whether recomputed results agree with stored ones."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lrreport.plan.fields import number_in
from lrreport.plan.schema import SECTIONS
from lrreport.verification.accuracy import DRAWN, IRREGULAR, RELATIVE, is_irregular, tolerance

_VERDICTS = {
    "verdict", "relation", "provenance", "calibration", "code", "mode", "timing", "hash", "selected", "outcome",
}  # fmt: skip
_LABELS = ("code", "name", "item", "field", "feature", "section", "analysis", "part", "statistic")  # of a list's item

Place = tuple[str, ...]


class Difference(NamedTuple):
    place: str
    stored: str
    again: str


@dataclass
class Agreement:
    """Numbers, verdicts and findings' codes are compared. Wording is not, and nor are keys that were added since.

    Across releases, neither is anything else that was only added: a value where there was none, or an item of a list.
    """

    across_releases: bool = False
    compared: int = 0
    inexact: int = 0
    redrawn: int = 0  # lists of coordinates that differ across releases, as they do when jitter is drawn anew
    differences: list[Difference] = field(default_factory=list)

    def add(self, stored: Any, again: Any, path: Place, relative: float = RELATIVE, record: Any = None) -> None:
        """`record` is the mapping that holds `stored`."""
        if self.across_releases and (stored in (None, []) or path[-1] == "prespecified"):  # the last is a caption
            return
        if isinstance(stored, dict) and isinstance(again, dict):
            self._add_record(stored, again, path, IRREGULAR if is_irregular(again) else relative)
        elif isinstance(stored, list) and isinstance(again, list):
            self._add_list(stored, again, path, relative)
        elif _is_number(stored) and _is_number(again):
            is_count = isinstance(stored, int) and isinstance(again, int)
            allowed = 0 if is_count else tolerance(path, again, record or {}, relative)
            self._add_number(stored, again, path, allowed)
        elif stored != again and not (_is_text(stored) and _is_text(again) and _VERDICTS.isdisjoint(path[-2:])):
            self._differ(stored, again, path)

    def add_table(self, stored: bytes, again: bytes, name: str, relative: float) -> None:
        def rows(content: bytes) -> list[dict[str, Any]]:
            read = csv.DictReader(io.StringIO(content.decode(errors="replace"), newline=""))
            return [
                {
                    key: cell or None if (number := number_in(cell or "")) is None else number
                    for key, cell in row.items()
                }
                for row in read
            ]

        if stored != again:
            self.add(rows(stored), rows(again), (name,), relative)

    def _add_record(self, stored: dict[str, Any], again: dict[str, Any], path: Place, relative: float) -> None:
        if path[1:3] == ("registration", "registered") and path[4:] == ("contrasts",):  # their keys are wording
            again = dict(zip(stored, again.values(), strict=False))
        for key, value in stored.items():
            self.add(value, again.get(key), (*path, key), relative, again)
        if len(path) == 2 and path[1] in SECTIONS:
            for key in again.keys() - stored.keys():
                self._differ(None, again[key], (*path, key))

    def _add_list(self, stored: list[Any], again: list[Any], path: Place, relative: float) -> None:
        if stored and all(isinstance(item, dict) for item in (*stored, *again)):
            ours, theirs = _by_label(stored), _by_label(again)
            for label in ours if self.across_releases else ours | theirs:
                if label in ours and label in theirs:
                    self.add(ours[label], theirs[label], (*path, label), relative)
                else:
                    self._differ(ours.get(label), theirs.get(label), (*path, label))
        elif stored and all(isinstance(each, float) for each in (*stored, *again)):
            self._add_coordinates(stored, again, path)
        elif len(stored) != len(again):
            self._differ(stored, again, path)
        else:
            for number, (one, other) in enumerate(zip(stored, again, strict=True), 1):
                self.add(one, other, (*path, str(number)), DRAWN)

    def _add_coordinates(self, stored: list[float], again: list[float], path: Place) -> None:
        """Points that tie on one axis may come in either order, and draw the same figure."""
        allowed = max(DRAWN * max(map(abs, again), default=0), tolerance(path, 0, {}, DRAWN))
        pairs = list(zip(sorted(stored), sorted(again), strict=False))
        worst = max(pairs, key=lambda pair: abs(pair[0] - pair[1])) if len(stored) == len(again) else None
        if worst and abs(worst[0] - worst[1]) <= allowed:
            self.compared += len(pairs)
            self.inexact += sum(one != other for one, other in pairs)
        elif self.across_releases:
            self.redrawn += 1
        else:
            one, other = worst or (stored, again)
            self._differ(one, other, path)

    def _add_number(self, stored: float, again: float, path: Place, allowed: float) -> None:
        self.compared += 1
        if stored != again and abs(stored - again) <= allowed:
            self.inexact += 1
        elif stored != again:
            self._differ(stored, again, path)

    def _differ(self, stored: Any, again: Any, path: Place) -> None:
        self.differences.append(Difference(".".join(path), _brief(stored), _brief(again)))


def _by_label(items: list[Mapping[str, Any]]) -> dict[str, Any]:
    """Each item under its name, or its place where it has none, so that one more item does not displace the rest."""
    found, seen = {}, Counter[str]()
    for item in items:
        keys = ["feature"] if "feature" in item else [key for key in _LABELS if isinstance(item.get(key), str)]
        seen[label := " ".join(str(item[key]) for key in keys)] += 1
        found[label if label and seen[label] == 1 else f"{label} {seen[label]}".strip()] = item
    return found


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_text(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return "present"
    if isinstance(value, list):
        return f"{len(value)} entries"
    return "absent" if value is None else repr(value)[:60]
