"""What `--against` has found, as sentences, as annotations and as JSON."""

import argparse
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from gradsense.agent.counting import listing
from gradsense.cli import reporting
from gradsense.cli.map.json import place_as_json
from gradsense.cli.output import github
from gradsense.display.escaping import counted, line_start, printable
from gradsense.display.map_text import STOPS, row_label
from gradsense.display.places import Place, place_of, shown_path
from gradsense.findings import Span
from gradsense.gradient_map.differences import Difference
from gradsense.gradient_map.folding import folded
from gradsense.gradient_map.sizes import LEAST
from gradsense.gradient_map.view import GradientMap
from gradsense.source.text import Source
from gradsense.trace import Stop
from gradsense.workspace.comparing import past
from gradsense.workspace.comparing.reading import Compared

_BEFORE = {
    "absent": "it did not depend on {it}",
    "stopped": "every route was stopped",
    "frozen": "{it_was} frozen",
    "negligible": "its gradient there was negligible",
}
_AFTER = {
    "absent": "it no longer depends on {it}",
    "stopped": "every route is stopped",
    "frozen": "{it_is} frozen",
    "negligible": "its gradient there is negligible",
}
_FREEZES = {"frozen": "frozen", "perhaps-frozen": "frozen on a condition"}
_SENTENCES = {
    "term-added": "{term} is new, and trains {modules}",
    "term-removed": "{term} trained {modules}, and is no longer seen in a backward",
    "stop-added": "{term} has a new stop on a route to {modules}",
    "stop-removed": "{term} has lost a stop on a route to {modules}",
    "stepped": "an optimizer now steps {modules} on the gradient of {term}",
    "not-stepped": "no optimizer steps {modules} on the gradient of {term} any more",
}


class Remark(NamedTuple):
    """The differences of one term that are alike."""

    message: str
    place: Place | None  # in the present code
    label: str
    details: tuple[str, ...]


