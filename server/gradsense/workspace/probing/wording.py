"""A run, in sentences."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence

from gradsense.agent.stopping import FEWEST_STEPS
from gradsense.findings import Span
from gradsense.probe.report import ModuleFlow, ParameterFlow, Progress, Report
from gradsense.source.files import FileError, is_notebook
from gradsense.source.text import Source

Place = Callable[[str, int | None], str]
_MOST_LISTED = 8
_REASONS: dict[object, str] = {
    "cut": "cut",
    "frozen": "",
    "never-called": "never called",
    "output-unused": "output unused",
    "target": "a target network, written",
}


def place(path: str, line: int | None, folder: str | None, source_of: Callable[[str], Source]) -> str:
    name = path.removeprefix(os.path.join(folder, "")) if folder else path
    if line and is_notebook(path):
        with contextlib.suppress(FileError):
            if cell := source_of(path).cell_at(line):
                return f"{name}:cell {cell.number}:{line - cell.first_line + 1}"
    return f"{name}:{line}" if line else name


def progress(state: Progress, where: Place) -> str:
    done = _work(state.steps, state.backwards) if state.backwards else "waiting for the first backward pass"
    if state.trials is not None:
        done = f"gradcheck, trial {state.trials}" if state.trials else "gradcheck, recording a step"
    return f"{where(*state.at)}, {done}" if state.at else done


def coverage(report: Report, *, now: bool = False) -> str:
    reached, total = report.coverage
    return f"gradients {'now ' * now}reach {reached:,} of {_counted(total, 'parameter')}"


def status(parameter: ParameterFlow) -> str:
    word = parameter.status.replace("not-", "not ").replace("-without-", " without a ")
    if parameter.since is None:
        return word
    return f"{word} {'at' if parameter.status == 'spiking' else 'since'} step {parameter.since}"


def reason(row: ModuleFlow, at: Callable[[Span], str]) -> str:
    """Why a module is in its state, as far as the run has shown."""
    why, site = row.worst.reason, row.worst.reason_at
    if row.cut:
        return f"cut at {at(row.cut)}" if row.status in ("none", "zero") else f"at {at(row.cut)}"
    if why not in _REASONS:
        return ""
    return f"{_REASONS[why]} at {at(site)}".strip() if site else _REASONS[why].partition(",")[0]


def summary(report: Report, where: Place) -> str:
    at = f" at {where(*report.last_line)}" if report.last_line else ""
    if report.failure:
        return report.failure + (f" (Stopped{at}.)" if at else "")
    ending = {
        "finished": "The program finished",
        "stopped": "The probe stopped the program",
        "timeout": f"Time ran out{at}",
        "autograd-error": f"The program raised an autograd error{at}",
    }[report.ending]
    if not report.backwards:
        return f"{ending} without completing a backward pass, so no gradient was observed."
    ranks = f" in each of {report.processes} processes" if report.processes > 1 else ""
    reach = f"; {coverage(report)}" if report.coverage[1] else ""
    return f"{ending} after {_work(report.steps, report.backwards)}{ranks}{reach}."


def further(report: Report) -> str:
    """How to see more of a run that was cut short, to follow its summary."""
    if report.failure or not report.backwards or report.ending not in ("stopped", "timeout"):
        return ""
    steps = f"--steps {10 * (report.steps or report.backwards)}"
    options = (
        "raise --timeout" if report.ending == "timeout" else f"pass {steps}, and a --timeout that allows it"
    )
    return f" A fault may begin later: to look further, {options}."


def notes(report: Report, unreached: Sequence[Span], where: Place) -> Iterator[str]:
    if unreached:
        sites = listed(list(dict.fromkeys(where(site.path, site.line) for site in unreached)))
        remedy = " Raise --steps to run further." if report.ending == "stopped" else ""
        yield f"These backward and step calls were not reached: {sites}.{remedy}"
    if _is_too_short(report):
        yield f"Run at least {FEWEST_STEPS} steps to learn why a module has no gradient."
    for derivative in report.short_derivatives:
        site, end, marked = (where(span.path, span.line) for span in derivative)
        yield (
            f"The derivative at {site} is with respect to the result of {end}, and leaves out how that was "
            f"computed. The input that is marked at {marked} got no gradient; for that, pass it as `inputs`."
        )
    for paths, what in (
        (report.redirected, "These writes went to a scratch folder, not to your files"),
        (report.written, "Really written, in the writable folders"),
        (report.deleted, "Really deleted, in the writable folders"),
    ):
        if paths:
            # Those in the project have relative names, and matter more than a library's cache.
            names = sorted((where(path, None) for path in paths), key=os.path.isabs)
            yield f"{what}: {listed(names)}."
    if report.kernel_guard is False:
        yield "There was no kernel guard (Landlock), so native code unknown to gradsense could write files."
    yield from report.notes


def _is_too_short(report: Report) -> bool:
    """In a part of a run, a module that misses one or two steps may only be waiting for its turn."""
    is_part = not all(timeline.whole for timeline in report.evidence.timelines)
    unexplained = (
        row for row in report.flow if row.status == "none" and not (row.cut or row.is_never_trained)
    )
    return is_part and not report.error and 0 < report.steps < FEWEST_STEPS and any(unexplained)


def _work(steps: int, backwards: int) -> str:
    return f"{_counted(steps, 'step')} and {_counted(backwards, 'backward pass')}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
