"""Runs a probe from the command line."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

from gradsense.cli import reporting
from gradsense.cli.map.differences import DifferenceReport
from gradsense.cli.map.json import as_json
from gradsense.cli.probe.arguments import job_from
from gradsense.cli.probe.console import Console
from gradsense.display import table
from gradsense.display.escaping import complain, line_start
from gradsense.probe.interpreter import ProbeError
from gradsense.source import files
from gradsense.workspace.comparing.git import RevisionError
from gradsense.workspace.comparing.running import ProbeComparison
from gradsense.workspace.probing.job import JobListener, Outcome
from gradsense.workspace.probing.prober import Prober
from gradsense.workspace.probing.repairing import Attempt, Repair, repair


def run(args: argparse.Namespace) -> int:
    try:
        if args.models is not None:
            from gradsense.cli.probe import library

            with _cancelled_by_signals() as cancel:
                return library.run(args, cancel)
        if args.against is not None:
            return _compare(args)
        outcome, repaired = _probe(args)
    except (ProbeError, RevisionError) as error:
        complain(str(error))
        return 2
    shown = repaired.outcome if repaired and not args.diff else outcome
    attempts = repaired.attempts if repaired else ()
    details = table.as_json(shown) | {"repairs": [_attempt_as_json(attempt) for attempt in attempts]}
    fixed = repaired and repaired.fixed
    extra = {"probe": details, "map": as_json([shown.map], shown.workspace.source)}
    status = reporting.conclude(outcome.workspace, outcome.checked, args, extra=extra, fixed=fixed)
    # Programs read the other formats, and `patch` reads a diff.
    out = sys.stdout if args.output_format == "full" and not args.diff else sys.stderr
    out.write(table.render(shown, with_flow=out is sys.stdout))
    for _, title, accepted, reason, verified, place in attempts:
        verdict = "Verified" if verified else "Accepted" if accepted else "Refused"
        print(line_start(f"{verdict} at {table.label(place, outcome)}, {title}: {reason}."), file=out)
    out.flush()
    _write_page(shown, args)
    if shown.report.failure:
        complain(shown.summary)
        return 2
    return status


def _compare(args: argparse.Namespace) -> int:
    job, console = job_from(args), Console()
    with (
        _cancelled_by_signals() as cancel,
        contextlib.closing(Prober(0, reporting.options_from(args))) as prober,
    ):
        try:
            listener = JobListener(console.progress, console.output, cancel=cancel)
            outcome, compared = ProbeComparison(prober, job, args.against, listener).run()
        finally:
            console.clear()
    differences = DifferenceReport(compared, outcome.workspace.source)
    if args.output_format == "json":
        extra = {"probe": table.as_json(outcome), "map": as_json([outcome.map], outcome.workspace.source)}
        extra["against"] = differences.as_json()
        reporting.conclude(outcome.workspace, outcome.checked, args, extra=extra)
    else:
        differences.show(args)
    _write_page(outcome, args)
    return differences.status


def _write_page(outcome: Outcome, args: argparse.Namespace) -> None:
    if args.report:
        from gradsense.display import page

        files.replace(args.report, page.render(outcome).encode(errors="backslashreplace"))


def _probe(args: argparse.Namespace) -> tuple[Outcome, Repair | None]:
    job = job_from(args)
    prober = Prober(options=reporting.options_from(args))
    console = Console()

    def show_trial(progress: str) -> None:
        console.progress(f"verifying a fix, {progress}")

    with _cancelled_by_signals() as cancel, contextlib.closing(prober):
        try:
            outcome = prober.probe(
                job, JobListener(console.progress, console.output, console.findings, cancel)
            )
            if args.unsafe_fixes and (args.fix or args.diff):
                return outcome, repair(prober, outcome, JobListener(show_trial, cancel=cancel))
            return outcome, None
        finally:
            console.clear()
            if cancel.is_set():
                args.fix = False  # whoever interrupts does not expect their files to change


@contextlib.contextmanager
def _cancelled_by_signals() -> Iterator[threading.Event]:
    """The first signal ends the run in good order, with its findings; a second Ctrl-C ends it at once."""
    cancel = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        if cancel.is_set():
            raise KeyboardInterrupt
        cancel.set()

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield cancel
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _attempt_as_json(attempt: Attempt) -> dict[str, object]:
    finding, title, accepted, reason, verified, _ = attempt
    return {
        "rule": finding.rule,
        "title": title,
        "accepted": accepted,
        "verified": verified,
        "reason": reason,
    }
