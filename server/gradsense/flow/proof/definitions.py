"""The user's functions, classes and files."""

import ast
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from gradsense.flow.language.imports import NEVER_OURS
from gradsense.flow.proof.installed import role_of
from gradsense.flow.proof.modules import FOREIGN, OPTIMIZER
from gradsense.flow.proof.objects import FUNCTION
from gradsense.flow.proof.statements import Statements
from gradsense.flow.proof.things import NEVER, Arguments, Function, Scope, Thing, Value, join
from gradsense.source.text import Source

if TYPE_CHECKING:
    from gradsense.flow.analysis import Project

MOST_DEPTH, MOST_LINES = 3, 25
BINDINGS = ("builtins.staticmethod", "builtins.classmethod", "builtins.property")
INERT_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "torch.utils.data.Dataset")


class Prover(Statements):
    def __init__(self, main: Source, project: "Project", known: Collection[str], *, is_script: bool) -> None:
        super().__init__()
        self.main, self.project, self.is_script = main, project, is_script
        self.known = known
        self.scope = Scope(main, main.tree, None, 0)
        self.files: dict[str, Scope] = {main.path: self.scope}
        self.running: list[Function] = []
        self.entered: set[ast.AST] = set()
        self.leading: set[ast.AST] = set()  # the functions that may lead to an old form

    def lookup(self, produce: Callable[[], Value]) -> Value:
        lookup, scope = self.new("lookup"), self.scope

        def in_its_scope() -> Value:
            with self.setting(scope=scope, running=[], recording=True):
                return produce()

        lookup.produce = in_its_scope
        return (lookup,)

    def load(self, body: list[ast.stmt]) -> None:
        """Runs the top level of a file. Of a library we take only the names, each when it is needed."""
        scope = self.scope
        for statement in body:
            match statement:
                case _ if self.is_script:
                    self.execute([statement])
                case ast.FunctionDef() | ast.ClassDef() | ast.Import() | ast.ImportFrom():
                    self.define(statement)
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    self.bind(scope, name, self.lookup(partial(self.evaluate, value)), weak=True)
                case ast.If() | ast.Try():
                    self.load(statement.body + statement.orelse)

    def define(self, node: ast.stmt) -> None:
        scope = self.scope
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                self._import(node, alias)
            return
        assert isinstance(node, ast.FunctionDef | ast.ClassDef)

        def decorated() -> Value:
            value = self.function(node) if isinstance(node, ast.FunctionDef) else self._class(node)
            for decorator in reversed(node.decorator_list):
                value = self._decorated(self.evaluate(decorator), value)
            return value

        # A library defines far more than is needed, but a decorator may put a function to use.
        is_eager = self.running or (self.is_script and (scope.source is self.main or node.decorator_list))
        self.bind(scope, node.name, decorated() if is_eager else self.lookup(decorated), weak=not is_eager)

    def _decorated(self, decorator: Value, value: Value) -> Value:
        name = decorator[0].name if len(decorator) == 1 else ""
        if name in BINDINGS:
            return self.routine(lambda arguments: self.call(value, arguments), name.partition(".")[2])
        return self.call(decorator, Arguments.of(value))

    def function(self, node: Function) -> Value:
        outer, owner = self.scope, self.scope.owner if isinstance(self.scope.node, ast.ClassDef) else None
        while isinstance(outer.node, ast.ClassDef) and outer.parent:
            outer = outer.parent
        given = node.args
        names = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
        pairs = [*zip(reversed(names), reversed(given.defaults), strict=False)]
        pairs += [
            (p.arg, default)
            for p, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
            if default
        ]
        defaults = {name: self.evaluate(default) for name, default in pairs}
        is_generator = _is_generator(node, outer.source)

        def run(arguments: Arguments) -> Value:
            self.effects += 1
            if self.assuming and not self._is_worth_running(node, outer.source):
                return self.lose(arguments.everything)
            if node in self.running:
                return self.lose(join(routine, arguments.everything))
            scope = Scope(outer.source, node, outer, self.now())
            scope.owner, scope.receiver = owner, arguments.get(0)
            self._pass(scope, given, names, defaults, arguments)
            self.entered.add(node)
            with self.setting(scope=scope, running=[*self.running, node]):
                if isinstance(node, ast.Lambda):
                    return self.evaluate(node.body)
                self.block(lambda: self.execute(node.body))
            return (
                scope.result
                if is_generator or (scope.result and not _falls_through(node.body))
                else join(scope.result, self.plain)
            )

        def generate(arguments: Arguments) -> Value:
            return self.stream(lambda: self.unordered(lambda: run(arguments)))

        routine: Value = self.routine(generate if is_generator else run, FUNCTION)
        return routine

    def _is_worth_running(self, node: Function, source: Source) -> bool:
        """False for a long or distant function of a library, unless it has an old form in it."""
        lines = source.bare_lines[node.lineno - 1 : node.end_lineno]
        is_near = len(self.running) < MOST_DEPTH and self.unordered_since == NEVER
        if (
            node in self.leading
            or not (self.running or self.watched)
            or (is_near and len(lines) < MOST_LINES)
        ):
            return True
        return any(".data" in line or "Variable" in line for line in lines)

    def _pass(
        self,
        scope: Scope,
        given: ast.arguments,
        names: list[str],
        defaults: dict[str, Value],
        arguments: Arguments,
    ) -> None:
        positional, keywords, rest = arguments
        keywords = dict(keywords)
        for index, name in enumerate([*names, *(parameter.arg for parameter in given.kwonlyargs)]):
            if index < min(len(positional), len(names)):
                self.bind(scope, name, positional[index])
            else:
                self.bind(scope, name, keywords.pop(name, ()) or join(defaults.get(name, ()), rest))
        if given.vararg:
            more = positional[len(names) :]
            self.bind(scope, given.vararg.arg, self.box(join(*more, rest)) if rest else self.row(*more))
        if given.kwarg:
            mapping = self.box(rest, "dict")
            mapping[0].fields.update({f"[{name}]": value for name, value in keywords.items()})
            self.bind(scope, given.kwarg.arg, mapping)

    def _class(self, node: ast.ClassDef) -> Value:
        bases = [base for base in join(*map(self.evaluate, node.bases)) if base.name not in INERT_BASES]
        cls = self.new("class")
        if bases and bases[0].kind == "class":
            cls.parent, cls.name = bases[0], bases[0].name
        elif bases and bases[0].kind == "name":
            role, name = role_of(bases[0].name), bases[0].name.rpartition(".")[2]
            cls.name = name if role == "layer" else OPTIMIZER if name == OPTIMIZER else FOREIGN
            self.is_ordinary &= role != "exposing"
        if len(bases) > 1 or node.keywords or (bases and not cls.parent and not cls.name):
            cls.name = FOREIGN
            self.lose(() if self.assuming or not self.is_script else tuple(bases))
        scope = Scope(self.scope.source, node, self.scope, self.now())
        scope.owner = cls
        with self.setting(scope=scope):
            self.execute(node.body)
        cls.fields.update(scope.variables)
        return (cls,)

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> None:
        scope = self.scope
        is_eager = self.is_script and scope.source is self.main
        if isinstance(node, ast.Import):
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            value, name = self.lookup(lambda: self._module(module, 0)), alias.asname or module
        else:
            package = self.lookup(lambda: self._module(node.module or "", node.level))
            if alias.name == "*":
                scope.stars = join(scope.stars, self.found(package) if is_eager else package)
                return
            value = self.lookup(lambda: self.attribute(self.found(package), alias.name) or self.unknown)
            name = alias.asname or alias.name
        self.bind(scope, name, self.found(value) if is_eager else value)

    def _module(self, name: str, level: int) -> Value:
        importer = self.scope.source
        is_installed = not level and name.partition(".")[0] in NEVER_OURS
        source = None if is_installed else self.project.module(name, level, importer)
        if source and source.path not in self.known and not (self.is_script and importer is self.main):
            return self.unknown
        module = self.new("file" if source or level else "name", name)
        if not is_installed:
            module.inner = lambda part: self._submodule(f"{name}.{part}" if name else part, level, importer)
        if source and source.path not in self.files:
            self.files[source.path] = Scope(source, source.tree, None, 0)
            with self.setting(scope=self.files[source.path], running=[], recording=True):
                self.load(source.tree.body)
        module.scope = self.files[source.path] if source else None
        return (module,)

    def _submodule(self, name: str, level: int, importer: Source) -> Value:
        if self.project.module(name, level, importer) is None:
            return ()
        with self.setting(scope=self.files[importer.path]):
            return self._module(name, level)

    def submodule(self, package: Thing, name: str) -> Value:
        """A package's member, or else a bare name for it."""
        # A folder of the project that has no `__init__.py` looks like an installed package.
        return (package.inner and package.inner(name)) or (self.new("name", f"{package.name}.{name}"),)

    def exported(self, file: Thing, name: str) -> Value:
        scope = file.scope
        if scope and name in scope.variables and (value := self.found(scope.variables[name])) != self.unknown:
            return value
        if inner := file.inner and file.inner(name):
            return inner
        if scope and name not in scope.variables:
            stars, scope.stars = scope.stars, ()  # emptied meanwhile, against cycles
            value = self.starred(stars, name)
            scope.stars = stars
            return value
        return self.unknown


def _falls_through(body: list[ast.stmt]) -> bool:
    match body[-1] if body else None:
        case ast.If(body=yes, orelse=no):
            return _falls_through(yes) or _falls_through(no)
        case ast.With(body=inner):
            return _falls_through(inner)
        case last:
            return not isinstance(last, ast.Return | ast.Raise)


def _is_generator(node: Function, source: Source) -> bool:
    def yields(inner: ast.AST) -> bool:
        children = ast.iter_child_nodes(inner)
        return any(
            isinstance(c, ast.Yield | ast.YieldFrom) or (not isinstance(c, Function) and yields(c))
            for c in children
        )

    return any("yield" in line for line in source.lines[node.lineno - 1 : node.end_lineno]) and yields(node)
