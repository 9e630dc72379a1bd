import ast
from collections.abc import Iterator

from gradsense.facts.parameters import AliasedCopy
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_for, sources
from gradsense.rules.editing.patch import optional
from gradsense.rules.editing.syntax import (
    callee,
    calls,
    need,
    only,
    path,
    position,
    receiver,
    unindexed,
    walk,
)
from gradsense.rules.rule import Rule


def check(fact: AliasedCopy, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    models = _models(code, fact)
    if not models:
        return
    bindings = [code.binding(model) for model in models]
    if any(_is_optional(code, binding) for binding in bindings):
        return
    sharing = max(filter(None, bindings), key=position) if all(bindings) else None
    yield RULE.finding(
        code.span(sharing) if sharing else fact.site,
        f"`{code.text(models[0])}` and `{code.text(models[1])}` hold the very same parameters, "
        "so the copy moves with every step of the original",
        related=[
            (fact.site, "this updates the copy from the original, which is itself"),
            (fact.call if _is_called_from_afar(fact) else None, "this call passes them"),
        ],
        advice="give the copy parameters of its own, with `copy.deepcopy`",
    )


@optional
def _models(code: Code, fact: AliasedCopy) -> list[ast.expr]:
    """The two modules that an update pairs, as their owner calls them."""
    update = code.statement_at(fact.site)
    if loads := calls(update, "load_state_dict"):
        uses = [loads[0], loads[0].args[0]]
    else:
        pairs = code.origin(need(code.within(update, ast.For))[0].iter)
        zipped = need([call for call in walk(pairs, ast.Call) if "zip" in callee(call)])[0]
        uses = [sources(code, given)[0] for given in zipped.args]
        need(all(callee(use) in ("parameters", "named_parameters") for use in uses))
    need(len(uses) == 2)
    first, second = (receiver(use) for use in uses)
    if not _is_called_from_afar(fact):
        first, second = _passed(code, first) or first, _passed(code, second) or second
    need(code.text(first) != code.text(second))
    # In a list of unknown length, one item stands for all.
    need(not (isinstance(first, ast.Subscript) and path(unindexed(first)) == path(unindexed(second))))
    return [first, second]


def _is_called_from_afar(fact: AliasedCopy) -> bool:
    return fact.call is not None and fact.call.path != fact.site.path


@optional
def _passed(code: Code, model: ast.expr) -> ast.expr:
    """What a helper that is called once is given for this parameter."""
    return need(only(passed_for(code, model))[1])


def _is_optional(code: Code, binding: ast.stmt | None) -> bool:
    """Whether the copy depends on a test, as `deepcopy(net) if lagging else net`, which shares on purpose."""
    if binding is None:
        return False
    value = getattr(binding, "value", None)
    return bool(code.within(binding, ast.If)) or isinstance(value, ast.IfExp | ast.BoolOp)


RULE = Rule(
    name="aliased-copy",
    family="optimizer",
    severity="warning",
    summary="A momentum encoder or target network holds the same parameters as the model that it follows.",
    explanation="""
Assigning a module to a second name, or building two models from one backbone, copies nothing. The optimizer
then trains the momentum encoder or target network along with the online model, and the moving average or
`load_state_dict` that should let it lag mixes each weight with itself.

It is reported where such an update pairs a trainable parameter with itself. Sharing that an option switches
on, and sharing of frozen parts, are left alone.
""",
    bad="""
import copy

import torch

online = torch.nn.Linear(4, 4)
target = online
optimizer = torch.optim.SGD(online.parameters(), lr=0.1)
for first, second in torch.randn(3, 2, 8, 4):
    with torch.no_grad():
        wanted = target(second)
    optimizer.zero_grad()
    (online(first) - wanted).square().mean().backward()
    optimizer.step()
    with torch.no_grad():
        for slow, fast in zip(target.parameters(), online.parameters()):
            slow.lerp_(fast, 0.01)
""",
    corrections={"target = online": "target = copy.deepcopy(online)"},
    check=check,
)
