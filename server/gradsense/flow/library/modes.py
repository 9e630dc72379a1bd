"""Grad modes and autocast."""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from gradsense.flow.choices import boolean, flag
from gradsense.flow.log import GRAD_UNKNOWN, Mode
from gradsense.flow.run import Autocast, Run
from gradsense.flow.values import NONE, Call, Choice, Data, Function, Handler, ModeSwitch, Native, Value


def within(outer: Mode, wanted: Mode, how: Literal["block", "decorator", "switch"] = "block") -> Mode:
    if outer.inference and not wanted.is_inference_switch:
        return outer  # enable_grad does not escape inference_mode
    return Mode(wanted.enabled, wanted.site, how, wanted.inference)


def _context(run: Run, call: Call, enabled: bool | None, inference: bool = False) -> Value:
    site = run.here(call.node)
    mode = Mode(enabled, site, inference=inference and enabled is False)
    mode.is_inference_switch = inference
    context = ModeSwitch(mode, site)
    return decorate(context, call.args[0]) if call.args and type(call.args[0]) is Function else context


def _inference_mode(run: Run, call: Call) -> Value:
    argument = call.get(0, "mode")
    on = True if type(argument) is Function else flag(run, argument, default=True)
    return _context(run, call, None if on is None else not on, inference=True)


def _set_grad_enabled(run: Run, call: Call) -> Value:
    site = run.here(call.node)
    wanted = Mode(flag(run, call.get(0, "mode")), site)
    context = ModeSwitch(wanted, site)
    context.previous = run.mode
    if type(run.frame.statement) in (ast.Expr, ast.With):
        run.mode = within(run.mode, wanted, "switch")
    return context


def _is_grad_enabled(run: Run, call: Call) -> Value:
    enabled = run.mode.enabled
    return boolean(run, run.condition("grad enabled", run.mode) if enabled is None else enabled)


def _autocast(run: Run, call: Call) -> Value:
    options = (call.keywords.get("enabled"), call.keywords.get("cache_enabled"))
    if any(flag(run, option, default=True) is False for option in options):
        return run.plain()
    return ModeSwitch(None, run.here(call.node))


def decorate(context: ModeSwitch, function: Value) -> Value:
    if type(function) is not Function or context.mode is None:
        return function
    wrapped = copy.copy(function)
    wrapped.context, wrapped.decorated = context, wrapped
    return wrapped


def bare_decorator(run: Run, dotted: str, node: ast.expr) -> Value | None:
    name = dotted.rpartition(".")[2]
    is_mode = name in ("no_grad", "enable_grad", "inference_mode")
    return HANDLERS[f"torch.{name}"](run, Call([], {}, node)) if is_mode else None


def method(run: Run, context: ModeSwitch, name: str) -> Value:
    if name == "__enter__" and context.mode:
        context.previous, run.mode = run.mode, within(run.mode, context.mode, "switch")
    elif name == "__exit__" and context.previous:
        run.mode = context.previous
    return NONE


def _may_switch_mode(manager: Value) -> bool:
    if type(manager) is Choice:
        return any(map(_may_switch_mode, manager.arms()))
    if type(manager) is Data:
        return manager.kind != "plain" and not manager.origin and bool(manager.node.live)
    return type(manager) is ModeSwitch and manager.mode is not None


@contextmanager
def entered(run: Run, manager: Value, where: ast.expr) -> Iterator[None]:
    mode, autocast = run.mode, run.autocast
    switches = type(manager) is ModeSwitch and manager.mode is not None
    if type(manager) is ModeSwitch and manager.mode:
        mode = manager.previous or mode
        run.mode = within(mode, manager.mode)
    elif type(manager) is ModeSwitch:
        run.autocast = autocast or Autocast(run.here(where))
    elif _may_switch_mode(manager) and not mode.inference:
        run.mode = GRAD_UNKNOWN
    yield
    run.autocast = autocast
    if switches or run.mode is GRAD_UNKNOWN:
        run.mode = mode


HANDLERS: dict[str, Handler] = {
    "torch.no_grad": lambda run, call: _context(run, call, False),
    "torch.enable_grad": lambda run, call: _context(run, call, True),
    "torch.is_grad_enabled": _is_grad_enabled,
    "torch.inference_mode": _inference_mode,
    "torch.autograd.inference_mode": _inference_mode,
    "torch.set_grad_enabled": _set_grad_enabled,
    **{f"torch{package}.autocast": _autocast for package in ("", ".amp", ".cuda", ".cpu")},
    "contextlib.nullcontext": lambda run, call: Native(lambda run, call: call.get(0) or NONE),
}
