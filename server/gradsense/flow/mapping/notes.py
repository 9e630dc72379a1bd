"""What the graph leaves out and the map needs: the user's words for values, and the arithmetic of a loss."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from gradsense.flow.graph import CONSTANT, UNREADABLE, Node
from gradsense.flow.library.leaves import presume_module
from gradsense.flow.paths import UNNAMED
from gradsense.flow.places import Site
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Choice, Const, Data, Instance, Map, Seq, Value
from gradsense.source.text import Located


class Name(NamedTuple):
    """The least of a value's names is its best: that of the outermost function, and there the first."""

    depth: int
    time: int
    text: str
    is_attribute: bool
    is_variable: bool


class Origin:
    """One value of a tensor, which a later write in place does not change."""

    op = ""
    operands: Sequence["Origin | Const"] = ()
    is_counted = False  # it is a stack of just these operands
    read: Site | None = None  # the first expression that gave it and is no call

    def __init__(self, node: Node, data: Data | None, site: Site | None) -> None:
        self.node = node
        self.data = data
        self.site = node.site or site
        self.names: list[Name] = []
        self.calls: list[Site] = []  # that returned it


class Notes:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.origins: dict[Node | Data, Origin] = {}
        self.names: dict[Value, list[Name]] = {}  # of modules, parameters and optimizers
        self.modules: dict[Instance, None] = {}
        self.in_unknown_mode: set[Node] = set()
        self.first_uses: dict[Site | None, Site] = {}  # of each leaf, by the site that made it

    def origin(self, data: Data, where: Located | None = None) -> Origin:
        node = data.node.under(self.run.guard)
        key = data if node is CONSTANT or node is UNREADABLE else node
        if key not in self.origins:
            self.origins[key] = Origin(node, data, self.run.here(where) if where else None)
        return self.origins[key]

    def origin_of(self, node: Node) -> Origin:
        return self.origins.get(node) or self.origins.setdefault(node, Origin(node, None, None))

    def computed(self, result: Data, node: Node, op: str, operands: Sequence[Value], where: Located) -> None:
        origin = Origin(node, result, self.run.here(where))
        origin.op = op
        for parent in node.parents:
            if parent.op == "leaf" and origin.site:
                self.first_uses.setdefault(parent.site, origin.site)
        if op == "stack" and operands and type(listed := operands[0]) is Seq and listed.items:
            operands, origin.is_counted = listed.items, listed.exact
        origin.operands = [self._operand(operand) for operand in operands]
        self.origins[result if node is CONSTANT else node] = origin

    def _operand(self, value: Value) -> Origin | Const:
        while type(value) is Choice:
            value = value.settled or value.yes
        return self.origin(value) if type(value) is Data else value if type(value) is Const else Const(None)

    def evaluated(self, expression: ast.expr, value: Value, began: int) -> None:
        run = self.run
        if type(value) is Data:
            origin = self.origin(value, expression)
            origin.site = origin.site or run.here(expression)
            if type(expression) is not ast.Call:
                origin.read = origin.read or run.here(expression)
            else:
                origin.calls.append(run.here(expression))
            if run.mode.enabled is None and origin.node.site and origin.node.site.time > began:
                self.in_unknown_mode.add(origin.node)
        elif type(value) is Instance and value.role == "module":
            self.modules[value] = None
        elif type(value) is Map and type(expression) in (ast.Dict, ast.DictComp, ast.Call):
            for key, entry in value.entries.items():
                if isinstance(key, str):
                    self.name(entry, key, expression)

    def called(self, callee: Data, where: ast.expr) -> None:
        """What a caller that is not in sight hands over, to be called on tensors, may be a model."""
        if callee.name and callee.kind == "unknown" and not (callee.origin or callee.node.parents):
            presume_module(self.run, callee, where)
            if callee not in self.names:
                self.name(callee, callee.name.removeprefix("self."), where)

    def stored(self, target: ast.expr, holder: object, value: Value) -> None:
        """Names a value after its store. `holder` is the owner, and the key or attribute in it."""
        owner, key = holder if type(holder) is tuple else (None, None)
        text = spelling(target).removeprefix("self.")
        if type(owner) is Instance and owner.role == "module":
            self.modules[owner] = None
        if type(owner) is Seq:
            self._name_item(value, text, len(owner.items) if owner.exact else UNNAMED, target)
        elif type(owner) is not Map or isinstance(key, str):
            self.name(value, str(key) if type(owner) is Map else text, target)
        for index, item in enumerate(value.items) if type(value) is Seq else ():
            self._name_item(item, text, index if type(value) is Seq and value.exact else UNNAMED, target)

    def _name_item(self, item: Value, collection: str, index: object, where: Located) -> None:
        """Names a module or a parameter, but no loss, after the list that it is in."""
        if type(item) is Instance or (type(item) is Data and item.leaf):
            self.name(item, f"{collection}.{index}", where)

    def name(self, value: Value, text: str, where: Located) -> None:
        kinds = type(where) is ast.Attribute, type(where) is ast.Name and where.id == text
        name = Name(self.run.frame.depth, self.run.fresh_condition(), text, *kinds)
        for arm in value.arms() if type(value) is Choice else [value] if text else ():
            if type(arm) is Data:
                self.origin(arm, where).names.append(name)
            if type(arm) is Data or type(arm) is Instance:
                self.names.setdefault(arm, []).append(name)

    def name_of(self, value: Value) -> str:
        best = self.kept_as(value)
        return best.text if best else ""

    def kept_as(self, value: Value) -> Name | None:
        """The name under which a module or a parameter is first kept, once it is handed out of its maker."""
        best = None
        for name in self.names.get(value, ()):
            if best is None or (not best.is_attribute and name.depth - name.is_attribute < best.depth):
                best = name
        return best
