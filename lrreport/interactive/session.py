"""What a run leaves in memory, so that its results can predict and write their plan. None of it is stored."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from lrreport.audit.traces import leave_marks
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.dataset import Dataset
from lrreport.data.table import with_named_index
from lrreport.errors import wrong
from lrreport.inference.analysis import prepare
from lrreport.inference.context import Context
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import Variance
from lrreport.parallel import Workers, one_thread
from lrreport.plan.document import write_document
from lrreport.plan.load import LoadedPlan, load_plan
from lrreport.plan.schema import Column
from lrreport.results import Results
from lrreport.runs.files import create_files
from lrreport.runs.inputs import Inputs
from lrreport.stored import sha256


@dataclass(frozen=True, eq=False)
class Session:
    stated: LoadedPlan
    loaded: LoadedPlan  # as it was run: under a lock's defaults, or on simulated data
    inputs: Inputs
    datasets: Mapping[str, Dataset]
    files: Mapping[str, bytes]
    digests: Mapping[str, str]
    _estimators: dict[str, dict[str, tuple[Estimator, Variance]]] = field(default_factory=dict)

    def estimator(self, results: Results, key: str, model: str) -> tuple[Estimator, Variance]:
        """Fits are not kept, since a plan may have thousands. They are made again, by the same steps and seeds."""
        if key not in self._estimators:
            section, _, name = key.partition(".")
            context = Context(self.loaded.plan.settings, Workers(1)).within(section, name).without_diagnostics()
            prepared: Any = prepare(self.loaded, self.datasets, key)
            with one_thread():
                self._estimators[key] = prepared.estimators(getattr(results, section)[name], context)
        return self._estimators[key][model]

    def index_of(self, rows: AnalysisSet) -> pd.Index:
        """The rows' labels in the DataFrame that was given, or their places in the file, from 0."""
        places, frame = rows.frame.index - 1, self.inputs.frame
        return frame.index[places] if frame is not None and rows.dataset.name == "data" else places

    def write_plan(self, path: Path, data: str | None, *, save_data: bool) -> None:
        plan, folder = self._declared(), path.absolute().parent
        for part in _with_files(plan):
            part["file"] = Path(os.path.relpath(self.loaded.folder / part["file"], folder)).as_posix()
        if self.inputs.frame is not None or data:
            plan["data"] = ({"file": data} if data else {}) | {
                key: value for key, value in plan["data"].items() if key not in ("file", "sheet", "encoding")
            }
        saved = {str(data): self._saved(data)} if save_data else {}
        files = {path.name: write_document(plan, compact=True), **saved}
        create_files(path.parent, files, "Choose another name, or delete it.", "path")
        load_plan(path)
        if self.inputs.mode == "real":
            # Under a name of their own, the marks bear on a lock of these data and on no lock of new ones.
            seen = [*self.digests.values(), *map(sha256, saved.values())]
            if self.inputs.frame is not None and data and (folder / data).is_file():
                seen.append(sha256(folder / data))
            leave_marks(path.with_stem(f"{path.stem}, as explored"), seen)

    def _saved(self, name: str | None) -> bytes:
        """The columns that the plan reads. Parquet keeps their types, labels and every digit."""
        if self.inputs.frame is None or not name or not name.endswith(".parquet"):
            remedy = 'Give `data="NAME.parquet"`, for results that came from a DataFrame.'
            raise wrong("There is nothing to save, or no Parquet file to save it in.", remedy, "save_data")
        frame, spec = with_named_index(self.inputs.frame), self.loaded.plan.data
        read = {*self.datasets["data"].columns, *spec.columns, *(each for join in spec.join for each in join.on)}
        return frame[[each for each in frame if str(each).strip() in read]].to_parquet(index=False)

    def _declared(self) -> dict[str, Any]:
        """The plan as it was stated, with the type and levels that each column was found to have, as a lock needs."""
        plan = self.stated.plan.model_dump(mode="json", by_alias=True, exclude_unset=True)
        for name, dataset in self.datasets.items():
            data = plan["data"] if name == "data" else plan["datasets"][name]
            found = {column: _stated(each) for column, each in dataset.columns.items()}
            data["columns"] = data.get("columns", {}) | found
        return {key: value for key, value in plan.items() if value != {}}


def _stated(column: Column) -> dict[str, Any]:
    stated = column.model_dump(mode="json", exclude_defaults=True)
    return {"type": "binary"} if stated == {"type": "binary", "levels": ["0", "1"], "event": "1"} else stated


def _with_files(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict) and isinstance(part.get("file"), str):
        yield part
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _with_files(each)
