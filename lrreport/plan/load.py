"""From a file or a mapping to a checked plan."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lrreport import limits
from lrreport.errors import InputError, Problem, Problems, listing, wrong
from lrreport.plan.checks import nearest_entry, plan_problems
from lrreport.plan.document import read_document, write_document
from lrreport.plan.fields import listed
from lrreport.plan.messages import explained
from lrreport.plan.schema import SECTIONS, Data, Model, Plan, Settings, Simulate, Summary, models_named

_NAMED_SECTIONS = ("datasets", "models", *SECTIONS)
_FIXED_KEYS = {*Data.model_fields, *Simulate.model_fields, *Settings.model_fields}
_BARE_PLAN: dict[str, Any] = {"lrreport": 1, "data": {}, "models": {}}


@dataclass(frozen=True)
class LoadedPlan:
    plan: Plan
    folder: Path  # data files are relative to it
    path: Path | None
    content: bytes  # the file's bytes; for a mapping, YAML that loads to the same plan
    lines: Mapping[str, int] = field(default_factory=dict, repr=False)  # of each dotted key in the file
    matrix: Any = field(default=None, repr=False)  # a DataFrame or an AnnData in place of `data.features.file`

    def located(self, error: InputError) -> InputError:
        """The error, with the plan's file and line before each place that is a key of the plan."""
        return _located(error, self.path, self.lines)


def load_plan(source: Path | str | Mapping[str, Any]) -> LoadedPlan:
    if isinstance(source, Mapping):
        plan = _checked(source, Problems())
        content = write_document(plan.model_dump(mode="json", by_alias=True, exclude_unset=True))
        return LoadedPlan(plan, Path.cwd(), None, content)
    path = Path(source)
    content = _content(path)
    document = read_document(content, str(path))
    if not isinstance(document.value, dict):
        remedy = "A plan is YAML that starts with `lrreport: 1`. `lrreport init DATA` writes one."
        raise wrong("This is not a plan.", remedy, str(path))
    problems = Problems()
    problems.found += document.problems
    try:
        plan = _checked(document.value, problems)
    except InputError as error:
        raise _located(error, path, document.lines) from None
    return LoadedPlan(plan, path.absolute().parent, path, content, document.lines)


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limits.PLAN_BYTES + 1)
    except OSError as error:
        raise wrong(f"The plan cannot be read: {error.strerror}.", "Give the path of a plan file.", str(path)) from None
    if len(content) > limits.PLAN_BYTES:
        cause = f"This is larger than the limit of {limits.PLAN_BYTES:,} bytes for a plan."
        raise wrong(cause, "Give a plan, not its data, or split the plan.", str(path))
    return content


def _located(error: InputError, path: Path | None, lines: Mapping[str, int]) -> InputError:
    def located(problem: Problem) -> Problem:
        key = problem.place
        while key and key not in lines:
            key = key.rpartition(".")[0]
        section, _, rest = problem.place.partition(".")
        is_unstated = section in Plan.model_fields and (not rest or rest in _FIXED_KEYS)
        if path is None or not ("." in key or key == problem.place or is_unstated):
            return problem  # a file, even one named data.csv
        return replace(problem, place=f"{path}{f', line {lines[key]}' if key else ''}, {problem.place}")

    return InputError(*map(located, error.problems))


def _checked(source: Mapping[str, Any], problems: Problems) -> Plan:
    """The plan, or every problem in it: entries that cannot be read are set aside while the others are checked."""
    raw = {key: value for key, value in source.items() if value is not None or key not in _NAMED_SECTIONS}
    unread: set[str] = set()
    inherited: set[str] = set()
    if isinstance(models := raw.get("models"), Mapping):
        raw["models"], inherited = _with_parents(models, problems)
        unread = {f"models.{name}" for name in models if name not in raw["models"]}
    try:
        plan = Plan.model_validate(raw)
    except ValidationError as error:
        details = error.errors(include_url=False)
        problems.found += [problem for problem in map(explained, details) if problem.place not in inherited]
        for section, *within in (detail["loc"] for detail in details):
            entries = raw.get(section := str(section))
            if section in _NAMED_SECTIONS and within and isinstance(entries, Mapping):
                unread.add(f"{section}.{within[0]}")
            else:
                unread.add(section)
        plan = _readable_part(raw, unread, problems)
    problems.found += plan_problems(plan, unread)
    summaries = {name: _with_frequency(plan, name, problems) for name in plan.summaries}
    problems.raise_any()
    return plan.model_copy(
        update={"models": _restrictions_once(plan)} | ({"summaries": summaries} if summaries else {})
    )


