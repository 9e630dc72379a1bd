"""Turns the exception that ended a program into a fact, if it is autograd's."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torch.nn.parallel import DistributedDataParallel

from ..core import syntax
from ..core.cuts import Cuts
from ..core.recording import Recording
from ..core.sender import Disconnection, FactMessage, Message
from ..core.sites import CallSite, first
from ..core.tracebacks import raised_at
from .missing_derivatives import MissingDerivatives

_RECENT = 8  # operations between reading a `.grad` that is None and failing on it
_AUTOGRAD = re.compile(
    r"grad_fn|requires?[ _]grad|non-leaf|graph leaves|leaf variable|inplace operation|modified inplace"
    r"|a second time|differentiate|implicitly created|invalid gradient|number of gradients|sparse gradients"
    r"|derivative for|the derivative|nference tensor|autograd|grad_output|torch.utils.checkpoint"
    r"|save_for_backward|returned nan values|more than one parameter group|finished reduction|ready only once"
    r"|unscale_\(\)|No inf checks|Attempting to unscale|since the last update\(\)|_scale is None"
    r"|assigned grad"
)
_MISTYPED = re.compile(r"' as parameter '|given to the optimizer should be|can only optimize Tensors")


def cause(
    run: Recording, cuts: Cuts, missing_derivatives: MissingDerivatives, error: BaseException
) -> Message | None:
    """The fact or incident behind an exception, or behind its `__cause__`. None if it is not autograd's."""
    for link in _chain(error):
        text, site = str(link), raised_at(run.locator, link)
        if run.diagnosis is not None and run.has_diagnosed(link):
            return run.diagnosis[1]
        if site is None:
            continue
        none = missing_derivatives.none_cause
        if "NoneType" in text and none is not None and none[0].last_run >= run.clock - _RECENT:
            return none[1]
        if re.fullmatch(r"'(float|int|numpy.\w+)' object has no attribute 'backward'", text):
            taint = cuts.entering(site)
            return (
                Disconnection(site, taint)
                if cuts.stops_among(taint)
                else FactMessage("AutogradError", site, message=text)
            )
        fact = (_unused_by_ddp(run, cuts, site) if "finished reduction" in text else None) or _from_text(
            link, text, site
        )
        if fact is not None:
            return fact
    return None


def _unused_by_ddp(run: Recording, cuts: Cuts, raised: CallSite) -> Message | None:
    """What keeps a gradient from the parameters that DDP waited for."""
    # DDP says so only in the next forward pass.
    for module in run.registry.modules():
        if not isinstance(module, DistributedDataParallel):
            continue
        leaves = run.leaves(parameter for parameter in module.parameters() if parameter.requires_grad)
        latest = max((leaf.last_reached for leaf in leaves), default=0)
        unused = [leaf for leaf in leaves if leaf.last_reached < latest]
        if unused:
            leaf = unused[0]
            if before := [cut for cut in cuts if cut.sink and leaf in cut.leaves]:
                return Disconnection(before[0].sink, sum(cut.bit for cut in before), unused, is_awaited=True)
            is_dropped = leaf.used_at is not None and not leaf.reached
            why = "output-unused" if is_dropped else "not-called"
            site = leaf.used_at if is_dropped else first(leaf.layer.made if leaf.layer else ())
            names = [name.removeprefix("module.") for name in run.registry.names(unused)]
            measured = "the last backward gave them no gradient"
            return FactMessage("AutogradError", site or raised, measured, message="", unused=names, why=why)
    return None


def _from_text(error: BaseException, text: str, site: CallSite) -> FactMessage | None:
    if "Legacy autograd function" in text:
        return FactMessage(
            "ForwardCalled",
            site,
            function=syntax.called(getattr(site.node, "func", None)) or syntax.called(site.node),
        )
    if isinstance(error, TypeError) and syntax.called(site.node) == "step":
        if "required positional argument: 'closure'" in text:
            return FactMessage("BadClosure", site, why="missing")
        if "float() argument" in text and "NoneType" in text:
            return FactMessage("BadClosure", _closure_of(site) or site, why="no-return")
        if "'Tensor' object is not callable" in text:
            return FactMessage("BadClosure", site, why="called")
    if "only change requires_grad flags of leaf" in text and isinstance(site.node, ast.Attribute):
        return FactMessage("NonLeaf", site, use="flag", name=syntax.name_of(site.node.value))
    if "NoneType" in text and _is_gradient_use(site):
        return FactMessage("AutogradError", site, message=f"a gradient was None: {text}")
    is_torchs = isinstance(error, (RuntimeError, ValueError, AssertionError))
    if (is_torchs and _AUTOGRAD.search(text)) or (isinstance(error, TypeError) and _MISTYPED.search(text)):
        return FactMessage("AutogradError", site, message=text.partition("\n")[0])
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__


def _is_gradient_use(site: CallSite) -> bool:
    return any(attribute.attr == "grad" for attribute in syntax.within(site.node, ast.Attribute))


def _closure_of(step: CallSite) -> ast.AST | None:
    names = {name.id for name in syntax.within(step.node, ast.Name)}
    return next((f for f in syntax.within(syntax.scope(step.node), ast.FunctionDef) if f.name in names), None)
