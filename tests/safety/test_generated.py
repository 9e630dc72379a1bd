"""Generated training programs behave the same after plain `--fix`.

Statements are drawn at random, so a write may fall anywhere in a pass, and a graph may travel any way.
"""

import random
import textwrap

from safety.comparing import IMPORTS, behaviour, fixed_harmlessly, old_forms

PROGRAMS = 250
MODELS = [
    "nn.Linear(3, 3)",
    "nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))",
    "nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.ReLU(True))",
    "nn.GRUCell(3, 3)",
    "nn.TransformerEncoderLayer(3, 1, 4)",
    "Own()",
]
OPENING = """\
class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(3, 3))
        self.weight.data.uniform_(-1, 1)
        self.register_buffer("shift", torch.ones(3))
    def forward(self, x):
        return x @ self.weight * self.shift
class Holder:
    pass
model, w, x = {model}, torch.rand(3, requires_grad=True), torch.rand(4, 3)
twin, holder, queue, table = copy.deepcopy(model), Holder(), collections.deque(), {{}}
optimizer = torch.optim.SGD([w, *model.parameters()], 0.01)
out = model(x).detach()
"""
LOSSES = [
    "out.pow(2).mean()",
    "torch.distributions.Normal(out, w.abs() + 1).log_prob(x).mean()",
    "torch.linalg.vector_norm(out - twin(x))",
    "F.mse_loss(out, x.data)",
    "(out * w.data).mean()",
    "(out * Variable(w) + w).mean()",
    "torch.special.expit(out).lerp(x, w).mean()",
]
ROUTES = [  # how the loss is put away, and how it is fetched
    ("loss = {}", "loss"),
    ("holder.loss = {}", "holder.loss"),
    ("queue.append({})", "queue.popleft()"),
    ("table['loss'] = {}", "table.pop('loss')"),
    ("fetch = (lambda kept: lambda: kept)({})", "fetch()"),
    ("losses = [{} for _ in range(1)]", "sum(losses)"),
    ("total = torch.zeros(()); total += {}", "total"),
]
TENSORS = [
    "for t in model.parameters():",
    "for t in twin.parameters():",
    "for t in model.state_dict().values():",
    "for t in model.buffers():",
    "for name, t in model.named_parameters():",
    "for t in [w]:",
    "for t in [x]:",
    "for t in [w.detach()]:",
    "for t in (out,):",
    "for t in w:",
]
WRITES = [
    "t.data.clamp_(-1, 1)",
    "t.data.mul_(1).add_(1)",
    "t.data += 1",
    "t.data[...] = 1",
    "t.data.copy_(t.data * 0.5)",
    "t.data.fill_(1)",
    "nn.init.constant_(t.data, 1)",
    "alias = t.data; alias.zero_()",
    "torch.mul(t.data, 1, out=t.data)",
]
READS = [
    "print(t.data.sum().item(), t.data.shape)",
    "print(t.data.cpu().numpy())",
    "print(t.data, t)",
    "print(f'{t.data.sum()=}')",
    "print(torch.max(t.data.view(-1), 0))",
    "print(t.data.float().sum().view(1).data[0])",
    "print(Variable(t), Variable(t * 2).requires_grad)",
    "v = Variable(t.float(), requires_grad=True); print(t.requires_grad)",
    "v = Variable(t); v.unsqueeze_(0); print(t.shape)",
]
WRAPPERS = [
    "{}",
    "{}",
    "{}",
    "if step == 1:\n    {}",
    "with torch.no_grad():\n    {}",
    "def helper():\n    {}\nhelper()",
    "def helper(_):\n    {}\nlist(map(helper, [0]))",
]


def nested(wrapper, body):
    return wrapper.format(textwrap.indent(body, "    ").lstrip() if wrapper != "{}" else body)


def generated(rng):
    put, fetch = rng.choice(ROUTES)
    steps = ["out = model(x)", put.format(rng.choice(LOSSES)), f"{fetch}.backward()", "optimizer.step()"]
    for _ in range(rng.randint(1, 3)):
        use = f"{rng.choice(TENSORS)}\n    {rng.choice(rng.choice([WRITES, WRITES, READS]))}"
        steps.insert(
            rng.choice([0, len(steps), rng.randint(0, len(steps))]), nested(rng.choice(WRAPPERS), use)
        )
    loop = nested("for step in range(3):\n    {}", "\n".join(steps))
    return IMPORTS + OPENING.format(model=rng.choice(MODELS)) + loop + "\n"


def works(text):
    try:
        behaviour(text)
    except RuntimeError:
        return False
    return True


def test_fixed_programs_behave_the_same():
    rng = random.Random(0)
    programs = list(filter(works, (generated(rng) for _ in range(PROGRAMS))))
    assert len(programs) > PROGRAMS * 0.8
    before = sum(old_forms(text) - 1 for text in programs)  # without the initialiser that they all have
    after = sum(old_forms(fixed_harmlessly(text).partition("class Holder")[2]) for text in programs)
    assert after < before * 0.7
