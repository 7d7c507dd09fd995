"""A mean that is nonlinear in its `parameters`, each of which is a linear predictor with a formula of its own."""

from functools import cached_property

import numpy as np

from lrreport import limits
from lrreport.arrays import Array
from lrreport.engine.nonlinear.expression import ZERO, Expression, Steps
from lrreport.engine.nonlinear.family import Curved
from lrreport.engine.nonlinear.regression import NonlinearRegression
from lrreport.engine.predictor import Predictor
from lrreport.errors import listing, wrong
from lrreport.models.assembled import Assembled
from lrreport.models.extension import SAME, Extension
from lrreport.models.part import Likelihood, Part
from lrreport.plan.curves import SMOOTH, restrictions_by_parameter
from lrreport.plan.syntax import Binary, Call, Name, Node, Number, Unary, children, names_in
from lrreport.results.base import Finding

_BASES = {"log2": 2.0, "log10": 10.0}
_FLAT = 1e-10  # an eigenvalue of the information, scaled to a unit diagonal, below which its direction is unbounded
_STATIONARY = 1e-3  # standard errors from the maximum
_INVOLVED = 0.01  # a parameter's share in such a direction
_NO_EFFECT = 1e-3  # standard errors by which a parameter must be able to move, within its own size, to have an effect


def engine_of(whole: Assembled) -> NonlinearRegression:
    model = whole.model.given_effects
    assert isinstance(model, NonlinearRegression)
    return model


