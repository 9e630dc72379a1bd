"""What every fix must pass, whichever rule made it."""

import pytest

from gradsense.findings import Edit, Fix, Span
from gradsense.rules.editing.effects import described
from gradsense.source.text import Source
from gradsense.workspace import gate
from gradsense.workspace.workspace import Options, Workspace
from repairing import PATH, findings, fixed

PROGRAM = """\
import torch
from torch import nn

body, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
for x in torch.randn(3, 8, 4):
    hidden = body(x).data
    loss = head(hidden).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
TERM = PROGRAM.replace("body(x).data", "body(x)").replace(".mean()", ".mean() + hidden.abs().mean().item()")


def edits(text, replacements):
    for old, new in replacements.items():
        line = text.count("\n", 0, text.index(old))
        column = text.split("\n")[line].index(old) + 1
        yield Edit(Span(PATH, line + 1, column, line + 1, column + len(old)), new)


def refusal(text, replacements):
    workspace = Workspace()
    workspace.open(Source(PATH, text))
    [fault] = [found for found in workspace.check([PATH]).findings if found.severity != "info"]
    candidate = fault, Fix("", "unsafe", tuple(edits(text, replacements)))
    return gate.refusals(workspace, [candidate]).get(candidate, "")


@pytest.mark.parametrize(
    ("text", "replacements", "reason"),
    [
        (PROGRAM, {".data": ""}, ""),
        (TERM, {".item()": ""}, ""),
        (PROGRAM, {"body(x).data": "encoder(x)"}, "`encoder` would be used where it is not defined"),
        (PROGRAM, {"hidden = body(x).data": "hidden = hidden"}, "`hidden` would be used where"),
        (PROGRAM, {".data": ".detach()"}, "the fault is still there"),
        (PROGRAM, {".data": "", "loss.backward()": "loss.detach().backward()"}, "another fault"),
        (PROGRAM, {".data": "", "optimizer.zero_grad()": "pass"}, "another fault"),
        (PROGRAM, {".data": "("}, "would not parse"),
        (
            TERM,
            {"hidden.abs().mean().item()": "(hidden * hidden.detach()).mean()"},
            "it would hide the finding",
        ),
    ],
)
def test_the_reason_for_a_refusal(text, replacements, reason):
    found = refusal(text, replacements)
    assert reason in found
    assert bool(found) == bool(reason)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("exported = features(x).numpy()", "Can't call numpy()"),
        (
            "import numpy as np\nexported = np.mean(features(x))",
            "would be given a tensor that it cannot take",
        ),
        ("import matplotlib.pyplot as plt\nplt.plot(features(x))", "Can't call numpy()"),
        ("import copy\nhead.seen = features(x)\nbest = copy.deepcopy(head)", "the deepcopy protocol"),
    ],
)
def test_a_value_with_a_history_must_not_reach_code_that_refuses_it(ending, reason):
    text = PROGRAM.replace("body(x).data", "features(x)") + ending
    text = text.replace("for x in", "def features(x):\n    return body(x).data\nfor x in")
    assert reason in refusal(text, {".data": ""})


def test_a_number_that_becomes_a_tensor_must_not_reach_json():
    text = TERM.replace("hidden.abs().mean().item()", "(size := hidden.abs().mean().item())")
    text += "import json\njson.dumps({'size': size})\n"
    assert "line 13 would be given a tensor" in refusal(text, {".item()": ""})


def test_one_wrong_fix_does_not_cost_the_others():
    text = PROGRAM.replace("    optimizer.zero_grad()\n", "    optimizer.zero_grad\n")
    workspace = Workspace()
    workspace.open(Source(PATH, text))
    cut, uncalled = workspace.check([PATH]).findings
    wrong = cut, Fix("", "unsafe", tuple(edits(text, {"body(x).data": "encoder(x)"})))
    assert list(gate.refusals(workspace, [wrong, (uncalled, uncalled.fixes[0])])) == [wrong]


OPTIONAL_CUT = PROGRAM.replace(
    "    hidden = body(x).data\n    loss = head(hidden).square().mean()\n",
    "    out = head(body(x))\n    if x.sum() > 0:\n        out = out.data\n"
    "    loss = torch.autograd.Variable(out.square().mean(), requires_grad=True)\n",
)


def test_a_fix_that_leaves_a_cut_on_one_branch_is_not_offered():
    [fault] = [found for found in findings(OPTIONAL_CUT) if found.severity != "info"]
    assert (fault.span.line, fault.fixes) == (10, ())
    assert fault.help
    assert "Variable" in fixed(OPTIONAL_CUT)


def test_the_verdict_is_kept_until_a_file_changes(project, monkeypatch):
    path = str(project.write({"train.py": PROGRAM}).root / "train.py")
    readings = []
    reading = gate.Reading
    monkeypatch.setattr(gate, "Reading", lambda *args: readings.append(args) or reading(*args))

    def check():
        workspace = Workspace(Options(cache=True))
        assert gate.vetted(workspace, workspace.check([path])).findings[0].fixes
        return len(readings)

    assert (check(), check()) == (1, 1)
    project.write({"train.py": PROGRAM + "print(loss)\n"})
    assert check() == 2


@pytest.mark.parametrize(
    ("replacements", "title", "stops"),
    [
        ({".item()": ""}, "Remove `item`", False),
        ({".item()": "", "body(x)": "body(x).detach()"}, "Remove `item`; add `detach`", True),
        (
            {".item()": "", "optimizer.step()": "log(loss.item())"},
            "Remove `item`; add `item`; remove `step`",
            True,
        ),
        ({".item()": "", "optimizer.step()": "optimizer.step()  # detach()"}, "Remove `item`", False),
        (
            {
                ".item()": "",
                "optimizer.zero_grad()": "loss.backward()",
                "loss.backward()": "optimizer.zero_grad()",
            },
            "Remove `item`",
            False,
        ),
    ],
)
def test_a_title_names_all_that_the_edits_do(replacements, title, stops):
    made = described("Remove `item`", "unsafe", list(edits(TERM, replacements)), Source(PATH, TERM))
    assert (made.title, made.stops) == (title, stops)
