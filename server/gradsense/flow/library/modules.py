"""nn.Module: recognising one, calling it, and reading its attributes."""

import ast
import re

from gradsense.flow.choices import flag
from gradsense.flow.graph import CONSTANT, LeafKind
from gradsense.flow.language.definitions import find_member, lineage
from gradsense.flow.library import layers, leaves, summaries, tensors, unreadable
from gradsense.flow.library.loggers_and_schedulers import NEUTRAL_METHODS
from gradsense.flow.library.operations import LAYER_CONTAINERS, LIGHTNING_METHODS, METHODS
from gradsense.flow.reach import tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    TRUE,
    Call,
    Class,
    Data,
    Instance,
    Map,
    Method,
    Seq,
    Value,
)

MAKES_WEIGHTS = re.compile(r"nn\.(?:Linear|Conv|Parameter|Embedding|LSTM|GRU|MultiheadAttention)")
CONSTRUCTOR = re.compile(r"= (\w+)\(")


def torch_base(cls: Class) -> str:
    return next((base.rpartition(".")[2] for base in cls.foreign if base.startswith("torch.nn.")), "")


def is_module_class(run: Run, cls: Class) -> bool:
    if cls.is_module is None:
        cls.is_module = _derives_from_module(run, cls)
    return cls.is_module


def _derives_from_module(run: Run, cls: Class) -> bool:
    """Whether the class is a module. With an unreadable base, a `forward` or `training_step` is proof."""
    lineage(run, cls)
    if torch_base(cls) not in ("", "Parameter") or any(
        base.endswith("LightningModule") for base in cls.foreign
    ):
        return True
    unread = any(not base.startswith("torch.") and not base.endswith("Function") for base in cls.foreign)
    forward = find_member(run, cls, "forward") or find_member(run, cls, "training_step")
    return unread and forward is not None and find_member(run, cls, "backward") is None


def _makes_weights(cls: Class) -> bool:
    """Whether the text of the class, or of the classes beside it which it calls, makes any weights."""
    if cls.makes_weights is None:
        cls.makes_weights = False
        text = "\n".join(cls.scope.source.bare_lines[cls.node.lineno - 1 : cls.node.end_lineno])
        used = (cls.scope.variables.get(name) for name in CONSTRUCTOR.findall(text))
        cls.makes_weights = bool(MAKES_WEIGHTS.search(text)) or any(
            type(c) is Class and _makes_weights(c) for c in used
        )
    return cls.makes_weights


def unopened(run: Run, module: Instance, call: Call) -> Instance:
    """Turns the module into one whose class we leave unread."""
    assert module.cls is not None
    run.log.unopened.append(module.cls)
    kind: LeafKind = "parameter" if _makes_weights(module.cls) else "presumed"
    module.unread_class = module.cls
    module.builtin, module.incomplete, module.cls = f"<{module.cls.name}>", True, None
    layers.add_weight(run, module, leaves.new_parameter(run, call.node, kind))
    for position, argument in enumerate(call.everything):
        if type(argument) in (Instance, Seq, Map):
            unreadable.lose_sight_of(run, [argument])
            module.attributes[f"*{position}"] = argument
    return module


def call_module(run: Run, module: Instance, call: Call) -> Value:
    outermost = not run.frame.in_forward
    run.log.last_forward = run.clock
    if run.callees is not None:
        run.callees.append((module, run.here(call.node)))
    forward = module.attributes.get("forward") or (module.cls and find_member(run, module.cls, "forward"))
    if forward and (summary := summaries.recall(run, module, call)):
        result = summary
    elif forward:
        began = summaries.begin(run, call)
        result = run.call(forward, call if "forward" in module.attributes else call.after(module))
        if began:
            summaries.keep(run, module, call, began, result)
    else:
        result = inherited_forward(run, module, call)
    for hook in module.hooks:
        changed = run.call(hook, call.having(module, run.sequence(list(call.args), "tuple"), result))
        result = result if changed is NONE else changed
    evaluating = (
        outermost
        and module.attributes.get("training") is not None
        and flag(run, module.attributes["training"]) is False
    )
    if evaluating or module.cls:
        for data in tensors_in(result):
            if data.node.live and module.cls:
                run.log.outputs.append((module.cls, data.node))
            if evaluating and data.node.sure:
                data.node.evaluating = True
                run.log.evaluations.append((run.here(call.node), data.node))
    return result


def inherited_forward(run: Run, module: Instance, call: Call) -> Value:
    if module.builtin:
        return layers.forward(run, module, call)
    return unreadable.call(run, call, module)


def _methods_of_bases(module: Instance) -> set[str]:
    """The methods of its foreign bases whose names are too common to mean the same in any other class."""
    bases = module.cls.foreign if module.cls else ()
    names: set[str] = set()
    if any(base.endswith("LightningModule") for base in bases):
        names |= {"freeze", "unfreeze", "backward"}
    if any(base.startswith("transformers.") for base in bases):
        names.add("generate")
    return names


def _is_only_listed(run: Run, node: ast.expr) -> bool:
    line = run.frame.source.bare_lines[(node.end_lineno or 1) - 1]
    return line.count("._modules") == len(re.findall(r"\._modules\.(?:items|values)\(", line))


def builtin_attribute(run: Run, owner: Instance, name: str, node: ast.expr) -> Value | None:
    """What an instance has from torch; None if that is nothing that we know of."""
    if owner.role == "distribution":
        is_tensor = name in ("mean", "loc", "scale", "stddev", "variance", "probs", "logits", "mode")
        return tensors.compute(run, "clone", [owner], node, "tensor") if is_tensor else Method(owner, name)
    if name in METHODS[owner.role]:
        return Method(owner, name)
    if owner.role != "module":
        return None
    if name == "training":
        return TRUE if run.log.kind != "function" else None
    if name == "_modules" and _is_only_listed(run, node) and not owner.incomplete and not owner.dynamic:
        pairs = run.collect(run.call_method(owner, "named_children", Call([], {}, node)), node).items
        return Map({pair.items[0]: pair.items[1] for pair in pairs if type(pair) is Seq}, run.guard, False)
    if name == "_modules":
        unreadable.lose_sight_of(run, [owner], "computed-name")
    if name == "module" and not owner.builtin.startswith("<"):
        return owner  # we let DataParallel and its kin return what they wrap
    if type(owner.content) is Map and name in owner.content.entries:
        return owner.content.entries[name]
    weight = owner.attributes.get("weight")
    is_weight = name == "bias" if owner.incomplete else "bias" in name or "weight" in name
    if owner.builtin and type(weight) is Data and is_weight:
        other = Data("tensor", weight.node, owner.born)
        other.leaf, other.optional = weight.leaf, True
        return other
    if owner.incomplete and name in (NEUTRAL_METHODS | _methods_of_bases(owner)):
        return Method(owner, name)
    if (owner.incomplete and name in LIGHTNING_METHODS) or name.startswith("register_"):
        return Method(owner, name)
    if owner.builtin and not owner.incomplete and owner.builtin not in LAYER_CONTAINERS:
        return run.tensor() if name.startswith("running_") else run.unknown(CONSTANT)
    return None
