"""The order in which guesses are tried: those that got furthest are repaired first."""

from __future__ import annotations

import heapq
import itertools
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from . import polishing, repairs, usage
from .arguments import Constructions
from .choices import ModelChoice, NoChoice
from .clues import Clues
from .inputs import Feeds, is_data
from .trials import TAG, Trials, TriedGuess
from .values import SEQUENCES, SIZE, Compound, Draw, Omitted, Route, Written, name_of, replaced, walk, written

_MOST_OPTIONS, _MOST_FIELDS = 60, 200
# Costs count attempts on a small model, so that a search takes the same course on any machine.
_MOST_COST, _SECOND_LOOK_COST, _POLISHING_COST, _QUICK_WORK = 8000, 400, 40, 8
_HOPELESS = r"AbsentImport|No module named|cannot import name"


class Guess(NamedTuple):
    tree: Compound  # with the parts `init` and, once that has been built, `input`
    is_faithful: bool = False  # new fields take the project's own sizes
    first: Mapping[Route, Any] = MappingProxyType({})  # what the changed places held at first

    def changed(self, change: dict[Route, Any]) -> Guess:
        tree, places = self.tree, dict(walk(self.tree))
        first = {**{route: places[route] for route in change if route in places}, **self.first}
        for route, value in change.items():
            tree = replaced(tree, route, value)
        return self._replace(tree=tree, first=first)


class Level:
    """The untried changes to all the guesses that got equally far."""

    def __init__(self) -> None:
        self.spent = 0.0
        # The smallest ratio so far between two sizes that should be equal, as a logarithm.
        self.gap = math.inf
        self.messages: Counter[str] = Counter()
        self.queues: dict[object, list[tuple[float, int, Guess, dict[Route, Any]]]] = {}
        self._taken: Counter[object] = Counter()

    def add(self, cost: float, order: int, guess: Guess, change: dict[Route, Any]) -> None:
        heapq.heappush(self.queues.setdefault(tuple(change), []), (cost, order, guess, change))

    def take(self) -> tuple[float, Guess]:
        """The cheapest. A place grows dearer each time that it is changed, so that others get their turn."""
        places = min(self.queues, key=lambda at: self.queues[at][0][0] + 0.5 * math.log2(1 + self._taken[at]))
        self._taken[places] += 1
        cost, _, guess, change = heapq.heappop(self.queues[places])
        if not self.queues[places]:
            del self.queues[places]
        return cost, guess.changed(change)


