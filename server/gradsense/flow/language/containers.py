"""Lists, tuples and dicts: their items and their methods."""

import ast

from gradsense.flow.choices import any_of, choose, constant, overlay, resolve, settle
from gradsense.flow.graph import OPAQUE, blend
from gradsense.flow.language import options
from gradsense.flow.language.definitions import find_member
from gradsense.flow.library import tensors
from gradsense.flow.reach import reach, tensors_in
from gradsense.flow.run import Run
from gradsense.flow.stores import remember
from gradsense.flow.values import NONE, Call, Const, Data, External, Instance, Map, Seq, Value

MOST_ITEMS = 256


def is_whole(index: Value) -> bool:
    return type(index) is Const and index.value == slice(None)


def _key(run: Run, index: Value) -> object:
    index = resolve(index, run.guard)
    return index.value if type(index) is Const and not isinstance(index.value, slice) else index


def keys(run: Run, mapping: Map) -> Seq:
    items = [key if isinstance(key, Value) else Const(key) for key in mapping.entries]
    return run.sequence(items, exact=mapping.exact)


def put(run: Run, mapping: Map, index: Value, value: Value) -> None:
    key, guard = _key(run, index), run.since(mapping.born)
    run.changes += key in mapping.entries and _carry_weights([mapping.entries[key]])
    if isinstance(key, Value):
        mapping.exact = False
        # An unreadable key may be any of those that are there.
        for other, old in mapping.entries.items():
            if other is not key and not isinstance(other, Value):
                mapping.entries[other] = overlay(run, old, (run.fresh_condition(),), value)
    elif guard and key not in mapping.entries:
        mapping.exact = False
    mapping.entries[key] = overlay(run, mapping.entries.get(key), guard, value)


def merge_into(run: Run, mapping: Map, source: Value, node: ast.expr) -> None:
    source = settle(run, source)
    if type(source) is Map:
        guard = run.since(mapping.born)
        for key, value in list(source.entries.items()):
            mapping.entries[key] = overlay(run, mapping.entries.get(key), guard, value)
        mapping.exact &= source.exact and not guard
        return

    def add(pair: Value) -> None:
        known = type(pair) is Seq and len(pair.items) == 2
        put(run, mapping, *(pair.items if known and type(pair) is Seq else (run.plain(), pair)))

    exact = run.each(source, node, add)
    mapping.exact &= exact


def _blurred(run: Run, items: list[Value]) -> Data:
    """A value for some of these items, perhaps none: gradients may pass, but nothing is certain."""
    found = reach(run, items)
    return run.unknown(blend(found.nodes, OPAQUE if found.parameters else 0), "unknown-item")


def _carry_weights(items: list[Value]) -> bool:
    return any(data.node.live > OPAQUE for item in items for data in tensors_in(item))


def _carry_graphs(items: list[Value]) -> bool:
    return any(data.node.live and data.leaf is None for item in items for data in tensors_in(item))


def _holds_graph(item: Value) -> bool:
    return type(item) is Data and item.kind == "tensor" and item.node.holds and item.node.sure


def _code_in(run: Run, table: Map, index: Value, node: ast.expr) -> Value | None:
    """The class or function that this reading takes from a table or a registry of them."""
    if table.fetch and (code := table.fetch(index, node)):
        return code
    return options.from_table(run, table.entries, index, node) if type(index) in (Data, External) else None


