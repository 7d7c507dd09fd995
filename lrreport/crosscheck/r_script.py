"""A script for R that repeats a run's headline numbers by R's own model functions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files

import pandas as pd

from lrreport.crosscheck import r_summaries
from lrreport.crosscheck.r_data import READERS, data_lines, ending_of, extract_bytes, extract_name
from lrreport.crosscheck.r_models import as_fitted, fit_call, has_spline, objection, other_keys, takes_counts
from lrreport.crosscheck.r_numbers import Checks, comparison_checks, repeated_tests, subgroup_check
from lrreport.crosscheck.r_syntax import Syntax, string, strings
from lrreport.data.dataset import Dataset
from lrreport.data.load import read_columns
from lrreport.inference.counted import obstacle_in_analysis, obstacle_in_models
from lrreport.limits import REPEATED_ROWS
from lrreport.plan import schema
from lrreport.plan.grammar import parse_formula
from lrreport.plan.load import LoadedPlan
from lrreport.plan.syntax import Call, Node, columns_in
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.summaries import Summary
from lrreport.runs.inputs import Inputs, data_files

_QUICKLY_REPEATED = 100_000  # rows; the script repeats a table with no more, since that checks the most


@dataclass
class CrossCheck:
    """`names` gives, for each of the plan's files, its name in the folder which the script is told of."""

    loaded: LoadedPlan
    results: Results
    inputs: Inputs
    names: Mapping[str, str]
    syntax: Syntax = field(default_factory=Syntax)
    packages: set[str] = field(default_factory=set)  # that the fits need
    readers: set[str] = field(default_factory=set)  # the packages that read the original files
    extracts: dict[str, bytes] = field(default_factory=dict)  # participants' data, by the name that the script seeks
    left_out: dict[str, str] = field(default_factory=dict)

    def script(self) -> bytes:
        plan, body, read = self.loaded.plan, list[str](), dict[str, str]()
        located, datasets = self.inputs.load(self.loaded)
        self.left_out = dict.fromkeys(plan.analyses, "Only comparisons are cross-checked.")

        def add(key: str, source: str, steps: Callable[[str, Dataset], Iterator[str]]) -> None:
            del self.left_out[key]
            dataset, name = replace(datasets[source], spec=plan.sources[source]), string(key.partition(".")[2])
            if source not in read:
                read[source] = f"data_{len(read) + 1}"
                body.extend(["", *self._data(read[source], dataset, read_columns(located, source))])
            body.extend(["", f"cross_check({name}, {{", *(f"  {step}" for step in steps(read[source], dataset)), "})"])

        for name, comparison in self.results.comparisons.items():
            spec, key = plan.comparisons[name], f"comparisons.{name}"
            models = [plan.models[model] for model in spec.models]
            stacked = datasets[spec.data].stack and "The script does not read a stack of imputations."
            if why := _objection(spec, comparison, models, datasets[spec.data]) or stacked:
                self.left_out[key] = why
                continue
            add(key, spec.data, partial(self._comparison, name, spec, comparison))
        for name, summary in self.results.summaries.items():
            if why := r_summaries.objection(stated := plan.summaries[name]):
                self.left_out[f"summaries.{name}"] = why
            else:
                add(f"summaries.{name}", stated.data, partial(self._summary, stated, summary))
        prelude = files("lrreport.templates").joinpath("audit/cross-check.R").read_text(encoding="ascii")
        attached = [f"library({package})" for package in sorted(self.packages & {"splines", "survival"})]
        return "\n".join([prelude, *attached, *body, "", "conclude()", ""]).encode("ascii")

    def _data(self, variable: str, dataset: Dataset, columns: pd.DataFrame) -> Iterator[str]:
        spec, extract = dataset.spec, extract_name(self.loaded.plan, dataset.name)
        self.extracts[extract] = extract_bytes(columns)
        endings = {ending_of(file) for file in data_files(spec)}
        self.readers |= {READERS[ending] for ending in endings & READERS.keys()}
        yield from data_lines(dataset, columns, extract, self.names, self.syntax)
        yield f"{variable} <- {self._narrowed('d', spec.where)}"

    def _narrowed(self, data: str, where: Node | None) -> str:
        return f"subset({data}, {self.syntax.expression(where)})" if where else data

    def _comparison(
        self, name: str, spec: schema.Comparison, comparison: Comparison, data: str, dataset: Dataset
    ) -> Iterator[str]:
        order = [comparison.reduced, comparison.full] if comparison.reduced and comparison.full else comparison.models
        models = [as_fitted(self.loaded.plan.models[model], comparison.fits[model]) for model in order]
        separated = any(each.code == "separation" for each in comparison.findings)
        counted = _is_counted(spec, comparison, models, dataset)
        yield from self._rows(self._narrowed(data, spec.where), models, counted)
        yield f'check("rows", sum(copies(d)), {comparison.rows})'
        yield f"units <- {f'd${self.syntax.name(comparison.unit)}' if comparison.unit else 'seq_len(nrow(d))'}"
        for variable, model, each in zip(("first", "second"), order, models, strict=True):
            call, package = fit_call(each, dataset.spec.unit, self.syntax, counted)
            self.packages |= {*filter(None, [package, "splines" * has_spline(each)])}
            self.packages |= {"pbkrtest"} if each.random and each.df == "kenward_roger" else set()
            yield f"{variable} <- {call}"
            yield from Checks(variable, each, dataset, self.syntax, separated).coefficients(
                model, comparison.fits[model]
            )
        yield from comparison_checks(comparison, models, repeated := repeated_tests(comparison, models))
        if comparison.p is not None and comparison.calibration not in repeated:
            self.left_out[f"comparisons.{name}.p"] = f"The script does not repeat this {comparison.calibration} test."
        for title, contrast in spec.contrasts.items():
            if found := comparison.contrasts.get(title):
                at = order.index(found.model)
                checks = Checks(("first", "second")[at], models[at], dataset, self.syntax, separated)
                by_row = counted and found.variance == "population"
                if not (lines := [] if by_row else list(checks.contrast(title, contrast, found))):
                    self.left_out[f"comparisons.{name}.contrasts.{title}"] = "The script does not repeat this kind."
                yield from lines
        for column, subgroup in comparison.subgroups.items():
            if subgroup.g2 is None or any(each.code == "fallback" for each in subgroup.findings):
                self.left_out[f"comparisons.{name}.subgroups.{column}"] = "The script does not repeat this test."
                continue
            pair = [models[1].model_copy(update={"formula": parse_formula(each)}) for each in subgroup.formulas]
            yield from self._rows(self._narrowed(data, spec.where), pair, counted)
            calls = (fit_call(each, dataset.spec.unit, self.syntax, counted)[0] for each in pair)
            fits = [f"log_likelihood(by_ml({call}))" for call in calls]
            yield subgroup_check(column, fits, subgroup.g2, models[1])

    def _summary(self, spec: schema.Summary, summary: Summary, data: str, dataset: Dataset) -> Iterator[str]:
        needed = [
            *filter(None, [spec.by, spec.frequency]),
            *columns_in(*filter(None, [spec.time_to_event, spec.competing])),
        ]
        self.packages.add("survival")
        yield f"d <- complete_rows({self._narrowed(data, spec.where)}, {strings(map(self.syntax.name, needed))})"
        if spec.frequency:
            yield f"d <- subset(transform(d, .copies = {self.syntax.name(spec.frequency)}), .copies > 0)"
        yield from r_summaries.summary_checks(spec, summary, self.results.settings.alpha, self.syntax)

    def _rows(self, data: str, models: list[schema.Model], counted: bool) -> Iterator[str]:
        name, first = self.syntax.name, models[0]
        responses = (each.formula.response for each in models)
        bounds = columns_in(*(node for node in responses if isinstance(node, Call) and node.function == "Interval"))
        needed = dict.fromkeys(column for each in models for column in each.columns if column not in bounds)
        yield f"d <- complete_rows({data}, {strings(map(name, needed))})"
        if bounds:
            yield f"d <- droplevels(d[rowSums(!is.na(d[{strings(map(name, bounds))}])) > 0, ])"
        if isinstance(response := first.formula.response, Call) and response.function == "cbind":
            yield f"d <- droplevels(subset(d, rowSums({self.syntax.expression(response)}) > 0))"
        for column in first.weights.values():
            yield f"d <- droplevels(d[d${name(column)} > 0, ])"
        if first.frequency and counted:
            yield f"d$.copies <- d${name(first.frequency)}"
        elif first.frequency:
            yield f"d <- d[rep(seq_len(nrow(d)), d${name(first.frequency)}), ]"


