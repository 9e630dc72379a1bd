"""Projects that are joined to their models by options, names and settings. projects.txt has the format."""

import re
import weakref
from pathlib import Path

import pytest

from gradsense.workspace.workspace import Options, Workspace

MODEL = """\
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.body, self.head = nn.Linear(4, width), nn.Linear(width, 1)

    def forward(self, x):
        return self.head(self.body(x)«.detach()¦»)
"""
LOOP = """\
import torch

def fit(model):
    optimizer = torch.optim.SGD(model.parameters())
    for x in torch.randn(3, 8, 4):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
"""
MARK = re.compile("«(.*?)¦(.*?)»")


def sections(text, opener):
    _, *parts = re.split(rf"^{opener} (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


PROJECTS = sections(Path(__file__).with_name("projects.txt").read_text(encoding="utf-8"), "##")


def files_of(title):
    own = sections(PROJECTS[title], "---")
    return {**own, "nets/good.py": MARK.sub(r"\2", MODEL), "nets/bad.py": MODEL, "loop.py": LOOP}


def write(project, files, version):
    project.write({name: MARK.sub(version, text) for name, text in files.items()})


def alarms(project, workspace):
    report = workspace.check(sorted(map(str, project.root.rglob("*.py"))))
    assert not report.problems
    found = [finding for finding in report.findings if finding.severity != "info"]
    return [(Path(f.span.path).relative_to(project.root).as_posix(), f.span.line, f.rule) for f in found]


@pytest.mark.parametrize("title", PROJECTS)
def test_the_fault_is_found_at_its_cause_and_the_correct_project_is_left_alone(project, title):
    files, rule = files_of(title), title.partition(":")[0]
    name, text = next((name, text) for name, text in files.items() if "«" in text)
    cause = [] if rule == "quiet" else [(name, text.count("\n", 0, text.index("«")) + 1, rule)]
    for version, expected in ((r"\1", cause), (r"\2", [])):
        write(project, files, version)
        assert alarms(project, Workspace()) == expected


@pytest.mark.parametrize("is_kept", [True, False], ids=["an editor", "the cache"])
@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("graph-cut: a group of Hydra's", "conf/model/b.yaml"),
        ("graph-cut: a registry behind a function", "entries.py"),
    ],
)
def test_a_result_follows_files_that_no_import_leads_to(project, monkeypatch, tmp_path, title, name, is_kept):
    monkeypatch.setenv("GRADSENSE_CACHE_DIR", str(tmp_path / "cache"))
    files, kept = files_of(title), Workspace()
    text = files.pop(name)
    write(project, files, r"\1")
    counts = []
    for change in ({}, {name: text}, {name: text.replace("bad", "good")}):
        project.write(change)
        counts.append(len(alarms(project, kept if is_kept else Workspace(Options(cache=True)))))
    assert counts == [0, 1, 0]


def test_a_gap_in_an_inherited_constructor_is_placed_in_a_file_that_has_the_line(project):
    base = "import lightning, other\n" + "\n" * 40 + "class Base(lightning.LightningModule):\n"
    base += "    @other.dispatch\n    def __init__(self):\n        pass\n"
    base += "    @other.dispatch\n    def on_fit_start(self):\n        pass\n"
    task = "import torch\nfrom base import Base\nclass Task(Base):\n"
    task += "    def training_step(self, batch):\n        return self.net(batch).sum()\n"
    project.write({"base.py": base, "task.py": task})
    report = Workspace().check([str(project.root / "task.py")])
    assert (report.problems, len(report.steps)) == ([], 1)


def test_a_deeply_nested_document_is_passed_over(project):
    write(project, files_of("graph-cut: a group of Hydra's"), r"\1")
    project.write({"conf/deep.yaml": "_target_: " + "[" * 150_000})
    assert len(alarms(project, Workspace())) == 1


def test_only_the_last_text_of_a_document_is_kept(project):
    searcher, path = Workspace().searcher, str(project.root / "conf.yaml")
    project.write({"conf.yaml": "sizes: !!set {1}"})
    first = weakref.ref(searcher.document(path)["sizes"])
    project.write({"conf.yaml": "sizes: [1, 2, 3, 4]\n"})
    assert searcher.document(path) == {"sizes": [1, 2, 3, 4]}
    assert first() is None


def test_options_that_are_left_unread_are_a_gap(project):
    classes = "".join(f"class M{n}(Model):\n    pass\n" for n in range(40))
    table = ", ".join(f"{n}: M{n}" for n in range(40))
    script = "import sys, torch\nfrom loop import fit\nfrom nets.good import Model\nfrom zoo import TABLE\n"
    zoo = f"from nets.good import Model\n{classes}TABLE = {{{table}}}\n"
    files = {**files_of("graph-cut: a chain of tests"), "train.py": script + "fit(TABLE[sys.argv[1]]())\n"}
    write(project, {**files, "zoo.py": zoo}, r"\2")
    [step] = Workspace().check([str(project.root / "train.py")]).steps
    assert step.followed
    assert [(gap.reason, gap.site.line) for gap in step.gaps] == [("many-options", 5)]
