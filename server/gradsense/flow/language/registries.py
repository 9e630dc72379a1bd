"""Tables that decorators fill as files are imported, which `flow` reads only on demand.

The decorators are not run. What a registry holds is found by searching the project for their uses.
"""

import ast
import re
from functools import lru_cache, partial

from gradsense.flow.choices import constant
from gradsense.flow.language import imports, settings
from gradsense.flow.library import tensors, unreadable
from gradsense.flow.places import Frame
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Const, Data, Instance, Map, Native, Value
from gradsense.source.scanning import without_prose
from gradsense.source.text import Source

MOST_FILES = 32
# From the first decorator to the name. Parsing the bodies too would cost ten times as much.
_HEADER = re.compile(r"^@.*?^(?:def|class|async[ \t]+def)[ \t]+\w+", re.MULTILINE | re.DOTALL)


def recognise(run: Run, frame: Frame, name: str, value: Value) -> None:
    """Takes what a file keeps under this top-level name for a registry, if it could be one."""
    fetch = partial(_fetch, run, frame, name)
    for table in value.attributes.values() if type(value) is Instance and value.role == "object" else [value]:
        if type(table) is Map and not table.entries and table.factory is None:
            table.fetch, table.exact = fetch, False
    if type(value) is Data and value.origin.endswith(".Registry"):  # of fvcore, mmengine and the like

        def get(run: Run, call: Call) -> Value:
            return fetch(call.get(0) or NONE, call.node) or unreadable.call(run, call, value)

        def build(run: Run, call: Call) -> Value:
            kind = tensors.entry(run, call.get(0, "cfg") or NONE, "type") or run.plain()
            made = fetch(kind, call.node)
            return (
                run.call(made, Call([], {}, call.node, open=True))
                if made
                else unreadable.call(run, call, value)
            )

        value.attributes = {"get": Native(get), "build": Native(build)}


def _fetch(run: Run, frame: Frame, name: str, key: Value, node: ast.expr) -> Value | None:
    if not run.follows_names:
        return None
    if (frame, name) not in run.registries:
        run.registries[frame, name] = _members(run, frame.source, name)
    members = run.registries[frame, name]
    if not members:
        return None
    spelled = [(text, taken) for text, taken in settings.spellings(run, key) if text in members]
    is_known = constant(run, key) is not None
    chosen = run.take(spelled or [(text, {}) for text in members if not is_known], node)
    if chosen is None:
        return None
    settings.assume(run, key, Const(chosen))
    source, defined = members[chosen]
    return imports.global_value(run, imports.frame_for(run, source), defined)


def _members(run: Run, home: Source, name: str) -> dict[str, tuple[Source, str]]:
    """The file and the name of each member of a registry, by the name that it is registered under."""
    writes = re.compile(rf"\b{name}\s*(?:\[.*\]\s*=[^=]|\.(?:setdefault|update|register\w*)\()")
    registrars = [
        node.name
        for node in home.tree.body
        if type(node) is ast.FunctionDef
        and any(map(writes.search, home.bare_lines[node.lineno : node.end_lineno]))
    ]
    words = frozenset({name, *registrars})
    pattern = rf"(?m)^@(?:\w+\.)*(?:{'|'.join(sorted(words))})\b"
    return {
        registered: (source, defined)
        for source in run.project.search(pattern, run.source)[:MOST_FILES]
        for registered, defined in _decorated(source.path, source.text, words)
    }


# Every file that uses a registry asks, and the trees of its members are too large to be kept.
@lru_cache(maxsize=4 * MOST_FILES)
def _decorated(path: str, text: str, words: frozenset[str]) -> list[tuple[str, str]]:
    """The registered name and the own name of each definition whose decorator has one of these words."""
    found = []
    headers = "".join(f"{header}(): pass\n" for header in _HEADER.findall(without_prose(text)))
    for node in Source(path, headers).tree.body:
        for decorator in node.decorator_list if isinstance(node, ast.ClassDef | ast.FunctionDef) else ():
            callee = decorator.func if type(decorator) is ast.Call else decorator
            if words.intersection(ast.unparse(callee).split(".")):
                given = (n.value for n in ast.walk(decorator) if type(n) is ast.Constant)
                defined = getattr(node, "name", "")
                found.append((next((name for name in given if isinstance(name, str)), defined), defined))
    return found
