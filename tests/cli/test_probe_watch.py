"""`gradsense.watch()` and the cell magic."""

import re
import runpy
import subprocess
import sys

import pytest
import torch
from jupyter_client.manager import start_new_kernel

import gradsense
from probing import CUT_LINE, LOOP, MODEL


def test_importing_gradsense_loads_nothing():
    code = "import sys, gradsense; print([m for m in sys.modules if m.startswith(('gradsense', 'torch'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['gradsense']\n"


def test_a_watch_reports_but_neither_stops_nor_redirects(project, monkeypatch, capsys):
    long_loop = LOOP.replace("range(5)", "range(1100)")
    project.write({"train.py": MODEL + long_loop + "torch.save(step, 'last.pt')"})
    monkeypatch.chdir(project.root)
    backward = torch.Tensor.backward
    with gradsense.watch() as report:
        runpy.run_path("train.py")
    assert [(finding.span.line, "probe" in finding.evidence) for finding in report.findings] == [
        (CUT_LINE, True)
    ]
    assert [row.status for row in report.flow] == ["none", "healthy"]
    assert [cell["state"] for cell in report.map["terms"][0]["modules"].values()] == ["stopped", "reaches"]
    assert f"train.py:{CUT_LINE}" in capsys.readouterr().err
    assert "<!doctype html>" in report.html()
    assert torch.load("last.pt") == 1099
    assert torch.Tensor.backward is backward
    assert not torch.overrides._get_current_function_mode_stack()


def test_compilation_is_off_only_while_watching():
    compiled = []
    double = torch.compile(
        lambda x: x * 2, backend=lambda graph, _: compiled.append(graph) or graph, fullgraph=True
    )
    with gradsense.watch(quiet=True):
        double(torch.ones(1))
    assert not compiled
    double(torch.ones(1))
    assert compiled


def test_an_error_is_explained_and_still_raised(project):
    code = "import torch\nx = torch.ones(3, requires_grad=True).exp()\nx += 1\nx.sum().backward()"
    project.write({"train.py": code})
    with pytest.raises(RuntimeError, match="inplace"), gradsense.watch(quiet=True) as report:
        runpy.run_path(str(project.root / "train.py"))
    assert [finding.span.line for finding in report.findings] == [3]


def test_a_rule_that_breaks_down_is_not_taken_for_a_clean_run(project, monkeypatch, capsys):
    project.write({"train.py": MODEL + LOOP})
    monkeypatch.setattr("gradsense.rules.context.Context.quote", lambda *_: 1 / 0)
    with gradsense.watch():
        runpy.run_path(str(project.root / "train.py"))
    assert "the rule graph-cut failed" in capsys.readouterr().err


def test_the_magic_in_a_real_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    manager, client = start_new_kernel(startup_timeout=200, cwd=tmp_path)

    pages = []

    def run(cell):
        shown = []
        reply = client.execute_interactive(
            cell, timeout=200, output_hook=lambda m: shown.append(m["content"])
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        pages.extend(part["data"]["text/html"] for part in shown if "text/html" in part.get("data", {}))
        return "".join(part.get("text") or part.get("data", {}).get("text/plain", "") for part in shown)

    try:
        run("%load_ext gradsense")
        run(MODEL)
        printed = run("%%gradsense report" + LOOP)
        assert f"In[2]:{CUT_LINE}" in printed
        assert "hidden = hidden.detach()" in printed
        assert 'class="cell stopped"' in pages[0]
        assert "gradients reach 2 of 4 parameters" in printed
        assert run("print(step, len(report.findings))") == "4 1\n"
        assert run("%%gradsense\n6 * 7").endswith("42")
        assert "42" not in run("%%gradsense\n6 * 7;")
        awaiting = (
            "%%gradsense\nimport asyncio" + LOOP + "    await asyncio.sleep(0)\nawait asyncio.sleep(0, 6 * 7)"
        )
        assert re.search(rf"In\[2\]:{CUT_LINE}.*42$", run(awaiting), re.DOTALL)
        assert "Run at least 3 steps" in run(
            "%%gradsense" + LOOP.replace("range(5)", "range(2)").replace("model = Net(3)", "")
        )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
