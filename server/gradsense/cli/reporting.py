"""What `check` and `probe` share: their options, and the way from a Report to an exit status."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TextIO

from gradsense.cli.output.outcome import Printable
from gradsense.display.escaping import complain
from gradsense.display.places import shown_path
from gradsense.findings import Finding
from gradsense.source import files
from gradsense.source.settings import FAIL_LEVELS, SEVERITIES, ConfigError, unknown
from gradsense.source.text import Source
from gradsense.workspace.policy import rule_names
from gradsense.workspace.report import CheckReport
from gradsense.workspace.workspace import Options, Workspace

if TYPE_CHECKING:
    from gradsense.workspace.fixing import Fixed

# Each format's module in `output` has `render(outcome) -> str`.
_FORMATS = {"full": "terminal", "concise": "terminal", "json": "json", "sarif": "sarif", "github": "github"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="apply the safe fixes")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff: also those that change gradients")
    add("--diff", action="store_true", help="print what --fix would change, and change nothing")
    add = parser.add_argument_group("rules").add_argument
    add("--select", type=_rules, action="extend", metavar="RULES", help="report only these rules or families")
    add("--ignore", type=_rules, action="extend", metavar="RULES", help="leave these rules or families out")
    add("--preview", action="store_true", help="also report the rules that are in preview")
    add("--config", metavar="FILE", help="use this configuration file in place of the nearest")
    add("--baseline", metavar="FILE", help="leave out the findings that this file accepts")
    add = parser.add_argument_group("output").add_argument
    add("--output-format", choices=_FORMATS, default="full", help="default: full")
    add("-o", "--output-file", metavar="FILE", help="write the report here")
    add("--statistics", action="store_true", help="count the findings of each rule")
    add("--show-info", action="store_true", help="on a folder, list info findings and do not just count them")
    add("--fail-on", choices=FAIL_LEVELS, help="the lowest severity that gives status 1 (default: warning)")


def options_from(args: argparse.Namespace) -> Options:
    overrides = {
        "select": args.select and tuple(args.select),
        "ignore": args.ignore and tuple(args.ignore),
        "preview": args.preview,
        "baseline": args.baseline and os.path.abspath(args.baseline),
        "fail_on": args.fail_on,
    }
    config_file = args.config and os.path.abspath(args.config)
    return Options(config_file, {name: value for name, value in overrides.items() if value})


def conclude(
    workspace: Workspace,
    report: CheckReport,
    args: argparse.Namespace,
    *,
    extra: Mapping[str, Any] | None = None,
    fixed: "Fixed | None" = None,
    sum_up_info: bool = False,
    out: TextIO | None = None,
    write: Callable[[Source, Source], None] = files.write,
) -> int:
    """Fixes if asked to, prints the report, and returns the exit status.

    `extra` joins the JSON. `fixed` is used in place of the fixes that would be worked out here.
    """
    if fault := next((problem for problem in report.problems if not problem.path), None):
        raise ConfigError(fault.message)  # with settings in doubt, nothing may be fixed or passed
    out = out or sys.stdout
    fixed_count = 0
    if args.fix or args.diff:
        from gradsense.workspace.fixing import fix, save

        fixed = fixed or fix(workspace, report, unsafe=args.unsafe_fixes)
        if not args.diff:
            workspace, report, _, applied = save(fixed, report, write)
            fixed_count = len(applied)
    if any(finding.fixes and finding.severity != "info" for finding in report.findings):
        from gradsense.workspace.gate import vetted

        report = vetted(workspace, report)
    outcome = Printable(
        report,
        workspace.source,
        fixed_count,
        extra or {},
        concise=args.output_format == "concise",
        statistics=args.statistics,
        sum_up_info=sum_up_info and not (args.show_info or args.select or args.fail_on == "info"),
        colour=not args.output_file and _wants_colour(out),
        unsafe_tried=args.unsafe_fixes and (args.fix or args.diff),
        with_steps="explain_gaps" in args,
        with_gaps=getattr(args, "explain_gaps", False),
    )
    if args.diff and fixed:
        return _show_diff(fixed, outcome, args, out)
    emit(_rendered(outcome, args), args, out)
    tell_problems(report)
    return 2 if report.problems else int(any(_fails(finding, workspace) for finding in report.findings))


def tell_problems(report: CheckReport) -> None:
    for path, message in report.problems:
        complain(f"{shown_path(path)}: {message}" if path else message)


def _show_diff(fixed: "Fixed", outcome: Printable, args: argparse.Namespace, out: TextIO) -> int:
    """Status 1 if there is anything to fix, as in ruff, or anything that fails a check."""
    from gradsense.cli.output import diff

    if _FORMATS[args.output_format] == "terminal":
        emit(diff.render(fixed.changes), args, out)
    else:  # a program reads standard output, and expects the report
        emit(_rendered(outcome, args), args, out)
        print(diff.render(fixed.changes), end="", file=sys.stderr)
    print(diff.summary(fixed, outcome.unsafe_tried), file=sys.stderr)
    tell_problems(fixed.report)
    failing = any(_fails(finding, fixed.workspace) for finding in outcome.report.findings)
    return 2 if fixed.report.problems else int(failing or bool(fixed.changes))


def _rendered(outcome: Printable, args: argparse.Namespace) -> str:
    return str(import_module(f"gradsense.cli.output.{_FORMATS[args.output_format]}").render(outcome))


def emit(text: str, args: argparse.Namespace, out: TextIO) -> None:
    if args.output_file:
        with open(args.output_file, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
    else:
        out.write(text)
        out.flush()


def _fails(finding: Finding, workspace: Workspace) -> bool:
    level = workspace.configuration.for_folder(os.path.dirname(finding.span.path)).fail_on
    return level != "never" and SEVERITIES.index(finding.severity) <= FAIL_LEVELS.index(level)


def _wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    # The old Windows console prints escapes as they are; the terminals that do not say who they are.
    capable = os.name != "nt" or not {"WT_SESSION", "TERM", "TERM_PROGRAM"}.isdisjoint(os.environ)
    return capable and stream.isatty() and os.environ.get("TERM") != "dumb"


def _rules(text: str) -> list[str]:
    names = text.replace(",", " ").split()
    for name in names:
        if name not in rule_names():
            raise argparse.ArgumentTypeError(unknown("rule or family", name, rule_names()))
    return names
