"""`init` and `example`: the ways to a first plan."""

from pathlib import Path
from typing import Annotated

import typer

from lrreport.cli.app import app
from lrreport.cli.terminal import show
from lrreport.errors import suggestion, wrong


@app.command()
def init(
    data: Annotated[Path, typer.Argument(help="A data file.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The plan to write.")] = Path("plan.yaml"),
    sheet: Annotated[
        str | None, typer.Option(help="A workbook's sheet. Default: the first.", show_default=False)
    ] = None,
) -> None:
    """Write a starter plan with the columns of a data file."""
    from lrreport.data.starter import starter_plan
    from lrreport.runs.files import create_files

    plan = starter_plan(data, out.absolute().parent, sheet)
    create_files(out.parent, {out.name: plan.encode()}, "Name another with --out.")
    show(f"Wrote {out}. Edit its models, then: lrreport run {out}")


@app.command()
def example(
    name: Annotated[str | None, typer.Argument(help="Leave out to list them.", show_default=False)] = None,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: its name.", show_default=False)
    ] = None,
) -> None:
    """List the shipped examples, or copy one into a folder."""
    from importlib.resources import files

    from lrreport.plan.document import read_document
    from lrreport.runs.files import create_files

    shipped = {each.name: each for each in files("lrreport.examples").iterdir() if each.joinpath("plan.yaml").is_file()}
    if name is None:
        for each in sorted(shipped):
            show(f"{each:12} {read_document(shipped[each].joinpath('plan.yaml').read_bytes(), each).value['title']}")
        return
    if name not in shipped:
        raise wrong(f"There is no example {name!r}.", suggestion(name, shipped))
    folder = folder or Path(name)
    contents = {file.name: file.read_bytes() for file in shipped[name].iterdir() if file.is_file()}
    for part in filter(lambda part: shipped[name].joinpath(part).is_dir(), ("matrix", "interim")):
        contents |= {f"{part}/{file.name}": file.read_bytes() for file in shipped[name].joinpath(part).iterdir()}
    create_files(folder, contents, "Choose another folder.")
    show(f"Copied {name} into {folder}. Next: lrreport run {folder / 'plan.yaml'}")
