"""Scores one program. Whatever runs it does so in a fork, so that torch is imported only once."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import runpy
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
import torch._dynamo  # optimizers import it, which takes a second

from flow.invariance import changed_findings
from gradsense.workspace.fixing import fix
from repairing import observed_with_notes, with_preview

# cured: the oracle passes. partial: it fails, and a fault is still reported. hidden: it fails, and none is.
# broken: a correct program no longer passes.
REPAIRS = ("cured", "partial", "hidden", "broken")
ASPECTS = ("rule", "line", "severity")


class Score(NamedTuple):
    found: bool
    false_alarm: bool
    repair: str = ""  # empty if the text stayed as it was
    notes: tuple[str, ...] = ()  # on what the recorder failed to observe


def scored(programs, jobs):
    torch.set_num_threads(1)
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        yield from pool.imap(score, programs)


def score(program):
    """Each witness's score, what they differ in, and the rewrites that change what the check finds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        text = program.path.read_text()
        for file, content in {"train.py": text, **program.modules}.items():
            (folder / file).write_text(content)
        seen, notes = forked(folder, lambda: observed_with_notes(text, folder)) or ([], ())
        workspace = with_preview()
        report = workspace.check([str(folder / file) for file in ("train.py", *program.modules)])
        repair = _repair(program, folder, fix(workspace, report, unsafe=True))
        run = _judged(program, seen)._replace(notes=notes)
        scores = {"check": _judged(program, report.findings, repair), "run": run}
        differences = _differences(program, report.findings, seen)
    with tempfile.TemporaryDirectory() as name:
        return scores, differences, list(changed_findings(text, program.modules, Path(name).resolve()))


def _judged(program, findings, repair=""):
    alarms = {(os.path.basename(f.span.path), f.span.line) for f in findings if f.severity != "info"}
    strays = alarms - {("train.py", line) for line in program.cause}
    return Score(strays != alarms, len(strays) > (2 if program.cause else 0), repair)


def _differences(program, *witnesses):
    """Of their findings on the fault; None unless both have one."""
    one, other = (
        {
            (f.rule, f.span.line, f.severity)
            for f in findings
            if f.severity != "info" and f.span.line in program.cause
            if os.path.basename(f.span.path) == "train.py"
        }
        for findings in witnesses
    )
    if not (one and other):
        return None
    return [name for n, name in enumerate(ASPECTS) if {f[n] for f in one} != {f[n] for f in other}]


def _repair(program, folder, fixed):
    oracle = program.path.with_name("oracle.py")
    is_repair = any(finding.severity != "info" for finding in fixed.applied)
    if not fixed.changes or not oracle.exists() or (program.cause and not is_repair):
        return ""
    for _, after in fixed.changes:
        Path(after.path).write_text(after.text)
    if forked(folder, lambda: is_healthy(folder / "train.py", oracle)):
        return "cured" if program.cause else ""
    if not program.cause:
        return "broken"
    return "partial" if any(finding.severity != "info" for finding in fixed.report.findings) else "hidden"


def is_healthy(script, oracle):
    namespace = runpy.run_path(str(script), run_name="__main__")
    return bool(runpy.run_path(str(oracle))["healthy"](namespace))


def forked(folder, work):
    """The result of `work`, run silently in `folder`; None if it raises, dies or hangs."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        with contextlib.suppress(BaseException):
            signal.alarm(180)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            os.chdir(folder)
            sys.argv = ["train.py"]
            sys.path.insert(0, str(folder))
            result = work()
            with open(writing, "wb") as pipe:
                pickle.dump(result, pipe)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        reply = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(reply) if reply else None
