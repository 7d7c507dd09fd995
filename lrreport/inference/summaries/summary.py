"""One summary of the plan: its rows, its groups, and what is said of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet, analysis_set
from lrreport.data.dataset import Dataset
from lrreport.data.rules import COUNT
from lrreport.errors import Problems, placed
from lrreport.inference.context import Context
from lrreport.inference.prepared import Done, shared_fields
from lrreport.inference.summaries.columns import check_column, described
from lrreport.inference.summaries.times import Followed, followed
from lrreport.models.response import demand
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import Call, Name, columns_in
from lrreport.results.summaries import Group, Summary


@dataclass(frozen=True, eq=False)
class PreparedSummary:
    spec: schema.Summary
    rows: AnalysisSet
    groups: dict[str, Array]  # the positions of each group's rows
    followed: Followed | None = None

    @property
    def cells(self) -> int:
        return len(self.rows) * (1 + len(self.spec.columns))

    def outline(self, context: Context) -> Summary:
        spec, timed = self.spec, dict[str, Any]()
        if isinstance(call := spec.time_to_event, Call):
            timed = {"time_to_event": str(call), "time": str(call.arguments[-2]), "horizon": spec.restricted_mean}
            timed["competing"] = spec.competing and str(spec.competing)
        return Summary(
            **shared_fields(spec, self.rows, self.rows.findings), by=spec.by, frequency=spec.frequency, **timed
        )

    @cached_property
    def _blocks(self) -> dict[str, tuple[str, str | None, Array]]:
        """What is described, by its key: a column, any level of `each`, and which rows are at that level."""
        levels = {key: np.isin(np.arange(len(self.rows)), own) for key, own in self.rows.groups(self.spec.each).items()}
        return {
            f"{name}, {level}" if self.spec.each else name: (name, level if self.spec.each else None, chosen)
            for name in self.spec.columns
            for level, chosen in levels.items()
        }

    def run(self, context: Context) -> Done:
        by_unit = {
            key: not any(self.rows.take(rows[chosen[rows]]).varies_within_units(name) for rows in self.groups.values())
            for key, (name, _, chosen) in self._blocks.items()
        }
        groups = {level: self._group(rows, by_unit, context) for level, rows in self.groups.items()}
        has_total = len(groups) > 1 and sum(group.units for group in groups.values()) == self.rows.unit_count
        fields = {
            "counted": {name: "units" if once else "rows" for name, once in by_unit.items()},
            "at_each": {key: [name, level] for key, (name, level, _) in self._blocks.items() if level},
            "groups": groups,
            "total": self._group(np.arange(len(self.rows)), by_unit, context) if has_total else None,
            "ticks": self.followed.ticks if self.followed else [],
        }
        return Done(self.outline(context).model_copy(update=fields))

    def _group(self, rows: Array, by_unit: dict[str, bool], context: Context) -> Group:
        columns = {
            key: described(self.rows.take(rows[chosen[rows]]), name, self.rows, by_unit=by_unit[key])
            for key, (name, _, chosen) in self._blocks.items()
        }
        timed = self.followed.described(rows, context.settings.alpha) if self.followed else {}
        own = self.rows.take(rows)
        return Group(units=own.unit_count, rows=own.count, columns=columns, **timed)


def prepare_summary(loaded: LoadedPlan, dataset: Dataset, name: str) -> PreparedSummary:
    spec, place = loaded.plan.summaries[name], f"summaries.{name}"
    timing = columns_in(*filter(None, [spec.time_to_event, spec.competing]))
    if spec.frequency:
        counts, remedy = dataset.frame[spec.frequency].to_numpy(), "Correct it, or name a column of counts."
        with placed(f"{place}.frequency"):
            demand(~COUNT.breaks(counts), Name(spec.frequency), counts, dataset.frame, COUNT.demand, remedy)
    with placed(f"{place}.where" if spec.where else place):
        complete = [*filter(None, [spec.by, spec.each, spec.frequency]), *timing]
        rows = analysis_set(dataset, [], [spec.where], obstacle=None, complete=complete, frequency=spec.frequency)
    problems, groups = Problems(), {}
    with problems.at(f"{place}.by"):
        groups = rows.groups(spec.by)
    with problems.at(f"{place}.each"):
        rows.groups(spec.each)
    for column in spec.columns:
        with problems.at(f"{place}.columns"):
            check_column(rows, column)
    problems.raise_any()
    with placed(f"{place}.time_to_event"):
        return PreparedSummary(spec, rows, groups, followed(spec, rows, groups) if spec.time_to_event else None)
