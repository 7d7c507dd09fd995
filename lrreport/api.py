"""lrreport from Python."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lrreport.parallel import Workers
from lrreport.pipeline import Output, check_plan, formats_named, run_plan
from lrreport.plan import schema
from lrreport.plan.load import load_plan
from lrreport.results import Results
from lrreport.results.comparison import Comparison

PlanSource = str | Path | Mapping[str, Any]


def run(
    plan: PlanSource,
    data: pd.DataFrame | None = None,
    out: str | Path | None = None,
    *,
    formats: str | Sequence[str] = ("html", "pdf"),
    jobs: int | None = None,
    quarto: str | Path | None = None,
) -> Results:
    """Run a plan, given as a file or a mapping. `data` takes the place of its main data file.

    Nothing is written unless `out` names a folder. Bad input raises `InputError`. A refused comparison is a result,
    with the verdict "refused" and no p-value.
    """
    output = None
    if out is not None:
        output = Output(Path(out), formats_named(formats), Path(quarto) if quarto else None, _say)
    return run_plan(load_plan(plan), data, Workers(jobs), output)


def check(plan: PlanSource, data: pd.DataFrame | None = None) -> Results:
    """Validate a plan and its data, and say what each comparison tests. Nothing is fitted."""
    return check_plan(load_plan(plan), data)


def compare(
    reduced: str | Mapping[str, Any],
    full: str | Mapping[str, Any],
    data: pd.DataFrame | str | Path,
    family: str = "gaussian",
    **keys: Any,
) -> Comparison:
    """Compare two models, each a formula or a mapping of a model's keys.

    Any other key of a plan's `data`, of a model, of a comparison or of `settings` may be given by name, as in
    `compare("y ~ x", "y ~ x + arm", frame, family="binomial", unit="patient", link="probit", seed=2)`.
    """

    def taken(section: type[schema.Section]) -> dict[str, Any]:
        return {key: keys.pop(key) for key in list(keys) if key in section.model_fields}

    options = {key: keys.pop(key) for key in ("out", "formats", "jobs", "quarto") if key in keys}
    frame, source = (data, {}) if isinstance(data, pd.DataFrame) else (None, {"file": str(data)})
    shared = {"family": family, **taken(schema.ModelKeys)}
    models = {"reduced": reduced, "full": full}
    plan = {
        "lrreport": 1,
        "data": source | taken(schema.Data),
        "models": {name: shared | ({"formula": m} if isinstance(m, str) else dict(m)) for name, m in models.items()},
        "settings": taken(schema.Settings),
        "comparisons": {"main": {"models": list(models), **keys}},
    }
    return run(plan, frame, **options).comparisons["main"]


def _say(message: str) -> None:
    print(message, file=sys.stderr)
