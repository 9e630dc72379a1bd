"""Layers, methods and tensor functions that write in place, read as training would use them.

Whether such a write does harm depends on what the operations before it saved. So these readings open the
parts of a module and give its options real values, which would cost too much for every class.
"""

import re

from gradsense.facts.graph import ForbiddenWrite
from gradsense.flow import constructors, harness, uses
from gradsense.flow.language.definitions import decorator_names
from gradsense.flow.library import custom, modules
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Function, Instance, Value

TENSORS = re.compile(r"\btorch\.|\bF\.|Tensor\b|\b(?:keep)?dim=")
# Not a counter's step, or the entry of a dict under a text.
WRITE = re.compile(r"[-+*/]= ?(?! ?\d+\s*$)|[^\"' ]\] = |\.[a-z]\w*[a-z]_\(", re.MULTILINE)


def is_candidate(run: Run, function: Function) -> bool:
    """A function or a method that has an in-place write in its text, and tensors."""
    node, owner = function.node, function.owner
    if function.scope.function or not node.args.args or function.name == "__init__":
        return False
    text = function.text
    if not WRITE.search(text) or uses.is_without_grad(function) or (owner and custom.is_function(run, owner)):
        return False
    return bool(TENSORS.search(text) or (owner and modules.is_module_class(run, owner)))


def may_write(cls: Class) -> bool:
    """Whether the first reading of a module saw a write, or may have missed one in a part or a later pass."""
    if cls.parts is None:  # it had none, as the program trains it
        return False
    if cls.writes_in_place or any(part.writes_input for part in cls.parts):
        return True
    forward, initialiser = cls.members.get("forward"), cls.members.get("__init__")
    if type(forward) is not Function or type(initialiser) is not Function:
        return False
    return bool(WRITE.search(forward.text)) and any(constructors.sizes(initialiser))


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
            run.log.overwrites = [met for met in run.log.overwrites if met.write.how != "layer"]


def run_tensor_function(run: Run, function: Function) -> None:
    owner, binding = function.owner, decorator_names(function)
    receiver: Value | None = None
    if owner and "staticmethod" not in binding:
        receiver = owner if "classmethod" in binding else constructors.build(run, owner, {})
        harness.forget_state(run, receiver, only_flags=False)
    _train(run, function, receiver, function.name)
    run.facts[:] = [fact for fact in run.facts if type(fact) is ForbiddenWrite and fact.into == "multi-view"]
    is_at_fault = run.facts or any(met.certain for met in run.log.overwrites)
    if is_at_fault and not uses.may_reach_a_loss(run, function):
        run.facts.clear()
        run.log.overwrites.clear()
