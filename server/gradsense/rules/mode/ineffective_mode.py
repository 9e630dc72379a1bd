import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.modes import IneffectiveMode
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code, first_line
from gradsense.rules.editing.passes import trains
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import calls, need, only, shaped
from gradsense.rules.rule import Rule


def check(fact: IneffectiveMode, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    if fact.how == "bare":
        message = (
            f"{context.quote(fact.site)} does nothing on its own, so what follows runs as before: "
            "it works only in `with`, or as a decorator"
        )
        fix = _enter(code, fact.site)
    else:
        message = (
            "only one of these takes effect, and the other is silently skipped: "
            "`with` needs commas between them, not `and`"
        )
        fix = _use_commas(code, fact.site)
    yield RULE.finding(fact.site, message, fixes=[fix], advice="enter each of them in a `with` statement")


@optional
def _enter(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = shaped(code.statement_at(site), ast.Expr)
    mode = statement.value
    if getattr(mode, "args", None) and code.called(mode) == "enable_grad":  # which takes no switch
        switch = shaped(only(shaped(mode, ast.Call).args), ast.Constant)
        patch.put(mode, f"{patch.spell('torch.set_grad_enabled', mode)}({code.text(switch)})")
        return patch.fix("Call `set_grad_enabled`, which takes effect at once")
    need(not getattr(mode, "args", None) or code.called(mode) != "no_grad")
    header = code.text(statement) + ("" if isinstance(mode, ast.Call) else "()")
    rest = code.after(statement)
    if rest and isinstance(rest[0], ast.FunctionDef):
        need(first_line(rest[0]) == statement.lineno + 1)  # only the `@` is missing
        patch.decorate(rest[0], header)
    else:
        if not code.qualified(statement.value).endswith(
            ".enable_grad"
        ):  # it must stop where training starts again
            rest = list(takewhile(lambda item: not trains(code, item), rest))
            need(len(rest) == len(code.after(statement)) or calls(code.after(statement)[len(rest)], "train"))
        need(not any(isinstance(item, ast.FunctionDef | ast.ClassDef) for item in rest))  # it would not hold
        patch.wrap(need(rest), f"with {header}:")
    patch.delete(statement)
    return patch.fix(f"Run what follows under `{header}`")


@optional
def _use_commas(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    joined = code.get(site, ast.BoolOp)
    shaped(code.parent(joined), ast.withitem)
    patch.put(joined, ", ".join(map(patch.text, joined.values)))
    return patch.fix("Separate them with commas")


RULE = Rule(
    name="ineffective-mode",
    family="mode",
    severity="error",
    summary="`torch.no_grad()` or its like is written, but never entered.",
    explanation="""
`torch.no_grad()` only makes an object; entering it is what changes the mode. It has no effect as a
statement of its own, or on the left of `and`: `with a and b:` enters `b` alone. Autograd stays on, so
memory grows, and targets that should be constants pass gradients back.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
batch = torch.randn(8, 4)
with torch.no_grad() and torch.autocast("cpu"):
    target = model(batch + 1)
(model(batch) - target).square().mean().backward()
""",
    corrections={"() and ": "(), "},
    check=check,
)
