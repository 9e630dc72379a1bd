"""Runs statements. Both arms of every branch are taken, and nothing ends a block early."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from gradsense.flow.proof.expressions import Expressions
from gradsense.flow.proof.things import ITEMS, Arguments, Value, join
from gradsense.pacing import checkpoint
from gradsense.source.text import Source


class Statements(Expressions, ABC):
    main: Source
    may_raise = False  # something catches errors, so any statement may be the last of its block

    @abstractmethod
    def define(self, node: ast.stmt) -> None: ...

    def execute(self, body: Sequence[ast.stmt]) -> None:
        checkpoint()
        for statement in body:
            outer, self.in_statement, effects = self.in_statement, [], self.effects
            self._execute(statement)
            if self.effects != effects and not hasattr(statement, "body"):
                self.doubt(self.in_statement, "block")
            self.in_statement = outer
            if self.may_raise or isinstance(statement, ast.Break | ast.Continue | ast.Return | ast.Raise):
                self.scope.exits.append(dict(self.scope.variables))

    def block(self, run: Callable[[], object]) -> None:
        """What follows may be reached from any exit of the block."""
        scope, count = self.scope, len(self.scope.exits)
        run()
        scope.merge(*scope.exits[count:])

    def _execute(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr() | ast.Assert() | ast.Raise():
                parts = join(
                    *(
                        self.evaluate(part)
                        for part in ast.iter_child_nodes(node)
                        if isinstance(part, ast.expr)
                    )
                )
                self.look(parts)
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.evaluate(node.value))
            case ast.AugAssign():
                self._augment(node)
            case ast.Return():
                self.scope.result = join(
                    self.scope.result, self.evaluate(node.value) if node.value else self.plain
                )
            case ast.If():
                self.show(self.evaluate(node.test))
                is_skipped = self.scope.source is not self.main and "__main__" in self.scope.source.text_of(
                    node.test
                )
                self._either(node.body * (not is_skipped), node.orelse)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.With():
                self._with(node, node.items)
            case ast.Try():
                self._try(node)
            case ast.Global() | ast.Nonlocal():
                self.scope.outer_names |= frozenset(node.names)
            case ast.Delete():
                for target in node.targets:
                    if isinstance(target, ast.Attribute | ast.Subscript):
                        for thing in self.evaluate(target.value):
                            thing.parts = None
            case ast.FunctionDef() | ast.ClassDef() | ast.Import() | ast.ImportFrom():
                self.define(node)
            case ast.Pass() | ast.Break() | ast.Continue():
                pass
            case _:
                self.is_ordinary = False

    def _either(self, first: Sequence[ast.stmt], second: Sequence[ast.stmt]) -> None:
        scope, recording = self.scope, self.recording
        before = dict(scope.variables)
        self.execute(first)
        after, scope.variables = scope.variables, before
        self.execute(second)
        scope.merge(after)
        self.recording |= recording

    def _loop(self, node: ast.For | ast.While) -> None:
        iterable = self.evaluate(node.iter) if isinstance(node, ast.For) else ()
        # Iterating a tensor makes all of its views at once.
        at_once = self.items(tuple(thing for thing in iterable if thing.kind == "tensor"))

        def one_pass() -> None:
            if isinstance(node, ast.For):
                others = self.items(tuple(thing for thing in iterable if thing.kind != "tensor"))
                self.assign(node.target, join(at_once, others))
            else:
                self.show(self.evaluate(node.test))
            self.block(lambda: self.execute(node.body))

        self.repeat(one_pass)
        self._either(node.orelse, [])

    def _with(self, node: ast.With, items: list[ast.withitem]) -> None:
        if not items:
            self.execute(node.body)
            return
        recording = self.recording
        manager = self.evaluate(items[0].context_expr)
        if len(manager) == 1 and manager[0].name.startswith("mode "):
            with self.setting(**self.mode(manager[0].name[5:], certain=manager[0].is_certain)):
                self._with(node, items[1:])
            self.recording = recording or (self.recording and manager[0].name != "mode set_grad_enabled")
            return
        others = tuple(thing for thing in manager if thing.kind not in ("plain", "box"))
        entered = self.call_method(others, "__enter__", Arguments.of())
        if items[0].optional_vars:
            self.assign(items[0].optional_vars, join(entered, (t for t in manager if t not in others)))
        self.scope.exits.append(dict(self.scope.variables))
        with self.setting(
            watched=self.watched or bool(others), may_raise=True, recording=self.recording or bool(others)
        ):
            self.block(lambda: self._with(node, items[1:]))
        self.call_method(others, "__exit__", Arguments([], {}, self.plain))

    def _try(self, node: ast.Try) -> None:
        # An error of the old form may be one that the program counts on.
        catches = any(getattr(handler.type, "id", "") != "KeyboardInterrupt" for handler in node.handlers)

        def attempt() -> None:
            self.scope.exits.append(dict(self.scope.variables))
            with self.setting(watched=self.watched or catches):
                self.block(lambda: self.execute(node.body))
            for handler in node.handlers:
                if handler.name:
                    self.bind(self.scope, handler.name, self.unknown)
                self._either(handler.body, [])
            self._either(node.orelse, [])

        with self.setting(may_raise=True):
            self.block(attempt)
        self.execute(node.finalbody)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                self.bind(self.scope, target.id, value)
            case ast.Attribute():
                owner = self.evaluate(target.value)
                if target.attr == "volatile":
                    self.visit(target, self.scope.source)
                    self.doubt(target for thing in owner if thing.kind != "tensor" or not thing.is_certain)
                for thing in owner:
                    self.set_attribute(thing, target.attr, value)
            case ast.Subscript():
                owner, key = self.evaluate(target.value), self.evaluate(target.slice)
                for thing in owner:
                    is_many = isinstance(target.slice, ast.Slice) and thing.kind != "tensor"
                    self.set_item(thing, key, self.items(value) if is_many else value)
            case ast.Starred():
                self.assign(target.value, self.box(value))
            case ast.Tuple() | ast.List():
                in_order = not any(isinstance(part, ast.Starred) for part in target.elts)
                rows = [thing.row for thing in value if in_order and thing.row is not None]
                others = self.items(tuple(thing for thing in value if not in_order or thing.row is None))
                for index, part in enumerate(target.elts):
                    self.assign(part, join(others, *(row[index] for row in rows if index < len(row))))

    def _augment(self, node: ast.AugAssign) -> None:
        old, value = self.evaluate(node.target), self.evaluate(node.value)
        tensors = tuple(thing for thing in old if thing.kind == "tensor")
        if tensors:
            self.change(tensors, "add", value)
        if isinstance(node.target, ast.Attribute) and node.target.attr == "data" and tensors == old:
            # Given an array, the operator falls back on the array's own, and the storage is swapped.
            self.doubt(
                node.target
                for thing in value
                if thing.kind not in ("plain", "tensor") or not thing.is_certain
            )
            return
        others = tuple(thing for thing in old if thing.kind != "tensor")
        for thing in others:
            if thing.kind != "plain":
                self.store(
                    thing,
                    ITEMS,
                    join(self.items(value), self.entries(Arguments.of(value)) if thing.is_mapping else ()),
                )
        self.assign(node.target, join(tensors, self.binary(others, value) if others else ()))
