"""`gradsense map`."""

import json
import re
from pathlib import Path

from command import CLEAN, CUT, notebook

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/gradient_map/programs"


def test_json_has_the_findings_of_check_and_the_map(project):
    project.write({"train.py": CUT})
    done = project.run("map", "train.py", "--output-format", "json")
    document = json.loads(done.out)
    assert done.status == 0
    assert document["diagnostics"] == project.report("train.py")["diagnostics"] != []
    [term] = document["map"]["terms"]
    assert (term["name"], term["path"], term["line"], term["constant"]) == ("loss", "train.py", 9, True)
    assert (term["backward"]["path"], term["backward"]["line"]) == ("train.py", 10)
    cell = term["modules"]["model"]
    assert (cell["state"], cell["norm"], cell["stops"]) == (
        "stopped",
        None,
        [{"path": "train.py", "line": 9}],
    )


def test_a_folder_fits_the_terminal_and_the_manual_shows_it(project):
    project.write({path.name: path.read_text() for path in PROGRAMS.glob("*.py")})
    text = project.run("map").out
    assert max(map(len, text.splitlines())) <= 80
    assert "blocks.{16-31}.mlp.{0,2}" in text
    assert re.search(r"^```\n(experts.py.*?)^```", (ROOT / "docs/map.md").read_text(), re.M | re.S)[1] in text


def test_a_module_is_mapped_once_with_the_script_that_fits_it(project):
    model, _, script = (PROGRAMS / "lightning_vae.py").read_text().partition("vae = ")
    project.write({"model.py": model, "fit.py": f"import lightning\nfrom model import Vae\nvae = {script}"})
    terms = json.loads(project.run("map", "--output-format", "json").out)["map"]["terms"]
    assert [(term["name"], term["weight"], term["path"], term["program"]) for term in terms] == [
        ("error", 1, "model.py", "fit.py"),
        ("divergence", 4, "model.py", "fit.py"),
    ]


def test_a_notebook_is_placed_by_cell(project):
    setup, loop = CUT.split("for _")
    project.write({"train.ipynb": json.dumps(notebook(setup, "for _" + loop))})
    assert "stopped at train.ipynb:cell 2:4, by .data" in project.run("map").out


def test_nothing_to_map_is_said_and_a_missing_file_fails(project):
    project.write({"clean.py": CLEAN})
    assert project.run("map") == (0, "", "gradsense: note: no backward and no loss found in .\n")
    done = project.run("map", "absent.py")
    assert done.status == 2
    assert "absent.py" in done.err
