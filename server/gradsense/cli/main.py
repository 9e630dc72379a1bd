"""The `gradsense` command. Each subcommand is imported only when it is run."""

import argparse
import io
import os
import sys
from importlib import import_module

from gradsense.display.escaping import complain

_COMMANDS = {
    "check": "find autograd misuse by reading the code",
    "map": "show which loss trains which module, by reading the code",
    "probe": "run a program for a few steps, and report where its gradients are lost",
    "rule": "list the rules, or explain one",
    "server": "run the language server on standard input and output",
}


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give a pipe its ANSI code page, which CI logs and editors misread.
            is_ansi = os.name == "nt" and not os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding="utf-8" if is_ansi else None, errors="backslashreplace")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; the interpreter would flush again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except Exception as error:
        if os.environ.get("GRADSENSE_TRACEBACK"):
            raise
        complain(_explain(error))
        return 2
    return status


def _run(argv: list[str]) -> int:
    if not argv or argv[0] not in _COMMANDS:
        return _run_without_command(argv)
    name, *argv = argv
    command = import_module(f"gradsense.cli.{name}")
    parser = argparse.ArgumentParser(f"gradsense {name}", description=_COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    split = argv.index("--") if "--" in argv else len(argv)
    args, unknown = parser.parse_known_intermixed_args(argv[:split])
    if unknown:
        hint = "; the program's own arguments go after `--`" if name == "probe" else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    args.program_args = argv[split + 1 :]
    if getattr(args, "output_file", None) or getattr(args, "report", None):
        import_module("gradsense.cli.destinations").refuse_harmful(args)
    if _prints_diff(args) and isinstance(sys.stdout, io.TextIOWrapper):
        import_module("gradsense.cli.output.diff").prepare(sys.stdout)
    return int(command.run(args))


def _prints_diff(args: argparse.Namespace) -> bool:
    return getattr(args, "diff", False) and not args.output_file and args.output_format in ("full", "concise")


def _run_without_command(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "gradsense", description="Finds lost and wrong gradients in PyTorch code."
    )
    parser.add_argument("-V", "--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not parser.parse_args(argv).version:
        parser.print_help(sys.stderr)
        return 2
    from importlib.metadata import version

    print("gradsense", version("gradsense"))
    return 0


def _explain(error: Exception) -> str:
    from gradsense.source.settings import ConfigError

    if isinstance(error, ConfigError | OSError):
        return str(error)
    return f"a fault in gradsense: {error!r}; set GRADSENSE_TRACEBACK=1 to see where"
