"""The state that all observers share, and the two ways in which they attach to torch."""

from __future__ import annotations

import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..measurements.values import Values
from .leaves import LeafRecord, OptimizerRecord, Reached, Registry
from .listener import Listener
from .notes import TensorNotes
from .patches import Patches
from .sender import FactSender, Message
from .sites import CallSite, Locator
from .timeline import TimelineRecord

if TYPE_CHECKING:
    from ..hooks.modes import Switch
    from .invocation import Invocation

_C: Any = torch._C
_FIRST, _COMING = 16, 64  # backward calls


class ThreadState(threading.local):
    paused = 0
    unseen = False  # we are running torch ourselves, and nothing of that may be recorded
    recomputing = False  # a reentrant checkpoint is in its backward
    invocation: Invocation | None = None  # the custom Function that is running
    switch: Switch | None = None  # what turned grad mode off


class Shield:
    """Runs an observer unseen by function modes and tensor subclasses; its errors never reach the user."""

    __slots__ = ("_disabled", "_run")

    def __init__(self, run: Recording) -> None:
        self._run, self._disabled = run, _C.DisableTorchFunction()

    def __enter__(self) -> None:
        self._disabled.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, trace: TracebackType | None) -> bool:
        self._disabled.__exit__(None, None, None)
        if error is None or not isinstance(error, Exception):
            return False
        self._run.failed(error)
        return True


class Pause:
    """Takes our function mode off the stack, so that torch's own loops run at full speed."""

    __slots__ = ("_popped", "_run")

    def __init__(self, run: Recording) -> None:
        self._run = run
        self._popped = False

    def __enter__(self) -> None:
        self._run.thread.paused += 1
        depth = _C._len_torch_function_stack()
        self._popped = depth > 0 and _C._get_function_stack_at(depth - 1) is self._run.mode
        if self._popped:
            _C._pop_torch_function_stack()

    def __exit__(self, *_: object) -> None:
        self._run.thread.paused -= 1
        if self._popped and self._run.active:
            _C._push_on_torch_function_stack(self._run.mode)


