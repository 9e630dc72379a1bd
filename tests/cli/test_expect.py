"""`gradsense.expect`. A line that ends in `# cause: NAME` is where the test of that name must point."""

import copy
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import gradsense

ROOT = Path(__file__).parents[2]
LINES = Path(__file__).read_text().splitlines()
# How many backward calls run, whether there is an optimizer, and whether it steps.
RUNS = pytest.mark.parametrize(
    "run", [(1, False, False), (1, True, False), (1, True, True), (4, True, True)], ids=str
)
MIDDLES = {
    "detach": lambda h: h.detach(),  # cause: detach
    "numpy": lambda h: torch.from_numpy(h.detach().numpy()),  # cause: numpy
    "round": lambda h: h.round(),  # cause: round
    "dead": lambda h: (h - 1e3).relu(),  # cause: dead
    "saturated": lambda h: (h + 1e3).tanh(),  # cause: saturated
    "masked": lambda h: h * torch.zeros(4),  # cause: masked
    "constant": lambda h: h.unsqueeze(-1).softmax(-1).squeeze(-1),  # cause: constant
    "pole": lambda h: (h - h.detach()).sqrt(),  # cause: pole
}


class Net(nn.Module):
    def __init__(self, middle=torch.tanh):
        super().__init__()
        self.encoder, self.middle, self.head = nn.Linear(4, 4), middle, nn.Linear(4, 1)

    def forward(self, x):  # cause: unused
        features = self.encoder(x)  # cause: leak
        return self.head(self.middle(features))


class Adapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Linear(4, 2, bias=False), nn.Linear(2, 4, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return x + self.up(self.down(x))


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch, self.gate = nn.Linear(4, 4), nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return x + self.gate.tanh() * self.branch(x)


class Checkpointed(nn.Sequential):
    def forward(self, x):
        for block in self:
            x = checkpoint(block, x, use_reentrant=True)
        return x


def zeroed(layer):
    nn.init.zeros_(layer.weight)
    return layer


def only_bias(layer):
    layer.weight.requires_grad_(False)
    return layer


BY_DESIGN = {
    "plain": nn.Tanh,
    "bias before a norm": lambda: nn.BatchNorm1d(4),
    "sole bias before a norm": lambda: nn.Sequential(only_bias(nn.Linear(4, 4)), nn.BatchNorm1d(4)),
    "adapter": Adapter,
    "checkpointed adapters": lambda: Checkpointed(Adapter(), Adapter(), Adapter()),
    "gate": Gated,
    "zero scale": lambda: zeroed(nn.BatchNorm1d(4)),
    "zero layer": lambda: zeroed(nn.Linear(4, 4)),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8),
    "lazy": lambda: nn.LazyLinear(4),
    "frozen": lambda: nn.Linear(4, 4).requires_grad_(False),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def train(model, run=(1, False, False)):
    calls, has_optimizer, steps = run
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1) if has_optimizer else None
    for _ in range(calls):
        model.zero_grad()
        (model(torch.randn(8, 4)) - torch.randn(8, 1)).pow(2).mean().backward()
        if steps:
            optimizer.step()


def failure(block, **expected):
    with pytest.raises(AssertionError) as raised, gradsense.expect(**expected):  # cause: block
        block()
    return str(raised.value)


def points_at(name, text):
    line = next(number for number, code in enumerate(LINES, 1) if code.endswith(f"# cause: {name}"))
    return any(f"test_expect.py:{line}:" in place for place in re.findall(r"error\[expect\].*\n(.*)", text))


@RUNS
@pytest.mark.parametrize("name", MIDDLES)
def test_a_lost_gradient_is_named_with_its_cause(name, run):
    model = Net(MIDDLES[name])
    text = failure(lambda: train(model, run), trains=[model])
    assert text.startswith("error[expect]: `encoder.weight`, `encoder.bias`")
    assert points_at(name, text), text


@RUNS
@pytest.mark.parametrize("name", BY_DESIGN)
def test_what_is_negligible_by_design_passes(name, run):
    model = Net(BY_DESIGN[name]())
    with gradsense.expect(trains=[model]) as report:
        train(model, run)
    assert report.map["terms"]


def test_an_adapter_excuses_only_what_it_holds_back():
    model = nn.Sequential(Adapter(), Net(MIDDLES["dead"]), nn.Linear(1, 4), Adapter())
    text = failure(lambda: train(model), trains=[model])
    assert "1.encoder.weight" in text
    assert "3.down" not in text
    stuck = Adapter()
    stuck.up.requires_grad_(False)
    assert "down.weight" in failure(lambda: train(stuck), trains=stuck)


@RUNS
def test_an_unused_layer_and_a_loose_parameter(run):
    model, scale = Net(), nn.Parameter(torch.ones(1))
    model.spare = nn.Linear(4, 4)
    text = failure(lambda: train(model, run), trains=[model, scale])
    assert (
        "`spare.weight`, `spare.bias` should train, but get no gradient: nothing computed with them" in text
    )
    assert points_at("unused", text)
    assert re.search(r"`(scale|trains\[1\])` should train", text)


def test_a_gradient_from_before_the_block_does_not_count():
    model = Net()
    train(model)
    for name in ("detach", "masked"):
        model.middle = MIDDLES[name]
        assert points_at(name, failure(lambda: model(torch.randn(8, 4)).sum().backward(), trains=[model]))


@pytest.mark.parametrize("use", ["step", "zero", "clip", "read"])
def test_using_a_gradient_from_before_the_block_does_not_renew_it(use):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)

    def block():
        if use == "zero":
            optimizer.zero_grad(set_to_none=False)
        model.head(torch.randn(8, 4)).sum().backward()
        if use == "clip":
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        if use == "read":
            return [parameter.grad.norm() for parameter in model.parameters()]
        return optimizer.step()

    train(model)
    assert "`encoder.bias` should train, but get no gradient" in failure(block, trains=model)
    with gradsense.expect(frozen=model.encoder):
        block()


