"""The lines of the R script that set each number beside the reported one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from scipy import special

from lrreport.crosscheck.r_models import has_spline, is_dependent, is_glm, other_keys
from lrreport.crosscheck.r_syntax import Syntax, check, string, strings, value
from lrreport.data.dataset import Dataset
from lrreport.data.levels import level_of
from lrreport.plan import schema
from lrreport.plan.syntax import Call, Name
from lrreport.plan.usage import columns_behind
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast
from lrreport.results.fit import Fit

_CONTRAST_KEYS = (
    "label compare by at scale quantity random_effects variance alternative margin status alpha summary interval over"
)
_NEAR_ZERO = 0.4  # a p-value above this may have a G² near zero, and moves with the square root of that
# The methods of `Estimate.interval` whose standard errors R repeats.
_T = r"(?:, t on (?P<df>[\d,.]+) df)?"
_MODEL_BASED = re.compile(
    rf"(Wald|Kenward–Roger|profile likelihood)(, scaled by the dispersion|, (calibrated|widened) by simulation)?{_T}"
)
_SANDWICH = re.compile(rf"(Wald|inverted score test), CR2 sandwich{_T}")
_ROBUST_TEST = re.compile("(Wald|Score) F with the CR2 sandwich")


def _slack(model: schema.Model) -> float:
    """In standard errors, and in units of G². R's optimisers stop further from these models' maxima."""
    return 0.05 if is_dependent(model) or model.family == "negative_binomial" else 0.002


def _se_slack(model: schema.Model) -> float:
    """As a share of the standard error. lme4, nlme and polr rest theirs on rougher optima or Hessians."""
    return 0.01 if is_dependent(model) or model.family in ("negative_binomial", "ordinal") else 0.001


def _placed(model: schema.Model, fit: Fit) -> dict[str, Estimate]:
    """The coefficients in R's order. None with splines, whose bases differ, or aliasing, which R may leave out."""
    rows = {key: row for key, row in fit.coefficients.items() if not key.startswith("threshold:")}
    return {} if has_spline(model) or any(row.estimate is None for row in rows.values()) else rows


