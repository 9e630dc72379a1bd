"""The static map, cell by cell against the gradients of a real run."""

from pathlib import Path

import pytest
from torch import nn

from gradsense.flow.library.layer_parts import PARAMETERS, STACKS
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
