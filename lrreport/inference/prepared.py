"""What every kind of analysis offers: it is checked in full before anything is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from lrreport.inference.context import Context
from lrreport.results.base import Record


@dataclass(frozen=True)
class Done:
    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)  # further outputs, by their path in the run's folder
    digests: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of further inputs, by their name in the plan


class Prepared(Protocol):
    """An analysis whose rows and models are known to be sound."""

    @property
    def cells(self) -> int:
        """Roughly how many numbers it holds in memory."""

    def outline(self, context: Context) -> Record:
        """Its record, as far as that can be known without fitting."""

    def run(self, context: Context) -> Done: ...
