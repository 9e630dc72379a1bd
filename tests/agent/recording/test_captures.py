"""What needs Dynamo works as in a plain run, though compilation is switched off."""

import textwrap

import pytest

# As in a probe, and under watch().
EAGER = """
from agent.compilation import EagerExecution
if torch._C._len_torch_function_stack(): EagerExecution().start()
net = nn.Linear(4, 4)
"""
PROGRAMS = {
    "cond, with parameters that only its branches use": """
        loss = torch.compile(lambda: torch.cond(X.sum() > 0, lambda x: net(x), lambda x: -net(x), (X,)).sum())
        fit(net.parameters(), loss.__wrapped__ if PLAIN else loss, steps=3)
    """,
    "scan, map and while_loop": """
        from torch._higher_order_ops import map, scan, while_loop
        start = torch.tensor(0)
        def loss():
            states = scan(lambda state, x: (net(state) + x, state.clone()), X[0], X[:3])[1]
            with torch.device("cpu"):
                rows = map(lambda row: row.sin(), states)
            return while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x.cos()), (start, rows))[1].sum()
        fit(net.parameters(), loss, steps=1)
    """,
    "flex_attention": """
        from torch.nn.attention.flex_attention import flex_attention
        with torch.no_grad():
            net.weight += flex_attention(*[X[None, None]] * 3, lambda score, b, h, i, j: score + i).sum()
    """,
    "export": """
        for graph in (torch.export.export(net, (X,), strict=True).module(), torch._dynamo.export(net)(X)[0]):
            fit(graph.parameters(), lambda: graph(X).sum(), steps=1)
    """,
    "a stance of the program's own": """
        torch.compiler.set_stance("default")
        compiled = torch.compile(net, backend="eager", fullgraph=True)
        fit(net.parameters(), lambda: compiled(X).sum())
    """,
}
needs_new_torch = pytest.mark.skipif("'RECORDING_PYTHON' in os.environ", reason="needs a recent torch")


@needs_new_torch
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_those_of_a_plain_run(record, name):
    program = EAGER + textwrap.dedent(PROGRAMS[name]) + "RESULT = net.weight.tolist()\n"
    plain, observed = record("PLAIN = True" + program, observed=False), record("PLAIN = False" + program)
    assert (plain.error, observed.error) == ("", "")
    assert observed.result == plain.result
    assert (observed.facts, observed.notes) == ([], [])


@needs_new_torch
def test_a_cut_is_followed_through_a_cond(record):
    program = """
        head = nn.Linear(4, 1)
        def loss():
            hidden = net(X)
            print(hidden.detach().mean())
            hidden = hidden.detach()  # <- Cut
            return torch.cond(X.sum() > 0, lambda h: head(h), lambda h: -head(h), (hidden,)).sum()
        fit([*net.parameters(), *head.parameters()], loss, steps=3)
    """
    record(EAGER + textwrap.dedent(program)).check()
