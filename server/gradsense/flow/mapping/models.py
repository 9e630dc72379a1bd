"""Says which model and module each leaf belongs to."""

from collections.abc import Iterator
from typing import NamedTuple

from gradsense.flow.graph import Leaf, union
from gradsense.flow.mapping.reading import MapInterpreter
from gradsense.flow.paths import is_summary, paths
from gradsense.flow.places import compatible
from gradsense.flow.reach import children
from gradsense.flow.values import Data, Instance, Value


class Address(NamedTuple):
    """The first fields of a `trace.Parameter`. Leaves that stand for each other have the same."""

    model: str
    module: str
    name: str


class Owner(NamedTuple):
    address: Address
    module: Value | None
    is_kept: bool = True  # False if its model is made in passing, as a pattern to copy is


def owners(run: MapInterpreter) -> dict[Leaf, Owner]:
    """The module and address of every leaf that is a parameter, or is trained as one."""
    found: dict[Leaf, Owner] = {}
    named: dict[str, list[Value]] = {}
    for model in _models(run):
        if own := [entry for entry in _parameters(model) if entry[0] not in found]:
            name = _distinct(run.notes.name_of(model) or _kind(model), model, named)
            for leaf, module, path, attribute in own:
                found.setdefault(leaf, Owner(Address(name, path, attribute), module, _is_kept(run, model)))
    log = run.log
    trained = union(optimizer.held for optimizer in log.optimizers)
    trained |= union(event.leaves for event in log.events if event.kind == "update")
    for leaf in run.leaves[1:]:
        if (
            leaf not in found
            and not leaf.layer
            and (leaf.kind in ("parameter", "input") or leaf.bit & trained)
        ):
            name = run.notes.name_of(leaf.data) or leaf.name
            found[leaf] = Owner(Address("", "", name), None)
    return found


def _models(run: MapInterpreter) -> list[Value]:
    """The models, each before the modules in it; the trained ones first, so that they keep their names."""
    reached = union(backward.root.live for backward in run.log.backwards)
    made = sorted(run.notes.modules, key=lambda module: module.site.time < run.log.began)
    modules: list[Value] = [*made, *(v for v in run.notes.names if type(v) is Data and v.presumed)]
    parts = {module: [part for _, part in paths(module)][1:] for module in modules}
    models = [module for module in modules if _is_model(run, module)]
    inside = {part for module in modules for part in parts[module]}
    in_models = {part for module in models for part in parts[module]}
    outermost = [module for module in models if module not in in_models]
    trained = {m for m in outermost if any(leaf.bit & reached for leaf, *_ in _parameters(m))}
    names = {run.notes.name_of(model) for model in trained}
    outermost.sort(key=lambda model: model not in trained and run.notes.name_of(model) in names)
    return list(dict.fromkeys([*outermost, *(m for m in modules if m not in inside), *modules]))


def _is_model(run: MapInterpreter, module: Value) -> bool:
    """False for a container made in passing, or one that only gathers models with names of their own."""
    if type(module) is not Instance or module.cls:
        return True
    members = children(module.content) if module.content and module.builtin != "Sequential" else ()
    names = [run.notes.names[member][0] for member in members if member in run.notes.names]
    gathers = any(name.time < module.site.time and name.is_variable for name in names)
    return module in run.notes.names and not gathers


def _is_kept(run: MapInterpreter, model: Value) -> bool:
    name = run.notes.kept_as(model)
    is_local = type(model) is Instance and model.site.frame.is_initialiser
    return name is not None and not (is_local and name.is_variable)


def _parameters(model: Value) -> Iterator[tuple[Leaf, Value, str, str]]:
    """Each parameter of a model, with its module, that module's path, and its own name."""
    module: Value = model
    module_path = ""
    for path, part in paths(model):
        if type(part) is Data and part.leaf:
            yield (
                part.leaf,
                module,
                module_path,
                "" if is_summary(part) else path[len(module_path) :].lstrip("."),
            )
        else:
            module, module_path = part, path
            if type(part) is Data and part.presumed:
                yield part.presumed, part, path, ""


def _kind(model: Value) -> str:
    if type(model) is Instance:
        return model.cls.name if model.cls else model.builtin
    return model.name


def _distinct(name: str, model: Value, named: dict[str, list[Value]]) -> str:
    """The name, with a number if another model has it."""
    # Models share a name if they are made on different branches, or by the same code in a loop.

    def is_rival(other: Value) -> bool:
        if type(model) is not Instance or type(other) is not Instance:
            return False
        routes = [[site.node for site in module.site.callers()] for module in (model, other)]
        return compatible(model.born, other.born) and routes[0] != routes[1]

    candidate, count = name, 1
    while any(map(is_rival, named.get(candidate, ()))):
        count += 1
        candidate = f"{name}#{count}"
    named.setdefault(candidate, []).append(model)
    return candidate
