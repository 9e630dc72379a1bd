"""`gradsense probe --models`."""

import argparse
import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gradsense.cli import reporting
from gradsense.cli.check import cpu_count, write_baseline
from gradsense.cli.probe.arguments import library_job_from
from gradsense.cli.progress import progress_bar
from gradsense.display.escaping import complain, counted, line_start, printable
from gradsense.display.places import shown_path
from gradsense.workspace.library.survey import ClassResult, LibrarySurvey, SurveyResult
from gradsense.workspace.workspace import Workspace

_SECONDS_BETWEEN_LINES = 30


def run(args: argparse.Namespace, cancel: threading.Event) -> int:
    """Raises ProbeError."""
    began, options = time.monotonic(), reporting.options_from(args)
    if args.write_baseline:
        options = options._replace(overrides={**options.overrides, "baseline": None})
    workspace = Workspace(options)
    with contextlib.ExitStack() as stack:
        stack.callback(workspace.shut_down)
        survey = LibrarySurvey(library_job_from(args), workspace)
        with _progress(len(survey.classes)) as advance:
            result = survey.run(args.jobs or cpu_count(), advance, cancel)
        if args.write_baseline and not result.failure:
            return write_baseline(workspace, result.checked, args)
        summary = _summary(result.classes, time.monotonic() - began)
        extra = {
            "classes": list(map(_as_json, result.classes)),
            "probe": {"summary": summary, "notes": result.notes},
        }
        status = reporting.conclude(workspace, result.checked, args, extra=extra)
    out = sys.stdout if args.output_format == "full" else sys.stderr  # programs read the other formats
    lines = [
        *(_not_run(result) if args.output_format != "json" else ()),
        *(f"note: {n}" for n in result.notes),
    ]
    print(*map(line_start, lines), printable(summary), sep="\n", file=out, flush=True)
    if result.failure or not any(one.trials for one in result.classes):
        complain(result.failure or "no class could be run")
        return 2
    return status


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    done, due = 0, time.monotonic() + _SECONDS_BETWEEN_LINES

    def advance() -> None:
        nonlocal done, due
        done += 1
        advance_bar(1)
        if time.monotonic() > due and not sys.stderr.isatty():
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"probing: {done:,} of {total:,} classes", file=sys.stderr, flush=True)

    with progress_bar(total, "classes", at_once=True) as advance_bar:
        yield advance


def _not_run(result: SurveyResult) -> Iterator[str]:
    """The classes of one file share a line if they share the reason."""
    names: dict[tuple[str, str], list[str]] = {}
    for tried, outcome, reason, _, trials in result.classes:
        if outcome not in ("ran", "not-reached"):
            reason = f"only in part, since {reason}" if trials else reason
            names.setdefault((tried.path, reason), []).append(tried.name)
    if names:
        yield from ("", "Not run:")
    for (path, reason), alike in names.items():
        yield f"  {shown_path(path)}::{', '.join(alike)}: {reason}"
    if partly := sum(one.outcome == "ran" and bool(one.reason) for one in result.classes):
        yield f"Some options were left out for {partly:,} of the classes; --output-format json names them."
    if any(one.outcome in ("not-built", "failed") for one in result.classes):
        yield "To help a class, give its `init` and `input` in [tool.gradsense.probe.targets]."


def _summary(classes: Sequence[ClassResult], seconds: float) -> str:
    ran, trials = sum(bool(one.trials) for one in classes), sum(len(one.trials) for one in classes)
    noun = "class" if len(classes) == 1 else "classes"
    return (
        f"Ran {ran:,} of {len(classes):,} module {noun} in {seconds:.0f} s, with {counted(trials, 'trial')}."
    )


def _as_json(result: ClassResult) -> dict[str, Any]:
    tried = result.tried
    place = {"name": tried.name, "path": shown_path(tried.path), "line": tried.line}
    return (
        place
        | {name: getattr(result, name) for name in ("outcome", "reason", "seconds")}
        | {"trials": [trial._asdict() for trial in result.trials]}
    )
