"""Code that is fetched by its name: `importlib`, `getattr` on a module, `globals()`, `eval` and Hydra."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from weakref import WeakKeyDictionary

from gradsense.flow.choices import constant, first_argument, settle
from gradsense.flow.language import imports, options, settings
from gradsense.flow.language.declarations import declarations
from gradsense.flow.language.definitions import evaluate_in
from gradsense.flow.language.settings import Assumptions
from gradsense.flow.library import unreadable
from gradsense.flow.places import Frame
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Class, Data, External, Handler, Map, Namespace, Value
from gradsense.source.text import Source

MOST_LOADED = 40  # of the names that nothing mentions
MOST_NESTING = 6
WORD = re.compile(r"(?<!super\()\b\w+")

_word_counts: WeakKeyDictionary[Source, Counter[str]] = WeakKeyDictionary()


def _module(run: Run, name: str) -> Namespace | None:
    """The project's module of that name."""
    bare = name.lstrip(".")
    level = len(name) - len(bare)
    is_name = all(map(str.isidentifier, bare.split(".")))
    return (
        Namespace(bare, level, run.frame)
        if is_name and run.project.module(bare, level, run.frame.source)
        else None
    )


def _take(run: Run, found: list[tuple[Value, Assumptions]], node: ast.expr) -> Value | None:
    return options.take(run, found, lambda value: value, node)


def dotted_name(run: Run, value: Value, node: ast.expr) -> str | None:
    """The value of a setting that is split at its dots to be imported, in a file that imports by name."""
    if not any(map(run.frame.source.has_in_code, ("import_module", "__import__"))):
        return None
    found = [pair for pair in settings.spellings(run, value) if "." in pair[0]]
    return options.take(run, found, partial(_locate, run), node)


def _import_module(run: Run, call: Call) -> Value:
    package = constant(run, call.get(1, "package"))
    prefix = package if isinstance(package, str) else ""
    found: list[tuple[Value, Assumptions]] = []
    for text, assumptions in settings.spellings(run, call.get(0, "name") or NONE):
        module = _module(run, prefix + text if text.startswith(".") else text)
        if module or text.startswith("torch."):
            found.append((module or External(text), assumptions))
    return _take(run, found, call.node) or unreadable.call(run, call, origin="importlib.import_module")


def _dunder_import(run: Run, call: Call) -> Value:
    """Runs `__import__`, unless it lacks a `fromlist` and so returns only the outermost package."""
    is_innermost = call.get(3, "fromlist") is not None
    if is_innermost or all("." not in text for text, _ in settings.spellings(run, call.get(0) or NONE)):
        return _import_module(run, call.having(*call.args[:1]))
    return run.unknown(why="computed-name")


def _defined(run: Run, frame: Frame, dotted: str) -> Value | None:
    first, *rest = dotted.split(".")
    if not all(map(str.isidentifier, (first, *rest))) or not imports.global_value(run, frame, first):
        return None
    place = ast.copy_location(ast.Name(first), run.frame.statement)
    observe, run.observe = run.observe, None  # the name is not in the text
    value, run.observe = evaluate_in(run, frame, place), observe
    return _within(run, value, rest)


def _within(run: Run, value: Value, names: list[str]) -> Value | None:
    for name in names:
        if type(value) not in (Namespace, External, Class):
            return None
        value = run.attribute(value, name, ast.copy_location(ast.Name(name), run.frame.statement))
    return None if type(value) is Data else value


def _unmentioned(run: Run, frame: Frame, seen: set[Frame]) -> Iterator[str]:
    """What a file defines or imports and never uses can only be there to be fetched by its name."""
    seen.add(frame)
    if (counts := _word_counts.get(frame.source)) is None:
        counts = _word_counts[frame.source] = Counter(WORD.findall(frame.source.bare_text))
    for name, statements in declarations(frame.source).items():
        statement = statements[-1][0]
        is_code = isinstance(statement, ast.ClassDef | ast.FunctionDef | ast.ImportFrom)
        own = 1 + (isinstance(statement, ast.ImportFrom) and name in (statement.module or "").split("."))
        if is_code and name[0] not in "_*" and counts[name] <= own:
            yield name
    for namespace in frame.star_imports[: imports.MOST_STAR_IMPORTS]:
        inner = imports.frame_of(run, namespace) if type(namespace) is Namespace else None
        if inner and inner not in seen:
            yield from _unmentioned(run, inner, seen)


