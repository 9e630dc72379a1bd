"""`gradsense.watch()` and the `%%gradsense` cell magic."""

import ast
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import CodeType
from typing import Any, TextIO

from gradsense.cli.map.json import as_json
from gradsense.cli.output import outcome as output
from gradsense.cli.output import terminal
from gradsense.display import page, table
from gradsense.findings import Finding
from gradsense.probe.report import ModuleFlow
from gradsense.workspace.probing.job import Outcome
from gradsense.workspace.probing.watching import InProcessProbe

_MAGIC_CALL = "get_ipython().run_cell_magic('gradsense',"  # as IPython rewrites the cell


class Watch:
    """Observes a `with` block, and afterwards holds the report."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._outcome: Outcome | None = None

    def __enter__(self) -> "Watch":
        self._observation = InProcessProbe()
        self._observation.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._outcome = self._observation.finish(error)
        del self._observation
        if not self._quiet:
            self.show(sys.stderr)

    @property
    def findings(self) -> Sequence[Finding]:
        return self._finished().findings

    @property
    def flow(self) -> Sequence[ModuleFlow]:
        return self._finished().report.flow

    @property
    def map(self) -> dict[str, Any]:
        """The gradient map, as the JSON of `gradsense probe` has it."""
        outcome = self._finished()
        return as_json([outcome.map], outcome.workspace.source)

    @property
    def summary(self) -> str:
        return self._finished().summary

    def html(self) -> str:
        """The page that `gradsense probe --report` writes."""
        return page.render(self._finished())

    def _repr_html_(self) -> str | None:
        return self._outcome and page.fragment(self._outcome)

    def show(self, stream: TextIO) -> None:
        """In a notebook, the page; anywhere else, the text."""
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            import_module("IPython.display").display(self)
        else:
            print(self, end="", file=stream)

    def __repr__(self) -> str:
        if self._outcome is None:
            return "<gradsense is watching>"
        checked = self._outcome.checked
        failures = (self._outcome.report.failure, *(problem.message for problem in checked.problems))
        told = "".join(f"{failure}\n" for failure in failures if failure)
        return (
            findings_text(self._outcome, checked.findings) + table.render(self._outcome).lstrip("\n") + told
        )

    def _finished(self) -> Outcome:
        if self._outcome is None:
            raise RuntimeError("the report is ready once the `with gradsense.watch()` block has ended")
        return self._outcome


def findings_text(outcome: Outcome, findings: Sequence[Finding]) -> str:
    options = dict.fromkeys(("concise", "statistics", "sum_up_info", "colour"), False)
    checked = outcome.checked._replace(findings=list(findings))
    rendered = terminal.render(output.Printable(checked, outcome.workspace.source, 0, {}, **options))
    return "".join(rendered.rpartition("\n\n")[:2])  # without the advice on command-line flags


def register_magic(shell: Any) -> None:
    def gradsense(line: str, cell: str) -> object:
        """Run the cell, and report on its gradients. `%%gradsense NAME` keeps the report in a variable."""
        name = line.strip()
        if name and not name.isidentifier():
            raise ValueError(f"%%gradsense takes at most the name of a variable, not {name!r}")
        source = "\n" + shell.transform_cell(cell)  # the first line is the magic's own
        parts = _compile_cell(source, shell.compile.cache(source, _running_cell(shell)))
        if _awaits(shell, cell):
            return _run_awaiting(parts, shell.user_ns, name)
        with _watched_cell(shell.user_ns, name):
            return [eval(part, shell.user_ns) for part in parts][-1]

    def await_magic(lines: list[str]) -> list[str]:
        """A kernel runs a cell in its event loop only if the cell's own text awaits."""
        if len(lines) == 1 and lines[0].startswith(_MAGIC_CALL):
            _, _, cell = ast.literal_eval(lines[0][lines[0].index("('") :])
            return [f"await {lines[0]}"] if _awaits(shell, cell) else lines
        return lines

    shell.register_magic_function(gradsense, "cell")
    shell.input_transformers_post.append(await_magic)


def _awaits(shell: Any, cell: str) -> bool:
    return bool(shell.should_run_async(cell, transformed_cell=shell.transform_cell(cell)))


@contextmanager
def _watched_cell(namespace: dict[str, Any], name: str) -> Iterator[None]:
    watch = Watch(quiet=True)
    if name:
        namespace[name] = watch
    try:
        with watch:
            yield
    finally:
        watch.show(sys.stdout)


async def _run_awaiting(parts: Sequence[CodeType], namespace: dict[str, Any], name: str) -> object:
    with _watched_cell(namespace, name):
        for part in parts:
            value = eval(part, namespace)
            if part.co_flags & inspect.CO_COROUTINE:
                value = await value
        return value


def _compile_cell(source: str, filename: str) -> tuple[CodeType, CodeType]:
    """Its statements, and the last expression, which a notebook shows unless a semicolon follows."""
    tree = ast.parse(source, filename)
    value = ast.parse("None", mode="eval")
    if tree.body and isinstance(last := tree.body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        value.body = last.value
        tree.body.pop()
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(tree, filename, "exec", flags), compile(value, filename, "eval", flags)


def _running_cell(shell: Any) -> int:
    return len(shell.history_manager.input_hist_raw) - 1
