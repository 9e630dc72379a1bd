"""What can be reached from a value: the parameters of a module, the tensors in a structure."""

from collections.abc import Iterable

from gradsense.flow.graph import CONSTANT, Leaf, Node, union
from gradsense.flow.run import Run
from gradsense.flow.values import Choice, Const, Data, Function, Instance, Map, Method, Seq, Value

MOST_VISITED = 2000
NESTING = (Choice, Seq, Map)


def children(value: Value) -> Iterable[Value]:
    if type(value) is Choice:
        return (value.yes, value.no)
    if type(value) is Seq:
        return value.items
    if type(value) is Map:
        return value.entries.values()
    return ()


def flatten(value: Value) -> list[Value]:
    """What lies in nested containers and choices."""
    if type(value) is Data:
        return [value]
    if type(value) is Seq and not any(type(item) in NESTING for item in value.items):
        return value.items
    found: list[Value] = []
    seen: set[Value] = set()
    stack = [value]
    while stack:
        current = stack.pop()
        if current not in seen:
            seen.add(current)
            if type(current) in NESTING:
                stack.extend(reversed(list(children(current))))
            else:
                found.append(current)
    return found


def tensors_in(value: Value) -> list[Data]:
    return [item for item in flatten(value) if type(item) is Data]


def registered(module: Instance | Data) -> list[Value]:
    """The attributes that `parameters()` looks at: nothing inside a plain container."""
    values = [*module.attributes.values()] if module.attributes else []
    if type(module) is Instance and (module.dynamic or module.content):
        values += (*module.dynamic, *children(module.content or module))
    if Choice not in map(type, values):
        return values
    arms: list[Value] = []
    values.reverse()
    while values:
        value = values.pop()
        if type(value) is Choice:
            values += (value.no, value.yes)
        else:
            arms.append(value)
    return arms


def _contents(module: Instance | Data) -> tuple[list[Instance | Data], dict[Leaf, None]]:
    parts, seen, leaves = [module], {module}, dict[Leaf, None]()
    for current in parts:
        if type(current) is Data and current.presumed:
            leaves[current.presumed] = None
        for value in registered(current) if current.attributes or type(current) is Instance else ():
            if type(value) is Data:
                if value.leaf and value.leaf.kind in ("parameter", "presumed"):
                    leaves[value.leaf] = None
                if value.kind != "unknown":
                    continue
            elif type(value) is not Instance or value.role != "module":
                continue
            if value not in seen:
                seen.add(value)
                parts.append(value)
    return parts, leaves


def submodules(module: Instance | Data) -> list[Instance | Data]:
    """The module and everything under it, including objects of unknown class."""
    return _contents(module)[0]


def parameters(module: Instance | Data) -> list[Leaf]:
    return list(_contents(module)[1])


def parameter_mask(module: Instance | Data) -> int:
    return union(leaf.bit for leaf in parameters(module))


class Reach:
    def __init__(self) -> None:
        self.tensors: list[Data] = []
        self.nodes: list[Node] = []
        self.parameters = 0  # leaves that are themselves within reach, so can be stepped or frozen
        self.seen: set[Value] = set()
        self.functions: list[Value] = []
        self.containers: list[Seq | Map] = []  # those not behind an object


def reach(run: Run, values: Iterable[Value]) -> Reach:
    """Everything that unreadable code could get at, given these values."""
    found = Reach()
    seen = found.seen
    stack = [(value, True) for value in values if type(value) is not Const]
    while stack and len(seen) < MOST_VISITED:
        value, direct = stack.pop()
        if value in seen:
            continue
        seen.add(value)
        if type(value) is Data:
            if value.node.live or value.node.cuts:
                found.nodes.append(value.node.under(run.guard) if value.node.condition else value.node)
            found.parameters |= value.hides
            if direct:
                found.tensors.append(value)
            if leaf := value.leaf or value.presumed:
                found.parameters |= leaf.bit
            if value.attributes:
                stack += [(child, False) for child in value.attributes.values() if child_matters(child)]
        elif type(value) is Instance:
            found.parameters |= value.held
            stack += [(child, False) for child in registered(value) if child_matters(child)]
        elif type(value) is Method:
            stack.append((value.receiver, False))
        elif type(value) is Function:
            if direct:
                found.functions.append(value)
        else:
            if direct and (type(value) is Seq or type(value) is Map):
                found.containers.append(value)
            stack += [(child, direct) for child in children(value)]
    if stack:
        found.parameters = run.all_leaves
        run.lose_track(run.gap("budget"), found.parameters)
    return found


def child_matters(child: Value) -> bool:
    """False for a setting, or an attribute merely read from an unknown object, which hold nothing new."""
    if type(child) is not Data:
        return type(child) is not Const
    return (
        child.presumed is not None
        or (child.parent is None and child.node is not CONSTANT)
        or bool(child.leaf)
    )