class Exploration:
    def __init__(self, blank: ModelChoice, constructions: Constructions, deadline: float) -> None:
        """`blank` has the user's own expressions, if any."""
        self._blank, self._constructions = blank, constructions
        self.trials = Trials(deadline, is_guessed=not blank.input)
        self.furthest: tuple[ModelChoice, TriedGuess] | None = None
        self._levels: dict[tuple[int, int], Level] = {}
        self._tried: set[str] = set()
        self._order = itertools.count()
        self._budget: float = _MOST_COST
        self._feeds: Feeds | None = None
        self._options: dict[object, list[Any]] = {}

    def run(self, seeds: list[Guess]) -> tuple[Guess, TriedGuess] | None:
        large, seeds = [], list(seeds)
        for seed in seeds:
            guess, attempt = self._try(seed)
            if attempt and not attempt.clues:
                return self._polished(guess, attempt)
            if attempt and attempt.clues and attempt.clues.message.startswith("TooLarge"):
                large.append(guess)
                free = [at for at, value in walk(guess.tree) if type(value) is int and value == SIZE]
                seeds += [guess.changed(dict.fromkeys(free, 4))] if free else []

            elif attempt:
                large.clear()
                self._expand(guess, attempt, 0)
        if large and not self.trials.allows_large:  # so it is not for a guess that it is large
            self.trials.allows_large = True
            self._tried.clear()
            return self.run(large[-1:])
        doubtful: list[tuple[Guess, TriedGuess]] = []  # they work, but perhaps only by a quirk of the guess
        while (level := self._next_level()) and time.monotonic() < self.trials.deadline:
            cost, changed = level.take()
            guess, attempt = self._try(changed)
            level.spent += attempt.cost if attempt else 0.1
            if attempt and attempt.clues:
                self._expand(guess, attempt, cost)
            elif attempt:
                guess, attempt = (guess, attempt) if attempt.is_constant else self._polished(guess, attempt)
                if not (
                    attempt.is_constant
                    or (attempt.flaws and polishing.is_degenerate(guess.tree, guess.first))
                ):
                    return guess, attempt
                doubtful.append((guess, attempt))
                self._budget = min(self._budget, self._spent() + _SECOND_LOOK_COST)
        return min(doubtful, key=lambda pair: (pair[1].is_constant, pair[1].flaws), default=None)

    def choice(self, guess: Guess, tag: str = "") -> ModelChoice:
        parts = dict(guess.tree.parts)
        choice = self._blank._replace(init=written(parts["init"], tag, ("init",)))
        if choice.input or "input" not in parts or self._feeds is None:
            return choice
        given = [(key, part) for key, part in parts["input"].parts if not isinstance(part, Omitted)]
        data = [(at, key) for at, (key, _) in enumerate(given) if at and is_data(str(key))]
        choice = choice._replace(data=frozenset(itertools.chain(*data)))
        is_leading = given == list(parts["input"].parts[: len(given)])
        head = "tuple" if is_leading and all(self._feeds.is_positional(key) for key, _ in given) else "dict"
        if head == "tuple" and len(given) == 1 and isinstance(given[0][1], Draw):
            return choice._replace(input=written(given[0][1], tag, ("input", given[0][0])))
        return choice._replace(input=written(parts["input"]._replace(head=head), tag, ("input",)))

    def _spent(self) -> float:
        return sum(level.spent for level in self._levels.values())

    def _next_level(self) -> Level | None:
        levels = [level for _, level in sorted(self._levels.items(), reverse=True) if level.queues]
        if self._spent() > self._budget:
            return None
        ranked = ((level.spent + 20) * (1 + rank) ** 1.5 for rank, level in enumerate(levels))
        return min(zip(ranked, levels), key=lambda pair: pair[0], default=(0, None))[1]

    def _expand(self, guess: Guess, attempt: TriedGuess, cost: float) -> None:
        clues = attempt.clues
        assert clues is not None
        is_new = attempt.progress not in self._levels
        level = self._levels.setdefault(attempt.progress, Level())
        repeats = level.messages[clues.message]
        level.messages[clues.message] += 1
        if repeats > 1 or len(level.messages) > 80 or re.search(_HOPELESS, clues.message):
            return
        # A mismatch that has shrunk is worth following, although the same line still fails.
        gap = min((abs(math.log(a / b)) for a, b in clues.pairs), default=math.inf)
        base = 0.0 if is_new else 0.5 if gap < 0.7 * level.gap else 0.6 * max(cost, 1) + 1.2 + 2 * repeats
        level.gap = min(level.gap, gap)
        sizes = self._feeds.sizes if self._feeds and attempt.progress[0] else []
        proposed = repairs.changes(guess.tree, clues, lambda route: self._others(guess, route), sizes)
        for extra, change in proposed:
            is_device = (
                any(name_of(route).endswith("device") for route in change) and "evice" not in clues.message
            )
            if change and not is_device:
                level.add(base + extra, next(self._order), guess, change)

    def _try(self, guess: Guess) -> tuple[Guess, TriedGuess | None]:
        """Runs a guess, adding each field that turns out to be read. No attempt if it was tried before."""
        attempt = None
        for _ in range(_MOST_FIELDS):
            text = written(guess.tree)
            text += "*" * (guess.is_faithful and "Fields(" in text)  # it will be filled in otherwise
            if text in self._tried:
                return guess, None
            self._tried.add(text)
            guess, attempt = self._attempt(guess)
            routes = self._missing(guess, attempt.clues) if attempt.clues else []
            if not routes or time.monotonic() > self.trials.deadline:
                break
            guess = guess.changed({route: self._first(guess, route, attempt) for route in routes})
        if attempt and (self.furthest is None or attempt.progress > self.furthest[1].progress):
            self.furthest = self.choice(guess), attempt
        return guess, attempt

    def _attempt(self, guess: Guess, afresh: bool = False) -> tuple[Guess, TriedGuess]:
        previous = self.trials.model
        if failure := self.trials.build(self.choice(guess, TAG), afresh):
            return guess, failure
        model, parts = self.trials.model, dict(guess.tree.parts)
        assert model is not None
        if not callable(getattr(model, self._blank.method, None)):
            raise NoChoice(f"{self._blank.place[2]} has no method {self._blank.method}")
        if model is not previous:
            held = [(name_of(at), getattr(value, "default", value)) for at, value in walk(parts["init"])]
            given = [("", int(number)) for number in re.findall(r"\b\d+\b", self._blank.init)]
            self._feeds = Feeds(model, self._blank.method, [*given, *held])
        if "input" not in parts and not self._blank.input and self._feeds:
            guess = guess.changed({("input",): self._feeds.call()})
        attempt = self.trials.run(self.choice(guess, TAG))
        if (
            not attempt.clues
            and model is previous
            and self._blank.built is None
            and not self.trials.allows_large
        ):
            return self._attempt(guess, afresh=True)  # earlier attempts may have left something in the model
        building = 0 if model is previous else self.trials.cost_to_build
        return guess, attempt._replace(cost=attempt.cost + building)

    def _missing(self, guess: Guess, clues: Clues) -> list[Route]:
        """The places of the fields or keywords that the code asks for and the guess lacks."""
        places = dict(walk(guess.tree))
        owner, keys = clues.owner, [clues.key]
        if lacking := re.search(r"missing \d+ required .*arguments?: (.*)", clues.message):
            owner, keys = clues.spread, re.findall(r"'(\w+)'", lacking[1])
        if owner is None and clues.reads_keywords:
            owner = ("input",) if self.trials.model is not None else ("init",)
        if owner is None or not isinstance(places.get(owner), Compound):
            return []
        routes = [(*owner, key) for key in keys if isinstance(key, str) and not key.startswith("_")]
        return [route for route in routes if isinstance(places.get(route, Omitted(None)), Omitted)]

    def _first(self, guess: Guess, route: Route, attempt: TriedGuess) -> Any:
        """For a new field, of the kind that the statement which reads it needs."""
        kinds = usage.kinds_in(attempt.clues.statement if attempt.clues else [], route[-1])
        options = self._others(guess, route)
        if "fields" in kinds:
            return Compound("Fields")
        plain = (each for each in options if getattr(each, "head", "list") in (*SEQUENCES, "Fields"))
        return options[0] if "called" in kinds else next(plain, options[0])

    def _others(self, guess: Guess, route: Route) -> list[Any]:
        places = dict(walk(guess.tree))
        if route[0] == "input" and self._feeds:
            draws = ((at, value) for at, value in places.items() if at[:1] == ("input",))
            at, first = next(((at, value) for at, value in draws if isinstance(value, Draw)), (route, None))
            options = self._feeds.options(name_of(route), None if at == route else first)
            return list(itertools.islice(options, _MOST_OPTIONS))
        heads = [places[route[:end]].head for end in range(1, len(route))]
        head = next((each for each in reversed(heads) if self._constructions.is_class(each)), heads[0])
        key = head, name_of(route), guess.is_faithful
        if key not in self._options:
            found = {written(each): each for each in self._constructions.options(*key, depth=len(route) // 3)}
            self._options[key] = list(found.values())[:_MOST_OPTIONS]
        return self._options[key]

    def _polished(self, guess: Guess, attempt: TriedGuess) -> tuple[Guess, TriedGuess]:
        """A guess nearby under which more weights get a gradient, so that none is blamed for the guess."""
        best = self._improved(
            (guess, attempt), lambda each: polishing.smaller(each.tree), _is_cheaper, _is_dear
        )
        best = self._improved(best, lambda each: polishing.plainer(each.tree, each.first), _is_as_good, bool)
        return self._improved(
            best,
            lambda each: polishing.fuller(each.tree, lambda route: self._others(each, route)),
            lambda new, old: new.flaws < old.flaws,
            lambda old: old.flaws > 0,
        )

    def _improved(
        self,
        best: tuple[Guess, TriedGuess],
        changes: Callable[[Guess], Iterator[dict[Route, Any]]],
        is_better: Callable[[TriedGuess, TriedGuess], bool],
        is_wanted: Callable[[TriedGuess], bool],
    ) -> tuple[Guess, TriedGuess]:
        spent, waiting = 0.0, changes(best[0])
        while is_wanted(best[1]) and (change := next(waiting, None)) is not None:
            if spent > _POLISHING_COST + 4 * best[1].cost or time.monotonic() > self.trials.deadline:
                break
            guess, attempt = self._try(best[0].changed(change))
            spent += attempt.cost if attempt else 0
            if attempt and not attempt.clues and is_better(attempt, best[1]):
                best, waiting = (guess, attempt), changes(guess)
        return best


def _is_dear(attempt: TriedGuess) -> bool:
    return attempt.work > _QUICK_WORK


def _is_as_good(new: TriedGuess, old: TriedGuess) -> bool:
    return new.flaws <= old.flaws


def _is_cheaper(new: TriedGuess, old: TriedGuess) -> bool:
    return new.flaws <= old.flaws and new.work < 0.7 * old.work


def start(init: Any, is_faithful: bool = False) -> Guess:
    return Guess(Compound("dict", (("init", Written(init) if isinstance(init, str) else init),)), is_faithful)
