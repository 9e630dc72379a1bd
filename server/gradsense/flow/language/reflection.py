"""Builtins that ask about classes and attributes."""

from gradsense.flow.choices import Truth, boolean, choose, constant, first_argument, resolve, settle, truth
from gradsense.flow.language import imports, lookups
from gradsense.flow.language.attributes import set_attribute
from gradsense.flow.language.definitions import find_member, lineage
from gradsense.flow.library import attachments
from gradsense.flow.library.operations import LAYERS
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Choice,
    Class,
    Const,
    Data,
    External,
    Handler,
    Instance,
    Map,
    Namespace,
    Seq,
    Super,
    Value,
)

TENSOR_CLASSES = ("Tensor", "Variable", "Parameter")
# The abstract classes by which code tells a tensor from a number or a container.
NO_TENSORS = ("Number", "Real", "Integral", "Mapping", "MutableMapping", "Sequence", "Dict", "List", "Tuple")


def _super(run: Run, call: Call) -> Value:
    frame = run.frame
    if len(call.args) == 2 and type(call.args[0]) is Class:
        return Super(call.args[1], call.args[0])
    if frame.function and frame.function.owner and frame.receiver:
        return Super(frame.receiver, frame.function.owner)
    return run.unknown()


def _type(run: Run, call: Call) -> Value:
    value = first_argument(run, call)
    if type(value) is Seq and not value.fields:
        return External(f"builtins.{value.kind}")
    if type(value) is Instance and value.cls:
        return value.cls
    cls = run.unknown()
    cls.class_of = call.get(0)
    return cls


def is_instance(run: Run, value: Value, wanted: Value) -> Truth:
    value = resolve(value, run.guard)
    if type(value) is Choice:
        yes, no = (boolean(run, is_instance(run, arm, wanted)) for arm in (value.yes, value.no))
        return truth(run, choose(run, value.condition, yes, no))
    classes = wanted.items if type(wanted) is Seq else [wanted]
    answers = [_belongs(run, value, cls) for cls in classes]
    if True in answers or None not in answers:
        return True in answers
    names = [cls.dotted if type(cls) is External else cls for cls in classes]
    literal = run.condition("isinstance", value, *names)
    if type(value) is Data and all(isinstance(n, str) and n.endswith(TENSOR_CLASSES) for n in names):
        value.tensor_if = literal
    return literal


def _belongs(run: Run, value: Value, cls: Value) -> bool | None:
    if (
        type(value) is Data
        and type(cls) is External
        and cls.dotted.endswith(".Parameter")
        and value.is_tensor
    ):
        computed = value.leaf is None and value.node.parents and value.node.op not in ("unknown", "join")
        return False if computed and not value.conversion else None
    if type(value) is Data and value.kind != "tensor":
        is_sequence = type(cls) is External and cls.dotted in ("builtins.list", "builtins.tuple")
        return False if is_sequence and value.placed else None  # neither can be moved to a device
    if type(cls) is Class:
        return bool(type(value) is Instance and value.cls and cls in lineage(run, value.cls))
    if type(cls) is not External:
        return None
    name = cls.dotted.rpartition(".")[2]
    if type(value) is Data:
        if name in TENSOR_CLASSES:
            return name != "Parameter" or None
        return False if name.islower() or name in NO_TENSORS else None
    if type(value) is Instance:
        if value.role == "module" and name in ("Module", value.builtin):
            return True
        return False if name in TENSOR_CLASSES or (name in LAYERS and not value.incomplete) else None
    if not cls.dotted.startswith("builtins."):
        return False if name in TENSOR_CLASSES else None
    if type(value) is Const:
        return name in [base.__name__ for base in type(value.value).__mro__]
    return name == value.kind if type(value) is Seq else name == "dict" if type(value) is Map else None


def _getattr(run: Run, call: Call) -> Value:
    owner, name = first_argument(run, call), constant(run, call.get(1))
    if not isinstance(name, str):
        frame = imports.frame_of(run, owner) if type(owner) is Namespace else None
        found = frame and lookups.fetch(run, frame, call.get(1) or NONE, call.node)
        return found or attachments.any_attribute(run, owner)
    if len(call.args) > 2 and _has(run, owner, name) is False:
        return call.args[2]
    return run.attribute(owner, name, call.node)


def _has(run: Run, owner: Value, name: str) -> Truth:
    if type(owner) is Instance and owner.cls:
        if name in owner.attributes or find_member(run, owner.cls, name):
            return True
        if run.log.kind == "program" and not (owner.incomplete or owner.dynamic or owner.builtin):
            return False
    return run.condition("hasattr", owner, name)


def _hasattr(run: Run, call: Call) -> Value:
    name = constant(run, call.get(1))
    return boolean(run, _has(run, first_argument(run, call), name)) if isinstance(name, str) else run.plain()


def _setattr(run: Run, call: Call) -> Value:
    if len(call.args) == 3:
        owner, name, value = call.args
        text = constant(run, name)
        if isinstance(text, str):
            set_attribute(run, owner, text, value, call.node)
        else:
            attachments.set_unnamed(run, settle(run, owner), value, call.node)
    return NONE


HANDLERS: dict[str, Handler] = {
    "builtins.super": _super,
    "builtins.type": _type,
    "builtins.isinstance": lambda run, call: boolean(
        run, is_instance(run, call.get(0) or NONE, call.get(1) or NONE)
    ),
    "torch.is_tensor": lambda run, call: boolean(
        run, is_instance(run, call.get(0) or NONE, External("torch.Tensor"))
    ),
    "builtins.getattr": _getattr,
    "builtins.hasattr": _hasattr,
    "builtins.setattr": _setattr,
}