def test_gradients_that_are_asked_for_or_set_by_hand():
    def asked(model):
        return torch.autograd.grad(model(torch.randn(8, 4)).sum(), [*model.parameters()], allow_unused=True)

    model, cut = Net(), Net(MIDDLES["detach"])
    assert "encoder.bias` should train, but get no gradient" in failure(lambda: asked(cut), trains=cut)
    train(model)
    with gradsense.expect(trains=model):
        asked(model)
    twin = copy.deepcopy(model)
    with gradsense.expect(trains=model):
        train(twin)
        for own, other in zip(model.parameters(), twin.parameters(), strict=True):
            own.grad.copy_(other.grad)


def test_a_freeze_after_the_backward_excuses_nothing():
    model = Net(MIDDLES["masked"])
    assert points_at("masked", failure(lambda: (train(model), model.requires_grad_(False)), trains=model))


@pytest.mark.parametrize(
    "move",
    [
        lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight.detach() * 2)),
        lambda layer: layer.load_state_dict(nn.Linear(4, 4).state_dict(), assign=True),
        lambda layer: layer.weight.data.copy_(layer.weight.data.flip(0)),
        lambda layer: layer.weight.data.neg_(),
    ],
    ids=["replaced", "loaded", "permuted", "negated"],
)
def test_each_way_of_moving_is_seen(move):
    layer = nn.Linear(4, 4)
    assert "should be frozen, but changed" in failure(lambda: (train(Net()), move(layer)), frozen=layer)


def test_no_backward_fails():
    for expected in ({}, {"frozen": Net()}):
        text = failure(lambda: None, **expected)
        assert "no backward ran" in text
        assert points_at("block", text)


@RUNS
def test_frozen_and_the_more_specific_module(run):
    model = Net()
    text = failure(lambda: train(model, run), trains=[model], frozen=[model.encoder])
    assert "`encoder.weight`, `encoder.bias` should be frozen, but get a gradient from" in text
    assert points_at("leak", text)
    model = Net(MIDDLES["detach"])
    for expected in (
        {"trains": [model], "frozen": [model.encoder]},
        {"trains": model.head, "frozen": model},
        {"trains": model, "frozen": model.encoder.parameters()},
    ):
        with gradsense.expect(**expected):
            train(model, run)


def test_a_frozen_module_that_moves():
    model = Net(MIDDLES["detach"])

    def block():
        train(model)
        model.encoder.bias.data.mul_(0.999)  # cause: write

    text = failure(block, frozen=[model.encoder])
    assert text.startswith("error[expect]: `encoder.bias` should be frozen, but changed")
    assert points_at("write", text)


def test_models_that_no_variable_holds_are_told_apart():
    held = {"deep": [[[Net(), Net()]]]}
    text = failure(lambda: train(held["deep"][0][0][0]), trains=held["deep"][0][0])
    assert re.findall(r"\[(\d)\]\.", text) == ["1"] * 4


def test_an_exception_passes_through_untouched():
    error = KeyError("mine")
    with pytest.raises(KeyError) as raised, gradsense.expect(trains=[Net()]):
        raise error
    assert raised.value is error
    assert (error.args, error.__context__, vars(error)) == (("mine",), None, {})
    assert not torch._C._len_torch_function_stack()


def test_it_changes_no_result_even_when_nested():
    plain = Net(nn.Sequential(nn.Dropout(), Adapter(), nn.BatchNorm1d(4)))
    watched, state = copy.deepcopy(plain), torch.get_rng_state()
    train(plain, (4, True, True))
    after = torch.get_rng_state()
    torch.set_rng_state(state)
    with gradsense.expect(trains=watched), gradsense.expect(trains=watched.head):
        train(watched, (4, True, True))
    assert torch.equal(after, torch.get_rng_state())
    for one, other in zip(plain.parameters(), watched.parameters(), strict=True):
        assert torch.equal(one, other) and torch.equal(one.grad, other.grad)


def test_bad_arguments():
    model, tied = Net(), nn.Linear(4, 4)
    tied.weight = model.encoder.weight
    for kind, message, expected in (
        (TypeError, r"trains\[0\] is of type str", {"trains": ["encoder"]}),
        (TypeError, "frozen is of type NoneType", {"frozen": None}),
        (TypeError, r"trains\[0\] is of type tuple", {"trains": model.named_parameters()}),
        (ValueError, "has no parameters", {"trains": nn.ReLU()}),
        (ValueError, "used up", {"trains": iter([])}),
        (ValueError, "is no parameter", {"trains": model.head.weight * 2}),
        (ValueError, "the same parameter", {"trains": model, "frozen": model}),
        (ValueError, r"trains.encoder.weight and frozen.weight", {"trains": model, "frozen": tied}),
    ):
        with pytest.raises(kind, match=message):
            gradsense.expect(**expected)


def test_the_example_in_the_manual_under_pytest(tmp_path):
    manual = (ROOT / "docs/expect.md").read_text()
    example, shown = re.findall(r"^```\w*\n(.*?)^```", manual, re.M | re.S)[:2]
    (tmp_path / "test_sound.py").write_text(example)
    (tmp_path / "test_distillation.py").write_text(example.replace(".tanh()", ".tanh().detach()"))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 1 passed" in done.stdout
    assert "".join(re.findall(r"^E {7}(.*\n)", done.stdout, re.M)) == shown
    assert "expect.py" not in done.stdout
