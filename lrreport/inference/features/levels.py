"""A comparison over many features within each level of a column, such as the cell type, with one table and record."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet, analysis_set
from lrreport.data.dataset import Dataset
from lrreport.data.rows import Tally
from lrreport.errors import InputError, listing, placed
from lrreport.inference.context import Context
from lrreport.inference.features.analysis import PreparedFeatures, features_of
from lrreport.inference.features.method import Method
from lrreport.inference.features.testing import FeatureTests
from lrreport.inference.multiplicity import adjust
from lrreport.inference.prepared import Done, Prepared
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import source_key
from lrreport.results.base import Finding, errors_in
from lrreport.results.comparison import Comparison
from lrreport.results.features import FeatureEffect, Features, Level
from lrreport.spreadsheet import csv_bytes


@dataclass(frozen=True, eq=False)
class PreparedLevels:
    rows: AnalysisSet  # of the levels that are tested
    levels: dict[str, PreparedFeatures]
    untested: dict[str, Level]
    order: list[str]

    @property
    def cells(self) -> int:
        return sum(each.cells for each in self.levels.values())

    def outline(self, context: Context) -> Comparison:
        return self._joined({level: each.outline(context) for level, each in self.levels.items()})

    def run(self, context: Context) -> Done:
        first = next(iter(self.levels.values()))
        tests = {level: each.tested(context.within(level)) for level, each in self.levels.items()}
        if first.source.adjust == "together":
            tests = self._adjusted_together(tests)
        records = {level: each.record(tests[level], context) for level, each in self.levels.items()}
        tables = {level: each.frame(tests[level]) for level, each in self.levels.items()}
        table = pd.concat(tables, names=["level", None]).reset_index("level")
        record = self._joined(records).model_copy(update={"features": self._totals(records)})
        return Done(record, {first.table: csv_bytes(table)}, first.measured.digests)

    def _adjusted_together(self, tests: dict[str, FeatureTests]) -> dict[str, FeatureTests]:
        """One Benjamini–Hochberg adjustment over all the levels: for the joint test, and each effect."""
        joint = _pooled([(each.columns["p"], each.columns["q"]) for each in tests.values()])
        effects = {level: list(each.effects) for level, each in tests.items()}
        places = defaultdict(list)
        for level, each in self.levels.items():
            for place, effect in enumerate(each.effects):
                places[effect.name].append((level, place))
        for same in places.values():
            own = [effects[level][place] for level, place in same]
            for (level, place), estimates, q in zip(
                same, own, _pooled([(each.p, each.q) for each in own]), strict=True
            ):
                effects[level][place] = estimates._replace(q=q)
        return {
            level: replace(each, columns=each.columns | {"q": q, "q_within": each.columns["q"]}, effects=effects[level])
            for (level, each), q in zip(tests.items(), joint, strict=True)
        }

    def _joined(self, records: dict[str, Comparison]) -> Comparison:
        """The first level's account of the models, with the rows and the findings of all."""
        first = next(iter(records.values()))
        fields = {"rows": len(self.rows), "units": self.rows.unit_count, "account": list(self.rows.account)}
        fields |= {"df": first.df if all(each.df == first.df for each in records.values()) else None}
        rows, *others = first.checklist
        detail = "Within each level, both models are fitted to the same rows."
        fields |= {"checklist": [rows.model_copy(update={"detail": detail}), *others]}
        return first.model_copy(update=fields | {"findings": list(self._findings(records)), "balance": {}})

    def _findings(self, records: dict[str, Comparison]) -> Iterator[Finding]:
        for level, each in self.untested.items():
            yield Finding(code="not_estimable", severity="warning", message=f"{level} was not tested. {each.reason}")
        places = defaultdict(list)
        for level, record in records.items():
            for finding in record.findings:
                places[finding].append(level)
        for finding, levels in sorted(places.items(), key=lambda item: item[0].severity != "warning"):
            within = "" if len(levels) == len(records) else f"In {listing(levels)}: "
            yield finding.model_copy(update={"message": within + finding.message})

    def _totals(self, records: dict[str, Comparison]) -> Features:
        parts = [each.features for each in records.values() if each.features]
        source = next(iter(self.levels.values())).source
        effects: dict[str, FeatureEffect] = {}
        for name, each in (item for part in parts for item in part.effects.items()):
            up, down = (effects[name].up, effects[name].down) if name in effects else (0, 0)
            effects[name] = FeatureEffect(
                description=each.description, measure=each.measure, up=up + each.up, down=down + each.down
            )
        own = ("rows", "units", "df", "calibration", "calibration_reason", "features")
        levels = {level: Level(**{key: getattr(each, key) for key in own}) for level, each in records.items()}
        counts = ("total", "tested", "adjusted", "discoveries")
        return Features(
            **{key: sum(getattr(part, key) for part in parts) for key in counts},
            **{key: getattr(parts[0], key) for key in ("table", "file", "counts", "lengths")},
            statuses=dict(sum((Counter(part.statuses) for part in parts), Counter())),
            size_factors=parts[0].size_factors if len({part.size_factors for part in parts}) == 1 else None,
            effects=effects,
            histogram=np.sum([part.histogram for part in parts], axis=0).tolist(),
            by=source.by,
            adjust=source.adjust,
            levels={level: (levels | self.untested)[level] for level in self.order},
        )


