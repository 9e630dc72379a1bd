"""A fix in the making: edits to whole statements, and the names that new code may use."""

import ast
import keyword
from collections.abc import Callable, Container, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from gradsense.findings import Fix
from gradsense.rules.editing.code import Code, first_line, local_names
from gradsense.rules.editing.effects import described
from gradsense.rules.editing.expressions import ExpressionEditor
from gradsense.rules.editing.imports import Alias
from gradsense.rules.editing.syntax import (
    Comprehension,
    UnexpectedShapeError,
    assignment,
    need,
    path,
    reads,
    unindexed,
    walk,
    without_docstring,
)
from gradsense.rules.editing.text import comments, reindented
from gradsense.rules.rule import WANTS_FIXES

P = ParamSpec("P")
R = TypeVar("R")


def optional(build: Callable[P, R]) -> Callable[P, R | None]:
    """Gives None where the code has a shape that the function does not expect."""
    makes_a_fix = build.__annotations__.get("return") in (Fix, Fix | None)

    @wraps(build)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> R | None:
        if makes_a_fix and not WANTS_FIXES.get():
            return None
        try:
            return build(*args, **kwargs)
        except UnexpectedShapeError:
            return None

    return attempt


def as_choice(fix: Fix | None) -> Fix | None:
    """The fix, to be applied only if the user picks it: another repair is as plausible."""
    return fix and fix._replace(automatic=False)


