"""Plan, fit, compare and report likelihood models."""

__version__ = "0.1.0"
