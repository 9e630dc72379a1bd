"""Keeps a value in torch: removes a cut, and converts the code that its result flows through."""

import ast
from collections.abc import Container
from typing import Literal

from gradsense.rules.cut import torch_equivalents
from gradsense.rules.cut.numbers import may_be_a_number, wants_a_number
from gradsense.rules.cut.stacking import reshaping, stacked
from gradsense.rules.editing.dataflow import (
    backwards_reached,
    callers,
    definition,
    passed_for,
    sources,
    users,
)
from gradsense.rules.editing.expressions import bracketed
from gradsense.rules.editing.logged_values import only_collects
from gradsense.rules.editing.passes import runs_a_model
from gradsense.rules.editing.patch import Patch
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    fed_by,
    feeding,
    last_name,
    need,
    number,
    path,
    position,
    reads,
    receiver,
    shaped,
    unindexed,
    walk,
)
from gradsense.rules.editing.tensors import drop_requires_grad

Kind = Literal["tensor", "list"]

_EXITS = ("detach", "detach_", "item", "tolist", "numpy")
_WRAPPERS = ("Variable", "Parameter")
_CONSTRUCTORS = ("tensor", "as_tensor", "asarray", "from_numpy", "Tensor", "FloatTensor", "DoubleTensor")


class Retracer:
    """Follows a value forward by the names that it is given, and back to the callers of its function."""

    def __init__(
        self, patch: Patch, cut: ast.expr, siblings: Container[ast.expr], listed: bool | None = None
    ) -> None:
        self.patch = patch
        self.code = patch.code
        self.cut = cut
        self.siblings = siblings  # other cuts that cost the same loss a gradient
        self.listed = listed
        self.names: dict[str, Kind] = {}
        self.in_numpy = False
        self.companions: set[ast.Call] = set()
        self.results: dict[ast.Call, Kind] = {}  # the calls of functions that now return the value

    def run(self) -> None:
        start = self.code.statement(self.cut)
        match self.cut:  # other NumPy calls on the same tensor have to follow
            case ast.Call(args=[ast.Name(name) as given]) if self.code.qualified(self.cut).startswith(
                "numpy."
            ):
                self.names[name] = need(self._kind_of(given))
        self._follow(self._with_companions(start) if callee(self.cut) == "numpy" else start)
        followed = {self.code.scope(start)}
        while waiting := [call for call in self.results if self.code.scope(call) not in followed]:
            followed.add(self.code.scope(waiting[0]))
            self.names = {}
            self._follow(self.code.statement(waiting[0]))

    def _with_companions(self, start: ast.stmt) -> ast.stmt:
        """Marks the other tensors that leave torch for this computation. Gives the first statement."""
        met = fed_by(start, self.code.following(start))
        block = [*self.code.before(start), start, *self.code.after(start)]
        for statement in [*feeding(block, reads(met)), start]:
            if assignment(statement):
                self.companions.update(call for call in calls(statement, "numpy") if call is not self.cut)
        return min([start, *map(self.code.statement, self.companions)], key=position)

    def _follow(self, start: ast.stmt) -> None:
        last = max(position(origin) for origin in (self.cut, *self.companions, *self.results))
        for statement in (start, *self.code.following(start)):
            if not self.names and statement is not start and position(statement) > last:
                break  # nothing holds the value any more
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            return
        if calls(getattr(statement, "value", None) or [], "print") and not self.code.holds(
            statement, self.cut
        ):
            return
        kind = None
        if isinstance(statement, ast.For):
            self._iterate(statement)
        for child in ast.iter_child_nodes(statement):
            if isinstance(child, ast.stmt):
                self._statement(child)
            elif child is getattr(statement, "value", None):
                kind = self._visit(child)
        if bound := assignment(statement):
            self._bind(statement, bound[0], kind)
        elif isinstance(statement, ast.AugAssign) and kind:
            self._fill(unindexed(statement.target))
            self.names.setdefault(path(unindexed(statement.target)), kind)
        elif isinstance(statement, ast.Return) and kind and self.in_numpy and not self._is_back(statement):
            self._hand_back(callers(self.code, self.code.scope(statement)), kind)

    def _hand_back(self, runs: list[ast.Call], kind: Kind) -> None:
        """Follows the value to the callers that feed a loss, and converts it to an array for the others."""
        training = [call for call in runs if backwards_reached(self.code, call)] or runs
        self.results.update(dict.fromkeys(training, kind))
        for call in runs:
            if call not in training:
                need(kind == "tensor")
                self.patch.append(call, ".detach().cpu().numpy()")

    def _iterate(self, loop: ast.For | ast.comprehension) -> None:
        """Follows the value into the variables of a loop over it."""
        columns = [(loop.target, loop.iter)]
        if isinstance(loop.iter, ast.Call) and isinstance(loop.target, ast.Tuple):
            given = {"zip": loop.iter.args, "enumerate": [loop.iter.func, *loop.iter.args]}
            columns = list(zip(loop.target.elts, given.get(callee(loop.iter), []), strict=False))
        for target, source in columns:
            if not self.code.holds(source, self.cut) and self._visit(source):
                self.names.update({name.id: "tensor" for name in walk(target, ast.Name)})

    def _is_back(self, end: ast.Return) -> bool:
        """Whether the function gave its callers a tensor all along."""
        used = [end, *feeding(self.code.preceding(end), reads(end))]
        return any(self.code.called(call) in (*_CONSTRUCTORS, *_WRAPPERS) for call in walk(used, ast.Call))

    def _bind(self, statement: ast.stmt, target: ast.expr, kind: Kind | None) -> None:
        if isinstance(target, ast.Attribute) and target.attr == "requires_grad":
            if path(target.value) in self.names:
                self.patch.delete(statement)
        elif isinstance(target, ast.Tuple):
            self.names.update({path(part): "tensor" for part in target.elts if kind and path(part)})
        elif kind and path(target):
            self.names[path(target)] = kind
        elif kind and isinstance(target, ast.Subscript):
            self._fill(unindexed(target))
        else:
            self.names.pop(path(target), None)

    def _fill(self, buffer: ast.expr) -> None:
        """Turns a NumPy buffer that the value is written into into a tensor."""
        made = self.code.origin(buffer)
        if path(buffer) not in self.names and self.code.qualified(made).startswith("numpy."):
            self.patch.put(made, torch_equivalents.buffer(self.patch, shaped(made, ast.Call)))
            self.names[path(buffer)] = "tensor"
            self.in_numpy = True

    def _visit(self, node: ast.AST) -> Kind | None:
        """Rewrites an expression, and says what it now is if the value is in it."""
        if isinstance(node, ast.Call):
            return self._call(node)
        if path(node) in self.names and node is not self.cut:
            return self.names[path(node)]
        clauses = getattr(node, "generators", []) if self.in_numpy else []
        for clause in clauses:
            self._iterate(clause)
        kinds = {child: self._visit(child) for child in ast.iter_child_nodes(node) if child not in clauses}
        if isinstance(node, ast.Attribute) and node.attr == "data":
            if node is self.cut or self.code.holds(node, self.cut):
                self.patch.drop_suffix(node)
                return "tensor"
            return None
        if not any(kinds.values()) or isinstance(node, ast.JoinedStr | ast.Dict):
            return None
        if isinstance(node, ast.Compare):
            return "tensor" if self.in_numpy else None
        if isinstance(node, ast.Attribute) and node.attr not in ("T", "mT"):
            if self.in_numpy and node.attr == "size":
                self.patch.rename(node, "numel()")
            return None
        if isinstance(node, ast.Subscript):  # torch has no negative steps
            need(not any((number(part.step) or 0) < 0 for part in walk(node.slice, ast.Slice)))
        if isinstance(node, ast.List | ast.Tuple | ast.ListComp | ast.GeneratorExp):
            return "list"
        if isinstance(node, ast.BinOp):
            if "list" in kinds.values():
                return "list"
            self._join_torch([side for side in (node.left, node.right) if not kinds[side]])
        return "tensor"

    def _call(self, call: ast.Call) -> Kind | None:
        if call in self.results:
            return self.results[call]
        if call in self.companions:
            self.in_numpy = True
            self._bring_along(call)
            return "tensor"
        name, origin = callee(call), self.code.qualified(call)
        is_method = isinstance(call.func, ast.Attribute) and not origin
        own = self._visit(receiver(call)) if is_method else None
        kinds = [self._visit(given) for given in call.args]
        named = [self._visit(given.value) for given in call.keywords]
        if call is self.cut:
            if is_method and name != "new_tensor":
                own = "tensor"
            else:
                kinds = [kind or self._kind_of(given) for kind, given in zip(kinds, call.args, strict=True)]
        arguments = zip([*call.args, *(given.value for given in call.keywords)], kinds + named, strict=True)
        need(not any(kind and wants_a_number(self.code, call, given) for given, kind in arguments))
        if own:
            return self._method(call, own)
        if not any((*kinds, *named)):
            return None
        if is_method and name == "append":
            if self.in_numpy or not only_collects(self.code, call):
                self.names[path(receiver(call))] = "list"
            return None
        if origin == "copy.deepcopy":  # which refuses a tensor that has a history
            self.patch.replace(call, f"{self.patch.operand(call.args[0])}.clone()")
            return "tensor"
        library = origin.partition(".")[0]
        if name == "new_tensor" or (library == "torch" and name in _CONSTRUCTORS):
            return self._construct(call, kinds[0])
        if name in _WRAPPERS or origin == "torch.detach" or (name == "float" and not is_method):
            return self._unwrap(call, kinds)
        if library in ("math", "numpy"):
            return self._translate(call, kinds, library)
        if path(call.func) in ("max", "min") and len(call.args) == 2 and sum(map(bool, kinds)) == 1:
            return self._bound(call, kinds)
        need(library in ("", "torch") or not self.in_numpy)  # SciPy and the like take no graph
        if self.in_numpy and (helper := definition(self.code, call)):  # it was written for arrays
            need(helper.name == "forward" or calls(call.args, *_CONSTRUCTORS))
        return None if name in ("len", "int", "str", "format") else "list" if name == "list" else "tensor"

    def _bound(self, call: ast.Call, kinds: list[Kind | None]) -> Kind:
        """Rewrites `max(0, t)` as a clamp."""
        # `max` gives a Python number at times, which cannot be stacked.
        value, limit = call.args if kinds[0] else call.args[::-1]
        if number(limit) is not None:
            side = "min" if callee(call) == "max" else "max"
            self.patch.replace(call, f"{self.patch.operand(value)}.clamp({side}={self.patch.text(limit)})")
        return "tensor"

    def _unwrap(self, call: ast.Call, kinds: list[Kind | None]) -> Kind | None:
        if not kinds or not self._is_on_the_way(call):
            return None
        self.patch.replace(call, self.patch.text(call.args[0]))
        return "tensor"

    def _is_on_the_way(self, call: ast.Call) -> bool:
        """Whether a later conversion belongs to the same detour, rather than to logging or a target."""
        if self.code.holds(call, self.cut) or callee(call) in _WRAPPERS:
            return True
        around = list(self.code.ancestors(call))
        if callee(call) == "numpy":  # the array may be computed with before it comes back
            around += [user for _, user in users(self.code, call, _stays_outside)]
        return any(callee(node) in (*_CONSTRUCTORS, *_WRAPPERS) for node in around)

    def _method(self, call: ast.Call, own: Kind) -> Kind | None:
        name = callee(call)
        if name in _EXITS:
            if not self._is_on_the_way(call):
                return None
            self.in_numpy |= name == "numpy"
            inner = receiver(call)
            if name in ("numpy", "item", "tolist"):
                self._stay_in_torch(call)
            elif isinstance(statement := self.code.parent(call), ast.Expr) and path(inner):
                self.patch.delete(statement)
            else:
                self.patch.drop_suffix(call)
        elif name == "sample" and call is not self.cut:
            return None  # it has no history with or without the cut, so what converts it must stay
        elif name == "requires_grad_":
            drop_requires_grad(self.patch, call)
        elif self.in_numpy and own == "tensor" and name in torch_equivalents.NDARRAY_METHODS:
            self.patch.put(call, torch_equivalents.ndarray_method(self.patch, call))
        return own

    def _bring_along(self, call: ast.Call) -> None:
        """Keeps another tensor of this computation in torch, unless it may be a detached target."""
        is_fault = call in self.siblings
        made = [self.code.origin(name) for name in walk(receiver(call), ast.Name)]
        is_computed = any(runs_a_model(self.code, node) for node in (receiver(call), *made))
        need(is_fault or not is_computed or not calls(call, "detach"))
        self._stay_in_torch(call, keep_detach=not is_fault)

    def _stay_in_torch(self, call: ast.Call, *, keep_detach: bool = False) -> None:
        """`x.detach().cpu().numpy()` or `x.detach().item()` becomes `x`."""
        tensor = receiver(call)
        exits = ("cpu",) if keep_detach else ("cpu", "detach", "data")
        while isinstance(link := getattr(tensor, "func", tensor), ast.Attribute) and link.attr in exits:
            tensor = link.value
        self.patch.replace(call, self.patch.text(tensor))

    def _join_torch(self, others: list[ast.expr]) -> None:
        """Converts the arrays that meet the value to tensors."""
        for part in (part for other in others for part in _operands(other)) if self.in_numpy else ():
            array = unindexed(
                part.value if last_name(part) == "T" and isinstance(part, ast.Attribute) else part
            )
            made = list(walk(sources(self.code, array), ast.Call))
            if isinstance(part, ast.Call) and callee(part) == "numpy":
                self._bring_along(part)
            elif any(
                callee(call) == "numpy" or self.code.qualified(call).startswith("numpy.") for call in made
            ):
                dtype = "" if calls(made, "numpy", "arange") else ".float()"
                convert = self.patch.spell("torch.as_tensor", part)
                self.patch.put(part, f"{convert}({self.patch.text(part)}){dtype}")

    def _translate(self, call: ast.Call, kinds: list[Kind | None], library: str) -> Kind:
        self.in_numpy |= library == "numpy"
        name = callee(call)
        if name in ("array", "asarray", "float32", "float64"):
            return self._construct(call, kinds[0])
        if name not in torch_equivalents.TAKES_SEQUENCE:
            if kinds[0] == "list":
                self.patch.put(call.args[0], stacked(self.patch, call.args[0], self.names))
            elif library == "math" and may_be_a_number(self.code, call.args[0]):
                self.patch.surround(call.args[0], self.patch.spell("torch.as_tensor", call))
            self._join_torch([given for given, kind in zip(call.args, kinds, strict=True) if not kind])
        self.patch.replace(call, torch_equivalents.function(self.patch, call, library))
        return "tensor"

    def _kind_of(self, value: ast.expr) -> Kind | None:
        if number(value) is not None:
            return None
        origin = self.code.origin(value)
        displays = (ast.List, ast.Tuple, ast.ListComp, ast.GeneratorExp)
        appended = any(path(call.func) == f"{path(value)}.append" for call in calls(self.code.tree, "append"))
        looks_listed = isinstance(origin, displays) or callee(origin) in ("list", "tuple") or appended
        legacy = callee(self.cut) in (*_CONSTRUCTORS[1:], "stack")  # these keep the graph of a lone tensor
        return "list" if looks_listed or self.listed or (legacy and self.listed is None) else "tensor"

    def _construct(self, call: ast.Call, kind: Kind | None) -> Kind:
        patch, data = self.patch, need(call.args)[0]
        options = call.keywords if self.code.qualified(call).startswith("torch.") else []
        moves = [patch.text(given) for given in options if given.arg in ("device", "dtype")]
        if need(kind) == "list":
            has_rows = self.in_numpy or calls([self.code.statement(call), self.cut], "tolist")
            text = stacked(patch, data, self.names) + ("" if has_rows else reshaping(self.code, call))
            need(len(passed_for(self.code, data)) < 2)  # other callers may pass an array or numbers
        elif may_be_a_number(self.code, data):
            text, moves = (
                f"{patch.spell('torch.as_tensor', call)}({', '.join([patch.text(data), *moves])})",
                [],
            )
        else:
            text = patch.text(data)
        patch.replace(call, f"{bracketed(text)}.to({', '.join(moves)})" if moves else text)
        return "tensor"


def _stays_outside(operation: ast.expr, operand: ast.expr) -> bool:
    return callee(operation) not in (*_CONSTRUCTORS, *_WRAPPERS)


def _operands(node: ast.expr) -> list[ast.expr]:
    return [*_operands(node.left), *_operands(node.right)] if isinstance(node, ast.BinOp) else [node]
