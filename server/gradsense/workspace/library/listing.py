"""Which classes of a file or folder are modules, judged from the text, so that no other file is imported."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile

from gradsense.agent.protocol import ModuleClass, is_within
from gradsense.findings import Span
from gradsense.source.discovery import ancestors
from gradsense.source.files import FileError
from gradsense.source.settings import ProbeTarget
from gradsense.workspace.garbage import collection_paused
from gradsense.workspace.imports import Import
from gradsense.workspace.library.outlines import FileOutline, Imported, outline
from gradsense.workspace.report import Problem
from gradsense.workspace.workspace import Workspace

_SUBCLASS = re.compile(r"^[ \t]*class\s+\w+\s*(\[.*\])?\(", re.MULTILINE)
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*\)|(?:\\\n|[^\n;])*)", re.MULTILINE
)
_NO_MODULE = re.compile(r"#.*|\bas\s+\w+")
_TORCH_MODULE = re.compile(
    r"torch\.(nn|ao\.nn)\.(?!(parameter\.)?\w*Parameter$|utils\.).*|torch\.\w+\.\w*Module"
)
_MOST_HOPS = 40  # from a class to its base, or from an import to its source

Defined = tuple[str, str]  # a file, and the name of a class in it


class ClassIndex:
    """The classes of these files, and their bases wherever those are defined."""

    def __init__(self, workspace: Workspace, files: Sequence[str]) -> None:
        self._workspace, self._files = workspace, files
        self._outline = cache(self._read_outline)
        self._is_installed_module = cache(workspace.is_module_class)
        self.problems: list[Problem] = []
        self._texts = {path: self._text(path) for path in files}
        self.is_named_from_outside = cache(self._is_named_from_outside)

    def module_classes(self) -> list[ModuleClass]:
        texts = self._texts
        imported = {one for path, text in texts.items() for one in _imported_by(path, text)}
        found: list[ModuleClass] = []
        with collection_paused():
            for path in (path for path, text in texts.items() if _SUBCLASS.search(text)):
                parts = _parts(path)
                endings = (parts[start:] for start in range(len(parts)))
                is_imported = parts[-1] == "__init__" or not imported.isdisjoint(endings)
                for name, known in self._outline(path).classes.items():
                    if self._is_module((path, name)):
                        saved = self._workspace.configuration.for_folder(os.path.dirname(path)).probe.targets
                        _, init, input_ = saved.get(f"{path}::{name}", ProbeTarget())
                        place = (path, name, known.line, *self._home(path), is_imported)
                        found.append(ModuleClass(len(found), *place, init or "", input_ or ""))
        return found

    def broken_files(self) -> list[str]:
        """Those in which a syntax error may hide a module class."""
        with_classes = (path for path, text in self._texts.items() if _SUBCLASS.search(text))
        return [path for path in with_classes if self._outline(path).is_broken]

    def _is_named_from_outside(self, attribute: str) -> bool:
        """Whether any of the files reads an attribute of this name from an object other than `self`."""
        read = re.compile(rf"(?<!\bself)\.{re.escape(attribute)}\b")
        return any(attribute in text and read.search(text) for text in self._texts.values())

    def can_reset(self, site: Span, state: str) -> bool:
        """Whether the class that stores this attribute here has another method that assigns or empties it."""
        resets = re.compile(rf"{re.escape(state)}(, [\w.]+)*( = |\.(clear|detach_)\()")
        classes = (node for node in ast.walk(self._workspace.source(site.path).tree) if _holds(node, site))
        members = (member for node in classes if isinstance(node, ast.ClassDef) for member in node.body)
        methods = (one for one in members if isinstance(one, ast.FunctionDef) and not _holds(one, site))
        others = (one for one in methods if one.name not in ("__init__", "forward"))
        return state.startswith("self.") and any(resets.search(ast.unparse(one)) for one in others)

    def _home(self, path: str) -> tuple[str, list[str]]:
        """The name by which a file is imported, and the folders to import from."""
        known = self._outline(path)
        depth = max((one.level for one in (*known.names.values(), *known.stars)), default=0)
        folder, parts = os.path.dirname(path), [os.path.basename(path).removesuffix(".py").replace(".", "_")]
        while os.path.basename(folder) and (len(parts) <= depth or os.path.exists(f"{folder}/__init__.py")):
            folder, package = os.path.split(folder)
            parts.insert(0, package)
        root = self._workspace.root_of(folder)
        above = takewhile(lambda one: is_within(one, root), ancestors(folder))
        sources = self._workspace.configuration.for_folder(folder).src
        folders = dict.fromkeys([folder, *sources, *above, os.getcwd()])
        return ".".join(parts).removesuffix(".__init__"), list(folders)

    def _is_module(self, defined: Defined) -> bool:
        lineage = list(self._lineage(defined, _MOST_HOPS))
        outside = [base for base in lineage if isinstance(base, str)]
        if any(_TORCH_MODULE.fullmatch(base) for base in outside):
            return True
        others = (
            base for base in outside if base.partition(".")[0] not in {"torch", *sys.stdlib_module_names}
        )
        answers = [self._is_installed_module(base, os.path.dirname(self._files[0])) for base in others]
        own = (self._outline(base[0]).classes[base[1]] for base in lineage if not isinstance(base, str))
        return any(answers) or (None in answers and any(known.has_forward for known in own))

    def _lineage(self, defined: Defined, hops: int) -> Iterator[Defined | str]:
        """The class and its bases. One that lies outside the project is given by its dotted name."""
        yield defined
        path, name = defined
        for base in self._outline(path).classes[name].bases if hops else ():
            found = self._look_up(path, base, _MOST_HOPS, besides=name)
            if isinstance(found, str):
                yield found
            elif found:
                yield from self._lineage(found, hops // 2 if found == defined else hops - 1)

    def _look_up(self, path: str, dotted: str, hops: int, besides: str = "") -> Defined | str | None:
        """`besides` is the class that is being defined, as in `class Linear(Linear)`."""
        known, (first, dot, rest) = self._outline(path), dotted.partition(".")
        if first in known.classes and first != besides:
            return None if rest else (path, first)
        if first in known.names:
            sources = [known.names[first]._replace(dotted=known.names[first].dotted + dot + rest)]
        else:
            sources = [Imported(star.level, f"{star.dotted}.{dotted}".lstrip(".")) for star in known.stars]
            hops = 0 if first == "object" else hops // 2  # since stars multiply the ways to go
        found = [self._follow(path, source, hops - 1) for source in sources if hops > 0]
        return min(filter(None, found), key=lambda one: isinstance(one, str), default=None)

    def _follow(self, path: str, imported: Imported, hops: int) -> Defined | str | None:
        if imported.level < 0:
            return self._look_up(path, imported.dotted, hops)
        parts = imported.dotted.split(".")
        for length in range(len(parts) - 1, -1, -1):
            wanted = Import(".".join(parts[:length]), imported.level, os.path.dirname(path), runnable=True)
            if file := self._workspace.resolve(wanted):
                return self._look_up(file, ".".join(parts[length:]), hops)
        return imported.dotted

    def _text(self, path: str) -> str:
        try:
            return self._workspace.source(path).text
        except FileError as error:
            self.problems.append(Problem(path, str(error)))
            return ""

    def _read_outline(self, path: str) -> FileOutline:
        try:
            return outline(self._workspace.source(path))
        except FileError:
            return FileOutline({}, {}, [])


def _imported_by(path: str, text: str) -> Iterator[tuple[str, ...]]:
    """How the path of each other file that this one may import ends. Parsing would take much longer."""
    own = _parts(path)
    for dots, module, names in _IMPORT.findall(text):
        package = (*(own[: -len(dots)] if dots else ()), *filter(None, module.split(".")))
        members = re.findall(r"[\w.]+", _NO_MODULE.sub("", names))
        endings = (package, *((*package, *name.split(".")) for name in members))
        yield from (ending for ending in endings if ending and ending != own[-len(ending) :])


def _parts(path: str) -> tuple[str, ...]:
    return tuple(path.removesuffix(".py").split(os.sep))


def _holds(node: ast.AST, site: Span) -> bool:
    return isinstance(node, ast.stmt) and node.lineno <= site.line <= (node.end_lineno or 0)
