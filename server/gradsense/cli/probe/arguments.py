"""The command line of `gradsense probe`."""

import argparse
import math
import os

from gradsense.cli import reporting
from gradsense.probe.interpreter import ProbeError
from gradsense.source.files import is_notebook
from gradsense.workspace.probing.job import Job
from gradsense.workspace.probing.planning import TORCHRUN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (TARGET | -m MODULE | --models PATH) [-- ARG ...]"
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help="a script, a notebook, or a model as model.py::Net")
    add("-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does")
    add("--models", metavar="PATH", help="train every module class in a file or folder, on made-up inputs")
    add = parser.add_argument_group("the run").add_argument
    add("--python", metavar="PATH", help="the interpreter or environment (default: the project's)")
    add("--device", choices=("auto", "cpu", "cuda"), help="where a model goes; cpu hides a script's GPUs")
    add("--steps", type=_count, metavar="N", help="stop after N optimizer steps (default: 1000, or 10 s)")
    add("--timeout", type=_seconds, metavar="SECONDS", help="stop this long after the launch (default: 120)")
    add("--ranks", type=_count, metavar="N", help="run under torchrun, in N processes on this machine")
    add("--writable", action="append", default=[], metavar="FOLDER", help="let the program really write here")
    add("--allow-network", action="store_true", help="let the program upload, and reach any server")
    add("--allow-subprocesses", action="store_true", help="let it start programs that cannot be guarded")
    add("--gradcheck", action="store_true", help="compare one step's gradient with finite differences")
    add("--report", metavar="FILE.html", help="also draw the gradient flow, as one HTML page")
    add("--against", metavar="REV", help="show what differs from a run of this git revision")
    add = parser.add_argument_group("a model without a script").add_argument
    add("--init", metavar="EXPRESSION", help='makes the model, as in "Net(8, 2)"')
    add("--input", metavar="EXPRESSION", help="its input: a tensor, a tuple of arguments, or a dict of them")
    add = parser.add_argument_group("with --models, where --timeout is for each class").add_argument
    add("-j", "--jobs", type=_count, metavar="N", help="classes to run at once (default: one for each CPU)")
    add("--write-baseline", action="store_true", help="accept the present findings, in the --baseline file")
    reporting.add_arguments(parser)


def job_from(args: argparse.Namespace) -> Job:
    """Raises ProbeError."""
    if bool(args.target) == bool(args.module):
        raise ProbeError("name one script, notebook or model, or -m MODULE; its own arguments go after `--`")
    if args.jobs or args.write_baseline:
        raise ProbeError("--jobs and --write-baseline are only for --models")
    module = args.module or (TORCHRUN if args.target == "torchrun" else "")
    file, _, model = ("" if module else args.target).partition("::")
    path = file and os.path.abspath(file)
    if os.path.isdir(path):
        raise ProbeError(f"{file} is a folder: name the script in it that trains, or pass it to --models")
    if (args.init or args.input) and not model:
        raise ProbeError("--init and --input are for a model, named as in model.py::Net")
    if args.report and not args.report.lower().endswith((".html", ".htm")):
        raise ProbeError(f"--report writes a web page, so its name must end in .html, unlike {args.report}")
    if args.against is not None and (
        args.fix or args.diff or args.gradcheck or args.output_format == "sarif"
    ):
        raise ProbeError("--against shows no findings, so it takes no --fix, --diff, --gradcheck or sarif")
    return Job(
        path,
        model,
        module,
        args.program_args,
        python=args.python,
        folder=os.path.dirname(path) if is_notebook(path) else os.getcwd(),
        init=args.init,
        input=args.input,
        device=args.device,
        steps=args.steps,
        timeout=args.timeout,
        writable=[os.path.abspath(folder) for folder in args.writable],
        allow_subprocesses=args.allow_subprocesses,
        allow_network=args.allow_network,
        ranks=args.ranks,
        gradcheck=args.gradcheck,
    )


def library_job_from(args: argparse.Namespace) -> Job:
    """Raises ProbeError."""
    one_class = "name one class, as in model.py::Net"
    refused = {
        "TARGET or -m": (args.target or args.module, "name one file or folder"),
        "arguments after `--`": (args.program_args, "it runs no program"),
        "--init or --input": (args.init or args.input, f"{one_class}, or use [tool.gradsense.probe.targets]"),
        "--fix or --diff": (
            args.fix or args.diff or args.unsafe_fixes,
            "add that to a finding's own command",
        ),
        "--gradcheck": (args.gradcheck, one_class),
        "--report": (args.report, one_class),
        "--against": (args.against is not None, one_class),
        "--ranks": (args.ranks, "--jobs sets the number of processes"),
        "--device cuda": (args.device == "cuda", f"it runs on the CPU; for a GPU, {one_class}"),
        "class name": ("::" in args.models, "leave out --models to probe one class"),
    }
    for name, (is_given, advice) in refused.items():
        if is_given:
            raise ProbeError(f"--models takes no {name}: {advice}")
    if args.write_baseline and not args.baseline:
        raise ProbeError("--write-baseline needs --baseline FILE here, so as not to replace that of `check`")
    if not args.models or (os.path.isfile(args.models) and not args.models.endswith(".py")):
        raise ProbeError(f"--models takes a .py file or a folder, unlike {args.models!r}")
    return Job(
        os.path.abspath(args.models),
        python=args.python,
        folder=os.getcwd(),
        steps=args.steps,
        timeout=args.timeout,
        writable=[os.path.abspath(folder) for folder in args.writable],
        allow_subprocesses=args.allow_subprocesses,
        allow_network=args.allow_network,
    )


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, found {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, found {text!r}")
    return seconds
