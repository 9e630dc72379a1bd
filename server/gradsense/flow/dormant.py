"""Faults that an application never meets: in code that it never uses, or with arguments that it never gives.

A package is exempt, since its users may build any of its classes in any way.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gradsense.facts import Fact
from gradsense.flow import manifests
from gradsense.flow.conclusion import conclude
from gradsense.flow.language.definitions import default_nodes
from gradsense.flow.roots import Root
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Class, Const, Function, Value
from gradsense.source.text import Source

TRAINS = r"\.backward\(|\.fit\("
# These fetch code by a name from the command line: the first from what their file imports, the rest anywhere.
FETCHES = (
    r"globals\(\)|__dict__\[|(?<![\w.])(?<!def )eval\((?!\))|getmembers\(|vars\(\w+\)\["
    r"|getattr\((?!self\b|[\w.]+, *[\"']\w+[\"'] *[,)])"
)
IMPORTS = r"import_module\(|__import__\("
BUILDS = r"instantiate\(|__subclasses__|LightningCLI|\blocate\("
COLLECTED = ("test_", "Test")  # by pytest
MOST_FILES = 32  # a name that so many files mention is in use
MOST_NAMES = 16
NEAR_PACKAGES = 3  # the file, and the folders above it that may export its names


class _Mention(NamedTuple):
    path: str
    user: ast.ClassDef | ast.FunctionDef | None  # the top-level definition that it is in
    call: ast.Call | None  # if it is called there


class ProjectUse:
    """How the project uses the definitions of the file that a run reads."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._mentions: dict[str, list[_Mention]] = {}
        self._met: dict[Root, set[object] | None] = {}

    def excuse(self, fact: Fact, roots: Sequence[Root]) -> str:
        """Why the project never meets a fault that these roots found; "" if it may."""
        if not all(root.kind in ("forward", "function") for root in roots) or not self._is_application:
            return ""
        excuses = [self._excuse_of(fact, root) for root in roots]
        return excuses[0] if all(excuses) else ""

    def _excuse_of(self, fact: Fact, root: Root) -> str:
        subject = (root.subject.owner if type(root.subject) is Function else None) or root.subject
        if subject is None or subject.scope.function or getattr(subject.node, "decorator_list", True):
            return ""  # a decorator may register it
        if not self._is_used(subject.name, self._run.source.path, set()):
            return f"but nothing in the project uses `{subject.name}`"
        if root.kind == "forward" and type(subject) is Class:
            if root not in self._met:
                self._met[root] = self._read_as_built(root, subject)
            if (met := self._met[root]) is not None and (type(fact), fact.site) not in met:
                return f"but not with the arguments that the project gives `{subject.name}`"
        return ""

    @cached_property
    def _is_application(self) -> bool:
        return not manifests.is_package(self._run) and any(self._saying(TRAINS))

    def _saying(self, pattern: str) -> Iterator[Source]:
        """The project's Python files that match outside their comments."""
        found = self._run.project.search(pattern, self._run.source)
        return (source for source in found if re.search(pattern, source.bare_text))

    def _may_be_fetched(self, path: str) -> bool:
        """Whether the project looks names up in this file, or in a package around it."""
        parts = manifests.SEPARATOR.split(path.removesuffix(".py"))[-NEAR_PACKAGES:]
        near = "|".join(map(re.escape, parts))
        reaches = re.compile(rf"(?m){IMPORTS}|^\s*(?:from|import) .*\b(?:{near})\b").search
        return any(self._saying(BUILDS)) or any(
            source.path == path or reaches(source.bare_text) for source in self._saying(FETCHES)
        )

    def _is_used(self, name: str, path: str, seen: set[str]) -> bool:
        """Whether a chain of mentions leads to it from the top level of a file, or from a lookup by name."""
        seen.add(name)
        if len(seen) > MOST_NAMES or name.startswith(COLLECTED) or self._may_be_fetched(path):
            return True
        return any(
            not user
            or user.decorator_list
            or (user.name not in seen and self._is_used(user.name, where, seen))
            for where, user, _ in self._mentions_of(name)
        )

    def _mentions_of(self, name: str) -> list[_Mention]:
        if name not in self._mentions:
            run, pattern = self._run, rf"\b{re.escape(name)}\b"
            # A notebook is not read, and one that is too large to search counts as empty.
            in_notebooks = run.project.texts((".ipynb",), rf"{pattern}|\A\Z", run.source)
            sources = {s.path: s for s in (*run.project.search(pattern, run.source), run.source)}
            if len(sources) > MOST_FILES or any(path != run.source.path for path, _ in in_notebooks):
                self._mentions[name] = [_Mention("", None, None)]
            else:
                tops = ((path, top) for path, source in sources.items() for top in source.tree.body)
                self._mentions[name] = [one for path, top in tops for one in _mentions_in(path, top, name)]
        return self._mentions[name]

    def _read_as_built(self, root: Root, cls: Class) -> set[object] | None:
        """The faults of a root under the arguments that every construction agrees on. None without any."""
        initialiser, mentions = cls.members.get("__init__"), self._mentions_of(cls.name)
        calls = [mention.call for mention in mentions if mention.call]
        if type(initialiser) is not Function or not calls or len(calls) < len(mentions):
            return None
        if not (arguments := dict(_constant_arguments(initialiser, calls))):
            return None
        run = self._run
        facts, observe = run.facts, run.observe
        run.facts, run.observe, run.readings = [], None, None
        run.begin(root.kind, root.fuel)
        run.log.as_built[cls] = arguments
        root.start()
        seen, _ = conclude(run)
        run.facts, run.observe = facts, observe
        return {(type(one.fact), one.fact.site) for one in seen}


def _mentions_in(path: str, top: ast.stmt, name: str) -> Iterator[_Mention]:
    """Those in a top-level statement. A plain import is none, nor is the name of a class in its `super`."""
    user = top if isinstance(top, ast.ClassDef | ast.FunctionDef) else None
    calls: dict[ast.AST, ast.Call] = {}
    in_super: set[ast.AST] = set()
    for node in ast.walk(top):
        match node:
            case ast.Call(ast.Name("super"), given):
                in_super.update(given)
            case ast.Call(callee):
                calls[callee] = node
            case ast.Name(word) | ast.Attribute(_, word) if word == name and node not in in_super:
                yield _Mention(path, user, calls.get(node))
            case ast.alias(word, str()) if word == name:
                yield _Mention(path, None, None)


def _constant_arguments(initialiser: Function, calls: Sequence[ast.Call]) -> Iterator[tuple[str, Value]]:
    """The parameters that have one and the same literal value in all these calls."""
    if any(type(part) is ast.Starred for call in calls for part in call.args):
        return
    if any(keyword.arg is None for call in calls for keyword in call.keywords):
        return
    declared = initialiser.node.args
    names = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)][1:]
    defaults = default_nodes(initialiser.node)
    given = [
        {
            **defaults,
            **dict(zip(names, call.args, strict=False)),
            **{str(k.arg): k.value for k in call.keywords},
        }
        for call in calls
    ]
    for name, first in given[0].items():
        if type(first) is ast.Constant and all(
            name in g and ast.dump(g[name]) == ast.dump(first) for g in given
        ):
            yield name, NONE if first.value is None else Const(first.value)
