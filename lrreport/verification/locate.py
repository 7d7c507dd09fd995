"""Finding the data of a stored run again, by their names and their hashes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lrreport.data.matrix import MATRIX_NAME
from lrreport.data.sources import FRAME_NAME
from lrreport.plan.load import LoadedPlan
from lrreport.runs.files import digests_of, has_digest
from lrreport.runs.inputs import Inputs, data_files, main_name
from lrreport.runs.manifest import (
    Manifest,
)
from lrreport.stored import members
from lrreport.verification.verdict import Verification


def plan_folder(folder: Path, manifest: Manifest) -> Path:
    """What the plan's files were relative to, if the folder has not moved away from it."""
    return folder / (manifest.plan_folder or "")


@dataclass(frozen=True, eq=False)
class Given:
    paths: Sequence[Path]
    frame: pd.DataFrame | None
    matrix: object = None

    @property
    def files(self) -> list[Path]:
        return [path for path in self.paths if members(path)]

    def candidates(self, name: str, folder: Path, manifest: Manifest) -> list[Path]:
        """The files that go by a name of the plan: among those given, in the folder, where the plan was, and here."""
        given = [path if path.is_dir() else path.parent for path in self.paths]
        places = [place / each for place in given for each in (name, Path(name).name)]
        places += [folder / manifest.data_copies[name]] if name in manifest.data_copies else []
        if not any(path.is_dir() and not members(path) for path in self.paths):
            places += [place / name for place in (plan_folder(folder, manifest), folder.resolve().parent, folder)]
            places += [Path(name)] * has_digest(Path(name), manifest.data_sha256.get(name, ""))
        return [place for place in places if members(place)]


def find_inputs(
    folder: Path, manifest: Manifest, loaded: LoadedPlan, given: Given, found: Verification
) -> Inputs | None:
    """The run's data, or None where they cannot be had."""
    if manifest.mode == "synthetic":
        return Inputs(mode="synthetic")
    plan, main, is_real = loaded.plan, main_name(loaded.plan), manifest.mode == "real"
    names = list(manifest.data_sha256 if is_real else dict.fromkeys([main, *data_files(plan.sources)]))
    spare = given.files
    hashes = {path: set(digests_of(path)) for path in spare}
    complaints = len(found.altered) + len(found.unchecked)
    inputs = Inputs(given.frame, manifest.mode, found.data, matrix=given.matrix)
    supplied, digests = inputs.supplied(plan), inputs.frame_digests(plan)
    if not plan.data.file and plan.data.table_file and not is_real and not manifest.from_frame:
        names.remove(main)  # the matrix has its own table
    for name in sorted(names, key=lambda name: name == main):
        expected, places = manifest.data_sha256.get(name), given.candidates(name, folder, manifest)
        if name in supplied:
            was_supplied = name in (FRAME_NAME, MATRIX_NAME) or (name == main and manifest.from_frame)
            if was_supplied and is_real and digests[name] != expected:
                found.altered.append(f"{FRAME_NAME if name == main else name} is not the one that was analysed")
            continue
        if name == main and manifest.from_frame:
            expected, places = None, []
            found.notes.append("The run read a DataFrame, which a file's hash cannot be compared with.")
        same = (path for path in (*given.files, *places) if expected in (hashes.get(path) or digests_of(path)))
        place = next(same, None) if expected else next(iter([*spare[:1] * (name == main), *places]), None)
        spare = [path for path in spare if not (place and path.samefile(place))]
        if place:
            found.data[plan.data.file if name == main else name] = place
        elif places:
            found.altered.append(f"the data in {places[0]} are not those that were analysed as {name}")
            spare = [path for path in spare if not path.samefile(places[0])]
        elif not (spare and name == main):
            found.unchecked.append(f"the numbers need the data in {name}. Give them with --data.")
    found.altered += [f"the data in {path} are not those that were analysed" for path in spare]
    if len(found.altered) + len(found.unchecked) > complaints:
        return None
    return inputs
