"""The static map, cell by cell against the gradients of a real run."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from gradsense.flow.library.layer_parts import PARAMETERS, STACKS
from gradsense.flow.mapping.routes import DIFFERENTIABLE
from map_oracle import compared, outcome, static_traces

PROGRAMS = Path(__file__).with_name("programs")
CELLS = {"experts": 36, "gan": 12, "lightning_vae": 6, "quantised": 48, "sac": 32, "transformer": 328}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CELLS)
def test_every_cell_is_known_and_right(name):
    cells = compared(PROGRAMS / f"{name}.py", most_backwards=3)
    assert {cell: seen for cell, seen in cells.items() if outcome(*seen) != "right"} == {}
    assert len(cells) == CELLS[name]


LAYERS = {
    **{name: f"nn.{name}(4, 4)" for name in PARAMETERS},
    **{name: f"nn.{name}(4)" for name in ("RMSNorm", "PReLU", "LayerNorm")},
    **{name: f"nn.{name}(nn.{name}Layer(4, 4), 2, nn.LayerNorm(4))" for name in STACKS},
    "Linear": "nn.Linear(4, 4, False)",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_parameters_have_the_names_that_torch_gives_them(layer, tmp_path):
    path = tmp_path / "train.py"
    path.write_text(
        f"from torch import nn\nlayer = {layer}\nsum(p.sum() for p in layer.parameters()).backward()"
    )
    names = {f"{p.module}.{p.name}".lstrip(".") for p in static_traces(path)[0].parameters}
    assert names == set(dict(eval(layer, {"nn": nn}).named_parameters()))


CALLS = {
    "logcumsumexp": lambda x: x.logcumsumexp(0),
    "logit": lambda x: (x / 4).logit(),
    "atanh": lambda x: (x / 4).atanh(),
    "swapaxes": lambda x: x.swapaxes(0, 1),
    "repeat_interleave": lambda x: x.repeat_interleave(2),
    "masked_select": lambda x: x.masked_select(x > 0),
    "take_along_dim": lambda x: x.take_along_dim(x.argmax()),
    "unfold": lambda x: x.unfold(0, 2, 1),
    "grid_sample": lambda x: F.grid_sample(x[None, None], torch.zeros(1, 1, 1, 2)),
    "rms_norm": lambda x: F.rms_norm(x, [3]),
    "margin_ranking_loss": lambda x: F.margin_ranking_loss(x, 2 * x, torch.ones(3, 3)),
    "triplet_margin_loss": lambda x: F.triplet_margin_loss(x, 2 * x, x),
    "pad_sequence": lambda x: nn.utils.rnn.pad_sequence([x]),
    **{name: lambda x, name=name: getattr(F, name)(x[None], 2) for name in DIFFERENTIABLE if "pool" in name},
}


def applied(name, x):
    function = next(
        getattr(space, name) for space in (torch.fft, torch.linalg, F, torch) if hasattr(space, name)
    )
    for count in (1, 2):
        try:
            return function(*[x] * count)
        except TypeError:
            continue
    return function(x, x, x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(DIFFERENTIABLE))
def test_an_operation_that_is_said_to_pass_a_gradient_does(name):
    x = (torch.eye(3) + 1.5).requires_grad_()
    result = CALLS[name](x) if name in CALLS else applied(name, x)
    (gradient,) = torch.autograd.grad(result.abs().pow(2).sum(), x)
    assert gradient.abs().sum() > 0 or name in ("cross", "dropout2d")  # x with itself; chance
