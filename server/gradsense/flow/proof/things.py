"""What a value may be."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from gradsense.source.text import Source

NEVER = sys.maxsize
# Beside attributes and constant keys, a thing has these fields.
ITEMS, KEYS, ANY_ATTRIBUTE = "[]", "{}", "."
OWN = "<own>"  # one tensor that stands for all the weights of a layer of torch

# plain: a number, a string, a file. box: a container or an iterator. object: an instance, such as a module.
# name: something installed. routine: it runs code of ours or of the user's. lookup: found when first used.
Kind = Literal["plain", "unknown", "tensor", "box", "object", "class", "name", "routine", "lookup", "file"]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Thing:
    name = ""  # the dotted name; for an object or a class, the class of torch behind it
    text = ""  # of a string that is written out
    lost = False  # code that we cannot read has it

    is_certain = True  # False for what may be an array, or anything else that computes like a tensor
    is_leaf = False  # it may have been marked as requiring grad
    is_root = False  # it was marked when it had no graph, so it is a leaf even if it is a view
    is_parameter = False
    is_scalar = False
    may_be_none = False  # it, or an item of it, as an absent bias or an unused input's gradient is
    is_touched = False  # the Python object was changed, or its identity was asked for
    since = NEVER  # when the oldest part of its graph was built
    is_inference = False
    owners: tuple[Thing, ...] = ()  # it may share the memory of these, through views or through `detach`
    bases: tuple[Thing, ...] = ()  # it may be any of these, or a view of one
    uses: frozenset[ast.AST] = frozenset()  # it may share memory with the result of each of these `.data`
    saved: frozenset[ast.AST] = frozenset()  # its graph may hold the result of each

    parts: list[Value] | None = None  # its items in order, while that is known
    produce: Callable[[], Value] | None = None  # the items of an iterator; what a lookup finds
    run: Callable[[Arguments], Value] | None = None
    parent: Thing | None = None  # the class of an object; the user's base class of a class
    scope: Scope | None = None  # of a file
    inner: Callable[[str], Value] | None = None  # finds a file of the project in a package

    def __init__(self, kind: Kind, node: ast.AST | None, made: int) -> None:
        self.kind = kind
        self.node = node
        self.made = made
        self.fields: dict[str, Value] = {}

    @property
    def age(self) -> int:
        """When its oldest graph was made."""
        # An in-place operation gives its graph to every view of the same tensor.
        return min(self.since, *[base.since for base in self.bases]) if self.bases else self.since

    @property
    def memory(self) -> tuple[Thing, ...]:
        return (self, *self.owners)

    @property
    def views_leaf(self) -> bool:
        return not self.is_root and any(base.is_leaf for base in self.bases)

    @property
    def may_require_grad(self) -> bool:
        return self.is_leaf or self.kind == "unknown" or self.age < NEVER or self.views_leaf

    @property
    def is_mapping(self) -> bool:
        return self.name.endswith(("dict", "Dict"))

    @property
    def row(self) -> list[Value] | None:
        """The items of a tuple, in order."""
        return self.parts if self.kind == "box" and not self.lost else None

    @property
    def held(self) -> Value:
        return join(*(value for key, value in self.fields.items() if key != KEYS))

    def defines(self, name: str) -> bool:
        """Whether an object has a method or the like from a class of the user's."""
        return bool(self.parent and self.parent.member(name))

    def member(self, name: str) -> Value:
        """What a class defines or inherits."""
        return self.fields.get(name) or (self.parent.member(name) if self.parent else ())


Value = tuple[Thing, ...]  # ordered, so that every run gives the same result


def join(*values: Iterable[Thing]) -> Value:
    if len(values) == 1 and type(values[0]) is tuple and len(values[0]) < 2:
        return values[0]
    things: list[Thing] = []
    for value in values:
        things += value
    return tuple(dict.fromkeys(things) if len(things) > 1 else things)


def reachable(value: Value, inside: Callable[[Thing], Iterable[Thing]]) -> Iterator[Thing]:
    seen, waiting = set(value), list(value)
    for thing in waiting:
        yield thing
        found = [inner for inner in inside(thing) if inner not in seen]
        seen.update(found)
        waiting += found


class Arguments(NamedTuple):
    positional: list[Value]
    keywords: dict[str, Value]
    rest: Value = ()  # any number of these may follow, through * or **

    @classmethod
    def of(cls, *positional: Value) -> Arguments:
        return cls(list(positional), {})

    @property
    def everything(self) -> Value:
        return join(*self.positional, *self.keywords.values(), self.rest)

    @property
    def size(self) -> int:
        return NEVER if self.rest else len(self.positional) + len(self.keywords)

    def get(self, index: int, keyword: str = "") -> Value:
        return (
            self.positional[index] if index < len(self.positional) else self.keywords.get(keyword, self.rest)
        )

    def after(self, receiver: Thing) -> Arguments:
        return self._replace(positional=[(receiver,), *self.positional])


class Scope:
    """The variables of one file, class body, call or comprehension."""

    owner: Thing | None = None  # the class whose method is running
    receiver: Value = ()
    result: Value = ()
    stars: Value = ()
    outer_names: frozenset[str] = frozenset()

    def __init__(self, source: Source, node: ast.AST, parent: Scope | None, made: int) -> None:
        self.source = source
        self.node = node
        self.parent = parent
        self.made = made
        self.variables: dict[str, Value] = {}
        self.history: dict[str, Value] = {}  # all that each variable has ever been
        self.exits: list[dict[str, Value]] = []  # the variables wherever the current block may be left

    def merge(self, *others: dict[str, Value]) -> None:
        variables = self.variables
        for other in others:
            for name, value in other.items():
                if (known := variables.get(name, ())) is not value:
                    variables[name] = join(known, value)
