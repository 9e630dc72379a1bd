"""What a finding says for each kind of cause, and that doing as it says mends the program.

`«wrong¦right»` gives the faulty program and the one that follows the advice. `# <-` ends the line to mark.
Each program asserts that its gradients are right, so the first must fail and the second must pass.
"""

import re

import pytest

from gradsense.probe.decoding import Decoder
from gradsense.workspace.probing.wording import notes
from repairing import findings, fixed, observed, recorded, run, transcribed

HEAD = """\
import copy, math, torch
import torch.nn.functional as F
from torch import nn
X, Y = torch.randn(16, 4), torch.randn(16, 1)
def fit(parameters, loss, steps=4):
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
"""

FUNCTION = """
class Gap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (1 - x.sin()).mean()
    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return upstream * «{}¦-x.cos() / x.numel()»  # <-
w = X.double().requires_grad_()
Gap.apply(w).backward()
assert torch.allclose(w.grad, torch.autograd.grad((1 - w.sin()).mean(), w)[0])
"""

UNUSED = """
net, depth = nn.Linear(4, 1), torch.arange(16.0).unsqueeze(1)
valid = depth > 0
def loss():
    inverse = «net(X) / depth¦torch.full_like(depth, math.inf)»  # <-
    «pass¦inverse[valid] = net(X)[valid] / depth[valid]»
    assert inverse[0].isinf()
    return inverse[valid].square().mean()
fit(net.parameters(), loss, 1)
assert net.weight.isfinite().all()
"""

MASKED = """
net, hidden = nn.Linear(4, 4), torch.ones(16, 4).triu().bool()
«pass¦hidden[0, 0] = False»
def loss():
    scores = net(X).masked_fill(hidden, -math.inf) + net.bias
    return {}  # <-
fit(net.parameters(), loss, 1)
assert net.bias.isfinite().all()
"""

GETTER = """
class Noise(nn.Module):
    def __init__(self):
        super().__init__()
        self.raw = nn.Parameter(torch.zeros(1))
    def scale(self):
        positive = self.raw.exp()
        return positive
noise = Noise()
optimizer = torch.optim.SGD([«noise.scale()¦noise.raw»], lr=0.1)  # <-
for _ in range(40):
    optimizer.zero_grad()
    (noise.scale() - 2).square().sum().backward()
    optimizer.step()
assert abs(noise.scale().item() - 2) < 0.01
"""

COPIES = """
net = nn.Linear(4, 1)
fast = [weight.clone() for weight in net.parameters()]
names = [name for name, _ in net.named_parameters()]
out = «net(X)¦torch.func.functional_call(net, dict(zip(names, fast)), (X,))»
slopes = torch.autograd.grad(out.sum(), fast)  # <-
assert torch.allclose(slopes[0], X.sum(0), atol=1e-5)
"""

SWAP = """
net, best = nn.Linear(4, 1), nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    net(X).square().mean().backward()
    optimizer.step()
    with torch.no_grad():
        for weight, saved in zip(net.parameters(), best.parameters()):
            «weight = saved.clone()¦weight.copy_(saved)»  # <-
assert torch.equal(net.weight, best.weight)
"""

SCALER = """
net, scaler = nn.Linear(4, 1), torch.amp.GradScaler("cpu")
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
{}
loss = net(X).sum()
«loss¦scaler.scale(loss)».backward()  # <-
scaler.step(optimizer)
scaler.update()
assert net.bias.grad == 16
"""
SCALED_STEP = (
    "scaler.scale(net(X).sum()).backward(); scaler.step(optimizer); scaler.update(); optimizer.zero_grad()"
)

FROZEN_TWICE = """
body = nn.Linear(4, 4).requires_grad_(False)
head = nn.Linear(4, 1)
model = nn.Sequential(body, head)
«model¦body».requires_grad_(False)  # <-
optimizer = torch.optim.SGD([{"params": [p for p in model.parameters() if p.requires_grad]}], lr=0.1)
for _ in range(4):
    optimizer.zero_grad()
    model(X.clone().requires_grad_()).square().mean().backward()
    optimizer.step()
assert head.weight.grad is not None
"""

REFERENCE = """
policy = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
anchor, history = «policy¦copy.deepcopy(policy)», []
@torch.no_grad()
def baseline(x):
    return anchor(x)  # <-
def loss():
    good, bad = policy(X) - baseline(X), policy(-X) - baseline(-X)
    value = ({}).mean()
    history.append(value.item())
    return value + 0.01 * policy(X).square().mean()
fit(policy.parameters(), loss)
assert history[-1] < history[0]
"""

