"""What only Windows can show. `make test-windows` runs these under Wine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command import CUT, EXECUTABLE, READ, READ_FIXED
from lsp.harness import running_editor
from probing import CUT_LINE, LOOP, MODEL, probe, same_as_plainly, untouched_by

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


def test_no_spelling_of_an_input_is_overwritten(project):
    project.write({"a long name.py": READ, "train": READ})
    for name in ("A LONG NAME.PY", "a long name.py.", "Train ", f"\\\\?\\{project.root}\\train", "C:train"):
        assert project.check("train", "-o", name).status == 2, name
    assert project.read("a long name.py") == project.read("train") == READ


def test_a_piped_diff_keeps_unicode_and_line_ends(project):
    project.write({"a.py": f"{READ}# 模型 é\n"})
    done = subprocess.run([EXECUTABLE, "check", "--diff"], cwd=project.root, capture_output=True)
    assert done.stdout.endswith("+print(x.detach())\n # 模型 é\n".encode())
    assert project.found("--fix") == [] and project.read("a.py") == f"{READ_FIXED}# 模型 é\n"


@pytest.mark.parametrize("how", ["full", "sarif", "github"])
def test_a_file_on_another_drive(project, how):
    example = Path(__file__).parents[2] / "docs/examples/span_picker.py"
    project.write({"src/模型.py": CUT, ".git/HEAD": ""})
    done = project.check(".", str(example), "--output-format", how, env={"PYTHONUTF8": "0"})
    assert done.status == 1 and "span_picker.py" in done.out
    assert {"sarif": '"src/%E6%A8%A1%E5%9E%8B.py"', "github": "file=src/模型.py,", "full": "src\\模型.py"}[
        how
    ] in done.out


def test_a_program_in_the_project_is_not_taken_for_git(project):
    """Windows looks for a program in the working folder first."""
    project.write({"a.py": CUT})
    shutil.copy(shutil.which("hostname"), project.root / "git.exe")
    done = project.run("map", "--against", "HEAD", env={"PATH": os.environ["SYSTEMROOT"]})
    assert done.status == 2 and "needs git, which" in done.err


def as_vs_code_spells(path):
    return path.as_uri().replace(path.drive, path.drive[0].lower() + "%3A", 1)


async def test_a_probe_from_the_editor_keeps_drive_letters_and_backslashes(project):
    train = "import os, sys\nassert sys.argv[1] == r'C:\\data\\train', sys.argv\n"
    train += "sys.path.insert(0, os.path.realpath('.'))\nimport torch\nfrom model import Net\n" + LOOP
    project.write({"project/model.py": MODEL, "project/scripts/train.py": train})
    project.write({"project/gradsense.toml": "[probe]\ntimeout = 500"})
    folder = project.root / "project"
    async with running_editor(folder, options={"probeState": True, "python": sys.executable}) as editor:
        model = await editor.open_uri(as_vs_code_spells(folder / "model.py"), MODEL)
        script = await editor.open_uri(as_vs_code_spells(folder / "scripts/train.py"), train)
        await editor.probe(script, arguments=r"C:\data\train")
        [found] = editor.shown(model)
        assert (found.range.start.line + 1, found.code) == (CUT_LINE, "graph-cut")
        assert "probe: " in found.message and set(editor.published) == {model, script}


@pytest.fixture
def root(project):
    return (
        project.write({f"project/{name}": name for name in ("best.pt", "old.txt", "data/a.txt")}).root
        / "project"
    )


SPELLINGS = r"""
import os, pathlib, shutil
here = os.getcwd()
os.remove("old.txt")
print(os.path.exists("Old.TXT"), os.path.isfile("OLD.txt"), sorted(os.listdir("DATA")))
prefixed = [rf"\\{mark}\{here}\best.pt" for mark in "?."]
for name in ("BEST.PT", "best.pt.", "best.pt ", "C:best.pt", here[2:] + "/best.pt", *prefixed):
    with open(name, "a") as file:
        file.write("+")
print(open("best.pt").read())
os.makedirs("Runs\\One")
shutil.copy2("best.pt", "runs/one/Copy.pt")
shutil.copytree("data", "runs/Data")
print(sorted(os.listdir()), sorted(os.listdir("runs")), os.listdir("RUNS/one"))
print(os.path.isdir("runs"), os.path.lexists("runs"), shutil.disk_usage("runs").total > 0)
print(pathlib.Path("Runs/One").resolve(strict=True).relative_to(here))
try:
    os.rename("runs/one/copy.pt", "best.pt")
except FileExistsError:
    print("not replaced")
os.rename("data/a.txt", "data/A.txt")
print([name.lower() for name in os.listdir("data")], open("data/a.txt").read())
os.chdir("Runs")
print(os.path.relpath(os.path.abspath("x"), here))
for device in ("NUL", "nul", os.devnull):
    open(device, "w").close()
print(os.system(""))
"""


def test_a_probed_program_sees_its_files_under_any_spelling(root):
    same_as_plainly(root, SPELLINGS)


def test_the_shell_cannot_write(root):
    code = """
        import os, subprocess
        os.system("del best.pt")
        subprocess.run("echo lost > old.txt", shell=True)
        os.system(r"mkdir runs\\one && echo kept> runs\\one\\log")
        print(open("runs/one/log").read())
        subprocess.run("git status & rmdir /s /q data", shell=True)
        print("went on")
    """
    lines = untouched_by(root, code).output.splitlines()
    assert "kept" in lines and "went on" in lines


WITH_WORKERS = """
if __name__ == "__main__":
    model = Net(3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in torch.utils.data.DataLoader(torch.randn(40, 3), 8, num_workers=1):
        optimizer.zero_grad()
        model(batch).pow(2).mean().backward()
        optimizer.step()
    torch.save(model.state_dict(), "best.pt")
    model.load_state_dict(torch.load("best.pt"))
"""


def test_a_probe_with_workers_and_a_checkpoint(project):
    probed = probe(project.write({"train.py": MODEL + WITH_WORKERS, "best.pt": "real"}), "train.py")
    assert (probed.faults, probed.run["ending"]) == ([("train.py", CUT_LINE)], "finished"), probed.err
    assert project.read("best.pt") == "real"


def test_a_library(project):
    probed = probe(project.write({"layers/net.py": MODEL}), "--models", "layers")
    assert probed.faults == [(r"layers\net.py", CUT_LINE)], probed.document
