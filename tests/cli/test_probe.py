"""`gradsense probe`, from the command line to the report."""

import json
import os
import re
import sys

import pytest

from command import CUT, EXECUTABLE, notebook
from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL, command, probe, tree


def test_a_cut_is_reported_once_with_both_witnesses(project):
    prints = "import sys; print('noise', sys.argv[1:], __name__); torch.save(model.state_dict(), 'best.pt')\n"
    project.write(
        {"model.py": MODEL, "train.py": "from model import *" + LOOP + prints, "best.pt": "precious"}
    )
    before = tree(project.root)
    probed = probe(project, "train.py", "--", "--lr", "1")
    assert probed.status == 1
    [found] = probed.document["diagnostics"]
    assert (found["path"], found["line"], found["evidence"]) == ("model.py", CUT_LINE, ["static", "probe"])
    assert "encoder" in found["observed"]
    [term] = probed.document["map"]["terms"]
    assert term["modules"]["encoder"]["stops"] == [{"path": "model.py", "line": CUT_LINE}]
    assert (term["modules"]["encoder"]["state"], term["modules"]["head"]["norm"] > 0) == ("stopped", True)
    assert probed.flow == {"encoder": "none", "head": "healthy"}
    assert (probed.run["ending"], probed.run["steps"], probed.run["redirected"]) == (
        "finished",
        5,
        ["best.pt"],
    )
    assert "noise ['--lr', '1'] __main__" in probed.err
    assert tree(project.root) == before


