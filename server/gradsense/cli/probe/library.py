"""`gradsense probe --models`."""

import argparse
import contextlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from gradsense.cli import reporting
from gradsense.cli.check import cpu_count
from gradsense.cli.output.escaping import complain, counted, line_start, printable
from gradsense.cli.output.places import shown_path
from gradsense.cli.probe.arguments import library_job_from
from gradsense.cli.progress import progress_bar
from gradsense.workspace.library.survey import ClassResult, LibrarySurvey, SurveyResult
from gradsense.workspace.workspace import Workspace


def run(args: argparse.Namespace, cancel: threading.Event) -> int:
    """Raises ProbeError."""
    began, workspace = time.monotonic(), Workspace(reporting.options_from(args))
    with contextlib.ExitStack() as stack:
        stack.callback(workspace.shut_down)
        survey = LibrarySurvey(library_job_from(args), workspace)
        with progress_bar(len(survey.classes), "classes", at_once=True) as advance:
            result = survey.run(args.jobs or cpu_count(), lambda: advance(1), cancel)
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


def _not_run(result: SurveyResult) -> Iterator[str]:
    """The classes of one file share a line if they share the reason."""
    names: dict[tuple[str, str], list[str]] = {}
    for tried, outcome, reason, trials in result.classes:
        if outcome not in ("ran", "not-reached"):
            reason = f"only in part, since {reason}" if trials else reason
            names.setdefault((tried.path, reason), []).append(tried.name)
    if names:
        yield from ("", "Not run:")
    for (path, reason), alike in names.items():
        yield f"  {shown_path(path)}::{', '.join(alike)}: {reason}"
    if any(one.outcome in ("not-built", "failed") for one in result.classes):
        yield "To help a class, give its `init` and `input` in [tool.gradsense.probe.targets]."


def _summary(classes: Sequence[ClassResult], seconds: float) -> str:
    ran, trials = sum(bool(one.trials) for one in classes), sum(len(one.trials) for one in classes)
    noun = "class" if len(classes) == 1 else "classes"
    return (
        f"Ran {ran:,} of {len(classes):,} module {noun} in {seconds:.0f} s, with {counted(trials, 'trial')}."
    )


def _as_json(result: ClassResult) -> dict[str, Any]:
    tried, outcome, reason, trials = result
    place = {"name": tried.name, "path": shown_path(tried.path), "line": tried.line}
    return {**place, "outcome": outcome, "reason": reason, "trials": [trial._asdict() for trial in trials]}
