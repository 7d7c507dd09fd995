"""The plans behind `fit` and `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from lrreport import limits
from lrreport.data.load import load_dataset
from lrreport.errors import Problems, suggestion, wrong
from lrreport.interactive.tables import frame_and_matrix
from lrreport.interactive.typed import OF_A_RUN, OF_THE_PLAN, OWN_TO_A_MODEL
from lrreport.plan import schema
from lrreport.plan.load import load_plan
from lrreport.plan.synonyms import SYNONYMS
from lrreport.plan.syntax import Name

_NO_KEYWORDS = ("model", "models", *OWN_TO_A_MODEL)


@dataclass(frozen=True)
class Call:
    plan: dict[str, Any]
    frame: pd.DataFrame | None
    options: dict[str, Any]  # of the run
    analysis: dict[str, Any]  # the keys that are left for it


def is_model(given: object) -> bool:
    """Among positional arguments, a model and not the data or the family."""
    is_formula = isinstance(given, str) and "~" in given.removeprefix("~") and not Path(given[:200]).is_file()
    return is_formula or isinstance(given, Mapping) or _is_statsmodels(given)


def _is_statsmodels(given: object) -> bool:
    return type(given).__module__.startswith("statsmodels.")


def call_of(
    models: Mapping[str, Any],
    data: Any,
    family: str | None,
    matrix: Any,
    keys: Mapping[str, Any],
    analysis: type[schema.Analysis],
) -> Call:
    """Each keyword goes to the first section of a plan that has it."""
    keys = dict(keys)
    if any(map(_is_statsmodels, models.values())):
        from lrreport.interactive.carried import carry

        if data is not None or family or matrix is not None:
            raise wrong("Fitted models bring their own data and family.", "Leave those out.", "data")
        carried = carry(models)
        columns = carried.keys.get("columns", {}) | dict(keys.get("columns", {}))
        models, data, keys = carried.models, carried.frame, carried.keys | keys | {"columns": columns}
    elif data is None and matrix is None:
        raise wrong("There are no data.", "Give a DataFrame, or the path of a file.", "data")
    _check_keywords(keys, analysis)

    def taken(names: Any) -> dict[str, Any]:
        return {key: keys.pop(key) for key in list(keys) if key in names}

    source = {"file": str(data)} if isinstance(data, str | Path) else {}
    frame, matrix = frame_and_matrix(None if source else data, matrix)
    if matrix is not None and not family and not all(isinstance(each, Mapping) for each in models.values()):
        raise wrong("A matrix has no default family.", 'For counts, give `family="negative_binomial"`.', "family")
    options = taken(OF_A_RUN) | {"matrix": matrix}
    shared = {"family": family or "gaussian", **taken(schema.Model.model_fields)}
    plan = {
        "lrreport": 1,
        **taken(OF_THE_PLAN),
        "data": source | ({} if matrix is None else {"features": {}}) | taken(schema.Data.model_fields),
        "models": {
            name: shared | (dict(each) if isinstance(each, Mapping) else {"formula": each})
            for name, each in models.items()
        },
        "settings": taken(schema.Settings.model_fields),
    }
    return Call(plan, frame, options, keys)


def _check_keywords(keys: Mapping[str, Any], analysis: type[schema.Analysis]) -> None:
    sections = (analysis, schema.Model, schema.Data, schema.Settings)
    known = [
        *(key for each in sections for key in each.model_fields if key not in _NO_KEYWORDS),
        *OF_THE_PLAN,
        *OF_A_RUN,
    ]
    problems = Problems()
    for key in (key for key in keys if key not in known):
        if key == "weights":
            remedy = "Say which kind they are: `frequency`, `precision` or `sampling_weights`."
        elif key == "restrict":
            remedy = 'Give it to one model of a comparison, as {"formula": ..., "restrict": ...}.'
        elif key in ("offset", "exposure"):
            remedy = "Write it in the formula, as `+ offset(log(time))`."
        else:
            remedy = suggestion(key, ["data", "family", *known], SYNONYMS)
        problems.add(key, "There is no such keyword.", remedy)
    problems.raise_any()


def names_of(count: int, names: Sequence[str] | None) -> list[str]:
    if count > limits.COMPARED_MODELS:
        raise wrong(f"The limit is {limits.COMPARED_MODELS} models.", "Use a plan's `candidates` or `searches`.")
    if names is None:
        return ["reduced", "full"] if count == 2 else [f"m{number}" for number in range(1, count + 1)]
    if isinstance(names, str) or len({*names}) != count or len(names) != count:
        raise wrong(f"There are {count} models.", "Give each a name of its own.", "names")
    return list(names)


def in_turn(call: Call) -> Call:
    """Each model against the one before it, all on the same rows, and all ranked by AIC where they have one."""
    names = list(call.plan["models"])
    comparisons = {f"{first} vs {second}": {"models": [first, second]} for first, second in pairwise(names)}
    loaded = load_plan(call.plan | {"comparisons": comparisons})
    frame = load_dataset(replace(loaded, matrix=call.options["matrix"]), "data", call.frame).frame
    models = loaded.plan.models.values()
    partly = (name for model in models for name in model.columns if not all(name in each.columns for each in models))
    lacking = [
        f"{Name(name)} is not missing" for name in dict.fromkeys(partly) if name in frame and frame[name].hasnans
    ]
    where = {"where": " and ".join(lacking)} if lacking else {}
    sections = {"comparisons": {name: each | call.analysis | where for name, each in comparisons.items()}}
    if not loaded.plan.data.features and not any(each.traits.is_quasi or each.sampling_weights for each in models):
        sections["candidates"] = {"all": {"models": names} | where}
    return replace(call, plan=call.plan | sections)