def get_item(run: Run, owner: Seq | Map, index: Value, node: ast.expr) -> Value:
    key = _key(run, index)
    if isinstance(owner, Map):
        if key in owner.entries:
            return resolve(owner.entries[key], run.guard)
        if code := _code_in(run, owner, index, node):
            return code
        if owner.factory is not None:
            made = owner.entries[key] = run.call(owner.factory, Call([], {}, node))
            owner.exact = False
            return made
        matches = [v for k, v in owner.entries.items() if isinstance(key, Value) or isinstance(k, Value)]
        if not isinstance(key, Value):
            matches = [tensors.entry(run, match, key) or match for match in matches]
        return any_of(run, matches)
    items = owner.items
    if type(key) is Const and isinstance(key.value, slice):
        bounds = key.value
        if owner.exact and ... not in (bounds.start, bounds.stop, bounds.step) and bounds.step != 0:
            return run.sequence(items[bounds], owner.kind)
        partial = bounds.start is not None or bounds.stop is not None
        part = run.sequence(
            [_blurred(run, items)] if partial and _carry_graphs(items) else items[:], exact=False
        )
        part.partial = partial or owner.partial
        return part
    if isinstance(key, int) and -len(items) <= key < len(items) and (owner.exact or key == -1):
        return resolve(items[key], run.guard)
    if owner.alike:
        return items[0]
    if (len(items) > 1 or not owner.exact) and items and all(_holds_graph(item) for item in items):
        blurred = _blurred(run, items)  # two lookups need not give the same one
        blurred.kind, blurred.node.sure = "tensor", True
        return blurred
    return any_of(run, items)


def instance_item(run: Run, owner: Instance, index: Value, node: ast.expr) -> Value:
    if owner.content is None or (owner.cls and find_member(run, owner.cls, "__getitem__")):
        return run.call_method(owner, "__getitem__", Call([index], {}, node))
    item = get_item(run, owner.content, index, node)
    if type(item) is not Seq:
        return item
    part = Instance(None, owner.role, owner.site)
    part.builtin, part.content, part.parent = owner.builtin, item, owner
    return part


def set_item(run: Run, owner: Seq | Map, index: Value, value: Value, target: ast.Subscript) -> None:
    key = _key(run, index)
    if type(key) is Data and key.counts_steps:
        remember(run, "container", target, (owner, 0), value)
    else:
        remember(run, "attribute", target, (owner, None if isinstance(key, Value) else key), value)
    if isinstance(owner, Map):
        put(run, owner, index, value)
        return
    items, guard = owner.items, run.since(owner.born)
    if type(key) is Const:
        remove_items(run, owner, is_whole(key))
        _extend(run, owner, value, target)
    elif isinstance(key, int) and owner.exact and -len(items) <= key < len(items):
        items[key] = overlay(run, items[key], guard, value)
    else:
        items[:] = [overlay(run, item, (run.guess(),), value) for item in items] or [value]


def remove_items(run: Run, sequence: Seq, everything: bool) -> None:
    sequence.emptied += 1
    run.changes += _carry_weights(sequence.items)
    if everything and not run.since(sequence.born):
        sequence.items, sequence.exact = [], True
        return
    sequence.exact, sequence.certain = False, frozenset()
    sequence.bounded |= not everything
    if _carry_graphs(sequence.items):
        sequence.items = [_blurred(run, sequence.items)]


def concatenate(run: Run, sources: list[Value], node: ast.expr, kind: str = "list") -> Seq:
    whole = run.sequence([], kind)
    for source in sources:
        exact = run.each(source, node, lambda item: run.add_item(whole, item))
        whole.exact &= exact
    if len(whole.items) > MOST_ITEMS:
        whole.items, whole.exact = [_blurred(run, whole.items)], False
    return whole


def combine(run: Run, op: str, left: Value, right: Value, node: ast.expr) -> Value:
    sequence, other = (left, right) if type(left) is Seq else (right, left)
    assert type(sequence) is Seq
    if type(other) is Const and isinstance(other.value, str):
        return run.plain()
    if sequence.on_misuse and type(other) is Data and other.is_tensor:
        sequence.on_misuse("not-unpacked")
        return run.unknown()
    if op == "add":
        return concatenate(run, [left, right], node, sequence.kind)
    times = constant(run, other)
    if op == "mul" and type(times) is int and 0 <= times <= 4:
        return run.sequence((sequence.items * times)[:MOST_ITEMS], sequence.kind, sequence.exact)
    items = sequence.items + other.items if type(other) is Seq else sequence.items[:]
    return run.sequence(items, sequence.kind, exact=False)


