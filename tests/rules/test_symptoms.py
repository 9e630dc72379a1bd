"""One fault hides only its own symptoms, and no other fault in the same file."""

import pytest

from repairing import findings

IMPORTS = "import torch\nfrom torch import nn\n"
EVALUATION = """
def {name}(batches):
    model = nn.Linear(4, 1)
    model.eval()
    {first}
    kept = []
    for x in batches:
        {use}
    return kept
{name}(torch.randn(100, 8, 4))
"""
TRAINING = """
def {name}(batches):
    model, other = nn.Linear(4, 1), nn.Linear(4, 1)
    optimizer = torch.optim.SGD({held}.parameters(), lr=0.1)
    for x in batches:
        {clear}
        model(x).sum().backward()
        optimizer.step()
"""
KEEPS = EVALUATION.format(name="keep", first="pass", use="kept.append(model(x))")
PAIRS = {
    "outputs that are kept, and a bare no_grad elsewhere": (
        KEEPS,
        EVALUATION.format(name="bare", first="torch.no_grad()", use="kept.append(model(x))"),
    ),
    "outputs that are kept, and another evaluation": (
        KEEPS,
        EVALUATION.format(name="show", first="pass", use="print(model(x).sum().item())"),
    ),
    "the wrong model, and another loop that never clears": (
        TRAINING.format(name="wrong", held="other", clear="optimizer.zero_grad()"),
        TRAINING.format(name="piling", held="model", clear="pass"),
    ),
}


def rules(text):
    return [found.rule for found in findings(IMPORTS + text)]


@pytest.mark.parametrize("title", PAIRS)
def test_two_faults_get_the_findings_of_each(title):
    first, second = PAIRS[title]
    assert len(rules(first)) == len(rules(second)) == 1
    assert rules(first + second) == rules(first) + rules(second)
