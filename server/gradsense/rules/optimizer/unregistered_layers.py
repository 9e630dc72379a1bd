import ast
from collections.abc import Iterator

from gradsense.facts.parameters import UnregisteredLayers
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code, defined_in
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    calls,
    need,
    path,
    receiver,
    shaped,
    walk,
)
from gradsense.rules.editing.tensors import is_assigned_again
from gradsense.rules.rule import Rule

# Short names of the methods and fields that a ModuleDict has itself.
_TAKEN = """
    apply clear cpu cuda double eval float forward half items keys modules pop to train training
    type update values
""".split()  # noqa: SIM905
_LISTS = (ast.List, ast.Tuple, ast.ListComp, ast.GeneratorExp)


def check(fact: UnregisteredLayers, context: Context) -> Iterator[Finding]:
    container = ("Module" if fact.holds == "modules" else "Parameter") + (
        "Dict" if fact.container == "dict" else "List"
    )
    code = context.code(fact.site)
    yield RULE.finding(
        fact.site,
        f"the {'layers' if fact.holds == 'modules' else 'parameters'} in "
        f"{named(fact.name, 'this container')} "
        f"will never train: `parameters()` does not look inside a plain {fact.container}, "
        "so the optimizer misses them",
        fixes=[_register(code, fact.site, container)],
        advice=f"keep them in an `nn.{container}`"
        + (", whose keys are strings" if fact.container == "dict" else ""),
    )


@optional
def _register(code: Code, site: Span, container: str) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    target, value = need(assignment(statement))
    need(not is_assigned_again(code, statement))
    later = [*code.following(statement), *([] if code.origin(value) is value else code.before(statement))]
    names = {path(target), path(value)} - {""}
    added = [call.args[-1] for call in calls(later, "append") if path(receiver(call)) in names and call.args]
    stores = [bound for item in walk(later, ast.Assign) if (bound := assignment(item))]
    stores = [
        (slot, item) for slot, item in stores if isinstance(slot, ast.Subscript) and path(slot.value) in names
    ]
    if container.endswith("Dict"):
        origin = code.origin(value)
        keys = [*getattr(origin, "keys", ()), *([origin.key] if isinstance(origin, ast.DictComp) else [])]
        keys += [shaped(slot, ast.Subscript).slice for slot, _ in stores]
        need(isinstance(origin, ast.Dict | ast.DictComp) or not getattr(origin, "args", True))
        need(all(_is_a_name(code, key) for key in keys))
    nested = [_wrap(patch, item, container) for item in (*added, *(item for _, item in stores))]
    nested += [_wrap(patch, item, container) for item in _items(code.origin(value))]
    outer = container.replace("Parameter", "Module") if any(nested) else container
    spelled = patch.spell(f"torch.nn.{outer}", statement)
    if code.text(value) in ("[]", "{}", "list()", "dict()"):
        patch.put(value, f"{spelled}()")
    elif isinstance(value, ast.Tuple) and not code.text(value).startswith("("):
        patch.put(value, f"{spelled}([{patch.text(value)}])")
    else:
        patch.surround(value, spelled)
    return patch.fix(f"Keep them in an `nn.{outer}`")


def _items(display: ast.expr) -> list[ast.expr]:
    single = [getattr(display, "elt", None), display.value if isinstance(display, ast.DictComp) else None]
    return [
        item for item in (*getattr(display, "elts", ()), *getattr(display, "values", ()), *single) if item
    ]


def _wrap(patch: Patch, item: ast.expr, container: str) -> bool:
    """Registers a container inside the container, and says whether `item` is one."""
    origin = patch.code.origin(item)
    need(not _is_function(patch.code, origin))
    if not isinstance(origin, (*_LISTS, ast.Dict, ast.DictComp)):
        return False
    nested = [_wrap(patch, inner, container) for inner in _items(origin)]
    kind = ("Module" if any(nested) else container[:-4]) + ("List" if isinstance(origin, _LISTS) else "Dict")
    patch.surround(item, patch.spell(f"torch.nn.{kind}", item))
    return True


def _is_function(code: Code, item: ast.expr) -> bool:
    return (
        isinstance(item, ast.Lambda)
        or bool(path(item) and code.qualified(item))
        or path(item) in defined_in(code.tree)
    )


def _is_a_name(code: Code, key: ast.expr | None) -> bool:
    """Whether a key is evidently a string that a module takes as the name of an attribute."""
    match key:
        case ast.Constant(str(text)):
            return bool(text) and "." not in text and text not in _TAKEN
        case ast.JoinedStr(parts):
            return not any("." in str(part.value) for part in parts if isinstance(part, ast.Constant))
        case ast.Call(ast.Name("str")):
            return True
        case ast.Name(name):
            loops: list[ast.For | ast.comprehension] = list(
                walk(code.scope(key), (ast.For, ast.comprehension))
            )
            given = [loop.iter for loop in loops if path(loop.target) == name]
            lists = [source for items in given for source in sources(code, items)]
            names = [item for source in lists for item in getattr(source, "elts", [None])]
            return bool(names) and all(_is_a_name(code, item) for item in names)
    return False


RULE = Rule(
    name="unregistered-layers",
    family="optimizer",
    severity="error",
    summary="Layers or parameters are kept in a plain list, tuple or dict, "
    "where `parameters()` does not look.",
    explanation="""
A module finds its parameters by looking at its own attributes, and it does not open Python containers. The
layers inside still run, so nothing raises, but they are never trained, saved or moved to a device. Use
`nn.ModuleList`, `nn.ModuleDict`, `nn.ParameterList` or `nn.ParameterDict`.
""",
    bad="""
import torch
from torch import nn


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(4, 4) for _ in range(2)]
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).tanh()
        return self.head(x)


model = Stack()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(8, 4)).square().mean().backward()
optimizer.step()
""",
    corrections={"[nn.Linear(4, 4) for _ in range(2)]": "nn.ModuleList(nn.Linear(4, 4) for _ in range(2))"},
    check=check,
)
