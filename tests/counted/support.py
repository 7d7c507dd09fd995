"""The same analysis with counts and with repeated rows."""

import re

from pytest import approx

from lrreport.data import analysis_set
from lrreport.inference import counted as counted_analyses

# What rests on random numbers, or on where an optimiser stopped.
UNMATCHED = re.compile(r"\.adequacy\.(residuals|simulated\.(y|lower|upper))|\.cross_check\..*difference|\.curve\.[xy]")
DRAWN_EFFECTS = re.compile(r"\.adequacy\.calibration\.(x|lower|upper)")
NO_PEER = (None, "absent")  # statsmodels takes no counts in a mixed or a Cox model
EXPECTED_ZEROS = re.compile(r"[\d,.]+ expected")


def leaves(value, path=""):
    if isinstance(value, dict | list | tuple) and len(value):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}.{key}")
    else:
        yield path, value


def both_ways(monkeypatch, analyse):
    """With counts, and with repeated rows."""
    with monkeypatch.context() as patch:
        patch.setattr(analysis_set, "FEW_COPIES", 0)
        patch.setattr(analysis_set, "REPEATED_ROWS", 0)  # so that repeating would be an error
        patch.setattr(counted_analyses, "CHECKED_COPIES", 0)
        counted = analyse()
    return counted, analyse()


def assert_same(counted, repeated):
    first, second = (dict(leaves(each.model_dump())) for each in (counted, repeated))
    if second.get(".tests.score", 0) is None:  # it is given unasked only where it is cheap
        first, second = (
            {k: v for k, v in each.items() if not k.startswith(".tests.score")} for each in (first, second)
        )
    different, is_mixed = [], any(".random_effects." in path for path in first)
    for path in sorted(first.keys() | second.keys()):
        one, other = first.get(path, "absent"), second.get(path, "absent")
        if isinstance(one, str) and isinstance(other, str):
            one, other = (EXPECTED_ZEROS.sub("", text) for text in (one, other))
        same = one == (approx(other, rel=2e-4, abs=1e-6, nan_ok=True) if isinstance(other, float) else other)
        same = same or (is_mixed and DRAWN_EFFECTS.search(path)) or (".cross_check" in path and one in NO_PEER)
        if not (same or UNMATCHED.search(path) or is_randomised(path, first)):
            different.append(f"{path}: {one!r}, {other!r}")
    assert not different, "\n".join(different[:8])


def is_randomised(path, record):
    model, _, part = path.partition(".adequacy.")
    is_of_zeros = record.get(path.removesuffix(".p") + ".name") == "Excess zeros"
    return is_of_zeros or (part.startswith("quantiles.y") and record[f"{model}.adequacy.discrete"])
