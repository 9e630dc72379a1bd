"""Layers, methods and tensor functions that write in place or mask a pole, read as training would use them.

Whether such a write does harm depends on what the operations before it saved. So these readings open the
parts of a module and give its options real values, which would cost too much for every class.
"""

import re

from gradsense.facts.graph import ForbiddenWrite
from gradsense.flow import constructors, harness, uses
from gradsense.flow.language.definitions import decorator_names
from gradsense.flow.library import custom, modules
from gradsense.flow.log import LoggedOverwrite
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Function, Instance, Role, Value

TENSORS = re.compile(r"\btorch\.|\bF\.|Tensor\b|\b(?:keep)?dim=")
# Not a counter's step, a list or a text that grows, an annotation, or the entry of a dict under a text.
# Each starts with a literal, which is far quicker to find.
WRITES = (
    re.compile(r"=(?<=[-+*/]=) ?(?! ?(?:\d+\s*$|\[|f?[\"']|len\())", re.MULTILINE),
    re.compile(r"\] = (?<![\"' \]]\] = )(?!None)"),
    re.compile(r"_\((?<=[a-z]_\()(?<!_grad_\()"),
)
POLE = re.compile(r"\b(?:r?sqrt|log)\(")


def is_candidate(run: Run, function: Function) -> bool:
    """A function or a method that has tensors, a result, and an in-place write or a masked pole."""
    node, owner = function.node, function.owner
    is_protocol = (
        function.name.startswith("__") and function.name.endswith("__") and function.name != "__call__"
    )
    if function.scope.function or not node.args.args or is_protocol:
        return False
    text = function.text
    is_suspect = "return " in text and (_has_write(text) or may_mask_a_pole(function))
    if not is_suspect or uses.is_only_evaluated(function):
        return False
    if owner and (custom.is_function(run, owner) or "classmethod" in decorator_names(function)):
        return False
    return bool(TENSORS.search(text) or (owner and modules.is_module_class(run, owner)))


def may_mask_a_pole(function: Function) -> bool:
    return "where(" in function.text and bool(POLE.search(function.text))


def _has_write(text: str) -> bool:
    return any(pattern.search(text) for pattern in WRITES)


def may_write(cls: Class) -> bool:
    """Whether the first reading of a module saw a write, or may have missed one in a part or a later pass."""
    if cls.parts is None:  # it had none, as the program trains it
        return False
    if cls.may_overwrite or any(part.writes_input for part in cls.parts):
        return True
    forward, initialiser = cls.members.get("forward"), cls.members.get("__init__")
    if type(forward) is not Function or type(initialiser) is not Function:
        return False
    return _has_write(forward.text) and any(constructors.sizes(initialiser))


def is_promising(run: Run) -> bool:
    """Whether the reading that has just ended wrote in place, and was short enough to try other options."""
    return run.log.writes_in_place and run.log.complete


def _train(run: Run, function: Function, receiver: Value | None, called: str) -> None:
    log = run.log
    run.facts.clear()
    log.writes_in_place = False  # those of a constructor do no harm
    log.seeks_writes = log.opens_parts = True
    log.proviso, log.certain_facts = f"when `{called}` is used in training", 0
    harness.train_once(run, function, receiver)


def run_module(run: Run, cls: Class, options: constructors.Options) -> None:
    forward, module = cls.members.get("forward"), constructors.build(run, cls, options)
    if type(module) is Instance and type(forward) is Function:
        _train(run, forward, module, constructors.spelled(cls, options))
        if "True" in options.values():  # it may be meant to save memory where there are no gradients
            run.log.overwrites = [met for met in run.log.overwrites if not _saves_memory(met)]


def _saves_memory(met: LoggedOverwrite) -> bool:
    """Whether a layer writes in place, or the write is to an input that no layer has seen."""
    return met.write.how == "layer" or (met.data.memory.is_input and not met.saver.is_layer)


def _is_method(function: Function) -> bool:
    return function.owner is not None and "staticmethod" not in decorator_names(function)


def try_function(run: Run, function: Function) -> None:
    """A cheap reading, with nothing built and nothing opened, to see if it may write to a saved tensor."""
    receiver = None
    if (owner := function.owner) and _is_method(function):
        role: Role = "module" if modules.is_module_class(run, owner) else "object"
        receiver = Instance(owner, role, run.here(owner.node))
        receiver.incomplete = True
    harness.train_once(run, function, receiver)
    run.facts.clear()
    run.log.overwrites.clear()


def run_function(run: Run, function: Function) -> None:
    receiver = None
    if function.owner and _is_method(function):
        receiver = constructors.build(run, function.owner, {})
        harness.forget_state(run, receiver, only_flags=False)
    _train(run, function, receiver, function.name)
    # A write to a weight is common in a function that its callers run without gradients.
    run.facts[:] = [fact for fact in run.facts if type(fact) is ForbiddenWrite and fact.into == "multi-view"]
    is_at_fault = run.facts or run.log.observations or any(met.certain for met in run.log.overwrites)
    if is_at_fault and not uses.may_reach_a_loss(run, function):
        run.facts.clear()
        run.log.observations.clear()
        run.log.overwrites.clear()