def test_the_table_and_the_page_show_the_cut_and_keep_names_as_text(project):
    named = "model = nn.Sequential(); model.add_module('<script>\\x1b[2J', Net(3))\n"
    project.write({"train.py": MODEL + LOOP.replace("model = Net(3)\n", named)})
    done = command(project, "train.py", "--report", "flow.html")
    assert re.search(rf"encoder +Linear +none +-\s+cut at train.py:{CUT_LINE}\n", done.stdout)
    assert re.search(r"head +Linear +healthy +\d", done.stdout)
    assert done.stdout.endswith("gradients reach 2 of 4 parameters.\n")
    assert "\x1b" not in done.stdout
    page = project.read("flow.html")
    assert re.search(r"encoder +stopped \[1\]", done.stdout)
    assert re.search(rf"stopped at train.py:{CUT_LINE}, by detach<pre>hidden = <mark>hidden.detach", page)
    assert re.search(r'class="cell reaches".*<polyline points="0.0,', page)
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|src=|href=|url\(", page)


def test_the_report_of_a_deep_model_and_its_teacher_is_short_and_narrow(project):
    program = """\
import copy, torch
from torch import nn
def block(): return nn.ModuleDict({"a_projection_with_a_long_name": nn.Linear(4, 4), "n": nn.LayerNorm(4)})
def run(model, x):
    for layer in model.blocks: x = x + 1e-3 * layer.a_projection_with_a_long_name(layer.n(x))
    return x
student = nn.ModuleDict({"blocks": nn.ModuleList(block() for _ in range(32))})
teacher, opt = copy.deepcopy(student), torch.optim.SGD(student.parameters(), 0.1)
for _ in range(3):
    with torch.no_grad(): goal = run(teacher, torch.randn(8, 4))
    loss = (run(student, torch.randn(8, 4)) - goal).square().mean()
    opt.zero_grad(); loss.backward(); opt.step()
"""
    project.write({"train.py": program})
    *lines, _ = command(project, "train.py").stdout.splitlines()
    assert (max(map(len, lines)) <= 80, len(lines) < 25) == (True, True), lines
    assert re.search(r"teacher\.\*\* +none +-\s+cut at train.py:10", "\n".join(lines))


def test_a_terminal_shows_progress_and_findings_as_they_come(project):
    pexpect = pytest.importorskip("pexpect")
    dead_term = LOOP.replace(".mean()", ".mean() + model.head.weight.norm().item()")
    project.write({"train.py": SOUND_MODEL + dead_term + "import time; time.sleep(600)"})
    args = ["probe", "train.py", "--steps", "99", "--python", sys.executable]
    with pexpect.spawn(
        EXECUTABLE, args, cwd=project.root, env=os.environ | {"TERM": "xterm"}, timeout=240
    ) as terminal:
        terminal.expect("found in train.py: ")
        terminal.expect("probing: train.py:24, 5 steps")
        terminal.sendintr()
        terminal.expect("The probe was cancelled")


def test_a_run_without_a_backward_is_no_clean_bill(project):
    done = command(project.write({"train.py": "print('hello')"}), "train.py")
    assert done.returncode == 0
    assert done.stdout.endswith("so no gradient was observed.\n")


def test_a_stop_names_the_sites_that_were_not_reached(project):
    project.write({"train.py": SOUND_MODEL + LOOP + LOOP})
    probed = probe(project, "train.py", "--steps", "2")
    assert (probed.status, probed.run["ending"], probed.run["steps"]) == (0, "stopped", 2)
    assert [site["line"] for site in probed.run["unreached"]] == [31, 32]
    assert "train.py:31, train.py:32" in probed.err


def test_a_healthy_run_withdraws_no_fault_of_another_device(project):
    gain = "self.gain = nn.Parameter(torch.ones(8)).to('cuda' if torch.cuda.is_available() else 'cpu')"
    model = SOUND_MODEL.replace("self.head =", f"{gain}\n        self.head =").replace("* 2", "* self.gain")
    probed = probe(project.write({"train.py": model + LOOP}), "train.py", "--device", "cpu")
    assert set(probed.flow.values()) == {"healthy"}
    [found] = probed.document["diagnostics"]
    assert (found["rule"], found["evidence"], probed.status) == ("converted-parameter", ["static"], 1)


@pytest.mark.parametrize(("window", "steps"), [(1, 1000), (5000, 0)])
def test_an_endless_run_is_stopped_and_is_not_said_never_to_step(project, window, steps):
    endless = f"""
import itertools, torch
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.001)
for batch in itertools.count(1):
    weight.square().sum().backward()
    if batch % {window} == 0:
        optimizer.step()
        optimizer.zero_grad()
"""
    probed = probe(project.write({"train.py": endless}), "train.py")
    assert (probed.status, probed.run["ending"]) == (0, "stopped")
    assert min(steps, 3) <= probed.run["steps"] <= steps  # a slow machine meets the limit of time first


OVERWRITE = """\
import torch


def test_training():
    weight = torch.ones(3, requires_grad=True)
    hidden = weight.exp()
    hidden += 1
    hidden.sum().backward()
"""


def test_an_autograd_error_is_a_finding_also_inside_pytest(project):
    project.write({"test_it.py": OVERWRITE, "train.py": "import test_it; test_it.test_training()"})
    before = tree(project.root)
    for target in (["train.py"], ["-m", "pytest", "--", "test_it.py"]):
        probed = probe(project, *target)
        assert (probed.status, probed.faults) == (1, [("test_it.py", 7)])
    assert tree(project.root) == before


def test_any_other_error_gives_status_2_and_still_a_report(project):
    probed = probe(project.write({"train.py": "\n{}['lr']"}), "train.py")
    assert (probed.status, probed.run["ending"]) == (2, "crashed")
    assert "KeyError: 'lr' (Stopped at train.py:2.)" in probed.err


def test_an_autograd_error_that_only_the_code_explains_is_a_finding(project):
    raising = "raise RuntimeError('element 0 of tensors does not require grad')\n"
    probed = probe(project.write({"train.py": raising}), "train.py")
    assert (probed.status, "could not trace" in probed.err) == (2, True)
    library = f"def fit():\n    {raising}"
    project.write({"library.py": library, "train.py": "__import__('library').fit()\n" + CUT})
    assert probe(project, "train.py").status == 1


def test_a_notebook_runs_in_its_folder_and_is_repaired_in_its_cell(project):
    markdown = {"cell_type": "markdown", "metadata": {}, "source": "# Title"}
    cells = [
        "%matplotlib inline\n!touch made\ndisplay(open('data.txt').read())",
        markdown,
        MODEL,
        "%%time" + LOOP,
    ]
    project.write({"lab/train.ipynb": json.dumps(notebook(*cells)), "lab/data.txt": ""})
    [found] = probe(project, "lab/train.ipynb").document["diagnostics"]
    assert (found["cell"], found["line"], "probe" in found["evidence"]) == (3, CUT_LINE, True)
    assert probe(project, "lab/train.ipynb", "--fix", "--unsafe-fixes").status == 0
    cells[2] = MODEL.replace(".detach()", "")
    saved = json.loads(project.read("lab/train.ipynb"))["cells"]
    assert [saved[0], saved[3]] == [notebook(*cells)["cells"][index] for index in (0, 3)]
    assert "detach" not in "".join(saved[2]["source"])
    assert not (project.root / "lab/made").exists()


def test_a_repair_is_written_only_with_fix_and_is_reported(project):
    project.write({"train.py": MODEL + LOOP})
    preview = command(project, "train.py", "--diff", "--unsafe-fixes")
    assert "-        hidden = hidden.detach()\n" in preview.stdout
    assert project.read("train.py") == MODEL + LOOP
    done = command(project, "train.py", "--fix", "--unsafe-fixes")
    assert done.returncode == 0
    assert "gradients now reach 4 of 4 parameters" in done.stdout
    assert "detach" not in project.read("train.py")


def test_a_fault_that_hides_another_is_repaired_together_with_it(project):
    twice = MODEL.replace("self.head(hidden)", "self.head(hidden.data)")
    probed = probe(project.write({"train.py": twice + LOOP}), "train.py", "--fix", "--unsafe-fixes")
    assert (probed.status, probed.flow) == (0, {"encoder": "healthy", "head": "healthy"})
    assert [repair["accepted"] for repair in probed.run["repairs"]] == [True, True]


def test_a_later_fix_is_reported_at_its_line_in_the_original_text(project):
    text = MODEL.replace("self.head(hidden)", "self.head(hidden.data)") + LOOP
    done = command(project.write({"train.py": text}), "train.py", "--fix", "--unsafe-fixes")
    lines = re.findall(r"^Verified at train.py:(\d+)", done.stdout, re.MULTILINE)
    assert sorted(map(int, lines)) == [CUT_LINE, CUT_LINE + 1]


@pytest.mark.parametrize(("frozen", "verdict"), [("model.encoder", "Verified"), ("model", "Refused")])
def test_a_fix_may_freeze_what_the_code_means_to_freeze_but_not_everything(project, frozen, verdict):
    loop = LOOP.replace("optimizer =", f"{frozen}.requires_grad = False\noptimizer =")
    done = command(project.write({"train.py": SOUND_MODEL + loop}), "train.py", "--fix", "--unsafe-fixes")
    assert f"{verdict} at train.py:18" in done.stdout
    assert "--unsafe-fixes" not in done.stdout


def test_a_model_that_nothing_trains_is_not_counted(project):
    done = command(project.write({"train.py": SOUND_MODEL + "spare = Net(3)\n" + LOOP}), "train.py")
    assert re.search(r"^spare.head .* in no optimizer$", done.stdout, re.MULTILINE)
    assert "gradients reach 4 of 4 parameters" in done.stdout


def test_a_fix_that_cannot_be_verified_is_not_written(project):
    text = "open('absent.csv')\n" + MODEL + LOOP
    done = command(project.write({"train.py": text}), "train.py", "--fix", "--unsafe-fixes")
    assert done.returncode == 2
    assert "Refused" in done.stdout
    assert project.read("train.py") == text


def test_the_configuration_gives_arguments_and_writable_folders(project):
    settings = '[probe]\nwritable = ["out"]\n[probe.targets."train.py"]\nargs = ["out/log"]\n'
    project.write(
        {"gradsense.toml": settings, "train.py": "import sys; open(sys.argv[1], 'w').write('real')"}
    )
    assert probe(project, "train.py").status == 0
    assert project.read("out/log") == "real"


def test_what_the_cpu_cannot_stand_in_for_is_explained(project):
    project.write({"train.py": "import torch\ntorch.cuda.cudart()"})
    probed = probe(project, "train.py", "--device", "cpu")
    assert probed.status == 2
    assert "the CPU cannot do, and --device cpu hides the GPUs" in probed.err
    assert "train.py:2" in probed.run["summary"]


def test_cpu_keeps_the_gpus_hidden_from_a_script_that_chooses_one(project):
    code = "from os import environ as e; e['CUDA_VISIBLE_DEVICES'] = '0'; print(e['CUDA_VISIBLE_DEVICES'])"
    assert probe(project.write({"train.py": code}), "train.py", "--device", "cpu").err.startswith("-1\n")


def test_cuda_without_a_gpu_is_refused(project):
    project.write({"train.py": "import torch"})
    probed = probe(project, "train.py", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert (probed.status, "finds no GPU" in probed.err) == (2, True)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "name one script"),
        (["absent.py"], "No such file"),
        (["."], "is a folder"),
        (["train.py", "--batch-size", "8"], "go after `--`"),
        (["-m", "absent"], "no module named absent"),
        (["train.py", "--python", "absent"], "neither a Python interpreter"),
        (["train.py", "--python", "true"], "could not run the probe"),
        (["train.py", "--steps", "0"], "1 or more"),
        (["train.py", "--timeout", "nan"], "seconds above 0"),
        (["train.py", "--init", "Net()"], "are for a model"),
        (["--report", "train.py", "-m", "train"], "would overwrite code"),
        (["train.py", "--report", "page.txt"], "must end in .html"),
    ],
)
def test_bad_input_gets_a_clear_error(project, args, words):
    done = project.write({"train.py": "x = 1"}).run("probe", *args)
    assert done.status == 2
    assert words in done.err
    assert project.read("train.py") == "x = 1"
