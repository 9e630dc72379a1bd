"""The places where a gradient ends."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span


class Stop(NamedTuple):
    """An operation that passes a value on and no gradient back, whether or not that is meant."""

    site: Span
    how: str  # a `facts.graph.CutKind`, "no-grad", or another key that cli/map/text.py has words for
    behind: tuple[int, ...] = ()  # the parameters that its input depends on
    basis: Basis = OBSERVED
