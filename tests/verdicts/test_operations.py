"""The verdicts that read the top of a graph, on traces that are built by hand."""

import pytest

from gradsense.facts.basis import INVENTED_CALLER, UNKNOWN_OBJECT
from gradsense.findings import Span
from gradsense.trace import SETTLED, Explanation, Optimizer, Parameter, Trace
from gradsense.trace.operations import GradientEvent, GraphOperation, LossGraph
from gradsense.trace.parameters import Gradient
from gradsense.trace.results import Rebinding, UnusedResult
from gradsense.verdicts.precedence import claims_of


def line(number):
    return Span("/train.py", number, 1, number, 9)


def found(**items):
    """Parameter 0 trains, 1 is an input, and 2 is stepped without a gradient."""
    parameters = (
        Parameter(label="w", gradient=Gradient(5, True, stepped=True)),
        Parameter(label="x", kind="tensor", gradient=Gradient(1, True, used=True)),
        Parameter(label="idle"),
    )
    trace = Trace(parameters, (Optimizer("opt", (0, 2), steps_of_each=(5,), follows=(0,)),), **items)
    facts = (seen.fact for claim in claims_of(trace) for seen in claim.observations)
    return [(type(fact).__name__, fact.site.line) for fact in facts]


def graph(*rows):
    """Each operation is on the line of its position. A layer is given its parameters, and not operands."""
    return tuple(
        GraphOperation(name, line(at), *(((), tuple(rest)) if name == "layer" else (tuple(rest),)))
        for at, (name, *rest) in enumerate(rows)
    )


def events(*rows):
    return tuple(GradientEvent(kind, line(at), (index,)) for kind, at, index in rows)


BOOTSTRAP = graph(("mse_loss", 1, 2), ("layer", 0), ("add", 3), ("mul", 4), ("layer", 0))


@pytest.mark.parametrize(
    ("kinds", "is_found"), [(["step"], True), (["update"], True), (["clear", "step"], False), ([], False)]
)
def test_a_target_counts_only_if_its_gradient_is_applied(kinds, is_found):
    loss = LossGraph(line(9), BOOTSTRAP, (0,), events(*((kind, 10, 0) for kind in kinds)))
    assert found(loss_graphs=(loss,)) == [("UndetachedTarget", 2)] * is_found


def test_a_caller_out_of_sight_may_apply_it():
    loss = LossGraph(line(9), BOOTSTRAP, (0,))
    assert found(loss_graphs=(loss,), basis=INVENTED_CALLER) == [("UndetachedTarget", 2)]


def test_a_target_that_may_have_no_graph_is_left_alone():
    doubtful = tuple(operation._replace(basis=UNKNOWN_OBJECT) for operation in BOOTSTRAP)
    assert found(loss_graphs=(LossGraph(line(9), doubtful, (0,), events(("step", 10, 0))),)) == []


READ, AGAIN, OWN, STEP = ("read", 10, 1), ("backward", 9, 0), ("backward", 11, 0), ("step", 12, 0)


@pytest.mark.parametrize(
    ("root", "rows", "is_found"),
    [
        ("sum", [READ, OWN, STEP], True),
        ("sum", [READ, STEP], False),
        ("sum", [OWN, STEP], False),
        ("sum", [READ, ("clear", 10, 0), OWN, STEP], False),
        ("mse_loss", [READ, OWN, STEP], False),
        ("mse_loss", [READ, AGAIN, OWN, STEP], True),
        ("mse_loss", [READ, OWN, AGAIN, OWN, STEP], False),
    ],
)
def test_a_backward_for_an_input(root, rows, is_found):
    loss = LossGraph(line(9), graph((root, 1), ("layer", 0, 1)), (0, 1), events(*rows))
    assert found(loss_graphs=(loss,)) == [("StrayBackward", 9)] * is_found


def unused(name, **fields):
    return (UnusedResult(line(7), "value", graph((name, 1), ("layer", 2)), steps=SETTLED)._replace(**fields),)


def test_the_only_route_to_a_parameter_must_be_a_loss_or_unread():
    assert found(unused_results=unused("l1_loss")) == [("ForgottenTerm", 7)]
    assert found(unused_results=unused("mean", is_unread=True)) == [("ForgottenTerm", 7)]
    assert found(unused_results=unused("mean")) == []
    assert found(unused_results=unused("l1_loss", steps=SETTLED - 1)) == []
    assert found(unused_results=unused("l1_loss"), explanations=(Explanation((2,)),)) == []


@pytest.mark.parametrize(
    ("parameter", "fields", "is_found"),
    [
        (0, {"is_loop_variable": True, "is_unread": True}, True),
        (0, {"is_loop_variable": True}, False),
        (1, {"is_loop_variable": True, "is_unread": True}, False),
        (1, {"is_loop_variable": True, "is_unread": True, "from_gradient": True}, True),
        (0, {"steps": SETTLED}, True),
        (0, {}, False),
    ],
)
def test_a_rebinding(parameter, fields, is_found):
    rebinding = Rebinding(line(5), "p", parameter, **fields)
    assert found(rebindings=(rebinding,)) == [("ReboundLeaf", 5)] * is_found
