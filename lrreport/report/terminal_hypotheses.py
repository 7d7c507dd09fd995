"""The family of hypotheses and the look, for the terminal."""

from collections.abc import Iterator
from itertools import islice

from lrreport.errors import counted
from lrreport.results import Results
from lrreport.results.hypotheses import Look
from lrreport.results.text import p_text


def hypothesis_lines(results: Results, most: int, *, fitted: bool) -> Iterator[str]:
    look, family, count = results.look, results.family, len(results.hypotheses)
    if look:
        yield from _look(look, fitted=fitted)
    if family is None:
        yield from ["No comparison is prespecified, so no hypothesis is tested."] * bool(look and fitted)
        return
    yield f"Confirmatory, at alpha {family.alpha:g}" + f" ({family.method.replace('_', ' ')})" * (count > 1)
    for name, each in islice(results.hypotheses.items(), most):
        if not fitted:
            yield f"  {name}" + f": contrast {each.contrast}" * (name == each.comparison and bool(each.contrast))
            continue
        parts = [each.outcome.replace("_", " "), p_text(each.p)]
        parts += [f"adjusted {p_text(each.p_adjusted)}"] * (each.p_adjusted not in (None, each.p))
        parts += [f"against {each.alpha:.3g}"] * bool(look and look.number)
        yield f"  {name}{' (as registered)' * each.as_registered}: {', '.join(parts)}"
    if count > most:
        yield f"  ... and {count - most:,} more"


def _look(look: Look, *, fitted: bool) -> Iterator[str]:
    count = len(look.stages)
    if not fitted:
        yield f"{count} looks, at {', '.join(f'{each:.0%}' for each in look.information)} of the information"
    elif look.number is None:
        yield f"warning: this unblinded run is none of the {count} looks, and spends no alpha. Give --look."
    else:
        information = f"{look.information[look.number - 1]:.1%} of the information"
        yield f"Look {look.number} of {count}, at {information}. Estimates and limits are not adjusted for stopping."
    if look.undeclared:
        yield f"warning: the log has {counted(len(look.undeclared), 'earlier unblinded run')} that spent no alpha."