class Curve(Part):
    @property
    def names(self) -> tuple[str, ...]:
        return self.spec.formula.parameters

    @cached_property
    def expression(self) -> Expression:
        """Whatever has no parameter and is not plain arithmetic, such as a comparison, is computed as a column."""
        steps, columns = Steps(), dict[Node, int]()

        def put(node: Node) -> int:
            match node:
                case Name(name) if name in self.names:
                    return steps.put("parameter", self.names.index(name))
                case Number(value):
                    return steps.put("number", value)
                case Unary("-", operand):
                    return steps.put("-", ZERO, put(operand))
                case Call("I", (operand,)):
                    return put(operand)
                case Call(function, (operand,)) if function in _BASES:
                    return steps.put("/", steps.put("log", put(operand)), steps.put("number", np.log(_BASES[function])))
                case Call(name) | Binary(name) if name in SMOOTH and (name != "ifelse" or self._reads(node)):
                    return steps.put(name, *map(put, children(node)))
            return steps.put("column", columns.setdefault(node, len(columns)))

        assert self.spec.formula.curve is not None
        value = put(self.spec.formula.curve)
        values = [self.evaluator.numbers(node, self.rows.frame) for node in columns] or [np.ones(len(self.rows))]
        return Expression.differentiated(steps, value, len(self.names), np.array(values))

    def _reads(self, node: Node) -> bool:
        return not set(self.names).isdisjoint(names_in(node))

    def build(self, whole: Assembled, inner: Likelihood) -> Likelihood:
        own = restrictions_by_parameter(self.spec.restrict, self.names)
        designs = {name: self.design(whole, name, self.spec.parameters[name], restrictions=own[name]) for name in own}
        if (size := sum(design.rank for design in designs.values())) > limits.CURVE_COEFFICIENTS:
            raise wrong(
                f"The curve's parameters have {size:,} coefficients, and the limit is {limits.CURVE_COEFFICIENTS}.",
                "Give a factor with many levels a random effect, as in `top: ~ 1 + (1 | plate)`.",
            )
        predictors = [Predictor(name, design.basis, design.offset) for name, design in designs.items()]
        family = Curved(inner.family.link, inner.model.family, self.expression, len(inner.model.predictors))
        stated = {self.names.index(name): value for name, value in self.spec.start.items()}
        model = NonlinearRegression(family, [*inner.model.predictors, *predictors], stated, inner.response.y)
        if not (self.origin or whole.template):
            self._check(model, size)
        return inner._replace(designs=inner.designs | designs, model=model)

    def _check(self, model: NonlinearRegression, size: int) -> None:
        if not model.search.is_defined:
            tried = "the stated start, nor at any other that was tried" if model.stated else "any start that was tried"
            raise wrong(
                f"{self.spec.formula.curve} is not finite in every row at {tried}.",
                "Look for a division by zero, or the log or root of a value below zero, and give a `start` that suits.",
            )
        if not self.spec.restrict and (rank := _rank(model)) < size:
            raise wrong(
                f"These rows determine only {rank} of the {size} coefficients of {self.spec.formula.curve}.",
                "A curve needs as many distinct points as it has parameters, and none may stand in for another, as "
                "a and b do in a * b * x. Remove a parameter, or fix it with `restrict`.",
            )

    def undetermined(self, whole: Assembled) -> int:
        """How many coefficients a restriction, such as a gain of zero, has left with no meaning."""
        if whole.origin or whole.template:
            return self.undetermined(whole.origin or whole.template)  # type: ignore[arg-type]
        return engine_of(whole).search.size - _rank(engine_of(whole)) if self.spec.restrict else 0

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        """One expression leaves it to the parameters' designs. `inference.nesting.curves` judges different ones."""
        if not smaller.curve or smaller.spec.formula.curve != self.spec.formula.curve:
            return SAME
        return Extension(unidentified=smaller.curve.undetermined(smaller) > self.undetermined(larger))

    def _unbounded(self, whole: Assembled, theta: Array) -> Array:
        """The places in θ of the parameters that have no maximum of their own: flat, or at an edge."""
        if (key := theta.tobytes()) not in self._flat:
            model = engine_of(whole)
            with np.errstate(all="ignore"):
                information = model.information(theta[: model.size], whole.sample)[model.places, model.places]
            own, sizes = theta[model.places], np.sqrt(np.abs(np.nan_to_num(np.diag(information))))
            idle = ~(sizes * np.maximum(np.abs(own), model.search.typical_size) > _NO_EFFECT)
            scale = ~idle / np.where(idle, 1, sizes)
            values, vectors = np.linalg.eigh(np.nan_to_num(information) * scale * scale[:, None])
            flat = np.linalg.norm(vectors[:, np.abs(values) < _FLAT], axis=1) > _INVOLVED
            if not whole.effects:  # at the edge of the values for which the curve is defined, its slope is not zero
                slopes = model.derivatives(theta[None], whole.sample).gradient[0, model.places]
                flat |= ~(np.abs(slopes) * scale < _STATIONARY)
            self._flat[key] = model.places.start + np.flatnonzero(flat)
        return self._flat[key]

    @cached_property
    def _flat(self) -> dict[bytes, Array]:
        return {}

    def withheld(self, whole: Assembled, theta: Array, variable: str | None) -> tuple[Array, str] | None:
        if variable is not None or not (places := self._unbounded(whole, theta)).size:
            return None
        return np.eye(len(theta))[:, places], "the data do not bound it"

    def findings(self, whole: Assembled, theta: Array) -> list[Finding]:
        places, blocks = self._unbounded(whole, theta), whole.model.blocks
        names = [name for name in self.names if ((blocks[name].start <= places) & (places < blocks[name].stop)).any()]
        if not names or self.undetermined(whole):
            return []
        message = (
            f"In {whole.name!r} the data do not bound {listing(names)}: the fit is best at an extreme value, or no "
            "worse there, so those estimates are arbitrary. The fitted means and the likelihood are sound."
        )
        remedy = (
            "Fix a parameter with `restrict`, use a simpler curve, or add data where the curve bends or levels off."
        )
        return [Finding(code="weakly_identified", severity="warning", message=message, remedy=remedy)]


def _rank(model: NonlinearRegression) -> int:
    return int(model.search.rank(model.search.typical[:1])[0])
