"""Models of dependent rows: random effects and correlated residuals."""

from lrreport.assembly.mixed.effects import Mixed  # noqa: F401
