"""`map --against` and `probe --against`, through the installed command."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from command import EXECUTABLE, notebook

ROOT = Path(__file__).parents[2]
MODEL = """\
import torch
from torch import nn


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(4, 8)
        self.policy = nn.Linear(8, 2)

    def forward(self, x):
        features = torch.tanh(self.trunk(x))
        return self.policy(features), features.detach()
"""
TRAIN = """\
import torch
from torch import nn

from model import Actor

actor = Actor()
critic = nn.Linear(8, 1)
optimizer = torch.optim.SGD([*actor.parameters(), *critic.parameters()], lr=0.1)
for step in range(3):
    optimizer.zero_grad()
    for _ in range(4):
        logits, features = actor(torch.randn(16, 4))
        policy_loss = logits.pow(2).mean()
        value_loss = (critic(features) - 1).pow(2).mean()
        loss = (policy_loss + value_loss) / 4
        loss.backward()
    optimizer.step()
"""
ATTACHED = MODEL.replace("features.detach()", "features")
UNSCALED = TRAIN.replace(") / 4", ")")


def git(project, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=project.root, check=True, capture_output=True)


def commit(project, files):
    project.write(files)
    git(project, "init", "--initial-branch", "main")
    git(project, "add", "--all")
    git(project, "commit", "--message", "Train")
    return project


@pytest.fixture
def repository(project):
    return commit(project, {"model.py": MODEL, "train.py": TRAIN})


def against(project, command="map", target="train.py", *options, **how):
    return project.run(command, target, "--against", "main", *options, **how)


def messages(done):
    return [line.partition(": ")[2] for line in done.out.splitlines() if re.match(r"\S+:\d+: ", line)]


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_the_manual_shows_what_is_printed(repository):
    assert against(repository) == (0, "No difference from main in 4 cells.\n", "")
    done = against(repository.write({"model.py": ATTACHED}))
    assert done.status == 1
    assert "`value_loss` now also trains `actor.trunk`" in done.out
    assert f"```\n{done.out}```" in (ROOT / "docs/against.md").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "logits.pow",
            "logits.detach().pow",
            "`policy_loss` no longer trains `actor.trunk` and `actor.policy`: every",
        ),
        ("(policy_loss + value_loss)", "policy_loss", "`value_loss` trained `critic`, and is no longer seen"),
        (
            "value_loss) / 4",
            "value_loss) / 4 + critic.weight.norm()",
            "`critic.weight.norm()` is new, and trains",
        ),
        (
            "for step",
            "critic.requires_grad_(False)\nfor step",
            "`value_loss` no longer trains `critic`: it is frozen",
        ),
        (
            ", *critic.parameters()",
            "",
            "no optimizer steps `critic` on the gradient of `value_loss` any more",
        ),
        (
            "logits.pow(2)",
            "(logits * logits.detach())",
            "`policy_loss` has a new stop on a route to `actor.trunk`",
        ),
    ],
)
def test_each_kind_of_change(repository, old, new, message):
    [found] = messages(against(repository.write({"train.py": TRAIN.replace(old, new)})))
    assert found.startswith(message)


def test_a_change_is_found_beside_renamings(repository):
    renamed = re.sub(r"\bactor\b", "agent", TRAIN).replace("value_loss", "baseline")
    done = against(repository.write({"train.py": renamed, "model.py": ATTACHED.replace("trunk", "body")}))
    assert messages(done) == ["`baseline` now also trains `agent.body`; before, every route was stopped"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("critic(features)", "critic(library.prepare(features, logits))"),
        ("logits.pow(2)", "library.penalty(logits)"),
        ("(policy_loss + value_loss)", "library.combine(policy_loss, value_loss)"),
        ("nn.Linear(8, 1)", "library.Head(8)"),
        ("Actor()", "library.Actor()"),
    ],
)
def test_unread_code_is_no_change_in_either_direction(repository, old, new):
    unread = "import library\n" + TRAIN.replace(old, new)
    forth = against(repository.write({"train.py": unread}))
    back = against(commit(repository, {}).write({"train.py": TRAIN}))
    for done in (forth, back):
        assert (done.status, messages(done)) == (0, [])
        assert "could not be read" in done.out


def test_a_syntax_error_is_no_difference(repository):
    done = against(repository.write({"train.py": TRAIN.replace("backward()", "backward(]")}))
    assert (done.status, messages(done)) == (2, [])
    assert "train.py: not compared: line 16 has a syntax error" in done.err


def test_json_and_github(repository):
    repository.write({"train.py": TRAIN.replace("logits.pow", "logits.detach().pow")})
    document = json.loads(against(repository, "map", ".", "--output-format", "json").out)
    assert {"diagnostics", "map"} < document.keys()
    first = document["against"]["differences"][0]
    assert [first[key] for key in ("kind", "term", "module", "before", "after", "path", "line", "stops")] == [
        "state",
        "policy_loss",
        "actor.trunk",
        "reaches",
        "stopped",
        "train.py",
        13,
        [{"path": "train.py", "line": 13}],
    ]
    done = against(repository, "map", ".", "--output-format", "github")
    assert (done.status, done.err) == (1, "1 difference from main in 4 cells.\n")
    assert re.fullmatch(
        r"::warning title=gradsense \(against\),file=train.py,line=13,.*::.*detach.*\n", done.out
    )


def test_a_notebook_is_placed_by_its_old_cells(project):
    def as_notebook(model):
        return json.dumps(notebook(model, TRAIN.replace("from model import Actor", "")))

    commit(project, {"train.ipynb": as_notebook(MODEL)}).write({"train.ipynb": as_notebook(ATTACHED)})
    for command in ("map", "probe"):
        assert "detach at main:train.ipynb:cell 1:13" in against(project, command, "train.ipynb").out


def test_moved_files_are_followed(repository):
    (repository.root / "scripts").mkdir()
    git(repository, "mv", "train.py", "scripts/fit.py")
    git(repository, "mv", "model.py", "scripts/model.py")
    for target in (".", "scripts/fit.py"):
        assert against(repository, "map", target)[:2] == (0, "No difference from main in 4 cells.\n")
    repository.write({"scripts/model.py": ATTACHED})
    for command, target in (("map", "."), ("probe", "scripts/fit.py")):
        assert len(messages(against(repository, command, target))) == 1


def test_a_submodule_is_read_at_its_old_commit(project):
    inner = commit(type(project)(project.root / "nets"), {"model.py": MODEL})
    commit(project, {"train.py": TRAIN.replace("from model", "from nets.model")})
    commit(inner, {"model.py": ATTACHED})
    assert "now also trains `actor.trunk`" in against(project).out
    (inner.root / ".git").rename(project.root / "elsewhere")
    commit(inner, {})
    done = against(project)
    assert done.status == 2
    assert re.search(r"nets lacks its commit \w+ of main; fetch it first", done.err)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_links_lead_to_the_old_code(project, tmp_path_factory):
    whole = MODEL + TRAIN.replace("from model import Actor", "")

    def scripts(text):
        return {"src/train.py": text, "src/train.ipynb": json.dumps(notebook(text))}

    outside = tmp_path_factory.mktemp("outside") / "link"
    outside.symlink_to(project.root / "src")
    (project.root / "folder").symlink_to("src")
    (project.root / "absolute.py").symlink_to(project.root / "src/train.py")
    (project.root / "link.ipynb").symlink_to("src/train.ipynb")
    commit(project, scripts(whole)).write(scripts(whole.replace("features.detach()", "features")))
    for target in ("folder/train.py", "absolute.py", str(outside / "train.py"), "link.ipynb"):
        assert re.search(r"was: stopped by detach at main:.*:13\n1 diff", against(project, "map", target).out)
    assert "detach at main:link.ipynb:cell 1:13\n1 diff" in against(project, "probe", "link.ipynb").out


def test_what_is_ignored_or_not_checked_out_has_not_been_removed(project):
    commit(project, {"model.py": MODEL, "train.py": TRAIN, "far/train.py": TRAIN, "far/model.py": MODEL})
    git(project, "sparse-checkout", "set", "--cone", "--sparse-index", "near")
    project.write({"mine.py": TRAIN, ".gitignore": "mine.py", "own.py": TRAIN, ".git/info/exclude": "own.py"})
    before = state_of(project.root)
    assert against(project, "map", ".") == (0, "No difference from main in 4 cells.\n", "")
    assert state_of(project.root) == before


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_a_terminated_comparison_leaves_no_copy(project, tmp_path_factory):
    commit(project, {"model.py": MODEL, **{f"train{number}.py": TRAIN for number in range(200)}})
    scratch = tmp_path_factory.mktemp("scratch")
    command, environment = [EXECUTABLE, "map", "--against", "main"], os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=project.root, env=environment) as process:
        while process.poll() is None and not any(scratch.glob("gradsense-*/*")):
            time.sleep(0.005)
        process.terminate()
    assert (process.returncode, list(scratch.iterdir())) == (130, [])


@pytest.mark.parametrize("command", ["map", "probe"])
def test_what_cannot_be_compared_is_said(repository, command, tmp_path_factory):
    def error(*args, **how):
        done = repository.run(command, *args, **how)
        assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
        return done.err

    for revision in ("mian", "", "--all", "main:train.py", "main~1..main", "^main"):
        assert f"{revision!r} names no commit" in error("train.py", f"--against={revision}")
    assert "needs git" in error("train.py", "--against", "main", env={"PATH": os.path.dirname(EXECUTABLE)})
    assert "no such file" in error("absent.py", "--against", "main")
    repository.write({"other.py": TRAIN})
    assert "other.py is new since main" in error("other.py", "--against", "main")
    outside = tmp_path_factory.mktemp("outside") / "train.py"
    outside.write_text(TRAIN)
    assert "needs a git work tree" in error(str(outside), "--against", "main")


def test_the_old_run_has_the_old_code_and_the_untracked_data_and_nothing_is_touched(project):
    loading = "import json\nrows = json.load(open('data/rows.json'))\nparts = int(open('parts.txt').read())\n"
    train = loading + TRAIN.replace("16, 4", "rows, 4").replace("/ 4", "/ parts")
    commit(project, {"model.py": MODEL, "train.py": train, "parts.txt": "4", ".gitignore": "data/\n"})
    (project.root / "model.py").unlink()
    project.write({"model/__init__.py": ATTACHED, "data/rows.json": "16", "parts.txt": "2"})
    # Each of these would leave a file, if git ran it.
    project.write({".git/hooks/post-checkout": "#!/bin/sh\ntouch hooked\n"})
    (project.root / ".git/hooks/post-checkout").chmod(0o755)
    project.write({".gitattributes": "*.py filter=mark\n"})
    for key in ("filter.mark.clean", "filter.mark.smudge", "core.fsmonitor"):
        git(project, "config", key, "touch marked; cat")
    before = state_of(project.root)
    assert len(messages(against(project))) == 1
    assert messages(against(project, "probe")) == [
        "`value_loss` now also trains `actor.trunk`; before, every route was stopped",
        "`policy_loss` now gives `actor.trunk` and `actor.policy` 2 times the gradient",
        "`value_loss` now gives `critic` 2 times the gradient",
    ]
    assert state_of(project.root) == before


def test_a_probe_finds_lost_scaling_in_an_unseeded_program(repository):
    assert against(repository, "probe") == (0, "No difference from main in 4 cells.\n", "")
    done = against(repository.write({"train.py": UNSCALED}), "probe")
    assert done.status == 1
    assert "`value_loss` now gives `critic` 4 times the gradient" in done.out
    assert f"```\n{done.out}```" in (ROOT / "docs/against.md").read_text()


def test_a_probe_sees_what_only_the_step_is_given(repository):
    halving = "    critic.weight.grad /= 2\n    critic.bias.grad /= 2\n    optimizer.step"
    repository.write({"train.py": TRAIN.replace("    optimizer.step", halving)})
    [found] = json.loads(against(repository, "probe", "train.py", "--output-format", "json").out)["against"][
        "differences"
    ]
    assert (found["kind"], found["term"], found["module"]) == ("size", "", "critic")
    assert found["factor"] == pytest.approx(0.5)


def test_another_order_of_random_draws_is_no_change(project):
    seeded = TRAIN.replace("actor = ", "torch.manual_seed(7)\nactor = ")
    swapped = re.sub(r"(actor = .*\n)(critic = .*\n)", r"\2\1", seeded)
    done = against(
        commit(project, {"model.py": MODEL, "train.py": seeded}).write({"train.py": swapped}), "probe"
    )
    assert (done.status, messages(done)) == (0, [])
    assert "random numbers in another order" in done.out


def test_a_program_that_is_not_deterministic_is_told_so(project):
    steady = "import os\n" + TRAIN.replace("16, 4", "1024, 4")
    noisy = steady.replace("for step", "torch.manual_seed(int.from_bytes(os.urandom(4)))\nfor step")
    commit(project, {"model.py": MODEL, "train.py": noisy}).write({"train.py": noisy.replace(") / 4", ")")})
    done = against(project, "probe")
    assert "The program is not deterministic" in done.out
    assert "`value_loss` now gives `critic` 4 times the gradient" in done.out


def test_options_that_do_not_go_together(repository):
    for args in (("map", "--output-format", "github"), ("probe", "train.py", "--against", "main", "--fix")):
        done = repository.run(*args)
        assert (done.status, done.out) == (2, "")
        assert "--against" in done.err


def test_an_old_revision_that_fails_is_no_difference(repository):
    commit(repository, {"train.py": "import absent_package\n" + TRAIN}).write({"train.py": TRAIN})
    done = against(repository, "probe")
    assert (done.status, done.out) == (2, "")
    assert "the run of main cannot be compared" in done.err
    assert "absent_package" in done.err


LIBRARY = """\
import torch
from torch import nn


