"""`gradsense map`."""

import argparse
import gc
import sys

from gradsense.cli import reporting
from gradsense.cli.map import text
from gradsense.cli.map.json import as_json
from gradsense.cli.output.escaping import complain
from gradsense.cli.progress import progress_bar
from gradsense.source.discovery import discover
from gradsense.workspace.mapping import maps_of
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help='files and folders (default ".")')
    add("--output-format", choices=("full", "json"), default="full", help="json has the findings too")
    add("-o", "--output-file", metavar="FILE", help="write the map here")
    add("--config", metavar="FILE", help="use this configuration file in place of the nearest")
    checking = argparse.ArgumentParser()  # the findings are those of a plain `check`
    reporting.add_arguments(checking)
    parser.set_defaults(**vars(checking.parse_args([])))


def run(args: argparse.Namespace) -> int:
    gc.disable()  # the workspace collects between files
    paths = args.paths + args.program_args or ["."]
    workspace = Workspace(reporting.options_from(args))
    try:
        found, missing = discover(paths, workspace.configuration, ())
        with progress_bar(len(found)) as advance:
            maps, unmapped = maps_of(workspace, found, advance)
        problems = [*(Problem(*problem) for problem in missing), *unmapped]
        if args.output_format == "json":
            report = workspace.check(found)
            problems = list(dict.fromkeys(problems + list(report.problems)))
            extra = {"map": as_json(maps, workspace.source)}
            reporting.conclude(workspace, report._replace(problems=problems), args, extra=extra)
        else:
            tables = "\n".join(text.render(one, workspace.source) for one in maps)
            reporting.emit(tables, args, sys.stdout)
            reporting.tell_problems(CheckReport(found, [], problems, {}))
        if not maps and not problems:
            complain(f"no backward and no loss found in {', '.join(paths)}", level="note")
        return 2 if problems else 0
    finally:
        workspace.shut_down()
        gc.freeze()  # spares the interpreter a last walk over everything
