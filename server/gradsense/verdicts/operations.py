"""Walks the graphs of a trace."""

from collections.abc import Callable, Collection, Sequence

from gradsense.trace.operations import GraphOperation

Operations = Sequence[GraphOperation]


def names(text: str) -> frozenset[str]:
    """The words of a text, as a set."""
    return frozenset(text.split())


# Their results are elements of their operands.
REGROUPING = names(
    """either index gather index_select masked_select take_along_dim narrow select split chunk unbind stack
    cat concat view view_as reshape reshape_as flatten squeeze unsqueeze expand expand_as repeat flip t
    transpose permute contiguous clone copy setitem to type type_as float double half cpu cuda"""
)
SCALING = names("mul div neg")
LINEAR = REGROUPING | SCALING | names("add sub sum mean")


def below(
    graph: Operations,
    top: int,
    through: Collection[str] | None = None,
    within: Callable[[GraphOperation], bool] = lambda _: True,
) -> list[int]:
    """`top` and what it is computed from, down to the first on each route that fails either test."""
    found = [top]
    for position in found:
        if (through is None or graph[position].name in through) and within(graph[position]):
            found += [operand for operand in graph[position].operands if operand not in found]
    return found


def ends(graph: Operations, top: int, through: Collection[str]) -> list[int]:
    """The operations at which `below` stops."""
    return [position for position in below(graph, top, through) if graph[position].name not in through]


def parameters_behind(graph: Operations, top: int) -> frozenset[int]:
    """The parameters that `top` is computed from."""
    return frozenset(index for position in below(graph, top) for index in graph[position].parameters)
