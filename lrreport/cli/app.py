"""The application to which the commands attach, and the arguments that they share."""

from pathlib import Path
from typing import Annotated

import typer

from lrreport import __version__

app = typer.Typer(
    help="Fit and compare likelihood models from an analysis plan, and report them.",
    epilog="Start with `lrreport example specimens` or `lrreport init DATA`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

REFUSED, MISMATCH = 3, 4

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="The plan, a YAML file.", show_default=False)]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder to write. Default: one beside the input.", show_default=False),
]
Blind = Annotated[bool, typer.Option("--blind", help="Replace the allocation with a made-up one.")]
Formats = Annotated[str, typer.Option("--format", help="Any of html, pdf and docx, with commas; or none.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use. Default: all.", show_default=False)]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to send the work to.", show_default=False)
]
Quarto = Annotated[Path | None, typer.Option(help="The Quarto program to render with.", show_default=False)]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lrreport {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass
