"""Where the user's code is, when torch is called."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from types import CodeType, FrameType

from . import syntax
from .listener import Json
from .syntax import Position

RECORDER_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_AGENT = os.path.dirname(os.path.dirname(RECORDER_FOLDER)) + os.sep
_DEPTH = 8  # the user's frames that are kept


class CallSite:
    """One place in the user's code. There is one object for each, so they compare by identity."""

    operation = ""  # the first torch operation that ran here
    last_run = 0  # by the run's clock

    def __init__(self, position: Position, function: str) -> None:
        self.position = position
        self.function = function

    @cached_property
    def node(self) -> ast.AST:
        return syntax.resolve(self.position, self.operation)

    @cached_property
    def span(self) -> Json:
        return syntax.span(self.node)

    def calls(self, name: str) -> list[ast.AST]:
        """The call of `name` made here. Without columns, it is any such call in the statement."""
        nodes = [self.node] if self.position.column is not None else list(ast.walk(self.node))
        return [node for node in nodes if syntax.called(node) == name]

    @property
    def statement(self) -> ast.AST:
        return syntax.statement(self.node)


Stack = tuple[CallSite, ...]  # innermost first


class Locator:
    def __init__(self, is_user_file: Callable[[str], bool]) -> None:
        self._is_user_file = is_user_file
        self._files: dict[str, bool] = {}
        self._libraries: set[str] = set()  # the files that are known not to be the user's
        self._by_instruction: dict[tuple[int, int], CallSite] = {}
        self._codes: dict[int, CodeType] = {}  # kept so that their ids stay their own
        self._by_position: dict[tuple[Position, int], CallSite] = {}

    def is_user(self, code: CodeType) -> bool:
        path = code.co_filename
        if path not in self._files:
            self._files[path] = not path.startswith(_AGENT) and self._is_user_file(path)
            if not self._files[path]:
                self._libraries.add(path)
        return self._files[path]

    @property
    def user_files(self) -> list[str]:
        return [path for path, is_user in self._files.items() if is_user]

    def sites_in(self, area: ast.AST) -> list[CallSite]:
        """Those that have run, on the lines of this node."""
        path, lines = syntax.span(area)["path"], range(syntax.start(area)[0], syntax.end(area)[0] + 1)
        sites = list(self._by_position.values())
        return [site for site in sites if site.position.path == path and site.position.line in lines]

    def site(self, frame: FrameType) -> CallSite:
        known = self._by_instruction.get((id(frame.f_code), frame.f_lasti))
        return known or self.at(frame.f_code, frame.f_lasti, frame.f_lineno)

    def at(self, code: CodeType, offset: int, line: int) -> CallSite:
        # The interpreter specialises hot code, after which one call can have two offsets.
        position, tiebreak = Position(code.co_filename, line), offset
        if hasattr(code, "co_positions"):
            first, *rest = next(islice(code.co_positions(), max(offset, 0) // 2, None))
            position, tiebreak = Position(code.co_filename, first or line, *rest), 0
        site = self._by_position.setdefault((position, tiebreak), CallSite(position, code.co_name))
        self._by_instruction[id(code), offset] = site
        self._codes[id(code)] = code
        return site

    def definition(self, code: CodeType) -> CallSite:
        """A site for a function as a whole."""
        position = Position(code.co_filename, code.co_firstlineno)
        if (position, -1) not in self._by_position:
            site = self._by_position[position, -1] = CallSite(position, code.co_name)
            site.node = syntax.definition(code)
        return self._by_position[position, -1]

    def direct(self, frame: FrameType, operation: str = "") -> CallSite | None:
        """The site of this very frame, if it is the user's."""
        site = self.site(frame) if self.is_user(frame.f_code) else None
        if site is not None:
            site.operation = site.operation or operation
        return site

    def trace(self, frame: FrameType | None) -> tuple[Stack, CodeType | None]:
        """The user's stack, and the library function that its innermost frame called, if any."""
        libraries, known, entry = self._libraries, self._by_instruction.get, None
        while frame is not None and frame.f_code.co_filename in libraries:
            entry, frame = frame, frame.f_back
        stack: Stack = ()
        while frame is not None:
            code = frame.f_code
            if code.co_filename not in libraries and (
                site := known((id(code), frame.f_lasti)) or self.direct(frame)
            ):
                stack += (site,)
                if len(stack) == _DEPTH:
                    break
            elif not stack:
                entry = frame
            frame = frame.f_back
        return stack, entry.f_code if entry else None

    def stack(self, frame: FrameType | None) -> Stack:
        return self.trace(frame)[0]

    def user_frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        """The frames that run the user's code, innermost first."""
        return (outer for outer in outwards(frame) if self.is_user(outer.f_code))

    def innermost(self, frame: FrameType | None) -> CallSite | None:
        libraries = self._libraries
        while frame is not None:
            code = frame.f_code
            if code.co_filename not in libraries:
                site = self._by_instruction.get((id(code), frame.f_lasti)) or self.direct(frame)
                if site is not None:
                    return site
            frame = frame.f_back
        return None


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def first(stack: Stack) -> CallSite | None:
    return stack[0] if stack else None


def outside(stack: Stack, function: str) -> CallSite | None:
    """The innermost site that is not in a function of this name."""
    return next((site for site in stack if site.function != function), first(stack))


def constructor_call(stack: Stack) -> CallSite | None:
    """The call that made an object, looking out through the `__init__` methods that it ran."""
    return outside(stack, "__init__")
