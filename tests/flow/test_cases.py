"""The static check on every case, as written and after rewrites that keep its meaning."""

import ast
import json
import random

import pytest

from casebook import programs
from command import notebook
from flow import rewrites
from repairing import with_preview

PROGRAMS = programs()
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def alarms(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    report = with_preview().check([str(folder / name) for name in files])
    assert not report.problems
    findings = [finding for finding in report.findings if finding.severity != "info"]
    return {
        (finding.span.path.removeprefix(f"{folder}/"), finding.span.line, finding.rule)
        for finding in findings
    }


@each_program
def test_a_fault_is_found_at_its_cause_and_correct_code_is_left_alone(program, tmp_path):
    found = alarms(tmp_path / "case", {"train.py": program.path.read_text(), **program.modules})
    at_cause = {alarm for alarm in found if alarm[0] == "train.py" and alarm[1] in program.cause}
    is_blind_spot = bool(program.cause) and program.path.with_name("BLIND_SPOT").exists()
    assert at_cause or not program.in_source or is_blind_spot
    assert len(found - at_cause) <= bool(program.cause) + is_blind_spot, found


def written(tree):
    """The text of a tree, and for each of its lines the original statement that it belongs to."""
    text = ast.unparse(tree)
    origins = {}
    for old, new in zip(
        rewrites.nodes(tree, ast.stmt), rewrites.nodes(ast.parse(text), ast.stmt), strict=True
    ):
        first = min(node.lineno for node in [new, *getattr(new, "decorator_list", ())])
        origins.update(dict.fromkeys(range(first, new.end_lineno + 1), old.lineno))
    return text, origins


def by_statement(folder, program, trees, save=lambda text: text):
    texts, origins = {}, {}
    for name, tree in trees.items():
        text, origins[name] = written(tree)
        texts[name] = save(text)
    found = alarms(folder, texts | program.modules)
    return {(origins[name][line] if name in origins else (name, line), rule) for name, line, rule in found}


def as_notebook(text):
    lines = text.split("\n")
    starts = [min(n.lineno for n in [s, *getattr(s, "decorator_list", ())]) for s in ast.parse(text).body][
        ::3
    ]
    cells = [
        "\n".join(lines[a - 1 : b - 1])
        for a, b in zip([1, *starts[1:]], [*starts[1:], len(lines) + 1], strict=True)
    ]
    return json.dumps(notebook(*cells))


@each_program
def test_rewrites_that_keep_the_meaning_keep_the_findings(program, tmp_path):
    text = program.path.read_text()
    expected = by_statement(tmp_path / "plain", program, {"train.py": ast.parse(text)})
    found = {}
    for rewrite in rewrites.IN_PLACE:
        tree = ast.parse(text)
        rewrite(tree, random.Random(program.name), " ".join(program.modules.values()))
        found[rewrite.__name__] = by_statement(tmp_path / rewrite.__name__, program, {"train.py": tree})
    tree = ast.parse(text)
    trees = {"parts_.py": rewrites.split_off_definitions(tree), "train.py": tree}
    found["split"] = by_statement(tmp_path / "split", program, trees)
    found["notebook"] = by_statement(
        tmp_path / "cells", program, {"train.ipynb": ast.parse(text)}, as_notebook
    )
    assert {name: result for name, result in found.items() if result != expected} == {}, expected
