"""What stands beside the answer agrees with it, and fits there."""

import numpy as np
import pandas as pd

from lrreport.report.tables import is_narrow, pipe_tables
from tests.inference.support import compare

UNIT = np.arange(120) // 3


def test_a_table_whose_headings_cannot_wrap_is_not_put_beside_a_figure():
    rows = [["Deprived", "2,612", "1,384", "1.89", "1.92 (1.68 to 2.20)"]]
    for exposure, fits in (("Brood size at hatching", True), ("exp(logBroodSizeAtHatch)", False)):
        (table,) = pipe_tables(["Food", "Events", exposure, "Observed", "Estimate (95% CI)"], rows, "l", 1)
        assert is_narrow(table) == fits


def test_recurrent_events_get_no_survival_curve_unasked():
    rng = np.random.default_rng(1)
    stop = rng.exponential(size=(40, 3)).cumsum(axis=1)
    start = np.c_[np.zeros(40), stop[:, :-1]]
    frame = pd.DataFrame({"start": start.ravel(), "stop": stop.ravel(), "id": UNIT, "arm": UNIT % 2})
    last, formula = np.arange(120) % 3 == 2, "Surv(start, stop, event) ~ "
    once, again = (
        compare(formula + "1", formula + "arm", frame.assign(event=event), "cox", unit="id") for event in (last, ~last)
    )
    assert once.means and once.figure
    assert again.contrasts and not again.means and not again.figure


def test_a_ratio_at_random_effects_of_zero_says_so_where_the_means_are_averaged():
    rng, x = np.random.default_rng(1), np.arange(120) % 2
    frame = pd.DataFrame({"id": UNIT, "x": x, "y": rng.poisson(5 * np.exp(x * rng.normal(size=40)[UNIT]))})
    slopes, intercepts = (
        compare(f"y ~ ({effects} | id)", f"y ~ x + ({effects} | id)", frame, "poisson") for effects in ("1 + x", "1")
    )
    assert slopes.contrasts["x"].measure == "Conditional ratio of mean y"
    assert "averaged over the random effects" in slopes._repr_html_()
    assert intercepts.contrasts["x"].measure == "Ratio of mean y"
