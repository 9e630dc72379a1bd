"""The places where a tensor with a graph is kept."""

from typing import Literal, NamedTuple

from gradsense.findings import Span

# write: its value is written into another tensor, which joins its graph.
StoreKind = Literal["variable", "attribute", "container", "write"]


class Store(NamedTuple):
    """A variable, attribute, container or tensor that keeps a value with a graph."""

    site: Span  # the statement; for a write, it may be the call alone
    how: StoreKind = "variable"
    name: str = ""  # of what holds it, for a message
    is_tuple: bool = False  # it is stored in a tuple, as an LSTM's state is
    is_sum: bool = False  # it is a total, to which more is added
    may_be_reset: bool = False  # code that was not followed may put something else there
    value: Span | None = None  # the expression that brings the graph
    is_number: bool = False
