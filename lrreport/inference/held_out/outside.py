"""Outside data for validation, prepared as the comparison's own data are."""

from dataclasses import replace

import pandas as pd

from lrreport.data.analysis_set import AnalysisSet, analysis_set
from lrreport.data.dataset import Dataset
from lrreport.data.load import load_dataset
from lrreport.errors import wrong
from lrreport.inference.counted import obstacle_in_models
from lrreport.inference.units import with_implied_unit
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import columns_in, has_call
from lrreport.plan.usage import column_uses


def outside_rows(loaded: LoadedPlan, spec: schema.Comparison, fitted: Dataset) -> AnalysisSet:
    """The file needs only the columns that the two models, the filters, the key and the unit use."""
    assert spec.validation is not None
    bare = schema.Comparison.model_construct(models=spec.models, where=spec.where)
    data = loaded.plan.sources[spec.data].model_copy(update={**dict(spec.validation), "columns": {}, "derive": {}})
    alone: dict[str, dict] = {section: {} for section in ("datasets", *schema.SECTIONS)} | {"comparisons": {"": bare}}
    plan = loaded.plan.model_copy(update={"data": data, "allocation": None, **alone})
    needed = {use.column for use in column_uses(plan, "data")}
    for name, expression in reversed(fitted.spec.derive.items()):
        if name in needed:
            needed.update(columns_in(expression))
            if has_call({"scale"}, expression):
                raise wrong(
                    f"The derived column {name!r} uses scale(), which would mean something else in each file.",
                    "Write scale() in the models' formulas, which carry it to the outside data.",
                )
    parts = {
        "derive": {name: expression for name, expression in fitted.spec.derive.items() if name in needed},
        "columns": {name: _expected(fitted, name) for name in fitted.columns if name in needed},
    }
    plan = plan.model_copy(update={"data": data.model_copy(update=parts)})
    dataset = load_dataset(replace(loaded, plan=plan), "data")
    if dataset.digests[spec.validation.file] in fitted.digests.values():
        raise wrong("These are the data that the models are fitted to.", "Name other data, or use `cross_validation`.")
    dataset = replace(dataset, frame=_with_levels_of(fitted.frame, dataset.frame))
    models = [plan.models[name] for name in spec.models]
    dataset = with_implied_unit(dataset, models)
    return analysis_set(dataset, models, [spec.where], obstacle=obstacle_in_models(dataset, models))


def _expected(fitted: Dataset, name: str) -> schema.Column:
    """A column has the type that it had in the fitted data. What was only inferred there is no limit on its values."""
    column = fitted.columns[name]
    if name in fitted.spec.columns and (fitted.spec.columns[name].levels or column.type == "binary"):
        return column
    if column.type in ("factor", "id"):
        return column.model_copy(update={"levels": None})
    return column if name in fitted.spec.columns or column.type != "count" else schema.Column(type="number")


def _with_levels_of(fitted: pd.DataFrame, outside: pd.DataFrame) -> pd.DataFrame:
    """Each level gets the code that it has in the fitted data, and new ones follow."""
    recoded = {
        name: values.cat.set_categories(fitted[name].cat.categories.union(values.cat.categories, sort=False))
        for name in outside.columns
        if (values := outside[name]).dtype == "category" and fitted[name].dtype == "category"
    }
    return outside.assign(**recoded)
