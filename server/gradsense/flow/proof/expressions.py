"""Evaluates expressions, and notes each `.data` and `Variable` on the way."""

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from gradsense.flow.library.operations import LIKE_FACTORIES
from gradsense.flow.proof.ledger import OutOfFuelError
from gradsense.flow.proof.objects import Objects
from gradsense.flow.proof.things import ITEMS, KEYS, NEVER, Arguments, Function, Scope, Thing, Value, join
from gradsense.source.bindings import Comprehension

# What a fragment means by the names that it does not import.
USUAL = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    "save_image": "torchvision.utils.save_image",
    "np": "numpy",
    "math": "math",
}


class Expressions(Objects, ABC):
    scope: Scope
    facts: set[object] | None = None  # what the innermost loop has read

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def function(self, node: Function) -> Value: ...

    def repeat(self, body: Callable[[], object]) -> None:
        """Runs the passes of a loop until one reads nothing that the earlier ones did not."""
        outer, scope = self.facts, self.scope
        known = self.facts = set()
        passes = count = 0
        while passes < 2 or len(known) > count:
            before, count, passes = dict(scope.variables), len(known), passes + 1
            body()
            scope.merge(before)
        self.facts = outer
        if outer is not None:
            outer |= known

    def evaluate(self, node: ast.expr) -> Value:
        self.node = node
        value = self._evaluate(node)
        self.node = node
        self.fuel -= 1 + len(value) // 4
        if self.fuel < 0 or not (self.is_ordinary or self.assuming):  # nothing can be proven any more
            raise OutOfFuelError
        for thing in value:
            has_graph = thing.kind == "tensor" and thing.age < NEVER
            if self.facts is not None:
                # One tensor is as good as another in the same state: the oldest graph comes first.
                sort = (
                    (thing.is_certain, thing.is_scalar, thing.is_inference, thing.views_leaf)
                    if thing.kind == "tensor"
                    else thing.node
                )
                self.facts.add((node, sort, has_graph, thing.is_leaf, thing.lost, thing.uses))
            if has_graph and self.unordered_since < NEVER:
                self.go_blind(0)
        return value

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Name():
                return self.found(self.variable(node.id))
            case ast.Attribute():
                owner = self.evaluate(node.value)
                is_data = node.attr == "data" and [thing.name for thing in owner] != ["torch.utils"]
                return self.data(node, owner) if is_data else self.attribute(owner, node.attr)
            case ast.Call():
                return self._evaluate_call(node)
            case ast.Constant():
                if not isinstance(node.value, str):
                    return self.plain
                string = self.new("plain")
                string.text = node.value
                return (string,)
            case ast.Subscript():
                return self.subscript(self.evaluate(node.value), node.slice)
            case ast.BinOp():
                return self.binary(self.evaluate(node.left), self.evaluate(node.right))
            case ast.UnaryOp():
                value = self.evaluate(node.operand)
                if isinstance(node.op, ast.Not):
                    return self.show(value)
                return join(self.arithmetic(value), value if isinstance(node.op, ast.UAdd) else ())
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp():
                return join(*map(self.evaluate, node.values))
            case ast.IfExp():
                self.show(self.evaluate(node.test))
                return join(self.evaluate(node.body), self.evaluate(node.orelse))
            case ast.Tuple() | ast.List() | ast.Set():
                given = self.arguments(node.elts, [])
                self.touch(given.everything if isinstance(node, ast.Set) else ())
                is_row = isinstance(node, ast.Tuple) and not given.rest
                return self.row(*given.positional) if is_row else self.box(given.everything)
            case ast.Dict():
                return self._dict(node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self.function(node)
            case ast.NamedExpr():
                self.effects += 1
                value, scope = self.evaluate(node.value), self.scope
                while isinstance(scope.node, Comprehension) and scope.parent:
                    scope = scope.parent
                self.bind(scope, node.target.id, value, weak=True)
                return value
            case ast.Yield() | ast.YieldFrom():
                value = self.evaluate(node.value) if node.value else self.plain
                yielded = self.items(value) if isinstance(node, ast.YieldFrom) else value
                self.scope.result = join(self.scope.result, yielded)
                return self.unknown
        parts = join(
            *(self.evaluate(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        )
        return (
            self.show(parts)
            if isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.Slice)
            else self.lose(parts)
        )

    def binary(self, left: Value, right: Value) -> Value:
        """The result of a binary operator, which is a tensor if either side is one."""
        result = self.arithmetic(join(left, right))
        if any(side and all(thing.kind == "tensor" for thing in side) for side in (left, right)):
            return tuple(thing for thing in result if thing.kind != "plain")
        return result

    def variable(self, name: str) -> Value:
        scope = self.scope
        while True:
            variables = scope.history if scope.made < self.unordered_since < NEVER else scope.variables
            if name in variables:
                return variables[name]
            if scope.parent is None:
                break
            scope = scope.parent
        if starred := self.starred(scope.stars, name):
            return starred
        if hasattr(builtins, name) or name == "_unparsed_":
            return (
                self.plain
                if name.startswith("__") and name != "__import__"
                else (self.new("name", f"builtins.{name}"),)
            )
        if name == "__file__":
            return self.plain
        return (self.new("name", USUAL[name]),) if name in USUAL else self.unknown

    def starred(self, stars: Value, name: str) -> Value:
        return join(*(self.exported(file, name) for file in self.found(stars) if file.kind == "file"))

    def bind(self, scope: Scope, name: str, value: Value, *, weak: bool = False) -> None:
        if name in scope.outer_names:
            self.effects += 1
            while scope.parent and (name in scope.outer_names or name not in scope.variables):
                scope, weak = scope.parent, True
        scope.variables[name] = join(scope.variables.get(name, ()), value) if weak else value
        scope.history[name] = join(scope.history[name], value) if name in scope.history else value

    def data(self, node: ast.Attribute, owner: Value) -> Value:
        if owner:
            self.visit(node, self.scope.source)
        tensors = tuple(thing for thing in owner if thing.kind == "tensor" and thing.is_certain)
        others = tuple(thing for thing in owner if thing not in tensors)
        self.look(tensors)
        if others:
            self.doubt([node])
        if not all(tensor.is_parameter or tensor.name == "grad" for tensor in tensors):
            self.unusual.add(node)
        if self.recording:
            self.doubt([node], "grad-off")
        if self.casting:
            self.doubt([node], "block")
        if not all(tensor.is_scalar for tensor in tensors):
            self.doubt([node], "scalar")
        return join(self.detach(tensors, node) if tensors else (), self.attribute(others, "data"))

    def subscript(self, owner: Value, index: ast.expr) -> Value:
        key = self.evaluate(index)
        if isinstance(index, ast.Slice):
            whole = tuple(t for t in owner if t.kind in ("box", "object") and not t.parent)
            copies = (self.box(self.values(t)) if t.kind == "box" else self._shuffled(t) for t in whole)
            return join(*copies, self.index(tuple(t for t in owner if t not in whole), key))
        position = index.value if isinstance(index, ast.Constant) and type(index.value) is int else None
        return self.index(owner, key, position)

    def _shuffled(self, layers: Thing) -> Value:
        layers.parts = None
        return (layers,)

    def _compare(self, node: ast.Compare) -> Value:
        sides = [node.left, *node.comparators]
        value = join(*map(self.evaluate, sides))
        if not any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops):
            return self.arithmetic(value, "compare") or self.plain
        if not any(isinstance(side, ast.Constant) for side in sides):
            self.effects += 1
            self.touch(value)
        return self.show(value)

    def _dict(self, node: ast.Dict) -> Value:
        mapping = self.box((), "dict")
        for key, value in zip(node.keys, node.values, strict=True):
            if key:
                self.set_item(mapping[0], self.evaluate(key), self.evaluate(value))
            else:
                others = self.evaluate(value)
                self.store(mapping[0], ITEMS, self.entries(Arguments.of(others)))
                self.store(mapping[0], KEYS, self.items(others))
        return mapping

    def _comprehension(self, node: Comprehension) -> Value:
        outer, first = self.scope, self.evaluate(node.generators[0].iter)

        def run() -> Value:
            result = self.box((), "dict" if isinstance(node, ast.DictComp) else "")

            def one_pass() -> None:
                for index, clause in enumerate(node.generators):
                    self.assign(clause.target, self.items(self.evaluate(clause.iter) if index else first))
                    self.show(join(*map(self.evaluate, clause.ifs)))
                if isinstance(node, ast.DictComp):
                    self.set_item(result[0], self.evaluate(node.key), self.evaluate(node.value))
                else:
                    result[0].fields[ITEMS] = join(result[0].held, self.evaluate(node.elt))

            with self.setting(scope=Scope(outer.source, node, outer, self.now())):
                self.repeat(one_pass)
            self.touch(result[0].held if isinstance(node, ast.SetComp) else ())
            return result

        return self.stream(lambda: run()[0].held) if isinstance(node, ast.GeneratorExp) else run()

    def arguments(self, nodes: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> Arguments:
        positional: list[Value] = []
        named: dict[str, Value] = {}
        rest: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                (rest or positional).append(self.evaluate(node))
                continue
            value = self.evaluate(node.value)
            if len(value) == 1 and (row := value[0].row) is not None:
                (rest or positional).extend(row)
            else:
                rest.append(self.items(value))
        for keyword in keywords:
            is_default = isinstance(keyword.value, ast.Constant) and keyword.value.value is False
            if keyword.arg is None:
                mappings = self.evaluate(keyword.value)
                self.is_ordinary &= not any("sparse" in key for thing in mappings for key in thing.fields)
                rest.append(self.entries(Arguments.of(mappings)))
            elif not (is_default and keyword.arg in ("requires_grad", "create_graph", "sparse")):
                named[keyword.arg] = self.evaluate(keyword.value)
        return Arguments(positional, named, join(*rest))

    def _evaluate_call(self, node: ast.Call) -> Value:
        function = node.func
        if isinstance(function, ast.Attribute) and not _is_super(function.value):
            owner = self.evaluate(function.value)
            packages = tuple(thing for thing in owner if thing.kind in ("name", "file"))
            callee = self.attribute(packages, function.attr)
            owner = tuple(thing for thing in owner if thing not in packages)
        elif isinstance(function, ast.Attribute):
            callee, owner = self._inherited(function), ()
        else:
            callee, owner = self.evaluate(function), ()
        started, effects = self.now(), self.effects
        arguments = self.arguments(node.args, node.keywords)
        is_pure, self.node = effects == self.effects, node
        name = callee[0].name if len(callee) == 1 and not owner and callee[0].kind == "name" else ""
        if name in ("builtins.getattr", "builtins.setattr") and (text := self.text_of(arguments.get(1))):
            return self._reflect(name, text, arguments)
        if name == "builtins.hasattr":  # it runs a property
            for thing in arguments.get(0):
                self.bound(thing, thing.parent.member(self.text_of(arguments.get(1))) if thing.parent else ())
        result = self.call(callee, arguments)
        if isinstance(function, ast.Attribute):
            result = join(result, self.call_method(owner, function.attr, arguments))
        if name.startswith("torch.") and name.endswith(".Variable"):
            self._wrap(node, arguments, result, started if is_pure else NEVER)
            return result
        self.doubt([node])  # at other times it may be `Variable` that is called here
        measures = name == "builtins.len" or (name.startswith("torch.") and name[6:] in LIKE_FACTORIES)
        measures |= name.startswith("torch.nn.init.")
        measures |= not callee and all(thing.kind == "tensor" for thing in owner)  # as `type_as` does
        if node.args and isinstance(node.args[0], ast.Attribute) and not measures:
            self.doubt(node.args[:1], "bare")
        return result

    def _reflect(self, name: str, text: str, arguments: Arguments) -> Value:
        if name == "builtins.getattr":
            return join(self.attribute(arguments.get(0), text), arguments.get(2))
        for thing in arguments.get(0):
            self.set_attribute(thing, text, arguments.get(2))
        return self.plain

    def _inherited(self, method: ast.Attribute) -> Value:
        scope = self.scope
        while scope.owner is None and scope.parent:
            scope = scope.parent
        assert isinstance(method.value, ast.Call)
        owners = self.evaluate(method.value.args[0]) if method.value.args else [scope.owner]
        base, receiver = owners[0].parent if owners and owners[0] else None, scope.receiver
        if base and (members := base.member(method.attr)):
            return join(*(self.bound(thing, members) for thing in receiver))

        def run(arguments: Arguments) -> Value:
            results = [self.inherited_method(thing, method.attr, arguments) for thing in receiver]
            if not results or None in results:
                return self.lose(join(receiver, arguments.everything))
            return join(*filter(None, results))

        return self.routine(run)

    def _wrap(self, node: ast.Call, arguments: Arguments, result: Value, started: int) -> None:
        """Notes what must hold for plain `x` to replace `Variable(x)`: nobody could tell the two apart."""
        if source := arguments.get(0, "data"):
            self.visit(node, self.scope.source)
        accepted = ("tensor", "unknown") if self.assuming else ("tensor",)
        is_optional = any(
            t.may_be_none or t.name == "grad" for thing in source for t in (thing, *thing.bases)
        )
        if is_optional or any(thing.kind not in accepted for thing in source):  # `Variable(None)` is a tensor
            self.doubt([node])
        if any(t.made < started or t.may_require_grad for thing in source for t in (thing, *thing.bases)):
            self.wrapped.append((node, join(source, result)))


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "super"
