"""How the user's code refers to a value."""

import re
from collections import deque
from collections.abc import Iterator

from gradsense.flow.places import Frame, Site
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance, Value

MOST_ATTRIBUTE_HOPS = 4


def expression_for(frame: Frame, wanted: Value) -> str:
    """How code in `frame` can refer to a value, such as `model.encoder`; empty if it cannot."""
    return next((text for text, value in expressions(frame) if value is wanted), "")


def expressions(frame: Frame) -> Iterator[tuple[str, Value]]:
    """What code in `frame` can refer to, by the shortest expressions first."""
    queue: deque[tuple[str, Value]] = deque()
    scope: Frame | None = frame
    while scope is not None:
        queue.extend(scope.variables.items())
        scope = scope.enclosing
    seen: set[Value] = set()
    while queue:
        text, value = queue.popleft()
        yield text, value
        if type(value) in (Instance, Data) and value not in seen and text.count(".") < MOST_ATTRIBUTE_HOPS:
            seen.add(value)
            assert isinstance(value, Instance | Data)
            queue.extend((f"{text}.{n}", v) for n, v in (value.attributes or {}).items() if n.isidentifier())


def mentioned_elsewhere(run: Run, site: Site, attribute: str) -> bool:
    """Whether a function that this run did not enter touches the attribute."""
    source = site.frame.source
    for match in re.finditer(rf"\.{re.escape(attribute)}\b", source.bare_text):
        line = source.bare_text.count("\n", 0, match.start()) + 1
        if not any(n.lineno <= line <= (n.end_lineno or 0) for n in run.log.entered):
            return True
    return False