@dataclass(frozen=True)
class Checks:
    """Of one model, which the script has fitted as `variable`."""

    variable: str
    model: schema.Model
    dataset: Dataset
    syntax: Syntax
    separated: bool  # lme4 then has no Hessian

    def coefficients(self, name: str, fit: Fit) -> Iterator[str]:
        current = None
        for place, (key, row) in enumerate(_placed(self.model, fit).items(), 1):
            if not row.se:
                continue
            label = f"{name}: {key}"
            yield check(label, f"estimates({self.variable})[{place}]", row.estimate, _slack(self.model) * row.se)
            if covariance := self._covariance(row):
                yield from [f"V <- {covariance}"] * (covariance != current)
                yield check(f"{label}, SE", f"sqrt(V[{place}, {place}])", row.se, _se_slack(self.model) * row.se)
                current = covariance

    def _covariance(self, row: Estimate) -> str | None:
        """The call for the covariance of the coefficients behind `row.se`, if the script has one."""
        if self.separated and is_dependent(self.model):
            return None
        if is_glm(self.model) and _SANDWICH.fullmatch(row.interval or ""):
            return f"cr2({self.variable}, units)"
        if self.model.df == "kenward_roger" and _MODEL_BASED.fullmatch(row.interval or ""):
            return f"kenward_roger({self.variable})"
        if found := _MODEL_BASED.fullmatch(row.interval or ""):
            scaled = is_glm(self.model) and found["df"]
            return f"covariance({self.variable}{', pearson = TRUE' if scaled else ''})"
        return None

    def contrast(self, title: str, spec: schema.Contrast, found: Contrast) -> Iterator[str]:
        """Those that compare average predictions, and hazard ratios from a Cox model."""
        model, frame, name = self.model, self.dataset.frame, self.syntax.name
        hazards = model.family == "cox" and spec.quantity in (None, "hazard")
        plain = model.family != "ordinal" and not model.is_censored and spec.random_effects == "conditional"
        geometric = found.scale == "ratio" and model.family == "gaussian" and isinstance(model.formula.response, Call)
        if not spec.compare or other_keys(spec, _CONTRAST_KEYS) or not (hazards or plain) or geometric:
            return
        ((variable, values),) = spec.compare.items()
        derived = (columns_behind(self.dataset.spec, [each]) - {each} for each in model.formula.covariates)
        if isinstance(values, str) or set().union(*derived) & {variable, *spec.at}:  # R would hold these as they are
            return

        grid = spec.over == "grid"
        if grid and not self._has_plain_grid(spec):
            return
        if spec.interval:
            yield from self._scored(title, spec, found)
            return

        def setting(column: str, to: float | str) -> str:
            is_factor = isinstance(frame[column].dtype, pd.CategoricalDtype)
            return f"{name(column)} = {value(level_of(frame[column], to) if is_factor else to)}"

        arms = (", ".join(setting(*pair) for pair in {**spec.at, variable: each}.items()) for each in values)
        scale: str = "hazard_ratio" if hazards and found.scale == "ratio" else found.scale
        scale = "conditional_odds_ratio" if (scale, found.summary) == ("odds_ratio", "conditional") else scale
        arguments = ", ".join([*(f"list({arm})" for arm in arms), string(scale)])
        data = "grid" if grid else "d"
        yield from [f"grid <- balanced(d, {strings(map(name, model.formula.covariates))})"] * grid
        for level, row in found.rows.items():
            rows = f"is_among({data}${name(spec.by)}, {string(level)})" if spec.by else "TRUE"
            if row.estimate is not None and row.se and row.interval:
                yield f"effect <- contrast({self.variable}, {data}, {rows}, {arguments})"
                yield from self._effect(f"{title}: {level}", row, found)

    def _has_plain_grid(self, spec: schema.Contrast) -> bool:
        """The script's grid serves a linear model whose terms are the columns themselves."""
        model, frame = self.model, self.dataset.frame
        nodes = model.formula.variables
        by_factor = spec.by is None or (Name(spec.by) in nodes and frame[spec.by].dtype == "category")
        is_linear = (model.family, model.link_name) == ("gaussian", "identity") and not model.random
        return is_linear and by_factor and all(isinstance(node, Name) for node in nodes)

    def _scored(self, title: str, spec: schema.Contrast, found: Contrast) -> Iterator[str]:
        """The statistic is zero at the estimate, and at its critical values at the limits."""
        name, critical = self.syntax.name, float(special.ndtri(0.5 + found.level / 2))
        arms = ", ".join(f"is_among(d${name(found.variable or '')}, {string(each)})" for each in found.compared)
        for level, row in found.rows.items():
            rows = f"is_among(d${name(spec.by)}, {string(level)})" if spec.by else "TRUE"
            column = string(name(found.variable or ""))
            yield f"z <- score_statistic({self.variable}, {column}, {rows}, {arms}, {string(found.scale)})"
            for part, expected in (("estimate", 0.0), ("lower", critical), ("upper", -critical)):
                if (at := getattr(row, part)) is not None and at not in (-1, 1 if found.scale == "difference" else 0):
                    yield check(f"{title}: {level}, z at {part}", f"z({value(at)})", expected, _slack(self.model))

    def _effect(self, label: str, row: Estimate, found: Contrast) -> Iterator[str]:
        """A ratio's standard error and test are on the log scale. The t distribution's df are taken as reported."""
        assert row.estimate is not None and row.se and row.interval
        is_ratio, slack = "ratio" in found.scale, _slack(self.model)
        estimate = "exp(effect$value)" if is_ratio else "effect$value"
        yield check(label, estimate, row.estimate, slack * row.se * (row.estimate if is_ratio else 1))
        if found.variance == "population" and ("population" in row.interval or "score" in row.interval.lower()):
            yield "se <- effect$population_se()"
        elif covariance := self._covariance(row):
            yield f"se <- effect$delta_se({covariance})"
        else:
            return
        yield check(f"{label}, SE", "se", row.se, _se_slack(self.model) * row.se)
        if row.p is not None and row.interval.startswith(("Wald", "Kenward")) and "simulation" not in row.interval:
            df = (re.search(r"t on (\S+) df", row.interval) or ["", "Inf"])[1].replace(",", "")
            margin = "0" if found.margin is None else ("log({})" if is_ratio else "{}").format(value(found.margin))
            test = f"wald_p(effect$value, se, {df}, {string(found.alternative)}, {margin})"
            yield f"check_p({string(f'{label}, p')}, {test}, {value(row.p)}, {max(slack, 0.01 * ('.' in df))})"


