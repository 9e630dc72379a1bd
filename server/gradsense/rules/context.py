"""What a rule may look at besides the fact that it judges."""

import ast
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, TypeVar

from gradsense.facts import Evidence, Fact
from gradsense.findings import Fix, Span
from gradsense.rules.editing.code import Code
from gradsense.source.text import Source

F = TypeVar("F", bound=Fact)

_LONGEST_QUOTE = 48
_LONGEST_LIST = 3


class Context:
    def __init__(self, evidence: Evidence, source_of: Callable[[str], Source]) -> None:
        self.live = evidence.witness == "probe"
        self.joint_fixes: dict[ast.stmt, Fix] = {}  # one that covers several findings is built once
        self._source_of = source_of
        self._by_program = evidence.by_program
        self._files: dict[str, Code] = {}
        self._facts: dict[type, dict[Span, list[Fact]]] = {}
        for fact, *_ in evidence.observations:
            self._facts.setdefault(type(fact), {}).setdefault(fact.site, []).append(fact)
        self._of_kind: dict[type, list[Any]] = {
            kind: list(chain.from_iterable(by_site.values())) for kind, by_site in self._facts.items()
        }

    def code(self, place: Span) -> Code:
        if place.path not in self._files:
            self._files[place.path] = Code(self._source_of(place.path))
        return self._files[place.path]

    def facts_at(self, kind: type[F], site: Span) -> list[F]:
        """Every report of this kind on one site: there is one for each call path."""
        return [fact for fact in self._facts.get(kind, {}).get(site, ()) if isinstance(fact, kind)]

    def names_at(self, kind: type[F], site: Span, names_of: Callable[[F], Iterable[str]]) -> list[str]:
        """From the one program that reports the most: its `model.head` is another's `net.head`."""
        programs = [[seen.fact for seen in program] for program in self._by_program]
        names = (
            [
                name
                for fact in facts
                if isinstance(fact, kind) and fact.site == site
                for name in names_of(fact)
            ]
            for facts in programs or [self.facts_at(kind, site)]
        )
        return max(names, key=lambda one: len(set(one)))

    def facts(self, kind: type[F]) -> Sequence[F]:
        return self._of_kind.get(kind, ())

    def sites(self, kind: type) -> list[Span]:
        return list(self._facts.get(kind, ()))

    def quote(self, place: Span) -> str:
        """The user's own code, on one short line, in backticks."""
        text = " ".join(self.code(place).source.text_at(place).split())
        if len(text) > _LONGEST_QUOTE:  # the end stays, because the last method is often the point
            text = f"{text[: _LONGEST_QUOTE // 2]}...{text[-_LONGEST_QUOTE // 2 :]}"
        return f"`{text}`"


def listing(names: Iterable[str], otherwise: str) -> str:
    """The names in backticks, as in "`a`, `b` and `c`"; or `otherwise` if there is none."""
    shown = [f"`{name}`" for name in dict.fromkeys(names) if name]
    if len(shown) > _LONGEST_LIST:
        shown[_LONGEST_LIST - 1 :] = [f"{len(shown) - _LONGEST_LIST + 1} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:]))) or otherwise


def named(name: str, otherwise: str = "this tensor") -> str:
    return listing([name], otherwise)
