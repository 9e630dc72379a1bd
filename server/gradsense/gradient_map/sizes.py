"""Tells a change in the size of a gradient from noise, by pairs of runs with the same seed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple

from gradsense.gradient_map.differences import Comparison, Difference
from gradsense.gradient_map.view import row_names
from gradsense.trace import Trace

LEAST = math.log(1.1)  # a smaller change is not reported
SAME = 1e-3  # round-off may move a ratio so far
_DEVIATIONS = 4  # a change must be so many times the spread of its ratios

Key = tuple[str, str, int]  # a term, a module, and which of the terms of that name


class Ratio(NamedTuple):
    """Of a size in the present code to the same in the old."""

    unchanged: Difference
    log: float
    step: int  # at which both were measured
    predicted: float = 0.0  # by the weights of the term, as a logarithm too


def ratios(comparison: Comparison, old: Trace, new: Trace) -> dict[Key, Ratio]:
    """Each at the first step that has it, since later ones also differ by what has been learnt."""
    found: dict[Key, Ratio] = {}
    for ratio in (*_of_terms(comparison), *_of_steps(comparison, old, new)):
        term, module = ratio.unchanged.term, ratio.unchanged.module
        found[next(key for n in range(len(found) + 1) if (key := (term, module, n)) not in found)] = ratio
    return found


def _of_terms(comparison: Comparison) -> Iterator[Ratio]:
    for unchanged, old, new, weights in comparison.reaching:
        before = dict(old.history)
        logs = ((step, _log_ratio(before.get(step), norm)) for step, norm in new.history)
        for step, log in logs:
            if log is not None:
                yield Ratio(unchanged, log, step, _log_ratio(*weights) or 0.0)
                break


def _of_steps(comparison: Comparison, old: Trace, new: Trace) -> Iterator[Ratio]:
    """What a step is given also shows accumulation, clipping, and terms that have no norm of their own."""
    before = {comparison.names.get(name): norm for name, norm in _stepped_norms(old).items()}
    blank = {pair.unchanged.module: pair.unchanged for pair in comparison.reaching}
    for name, norm in _stepped_norms(new).items():
        if name in blank and (log := _log_ratio(before.get(name), norm)) is not None:
            yield Ratio(blank[name]._replace(term="", site=None, old_site=None), log, 0)


def _stepped_norms(trace: Trace) -> dict[str, float]:
    norms: dict[str, float] = {}
    for name, parameter in zip(row_names(trace.parameters), trace.parameters, strict=True):
        if parameter.gradient.stepped:
            norms[name] = math.hypot(norms.get(name, 0.0), parameter.gradient.first_norm)
    return norms


def _log_ratio(old: float | None, new: float | None) -> float | None:
    return math.log(abs(new / old)) if old and new and math.isfinite(old) and math.isfinite(new) else None


def candidates(pairs: Sequence[Mapping[Key, Ratio]]) -> dict[Key, list[float]]:
    """The ratios that may be changes: they are large in the first pair, or their weight has changed."""
    return {
        key: [pair[key].log for pair in pairs]
        for key, first in pairs[0].items()
        if max(abs(first.log), abs(first.predicted)) >= LEAST and all(key in pair for pair in pairs)
    }


def is_exact(logs: Sequence[float]) -> bool:
    return max(logs) - min(logs) < SAME


def changes(pairs: Sequence[Mapping[Key, Ratio]]) -> Iterator[Difference]:
    """Those that stand out from the noise between at least two pairs of runs."""
    found = candidates(pairs)
    spreads = [stdev(logs) for logs in found.values() if not is_exact(logs)]
    for key, logs in found.items():
        unchanged, _, _, predicted = pairs[0][key]
        mean = fmean(logs)
        # A few ratios may agree by chance, so none is taken to be steadier than is usual in this program.
        noise = 0.0 if is_exact(logs) else max(stdev(logs), median(spreads))
        is_as_weighted = (
            abs(predicted) >= max(LEAST, 2 * noise) and abs(mean - predicted) < abs(predicted) / 3
        )
        if noise and is_as_weighted:
            yield unchanged._replace(kind="size", factor=math.exp(predicted))
        elif abs(mean) >= max(LEAST, _DEVIATIONS * noise):
            yield unchanged._replace(kind="size", factor=math.exp(mean))