class DifferenceReport:
    def __init__(self, compared: Compared, source_of: Callable[[str], Source]) -> None:
        self._compared, self._source_of = compared, source_of
        self._revision, self._old_source_of = compared.commit.revision, past.reader(compared.commit)

    @property
    def status(self) -> int:
        return int(bool(self._compared.differences))

    @property
    def has_cells(self) -> bool:
        return bool(self._compared.cells)

    def show(self, args: argparse.Namespace) -> None:
        """In any format but JSON."""
        notes = [f"note: {printable(note)}" for note in self._compared.notes]
        if args.output_format == "github":
            reporting.emit("".join(map(_annotation, self._remarks)), args, sys.stdout)
            print(*notes, self._summary(), sep="\n", file=sys.stderr)
            return
        lines = []
        for message, _, label, details in self._remarks:
            lines.append(line_start(f"{label}: {message}" if label else message))
            lines += [f"  {printable(detail)}" for detail in details if args.output_format == "full"]
        reporting.emit("".join(f"{line}\n" for line in (*lines, *notes, self._summary())), args, sys.stdout)

    def as_json(self) -> dict[str, Any]:
        def one(found: Difference) -> dict[str, Any]:
            return {
                **{
                    name: getattr(found, name)
                    for name in ("kind", "term", "module", "before", "after", "factor")
                },
                "message": _sentence([found]),
                **place_as_json(found.site, self._source_of),
                "old": place_as_json(found.old_site, self._old_source_of) or None,
                "stops": [place_as_json(stop.site, self._source_of) for stop in found.stops],
                "old_stops": [place_as_json(stop.site, self._old_source_of) for stop in found.old_stops],
                **({"program": shown_path(found.program)} if found.program else {}),
                **({"reason": found.assumption} if found.assumption else {}),
            }

        commit, differences, cells, unknown, notes = self._compared
        return {
            "revision": commit.revision,
            "commit": commit.name,
            "differences": list(map(one, differences)),
            "cells": cells,
            "unknown": unknown,
            "notes": list(notes),
        }

    def _summary(self) -> str:
        _, differences, cells, unknown, _ = self._compared
        found = counted(len(self._remarks), "difference") if differences else "No difference"
        unread = f" The state of {counted(unknown, 'cell')} could not be read in one revision or both."
        return printable(
            f"{found} from {self._revision} in {counted(cells, 'cell')}.{unread * bool(unknown)}"
        )

    def _groups(self) -> list[list[Difference]]:
        """Several programs may show the same, if they share a file."""
        groups: dict[Hashable, list[Difference]] = {}
        for found in self._compared.differences:
            sites = [tuple(stop.site for stop in stops) for stops in (found.stops, found.old_stops)]
            states = (found.before, found.after) if found.kind == "state" else ()
            size = found.factor and round(math.log(found.factor) / LEAST)
            key = found.kind, found.term, found.site, found.old_site, *states, *sites, size
            groups.setdefault(key, []).append(found)
        return list(groups.values())

    @cached_property
    def _remarks(self) -> list[Remark]:
        """A helper that computes several terms may give them all the same one."""
        return list(dict.fromkeys(self._worded()))

    def _worded(self) -> Iterator[Remark]:
        for group in self._groups():
            first = group[0]
            details = [f"now: {_stop_text(stop, self._label)}" for stop in first.stops]
            details += [f"was: {_stop_text(stop, self._old_label)}" for stop in first.old_stops]
            details += [f"assumed: {first.assumption}"] * bool(first.assumption)
            label = (
                self._label(first.site) if first.site else first.old_site and self._old_label(first.old_site)
            )
            # A pull request shows an annotation beside the lines that it changes.
            site = first.stops[0].site if first.stops else first.site
            yield Remark(
                _sentence(group), site and place_of(site, self._source_of), label or "", tuple(details)
            )

    def _label(self, site: Span) -> str:
        return place_of(site, self._source_of).label(with_column=False)

    def _old_label(self, site: Span) -> str:
        return f"{self._revision}:{place_of(site, self._old_source_of).label(with_column=False)}"


def _stop_text(stop: Stop, label: Callable[[Span], str]) -> str:
    how = _FREEZES.get(stop.how) or f"stopped by {STOPS.get(stop.how, stop.how)}"
    return f"{how} at {label(stop.site)}"


def _sentence(group: Sequence[Difference]) -> str:
    first = group[0]
    rows = folded(dict.fromkeys(found.module for found in group))
    modules = listing([f"`{row_label(row, GradientMap(model=first.model))}`" for row in rows])
    is_one = len({found.module for found in group}) == 1
    words = {"it": "it", "it_is": "it is", "it_was": "it was"}
    words = words if is_one else {"it": "them", "it_is": "they are", "it_was": "they were"}
    trains = "passes a gradient to" if first.is_result else "trains"
    words |= {"term": f"`{first.term}`", "modules": modules, "trains": trains}
    if first.kind == "size":
        factor = median(found.factor or 1.0 for found in group)
        size = f"{factor:.2g}" if factor < 10 else f"{factor:,.0f}"
        template = "{term} now gives {modules}" if first.term else "a step now gives {modules}"
        return f"{template.format(**words)} {size} times the gradient"
    if first.kind != "state":
        template = _SENTENCES[first.kind]
    elif first.after == "reaches":
        template = "{term} now also {trains} {modules}; before, " + _BEFORE[first.before]
    elif first.before == "reaches":
        template = "{term} no longer {trains} {modules}: " + _AFTER[first.after]
    else:
        template = "{term} still gives no gradient to {modules}: "
        template += f"{_AFTER[first.after]}; before, {_BEFORE[first.before]}"
    return template.format(**words)


def _annotation(remark: Remark) -> str:
    first = f"{remark.label}: {remark.message}" if remark.label else remark.message
    return github.annotation("warning", "against", remark.place, [first, *remark.details])
