"""What a stop costs, on traces that are built by hand."""

import pytest

from gradsense.facts import Observation
from gradsense.facts.graph import Cut, ZeroGradient
from gradsense.findings import Span
from gradsense.probe.starved import starving_stops, with_cuts
from gradsense.trace import Backward, Explanation, Optimizer, Parameter, Route, Step, Stop, Term, Trace
from gradsense.trace.parameters import Gradient
from gradsense.verdicts.precedence import claims_of
from repairing import findings, observed

BODY, HEAD = 0, 1


def line(number):
    return Span("/train.py", number, 1, number, 9)


def starving(*kinds, role="operand", steps=6):
    """Stops on lines 1, 2 and so on keep the gradient from the body, while the head learns."""
    routes = tuple(Route(number, (BODY,), role) for number in range(len(kinds)))
    return Trace(
        (Parameter(label="body"), Parameter(label="head", gradient=Gradient(steps, True))),
        (Optimizer("opt", (BODY, HEAD)),),
        tuple(Stop(line(number), how, (BODY,), moment=number) for number, how in enumerate(kinds, 1)),
        (Backward(line(9), (), calls=steps, routes=routes, reaches=(HEAD,)),),
        (Step((BODY, HEAD), (0,), steps),),
    )


def facts(trace):
    return [seen.fact for claim in claims_of(trace) for seen in claim.observations]


def cuts(trace):
    return [(fact.site.line, fact.cost, fact.sure) for fact in facts(trace) if type(fact) is Cut]


@pytest.mark.parametrize(
    "kinds, role, expected",
    [
        (("integer-cast", "detach"), "operand", [(2, "parameters", False)]),
        (("numpy", "detach"), "operand", [(1, "parameters", True)]),
        (("detach", "detach"), "operand", [(1, "parameters", False), (2, "parameters", False)]),
        (("detach", "detach"), "unknown", [(2, "parameters", False)]),
        (("detach",), "target", []),
        (("detach",), "selector", []),
    ],
)
def test_the_order_of_suspicion(kinds, role, expected):
    assert cuts(starving(*kinds, role=role)) == expected


def test_a_detach_that_leaves_an_optimizer_with_nothing_is_certain():
    trace = starving("detach")._replace(steps=(Step((BODY,), (0,), 6, is_empty=True),))
    assert cuts(trace) == [(1, "parameters", True)]


def test_two_steps_prove_nothing_unless_the_program_has_ended():
    assert cuts(starving("numpy", steps=2)) == []
    assert cuts(starving("numpy", steps=2)._replace(complete=True)) == [(1, "parameters", True)]


@pytest.mark.parametrize("how, is_final", [("numpy", True), ("detach", False)])
def test_what_may_be_a_warm_up_waits_for_the_end(how, is_final):
    assert [claim.is_final for claim in claims_of(starving(how))] == [is_final]


def test_a_penalty_does_not_hide_a_starved_parameter():
    trace = starving("numpy")
    terms = Term("task", line(7), reaches=(HEAD,)), Term("decay", line(8), reaches=(BODY,), is_penalty=True)
    trace = trace._replace(parameters=(trace.parameters[HEAD]._replace(label="body"), trace.parameters[HEAD]))
    assert cuts(trace) == []
    assert cuts(trace._replace(backwards=(trace.backwards[0]._replace(terms=terms),))) == [(1, "path", False)]


def test_a_stop_wins_over_the_zeros_that_it_causes():
    zeros = Explanation((BODY,), (Observation(ZeroGradient(line(5), "mul")),), yields_to_stops=True)
    assert [type(fact) for fact in facts(starving("discrete")._replace(explanations=(zeros,)))] == [Cut]
    assert [type(fact) for fact in facts(starving()._replace(explanations=(zeros,)))] == [ZeroGradient]


def test_the_row_of_a_starved_module_names_the_stop():
    trace = starving("discrete")
    row = {"cut": None, "parameters": [{"name": "body", "status": "moves-without-gradient", "norm": 0.0}]}
    assert starving_stops(trace, claims_of(trace)) == {"body": 0}
    marked = with_cuts(row, {"body": {"line": 1}})
    assert (marked["cut"]["line"], marked["status"]) == (1, "zero")


@pytest.mark.parametrize("loss", ["(guess - target).sum()", "(head(guess) - target).sum()"])
@pytest.mark.parametrize("witness", ["check", "run"])
def test_a_block_is_told_by_the_model_that_should_learn_and_not_by_its_teacher(witness, loss, tmp_path):
    text = f"""import torch
teacher, student, head = (torch.nn.Linear(4, 4), torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD([*student.parameters(), *head.parameters()], lr=0.1)
for batch in torch.randn(4, 8, 4):
    with torch.no_grad():
        target = teacher(batch)
        guess = student(batch)
    optimizer.zero_grad()
    {loss}.backward()
    optimizer.step()
"""
    [found] = findings(text) if witness == "check" else observed(text, tmp_path)
    assert "student" in found.message
    assert "teacher" not in found.message
    assert found.related[0].span.line == 7
