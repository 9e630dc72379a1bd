from pathlib import Path
from typing import get_args

import pytest

from gradsense.flow.gaps import EXPLANATIONS, Reason

HEAD = "import sys, torch, elsewhere\nfrom torch import nn\n"
LOOP = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in elsewhere.batches():
    optimizer.zero_grad()
    model(elsewhere.augment(x)).sum().backward()
    optimizer.step()
"""
ENGINE = "def epoch(model, optimizer, x):\n    model(x).sum().backward()\n    optimizer.step()\n"
SCRIPT = """from engine import epoch
model = nn.Linear(2, 2)
epoch(model, torch.optim.SGD(model.parameters()), torch.ones(2))
"""


def steps(project, *args):
    return [
        (step["followed"], [(gap["reason"], gap["path"], gap["line"]) for gap in step["gaps"]])
        for step in project.report(*args)["training_steps"]
    ]


@pytest.mark.parametrize(
    ("model", "followed", "reason"),
    [
        ("nn.Linear(2, 2)", True, None),
        ("elsewhere.Net()", True, "installed-code"),
        ("eval(sys.argv[1])()", False, "computed-name"),
        ("Net()", False, "unresolved-name"),
        ("{}[sys.argv[1]]()", False, "unknown-item"),
    ],
)
def test_a_gap_is_told_where_the_model_was_lost_and_not_for_data(project, model, followed, reason):
    project.write({"a.py": f"{HEAD}model = {model}{LOOP}"})
    assert steps(project) == [(followed, [(reason, "a.py", 3)] if reason else [])]


def test_the_summary_counts_steps_and_the_option_lists_gaps(project):
    project.write({"a.py": f"{HEAD}model = Net(){LOOP}", "b.py": f"{HEAD}model = nn.Linear(2, 2){LOOP}"})
    assert project.check().out.splitlines() == [
        "Checked 2 files: no findings.",
        "Followed 1 of 2 training steps from model to optimizer; --explain-gaps says what was not read.",
    ]
    done = project.check("--explain-gaps")
    assert done.status == 0
    assert done.out.splitlines()[:2] == [
        "a.py:7: training step not followed",
        "  gap[unresolved-name] a.py:3: the definition of this name was not found",
    ]


def test_a_script_makes_up_for_the_reading_of_its_helper_alone(project):
    project.write({"engine.py": ENGINE, "train.py": HEAD + SCRIPT})
    [(followed, gaps)] = steps(project, "engine.py")
    assert (followed, set(gaps)) == (False, {("no-caller", "engine.py", 1)})
    assert steps(project) == steps(project, "train.py") == [(True, [])]


def test_a_gradient_that_is_only_looked_at_is_no_training_step(project):
    project.write(
        {"a.py": HEAD + "x = torch.ones(2, requires_grad=True)\nx.sum().backward()\nprint(x.grad)\n"}
    )
    assert project.check().out.splitlines()[-1] == "Found no training step to follow."


def test_an_exhausted_budget_is_a_gap(project):
    chain = "".join(f"def f{n}(x):\n    return f{n + 1}(x)\n" for n in range(40))
    project.write({"a.py": f"{HEAD}{chain}model = nn.Linear(2, 2){LOOP}".replace("model(", "f0(model)(")})
    assert {reason for _, gaps in steps(project) for reason, _, _ in gaps} == {"budget"}


def test_gaps_survive_the_cache_and_several_processes(project):
    padding = "# " + "x" * 250_000 + "\n"
    project.write({f"{name}.py": f"{HEAD}model = Net(){LOOP}{padding}" for name in "ab"})
    expected = [(False, [("unresolved-name", f"{name}.py", 3)]) for name in "ab"]
    assert steps(project, "--jobs", "2") == steps(project) == steps(project, "--no-cache") == expected


def test_each_reason_is_explained_and_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    assert [r for r in get_args(Reason) if r in EXPLANATIONS and f"| `{r}` |" in manual] == list(EXPLANATIONS)
