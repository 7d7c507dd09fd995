"""`verify`, `submission`, `extract` and `qualify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lrreport.cli.app import MISMATCH, Formats, Jobs, Out, Quarto, app
from lrreport.cli.terminal import complain, progress_bars, show

if TYPE_CHECKING:
    from lrreport.verification.verdict import Verification

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.", show_default=False)]
DataFiles = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A data file of the run, or their folder. May be repeated.", show_default=False),
]


def _verified(folder: Path, data: list[Path] | None, jobs: int | None, digest: str | None = None) -> "Verification":
    from lrreport.parallel import Workers
    from lrreport.verification.verify import verify_folder

    with progress_bars() as progress:
        return verify_folder(folder, data or [], None, digest, Workers(jobs, progress))


def _exit(found: "Verification") -> typer.Exit:
    return typer.Exit({"verified": 0, "cannot be checked": 1}.get(found.verdict, MISMATCH))


@app.command()
def verify(
    folder: RunFolder,
    data: DataFiles = None,
    digest: Annotated[
        str | None, typer.Option(help="The run's digest, as it was kept elsewhere.", show_default=False)
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Check the hashes of a run, and recompute its numbers."""
    found = _verified(folder, data, jobs, digest)
    show(*found.lines())
    raise _exit(found)


@app.command()
def submission(
    folder: RunFolder,
    out: Out = None,
    data: DataFiles = None,
    include_data: Annotated[bool, typer.Option("--include-data", help="Copy the data files into it.")] = False,
    jobs: Jobs = None,
    quarto: Quarto = None,
) -> None:
    """Verify a run, and write its submission folder."""
    from lrreport.runs.output import Output
    from lrreport.submission.folder import write_submission

    found = _verified(folder, data, jobs)
    if found.verdict != "verified":
        show(*found.lines(), "Only a verified run can be submitted.")
        raise _exit(found)
    place = out or folder.resolve().with_name(f"{folder.resolve().name.removesuffix('-report')}-submission")
    show(*write_submission(folder, found, Output(place, ("pdf",), quarto, complain, include_data)))


@app.command()
def extract(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a submission.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.", show_default=False)],
    data: DataFiles = None,
    jobs: Jobs = None,
) -> None:
    """Write a submission's data as plain tables, for its cross-check in R."""
    from lrreport.submission.folder import write_extracts

    show(*write_extracts(folder, _verified(folder, data, jobs), out))


@app.command()
def qualify(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("lrreport-qualification"),
    formats: Formats = "none",
    quarto: Quarto = None,
) -> None:
    """Check this installation against reference values from R."""
    from lrreport.documents import run_qualification
    from lrreport.runs.output import Output, formats_named

    output = Output(out, formats_named(formats), quarto, complain)
    record = run_qualification(output)
    unmet = [check for check in record.checks if check.verdict != "passed"]
    show(*(f"{each.verdict.upper()}: {each.case}, {each.quantity}. {each.note or ''}".rstrip() for each in unmet))
    show(f"{record.tally}.", *output.written("qualification", "qualification.csv"))
    raise typer.Exit(int(any(check.verdict == "failed" for check in unmet)))
