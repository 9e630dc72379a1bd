"""Saying why a program ended, and what to do about it."""

import re
import signal
import textwrap
from collections.abc import Iterator

from gradsense.probe.process import MOST_OUTPUT, AgentProcess
from gradsense.probe.report import Line
from gradsense.probe.transcript import Message

_ALLOW_WRITE = "add its folder to `writable` in [tool.gradsense.probe], or pass --writable"
_CHOOSE_PYTHON = "Install it there, or name the project's interpreter with --python."
_LONGEST_ERROR = 800  # the program's own traceback has all of it
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_USAGE_ERROR = re.compile(r"(?:[^:]+: error|Error): (.+)")  # as argparse and click word it
_DENIED = re.compile(r"^.*(Permission denied|os error 13|gradsense blocked).*$", re.MULTILINE)


def of_exception(end: Message, python: str, gpus_hidden: bool, output: str) -> str:
    """The message for a program that an exception ended."""
    error = textwrap.shorten(_COLOUR.sub("", end["error"]), _LONGEST_ERROR, placeholder=" ...")
    match end["symptom"]:
        case "refusal":
            return error
        case "no-data":
            return _of_missing_data(end, error)
        case "no-torch":
            return f"torch is not installed for {python}. {_CHOOSE_PYTHON}"
        case "no-module":
            return f"The program cannot start with {python}: {error}. {_CHOOSE_PYTHON}"
        case "input":
            return "The program asks for input, and a probe has none to give. Pass it as an argument instead."
        case "memory":
            return f"The program ran out of memory. Try a smaller batch or model. {error}"
        case "no-gpu":
            reason = "--device cpu hides the GPUs" if gpus_hidden else "torch finds no GPU"
            return f"The program needs a GPU for something that the CPU cannot do, and {reason}: {error}"
        case "autograd":
            return f"The program raised an error whose cause gradsense could not trace: {error}"
        case "exit":
            return f"The program exited with an error: {_of_exit(error.removeprefix('SystemExit: '), output)}"
    return f"The program failed, and not because of autograd: {error}"


def _of_exit(code: str, output: str) -> str:
    """A bare status says nothing, but what was printed just before it may."""
    last_words = _COLOUR.sub("", output).strip().rpartition("\n")[2].strip()[:_LONGEST_ERROR]
    if not (code.isdecimal() and last_words):
        return code
    if complaint := _USAGE_ERROR.fullmatch(last_words):
        return complaint[1]
    return f"{code}, after printing: {last_words}"


def _of_missing_data(end: Message, error: str) -> str:
    detail = "" if end["lack"].strip("`") in error else f" ({error.rstrip('.')})"
    died = f"The program died for lack of {end['lack']}{detail}."
    has_trained = bool(end["record"] and end["record"]["backwards"])
    if end["probed"] and has_trained:
        return (
            f"{died} Its own training loop did not run. The map is of {', '.join(end['probed'])} on guessed "
            "inputs, with a made-up loss and optimizer."
        )
    if has_trained:
        return died
    commands = " or ".join(f"`{command}`" for command in end["commands"])
    return f"{died} To probe its model alone, run {commands or '`gradsense probe FILE.py::CLASS`'}."


def of_silent_death(status: int | None, python: str, output: str, has_spoken: bool) -> str:
    """The message for a process that ended without a report."""
    if status is not None and -status == getattr(signal, "SIGKILL", None):
        return (
            "The program was killed, which usually means that memory ran out. Try a smaller batch or model."
        )
    if status is not None and status < 0:
        return f"The program crashed in native code: {signal.strsignal(-status)}."
    if has_spoken:
        return f"The program exited abruptly, with status {status}."
    last_words = output.strip().rpartition("\n")[2]
    return (
        f"{python} could not run the probe, which needs Python 3.9 or newer (status {status}). {last_words}"
    )


def line_of_native_crash(output: str, folder: str) -> Line | None:
    """The user's innermost line in the stack that faulthandler has printed."""
    stack = output.rpartition("Current thread ")[2]
    lines = re.findall(r'^  File "(.+)", line (\d+) in ', stack, re.MULTILINE)
    own = ((path, int(line)) for path, line in lines if path.startswith(folder) and "-packages" not in path)
    return next(own, None)


def guard_notes(blocked: list[Message], process: AgentProcess) -> Iterator[str]:
    """A note for each thing that the guard blocked, and one if the output was cut short."""
    for message in blocked:
        if "path" in message:
            yield f"A write to {message['path']} was blocked. To allow it, {_ALLOW_WRITE}."
        else:
            yield (
                f"The program was not allowed to run `{message['program']}`, whose writes cannot be guarded "
                "here. To allow it, pass --allow-subprocesses, or set `allow-subprocesses = true` in "
                "[tool.gradsense.probe]."
            )
    if not blocked and (denied := _DENIED.search(process.output_tail)):
        # The kernel does not tell us what it refused, but the program has said so.
        yield f"A write seems to have been blocked ({denied[0].strip()[:300]}). To allow it, {_ALLOW_WRITE}."
    if process.output_size > MOST_OUTPUT:
        yield f"The program printed {process.output_size:,} characters; the first {MOST_OUTPUT:,} were shown."
