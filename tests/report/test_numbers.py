import random

import pytest

from lrreport.report import numbers
from lrreport.report.figures import tick
from lrreport.results.base import Estimate


def spaced(text):
    return text.replace("\u00a0", " ")


@pytest.mark.parametrize(
    ("value", "decimals", "shown"),
    [(0.5, 0, "1"), (2.5, 0, "3"), (-2.5, 0, "−3"), (2.675, 2, "2.68"), (-0.001, 2, "0.00"), (12345.5, 0, "12,346")],
)
def test_halves_round_away_from_zero(value, decimals, shown):
    assert numbers.fixed(value, decimals) == shown


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0, "0"), (0.99996, "1.00"), (-0.012345, "−0.0123"), (123456, "123,456"), (9.999e-9, "1.00 × 10⁻⁸"),
     (1.5e300, "1.50 × 10³⁰⁰"), (None, "—")],
)  # fmt: skip
def test_significant_digits(value, shown):
    assert spaced(numbers.number(value)) == shown


@pytest.mark.parametrize(
    ("p", "shown"),
    [(0, "< 0.0001"), (0.0005, "0.0005"), (0.0111, "0.011"), (0.05, "0.050"), (0.05004, "0.05004"), (1, "> 0.999")],
)
def test_p_values(p, shown):
    assert spaced(numbers.p_value(p)) == shown


@pytest.mark.parametrize("alpha", [0.05, 0.025, 0.0294, 0.001, 5e-8])
def test_a_p_value_as_shown_lies_on_its_own_side_of_alpha(alpha):
    generator = random.Random(1)
    for p in (alpha * (1 + generator.uniform(-1, 1) * 10 ** -generator.randrange(4)) for _ in range(300)):
        shown = numbers.p_value(p, alpha)
        assert p <= alpha if shown[0] == "<" else float(shown) > 0 and (float(shown) <= alpha) == (p <= alpha)


@pytest.mark.parametrize(
    ("fields", "ratio", "shown"),
    [
        ({"estimate": 0.3, "lower": 0.12, "upper": 0.48}, False, "0.300 (0.120 to 0.480)"),
        ({"estimate": 1000.02, "lower": 1000.01, "upper": 1000.03}, False, "1,000.020 (1,000.010 to 1,000.030)"),
        ({"infinite": "+", "lower": 1.2}, False, "∞ (1.20 to ∞)"),
        ({"infinite": "-", "upper": 0.4}, True, "0 (0 to 0.400)"),
        ({"estimate": 2, "lower": 0.001, "upper": 4000}, True, "2.00 (0.0010 to 4,000.00)"),
        ({"estimate": 0.3, "lower": -0.0002, "upper": 0.6}, False, "0.300 (−0.0002 to 0.600)"),
        ({"estimate": 1.5, "interval": "profile likelihood"}, False, "1.50 (not bounded)"),
        ({"estimate": 1.5, "note": "weakly identified"}, False, "1.50 (weakly identified)"),
        ({"estimate": 1.5}, False, "1.50"),
        ({"note": "aliased"}, False, "aliased"),
    ],
)
def test_estimates_with_open_limits_and_wide_ranges(fields, ratio, shown):
    assert numbers.with_interval(Estimate(**fields), ratio=ratio) == shown


@pytest.mark.parametrize(
    ("value", "shown"), [(-0.30000000004, "−0.3"), (2e6, "2e6"), (1.5e-7, "1.5e−7"), (1e10, "1e10")]
)
def test_ticks(value, shown):
    assert tick(value) == shown
