"""`gradsense check`."""

import argparse
import gc
import os
import sys

from gradsense.cli import destinations, reporting
from gradsense.cli.progress import progress_bar
from gradsense.display.escaping import complain, counted
from gradsense.display.places import shown_path
from gradsense.source import files
from gradsense.source.discovery import discover
from gradsense.source.settings import ConfigError, Settings, as_pattern, matches
from gradsense.source.text import Source
from gradsense.workspace.garbage import leave_garbage_behind
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace

_DEFAULT_BASELINE = "gradsense-baseline.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help='files and folders (default "."); "-" is standard input')
    reporting.add_arguments(parser)
    add("--exclude", type=_pattern, action="append", default=[], metavar="PATTERN", help="also skip these")
    add("--force-exclude", action="store_true", help="apply excludes to the paths that are named, too")
    add("--stdin-filename", metavar="PATH", help="check standard input as if it were this file")
    add("--explain-gaps", action="store_true", help="list where and why a training step was not fully read")
    add("--write-baseline", action="store_true", help="accept the present findings, in the baseline file")
    add("-j", "--jobs", type=_job_count, metavar="N", help="processes to use (default: one for each CPU)")
    add("-n", "--no-cache", action="store_true", help="neither read nor write cached results")


def run(args: argparse.Namespace) -> int:
    gc.disable()  # the workspace collects between files
    leave_garbage_behind()
    paths = args.paths + args.program_args
    from_stdin = bool(args.stdin_filename) or "-" in paths
    if from_stdin and set(paths) - {"-"}:
        raise ConfigError("standard input cannot be checked together with other paths")
    if args.write_baseline and (args.fix or args.diff):
        raise ConfigError("--write-baseline cannot be used with --fix or --diff")
    options = reporting.options_from(args)._replace(cache=not args.no_cache, jobs=args.jobs or cpu_count())
    if args.write_baseline:
        options = options._replace(overrides={**options.overrides, "baseline": None})
    workspace = Workspace(options)
    try:
        return _check_stdin(workspace, args) if from_stdin else _check_paths(workspace, paths or ["."], args)
    finally:
        workspace.shut_down()
        gc.freeze()  # spares the interpreter a last walk over everything


def _check_paths(workspace: Workspace, paths: list[str], args: argparse.Namespace) -> int:
    found, missing = discover(paths, workspace.configuration, tuple(args.exclude))
    destinations.refuse_harmful(args, found)
    found = [path for path in found if not _is_forced_out(path, workspace, args)]
    if not found and not missing:
        complain(f"no Python file or notebook found in {', '.join(paths)}", level="warning")
    with progress_bar(len(found)) as advance:
        report = workspace.check(found, with_imported=True, progress=advance)
    report = _without_imported(workspace, report, set(found))
    report = report._replace(problems=[*(Problem(*problem) for problem in missing), *report.problems])
    if args.write_baseline:
        return write_baseline(workspace, report, args)
    return reporting.conclude(workspace, report, args, sum_up_info=any(map(os.path.isdir, paths)))


def _is_forced_out(path: str, workspace: Workspace, args: argparse.Namespace) -> bool:
    if not args.force_exclude:
        return False
    return matches(tuple(args.exclude), os.getcwd(), path) or workspace.is_excluded(path)


def _without_imported(workspace: Workspace, report: CheckReport, checked: set[str]) -> CheckReport:
    """A fault in a file that was not asked for does not fail the check, but must not go unmentioned."""
    faulty = {finding.span.path for finding in report.findings if finding.severity != "info"} - checked
    if names := [shown_path(path) for path in sorted(faulty) if not workspace.is_excluded(path)]:
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        complain(f"there are faults in imported files; check those too, to see them: {listed}", level="note")
    return report._replace(
        findings=[finding for finding in report.findings if finding.span.path in checked],
        problems=[problem for problem in report.problems if problem.path in checked or not problem.path],
    )


def _check_stdin(workspace: Workspace, args: argparse.Namespace) -> int:
    """With --fix, standard output gets the text, fixed or not, so that an editor's filter loses nothing."""
    path = os.path.abspath(args.stdin_filename or "-")
    data = sys.stdin.buffer.read()
    is_filter = args.fix and not args.diff

    def keep_fixed(before: Source, after: Source) -> None:
        nonlocal data
        data = files.rewritten(data, before, after)

    try:
        workspace.settings(path)
        workspace.open(files.from_bytes(path, data))
        report = workspace.check([] if _is_forced_out(path, workspace, args) else [path])
        if args.write_baseline:
            return write_baseline(workspace, report, args)
        out = sys.stderr if is_filter else sys.stdout
        return reporting.conclude(workspace, report, args, out=out, write=keep_fixed)
    except files.FileError as error:
        report = CheckReport([], [], [Problem(path, str(error))], {})
        return reporting.conclude(workspace, report, args, out=sys.stderr if is_filter else sys.stdout)
    finally:
        if is_filter:
            sys.stdout.buffer.write(data)


def write_baseline(workspace: Workspace, report: CheckReport, args: argparse.Namespace) -> int:
    from gradsense.workspace.baseline import Baseline

    if report.problems:
        reporting.tell_problems(report)
        complain("the baseline was not written")
        return 2
    configured = Workspace(reporting.options_from(args)).configuration
    by_baseline: dict[str | None, dict[str, Settings]] = {}
    for path in report.files:
        settings = configured.for_folder(os.path.dirname(path))
        by_baseline.setdefault(settings.baseline, {})[path] = settings
    for target, paths in by_baseline.items():
        baseline = Baseline(target or os.path.abspath(_DEFAULT_BASELINE), workspace.source)
        if os.path.exists(baseline.path):
            baseline.load()  # which refuses to overwrite some other file
        accepted = [finding for finding in report.findings if finding.span.path in paths]
        baseline.save(accepted, paths)
        print(f"Wrote {counted(len(accepted), 'finding')} to {shown_path(baseline.path)}.", file=sys.stderr)
        if not target:
            print(f'To use it, set baseline = "{_DEFAULT_BASELINE}", or pass --baseline.', file=sys.stderr)
    return 0


def _pattern(text: str) -> str:
    try:
        return as_pattern(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _job_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, found {text!r}")
    return min(int(text), 61)  # the most that Windows can wait for


def cpu_count() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, 16)  # each process parses for itself the files that many import
