import ast
import json
import os
import random
import sys
from pathlib import Path

import pytest

from command import CUT, READ, READ_FIXED, notebook

CASES = Path(__file__).parents[1] / "cases"

UPDATE = """\
from torch import nn

online, target = nn.Linear(2, 2), nn.Linear(2, 2)
for new, old in zip(online.parameters(), target.parameters()):
    old.data.mul_(0.9)  # keep most
    old.data.add_(0.1 * new.data)
print(target.weight.data)
target.bias.data.zero_()
"""


def test_unsafe_fixes_need_asking_for(project):
    project.write({"a.py": CUT})
    for options in (["--fix"], ["--unsafe-fixes"], ["--diff", "--fix", "--unsafe-fixes"]):
        assert (project.check(*options).status, project.read("a.py")) == (1, CUT)
    done = project.check("--fix", "--unsafe-fixes")
    assert (done.status, done.out.splitlines()[:2]) == (
        0,
        ["Fixed 1 finding.", "Checked 1 file: no findings."],
    )
    assert project.read("a.py") == CUT.replace(".data", "")


def test_overlapping_fixes_all_land_and_share_their_import(project):
    assert project.write({"a.py": UPDATE}).found("--fix") == []
    fixed = project.read("a.py")
    assert (fixed.count("import torch\n"), fixed.count("# keep most"), fixed.count(".data")) == (1, 1, 0)


def test_lines_added_to_a_cell_take_its_line_ends(project):
    project.write({"a.ipynb": json.dumps(notebook("%ls", UPDATE.replace("\n", "\r\n")))}).check("--fix")
    source = json.loads(project.read("a.ipynb"))["cells"][1]["source"]
    assert "    with torch.no_grad():\r\n" in source
    assert all(line.endswith("\r\n") for line in source)


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions and links")
def test_permissions_and_links_are_kept(project):
    project.write({"real/a.py": READ})
    real, link = project.root / "real/a.py", project.root / "link.py"
    real.chmod(0o750)
    link.symlink_to(real)
    project.check("--fix", "link.py")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_text()) == (True, 0o750, READ_FIXED)
    assert os.listdir(real.parent) == ["a.py"]


def test_random_damage_never_crashes_and_fixes_break_nothing(project):
    chance = random.Random(6)
    texts = {}
    for number, path in enumerate(sorted(CASES.glob("**/bug.py"))):
        text = path.read_text(encoding="utf-8")
        lines = text.splitlines(keepends=True)
        at, line, other = chance.randrange(len(text)), chance.randrange(len(lines)), chance.choice(lines)
        texts[f"cut{number}.py"] = text[:at]
        texts[f"typed{number}.py"] = text[:at] + chance.choice("([{)]}'\":,.=\\\n\t0é") + text[at + 1 :]
        texts[f"swapped{number}.py"] = "".join([*lines[:line], other, *lines[line + 1 :]])
    done = project.write(texts).check("--fix", "--unsafe-fixes", "--statistics")
    assert (done.status, done.err) == (1, "")
    changed = [name for name, text in texts.items() if project.read(name) != text]
    assert changed
    for name in changed:
        ast.parse(project.read(name))


STATEMENTS = [
    "{p}.data.mul_(0.9)",
    "{p}.data.add_(0.1 * {q}.data)",
    "{p}.data.copy_({q}.data)  # a comment",
    "{p}.data -= 0.1 * {q}.data",
    "{p}.data[0] = 0.5",
    "{p}.data.clamp_(-1, 1); seen.append(1.0)",
    "{p}.data = {q}.data * 0.5",
    "seen.append({p}.data.sum().item())",
    "seen.append(float({p}.data.shape[0]))",
    "if step: {p}.data.div_(2)",
    "for p in net.parameters():\n        p.data.mul_(0.99)",
]
PROGRAM = """\
import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
seen = []
for step in range(3):
    {}
seen += torch.cat([p.detach().flatten() for p in net.parameters()]).tolist()
"""
RUN_ALL = "import glob, runpy; print([runpy.run_path(name)['seen'] for name in sorted(glob.glob('*.py'))])"


def test_safe_fixes_converge_and_preserve_results(project):
    chance = random.Random(7)
    texts = {}
    for number in range(60):
        body = ["optimizer.zero_grad()", "loss = net(torch.randn(4, 3)).pow(2).mean()", "loss.backward()"]
        body.append("optimizer.step()")
        for template in chance.sample(STATEMENTS, 3):
            p, q = chance.sample(["net[0].weight", "net[2].weight"], 2)
            body.insert(chance.randrange(len(body) + 1), template.format(p=p, q=q))
        texts[f"p{number}.py"] = PROGRAM.format("\n    ".join(body))
    before = project.write(texts).run("-c", RUN_ALL, executable=sys.executable)
    assert project.report("--fix")["fixed"] > len(texts)
    assert project.report("--fix")["fixed"] == 0
    assert (before.status, project.run("-c", RUN_ALL, executable=sys.executable)) == (0, before)
