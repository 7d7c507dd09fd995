"""Models of the time to an event."""

from lrreport.assembly.survival.parametric import Survival  # noqa: F401
