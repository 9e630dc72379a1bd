"""Rules in preview are off until they are asked for, and what names them stays valid."""

import json

import pytest

from gradsense.findings import Span
from gradsense.rules.catalogue import RULES
from gradsense.workspace.probing.merging import merge

NAME = "rebuilt-optimizer"
BAD = RULES[NAME].bad
EVAL_AS_FREEZE = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
model[0].eval()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(6, 8, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("settings", "options", "is_shown"),
    [
        ("", [], False),
        ("", ["--select", "ALL,optimizer"], False),
        (f'severity = {{{NAME} = "error"}}', [], False),
        ("", ["--preview", "--ignore", NAME], False),
        ("", ["--preview", "--select", "cut"], False),
        ("", ["--preview"], True),
        ("", ["--select", NAME], True),
        ("preview = true", [], True),
        (f'extend-select = ["{NAME}"]', [], True),
    ],
)
def test_a_rule_in_preview_is_off_until_it_is_asked_for(project, settings, options, is_shown):
    found = project.write({"a.py": BAD, "gradsense.toml": settings}).found(*options)
    assert [rule for _, _, rule in found] == [NAME] * is_shown


def test_a_comment_for_a_rule_that_is_off_is_not_called_unused(project):
    project.write({"a.py": f"# gradsense: ignore-file[{NAME}]\n{BAD}"})
    assert project.found() == project.found("--preview") == []


def test_a_baseline_keeps_the_entries_of_a_rule_that_is_off(project):
    def entries_after(*options):
        assert project.check("--write-baseline", *options).status == 0
        return [entry["rule"] for entry in json.loads(project.read("accepted.json"))["findings"]]

    project.write({"a.py": BAD, "gradsense.toml": 'baseline = "accepted.json"'})
    assert entries_after("--preview") == entries_after() == entries_after("--select", "cut") == [NAME]
    project.write({"a.py": RULES[NAME].good})
    assert entries_after("--preview") == []


def test_the_list_and_the_page_say_which_rules_are_in_preview(project):
    listed = project.run("rule").out.splitlines()
    assert {line.split()[0] for line in listed if "(preview)" in line} == {
        rule.name for rule in RULES.values() if rule.preview
    }
    assert "`--preview`" in project.run("rule", NAME).out


@pytest.mark.usefixtures("unprivileged")
@pytest.mark.parametrize(("options", "rules"), [([], []), (["--preview"], ["freeze-undone"])])
def test_a_probe_takes_eval_for_a_freeze_only_in_preview(project, options, rules):
    done = project.write({"a.py": EVAL_AS_FREEZE}).run("probe", "--output-format", "json", *options, "a.py")
    assert [found["rule"] for found in json.loads(done.out)["diagnostics"]] == rules
    assert done.status == len(rules)


def test_a_finding_in_preview_swallows_no_other():
    span = Span("a.py", 1, 1, 1, 9)
    stable, guess = (RULES[name].finding(span, "") for name in ("gradient-leak", "stray-backward"))
    assert stable in merge([stable], [guess])
