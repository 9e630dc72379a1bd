"""Which `.data` is a tensor's, and where rewriting it cannot change a working program."""

import textwrap

import pytest

from flow.sampling import PRELUDE, facts_of
from gradsense.facts.graph import DataUse
from gradsense.facts.modes import Proof

LOOP = """
opt = optim.SGD(model.parameters(), lr=0.1)
for _ in range(5):
    opt.zero_grad()
    out = model(x)
    {before}
    out.sum().backward()
    opt.step()
    {after}
"""


def are_proven(text):
    facts = facts_of(textwrap.dedent(text))
    proven = {fact.site for fact in facts if isinstance(fact, Proof) and fact.claims}
    return {fact.site in proven for fact in facts if isinstance(fact, DataUse)}


def uses(text):
    return [fact for fact in facts_of(textwrap.dedent(text)) if isinstance(fact, DataUse)]


@pytest.mark.parametrize(
    "text",
    [
        PRELUDE + LOOP.format(before="", after="enc.weight.data.mul_(0.9).add_(dec.weight.data)"),
        PRELUDE + LOOP.format(before="", after="for p in model.parameters(): p.data.clamp_(-1, 1)"),
        PRELUDE + LOOP.format(before="save_image(out.data[:25])", after=""),
        PRELUDE + LOOP.format(before="print(torch.max(out.data, 1))", after=""),
        """
        def soft_update(target, source, tau):
            for t, s in zip(target.parameters(), source.parameters()):
                t.data.copy_(tau * s.data + (1 - tau) * t.data)
        """,
        """
        def initialise(layer):
            layer.weight.data.normal_(0, 0.02)
            layer.bias.data.fill_(0)
        """,
        """
        def descend(model, rate):
            for p in model.parameters():
                p.data -= rate * p.grad.data
        """,
    ],
)
def test_everyday_uses_are_safe(text):
    assert are_proven(text) == {True}


@pytest.mark.parametrize(
    "text",
    [
        PRELUDE + LOOP.format(before="model[2].weight.data.add_(1); model[2].weight.data.sub_(1)", after=""),
        PRELUDE + LOOP.format(before="", after="enc.weight.data = dec.weight.detach()"),
        PRELUDE + LOOP.format(before="", after="enc.weight.data.unsqueeze_(0)"),
        PRELUDE + LOOP.format(before="alias = enc.weight.data\n    alias.add_(1)", after=""),
        """
        class Clipped(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 4)
            def forward(self, x):
                self.fc.weight.data.clamp_(-1, 1)
                return self.fc(x)
        """,
        """
        class Assign(torch.autograd.Function):
            @staticmethod
            def forward(ctx, scratch: torch.Tensor, value):
                scratch.data[0] = value
                return scratch
            @staticmethod
            def backward(ctx, g):
                return g, g[0]
        """,
        "def weights(layer): return layer.weight.data",
        "def merge(layer, delta): layer.weight.data += delta",
    ],
)
def test_a_use_that_a_pending_graph_may_notice_is_not_safe(text):
    assert are_proven(text) == {False}


@pytest.mark.parametrize(
    "text",
    [
        "import torch\nloader = torch.utils.data.DataLoader([])",
        "import torch, numpy as np\nprint(np.zeros(3).data)",
        "import torch\nprint(torch.zeros(3).numpy().data)",
        "import torch\npacked = torch.nn.utils.rnn.pack_sequence([torch.ones(2)])\nprint(packed.data)",
        "packed = nn.utils.rnn.pack_sequence(rows)\nout, _ = nn.GRU(1, 1)(packed)\nprint(out.data)",
        "import torch\ndef show(response, dataset): print(response.data, dataset.data[0])",
        """
        import torch
        class Box:
            def __init__(self):
                self.data = torch.zeros(3)
            def clear(self):
                self.data.zero_()
        """,
    ],
)
def test_other_objects_are_left_alone(text):
    assert uses(text) == []


def test_a_use_in_a_branch_that_this_program_never_takes_is_seen():
    text = """
        import torch
        def reset(layer, hard):
            if hard:
                layer.weight.data.zero_()
        reset(torch.nn.Linear(2, 2), False)
    """
    assert [use.site.line for use in uses(text)] == [5]