def _readable_part(raw: dict[str, Any], unread: set[str], problems: Problems) -> Plan:
    kept = {key: value for key, value in raw.items() if str(key) not in unread}
    for section in kept.keys() & _NAMED_SECTIONS:
        kept[section] = {name: entry for name, entry in kept[section].items() if f"{section}.{name}" not in unread}
    try:
        return Plan.model_validate(_BARE_PLAN | kept)
    except ValidationError:
        raise InputError(*problems.found) from None


def _with_parents(models: Mapping[str, Any], problems: Problems) -> tuple[dict[str, Any], set[str]]:
    """The models with the keys of those that they are `from`, and the dotted keys that they inherit."""
    resolved, inherited = {}, set()
    for name, model in models.items():
        with problems.at(f"models.{name}.from"):
            resolved[name] = model
            if isinstance(model, Mapping) and model.get("from") is not None:
                del resolved[name]
                line = [models[ancestor] for ancestor in reversed(_ancestry(name, models))]
                merged = {key: value for entry in line for key, value in entry.items()}
                restrictions = [text for entry in line for text in listed(entry.get("restrict"))]
                resolved[name] = merged | {"restrict": restrictions} | _curve_keys(line)
                inherited |= {f"models.{name}.{key}" for key in merged if key not in model and key != "restrict"}
    return resolved, inherited


def _curve_keys(line: list[Mapping[str, Any]]) -> dict[str, Any]:
    """`parameters` and `start` are inherited name by name, as far as the model's own formula still has the names."""
    formula = next((entry["formula"] for entry in reversed(line) if "formula" in entry), "")
    words, found = set(re.findall(r"`.*?`|[\w.]+", str(formula))), {}
    for key in ("parameters", "start"):
        if (stated := [entry[key] for entry in line if key in entry]) and all(isinstance(s, Mapping) for s in stated):
            kept = {name: value for each in stated for name, value in each.items() if {name, f"`{name}`"} & words}
            found[key] = kept | dict(line[-1].get(key, {}))
    return found


def _ancestry(name: str, models: Mapping[str, Any]) -> list[str]:
    line = [name]
    while (parent := models[line[-1]].get("from")) is not None:
        if not isinstance(parent, str) or not isinstance(models.get(parent), Mapping):
            raise wrong(f"There is no model {str(parent)[:60]!r}.", nearest_entry(str(parent), map(str, models)))
        if parent in line or len(line) > limits.PLAN_DEPTH:
            cause = f"`from` leads in a circle, or through more than {limits.PLAN_DEPTH} models: {' → '.join(line)}."
            raise wrong(cause, "Give one of these models its own family and formula.")
        line.append(parent)
    return line


def _with_frequency(plan: Plan, name: str, problems: Problems) -> Summary:
    """A summary counts people as the models of its data do, unless it says otherwise."""
    summary = plan.summaries[name]
    used = (model for each in plan.analyses.values() if each.data == summary.data for _, model in models_named(each))
    columns = sorted({column for model in used if model in plan.models and (column := plan.models[model].frequency)})
    if "frequency" in summary.model_fields_set or not columns:
        return summary
    if len(columns) > 1:
        cause = f"The models of these data count each row by different columns: {listing(columns)}."
        problems.add(f"summaries.{name}", cause, "Name one as `frequency`, or write `frequency: null` to count rows.")
    return summary.model_copy(update={"frequency": columns[0]})


def _restrictions_once(plan: Plan) -> dict[str, Model]:
    """A plan that was written out with `from` resolved would otherwise inherit its restrictions a second time."""
    return {
        name: model.model_copy(update={"restrict": tuple(dict.fromkeys(model.restrict))}) if model.parent else model
        for name, model in plan.models.items()
    }
