import ast
from collections.abc import Iterator

from gradsense.facts.parameters import IneffectiveFlag
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import assignment, calls, need, path, shaped, writes
from gradsense.rules.editing.tensors import is_parameter
from gradsense.rules.rule import Rule


def check(fact: IneffectiveFlag, context: Context) -> Iterator[Finding]:
    why = (
        "only tensors have this flag, and a module ignores it"
        if fact.on_module
        else "the flag is spelled `requires_grad`"
    )
    yield RULE.finding(
        fact.site,
        f"assigning to {context.quote(fact.site)} does not change what is trained: {why}",
        fixes=[_set_flag(context.code(fact.site), fact, context.sites(IneffectiveFlag))],
        advice="call `requires_grad_(True)` or `requires_grad_(False)`",
    )


@optional
def _set_flag(code: Code, fact: IneffectiveFlag, reported: list[Span]) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    target, value = need(assignment(statement))
    flag = shaped(target, ast.Attribute)
    # A line that is to undo this one may be just as ineffective, and the freeze would then be for good.
    others = (
        node for node in code.near(r"\.requires_grad\s*=[^=]", ast.Attribute) if node.attr == "requires_grad"
    )
    stores = [node for node in others if isinstance(node.ctx, ast.Store) and node is not flag]
    need(all(code.span(node) in reported or _is_on_a_tensor(code, node) for node in stores))
    if fact.on_module or flag.attr == "requires_grad_":
        patch.put(statement, f"{patch.operand(flag.value)}.requires_grad_({patch.text(value)})")
        return patch.fix("Call `requires_grad_()`")
    patch.rename(flag, "requires_grad")
    return patch.fix("Spell it `requires_grad`")


def _is_on_a_tensor(code: Code, flag: ast.Attribute) -> bool:
    loops = [loop.iter for loop in code.within(flag, ast.For) if path(flag.value) in writes(loop.target)]
    is_listed = calls([*loops, *map(code.origin, loops)], "parameters", "named_parameters")
    is_made = code.qualified(code.origin(flag.value)).rpartition(".")[0] == "torch"
    return bool(is_listed) or is_made or is_parameter(code, flag.value)


RULE = Rule(
    name="ineffective-requires-grad",
    family="leaf",
    severity="error",
    summary="`requires_grad` is misspelled, or assigned on a module, where it means nothing.",
    explanation="""
Python lets you assign any attribute, so `tensor.require_grad = False` and `module.requires_grad = False`
raise nothing and change nothing. Layers that were meant to be frozen go on training. For a module, call
`module.requires_grad_(False)`, which sets the flag of each of its parameters.
""",
    bad="""
import torch
from torch import nn

body, head = nn.Linear(4, 4), nn.Linear(4, 1)
body.requires_grad = False
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
head(body(torch.randn(8, 4))).square().mean().backward()
optimizer.step()
""",
    corrections={"requires_grad = False": "requires_grad_(False)"},
    check=check,
)
