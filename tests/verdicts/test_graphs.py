"""The verdicts on old graphs, with traces that are built by hand."""

import pytest

from gradsense.facts.basis import INVENTED_CALLER, UNDECIDED_BRANCH
from gradsense.findings import Span
from gradsense.trace import LONG, SETTLED, Explanation, Optimizer, Parameter, Trace
from gradsense.trace.kept import KeptGraphs
from gradsense.trace.revisits import BackwardCall, Revisit
from gradsense.trace.stores import Store
from gradsense.trace.writes import SavedTensor, Write
from gradsense.verdicts.precedence import claims_of
from gradsense.verdicts.retention import DATA_LOOP
from repairing import faults


def line(number):
    return Span("/train.py", number, 1, number, 9)


def facts(**fields):
    trace = Trace((Parameter(), Parameter()), **fields)
    return [seen.fact for claim in claims_of(trace) for seen in claim.observations]


STORE = Store(line(1))
FIRST, LATER = BackwardCall(line(3), 3, use=line(2)), BackwardCall(line(5), 5, use=line(4))
FREED = Revisit(FIRST, LATER, STORE, (0,), elsewhere=(1,), error="freed")
CARRIED = FREED._replace(is_next_iteration=True, updated_between=(0,))
SILENT = CARRIED._replace(error="", calls=SETTLED)
DERIVATIVE = FIRST._replace(accumulates=False)
INVENTED = CARRIED._replace(later=LATER._replace(basis=INVENTED_CALLER), precedes_loop=True)


@pytest.mark.parametrize(
    ("revisit", "expected"),
    [
        (FREED, [(3, "shared")]),
        (FREED._replace(updated_between=(1,)), [(2, "undetached")]),
        (FREED._replace(updated_between=(0,), updated_after=(1,)), [(4, "undetached")]),
        (FREED._replace(updated_between=(0,), updated_after=(0, 1)), [(3, "shared")]),
        (FREED._replace(updated_between=(0,), error="modified"), []),
        (CARRIED, [(1, "carried")]),
        (CARRIED._replace(precedes_loop=True), [(1, "computed-once")]),
        (CARRIED._replace(precedes_loop=True, updated_between=(), first=DERIVATIVE), [(3, "shared")]),
        (CARRIED._replace(store=STORE._replace(is_sum=True)), [(1, "running-loss")]),
        (CARRIED._replace(store=STORE._replace(how="container")), [(1, "uncleared")]),
        (CARRIED._replace(store=STORE._replace(how="write")), [(1, "persistent-write")]),
        (SILENT, []),
        (SILENT._replace(has_copies=True), [(1, "carried")]),
        (SILENT._replace(has_copies=True, calls=1), []),
        (SILENT._replace(old_nodes=(2, 4, 6)), [(1, "carried")]),
        (SILENT._replace(old_nodes=(2, 2, 2)), []),
        (INVENTED, [(1, "computed-once")]),
        (INVENTED._replace(precedes_loop=False), []),
        (INVENTED._replace(store=STORE._replace(may_be_reset=True)), []),
    ],
)
def test_how_a_graph_is_reused(revisit, expected):
    assert [(fact.site.line, fact.how) for fact in facts(revisits=(revisit,))] == expected


def test_a_tensor_that_another_optimizer_trains_is_to_be_detached_in_a_loop_too():
    revisits = (CARRIED._replace(updated_between=(1,), precedes_loop=True),)
    assert [fact.how for fact in facts(revisits=revisits)] == ["computed-once"]
    assert [fact.how for fact in facts(revisits=revisits, optimizers=(Optimizer("g", (0,)),))] == [
        "undetached"
    ]


def test_one_tensor_is_reported_once_and_not_if_its_parameters_are_explained():
    again = CARRIED._replace(later=LATER._replace(moment=9))
    assert len(facts(revisits=(CARRIED, again))) == 1
    assert facts(revisits=(CARRIED,), explanations=(Explanation((0,)),)) == []


@pytest.mark.parametrize("comment", ["plain", "was: self.scaled = self.w"])
def test_a_comment_does_not_excuse_a_value_that_a_constructor_computes(comment):
    text = f"""import torch
# {comment}
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(4, 1))
        self.scaled = self.w.exp()
    def forward(self, x):
        return x @ self.scaled
"""
    assert faults(text) == [("graph-reused", 7)]


HIDDEN = Write(line(6), "data", bumps_version=False)
ADDED, STEP = Write(line(7), "operator"), Write(line(8), "step")


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ((ADDED, STEP), [(7, False)]),
        ((HIDDEN, ADDED), [(7, False)]),
        ((ADDED._replace(basis=UNDECIDED_BRANCH), STEP), [(8, False)]),
        ((HIDDEN,), [(6, True)]),
        ((HIDDEN._replace(changes_values=False),), []),
        ((HIDDEN, HIDDEN), []),
        ((HIDDEN._replace(changes_values=True), HIDDEN), [(6, True)]),
    ],
)
def test_which_write_is_to_blame(writes, expected):
    found = facts(saved_tensors=(SavedTensor(writes, LATER),))
    assert [(fact.site.line, fact.silent) for fact in found] == expected


def test_a_step_is_blamed_once_and_not_for_a_reused_graph():
    weights = tuple(SavedTensor((STEP,), LATER, storage=storage) for storage in range(2))
    assert [fact.how for fact in facts(saved_tensors=weights)] == ["step"]
    assert [fact.how for fact in facts(saved_tensors=weights, revisits=(CARRIED,))] == ["carried"]


TOTAL = KeptGraphs(STORE._replace(is_sum=True), (0,), SETTLED, is_differentiated=True)
LIST = TOTAL._replace(store=STORE._replace(how="container"))
UNUSED = LIST._replace(is_differentiated=False)


@pytest.mark.parametrize(
    ("kept", "complete", "bounded"),
    [
        (TOTAL, True, [False]),
        (TOTAL, False, [True]),
        (TOTAL._replace(is_restarted=True), True, [True]),
        (TOTAL._replace(is_restarted=True, keeps_activations=True), True, [False]),
        (TOTAL._replace(is_restarted=True, iterations=LONG), True, [False]),
        (TOTAL._replace(outlasts_loop=True), False, [False]),
        (TOTAL._replace(iterations=2), True, []),
        (LIST, False, [True]),
        (LIST, True, [False]),
        (UNUSED, True, []),
        (UNUSED._replace(steps=SETTLED), False, [False]),
        (UNUSED._replace(model_mode="eval"), False, [False]),
        (UNUSED._replace(model_mode="eval", is_rollout=True), True, []),
        (UNUSED._replace(model_mode="training"), True, []),
        (UNUSED._replace(model_mode="training", iterations=DATA_LOOP), True, [True]),
        (UNUSED._replace(model_mode="training", iterations=LONG), True, [False]),
        (UNUSED._replace(model_mode="training", iterations=DATA_LOOP), False, []),
        (UNUSED._replace(model_mode="training", iterations=DATA_LOOP, steps_since=9), False, [True]),
    ],
)
def test_what_kept_graphs_cost(kept, complete, bounded):
    assert [fact.bounded for fact in facts(kept_graphs=(kept,), complete=complete)] == bounded


def test_graphs_that_pile_up_from_another_fault_are_not_reported():
    assert [fact.how for fact in facts(kept_graphs=(LIST,), revisits=(CARRIED,))] == ["carried"]
    starved = (Explanation((0,)),)
    assert facts(kept_graphs=(UNUSED._replace(model_mode="eval"),), explanations=starved) == []
    assert len(facts(kept_graphs=(LIST,), explanations=starved)) == 1
