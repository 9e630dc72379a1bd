"""Calls that refuse a tensor with a graph. The gate asks whether a fix would hand them one."""

import ast
from collections.abc import Iterable

from gradsense.facts.graph import AutogradError
from gradsense.flow.graph import OPAQUE, ancestors
from gradsense.flow.library.operations import words
from gradsense.flow.places import callee_name, nested
from gradsense.flow.run import Run
from gradsense.flow.values import Data

# They convert what they are given with NumPy.
TAKE_ARRAYS = frozenset({"cv2", "matplotlib", "pandas", "PIL", "scipy", "seaborn", "skimage", "sklearn"})
# They refuse any tensor, so a number that becomes one breaks them even without its graph.
TAKE_NUMBERS = frozenset({"json", "statistics", "yaml"})
# Functions of NumPy and pyplot that always convert. Others, such as `np.squeeze`, call the tensor's method.
CONVERTING = words(
    "array asarray stack concatenate vstack hstack exp log sqrt abs isnan median percentile quantile unique "
    "histogram corrcoef plot imshow scatter"
)

NO_ARRAY = "Can't call numpy() on Tensor that requires grad"
NO_COPY = "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol"
NO_OUT = "functions with out=... arguments don't support automatic differentiation"


def note(run: Run, given: Iterable[Data], where: ast.expr, *, any_tensor: bool = False) -> None:
    for data in given:
        live = data.node.under(run.guard).live
        if live > OPAQUE or (data.is_tensor and (live or any_tensor)):
            run.log.exits.add((run.frame.source, where))
            if not any_tensor and callee_name(where) in CONVERTING:
                refuse(run, [data], where, NO_ARRAY)


def refuse(run: Run, given: Iterable[Data], where: ast.expr, message: str) -> AutogradError | None:
    """Report that torch raises with this message, if one of the tensors certainly requires grad."""
    if not run.mode.enabled or run.muted or run.is_guessing(run.guard):
        return None
    if not any(data.is_tensor and _requires_grad(run, data) for data in given):
        return None
    fact = AutogradError(run.here(where).span, message)
    run.facts.append(fact)
    return fact


def _requires_grad(run: Run, data: Data) -> bool:
    """Whether it certainly does: by a backward on this branch, or in a program read from its start."""
    node, log = data.node.under(run.guard), run.log
    if not node.sure:
        return False
    real = [backward for backward in log.backwards if not backward.assumed and backward.reached & node.live]
    on_this_branch = [backward for backward in real if nested(backward.site.guard, run.guard)]
    behind = ancestors(node, lambda _, parent: parent.live)
    if passed := {backward for earlier in behind for backward in earlier.passes}:
        return not passed.isdisjoint(on_this_branch)
    return not node.live & log.managed_elsewhere and (log.kind == "program" or bool(on_this_branch))