def _append(run: Run, sequence: Seq, value: Value, node: ast.expr) -> None:
    if any(loop not in sequence.loops and loop[0] not in run.unrolled for loop in run.loops):
        sequence.exact = False
    if sequence.bounded and _carry_graphs(sequence.items):
        sequence.items = [_blurred(run, sequence.items)]
    target = node.func.value if type(node) is ast.Call and type(node.func) is ast.Attribute else node
    remember(run, "container", target, (sequence, sequence.emptied), value)
    if len(sequence.items) >= MOST_ITEMS:
        sequence.items, sequence.exact = [_blurred(run, sequence.items)], False
    run.add_item(sequence, value)


def _extend(run: Run, sequence: Seq, values: Value, node: ast.expr) -> None:
    exact = run.each(values, node, lambda item: _append(run, sequence, item, node))
    sequence.exact &= exact


def sequence_method(run: Run, sequence: Seq, name: str, call: Call) -> Value:
    args = call.args
    if name in ("append", "add", "appendleft", "insert", "add_module") and args:
        _append(run, sequence, args[-1], call.node)
        sequence.exact &= name in ("append", "add_module")
    elif name in ("extend", "update") and args:
        _extend(run, sequence, args[0], call.node)
    elif name == "clear":
        remove_items(run, sequence, everything=True)
    elif name in ("pop", "popleft", "remove"):
        item = any_of(run, sequence.items)
        remove_items(run, sequence, everything=False)
        return _blurred(run, [item]) if _carry_graphs([item]) else item
    elif name == "reverse":
        sequence.items.reverse()
    elif name in ("copy", "union", "difference"):
        return run.sequence(sequence.items[:], sequence.kind, sequence.exact and name == "copy")
    elif name in ("index", "count"):
        return run.plain()
    else:
        if sequence.on_misuse:
            sequence.on_misuse("not-unpacked")
        sequence.exact &= name != "sort"
        return _blurred(run, [sequence, *call.everything])
    return NONE


def mapping_method(run: Run, mapping: Map, name: str, call: Call) -> Value:
    if name in ("update", "setdefault"):
        run.note_stored(*call.everything)
    if name == "keys":
        return keys(run, mapping)
    if name == "values":
        return run.sequence(list(mapping.entries.values()), exact=mapping.exact)
    if name == "items":
        pairs = zip(keys(run, mapping).items, mapping.entries.values(), strict=True)
        return run.sequence([run.sequence([k, v], "tuple") for k, v in pairs], exact=mapping.exact)
    if name in ("get", "pop", "setdefault") and call.args:
        return _get(run, mapping, name, call)
    if name == "copy":
        return Map(dict(mapping.entries), run.guard, mapping.exact)
    if name == "update":
        for source in call.args:
            merge_into(run, mapping, source, call.node)
        for key, value in call.keywords.items():
            put(run, mapping, Const(key), value)
    elif name == "clear":
        _forget(run, mapping, list(mapping.entries))
    else:
        return _blurred(run, [mapping, *call.everything])
    return NONE


def _get(run: Run, mapping: Map, name: str, call: Call) -> Value:
    key, default = _key(run, call.args[0]), call.get(1, "default") or NONE
    if key in mapping.entries:
        found = mapping.entries[key]
    elif mapping.exact and not (isinstance(key, Value) and mapping.entries):
        found = default
    elif code := _code_in(run, mapping, call.args[0], call.node):
        found = code
    else:
        found = choose(run, run.fresh_condition(), get_item(run, mapping, call.args[0], call.node), default)
    if name == "setdefault" and key not in mapping.entries:
        mapping.entries[key] = default
        mapping.exact &= not isinstance(key, Value)
    elif name == "pop":
        _forget(run, mapping, [key] if key in mapping.entries else [])
    return found


def _forget(run: Run, mapping: Map, gone: list[object]) -> None:
    maybe = bool(run.since(mapping.born))
    values = [mapping.entries.pop(key) for key in gone]
    run.changes += _carry_weights(values)
    if maybe and values:
        mapping.exact = False
        mapping.entries[run.plain()] = _blurred(run, values)
