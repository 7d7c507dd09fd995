"""Where the data of a run come from: the plan's files, a DataFrame, a simulation, or real data blinded."""

import hashlib
import json
import shutil
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pandas as pd
from pydantic import BaseModel

from lrreport.data.dataset import Dataset
from lrreport.data.load import load_datasets
from lrreport.data.matrix import MATRIX_NAME
from lrreport.data.sources import FRAME_NAME, named_rows
from lrreport.errors import wrong
from lrreport.plan.load import LoadedPlan
from lrreport.plan.schema import Plan
from lrreport.results.record import Mode
from lrreport.stored import members, sha256


@dataclass(frozen=True, eq=False)
class Inputs:
    frame: pd.DataFrame | None = None  # takes the place of the main file
    mode: Mode = "real"
    places: Mapping[str | None, Path] = field(default_factory=dict)  # of moved files, by their name in the plan
    look: int | None = None  # the interim look, counted from 1, whose data these are
    information: tuple[float, ...] = ()  # the fraction that it reached, or that each look up to it did
    matrix: Any = None  # a DataFrame or an AnnData, which takes the place of the main data's file of features

    @cached_property
    def _readable(self) -> dict[str | None, Path]:
        """A name's endings tell the format, so a file that has lost them is read from a private copy that has them."""
        places = dict(self.places)
        for name, path in self.places.items():
            if name and path.is_file() and _endings(name) != _endings(path.name):
                weakref.finalize(self, shutil.rmtree, scratch := mkdtemp(prefix="lrreport-"), ignore_errors=True)
                places[name] = Path(shutil.copyfile(path, Path(scratch, Path(name).name)))
        return places

    def load(self, loaded: LoadedPlan) -> tuple[LoadedPlan, dict[str, Dataset]]:
        """The plan as it reads these data, and its data sets."""
        if self.matrix is not None:
            loaded = replace(loaded, matrix=self.matrix)
        if self.places:
            loaded = replace(loaded, plan=_relocated(loaded.plan, self._readable))
        if self.mode == "synthetic":
            from lrreport.simulation.synthetic import synthetic_datasets

            return synthetic_datasets(loaded)
        if self.mode == "blinded":
            from lrreport.simulation.blinding import blinded_datasets
            from lrreport.simulation.synthetic import without_validation

            return without_validation(loaded), blinded_datasets(loaded, self.frame)
        return loaded, load_datasets(loaded, self.frame)

    def supplied(self, plan: Plan) -> dict[str, Any]:
        """What is in memory, by the name of the file that each replaces. An AnnData brings its own table."""
        if self.matrix is None:
            return {} if self.frame is None else {main_name(plan): self.frame}
        if plan.data.features is None:
            raise wrong("A matrix is given, but the plan has no `features`.", "Add `features: {}`.", "data")
        table = self.frame if self.frame is not None or plan.data.file else getattr(self.matrix, "obs", None)
        return {**({} if table is None else {main_name(plan): table}), matrix_name(plan): self.matrix}

    def frame_digests(self, plan: Plan) -> dict[str, str]:
        """Those of what is `supplied`."""
        found = {}
        for name, each in self.supplied(plan).items() if self.mode == "real" else ():
            features = plan.data.features
            if features and each is self.matrix:
                found[name] = matrix_digest(each, features.layer)
            else:  # the index may name the samples
                found[name] = frame_digest(named_rows(each) if features and not features.sample else each)
        return found

    def digests(self, loaded: LoadedPlan) -> dict[str, str]:
        """The SHA-256 of each of the plan's files that is there. Other than real data have none."""
        paths = {name: loaded.folder / name for name in data_files(loaded.plan)} if self.mode == "real" else {}
        return {name: sha256(path) for name, path in paths.items() if members(path)} | self.frame_digests(loaded.plan)


def _endings(name: str) -> list[str]:
    endings = Path(name.lower()).suffixes
    return endings[-2:] if endings[-1:] == [".gz"] else endings[-1:]


def main_name(plan: Plan) -> str:
    return plan.data.file or FRAME_NAME


def matrix_name(plan: Plan) -> str:
    return (plan.data.features and plan.data.features.file) or MATRIX_NAME


def matrix_digest(matrix: Any, layer: str | None) -> str:
    """The SHA-256 of a DataFrame with its index, or of an AnnData's names and the entries of one layer."""
    if isinstance(matrix, pd.DataFrame):
        return frame_digest(named_rows(matrix))
    from lrreport.data.cells import open_cells

    with open_cells(matrix, layer) as cells:
        digest = hashlib.sha256(json.dumps([cells.barcodes.tolist(), cells.features]).encode())
        for block in cells.blocks():
            for part, kind in zip(block, ("<i4", "<i4", "<f8"), strict=True):
                digest.update(part.astype(kind, copy=False).tobytes())
    return digest.hexdigest()


def frame_digest(frame: pd.DataFrame) -> str:
    """The SHA-256 of the columns as CSV, in the order of their names."""
    from lrreport.data.table import table_of_frame
    from lrreport.spreadsheet import csv_bytes

    table = table_of_frame(frame, table_of_frame(frame.iloc[:0], ()).names)
    named = sorted(zip(table.names, table.columns, strict=True), key=lambda pair: pair[0])
    return sha256(
        b"".join(csv_bytes(pd.DataFrame({name: pd.arrays.ArrowExtensionArray(cells.values)})) for name, cells in named)
    )


def data_files(part: Any) -> list[str]:
    """The name of every file in a plan, or in any part of one."""
    return list(dict.fromkeys(_files(part)))


def _files(part: Any) -> Iterator[str]:
    if isinstance(part, BaseModel):
        yield from filter(None, [getattr(part, "file", None)])
        part = vars(part)
    if isinstance(part, dict | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _files(each)


def _relocated(part: Any, places: Mapping[str | None, Path]) -> Any:
    if isinstance(part, dict):
        return {key: _relocated(each, places) for key, each in part.items()}
    if isinstance(part, tuple):
        return tuple(_relocated(each, places) for each in part)
    if not isinstance(part, BaseModel):
        return part
    changes = {key: moved for key, each in vars(part).items() if (moved := _relocated(each, places)) != each}
    if "file" in vars(part) and vars(part)["file"] in places:
        changes["file"] = str(places[vars(part)["file"]].absolute())
    return part.model_copy(update=changes) if changes else part
