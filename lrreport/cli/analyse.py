"""`run` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from lrreport.cli.app import Formats, Jobs, PlanFile, Quarto, app
from lrreport.cli.terminal import complain, progress_bars, show

REFUSED = 3


@app.command()
def run(
    plan: PlanFile,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder to write. Default: NAME-report, beside the plan.", show_default=False),
    ] = None,
    formats: Formats = "html,pdf",
    jobs: Jobs = None,
    quarto: Quarto = None,
) -> None:
    """Check the data, fit and compare the models, and write the report."""
    from lrreport.cli.summary import summary
    from lrreport.parallel import Workers
    from lrreport.pipeline import Output, formats_named, run_plan
    from lrreport.plan.load import load_plan

    output = Output(out or plan.with_name(f"{plan.stem}-report"), formats_named(formats), quarto, complain)
    with progress_bars() as progress:
        results = run_plan(load_plan(plan), None, Workers(jobs, progress), output)
    written = [f"report.{name}" for name in output.formats] or ["results.json"]
    show(*summary(results), *(f"Wrote {output.folder / name}" for name in written))
    raise typer.Exit(REFUSED if results.refused else 0)


@app.command()
def check(
    plan: PlanFile, as_json: Annotated[bool, typer.Option("--json", help="Print the outline as JSON.")] = False
) -> None:
    """Validate a plan and its data, and say what each comparison tests."""
    from lrreport.cli.summary import summary
    from lrreport.pipeline import check_plan
    from lrreport.plan.load import load_plan

    results = check_plan(load_plan(plan))
    if as_json:
        print(results.model_dump_json(indent=1, ensure_ascii=True))
    else:
        show("The plan and its data are valid.", *summary(results, fitted=False))
    raise typer.Exit(REFUSED if results.refused else 0)