def _pooled(parts: Sequence[tuple[Array, Array]]) -> list[Array]:
    """From each part's p and its own q, which is missing for a feature outside the family."""
    p, q = map(np.concatenate, zip(*parts, strict=True))
    family = ~np.isnan(q)
    q[family] = adjust(p[family], "bh")
    return np.split(q, np.cumsum([len(part[0]) for part in parts[:-1]]))


def prepare_features(loaded: LoadedPlan, dataset: Dataset, name: str) -> Prepared:
    source, spec = dataset.spec.features, loaded.plan.comparisons[name]
    assert source is not None
    if source.by is None:
        return features_of(loaded, dataset, name)
    with placed(f"comparisons.{name}.where" if spec.where else f"comparisons.{name}"):
        rows = analysis_set(dataset, [], [spec.where], complete=[source.by])
    with placed(f"{source_key(dataset.name)}.features.by"):
        groups = rows.groups(source.by)
    return _by_level(rows, groups, lambda part: features_of(loaded, replace(dataset, frame=part.frame), name))


def _by_level(
    rows: AnalysisSet, groups: dict[str, Array], prepare: Callable[[AnalysisSet], PreparedFeatures]
) -> Prepared:
    """A level that cannot be tested, as when a rare cell type is in one group only, does not stop the others.

    If none can, the level with the most samples gives the reason.
    """
    levels, untested = {}, {}
    for level, own in groups.items():
        part = rows.take(own)
        try:
            if isinstance((prepared := prepare(part)).method, Method):
                levels[level] = prepared
                continue
            reason = errors_in(prepared.stated([]).findings)[0].message
        except InputError as error:
            reason = error.problems[0].cause
        untested[level] = Level(rows=len(part), units=part.unit_count, reason=reason)
    if not levels:
        return prepare(rows.take(max(groups.values(), key=len)))
    used = [each.pair.larger.rows for each in levels.values()]
    kept = replace(rows, dataset=used[0].dataset, frame=pd.concat(each.frame for each in used))
    if len(kept) < len(rows):
        step = Tally(kept.unit, rows.dataset.grouped_by).step("Not tested, or missing a value", kept.frame)
        kept = replace(kept, account=(*rows.account, step))
    summed = rows.dataset.pseudobulk.samples if rows.dataset.pseudobulk and not rows.wheres else ()
    for level in dict.fromkeys(each.level for each in summed if each.level and each.level not in groups):
        untested[level] = Level(rows=0, units=0, reason="No sample has enough cells.")
    return PreparedLevels(kept, levels, untested, list(dict.fromkeys([*groups, *untested])))
