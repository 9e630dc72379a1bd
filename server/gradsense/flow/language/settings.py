"""What a setting such as `cfg.model.name` may be, by the program's argparse options and the project's YAML.

A setting stays unknown until it is used to fetch code. Then a reading assumes one value, and keeps to it.
Which file the program loads is not worked out: a setting is matched by its keys alone.
"""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from gradsense.flow.choices import constant, resolve
from gradsense.flow.graph import CONSTANT
from gradsense.flow.library import tensors
from gradsense.flow.reach import flatten
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Choice, Const, Data, Value

MOST_SPELLINGS = 64

Keys = tuple[str, ...]
# What a reading takes on with a value: for settings by their root and keys, the part of a document.
Assumptions = dict[tuple[Value, Keys], object]


def _address(data: Data) -> tuple[Data, Keys]:
    keys: Keys = ()
    while data.setting:
        data, key = data.setting
        keys = (key, *keys)
    return data, keys


def assume(run: Run, value: Value, known: Const) -> None:
    run.changes += 1
    if type(value) is Data:
        run.log.assumed[_address(value)] = known.value


def assumed(run: Run, value: Value) -> Any:
    """What this reading has taken it, or a section that it is in, to be; else None."""
    if not run.log.assumed or type(value) is not Data:
        return None
    root, keys = _address(value)
    for length in range(len(keys), -1, -1):
        found = run.log.assumed.get((root, keys[:length]))
        for key in keys[length:]:
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None:
            return found
    return None


def as_chosen(run: Run, value: Value) -> Value:
    """The constant, if it is the very setting by which this reading chose its model."""
    text = run.log.assumed.get(_address(value)) if type(value) is Data else None
    return Const(text) if isinstance(text, str) else value


def entries(run: Run, data: Value, section: dict[Any, Any]) -> dict[str, Value]:
    """The settings in a section. The command line may override any, so none is a constant."""
    found: dict[str, Value] = {}
    for name, written in section.items():
        if isinstance(name, str):
            item = found[name] = tensors.entry(run, data, name) or run.unknown()
            if isinstance(written, int | float | str) and "${" not in str(written):
                item.kind, item.node = "plain", CONSTANT
    return found


def offer(run: Run, call: Call) -> None:
    """Notes the default and the choices of an `add_argument`."""
    flags = [flag for argument in call.args if isinstance(flag := constant(run, argument), str)]
    name = constant(run, call.keywords.get("dest")) or max(
        flags, key=lambda f: f.startswith("--"), default=""
    )
    given = [item for word in ("default", "choices") for item in flatten(call.keywords.get(word, NONE))]
    texts = [text for item in given if isinstance(text := constant(run, item), str)]
    run.offered.setdefault(str(name).lstrip("-").replace("-", "_"), {}).update(dict.fromkeys(texts))


def spellings(run: Run, value: Value, in_files: bool = True) -> list[tuple[str, Assumptions]]:
    """The texts that it may be, the likeliest first."""
    value = resolve(value, run.guard)
    if type(value) is Choice:
        return [found for arm in value.arms() for found in spellings(run, arm, in_files)]
    known = value.value if type(value) is Const else assumed(run, value)
    if isinstance(known, str) and "${" not in known:
        return [(known, {})]
    if type(value) is not Data:
        return []
    if value.formula:
        compose, parts = value.formula
        rows = islice(product(*(spellings(run, part, in_files) for part in parts)), MOST_SPELLINGS)
        return [
            (compose(*(text for text, _ in row)), {k: v for _, taken in row for k, v in taken.items()})
            for row in rows
        ]
    root, keys = _address(value)
    if not keys:
        return []
    found: dict[str, Assumptions] = {text: {(root, keys): text} for text in run.offered.get(keys[-1], ())}
    for section, text in _in_documents(run, keys) if in_files else ():
        if isinstance(text, str) and "${" not in text:
            found.setdefault(text, {(root, keys[:-1]): section, (root, keys): text})
    return list(found.items())[:MOST_SPELLINGS]


def sections(run: Run, data: Data, key: str) -> list[tuple[dict[Any, Any], Assumptions]]:
    """The mappings that it may be, one for each text that they have under this key."""
    if isinstance(known := assumed(run, data), dict) and isinstance(known.get(key), str):
        return [(known, {})]
    root, keys = _address(data)
    found: dict[str, dict[Any, Any]] = {}
    for section, text in _in_documents(run, (*keys, key)) if keys else ():
        if isinstance(text, str):
            found.setdefault(text, section)
    return [(section, {(root, keys): section}) for section in found.values()]


def _in_documents(run: Run, keys: Keys) -> list[tuple[dict[Any, Any], object]]:
    """The sections and values whose keys agree with these the furthest back."""
    if not run.follows_names:
        return []
    word = keys[-1]
    best = min(len(keys), 2)
    found: list[tuple[dict[Any, Any], object]] = []
    for group, document in run.project.documents(word, run.source):
        for path, section in _sections_with(document, word, (group,), set()):
            length = min(len(path), len(keys))
            agreeing = next((n for n in range(length) if path[-n - 1] != keys[-n - 1]), length)
            if len(keys) == 1 and len(path) > 2:
                continue  # a lone `name` or `type` is too common a key to look for at every depth
            if agreeing > best:
                best, found = agreeing, []
            if agreeing == best:
                found.append((section, section[word]))
    return found


def _sections_with(
    node: object, key: str, path: Keys, seen: set[int]
) -> Iterator[tuple[Keys, dict[Any, Any]]]:
    """The sections of a document that have this key, with their paths."""
    # `seen` is against anchors, by which a document may hold a part many times, or hold itself.
    if isinstance(node, dict) and id(node) not in seen:
        seen.add(id(node))
        if key in node:
            yield (*path, key), node
        for name, inner in node.items():
            yield from _sections_with(inner, key, (*path, str(name)), seen)