def _is_counted(spec: schema.Comparison, comparison: Comparison, models: list[schema.Model], dataset: Dataset) -> bool:
    """Whether the script fits a frequency table with its counts as weights."""
    is_large = all(model.frequency for model in models) and (comparison.rows or 0) > _QUICKLY_REPEATED
    obstacle = obstacle_in_models(dataset, models) or obstacle_in_analysis(spec)
    by_tables = spec.calibration in ("cmh", "logrank") or any(each.interval for each in spec.contrasts.values())
    return (
        is_large and not (obstacle or by_tables or comparison.relation != "nested") and all(map(takes_counts, models))
    )


def _objection(
    spec: schema.Comparison, comparison: Comparison, models: list[schema.Model], dataset: Dataset
) -> str | None:
    if comparison.verdict == "refused":
        return "It was refused."
    if "missing" in other_keys(spec):
        return "The script does not fill in missing values."
    is_vast = models[0].frequency and (comparison.rows or 0) > REPEATED_ROWS
    if is_vast and not _is_counted(spec, comparison, models, dataset):
        return "R would have to repeat the rows by their frequencies, and they are too many."
    if comparison.g2 is not None and models[0].formula.response != models[1].formula.response:
        return "The script does not test across two forms of the response."
    lacking = "features" if comparison.features else next(filter(None, map(objection, models)), None)
    return lacking and f"The script does not fit {lacking}."
