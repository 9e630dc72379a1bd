"""`gradsense map`."""

import argparse
import gc
import signal
import sys

from gradsense.cli import destinations, reporting
from gradsense.cli.map.differences import DifferenceReport
from gradsense.cli.map.json import as_json
from gradsense.cli.progress import progress_bar
from gradsense.display import map_text
from gradsense.display.escaping import complain
from gradsense.source.discovery import discover
from gradsense.workspace.comparing.git import RevisionError
from gradsense.workspace.comparing.reading import compare_maps
from gradsense.workspace.mapping import maps_of
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace

_FORMATS = ("full", "json", "concise", "github")  # the last two are for differences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help='files and folders (default ".")')
    add("--against", metavar="REV", help="show what differs from this git revision; status 1 if anything")
    add("--output-format", choices=_FORMATS, default="full", help="json has the findings too")
    add("-o", "--output-file", metavar="FILE", help="write the map here")
    add("--config", metavar="FILE", help="use this configuration file in place of the nearest")
    checking = argparse.ArgumentParser()  # the findings are those of a plain `check`
    reporting.add_arguments(checking)
    parser.set_defaults(**vars(checking.parse_args([])))


def run(args: argparse.Namespace) -> int:
    if args.against is None and args.output_format in _FORMATS[2:]:
        complain(f"--output-format {args.output_format} shows differences, so it needs --against")
        return 2
    gc.disable()  # the workspace collects between files
    workspace = Workspace(reporting.options_from(args))
    try:
        return _map(args, args.paths + args.program_args or ["."], workspace)
    except RevisionError as error:
        complain(str(error))
        return 2
    finally:
        workspace.shut_down()
        gc.freeze()  # spares the interpreter a last walk over everything


def _map(args: argparse.Namespace, paths: list[str], workspace: Workspace) -> int:
    found, missing = discover(paths, workspace.configuration, ())
    destinations.refuse_harmful(args, found)
    problems = [Problem(*problem) for problem in missing]
    differences = None
    if args.against is None:
        with progress_bar(len(found)) as advance:
            maps, unmapped = maps_of(workspace, found, advance)
    elif problems:
        reporting.tell_problems(CheckReport(found, [], problems, {}))
        return 2
    else:
        for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():  # so that the old copy is removed
            if signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
        maps, compared, unmapped = compare_maps(args.against, workspace, paths, found, progress_bar)
        differences = DifferenceReport(compared, workspace.source)
    problems += unmapped
    if args.output_format == "json":
        report = workspace.check(found)
        problems = list(dict.fromkeys(problems + list(report.problems)))
        extra = {"map": as_json(maps, workspace.source)}
        extra |= {"against": differences.as_json()} if differences else {}
        reporting.conclude(workspace, report._replace(problems=problems), args, extra=extra)
    else:
        if differences:
            differences.show(args)
        else:
            reporting.emit(
                "\n".join(map_text.render(one, workspace.source) for one in maps), args, sys.stdout
            )
        reporting.tell_problems(CheckReport(found, [], problems, {}))
    if not maps and not problems and not (differences and differences.has_cells):
        complain(f"no backward and no loss found in {', '.join(paths)}", level="note")
    return 2 if problems else differences.status if differences else 0
