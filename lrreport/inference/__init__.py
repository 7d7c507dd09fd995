"""Comparability, tests, calibration, contrasts and diagnostics, written once for every model."""
