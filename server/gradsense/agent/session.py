"""One process under a probe: passes on what the recorder sees, and reports once, however it ends."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from . import failures
from .compilation import EagerExecution
from .hooks import intercept, when_imported
from .missing import lacks
from .protocol import Request, Scratch
from .stopping import Budget
from .user_code import is_user_file, user_line

if TYPE_CHECKING:
    from .recording.recorder import Recorder

OLDEST_TORCH = (2, 4)
TICK_SECONDS = 0.2


class AgentSession:
    def __init__(self, scratch: Scratch, request: Request) -> None:
        self._scratch = scratch
        self._request = request
        self._budget = Budget(request.steps)
        self._recorder: Recorder | None = None
        self._pid = os.getpid()
        self._reporting = threading.RLock()
        self._reported = False
        self._asked_to_stop = False
        self._death: dict[str, Any] = {}  # of a program that lacked its data, while its model is probed

    def begin(self) -> None:
        atexit.register(gc.freeze)  # or the last collections would walk all of torch, for half a second
        atexit.register(self.end)
        sys.excepthook = self._uncaught
        intercept("threading", "excepthook", self._uncaught_in_thread)
        intercept("os", "_exit", self._exit)
        intercept("multiprocessing.process", "BaseProcess.run", self._run_child)
        lacks.install()
        when_imported("torch", self._attach)
        threading.Thread(target=self._keep_watch, name="gradsense", daemon=True).start()

    def fact(self, fact: dict[str, Any]) -> None:
        self._scratch.send("fact", fact=fact)

    def backward(self, site: object) -> None:
        self._budget.count_backward(time.monotonic())
        if self._budget.backwards == 1:
            self._send_progress()
        self._send_trace(stepped=False)
        # Stopping between a backward and its step would hide the step.
        if not self._budget.steps:
            self._stop_if_due()

    def step(self, site: object) -> None:
        self._budget.steps += 1
        self._stop_if_due()
        self._send_trace(stepped=True)

    def _send_trace(self, stepped: bool) -> None:
        if self._recorder and (trace := self._recorder.trace_if_due(stepped)):
            self._scratch.send("trace", trace=trace)

    def note(self, text: str) -> None:
        self._scratch.send("note", text=text)

    def guessed(self, init: str, input: str, at: tuple[str, int] | None) -> None:
        """Tells how a model was built and called; if that failed, `at` is where."""
        self._scratch.send("guess", init=init, input=input, at=at)

    @contextlib.contextmanager
    def unobserved(self) -> Iterator[None]:
        from .devices.stand_in import Lookout

        if self._recorder:
            self._recorder.uninstall()
        with Lookout():
            yield
        if self._recorder:
            self._recorder.install()

    def end(self, error: BaseException | None = None) -> None:
        """Report that the program is over."""
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self._report("finished")
            return
        # A test runner catches the exception and only exits with a status, but leaves it for a debugger.
        caught = getattr(sys, "last_value", None) if isinstance(error, SystemExit) else None
        explained = self._explain(error) or self._explain(caught)
        details = failures.describe(error)
        if not (explained or self._reported or self._death) and os.getpid() == self._pid:
            self._do_without_data(error, details)
        self._report("autograd-error" if explained else "crashed", **details)

    def _do_without_data(self, error: BaseException, details: dict[str, Any]) -> None:
        """If a script lacks a file, says which, and probes its model unless it has trained already."""
        is_script = self._request.kind in ("script", "module", "notebook") and not self._request.gradcheck
        if not (is_script and details["at"] and details["symptom"] in ("", "exit", "autograd")):
            return
        if not (lack := lacks.lack_behind(error)):
            return
        self._death = {**details, "symptom": "no-data", "lack": lack, "probed": [], "commands": []}
        if self._recorder and not self._budget.backwards:
            self._death["is_guessing"] = True
            # This stands if the process does not live to report again.
            self._scratch.send("end", ending="crashed", record=None, **self._death)
            try:
                self._probe_model(error, details["at"])
            except BaseException as failure:  # the program's own code runs in there
                if not self._explain(failure):
                    self.note(f"The model could not be trained on guessed inputs: {failure!r}")

    def _probe_model(self, error: BaseException, at: tuple[str, int]) -> None:
        from .missing.substitute import Substitute
        from .recording.recorder import Recorder

        substitute = Substitute(error, self._request, at)
        self._death.update(commands=substitute.commands)
        with self.unobserved():
            substitute.prepare()
            # The old one would miss the steps of the program's own optimizers.
            self._recorder = Recorder(is_user_file, self)
        self._death.update(probed=substitute.names, commands=substitute.commands)
        for text in substitute.notes:
            self.note(text)
        if substitute.names:
            substitute.train()

    def _attach(self, torch: ModuleType) -> None:
        if torch.__version__ < OLDEST_TORCH:
            self._refuse(f"A probe needs torch 2.4 or newer; {sys.executable} has {torch.__version__}.")
        if self._request.device == "cuda" and not torch.cuda.device_count():
            self._refuse(f"The device is set to cuda, but torch {torch.__version__} finds no GPU.")
        if self._request.device == "cpu" or not torch.cuda.device_count():
            from .devices import offer

            offer.install(self.note)
        EagerExecution().start()
        if self._request.gradcheck:
            from .gradcheck.start import start

            start(self._scratch, self._request.gradcheck)
            return
        from .recording.recorder import Recorder

        intercept("torch", "compile", self._compile)
        self._recorder = Recorder(is_user_file, self)
        self._recorder.install()

    def _compile(self, original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        self.note("torch.compile was switched off, so the results are those of eager execution.")
        return original(*args, **kwargs)

    def _refuse(self, message: str) -> NoReturn:
        self.end(failures.Refusal(message))
        os._exit(1)

    def _explain(self, error: BaseException | None) -> bool:
        recorder = self._recorder
        if recorder is None or os.getpid() != self._pid:
            return False
        return any(recorder.explain(cause) for cause in failures.causes(error))

    def _report(self, ending: str, **details: object) -> None:
        if os.getpid() != self._pid:  # a forked worker
            return
        with self._reporting:
            if self._reported:
                return
            self._reported = True
            if self._death:
                ending, details = "crashed", self._death
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            try:
                record = self._recorder.finish(ending == "finished") if self._recorder else None
            except Exception as error:
                record = None
                self.note(f"gradsense failed to sum up this run: {error!r}")
            self._scratch.send("end", ending=ending, record=record, **details)

    def _is_due(self) -> bool:
        if self._death:
            return self._asked_to_stop
        recorder = self._recorder
        state = (recorder.has_optimizer, recorder.is_in_closure) if recorder else (False, False)
        return self._asked_to_stop or self._budget.is_spent(time.monotonic(), *state)

    def _stop_if_due(self) -> None:
        if self._is_due():
            self._report("stopped")
            # Neither an exception, which would run the program's handlers, nor an exit, which
            # would make other ranks fail before they report: wait to be killed.
            threading.Event().wait()

    def _keep_watch(self) -> None:
        """Show progress, and stop a program that does not come to its next step."""
        overdue = 0
        while not self._reported:
            time.sleep(TICK_SECONDS)
            self._send_progress()
            self._asked_to_stop = os.path.exists(self._scratch.stop)
            overdue += self._is_due()
            if overdue > 2:
                self._report("stopped")

    def _send_progress(self) -> None:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        budget = self._budget
        with contextlib.suppress(OSError):  # the program may have used up the descriptors or the disk
            self._scratch.send(
                "progress", steps=budget.steps, backwards=budget.backwards, at=user_line(frame)
            )

    def _uncaught(self, kind: object, error: BaseException, trace: object) -> None:
        if not isinstance(error, failures.Refusal):
            sys.stderr.write(failures.format_without_agent(error))
        self.end(error)

    def _uncaught_in_thread(self, original: Callable[[Any], None], caught: Any) -> None:
        self._explain(caught.exc_value)
        original(caught)

    def _exit(self, original: Callable[[int], None], status: int) -> None:
        self.end(SystemExit(status))
        original(status)

    def _run_child(self, original: Callable[[object], None], process: object) -> None:
        """multiprocessing keeps a child's exception from the exception hook."""
        try:
            original(process)
        except BaseException as error:
            self.end(error)
            raise
