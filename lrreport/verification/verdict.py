"""What verifying a folder found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

_MOST_SHOWN = 30

Verdict = Literal["verified", "altered", "not reproduced", "cannot be checked"]


@dataclass
class Verification:
    """What was found. Any alteration decides the verdict, and a check that could not be made is never a pass."""

    altered: list[str] = field(default_factory=list)
    not_reproduced: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    data: dict[str | None, Path] = field(default_factory=dict)  # where each of the plan's files was found

    @property
    def verdict(self) -> Verdict:
        if self.altered:
            return "altered"
        return "not reproduced" if self.not_reproduced else "cannot be checked" if self.unchecked else "verified"

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
        yield self.verdict.upper()
        parts = {"altered": self.altered, "not reproduced": self.not_reproduced, "cannot be checked": self.unchecked}
        for kind, found in parts.items():
            yield from (f"- {kind}: {each}" for each in found[: None if kind == "altered" else _MOST_SHOWN])
            if kind != "altered" and len(found) > _MOST_SHOWN:
                yield f"- {len(found) - _MOST_SHOWN:,} more differ"
        yield from self.notes
