"""Whether the static check finds the same in a program after each rewrite that keeps its meaning."""

import ast
import json
import random

from command import notebook
from flow import rewrites
from repairing import with_preview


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


def by_statement(folder, modules, trees, save=lambda text: text):
    texts, origins = {}, {}
    for name, tree in trees.items():
        text, origins[name] = written(tree)
        texts[name] = save(text)
    found = alarms(folder, texts | modules)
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


def changed_findings(text, modules, folder):
    """By rewrite, the findings that it adds or loses."""
    expected = by_statement(folder / "plain", modules, {"train.py": ast.parse(text)})
    found = {}
    for rewrite in rewrites.IN_PLACE:
        tree = ast.parse(text)
        rewrite(tree, random.Random(text), " ".join(modules.values()))
        found[rewrite.__name__] = by_statement(folder / rewrite.__name__, modules, {"train.py": tree})
    tree = ast.parse(text)
    trees = {"parts_.py": rewrites.split_off_definitions(tree), "train.py": tree}
    found["split"] = by_statement(folder / "split", modules, trees)
    for name, file, save in (
        ("notebook", "train.ipynb", as_notebook),
        ("comments", "train.py", rewrites.commented),
    ):
        found[name] = by_statement(folder / name, modules, {file: ast.parse(text)}, save)
    return {name: result ^ expected for name, result in found.items() if result != expected}
