"""The programs beside this file, through the installed command.

`# <- fault KIND` marks the line that must be blamed, and `# <- held KIND` one that must be listed.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


def marked(name, word):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return {(number, found[1]) for number, line in lines if (found := re.search(f"# <- {word} (.+)", line))}


def checked(project, name):
    shutil.copytree(PROGRAMS, project.root, dirs_exist_ok=True)
    done = project.run("probe", name, "--gradcheck", "--output-format", "json", env={"OMP_NUM_THREADS": "1"})
    document = json.loads(done.out)
    return done.status, document["diagnostics"], document["probe"]["gradcheck"]


@pytest.mark.parametrize(
    "name", ["trips.py", "separate_passes.py", "backwards.py", "module_hooks.py", "elements.py"]
)
def test_each_fault_is_a_finding_on_its_line(project, name):
    status, diagnostics, gradcheck = checked(project, name)
    faults = [fault for backward in gradcheck["backwards"] for fault in backward["faults"]]
    found = {(f["site"]["line"], f["kind"] + " flipped" * f["is_flipped"]) for f in faults}
    assert found == marked(name, "fault")
    assert [d["line"] for d in diagnostics if d["severity"] != "info"] == sorted(line for line, _ in found)
    assert (status, gradcheck["verdict"]) == (1, "differs")
    if name == "backwards.py":  # the sine lies between the two layers, and has the wrong sign
        [sine] = [fault for fault in faults if fault["name"] == "Sine"]
        assert sine["modules"] == {"net.0": pytest.approx(2, abs=0.02)}
        [faint] = [
            d for d in diagnostics for f in faults if f["name"] == "Triple" and f["site"]["line"] == d["line"]
        ]
        assert "by less than 0.1%, in net.0 (33%)" in faint["observed"]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("deliberate_stops.py", 8),
        ("deliberate_backwards.py", 8),
        ("deliberate_module_hooks.py", 5),
        ("padding.py", 1),
        ("gan.py", 3),
        ("two_loaders.py", 1),
    ],
)
def test_what_is_meant_is_held_and_listed(project, name, count):
    status, _, gradcheck = checked(project, name)
    backwards = gradcheck["backwards"]
    assert [(b["verdict"], b["method"]) for b in backwards] == [("agrees", "fork")] * count
    held = {(one["site"]["line"], one["kind"]): one["share"] for b in backwards for one in b["held"]}
    assert held.keys() == marked(name, "held")
    assert (status, gradcheck["verdict"]) == (0, "agrees")
    if name == "deliberate_stops.py":  # `out * out.detach()` has half the slope of a square
        assert held[min(held)] == pytest.approx(0.5, abs=0.01)
