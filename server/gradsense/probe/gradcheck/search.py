"""Decides from trials whether one backward gives the slope of its loss, and which line is to blame if not.

Two questions are kept apart. With every stopped value held, does autograd give the slope? And does
releasing a trip or an overwrite change that slope? A warning needs a trial that singles out its line.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gradsense.agent.gradcheck.orders import Direction, Order
from gradsense.probe.gradcheck.results import CheckedBackward, Departure, ModuleShare, Undecided
from gradsense.probe.gradcheck.slopes import Slope, best_slope

_FLOAT32 = 2.0**-23
_CHANGE = 2500  # of the loss in one step, in units of its rounding error
_SHORTEST, _LONGEST = 3e-5, 1e-2  # steps, as shares of the weights' norm
# The rest are shares of the slope.
_AGREEMENT = 0.02
_QUIET = 0.005  # noise that leaves no doubt
_FAULT = 0.01
_TRACE = 0.001  # enough to list a stop, or to look for the module in which it matters
_OWN_ERROR = 0.03  # of what passes through a backward or a hook
_PLAIN = 0.1  # an error that needs no second direction
_RANDOM_AGREEMENT = 0.2
_MOST_GROUPS = 8

_RELEASED_FAULTS = ("trip", "overwrite")
_SUPPLIED_FAULTS = ("backward", "hook")


class LeafSlopes(NamedTuple):
    """What autograd claims for a move of one leaf."""

    module: str
    gradient: float
    random: float
    spread: float  # the typical size of `random`


class SeparatePass(NamedTuple):
    stop: int
    leaves: tuple[int, ...]  # those that it uses


class RecordedStep(NamedTuple):
    loss: float
    precision: float
    leaves: tuple[LeafSlopes, ...]
    stops: tuple[Departure, ...]
    fed: tuple[int, ...]  # the stops with a `detach` on the way to them
    passes: tuple[SeparatePass, ...]


class TrialReading(NamedTuple):
    loss: float
    claimed: Mapping[int, float]  # the two sides of each backward's and hook's balance
    given: Mapping[int, float]
    moved: Sequence[int]  # the stops whose values would have changed
    inputs: Mapping[int, float]  # by a layer's weight, a checksum of its inputs that have no graph


class _Move(NamedTuple):
    direction: Direction
    leaves: tuple[int, ...]
    claimed: float  # autograd's slope
    size: float  # what a difference is compared with
    step: float


class FaultSearch:
    def __init__(self, recorded: RecordedStep, trial: Callable[[Order], TrialReading]) -> None:
        self._recorded, self._trial, self._stops = recorded, trial, list(recorded.stops)
        self._resolution = max(recorded.precision, _FLOAT32) * abs(recorded.loss)
        self._reached = [number for number, leaf in enumerate(recorded.leaves) if leaf.gradient]
        self._doubt = ""

    @property
    def _exposed(self) -> list[int]:
        return [stop for stop, one in enumerate(self._stops) if one.kind in _RELEASED_FAULTS]

    def run(self, result: CheckedBackward) -> CheckedBackward:
        """Fills in the result. Raises Undecided."""
        along, across = self._move("gradient", self._reached), self._move("random", self._reached)
        rest = self._unexplained(along, _QUIET)
        for stop, leaves in self._recorded.passes:
            if self._feeds_later_layers(stop, leaves, along):
                self._stops[stop] = self._stops[stop]._replace(kind="trip")
        start = self._read(along, 0)
        supplied = sorted(start.claimed.keys() | start.given.keys())
        suspects = sorted({*self._felt(self._exposed, along), *self._felt(self._exposed, across)})
        suspects += [stop for stop in supplied if self._stops[stop].kind in _SUPPLIED_FAULTS]
        faults = {stop: fault for stop in suspects if (fault := self._fault(stop, along, across))}
        if faults and self._is_made_up_for(faults, along):
            faults = {}
        others = [stop for stop in range(len(self._stops)) if stop not in faults]
        result = result._replace(
            parameters=len(self._reached),
            difference=abs(rest.value) / along.size,
            noise=rest.noise / along.size,
            faults=tuple(faults.values()),
            held=tuple(self._listed(others, supplied, along._replace(step=rest.step))),
        )
        if faults:
            return result._replace(verdict="differs")
        reason = self._doubt_about(rest, along, across)
        return result._replace(verdict="undecided" if reason else "agrees", reason=reason)

    def _move(self, direction: Direction, leaves: Sequence[int]) -> _Move:
        slopes = [self._recorded.leaves[number] for number in leaves]
        claimed = sum(getattr(leaf, direction) for leaf in slopes)
        size = claimed if direction == "gradient" else math.hypot(*(leaf.spread for leaf in slopes))
        step = _CHANGE * self._resolution / size if size else _LONGEST
        return _Move(direction, tuple(leaves), claimed, size, min(max(step, _SHORTEST), _LONGEST))

    def _read(
        self, move: _Move, step: float, released: Sequence[int] = (), fed: Sequence[int] = ()
    ) -> TrialReading:
        order = Order(step, move.direction, move.leaves, tuple(released), tuple(fed))
        return self._trial(order if step else Order())

    def _unexplained(self, move: _Move, enough: float, released: Sequence[int] = ()) -> Slope:
        """The slope of the loss less autograd's, once every backward and hook has been allowed its claim."""

        def remainder(step: float) -> float:
            reading = self._read(move, step, released)
            claims = 0 if released else sum(reading.claimed.values()) - sum(reading.given.values())
            return reading.loss + claims - move.claimed * step

        return best_slope(remainder, move.step, self._resolution, enough * move.size)

    def _withheld(self, stop: int, move: _Move) -> Callable[[float], float]:
        """The part of the loss's change that autograd misses because of this stop."""

        def by_release(step: float) -> float:
            return self._read(move, step, [*trips, stop], fed).loss - self._read(move, step, trips, fed).loss

        def by_balance(step: float) -> float:
            return imbalance(self._read(move, step)) - imbalance(self._read(move, 0))

        def imbalance(reading: TrialReading) -> float:
            return reading.given.get(stop, 0) - reading.claimed.get(stop, 0)

        start = self._read(move, 0)
        trips = self._exposed if self._stops[stop].kind == "score-weight" else []  # which it comes from
        fed = [one for one in (*trips, stop) if one in self._recorded.fed]
        return by_balance if stop in start.claimed or stop in start.given else by_release

    def _feeds_later_layers(self, stop: int, leaves: Sequence[int], move: _Move) -> bool:
        """Whether a pass is only the first half of one. A target feeds no layer, and an action its own."""
        fed = [stop] if stop in self._recorded.fed else []
        with contextlib.suppress(Undecided):
            held, released = (self._read(move, move.step, stops, fed).inputs for stops in ([], [stop]))
            layers = {leaf for leaf, checksum in held.items() if released.get(leaf) != checksum}
            return bool(layers) and layers.isdisjoint(leaves)
        return False

    def _fault(self, stop: int, along: _Move, across: _Move) -> Departure | None:
        """The fault, if this stop clearly changes the slope of the whole, or of one module."""
        whole = None
        for move in (along, across):
            if slope := self._clear_slope(stop, move):
                whole = whole or (slope, move)
                if self._is_large(stop, slope, move):
                    return self._described(stop, slope, move)
        for _, move in self._by_module(stop)[:2] if whole else ():
            if whole and (slope := self._clear_slope(stop, move)) and self._is_large(stop, slope, move):
                return self._described(stop, *whole)
        return None

    def _resolution_of(self, stop: int, move: _Move) -> float:
        """A balance does not go through the loss, so it keeps its digits however little passes."""
        start = self._read(move, 0)
        sides = abs(start.claimed.get(stop, 0)) + abs(start.given.get(stop, 0))
        return min(self._resolution, _FLOAT32 * sides) or self._resolution

    def _clear_slope(self, stop: int, move: _Move) -> Slope | None:
        withheld = self._withheld(stop, move)
        size = move.size
        try:
            if own := abs(self._claim(stop, move, move.step)):
                # However little passes through a backward, it can be all that some module gets.
                size = min(size, own * _FAULT / _TRACE)
            if abs(withheld(move.step)) <= _TRACE * size * move.step / 2:
                return None
            slope = best_slope(withheld, move.step, self._resolution_of(stop, move), _TRACE * size)
        except Undecided as error:
            self._doubt = str(error)
            return None
        if not slope.is_clear and max(abs(slope.value), slope.noise) > _AGREEMENT * move.size:
            self._doubt = "the loss jumps or has a kink beyond a value that leaves autograd's sight"
        return slope if slope.is_clear else None

    def _is_large(self, stop: int, slope: Slope, move: _Move) -> bool:
        claimed = self._claim(stop, move, slope.step)
        # At random, the claim itself can be small by chance.
        least = _OWN_ERROR if claimed and move.direction == "random" else _FAULT
        if abs(slope.value) < max(least * move.size, _OWN_ERROR * abs(claimed)):
            return False
        # Kinks can pass for a slope at one step size by chance, but not for the same one at another.
        withheld, step = self._withheld(stop, move), slope.step * 0.4
        return math.isclose((withheld(step) - withheld(-step)) / (2 * step), slope.value, rel_tol=0.25)

    def _claim(self, stop: int, move: _Move, step: float) -> float:
        """The slope that a backward or a hook claims for what passes through it; zero for any other stop."""
        if stop not in self._read(move, 0).claimed:
            return 0.0
        return (self._read(move, step).claimed[stop] - self._read(move, -step).claimed[stop]) / (2 * step)

    def _described(self, stop: int, slope: Slope, move: _Move) -> Departure:
        claimed = self._claim(stop, move, slope.step) or move.claimed
        true = claimed + slope.value
        modules = [module for module, _ in self._by_module(stop)]
        return self._stops[stop]._replace(
            share=_share(slope.value, move),
            modules=tuple(module for module in modules if module.share >= _FAULT),
            is_flipped=move.direction == "gradient" and claimed != 0 and true / claimed < -0.3,
        )

    def _by_module(self, stop: int) -> list[tuple[ModuleShare, _Move]]:
        """The stop's share of the slope of each group of modules, the worst first."""
        found = []
        modules = {number: self._recorded.leaves[number].module for number in self._reached}
        for name, leaves in _groups(modules):
            shares = []
            # An error at right angles to the gradient shows only at random.
            for move in (self._move("gradient", leaves), self._move("random", leaves)):
                if move.size * move.step > 100 * self._resolution_of(stop, move):
                    with contextlib.suppress(Undecided):
                        slope = self._withheld(stop, move)(move.step) / move.step
                        shares.append((ModuleShare(name, _share(slope, move)), move))
                if shares and shares[0][0].share >= _PLAIN:
                    break
            found += sorted(shares)[-1:]
        return sorted(found, key=lambda pair: -pair[0].share)

    def _is_made_up_for(self, faults: Mapping[int, Departure], along: _Move) -> bool:
        """Whether the departures cancel, as where a hook supplies the gradient of a `no_grad` solver."""
        supplied = self._read(along, 0).claimed
        held = [stop for stop in range(len(self._stops)) if stop not in supplied]
        wrong = abs(sum(self._withheld(stop, along)(along.step) for stop in faults)) / along.step
        if not held or not supplied or wrong < _AGREEMENT * along.size:
            return False
        return abs(self._unexplained(along, _QUIET, held).value) < wrong / 4

    def _listed(self, stops: list[int], supplied: list[int], along: _Move) -> Iterator[Departure]:
        """The departures that are no fault, with their shares."""
        others = [number for number in range(len(self._recorded.leaves)) if number not in self._reached]
        for move in (along, self._move("random", others)) if others else (along,):
            felt = self._felt([stop for stop in stops if stop not in supplied], move)
            if self._exposed:
                felt += [stop for stop in stops if self._stops[stop].kind == "score-weight"]
            for stop in [stop for stop in stops if stop in felt or stop in supplied]:
                with contextlib.suppress(Undecided):
                    change = self._withheld(stop, move)(move.step)
                    if abs(change) > max(4 * self._resolution, _TRACE * move.size * move.step):
                        stops.remove(stop)
                        yield self._stops[stop]._replace(share=_share(change / move.step, move))
        yield from (self._stops[stop] for stop in stops if self._stops[stop].kind == "carried")

    def _felt(self, stops: list[int], move: _Move) -> list[int]:
        """Those that may matter to the loss. Most only feed a log, which one trial shows for them all."""
        with contextlib.suppress(Undecided):
            fed = [stop for stop in stops if stop in self._recorded.fed]
            held = self._read(move, move.step, (), fed) if stops else None
            stops = [stop for stop in stops if held and stop in held.moved]
            if held and stops and self._read(move, move.step, stops, fed).loss == held.loss:
                return []
        return stops

    def _doubt_about(self, rest: Slope, along: _Move, across: _Move) -> str:
        difference, noise = abs(rest.value) / along.size, rest.noise / along.size
        if rest.is_clear and difference > _AGREEMENT:
            return f"the slopes differ by {difference:.0%}, but no trial singled out a line"
        if noise > _AGREEMENT / 2 or difference > _AGREEMENT:
            return (
                f"the noise is {max(noise, difference):.0%} of the slope, "
                "as with low precision, a discrete choice or a kink"
            )
        aside = self._unexplained(across, _RANDOM_AGREEMENT)
        if aside.is_clear and abs(aside.value) > _RANDOM_AGREEMENT * across.size:
            return "the slopes differ in a random direction, but no trial singled out a line"
        return self._doubt


def _share(withheld: float, move: _Move) -> float:
    """Of autograd's slope or the true one, whichever is larger. A reversal comes to 200%."""
    return abs(withheld) / (max(move.size, abs(move.claimed + withheld)) or 1)


def _groups(modules: Mapping[int, str]) -> list[tuple[str, list[int]]]:
    """The leaves by module, as finely as a few groups allow."""
    depth = max(name.count(".") for name in modules.values()) + 1
    while True:
        found: dict[str, list[int]] = {}
        for leaf, name in modules.items():
            found.setdefault(".".join(name.split(".")[:depth]), []).append(leaf)
        parents = {".".join(name.split(".")[: depth - 1]) for name in found}
        if len(found) <= _MOST_GROUPS or len(parents) < _MOST_GROUPS // 2:
            break
        depth -= 1
    names, width = list(found), math.ceil(len(found) / _MOST_GROUPS)
    runs = [names[start : start + width] for start in range(0, len(names), width)]
    return [
        (" to ".join(dict.fromkeys((run[0], run[-1]))), [n for name in run for n in found[name]])
        for run in runs
    ]
