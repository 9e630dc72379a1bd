"""Holds what flow says of a sample of operations to real torch. `make operations` measures them all."""

import itertools
import re

import matplotlib
import numpy
import pytest
import torch
from torch import nn

from flow.sampling import facts_of
from gradsense.flow.library import operations as table
from gradsense.flow.library.exits import CONVERTING, NO_ARRAY

SET_UP = """\
import torch, torch.nn.functional as F
from torch import nn
v, w = nn.Parameter(torch.rand(4, 4) + torch.eye(4)), nn.Parameter(torch.rand(4, 4))
a, b, fixed = v.clone(), w.clone(), torch.rand(4, 4)
mask, index = fixed > 0.5, torch.tensor([0, 1, 2, 3])
"""
# Of these, flow knows all that would raise.
KNOWN = """
a + b; a * b; a * fixed; a * 2; a / b; a / fixed; a @ b; a ** 2; a ** b; a % b; -a; a[index]; a.multiply(b)
a.sum(1); a.mean(); a.std(); a.var(); a.prod(); a.cumsum(0); a.logsumexp(1); a.amax(1); a.nansum()
a.max(); a.median(); a.max(1)[0]; a.max(axis=1).values; a.sort()[0]; a.topk(2).values; torch.max(a, b)
torch.max(a, other=b); a.relu(); a.exp(); a.log(); a.atanh(); a.clamp(min=0); a.clamp(max=b); a.nan_to_num()
a.logit(0.1); torch.special.expit(a); a.softmax(1); F.gelu(a); F.gumbel_softmax(a); F.prelu(a, b[0])
a.clone().mul_(b); a.clone().div_(b); a.clone().exp_(); a.clone().clamp_(0); a.clone().addcmul_(b, fixed)
F.leaky_relu(a.clone(), 0.2, True); F.silu(a.clone(), inplace=True); nn.ELU(1.0, True)(a.clone())
torch.where(mask, a, b); a.where(mask, b); torch.where(condition=mask, input=a, other=b)
a.masked_fill(mask, 0); a.masked_select(mask); a.index_select(0, index); a.gather(0, index[None])
a.index_add(0, index, b); a.index_add(0, index, fixed); F.embedding(index, a); torch.cat([a, b])
torch.addmm(fixed, a, b); torch.addmm(a, fixed, fixed); torch.baddbmm(fixed, a[None], b[None])
torch.addcmul(fixed, a, b); torch.tensordot(a, b, 1); torch.lerp(a, b, 0.5); torch.lerp(a, fixed, b)
F.linear(a, b); F.linear(fixed, weight=b); F.linear(fixed, fixed, a[0]); nn.Linear(4, 4)(a)
F.conv1d(a, b[..., None]); nn.Conv1d(4, 4, 3, padding="same")(a); nn.Conv1d(4, 4, 2, padding="same")(a)
nn.Conv1d(4, 4, 3, padding=1, padding_mode="circular")(a)
F.conv1d(a, torch.ones(4, 4, 2) * 1, padding="same") * b
F.layer_norm(a, (4,), b[0]); F.rms_norm(a, (4,)); nn.BatchNorm1d(4)(a); F.max_pool1d(a, 2)
nn.AdaptiveAvgPool2d(1)(a[None]); F.pad(a, (1, 1)); F.pad(a, (1, 1), "reflect"); nn.ReplicationPad1d(1)(a)
F.grid_sample(a[None, None], b.view(1, 2, 4, 2), align_corners=False); F.unfold(a[None], 2); a.unfold(0, 2, 1)
F.dropout(a, 0.0); F.dropout(a, training=False); torch.einsum("ij->ji", a); torch.einsum("ij,jk->ik", a, b)
torch.einsum("ij,kl->ik", a, b); a.norm(); torch.norm(a, "nuc"); torch.linalg.vector_norm(a)
torch.linalg.inv(a); torch.linalg.solve(a, b); F.mse_loss(a, fixed); F.cross_entropy(a, target=index)
a.t(); a.reshape(-1); a.broadcast_to((4, 4)); a.roll(1)
"""
# These save more than flow can tell from the text.
PARTLY_KNOWN = """
F.dropout(a, 0.5); F.adaptive_avg_pool2d(a[None], 2); torch.cdist(a, b); a.take_along_dim(index); a.kron(b)
F.scaled_dot_product_attention(a, b, b); torch.einsum("...j,...j->...", a, b)
F.smooth_l1_loss(a, b, beta=0.5); torch.var_mean(a)[0]; torch.fft.rfft(a).real
torch.embedding(a, index); F.l1_loss(a, b)
"""
CUTS = """
a // 2; a.floor_divide(2); torch.div(a, 2, rounding_mode="floor"); a.sgn(); a.fix(); a.heaviside(fixed)
a.greater(0.5); a.signbit(); torch.isin(a, fixed); a.argwhere(); a.unique(); a.histc(); a.clone().round_()
a.type("torch.LongTensor"); a.to(index); a.to(torch.arange(4)); a.view(torch.int32); a.long(); a.bernoulli()
a.clone().floor_divide_(2)
"""
NO_CUTS = """
torch.div(a, 2, rounding_mode=None); a.type("torch.DoubleTensor"); a.to(fixed); a.frac(); a.fmod(0.3)
torch.complex(a, b).sgn().real; torch.fft.rfft(a).angle(); torch.special.erfcx(a); a.to(torch.arange(4.0))
"""
pytestmark = pytest.mark.filterwarnings("ignore")


def listed(text):
    return [entry.strip() for line in text.strip().split("\n") for entry in line.split(";")]


