"""Which links and keys each family takes."""

from typing import Literal

FamilyName = Literal[
    "gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "beta", "quasipoisson",
    "quasibinomial", "ordinal", "multinomial", "exponential", "weibull", "lognormal", "loglogistic", "cox",
]  # fmt: skip
LinkName = Literal["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]

BINOMIAL = ("binomial", "quasibinomial")
COUNTS = ("poisson", "negative_binomial")
POSITIVE = ("gamma", "inverse_gaussian")
LIFETIMES = ("exponential", "weibull", "lognormal", "loglogistic")
FIXED_DISPERSION = ("binomial", "poisson", "ordinal", "multinomial", "exponential", "cox")

LINKS: dict[str, tuple[LinkName, ...]] = {  # the first is the default
    "gaussian": ("identity", "log", "inverse", "sqrt"),
    **dict.fromkeys(BINOMIAL, ("logit", "probit", "cloglog", "log", "identity")),
    **dict.fromkeys((*COUNTS, "quasipoisson"), ("log", "identity", "sqrt")),
    **dict.fromkeys(POSITIVE, ("log", "inverse", "identity", "sqrt")),
    **dict.fromkeys(("beta", "ordinal"), ("logit", "probit", "cloglog")),
    "multinomial": ("logit",),
    **dict.fromkeys((*LIFETIMES, "cox"), ("log",)),
}

# The keys that only some families take, other than at their defaults.
KEY_FAMILIES = {
    "precision": ("gaussian", *POSITIVE, *BINOMIAL, "quasipoisson"),
    "zero_inflation": (*COUNTS, "binomial"),
    "hurdle": COUNTS,
    "truncated": COUNTS,
    "correlation": ("gaussian",),
    "estimation": ("gaussian",),
    "ties": ("cox",),
}

RESPONSE_FAMILIES = {
    "cbind": BINOMIAL,
    "Surv": (*LIFETIMES, "cox", "gaussian"),
    "Interval": (*LIFETIMES, "gaussian"),
}
