"""The dotted paths of a module's parts, as `named_modules()` and `named_parameters()` give them."""

from collections.abc import Iterator

from gradsense.flow.values import Choice, Data, Instance, Map, Seq, Value

UNNAMED = "*"  # stands in a path for a name or an index that the text does not give


def paths(module: Value) -> Iterator[tuple[str, Value]]:
    """The module, then its parameters and submodules in order, each by the first path that leads to it."""
    seen: set[Value] = set()

    def walk(path: str, part: Value) -> Iterator[tuple[str, Value]]:
        seen.add(part)
        yield path, part
        for name, child in sorted(_parts(part), key=lambda named: not _is_parameter(named[1])):
            if child not in seen:
                yield from walk(".".join(filter(None, (path, name))), child)

    return walk("", module)


def exact_paths(module: Value) -> Iterator[tuple[str, Value]]:
    """The paths that are just what torch gives, and stand for one thing each."""
    return ((path, part) for path, part in paths(module) if UNNAMED not in path and not is_summary(part))


def is_summary(part: Value) -> bool:
    """Whether it is one leaf that stands for all the parameters of a module, whatever their names."""
    if type(part) is not Data or part.leaf is None:
        return False
    layer = part.leaf.layer
    return part.leaf.kind == "presumed" or (layer is not None and layer.builtin == "Transformer")


def _is_parameter(value: Value) -> bool:
    return type(value) is Data and value.leaf is not None and value.leaf.kind in ("parameter", "presumed")


def _parts(module: Value) -> Iterator[tuple[str, Value]]:
    if not isinstance(module, Instance | Data):
        return
    attributes = module.attributes or {}
    # A name that starts with a star is ours: what it holds is some part of its owner.
    named = [("" if name[1:] and name[0] == "*" else name, value) for name, value in attributes.items()]
    if type(module) is Instance:
        named += [(UNNAMED, value) for value in module.dynamic]
        content = module.content
        if type(content) is Seq:
            is_counted = content.exact and UNNAMED not in attributes
            items = [
                (str(index) if is_counted else UNNAMED, item) for index, item in enumerate(content.items)
            ]
            names = {value: name for name, value in named}
            named = [(names.get(item, name), item) for name, item in items] + named
        elif type(content) is Map:
            named += [(key if isinstance(key, str) else UNNAMED, v) for key, v in content.entries.items()]
    for name, value in named:
        for arm in value.arms() if type(value) is Choice else [value]:
            is_module = type(arm) is Instance and arm.role == "module"
            if is_module or _is_parameter(arm) or (type(arm) is Data and arm.kind == "unknown"):
                yield name, arm
