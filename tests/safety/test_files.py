"""What another file does with a function, or with an import, counts too."""

import pytest

from gradsense.source.text import Source
from gradsense.workspace.fixing import fix
from gradsense.workspace.workspace import Workspace

HELPER = "def decay(model):\n    for p in model.parameters():\n        p.data.mul_(0.9)\n"
PROGRAM = """\
import threading
import torch
import helper
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
for step in range(2):
    loss = model(torch.ones(2)).sum()
    {before}
    loss.backward()
    {after}
"""


def fixed_helper(folder, helper, program):
    paths = [folder / "helper.py", folder / "train.py"]
    for path, text in zip(paths, (helper, program), strict=True):
        path.write_text(text)
    workspace = Workspace()
    result = fix(workspace, workspace.check(list(map(str, paths))), unsafe=False)
    return result.workspace.source(str(paths[0])).text


def test_a_helper_that_is_called_between_steps_is_rewritten(tmp_path):
    assert ".data" not in fixed_helper(
        tmp_path, HELPER, PROGRAM.format(before="", after="helper.decay(model)")
    )


@pytest.mark.parametrize(
    "call",
    [
        "helper.decay(model)",
        "threading.Thread(target=helper.decay, args=[model]).run()",
        "getattr(helper, 'de' + 'cay')(model)",
        "model.register_forward_hook(lambda layer, *rest: helper.decay(layer))",
        "eval('helper.decay(model)')",
    ],
)
def test_a_helper_that_may_be_called_in_a_pass_is_kept(tmp_path, call):
    assert fixed_helper(tmp_path, HELPER, PROGRAM.format(before=call, after="")) == HELPER


@pytest.mark.parametrize(
    "program", ["from helper import Variable", "import helper\nhelper.Variable", "from helper import *"]
)
def test_an_import_that_another_file_takes_is_kept(tmp_path, program):
    helper = "import torch\nfrom torch.autograd import Variable\n"
    helper += "w = torch.ones(1, requires_grad=True)\nw.sum().backward()\n"
    assert fixed_helper(tmp_path, helper, program) == helper
    assert "Variable" not in fixed_helper(tmp_path, helper, "import helper")


@pytest.mark.parametrize(
    ("last", "is_safe"),
    [("%matplotlib inline", True), ("%time loss.backward()", False), ("%%time\nloss.backward()", False)],
)
def test_what_a_magic_runs_counts(last, is_safe):
    first = "import torch\nw = torch.ones(2, requires_grad=True)\nloss = torch.special.expit(w).sum()"
    workspace = Workspace()
    workspace.open(Source.of_cells("/project/train.ipynb", enumerate([first, "w.data.mul_(2)", last], 1)))
    (found,) = workspace.check(["/project/train.ipynb"]).findings
    assert (found.fixes[0].safety == "safe") is is_safe