class Recording:
    """The state of one run, which every observer is given."""

    def __init__(self, is_user_file: Callable[[str], bool], listener: Listener) -> None:
        self.listener = listener
        self.locator = Locator(is_user_file)
        self.sender = FactSender(listener)
        self.notes = TensorNotes()
        self.registry = Registry(self.notes)
        self.timeline = TimelineRecord()
        self.values = Values()
        self.patches = Patches()
        self.thread = ThreadState()
        self.shield, self.pause = partial(Shield, self), partial(Pause, self)
        self.failures: dict[str, None] = {}
        self.active = False
        self.mode: Any = None  # our TorchFunctionMode, one for all threads
        self.saved_tensor_hooks = False  # some have been installed
        self.loss_scale: Tensor | None = None  # of the GradScaler that was last used
        self.rescales = 0
        self.sums_since: int | None = 0  # by the clock; None while no backward will need its terms
        self.sums_until = _FIRST  # they are noted at least until so many backward calls have run
        self.is_thorough = False  # the first backward calls may be all there are, so each is examined
        self.has_fallen_silent = False  # a gradient has, and no backward has been examined since
        self.reentrant_at: CallSite | None = None  # the call that made a library use reentrant checkpoints
        self.clock = 0  # ticks at every operation
        self.backwards = self.steps = 0
        self.first_backward = self.last_backward = self.last_step = 0  # by the clock
        self.last_frozen_layer = 0  # likewise: a layer ran, and made no graph
        self.recent_steps: deque[int] = deque(maxlen=32)  # likewise
        self.reached: Reached = {}
        self.reached_when = 0  # by the clock
        self.backward_sites: Counter[CallSite] = Counter()
        self.previous_at: dict[CallSite | None, int] = {}  # when each backward call last ran
        self.running_at: CallSite | None = None  # the outermost backward call, the latest if none is running
        self.last_cleared: OptimizerRecord | None = None
        self.step_sites: Counter[CallSite] = Counter()
        # The latest error that torch raised, and its cause. The exception itself would keep frames alive.
        self.diagnosis: tuple[str, Message] | None = None
        self.diagnosed_when = 0

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def want_terms(self) -> None:
        """Have the sums noted that the coming backward calls differentiate."""
        self.sums_until = self.backwards + _COMING
        self.sums_since = self.clock if self.sums_since is None else self.sums_since

    def failed(self, error: Exception) -> None:
        """Notes a bug in an observer, for the report."""
        if len(self.failures) < 3:
            where = traceback.extract_tb(error.__traceback__)[-1]
            self.failures[f"{type(error).__name__} in {where.name}, line {where.lineno}: {error}"] = None

    def enter_mode(self) -> None:
        _C._push_on_torch_function_stack(self.mode)

    def leave_mode(self) -> None:
        """Take our mode off this thread's stack, wherever in it others have left it."""
        modes = _pop_modes()
        if self.mode in modes:
            modes.remove(self.mode)
        _push_modes(modes)

    @contextmanager
    def without_mode(self) -> Iterator[bool]:
        """Takes our mode off the stack, even from under others, unlike a pause. Yields whether it was on."""
        modes = _pop_modes()
        _push_modes([mode for mode in modes if mode is not self.mode])
        try:
            yield self.mode in modes
        finally:
            _pop_modes()
            _push_modes(modes)

    @contextmanager
    def recording(self, wanted: bool = True) -> Iterator[None]:
        """Puts our mode on this thread's stack for a while."""
        # Function modes are per thread, and torch takes them off for the length of a backward.
        if wanted:
            self.enter_mode()
        try:
            yield
        finally:
            if wanted:
                self.leave_mode()

    def leaf(self, tensor: Tensor) -> LeafRecord:
        return self.registry.known(tensor) or self.registry.leaf(tensor, self.tick())

    def leaves(self, tensors: Iterable[Tensor]) -> list[LeafRecord]:
        notes, leaves = self.notes.by_id, []
        for tensor in tensors:
            note = notes.get(id(tensor))
            leaves.append((note and note.leaf) or self.leaf(tensor))
        return leaves

    def diagnose(self, error: BaseException, fact: Message | None) -> None:
        """Remembers the cause of an error, to be reported if that error ends the program."""
        if fact is not None and fact.site is not None:
            self.diagnosis, self.diagnosed_when = (str(error), fact), self.tick()

    def has_diagnosed(self, error: BaseException, since: int = 0) -> bool:
        return self.diagnosis is not None and self.diagnosis[0] == str(error) and self.diagnosed_when > since

    def around(self, owner: Any, name: str, observer: Callable[..., Any]) -> None:
        """Route calls of `owner.name` through `observer(original, calling frame, *arguments)`."""

        def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
            def observed(*args: Any, **kwargs: Any) -> Any:
                if not self.active or self.thread.unseen:
                    return original(*args, **kwargs)
                return observer(original, sys._getframe().f_back, *args, **kwargs)

            return observed

        self.patches.wrap(owner, name, wrap)

    def after(self, owner: Any, name: str, observer: Callable[..., None]) -> None:
        """Call `observer(calling frame, result, *arguments)`, guarded, after each call of `owner.name`."""

        def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
            def observed(*args: Any, **kwargs: Any) -> Any:
                result = original(*args, **kwargs)
                if not self.thread.paused and self.active and not self.thread.unseen:
                    with self.shield():
                        observer(sys._getframe().f_back, result, *args, **kwargs)
                return result

            return observed

        self.patches.wrap(owner, name, wrap)


def _pop_modes() -> list[Any]:
    return [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]


def _push_modes(modes: list[Any]) -> None:
    for mode in reversed(modes):
        _C._push_on_torch_function_stack(mode)


class Schedule:
    """Rations costly checks: the first few times at each place, then ever more rarely."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._counts: dict[object, int] = {}

    def due(self, place: object = None) -> bool:
        count = self._counts[place] = self._counts.get(place, 0) + 1
        return count <= self._first or count & (count - 1) == 0
