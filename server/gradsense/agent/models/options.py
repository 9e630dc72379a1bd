"""Getting a model's file past its own command line: the class may need only the defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..hooks import intercept


def require_none() -> None:
    """From now on, argparse leaves a missing option at its default."""

    def parse(original: Callable[..., Any], parser: Any, *args: Any, **kwargs: Any) -> Any:
        for part in (*parser._actions, *parser._mutually_exclusive_groups):
            part.required = False
        return original(parser, *args, **kwargs)

    intercept("argparse", "ArgumentParser.parse_known_args", parse)
