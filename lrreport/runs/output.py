"""Writing a folder of output: its files, its documents and its manifest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lrreport.errors import LrreportError, suggestion, wrong
from lrreport.results import Results
from lrreport.runs import folder as folders
from lrreport.runs.files import write_files
from lrreport.runs.manifest import MANIFEST, RESULTS, Kind, Manifest, placed_in, record_bytes, write_manifest

FORMATS = ("html", "pdf", "docx")
UNRENDERED = "unrendered"

Render = Callable[[Path], Iterable[str]]
"""Writes documents into a folder, and returns warnings."""


@dataclass(frozen=True)
class Output:
    folder: Path
    formats: tuple[str, ...]
    quarto: Path | None = None
    say: Callable[[str], None] = lambda _: None
    with_data: bool = False

    @contextmanager
    def staged(self, kind: Kind, stem: str, names: Iterable[str]) -> Iterator[Path]:
        """Enter it before the work, so that a long analysis is not lost to a place that cannot be written."""
        documents = [f"{stem}.{suffix}" for suffix in ("qmd", *self.formats)] if self.formats else []
        folders.check_free(self.folder, kind, [*names, MANIFEST, *documents, *["_quarto.yml"] * bool(documents)])
        with folders.staging(self.folder) as stage:
            yield stage

    def publish(self, stage: Path, files: Mapping[str, bytes], manifest: Manifest, render: Render) -> str:
        """Returns the manifest's seal. If rendering fails the numbers are kept, and so are earlier documents."""
        write_files(stage, files)
        failure = self._rendered(stage, render) if self.formats else None
        aside = self.folder / UNRENDERED
        if failure and any(
            name.rpartition(".")[2] in FORMATS and "/" not in name for name in folders.listed(self.folder)
        ):
            write_manifest(placed_in(manifest, aside), stage)
            with folders.staging(aside):
                folders.publish(stage, aside, self.say)
            raise LrreportError(f"{failure}\nThe earlier output is untouched. The new numbers are in {aside}.")
        seal = write_manifest(placed_in(manifest, self.folder), stage)
        folders.publish(stage, self.folder, self.say)
        folders.keep_edits(aside, self.folder, self.say)
        folders.remove(self.folder, [f"{UNRENDERED}/{name}" for name in folders.listed(aside)])
        if failure:
            raise LrreportError(f"{failure}\nThe numbers are written all the same, in {self.folder}.")
        return seal

    def written(self, stem: str, otherwise: str) -> list[str]:
        """A line for each document or, without any, for the file of numbers."""
        return [f"Wrote {self.folder / name}" for name in [f"{stem}.{each}" for each in self.formats] or [otherwise]]

    def _rendered(self, stage: Path, render: Render) -> LrreportError | None:
        from lrreport.report.toolchain import RenderError

        try:
            for warning in render(stage):
                self.say(warning)
        except RenderError as error:
            return error
        return None


def results_files(results: Results, *, with_table: bool) -> dict[str, bytes]:
    files = {RESULTS: record_bytes(results)}
    if with_table:
        from lrreport.runs.long_table import LONG_TABLE, long_table

        files[LONG_TABLE] = long_table(results.model_dump(mode="json"))
    return files


def formats_named(names: str | Sequence[str]) -> tuple[str, ...]:
    wanted = [name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)]
    if wanted != ["none"] and (unknown := [name for name in wanted if name not in FORMATS]):
        remedy = "`none` stands alone." if unknown[0] == "none" else suggestion(unknown[0], [*FORMATS, "none"])
        raise wrong(f"{unknown[0]!r} is not a format here.", remedy, "--format")
    return tuple(name for name in FORMATS if name in wanted)
