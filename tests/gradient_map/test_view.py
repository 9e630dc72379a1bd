"""The map of a trace that is written out here as the agent sends it, and its two forms."""

import json
import os

import pytest

from gradsense.cli.map.json import as_json
from gradsense.display.map_text import render
from gradsense.gradient_map.folding import folded
from gradsense.gradient_map.view import map_of, row_names
from gradsense.probe.decoding import Decoder
from gradsense.trace import Parameter, Trace


def at(line):
    return {"path": "train.py", "line": line, "column": 1, "end_line": line, "end_column": 2}


def mapped(parameters, terms, stepped=None, stops=()):
    data = {
        "parameters": [dict(zip(Parameter._fields, parameter, strict=False)) for parameter in parameters],
        "optimizers": [{"name": "solver", "parameters": stepped or list(range(len(parameters)))}],
        "stops": stops,
        "backwards": [{"site": at(41), "terms": terms, "optimizers": [0]}],
    }
    return map_of(Decoder(os.path.abspath).decode(Trace, json.loads(json.dumps(data))))


def reaches(parameter, norm=None, **more):
    return {"parameter": parameter, "state": "reaches", "norm": norm, **more}


@pytest.fixture
def world():
    parameters = [
        ("world", "encoder", "weight"),
        ("world", "reward", "weight"),
        ("world", "reward", "bias"),
        ("world", "probe", "weight", "never-called"),
    ]
    history = [{"step": 0, "norm": 3.0}], [{"step": 0, "norm": 4.0}]
    payoff = [
        {"parameter": 0, "state": "stopped", "stops": [0]},
        reaches(1, 0.5, history=history[0]),
        reaches(2, 1.2, history=history[1]),
    ]
    terms = [
        {"name": "image", "site": at(15), "arrivals": [reaches(0, 0.41)]},
        {"name": "payoff", "site": at(17), "arrivals": payoff},
        {"name": "sparsity", "site": at(18), "weight": 0.1, "constant": True},
    ]
    return mapped(parameters, terms, stepped=[1, 2], stops=[{"site": at(17), "how": "detach"}])


def test_json(world):
    document = as_json([world], None)
    image, payoff, sparsity = document["terms"]
    assert (payoff["name"], payoff["path"], payoff["line"]) == ("payoff", "train.py", 17)
    assert (payoff["backward"]["path"], payoff["backward"]["line"]) == ("train.py", 41)
    assert {name: (m["state"], m["norm"], m["stops"]) for name, m in payoff["modules"].items()} == {
        "reward": ("reaches", pytest.approx(1.3), []),
        "encoder": ("stopped", None, [{"path": "train.py", "line": 17}]),
    }
    assert payoff["modules"]["reward"]["history"] == [{"step": 0, "norm": 5.0}]
    assert list(image["modules"]) == ["encoder"]
    assert (sparsity["weight"], sparsity["constant"], sparsity["modules"]) == (0.1, True, {})
    assert document["unused"] == [{"module": "probe", "reason": "never-called"}]


def test_text(world):
    assert render(world).splitlines() == [
        "train.py:41: backward, stepped by solver",
        "",
        "  module                 image  payoff       sparsity",
        "                                             x 0.1",
        "                                             (constant)",
        "  encoder (not stepped)  0.41   stopped [1]  .",
        "  reward                 .      1.3          .",
        "",
        "  [1] a route is stopped at train.py:17, by detach",
        "",
        "No loss is seen to depend on:",
        "",
        "  probe  never called",
    ]


@pytest.mark.parametrize(
    ("parameters", "rows"),
    [
        ([("net", "", "weight"), ("net", "", "bias")], ["net", "net"]),
        ([("G", "0", ""), ("D", "0", ""), ("", "", "log_alpha")], ["G.0", "D.0", "log_alpha"]),
        ([("m", "", "position"), ("m", "a", "gain"), ("m", "a.b", "gain")], ["position", "a.gain", "a.b"]),
        ([("m", "", "scale"), ("", "", "scale")], ["m.scale", "scale"]),
    ],
)
def test_rows(parameters, rows):
    assert row_names([Parameter(*parameter) for parameter in parameters]) == rows


def test_blocks_fold_unless_they_differ():
    looks = {f"blocks.{b}.experts.{e}": (b, e) == (7, 2) for b in range(32) for e in range(4)}
    assert list(folded(looks)) == [
        "blocks.{0-6,8-31}.experts.{0-3}",
        "blocks.7.experts.{0,1,3}",
        "blocks.7.experts.2",
    ]


def test_a_norm_far_from_its_siblings_keeps_its_row():
    norms = [1e-9, float("nan"), *(0.1 * n for n in range(1, 31))]
    term = {"name": "loss", "site": at(9), "arrivals": [reaches(*pair) for pair in enumerate(norms)]}
    text = render(mapped([("gpt", f"h.{n}.mlp", "weight") for n in range(32)], [term]))
    rows = [line.split() for line in text.splitlines()[3:]]
    assert rows == [["h.0.mlp", "1e-9"], ["h.1.mlp", "nan"], ["h.{2-31}.mlp", "0.1..3"]]


def test_negligible_rows_fold_whatever_their_norms():
    arrivals = [reaches(n, 10.0 ** (-30 + 3 * n), state="negligible") for n in range(6)]
    term = {"name": "loss", "site": at(9), "arrivals": arrivals}
    text = render(mapped([("net", f"h.{n}", "weight") for n in range(6)], [term]))
    assert text.splitlines()[3:] == ["  h.{0-5}  negligible"]


def test_a_long_heading_is_not_broken_within_a_name():
    term = {"name": "self.cv_squared(importance)", "site": at(9), "arrivals": [reaches(0)]}
    lines = render(mapped([("net", "gate", "weight")], [term])).splitlines()
    assert [line.split()[-1] for line in lines[2:4]] == ["self.cv_squared(", "importance)"]


def test_many_terms_fit_the_terminal_and_names_stay_text():
    terms = [{"name": f"term_{n}_\x1b[2J", "site": at(n + 1), "arrivals": [reaches(0)]} for n in range(12)]
    text = render(mapped([("net", "::warning\nhead", "weight")], terms))
    assert max(map(len, text.splitlines())) <= 80
    assert all(f"term_{n}_\\x1b[2J" in text for n in range(12))
    assert not any(line.lstrip().startswith(("::", "head")) for line in text.splitlines())
