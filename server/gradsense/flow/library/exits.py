"""Calls that refuse a tensor with a graph. The gate asks whether a fix would hand them one."""

import ast
from collections.abc import Iterable

from gradsense.flow.graph import OPAQUE
from gradsense.flow.run import Run
from gradsense.flow.values import Data

# They convert what they are given with NumPy.
TAKE_ARRAYS = frozenset({"cv2", "matplotlib", "pandas", "PIL", "scipy", "seaborn", "skimage", "sklearn"})
# They refuse any tensor, so a number that becomes one breaks them even without its graph.
TAKE_NUMBERS = frozenset({"json", "statistics", "yaml"})


def note(run: Run, given: Iterable[Data], where: ast.expr, *, any_tensor: bool = False) -> None:
    for data in given:
        live = data.node.under(run.guard).live
        if live > OPAQUE or (data.is_tensor and (live or any_tensor)):
            run.log.exits.add((run.frame.source, where))