def fetch(run: Run, frame: Frame, name: Value, node: ast.expr) -> Value | None:
    """One of the things at the top level of a file that an unknown name may mean."""
    spelled = settings.spellings(run, name)
    found = {text: (value, taken) for text, taken in spelled if (value := _defined(run, frame, text))}
    is_settled = any(not taken for _, taken in found.values())
    is_whole_name = not (type(name) is Data and name.formula)
    if run.reads_options and run.log.kind == "program" and is_whole_name and not is_settled:
        for text in list(_unmentioned(run, frame, set()))[:MOST_LOADED]:
            if (
                text not in found
                and (value := _defined(run, frame, text))
                and options.makes_model(run, value)
            ):
                found[text] = value, {}
    chosen = _take(run, list(found.values()), node)
    is_named = is_settled or any(value is chosen and taken for value, taken in found.values())
    run.log.guessed_model |= chosen is not None and len(found) > 1 and not is_named
    return chosen


def members(run: Run, frame: Frame) -> Map:
    """`globals()`, or the `__dict__` of a module."""
    mapping = Map({}, run.guard, exact=False)
    mapping.fetch = partial(fetch, run, frame)
    return mapping


def _top(frame: Frame) -> Frame:
    return _top(frame.enclosing) if frame.enclosing else frame


def _eval(run: Run, call: Call) -> Value:
    found = fetch(run, _top(run.frame), call.args[0], call.node) if len(call.args) == 1 else None
    return found or unreadable.harmless(run, call, "unknown", "builtins.eval")


def _vars(run: Run, call: Call) -> Value:
    owner = first_argument(run, call)
    if type(owner) is Namespace and (frame := imports.frame_of(run, owner)):
        return members(run, frame)
    is_settings = type(owner) is Data and not owner.node.parents and not owner.presumed and call.args
    return owner if is_settings else unreadable.harmless(run, call, "unknown", "builtins.vars")


def _locate(run: Run, dotted: str) -> Value | None:
    """What an absolute name means: a member of the longest module of the project that it starts with."""
    parts = dotted.split(".")
    if len(parts) < 2 or not all(map(str.isidentifier, parts)):
        return None
    for length in reversed(range(1, len(parts))):
        if namespace := _module(run, ".".join(parts[:length])):
            return _within(run, namespace, parts[length:])
    return External(dotted)


def _instantiate(run: Run, call: Call, depth: int = 0) -> Value:
    config = settle(run, call.get(0, "config") or NONE)
    offered = (
        settings.sections(run, config, "_target_") if type(config) is Data and depth < MOST_NESTING else []
    )
    found = [((s, callee), taken) for s, taken in offered if (callee := _locate(run, s["_target_"]))]
    if not (chosen := options.take(run, found, lambda pair: pair[1], call.node)):
        return unreadable.call(run, call, origin="hydra.utils.instantiate")
    section, callee = chosen
    given = {
        name: value for name, value in call.keywords.items() if name != "config" and not _is_special(name)
    }
    recurses = section.get("_recursive_", constant(run, call.keywords.get("_recursive_"))) is not False
    keywords: dict[str, Value] = {}
    for name, value in settings.entries(run, config, section).items():
        if not _is_special(name) and name not in given:
            is_nested = recurses and isinstance(section[name], dict) and "_target_" in section[name]
            keywords[name] = _instantiate(run, call.having(value), depth + 1) if is_nested else value
    whole = Call(call.args[1:], keywords | given, call.node, call.open or "_args_" in section)
    if section.get("_partial_") or constant(run, call.keywords.get("_partial_")):
        return run.call(External("functools.partial"), whole.after(callee))
    return run.call(callee, whole)


def _is_special(name: str) -> bool:
    return name == "defaults" or (name.startswith("_") and name.endswith("_"))


def _get_class(run: Run, call: Call) -> Value:
    spelled = settings.spellings(run, call.get(0, "path") or NONE)
    found = [(value, taken) for text, taken in spelled if (value := _locate(run, text))]
    return _take(run, found, call.node) or run.unknown(why="computed-name")


HANDLERS: dict[str, Handler] = {
    "importlib.import_module": _import_module,
    "builtins.__import__": _dunder_import,
    "builtins.globals": lambda run, call: members(run, _top(run.frame)),
    "builtins.eval": _eval,
    "builtins.vars": _vars,
    "hydra.utils.instantiate": _instantiate,
    "hydra.utils.call": _instantiate,
    "hydra.utils.get_class": _get_class,
    "hydra.utils.get_method": _get_class,
    "pydoc.locate": _get_class,
}
