"""A `backward` method on an nn.Module, which autograd never calls."""

import re
from typing import Literal

from gradsense.facts.functions import BackwardOnModule
from gradsense.flow.choices import settle
from gradsense.flow.graph import ancestors
from gradsense.flow.harness import new_instance, place_of
from gradsense.flow.library import leaves, modules
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Class, Data, Function

Effect = Literal["keeps", "changes", "steps"]

IDENTITIES = ("leaf", "clone", "view_as", "contiguous")
# What `forward` and `backward` do. Only an identity undoes an identity; nothing undoes a step.
NO_INVERSES = {("keeps", "changes"), ("changes", "keeps"), ("steps", "keeps"), ("steps", "changes")}
CALLED_BY_HAND = re.compile(r"\.backward\b(?!\(\s*(\)|\w+\s*=))")


def is_suspect(run: Run, cls: Class) -> bool:
    backward = cls.members.get("backward")
    if type(backward) is not Function or "forward" not in cls.members or backward.node in run.entered:
        return False
    is_plain = modules.is_module_class(run, cls) and all(base.startswith("torch.nn.") for base in cls.foreign)
    return is_plain and not CALLED_BY_HAND.search(run.source.bare_text)


def check(run: Run, cls: Class) -> None:
    """Reports a module's `backward` method, unless it may be the inverse of a normalising flow."""
    backward = cls.members["backward"]
    assert type(backward) is Function
    effects = _effect(run, cls, "forward"), _effect(run, cls, "backward")
    if effects in NO_INVERSES or any(backward.nodes_near("saved_tensors")):
        run.facts.append(BackwardOnModule(run.source.span(backward.node), cls.name))


def _effect(run: Run, cls: Class, method: str) -> Effect | None:
    """What it does to its argument; None if it returns something else."""
    place = place_of(cls.node)
    given = leaves.new_parameter(run, place, "input")
    result = settle(run, run.call_method(new_instance(run, cls), method, Call([given], {}, place)))
    if type(result) is not Data:
        return None
    if not result.node.live & given.node.live:
        cuts = run.cuts_in(result.node.cuts)
        return "steps" if any(cut.how == "discrete" and cut.lost & given.node.live for cut in cuts) else None
    if not result.node.sure:
        return None
    steps = ancestors(result.node, lambda _, parent: parent.live)
    return "keeps" if all(node.op in IDENTITIES for node in steps) else "changes"
