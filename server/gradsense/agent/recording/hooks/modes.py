"""Grad mode and autocast: who switched them, and switches that do nothing."""

from __future__ import annotations

import ast
import inspect
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..core import syntax
from ..core.calls import OperationCall
from ..core.cuts import Cuts
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..core.variables import local_variables

_GRAD_WORDS = ("grad", "inference")
_DECORATING = ("decorate_context", "generator_context", "decorate_autocast")


class Switch(NamedTuple):
    """The place that has switched grad mode off, or autocast on."""

    site: CallSite
    how: str  # block, decorator or switch

    def node(self, words: tuple[str, ...] = _GRAD_WORDS) -> ast.AST:
        node = self.site.node
        if self.how == "decorator":
            owner = syntax.enclosing(node, ast.FunctionDef)
            candidates = list(owner.decorator_list) if owner else []
        else:
            block = self.site.statement
            candidates = [item.context_expr for item in block.items] if isinstance(block, ast.With) else []
        named = [c for c in candidates if any(word in ast.unparse(c) for word in words)]
        return next(iter(named or candidates), node)

    def place(self) -> tuple[ast.AST, str]:
        """What to report, and its kind: the `yield` that leaves a block open, or else the switch itself."""
        site, how = self.node(), self.how
        block, function = self.site.statement, syntax.scope(self.site.node)
        yields = syntax.within(block, ast.Yield) if how == "block" and isinstance(block, ast.With) else []
        if yields and not getattr(function, "decorator_list", None):
            site, how = yields[0], "yield"
        return site, how

    def fact(self, measured: str, **fields: Any) -> FactMessage:
        site, how = self.place()
        return FactMessage("TrainingWithoutGrad", site, measured, how=how, **fields)


class Modes:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._examined: set[CallSite] = set()
        self._outer: dict[int, Switch | None] = {}  # what to restore, by context manager
        self._inference: dict[Switch | None, None] = {}  # in the order of first use
        self._autocasts = 0
        self.autocast: Switch | None = None  # the outermost region that is open
        self.autocast_since = 0

    def install(self) -> None:
        run = self._run
        for manager in (torch.no_grad, torch.inference_mode, torch.enable_grad, torch.autocast):
            run.after(manager, "__init__", self._constructed)
        for manager in (torch.no_grad, torch.inference_mode):
            run.after(manager, "__enter__", self._entered)
            run.after(manager, "__exit__", self._left)
        run.after(torch.set_grad_enabled, "__init__", self._set)
        run.after(torch.set_grad_enabled, "__exit__", self._left)
        run.after(torch.autocast, "__enter__", self._autocast_entered)
        run.after(torch.autocast, "__exit__", self._autocast_left)
        run.after(nn.Module, "eval", self._evaluate)

    def _evaluate(self, frame: FrameType, _: Any, module: nn.Module) -> None:
        layer = self._run.registry.layer(module)
        layer.eval_at = layer.eval_at or self._run.locator.direct(frame, "eval")

    def _constructed(self, frame: FrameType, *_: Any, **__: Any) -> None:
        if (
            frame.f_code.co_name == "__init__"
            and frame.f_back
            and not self._run.locator.is_user(frame.f_code)
        ):
            frame = frame.f_back  # torch.cuda.amp.autocast is a subclass
        site = self._run.locator.direct(frame)
        if site is None or site in self._examined:
            return
        self._examined.add(site)
        node, outer = site.node, syntax.parent(site.node)
        if isinstance(outer, ast.Expr) and isinstance(node, ast.Call) and _is_manager(node):
            self._run.sender.send(FactMessage("IneffectiveMode", node, "it was never entered", how="bare"))
        elif isinstance(outer, ast.BoolOp) and isinstance(outer.op, ast.And):
            is_dropped = node is not outer.values[-1]
            if is_dropped and isinstance(syntax.parent(outer), ast.withitem):
                self._run.sender.send(
                    FactMessage("IneffectiveMode", outer, "the first was never entered", how="and")
                )

    def _switch(self, frame: FrameType, how: str) -> Switch | None:
        locator = self._run.locator
        if locator.is_user(frame.f_code):
            return Switch(locator.site(frame), how)
        if frame.f_code.co_name in _DECORATING:
            code = getattr(inspect.unwrap(local_variables(frame).get("func")), "__code__", None)  # type: ignore[arg-type]
            if code is not None and locator.is_user(code):
                return Switch(locator.definition(code), "decorator")
        return None

    def _entered(self, frame: FrameType, _: None, manager: Any) -> None:
        thread = self._run.thread
        self._outer[id(manager)] = thread.switch
        thread.switch = self._switch(frame, "block")
        if isinstance(manager, torch.inference_mode) and manager.mode:
            self._inference.setdefault(thread.switch)

    def _left(self, _: FrameType, __: None, manager: Any, *___: Any) -> None:
        if id(manager) in self._outer:
            self._run.thread.switch = self._outer.pop(id(manager))

    def _set(self, frame: FrameType, _: None, manager: Any, mode: bool) -> None:
        thread = self._run.thread
        switch = self._switch(frame, "switch")
        if switch is None or mode:
            return
        if isinstance(switch.site.statement, ast.With):
            self._outer[id(manager)] = thread.switch
            switch = switch._replace(how="block")
        thread.switch = switch

    def _autocast_entered(self, frame: FrameType, *_: Any) -> None:
        self._autocasts += 1
        if self._autocasts == 1:
            if frame.f_code.co_name == "__enter__" and frame.f_back:
                frame = frame.f_back
            self.autocast, self.autocast_since = self._switch(frame, "block"), self._run.tick()

    def _autocast_left(self, *_: Any) -> None:
        self._autocasts = max(self._autocasts - 1, 0)
        if not self._autocasts:
            self.autocast = None

    def cut(self, call: OperationCall, sources: list[Tensor]) -> int:
        """Records that an operation on `sources` ran with grad mode off. Returns the bit for its result."""
        switch = self._run.thread.switch
        bit = self._cuts.record(switch.site, "no-grad", sources, call.site) if switch else 0
        if switch and bit:
            cut = self._cuts.at(switch.site, "no-grad")
            cut.switch = switch
            for leaf in map(self._run.registry.known, sources):
                if leaf not in cut.computed_at and call.stack and len(cut.computed_at) < 4096:
                    in_same_function = (site for site in call.stack if site.function == switch.site.function)
                    cut.computed_at[leaf] = next(in_same_function, call.stack[0])
        return bit

    def inference_tensor(self, call: OperationCall) -> FactMessage:
        made = [self._run.notes.taint(tensor) for tensor in call.inputs if tensor.is_inference()]
        traced = [
            cut.switch for taint in made for cut in self._cuts.among(taint) if cut.switch in self._inference
        ]
        switch = next(filter(None, [*traced, *self._inference]), None)  # a cache is filled by the first
        site = switch.node() if switch else call.site
        return FactMessage(
            "InferenceTensorSaved", site, "training met a tensor made in this mode", used_at=call.site
        )


def _is_manager(call: ast.Call) -> bool:
    return syntax.called(call) in ("no_grad", "inference_mode", "enable_grad", "autocast")
