"""`gradsense map`, and the forms in which any command shows a gradient map."""

from gradsense.cli.map.command import add_arguments, run

__all__ = ["add_arguments", "run"]
