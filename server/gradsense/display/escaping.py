"""Text that is safe to show on a terminal or in a CI log."""

import sys
import unicodedata


def printable(text: str) -> str:
    """On one line, with control and direction characters spelled out, and no command for a CI runner."""
    if not text.isprintable():
        text = "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in text)
    # GitHub and Azure obey these anywhere in a line.
    return text.replace("##[", "#\\#[").replace("##vso[", "#\\#vso[")


def line_start(text: str) -> str:
    """As `printable`, for text that begins a line, where GitHub obeys `::` too."""
    text = printable(text)
    return "./" + text if text.lstrip().startswith("::") else text


def _is_harmless(char: str) -> bool:
    return char.isprintable() or unicodedata.category(char) in ("Zs", "Cn") or char in "\u200c\u200d"


def complain(message: str, level: str = "error") -> None:
    print(f"gradsense: {level}: {printable(message)}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 or noun == "info" else "es" if noun.endswith("x") else "s"
    return f"{count:,} {noun}{ending}"