def raises(program):
    try:
        exec(program, {})
    except RuntimeError as error:
        assert "inplace operation" in str(error) or "second time" in str(error)
        return True
    return False


def is_reported(program, *kinds):
    return any(type(fact).__name__ in kinds for fact in facts_of(program))


def outcomes(expression, around=""):
    """The hazards that make torch raise, and those that flow reports."""
    forward = f"{SET_UP}{around}result = {expression}\nloss = result.sum()\n"
    programs = {
        name: f"{forward}with torch.no_grad():\n    {name}.copy_({name}.clone())\nloss.backward()\n"
        for name in ("a", "b", "fixed", "mask", "index", "result")
    }
    programs["twice"] = f"{forward}loss.backward()\nloss.backward()\n"
    return (
        {name for name, program in programs.items() if raises(program)},
        {
            name
            for name, program in programs.items()
            if is_reported(program, "SavedOverwritten", "GraphReused")
        },
    )


@pytest.mark.parametrize("expression", listed(KNOWN))
def test_a_write_or_a_second_backward_is_reported_exactly_if_it_raises(expression):
    real, reported = outcomes(expression)
    assert reported == real


@pytest.mark.parametrize("expression", listed(PARTLY_KNOWN))
def test_nothing_is_reported_that_would_not_raise(expression):
    real, reported = outcomes(expression)
    assert reported <= real


@pytest.mark.parametrize("expression", ["F.linear(a, b)", "a @ b", "nn.Linear(4, 4)(a)", "a * b", "a.relu()"])
def test_under_autocast_a_cast_copy_is_saved(expression):
    real, reported = outcomes(expression, around='with torch.autocast("cpu"):\n    ')
    assert reported == real


@pytest.mark.parametrize("right", ["bjd", "bdj", "jbd", "dj", "bd"])
def test_einsum_saves_an_operand_that_it_need_not_lay_out_anew(right):
    for left in map("".join, itertools.permutations("bhid")):
        shapes = (
            f"torch.rand({[2] * 4}, requires_grad=True), torch.rand({[2] * len(right)}, requires_grad=True)"
        )
        output = "bhij" if "j" in right else "bhi"
        program = (
            f"import torch\nv, w = {shapes}\na, b = v * 1, w * 1\n"
            f"loss = torch.einsum('{left},{right}->{output}', a, b).sum()\na += 1\nloss.backward()\n"
        )
        assert is_reported(program, "SavedOverwritten") == raises(program), left


def test_the_indices_of_a_selection_are_saved():
    program = f"{SET_UP}values, places = a.topk(2)\nplaces += 1\nvalues.sum().backward()\n"
    assert raises(program) and is_reported(program, "SavedOverwritten")


@pytest.mark.parametrize("expression", listed(CUTS) + listed(NO_CUTS))
def test_a_cut_is_reported_exactly_if_no_gradient_passes(expression):
    step = f"({expression}).float().sum().backward()\nsolver.step()\n"
    program = f"{SET_UP}solver = torch.optim.SGD([v], 0.1)\n{step}"
    variables = {}
    try:
        exec(program, variables)
        passes = bool(variables["v"].grad.any())
    except RuntimeError:
        passes = False
    assert passes == (expression in listed(NO_CUTS)) != is_reported(program, "Cut")


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
def test_a_recurrent_cell_saves_its_input_and_state(name):
    state = "(b, torch.zeros(4, 4))" if name == "LSTMCell" else "b"
    real, reported = outcomes(f"nn.{name}(4, 4)(a, {state})[0]")
    assert {"a", "b"} <= reported <= real


@pytest.mark.parametrize("name", ["chunk", "split", "unbind"])
def test_one_of_several_views_may_not_be_written_to(name):
    program = f"{SET_UP}a.{name}(1)[0].add_(1)\n"
    with pytest.raises(RuntimeError, match="multiple views"):
        exec(program, {})
    assert is_reported(program, "ForbiddenWrite")


@pytest.mark.parametrize("name", [name for name, row in table.OPERATIONS.items() if row.effect == "describe"])
def test_a_description_is_no_tensor(name):
    others = [torch.ones(2)] * (name in ("equal", "allclose"))
    assert not isinstance(getattr(torch.ones(2), name)(*others), torch.Tensor)


def build(name):
    for arguments in ((), (2,), (2, 2), (2, 2, 2), (0, (1, 2))):
        try:
            return getattr(nn, name)(*arguments)
        except (TypeError, ValueError):
            continue
    raise AssertionError(name)


@pytest.mark.parametrize("name", table.LAYERS)
def test_a_layer_has_parameters_if_it_is_said_to(name):
    layer = table.LAYERS[name]
    assert bool(list(build(name).parameters())) == layer.trainable
    assert layer.operation in (*table.OPERATIONS, "layer", "identity")


@pytest.mark.parametrize("name", sorted(table.REPARAMETERISABLE))
def test_a_distribution_can_be_sampled_with_a_gradient(name):
    assert getattr(torch.distributions, name).has_rsample


OPERANDS = {"scatter": "a, b", "percentile": "a, 50", "quantile": "a, 0.5"}


@pytest.mark.parametrize("name", sorted(CONVERTING))
def test_numpy_and_pyplot_refuse_a_tensor_that_requires_grad(name):
    package = "np" if hasattr(numpy, name) else "plt"
    arguments = "[a, b]" if name.endswith(("stack", "concatenate")) else OPERANDS.get(name, "a")
    program = f"{SET_UP}import numpy as np, matplotlib.pyplot as plt\n{package}.{name}({arguments})\n"
    matplotlib.use("agg")
    with pytest.raises(RuntimeError, match=re.escape(NO_ARRAY)):
        exec(program, {})
    assert is_reported(program, "AutogradError")
