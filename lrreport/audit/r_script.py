"""A script for R that repeats a run's headline numbers from the same data files, without lrreport."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import pandas as pd

from lrreport.audit.r_syntax import Syntax, string, strings, value
from lrreport.data.dataset import Dataset
from lrreport.data.expressions import level_of
from lrreport.plan import schema
from lrreport.plan.families import LIFETIMES
from lrreport.plan.syntax import Call, Name, Node, columns_in, walk
from lrreport.results import Results
from lrreport.results.comparison import Comparison, Contrast

_GLM_FAMILIES = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian"}
_READERS = {
    ".xlsx": "readxl",
    ".xls": "readxl",
    ".parquet": "arrow",
    ".pq": "arrow",
    ".json": "jsonlite",
    ".xpt": "foreign",
}
_READERS |= dict.fromkeys((".sas7bdat", ".dta", ".sav", ".zsav"), "haven")


@dataclass
class CrossCheck:
    """`names` gives the name that each data file has in the folder which the script is told of."""

    plan: schema.Plan
    results: Results
    datasets: Mapping[str, Dataset]
    names: Mapping[str, str]
    syntax: Syntax = field(default_factory=Syntax)
    packages: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)

    def script(self) -> bytes:
        body, read = [], dict[str, str]()
        self.left_out = dict.fromkeys(self.plan.analyses, "Only comparisons are cross-checked.")
        for name, comparison in self.results.comparisons.items():
            spec = self.plan.comparisons[name]
            if obstacle := _obstacle(comparison, [self.plan.models[model] for model in spec.models]):
                self.left_out[f"comparisons.{name}"] = obstacle
                continue
            del self.left_out[f"comparisons.{name}"]
            if spec.data not in read:
                read[spec.data] = f"data_{len(read) + 1}"
                body += ["", *self._data(read[spec.data], self.datasets[spec.data])]
            body += ["", *self._comparison(name, spec, comparison, read[spec.data])]
        prelude = files("lrreport.templates").joinpath("audit/cross-check.R").read_text(encoding="ascii")
        attached = [f"library({package})" for package in sorted(self.packages & {"splines", "survival"})]
        return "\n".join([prelude, *attached, *body, "", "conclude()", ""]).encode("ascii")

    def _data(self, variable: str, dataset: Dataset) -> Iterator[str]:
        spec, name = dataset.spec, self.syntax.name
        wanted = [
            *(column for column in dataset.columns if column not in spec.derive),
            *(on for join in spec.join for on in join.on),
        ]
        yield f"wanted <- {strings(dict.fromkeys(wanted))}"
        yield f"cells <- {self._read(spec)}"
        for join in spec.join:
            brought = "NULL" if join.columns is None else strings(join.columns)
            yield f"cells <- joined(cells, {self._read(join)}, {strings(join.on)}, {brought})"
        yield "d <- data.frame(row.names = seq_len(nrow(cells)))"
        for column in (column for column in dataset.columns if column not in spec.derive):
            yield f"d${name(column)} <- {_typed(f'cells[[{string(column)}]]', dataset, column)}"
        for column, expression in spec.derive.items():
            yield f"d${name(column)} <- {_typed(f'with(d, {self._expression(expression)})', dataset, column)}"
        yield f"{variable} <- {self._narrowed('d', spec.where)}"

    def _read(self, spec: schema.Data | schema.Join) -> str:
        assert spec.file is not None
        self.packages |= {_READERS[ending] for ending in Path(spec.file.lower()).suffixes[-2:] if ending in _READERS}
        ending = Path(spec.file.lower().removesuffix(".gz")).suffix
        sheet = f", sheet = {string(spec.sheet)}" if spec.sheet else ""
        return f"read_cells({string(self.names[spec.file])}, {string(ending)}, wanted{sheet})"

    def _expression(self, node: Node) -> str:
        return self.syntax.expression(node)

    def _narrowed(self, data: str, where: Node | None) -> str:
        return f"subset({data}, {self._expression(where)})" if where else data

    def _comparison(self, name: str, spec: schema.Comparison, comparison: Comparison, data: str) -> Iterator[str]:
        order = [comparison.reduced, comparison.full] if comparison.reduced and comparison.full else comparison.models
        models = {model: self.plan.models[model] for model in order}
        bounds = [
            each.formula.response
            for each in models.values()
            if getattr(each.formula.response, "function", "") == "Interval"
        ]
        needed = dict.fromkeys(
            column
            for each in models.values()
            for column in each.columns
            if column not in columns_in(*filter(None, bounds))
        )
        yield f"analysis <- {string(name)}"
        yield f"d <- complete_rows({self._narrowed(data, spec.where)}, {strings(map(self.syntax.name, needed))})"
        first = next(iter(models.values()))
        if first.frequency:
            yield f"d <- d[rep(seq_len(nrow(d)), d${self.syntax.name(first.frequency)}), ]"
        if first.precision:
            yield f"d <- d[d${self.syntax.name(first.precision)} > 0, ]"
        yield f'check("rows", nrow(d), {comparison.rows})'
        for variable, (model, each) in zip(("first", "second"), models.items(), strict=True):
            yield f"{variable} <- {self._fit(each)}"
            fit, rough = comparison.fits[model], bool(each.formula.random or each.correlation)
            rows = {key: row for key, row in fit.coefficients.items() if not key.startswith("threshold:")}
            smooth = any(
                isinstance(part, Call) and part.function in ("ns", "bs")
                for term in each.formula.terms
                for node in term
                for part in walk(node)
            )
            if rows and not smooth and all(row.estimate is not None for row in rows.values()):
                labels = strings(f"{model}: {key}" for key in rows)
                numbers = ", ".join(value(row.estimate) for row in rows.values())
                errors = ", ".join(value(float(f"{row.se or 0:.3g}")) for row in rows.values())
                yield f"check({labels}, estimates({variable}), c({numbers}), {'0.02' if rough else '0.002'} * c({errors}))"
        if comparison.g2 is not None:
            refitted = any(each.code == "reml_refit" for each in comparison.findings)
            fits = [f"by_ml({each})" if refitted else each for each in ("second", "first")]
            yield f'check("G2", 2 * (log_likelihood({fits[0]}) - log_likelihood({fits[1]})), {value(comparison.g2)}, {0.05 if first.formula.random or each.formula.random else 0.002})'
            yield f'check("df", parameters(second) - parameters(first), {comparison.df})'
        if comparison.calibration == "chi2":
            yield f'check("p, from that G2", pchisq({value(comparison.g2)}, {comparison.df}, lower.tail = FALSE), {value(comparison.p)})'
        for title, contrast in spec.contrasts.items():
            if title in comparison.contrasts:
                yield from self._contrast(title, contrast, comparison.contrasts[title], each, self.datasets[spec.data])

    def _fit(self, model: schema.Model) -> str:
        formula, family, link = self.syntax.formula(model.formula), model.family, string(model.link_name)
        nodes = [part for term in model.formula.terms for node in term for part in walk(node)]
        self.packages |= {"splines" for part in nodes if isinstance(part, Call) and part.function in ("ns", "bs")}
        common = f"{formula}, data = d" + (
            f", weights = {self.syntax.name(model.precision)}" if model.precision else ""
        )
        reml = str(model.estimation == "reml").upper()
        if model.correlation:
            self.packages.add("nlme")
            return self._correlated(model, common)
        if model.formula.random:
            self.packages.add("lme4")
            if family == "gaussian":
                return f"lme4::lmer({common}, REML = {reml})"
            scalar = len(model.formula.random) == 1 and not model.formula.random[0].effects.terms
            points = min(model.quadrature or 25, 25) if scalar else 1
            return f"lme4::glmer({common}, family = {family}({link}), nAGQ = {points})"
        if family == "cox" or family in LIFETIMES or _is_censored(model):
            self.packages.add("survival")
            return (
                f"coxph({common}, ties = {string(model.ties)})"
                if family == "cox"
                else f"survreg({common}, dist = {string(family)})"
            )
        if family in ("negative_binomial", "ordinal", "gamma"):
            self.packages.add("MASS")
        if family == "negative_binomial":
            return f"MASS::glm.nb({common}, link = {link})"
        if family == "ordinal":
            method = string("logistic" if model.link_name == "logit" else model.link_name)
            return f"MASS::polr(factor({formula.replace(' ~ ', ') ~ ', 1)}, data = d, method = {method}, control = list(reltol = 1e-14, maxit = 1000))"
        return f"glm({common}, family = {_GLM_FAMILIES.get(family, family)}({link}), control = tight)"

    def _correlated(self, model: schema.Model, common: str) -> str:
        assert model.correlation is not None
        unit = self.syntax.name(
            next(
                data.spec.unit
                for data in self.datasets.values()
                if data.spec.unit and set(model.columns) <= {*data.columns}
            )
        )
        time = self.syntax.name(model.correlation.time or "")
        structure = {
            "exchangeable": f"nlme::corCompSymm(form = ~ 1 | {unit})",
            "ar1": f"nlme::corAR1(form = ~ as.integer(factor({time})) | {unit})",
            "unstructured": f"nlme::corSymm(form = ~ as.integer(factor({time})) | {unit}), weights = nlme::varIdent(form = ~ 1 | {time})",
        }[model.correlation.type]
        return f"nlme::gls({common}, correlation = {structure}, method = {string(model.estimation.upper())})"

    def _contrast(
        self, title: str, spec: schema.Contrast, found: Contrast, model: schema.Model, dataset: Dataset
    ) -> Iterator[str]:
        """Those that compare average predictions, and hazard ratios from a Cox model."""
        hazards = model.family == "cox" and spec.quantity in (None, "hazard") and spec.time is None
        plain = (
            not (model.family in ("cox", "ordinal", *LIFETIMES) or _is_censored(model))
            and spec.random_effects == "conditional"
        )
        logged = (
            found.scale == "ratio"
            and isinstance(model.formula.response, Call)
            and model.formula.response.function.startswith("log")
        )
        if not spec.compare or not (hazards or plain) or logged:
            return

        def setting(column: str, to: float | str) -> str:
            is_factor = isinstance(dataset.frame[column].dtype, pd.CategoricalDtype)
            return f"{self.syntax.name(column)} = {value(level_of(dataset.frame[column], to) if is_factor else to)}"

        ((variable, values),) = spec.compare.items()
        arms = ", ".join(
            f"list({', '.join(setting(*pair) for pair in {**spec.at, variable: each}.items())})" for each in values
        )
        scale = "hazard_ratio" if hazards and found.scale == "ratio" else found.scale
        for level, row in found.rows.items():
            rows = f"subset(d, is_among({self._expression(Name(spec.by))}, {string(level)}))" if spec.by else "d"
            if row.estimate is not None and row.se:
                slack = (
                    (0.02 if model.formula.random or model.correlation else 0.002)
                    * row.se
                    * (row.estimate if "ratio" in scale else 1)
                )
                yield f"check({string(f'{title}: {level}')}, contrast(second, {rows}, {arms}, {string(scale)}), {value(row.estimate)}, {slack:.2g})"


def _is_censored(model: schema.Model) -> bool:
    return isinstance(response := model.formula.response, Call) and response.function in ("Surv", "Interval")


def _typed(cells: str, dataset: Dataset, name: str) -> str:
    column = dataset.columns[name]
    missing = f", missing = {strings(column.missing)}" if column.missing else ""
    if column.type == "id" or name == dataset.spec.unit:
        return f"factor(as_text({cells}{missing}))"
    if dataset.frame[name].dtype == float:
        return f"as_number({cells}{missing})"
    ordered = ", ordered = TRUE" if column.type == "ordered" else ""
    return f"as_factor({cells}, {strings(dataset.frame[name].cat.categories)}{ordered}{missing})"


def _obstacle(comparison: Comparison, models: list[schema.Model]) -> str | None:
    if comparison.verdict == "refused":
        return "It was refused."
    if comparison.features:
        return "The script does not fit features."
    for model in models:
        random, response = model.formula.random, model.formula.response
        lacking = {
            f"the {model.family} family": model.family in ("beta", "multinomial"),
            "restrictions": model.restrict,
            "a zero part": model.zero_inflation or model.hurdle or model.truncated,
            "a stated or modelled dispersion": model.dispersion,
            "mixtures": model.components > 1,
            "change points": model.formula.changepoints,
            "sampling weights": model.sampling_weights,
            "these precision weights": model.precision
            and (random or model.correlation or model.family in ("negative_binomial", "gamma")),
            "random effects in this family": random
            and (
                model.family not in ("gaussian", "binomial", "poisson")
                or (model.family == "gaussian" and model.link_name != "identity")
            ),
            "REML without random effects or correlation": model.estimation == "reml"
            and not (random or model.correlation),
            "delayed entry in this family": model.family != "cox"
            and isinstance(response, Call)
            and len(response.arguments) == 3,
        }
        if found := [what for what, present in lacking.items() if present]:
            return f"The script does not fit {found[0]}."
    return None