ACCUMULATION = """
net, inputs = nn.Linear(4, 3), torch.randn(4, 6, 4)
labels = torch.randint(3, (4, 6)).masked_fill(torch.arange(6) >= torch.tensor([[1], [2], [5], [6]]), -100)
total = (labels >= 0).sum()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(3):
    whole = F.cross_entropy(net(inputs).flatten(0, 1), labels.flatten())
    (wanted,) = torch.autograd.grad(whole, net.weight)
    optimizer.zero_grad()
    for x, y in zip(inputs.split({size}), labels.split({size})):
        loss = {loss}  # <-
        loss.backward()
    optimizer.step()
"""
WHOLE_BATCH = "assert torch.allclose(net.weight.grad, wanted, atol=1e-6)\n"
FLAT = "F.cross_entropy(net(x).view(-1, 3), y.view(-1){})"
BY_TOKEN = "F.cross_entropy(net(x).transpose(1, 2), y, reduction='none')"


def accumulating(loss, size=2):
    return ACCUMULATION.format(loss=loss, size=size)


BOTH, RUN, CHECK = ("check", "run"), ("run",), ("check",)
# name -> the program, who finds it, the rule, and words of its message, measurement or advice
FAULTS = {
    "sign": (FUNCTION.format("x.cos() / x.numel()"), RUN, "wrong-gradient", "wrong sign, so.*about -1 times"),
    "factor": (FUNCTION.format("-x.cos()"), RUN, "wrong-gradient", "times a factor.*about 64 times"),
    "sign and factor": (FUNCTION.format("x.cos()"), RUN, "wrong-gradient", "sign and size.*about -64 times"),
    "other formula": (FUNCTION.format("x.sin()"), RUN, "wrong-gradient", "is not the slope.*differed"),
    "unused elements": (UNUSED, RUN, "singular-gradient", r"the loss does not use.*x\[valid\]"),
    "masked row left out": (
        MASKED.format("scores.softmax(1)[1:, 0].sum()"),
        RUN,
        "singular-gradient",
        "-inf in every position.*unmasked",
    ),
    "masked row in the loss": (
        MASKED.format("F.cross_entropy(scores, torch.zeros(16).long())"),
        RUN,
        "singular-gradient",
        "-inf in every position",
    ),
    "getter": (GETTER, BOTH, "non-leaf", "give the optimizer the leaf itself"),
    "copies of weights": (COPIES, BOTH, "not-in-graph", "`fast`: the model ran on its own.*functional_call"),
    "swap": (SWAP, RUN, "rebound-leaf", "only moves the name `weight`.*copy_"),
    "never scaled": (SCALER.format(""), CHECK, "scaler-order", "raises an error"),
    "scaled before": (SCALER.format(SCALED_STEP), BOTH, "scaler-order", "almost vanish"),
    "frozen twice": (
        FROZEN_TWICE,
        RUN,
        "nothing-to-train",
        r"train `model.1.weight` and .*held no parameter",
    ),
    "frozen twice, and raising": (
        FROZEN_TWICE.replace(".clone().requires_grad_()", ""),
        BOTH,
        "nothing-to-train",
        r"train `(head|model\.1)\b.*out of this freeze",
    ),
    "logistic margin": (REFERENCE.format("F.softplus(bad - good)"), RUN, "self-comparison", "deepcopy"),
    "hinge margin": (REFERENCE.format("(1 - (good - bad)).relu()"), RUN, "self-comparison", "input was 1 "),
    "mean of cross_entropy": (
        accumulating("«{} / 2¦{} / total»".format(FLAT.format(""), FLAT.format(", reduction='sum'")))
        + WHOLE_BATCH,
        RUN,
        "uneven-accumulation",
        "from 3 to 11",
    ),
    "mean of a selection": (
        accumulating(f"{BY_TOKEN}[y >= 0].«mean() / 2¦sum() / total»") + WHOLE_BATCH,
        RUN,
        "uneven-accumulation",
        "from 3 to 11",
    ),
    "sum over a number": (
        accumulating(f"0.5 * ({BY_TOKEN}.sum() / «int((y >= 0).sum())¦(total / 2)»)") + WHOLE_BATCH,
        RUN,
        "uneven-accumulation",
        "from 3 to 11",
    ),
}

ON_POLICY = """
policy = nn.Linear(4, 1)
def loss():
    with torch.no_grad():
        old = policy(X)
    new = policy(X)
    return ({}).mean()
fit(policy.parameters(), loss)
"""
LOOK_ALIKES = {
    "means that are weighted by their counts": accumulating(FLAT.format("") + " * (y >= 0).sum() / total")
    + WHOLE_BATCH,
    "a mean for each sequence": accumulating(FLAT.format("") + " / 4", size=1),
    "one batch a step": accumulating(FLAT.format(""), size=4),
    "a divisor that is no count": accumulating(f"{BY_TOKEN}.sum() / (1 + (y[0, 4] >= 0) * 3)"),
    "a ratio that is always one": ON_POLICY.format("torch.sigmoid((new - old).exp() - 1) * Y"),
    "a quotient that is always one": ON_POLICY.format("(new.exp() / old.exp() + 1).relu() * Y"),
    "a penalty at rest": ON_POLICY.format("(new - old) ** 2 + new * Y"),
    "a clipped value": ON_POLICY.format("(old + (new - old).clamp(-0.2, 0.2) - Y) ** 2"),
    "an empty optimizer beside training by hand": """
body, head = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 1)
optimizer = torch.optim.SGD([{"params": [p for p in body.parameters() if p.requires_grad]}], lr=0.1)
for _ in range(4):
    head.zero_grad()
    head(body(X)).square().mean().backward()
    optimizer.step()
    with torch.no_grad():
        for weight in head.parameters():
            weight -= 0.1 * weight.grad
""",
}