def comparison_checks(comparison: Comparison, models: list[schema.Model], repeated: dict[str, str]) -> Iterator[str]:
    slack, tests = max(map(_slack, models)), comparison.tests
    if comparison.g2 is not None:
        refitted = any(each.code == "reml_refit" for each in comparison.findings)
        larger, smaller = (f"by_ml({each})" if refitted else each for each in ("second", "first"))
        yield f"g2 <- 2 * (log_likelihood({larger}) - log_likelihood({smaller}))"
        yield check("G2", "g2", comparison.g2, slack)
        yield check("df", "parameters(second) - parameters(first)", comparison.df, 0)
    for name, computed in repeated.items():
        p = getattr(tests, name).p
        allowed = slack**0.5 if p > _NEAR_ZERO else slack
        yield f"check_p({string(f'p ({name})')}, {computed}, {value(p)}, {allowed:.1g})"


def subgroup_check(column: str, maxima: list[str], g2: float, model: schema.Model) -> str:
    return check(f"interaction with {column}, G2", f"2 * ({maxima[1]} - {maxima[0]})", g2, _slack(model))


def repeated_tests(comparison: Comparison, models: list[schema.Model]) -> dict[str, str]:
    """R's p-value for each test that the script repeats, by its name in `Tests`. `models` ends with the larger."""
    tests, df, larger = comparison.tests, comparison.df, models[1]
    calls: dict[str, str] = {}
    if comparison.g2 is not None:
        calls |= {"chi2": f"pchisq(g2, {df}, lower.tail = FALSE)", "mixture": f"mixture_p(g2, {df})"}
    if tests.cmh:
        calls["cmh"] = "cmh_p(first, second)"
    if tests.logrank and len(getattr(larger.formula.response, "arguments", ())) == 2:
        calls["logrank"] = f"pchisq(survdiff(formula(second), d)$chisq, {tests.logrank.df:g}, lower.tail = FALSE)"
    if are_glms := all(map(is_glm, models)):
        calls["f"] = f"f_test(first, second, {df})"
    if (
        comparison.full
        and len((fit := comparison.fits[comparison.full]).tested) == df
        and (rows := _placed(larger, fit))
    ):
        tested = f"c({', '.join(str(place) for place, key in enumerate(rows, 1) if key in fit.tested)})"
        if is_dependent(larger) and tests.f and "Satterthwaite" in (tests.f.method or ""):
            calls["f"] = f"wald_f(second, covariance(second), {tested}, {value(tests.f.df2)})"
        if is_dependent(larger) and tests.f and "Kenward" in (tests.f.method or ""):
            calls["f"] = f"kenward_roger_p(second, {tested})"
        if are_glms and tests.robust and (form := _ROBUST_TEST.match(tests.robust.method or "")):
            at = "second" if form[1] == "Wald" else "scoring_step(first, second)"
            calls["robust"] = f"wald_f({at}, cr2({at}, units), {tested}, {value(tests.robust.df2)}, TRUE)"
    return {name: call for name, call in calls.items() if (test := getattr(tests, name)) and test.p is not None}