class Whitening(nn.Module):
    def forward(self, z, size: int):
        return (self.covariance(z) @ z.T).mean() / size

    def covariance(self, z):
        return z.T @ z

    def remember(self, z):
        self.last = z * 2
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("z.T @ z\n", "z.T @ z.detach()\n", ["`Whitening.forward()` has a new stop on a route to `z`"]),
        ("z * 2", "z.detach()", ["`self.last` no longer passes a gradient to `z`: every route is stopped"]),
        ("/ size", "/ float(size)", []),
        ("size: int):\n        return", "size: int, shift=None):\n        return shift +", []),
    ],
)
def test_library_code_is_compared_by_its_results(project, old, new, expected):
    commit(project, {"losses.py": LIBRARY}).write({"losses.py": LIBRARY.replace(old, new)})
    done = against(project, "map", "losses.py")
    assert messages(done) == expected
    if "forward()" in done.out:
        assert done.out.partition("1 difference")[0] in (ROOT / "docs/against.md").read_text()


def test_a_stop_that_moves_to_the_caller_is_no_change(repository):
    moved = TRAIN.replace("critic(features)", "critic(features.detach())")
    assert against(repository.write({"model.py": ATTACHED, "train.py": moved}), "map", ".").status == 0


def test_a_second_stop_with_the_same_code_is_one_unless_it_is_only_spelled_out(project):
    once = TRAIN.replace(
        "policy_loss = logits.pow(2)", "base = logits.detach()\n        policy_loss = (logits * ...)"
    )
    commit(project, {"model.py": MODEL, "train.py": once.replace("...", "base * base * logits")})
    for factors, status in (("base * logits.detach() * logits", 0), ("base * base * logits.detach()", 1)):
        assert against(project.write({"train.py": once.replace("...", factors)})).status == status


def test_a_tracked_file_that_matches_gitignore_is_in_both_revisions(project):
    commit(project, {"lab/model.py": MODEL, "lab/train.py": TRAIN})
    commit(project, {".gitignore": "lab/\nold*"})
    project.write({"old [1].py": TRAIN})
    assert project.run("map", "--against", "HEAD").status == 0
    done = project.write({"lab/model.py": ATTACHED}).run("map", "--against", "HEAD")
    assert done.status == 1 and "value_loss" in done.out and "policy_loss" not in done.out
