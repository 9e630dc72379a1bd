"""Fixes that must not be offered, although the rule has one for similar code."""

import pytest

import casebook
from repairing import faults, findings, fixed, fixed_live, observed

MISSING_LABEL = """
import torch

model = torch.nn.Linear(4, 1)
labels = torch.randn(8, 1)
labels[0] = float("nan")
errors = (model(torch.randn(8, 4)) - labels) ** 2
errors[1:].mean().backward()
"""


def test_the_input_of_a_square_is_not_clamped(tmp_path):
    (found,) = observed(MISSING_LABEL, tmp_path)
    assert (found.rule, found.fixes) == ("singular-gradient", ())
    assert found.advice


CODEBOOK = """
import torch

encoder, book = torch.nn.Linear(4, 2), torch.nn.Embedding(3, 2)
optimizer = torch.optim.SGD([*encoder.parameters(), *book.parameters()], lr=0.1)
for x in torch.randn(3, 8, 4):
    z = encoder(x)
    code = book(torch.cdist(z, book.weight).argmin(1))
    optimizer.zero_grad()
    (z + (code - z).detach()).square().mean().backward()
    optimizer.step()
"""


def test_a_straight_through_estimator_keeps_its_detach():
    assert [(found.rule, found.fixes) for found in findings(CODEBOOK)] == [("graph-cut", ())]


def test_a_detach_is_not_blamed_for_a_term_that_another_cut_deadens(tmp_path):
    text = (casebook.ROOT / "reports" / "pointing-agent-gaussian-policy" / "bug.py").read_text()
    assert [found.span.line for found in observed(text, tmp_path)] == [36]
    assert faults(text) == [("graph-cut", 36)]


INSTALLED = """
def install(problem, keys, sizes, theta):
    at = 0
    for key, size in zip(keys, sizes):
        {}
        at += size


def residuals(theta):
    install(self.problem, keys, sizes, theta)
    values = self.evaluate(theta)
    values.requires_grad_()
    return values


slopes = torch.autograd.functional.jacobian(residuals, theta0)
"""


@pytest.mark.parametrize(
    "lines",
    [
        "set_nested(problem.net, key, torch.nn.Parameter(theta[at : at + size]))",
        "piece = torch.nn.Parameter(theta[at : at + size])\n        set_nested(problem.net, key, piece)",
    ],
)
def test_a_parameter_that_unreadable_code_installs_is_reported_and_not_unwrapped(lines):
    (found,) = findings(INSTALLED.format(lines))
    assert (found.rule, found.span.line, found.fixes) == ("graph-cut", 5, ())
    assert "`theta0`" in found.message
    assert "functional_call" in found.help


@pytest.mark.parametrize(
    "case",
    [
        "dense-retriever-gathers-passages",
        "few-shot-learner-on-stock-module",
        "param-store-with-constraints",
        "pointing-agent-gaussian-policy",
        "posterior-sampling-inpainting-guider",
        "weights-modified-for-one-pass",
    ],
)
def test_no_repair_is_made_where_the_nearest_one_is_wrong(case, tmp_path):
    text = (casebook.ROOT / "reports" / case / "bug.py").read_text()
    assert faults(fixed(text)) == faults(text)
    if "init_process_group" not in text:
        assert fixed_live(text, tmp_path) == text