class Patch(ExpressionEditor):
    """Edit from the inside out: an outer edit reads the inner ones and takes them over."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._imports_torch = False
        self._invented: set[str] = set()
        self._removed: set[ast.stmt] = set()

    def fix(self, title: str, *, safe: bool = False) -> Fix:
        if self._imports_torch:
            body = without_docstring(self.code.tree)
            first = next(item for item in body if getattr(item, "module", "") != "__future__")
            is_import = isinstance(first, ast.Import | ast.ImportFrom)
            start = self.draft.line_start(first_line(first) if is_import else self._top(first))
            self.draft.write(start, start, "import torch\n" if is_import else "import torch\n\n", first=True)
        return described(title, "safe" if safe else "unsafe", self.draft.edits(), self.code.source)

    def spell(self, dotted: str, at: ast.expr | ast.stmt) -> str:
        """The shortest way to write a name from torch at this place, importing torch if need be."""
        scope = self.code.scope(at)
        hidden = set() if isinstance(scope, ast.Module) else local_names(scope)
        spellings = [
            alias.name + dotted[len(alias.meaning) :]
            for alias in self.code.imports.aliases
            if f"{dotted}.".startswith(f"{alias.meaning}.")
            and alias.name not in hidden
            and self._sees(at, alias)
        ]
        spellings = spellings or self._unimported_spellings(dotted)
        if not spellings:
            need("torch" not in hidden and self.code.imports.resolve("torch") == "torch")
            self._imports_torch = True
        return min(spellings, key=lambda spelling: spelling.count("."), default=dotted)

    def _unimported_spellings(self, dotted: str) -> list[str]:
        """The ways to spell `dotted` with names, such as `nn` or `F`, that a fragment uses unimported."""
        bound = local_names(self.code.tree) | {alias.name for alias in self.code.imports.aliases}
        free = sorted({node.id for node in walk(self.code.tree, ast.Name)} - bound)
        meanings = {name: self.code.imports.resolve(name) for name in free}
        return [
            name + dotted[len(full) :] for name, full in meanings.items() if dotted.startswith(f"{full}.")
        ]

    def _sees(self, at: ast.expr | ast.stmt, alias: Alias) -> bool:
        parent = need(self.code.parent(alias.statement))
        earlier = alias.statement.lineno < at.lineno
        if isinstance(parent, ast.Try):  # an optional dependency, which code that uses tensors has
            parent = need(self.code.parent(parent))
        return earlier and self.code.holds(parent, at)

    def new_name(self, wish: str, at: ast.AST) -> str:
        scope = self.code.scope(at)
        taken = {node.id for node in walk(scope, ast.Name)} | local_names(scope) | self._invented
        names = (wish if count == 1 else f"{wish}_{count}" for count in range(1, len(taken) + 3))
        name = next(name for name in names if name not in taken and not keyword.iskeyword(name))
        self._invented.add(name)
        return name

    def reusable(self, node: ast.expr, wish: str) -> str:
        """Text for a value that is needed twice. What must not run twice gets a variable first."""
        if path(unindexed(node)) and not any(walk(node, ast.Call)):
            return self.text(node)
        statement = self.code.statement(node)
        need(not hasattr(statement, "body"))
        need(not self.code.within(node, (*Comprehension, ast.Lambda, ast.IfExp, ast.BoolOp)))
        name = self.new_name(wish, node)
        self.insert_before(statement, f"{name} = {self.value(node)}")
        self.put(node, name)
        return name

    def indent_of(self, statement: ast.stmt) -> str:
        """The indentation of a statement, which must have its lines to itself."""
        span = self.code.span(statement)
        indentation = self.code.indentation(span.line)
        rest = self.code.source.lines[span.end_line - 1][span.end_column - 1 :].strip()
        need(span.column == len(indentation) + 1 and rest[:1] in ("", "#"))
        return indentation

    def indent_step(self, near: ast.stmt) -> str:
        """One level of indentation, as this file writes it."""
        for holder in (near, *self.code.ancestors(near), *self.code.tree.body):
            if isinstance(holder, ast.stmt) and (body := getattr(holder, "body", None)):
                outer, inner = self.code.indentation(holder.lineno), self.code.indentation(body[0].lineno)
                if len(inner) > len(outer):
                    return inner[len(outer) :]
        return "    "

    def insert_before(self, statement: ast.stmt, text: str) -> None:
        """Inserts unindented lines above a statement, at its indentation."""
        need(not self.code.text(statement).startswith("elif"))
        start = self.draft.line_start(self._top(statement))
        self.draft.write(start, start, reindented(text, "", self.indent_of(statement)) + "\n")

    def insert_after(self, statement: ast.stmt, text: str) -> None:
        end = self.draft.line_end(statement.end_lineno or 0)
        text = reindented(text, "", self.indent_of(statement))
        if self.draft.is_replaced(end):  # the last line of the statement is gone, with its line end
            self.draft.write(end + 1, end + 1, text + "\n")
        else:
            self.draft.write(end, end, "\n" + text)

    def lines(self, statements: Sequence[ast.stmt]) -> str:
        """A run of statements with its comments and the edits made so far, unindented."""
        return reindented(self.draft.read(*self._extent(statements)), self.indent_of(statements[0]), "")

    def code_lines(self, statements: Sequence[ast.stmt]) -> str:
        """A copy of the statements to be put elsewhere, without the comments around them."""
        return "\n".join(
            reindented(self.indent_of(s) + self.text(s), self.indent_of(s), "") for s in statements
        )

    def rewrite(self, statements: Sequence[ast.stmt], text: str) -> None:
        self.draft.write(*self._extent(statements), reindented(text, "", self.indent_of(statements[0])))

    def substitute(self, statement: ast.stmt, text: str) -> None:
        """Replaces a statement by unindented lines, and keeps its comments above them."""
        notes = comments(self.draft.read(*self._extent([statement])))
        self.rewrite([statement], "\n".join([*notes, text]))

    def under(self, header: str, text: str, near: ast.stmt) -> str:
        return f"{header}\n{reindented(text, '', self.indent_step(near))}"

    def wrap(self, statements: Sequence[ast.stmt], header: str) -> None:
        self.rewrite(statements, self.under(header, self.lines(statements), statements[0]))

    def without_grad(self, statements: Sequence[ast.stmt]) -> None:
        self.wrap(statements, f"with {self.spell('torch.no_grad', statements[0])}():")

    def unwrap(self, block: ast.With | ast.If) -> None:
        """Replaces a block by its body."""
        start, _ = self._extent([block])
        notes = comments(self.draft.read(start, self._extent(block.body)[0]))
        self.rewrite([block], "\n".join([*notes, self.lines(block.body)]))

    def cut(self, statement: ast.stmt) -> str:
        """Removes a statement with its comments, and returns them to be put elsewhere."""
        text = self.lines([statement])
        self._remove(statement, [])
        return text

    def take(self, statements: Sequence[ast.stmt], keeping: Container[ast.stmt] = ()) -> str:
        """The text of statements that are to run elsewhere. They are cut out, except those to be kept."""
        return "\n".join(self.code_lines([s]) if s in keeping else self.cut(s) for s in statements)

    def delete(self, statement: ast.stmt, *, with_gap: bool = False) -> None:
        """Removes a statement and leaves its comments; `with_gap` takes a blank line above it too."""
        self._remove(statement, comments(self.draft.read(*self._extent([statement]))))
        above = self._top(statement) - 1
        if with_gap and not self.code.source.lines[above - 1].strip():
            self.draft.write(self.draft.line_start(above), self.draft.line_start(above + 1), "")

    def drop_if_idle(self, statement: ast.stmt) -> None:
        """Deletes an assignment that the edits have reduced to `x = x`."""
        target, value = assignment(statement) or (None, None)
        if isinstance(target, ast.Name) and value and self.code.text(value) != self.text(value) == target.id:
            self.delete(statement)

    def _remove(self, statement: ast.stmt, kept: list[str]) -> None:
        if statement in self._removed:
            return
        self._removed.add(statement)
        if self._removed.issuperset(self.code.block(statement)):
            kept = [*kept, "pass"]
        start, end = self._extent([statement])
        if kept:
            self.rewrite([statement], "\n".join(kept))
        else:
            self.draft.write(start, min(end + 1, len(self.code.source.text)), "")

    def move_before(self, statement: ast.stmt, anchor: ast.stmt) -> None:
        self.insert_before(anchor, self.cut(statement))

    def move_after(self, statement: ast.stmt, anchor: ast.stmt) -> None:
        self.insert_after(anchor, self.cut(statement))

    def drop_decorator(self, decorator: ast.expr) -> None:
        start, end = (
            self.draft.line_start(decorator.lineno),
            self.draft.line_start((decorator.end_lineno or 0) + 1),
        )
        indentation = self.code.indentation(decorator.lineno)
        self.draft.write(
            start, end, "".join(f"{indentation}{c}\n" for c in comments(self.draft.read(start, end)))
        )

    def decorate(self, function: ast.FunctionDef, decorator: str) -> None:
        start = self.draft.line_start(function.lineno)  # innermost, below `@staticmethod` and the like
        self.draft.write(start, start, f"{self.indent_of(function)}@{decorator}\n")

    def can_use(self, node: ast.AST, at: ast.AST) -> bool:
        """Whether the names in this code mean the same at another place."""
        code = self.code
        names = {name for name in reads(node) if "." not in name}
        names -= {name.id for part in walk(node, ast.comprehension) for name in walk(part.target, ast.Name)}
        if code.enclosing(node, ast.ClassDef) is code.enclosing(at, ast.ClassDef):
            names.discard("self")
        return all(code.defining_scope(name, node) is code.defining_scope(name, at) for name in names)

    def _top(self, statement: ast.stmt) -> int:
        """The first line of a statement, counting the comments that sit directly above it."""
        line = first_line(statement)
        prefix = self.code.indentation(line) + "#"
        earlier = self.code.before(statement)
        floor = (
            earlier[-1].end_lineno or 0 if earlier else getattr(self.code.parent(statement), "lineno", line)
        )
        if cell := self.code.source.cell_at(line):
            floor = max(floor, cell.first_line - 1)
        while line - 1 > floor and self.code.source.lines[line - 2].startswith(prefix):
            line -= 1
        return line

    def _extent(self, statements: Sequence[ast.stmt]) -> tuple[int, int]:
        self.indent_of(statements[-1])
        last_line = statements[-1].end_lineno or 0
        return self.draft.line_start(self._top(statements[0])), self.draft.line_end(last_line)