def sides(program):
    return [HEAD + re.sub(r"«(.*?)¦(.*?)»", side, program) for side in (r"\1", r"\2")]


def faults_by(witness, text, folder):
    found = findings(text) if witness == "check" else observed(text, folder)
    return [finding for finding in found if finding.severity != "info"]


def told(finding):
    return f"{finding.message} {finding.observed} {finding.advice}"


@pytest.mark.parametrize("name", FAULTS)
def test_the_finding_names_the_cause(name, tmp_path):
    program, witnesses, rule, words = FAULTS[name]
    bad, _ = sides(program)
    line = bad[: bad.index("# <-")].count("\n") + 1
    for witness in witnesses:
        [finding] = faults_by(witness, bad, tmp_path)
        assert (finding.rule, finding.span.line) == (rule, line), witness
        assert re.search(words, told(finding)), witness
        assert rule == "scaler-order" or not finding.fixes


@pytest.mark.parametrize("name", FAULTS)
def test_following_the_advice_mends_it(name, tmp_path):
    bad, good = sides(FAULTS[name][0])
    with pytest.raises((AssertionError, RuntimeError, ValueError)):
        run(bad)
    run(good)
    assert [faults_by(witness, good, tmp_path) for witness in BOTH] == [[], []]


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_left_alone(name, tmp_path):
    run(HEAD + LOOK_ALIKES[name])
    assert observed(HEAD + LOOK_ALIKES[name], tmp_path) == []


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("w = (100 * X).requires_grad_()\n(1 / (1 + w.exp()))[:, 0].sum().backward()", "with a clamp"),
        ("w = torch.zeros(4, requires_grad=True)\nw.sqrt()[1:].sum().backward()", "with a clamp"),
        ("def new(): return torch.ones(4, requires_grad=True) * 2\nfit([new()], None)", "a starting value"),
        ("def cast(w): return w.double()\nw = X.requires_grad_()\nfit([cast(w)], None)", "a starting value"),
        ("w = X.requires_grad_()\ntorch.autograd.grad(w.sum(), w[0])", "slice the gradient"),
    ],
)
def test_a_neighbouring_cause_keeps_its_own_advice(program, words, tmp_path):
    [finding] = observed(HEAD + program, tmp_path)
    assert words in finding.advice


@pytest.mark.parametrize(("other_use", "has_fix"), [("", True), ("print(logs)", False)])
def test_a_clamp_is_offered_only_if_nothing_sees_what_it_changes(other_use, has_fix, tmp_path):
    program = f"""
p = torch.tensor([0.0, 0.5], requires_grad=True)
logs = p.log()
{other_use}
logs[p > 0].sum().backward()
"""
    [finding] = observed(HEAD + program, tmp_path)
    assert bool(finding.fixes) == has_fix


def test_the_mask_of_a_row_is_shown(tmp_path):
    program = """
net, bias = nn.Linear(4, 4), torch.zeros(16, 4)
bias[0] = -math.inf
scores = net(X) + bias
F.cross_entropy(scores / 2, torch.tensor([-100] + [0] * 15)).backward()
"""
    [finding] = observed(HEAD + program, tmp_path)
    assert [related.span.line for related in finding.related] == [finding.span.line - 1]


def test_a_repair_leaves_the_conversion_of_a_sample_alone():
    program = """
net = nn.Linear(4, 2)
def act():
    out = net(X[0])
    policy = torch.distributions.Normal(torch.tensor([out[0], 2 * out[1]]), 1.0)
    action = policy.sample()
    shown = action.numpy()
    assert not torch.is_tensor(shown)
    return policy.log_prob(action).sum() * torch.tensor(shown.sum())
fit(net.parameters(), act)
assert net.weight.grad.any()
"""
    run(fixed(HEAD + program))


SLOPE = """
net = nn.Linear(4, 4).eval()
for x in X.split(4):
    x = given = x.clone().requires_grad_()
    x = {}
    torch.autograd.grad(x.square().sum(), {})
"""


@pytest.mark.parametrize(
    ("step", "inputs", "is_short"),
    [("net(x)", "x", True), ("x / 255", "x", True), ("net(x)", "given", False), ("x[:, 0]", "x", False)],
)
def test_a_derivative_that_ends_before_its_input_is_noted(step, inputs, is_short, tmp_path):
    text = HEAD + SLOPE.format(step, inputs)
    report = transcribed(*recorded(text, tmp_path), Decoder()).report("finished")
    last = text.count("\n")
    lines = [re.findall(r"line (\d+)", note) for note in notes(report, (), lambda _, line: f"line {line}")]
    assert lines == [[str(last), str(last - 1), str(last - 2)]] * is_short
    assert not report.evidence.observations
    assert findings(text) == []  # `no_grad` would make it raise
