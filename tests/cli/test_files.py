"""Files as people save them, and input that is not code at all."""

import json
import os

import pytest

from command import CLEAN, READ, notebook

SAMPLE = CLEAN + "if True:\n    print('é', x.data)\nprint('done')\n"

SAVED = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace(")\n", ")\r\n", 2).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "coding": lambda text: (
        text.replace("\n\n", "\n# coding: latin-1\n", 1).replace("import torch", "#!", 1).encode("latin-1")
    ),
    "tabs": lambda text: text.replace("    ", "\t" * 4).encode(),
    "form feed": lambda text: text.replace("\n\n", "\n\f # \u2028\x85\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_the_finding_is_the_same_and_the_fix_keeps_the_style(project, save):
    [found] = project.write({"a.py": save(SAMPLE)}).report()["diagnostics"]
    assert (found["rule"], found["line"], found["column"], found["end_column"]) == (
        "data-attribute",
        5,
        16,
        22,
    )
    assert project.found("--fix") == []
    assert (project.root / "a.py").read_bytes() == save(SAMPLE.replace(".data", ".detach()"))


MARKDOWN = {"cell_type": "markdown", "metadata": {}, "source": ["x.data (\n"]}
SQL = {"cell_type": "code", "metadata": {"vscode": {"languageId": "sql"}}, "source": "select 1 from t"}
SHOWN = {"output_type": "stream", "name": "stdout", "text": ["print(x.data) é\n"], "seconds": 1.5}
CELLS = (MARKDOWN, "!pip install torch\n" + CLEAN, SQL, "%%time\nawait go()\nprint('é', x.data)", "%ls")

EDITORS = {
    "jupyter": lambda cells: json.dumps(notebook(*cells), indent=1, ensure_ascii=False) + "\n",
    "colab": lambda cells: json.dumps(notebook(*cells, colab={"provenance": []}), indent=2),
    "kaggle": lambda cells: json.dumps(notebook(*cells, as_lines=False), separators=(",", ":")),
    "windows": lambda cells: "\ufeff" + json.dumps(notebook(*cells), indent="\t").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("save", EDITORS.values(), ids=EDITORS)
def test_a_notebook_is_checked_and_only_its_source_is_fixed(project, save):
    saved = save([*CELLS, {"cell_type": "code", "outputs": [SHOWN], "source": []}]).replace("1.5", "1.50")
    [found] = project.write({"a.ipynb": saved}).report()["diagnostics"]
    assert [found[key] for key in ("cell", "line", "column")] == [4, 3, 12]
    assert [(edit["cell"], edit["line"]) for edit in found["fixes"][0]["edits"]] == [(4, 3)]
    assert "a.ipynb:cell 4:3:12" in project.check("a.ipynb").out
    assert "+print('é', x.detach())" in project.check("--diff").out
    assert project.found("--fix") == []
    assert project.read("a.ipynb") == saved.replace(", x.data)", ", x.detach())")


@pytest.mark.parametrize("magic", ["%%gradsense", "%%gradsense report"])
def test_a_watched_cell_is_checked(project, magic):
    project.write({"a.ipynb": json.dumps(notebook("%load_ext gradsense", f"{magic}\n{READ}"))})
    assert project.found() == [("a.ipynb", 5, "data-attribute")]


def test_notebooks_without_python_have_no_findings(project):
    other = notebook("x <- c(1, 2) %>% f", kernelspec={"language": "R"})
    report = project.write({"r.ipynb": json.dumps(other), "new.ipynb": ""}).report()
    assert (report["files_checked"], report["diagnostics"]) == (2, [])


def test_the_rest_of_a_file_with_a_syntax_error_is_checked_but_not_rewritten(project):
    text = CLEAN + "def f(:\n    pass\nprint(x.data)\n"
    assert project.write({"a.py": text}).found("--fix") == [
        ("a.py", 4, "syntax-error"),
        ("a.py", 6, "data-attribute"),
    ]
    assert project.read("a.py") == text
    assert "leaves a file alone while it has a syntax error" in project.check().out


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.py", b"\x7fELF\0\0", "binary"),
        ("bad.py", READ.encode("utf-16"), "UTF-16"),
        ("bad.py", (READ + "'é'").encode("cp1252"), "coding line"),
        ("bad.py", b"# coding: klingon\n", "unknown encoding: klingon"),
        ("bad.py", b"#" * (17 << 20), "limit of 16 MB"),
        ("bad.ipynb", b'{"cells": [', "line 1 column 12"),
        ("bad.ipynb", b"[]", '"cells"'),
        ("bad.ipynb", b'{"cells": [{"cell_type": "code", "source": 3}]}', "cell 1"),
        ("bad.ipynb", b'{"cells": [{"cell_type": "Code"}]}', '"cell_type" of cell 1'),
        ("bad.ipynb", b'{"worksheets": []}', "format 3"),
        ("bad.ipynb", b"[" * 200_000, "not a valid notebook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_one_line_and_the_others_are_checked(project, name, content, cause):
    done = project.write({name: content, "good.py": READ}).check("--show-info")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert done.err.startswith(f"gradsense: error: {name}: ")
    assert cause in done.err
    assert "good.py:4:7" in done.out


@pytest.mark.skipif(os.name == "nt", reason="no named pipes")
def test_a_pipe_is_refused_and_not_waited_for(project):
    os.mkfifo(project.root / "a.py")
    assert "not a regular file" in project.check("a.py").err


def test_fifty_thousand_lines(project):
    functions = "".join(
        f"def f{n}(a):\n    b = a + {n}\n    c = b * 2\n    return c\n\n" for n in range(10_000)
    )
    assert project.write({"a.py": CLEAN + functions + "print(x.data)\n"}).found() == [
        ("a.py", 50_004, "data-attribute")
    ]


@pytest.mark.parametrize(
    "code",
    ["y = " + " + ".join(["x"] * 400), "if x is None: pass\n" + "elif x is None: pass\n" * 400],
    ids=["sum", "elif"],
)
def test_long_chains_of_real_size(project, code):
    assert [rule for _, _, rule in project.write({"a.py": f"{READ}{code}\n"}).found()] == ["data-attribute"]


@pytest.mark.parametrize(
    "code", ["[" * 5000 + "]" * 5000, "-" * 100_000 + "x", "x" + ".a" * 100_000], ids=range(3)
)
def test_absurd_nesting_costs_only_its_statement(project, code):
    found = project.write({"a.py": f"{READ}{code}\n"}).found()
    assert found == [("a.py", 4, "data-attribute"), ("a.py", 5, "syntax-error")]
