import ast
import re
from pathlib import Path

import gradsense
from gradsense.lsp.advice import for_editor
from gradsense.probe import endings
from gradsense.source.schema import settings_from

PACKAGE = Path(gradsense.__file__).parent
FLAG = re.compile(r"--(python|device|timeout|steps|init|input|writable|allow-\w+)\b|`gradsense probe")


def sentences():
    """Each text with a flag that a probe may say, with 1 for whatever it fills in."""
    folders = ("probe", "agent", "workspace/probing")
    for path in (path for folder in folders for path in (PACKAGE / folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        parts = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.JoinedStr):
                text = "".join(part.value if isinstance(part, ast.Constant) else "1" for part in node.values)
            else:
                text = node.value if isinstance(node, ast.Constant) and node not in parts else ""
            if isinstance(text, str) and FLAG.search(text) and " " in text:
                yield text


def test_no_sentence_of_a_probe_names_a_flag_in_an_editor():
    pieces = {"--steps 1", "pass 1, and a --timeout that allows it"}  # of the one below
    said = {*sentences(), "pass --steps 50, and a --timeout that allows it"} - pieces
    assert len(said) > 12
    assert [text for text in map(for_editor, said) if FLAG.search(text)] == []


def test_the_settings_that_it_names_are_valid():
    advice = " ".join(map(for_editor, sentences()))
    named = re.findall(r"`([\w-]+)( = \w+)?` under (\[[\w.]+\])", advice)
    assert len(named) > 4
    for key, value, table in named:
        value = value or (' = ["data"]' if key == "writable" else " = 5")
        assert settings_from(f"{table}\n{key}{value}".encode(), "/project/pyproject.toml", list)


def test_a_failure_starts_with_its_cause_and_keeps_the_programs_own_flags():
    errors = {
        "": "KeyError: '--steps'",
        "autograd": "RuntimeError: no grad",
        "no-module": "ModuleNotFoundError: No module named 'timm'",
    }
    for symptom, error in errors.items():
        message = endings.of_exception({"symptom": symptom, "error": error}, "python", False, "")
        assert for_editor(message).startswith(error) and "--python" not in for_editor(message)


def test_a_parsers_complaint_comes_first():
    for printed in ("usage: a.py\na.py: error: no --data", "Usage: a.py\n\nError: no --data"):
        message = endings.of_exception(
            {"symptom": "exit", "error": "SystemExit: 2"}, "python", False, printed
        )
        assert for_editor(message) == "no --data"
