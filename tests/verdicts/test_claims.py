"""The verdicts on traces that are built by hand."""

import pytest

from gradsense.facts import Observation
from gradsense.facts.basis import DERIVED, INVENTED_CALLER, OBSERVED, UNDECIDED_BRANCH
from gradsense.facts.graph import Cut
from gradsense.facts.parameters import Unoptimized, UnregisteredLayers
from gradsense.findings import Span
from gradsense.flow.analysis import analyse
from gradsense.probe.decoding import Decoder
from gradsense.probe.transcript import Transcript
from gradsense.source.text import Source
from gradsense.trace import SETTLED, Explanation, Optimizer, Parameter, Trace
from gradsense.trace.modules import Module, Placement
from gradsense.trace.parameters import Creation, Gradient
from gradsense.verdicts.precedence import claims_of


def line(number):
    return Span("/train.py", number, 1, number, 9)


def weight(owner):
    return Parameter(
        label=f"w{owner}", owner=owner, creation=Creation(origin="random"), gradient=Gradient(5, True)
    )


def optimizer(at, holds, follows):
    return Optimizer("opt", holds, site=line(at), steps_of_each=(5,), follows=follows)


def seen(trace):
    return [observation for claim in claims_of(trace) for observation in claim.observations]


def kinds(trace):
    return [(type(fact), fact.site.line) for fact, *_ in seen(trace)]


LEFT_OUT = Trace(
    (weight(0), weight(1)),
    (optimizer(3, (0,), (0, 1)),),
    modules=(Module(), Module()),
    backward_calls=5,
    complete=True,
)
IN_A_LIST = LEFT_OUT._replace(placements=(Placement(line(2), "list", (1,)),))


def test_a_model_that_no_optimizer_holds_is_left_out():
    fact = Unoptimized(line(3), "left-out", ("w1",), line(3))
    assert seen(LEFT_OUT) == [(fact, "w1 got gradients in 5 backward calls, and no step", OBSERVED)]


def test_its_own_optimizer_may_be_yet_to_come():
    assert seen(LEFT_OUT._replace(complete=False)) == []


def test_an_optimizer_that_cannot_be_read_may_hold_it():
    assert seen(LEFT_OUT._replace(optimizers=(LEFT_OUT.optimizers[0]._replace(may_hold_more=True),))) == []


def test_the_plain_list_wins_over_the_optimizer_and_the_witness_over_both():
    assert kinds(IN_A_LIST) == [(UnregisteredLayers, 2)]
    assert kinds(IN_A_LIST._replace(explanations=(Explanation((1,)),))) == []


def test_swapped_optimizers_win_over_the_cut_that_seems_to_starve_one():
    cut = Explanation((0,), (Observation(Cut(line(7), "detach", "parameters", ("w0",))),))
    right = LEFT_OUT._replace(
        optimizers=(optimizer(3, (0,), (0,)), optimizer(4, (1,), (1,))), explanations=(cut,)
    )
    swapped = right._replace(optimizers=(optimizer(3, (0,), (1,)), optimizer(4, (1,), (0,))))
    assert kinds(right) == [(Cut, 7)]
    assert kinds(swapped) == [(Unoptimized, 3), (Unoptimized, 4)]


@pytest.mark.parametrize(
    "of_trace, of_item, expected",
    [
        (DERIVED, DERIVED, DERIVED),
        (DERIVED, UNDECIDED_BRANCH, UNDECIDED_BRANCH),
        (INVENTED_CALLER, DERIVED, INVENTED_CALLER),
    ],
)
def test_a_claim_has_the_weakest_basis_and_no_figures_unless_observed(of_trace, of_item, expected):
    trace = LEFT_OUT._replace(basis=of_trace, optimizers=(LEFT_OUT.optimizers[0]._replace(basis=of_item),))
    assert [observation[1:] for observation in seen(trace)] == [("", expected)]


@pytest.mark.parametrize("call, expected", [("", INVENTED_CALLER), ("main()", DERIVED)])
def test_the_basis_of_a_root_reaches_the_evidence(call, expected):
    text = f"""
import torch
def main():
    a, b = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    opt = torch.optim.SGD(a.parameters())
    b(a(torch.ones(4))).sum().backward()
    opt.step()
{call}"""
    observations = analyse(Source("main.py", text), None).evidence.observations
    assert [(type(fact), basis) for fact, _, basis in observations] == [(Unoptimized, expected)]


def plain(value):
    if hasattr(value, "_asdict"):
        return {name: plain(field) for name, field in value._asdict().items()}
    return list(map(plain, value)) if isinstance(value, tuple) else value


def test_an_unknown_key_is_refused():
    assert Decoder(str).decode(Trace, plain(IN_A_LIST)) == IN_A_LIST
    with pytest.raises(TypeError, match="Gradient has no field cals"):
        Decoder().decode(Trace, {"parameters": [{"gradient": {"cals": 1}}]})


def test_a_snapshot_shows_what_is_final_at_once_and_the_rest_if_the_process_dies():
    rebuilt = Optimizer("opt", (0,), site=line(3), has_state=True, steps_of_each=(1,) * SETTLED)
    transcript = Transcript(Decoder(str))
    transcript.hear(
        "1", {"kind": "trace", "trace": plain(IN_A_LIST._replace(optimizers=(rebuilt,), complete=False))}
    )
    assert [fact.site.line for fact, *_ in transcript.evidence().observations] == [2]
    transcript.judge_unfinished()
    assert [fact.site.line for fact, *_ in transcript.evidence().observations] == [2, 3]
