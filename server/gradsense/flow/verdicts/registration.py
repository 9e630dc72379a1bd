"""What a module trains with but `parameters()` does not list."""

import ast
from collections import Counter
from typing import Literal

from gradsense.facts.parameters import LayerInForward, UnregisteredLayers, UnregisteredTensor
from gradsense.flow.graph import Leaf, union
from gradsense.flow.library import fields
from gradsense.flow.log import Attachment
from gradsense.flow.places import Site, callee_name
from gradsense.flow.reach import flatten, parameter_mask, parameters, submodules
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Data, Instance, Map, Seq, Value
from gradsense.flow.verdicts.usage import Usage, mentioned_elsewhere


def judge(run: Run, usage: Usage) -> None:
    log = run.log
    for attachment in log.attachments:
        module, value = attachment.module, attachment.value
        if type(module) is not Instance or module.cls is None or "parameters" in module.cls.members:
            continue
        if type(value) is Data and attachment.site.frame.is_initialiser:
            log.explained |= _plain_tensor(run, attachment, module, value, usage.neglected)
        elif isinstance(value, Seq | Map) and not attachment.site.frame.in_forward:
            log.explained |= _plain_container(run, attachment.site, module, value, usage.neglected)
    log.explained |= _built_in_forward(run, usage.neglected)


def _name(site: Site) -> str:
    return spelling(site.node) if isinstance(site.node, ast.expr) else ""


def _plain_tensor(run: Run, attachment: Attachment, module: Instance, data: Data, neglected: int) -> int:
    leaf, site = data.leaf, attachment.site
    if leaf is None or leaf.kind != "tensor" or not leaf.bit & neglected or not data.node.sure:
        return 0
    if any(not write.site.frame.is_initialiser and write.site.recurs for write in data.writes):
        return 0
    if run.log.kind != "program":  # its users may fetch it for an optimizer of its own
        lists = (flatten(other) for other in module.attributes.values() if isinstance(other, Seq | Map))
        is_listed = any(type(item) is Data and item.leaf for items in lists for item in items)
        if is_listed or mentioned_elsewhere(run, site, attachment.attribute):
            return 0
    run.facts.append(UnregisteredTensor(site.statement_span, data.name))
    return leaf.bit


def _plain_container(run: Run, site: Site, module: Instance, container: Seq | Map, neglected: int) -> int:
    members = flatten(container)
    written = site.statement.value if isinstance(site.statement, ast.Assign) else None
    if type(written) is ast.List and len(written.elts) == len(members) == 1:
        return 0  # `self.teacher = [model]` is the usual way to hide one on purpose
    hidden = union(map(_fresh_weights, members)) & neglected & ~parameter_mask(module.root)
    if run.log.kind == "program":  # where we see that no optimizer fetches them
        hidden |= (
            union(m.leaf.bit for m in members if type(m) is Data and m.leaf and m.made)
            & neglected
            & ~parameter_mask(module.root)
        )
    if not hidden and not _holds_installed_layers(run, module, members):
        return 0
    kind: Literal["list", "tuple", "dict"] = "dict"
    if isinstance(container, Seq):
        kind = "tuple" if container.kind == "tuple" else "list"
    holds_parameters = any(type(member) is Data and member.leaf for member in members)
    holds: Literal["modules", "parameters"] = "parameters" if holds_parameters else "modules"
    run.facts.append(UnregisteredLayers(site.statement_span, _name(site), kind, holds))
    return hidden


def _fresh_weights(member: Value) -> int:
    if type(member) is Instance and member.role == "module" and not member.pretrained:
        return union(leaf.bit for leaf in parameters(member) if leaf.kind == "parameter")
    return member.leaf.bit if type(member) is Data and member.leaf and member.leaf.kind == "parameter" else 0


def _holds_installed_layers(run: Run, module: Instance, members: list[Value]) -> bool:
    called = [m for m in members if type(m) is Data and m.called and m.origin and m.presumed is None]
    return any(
        ".transforms." not in member.origin
        and member not in submodules(module)
        and fields.is_module(run, member)
        for member in called
    )


def _construction(leaf: Leaf) -> Site:
    """The constructor call that the user wrote, outside any `__init__`."""
    return next((site for site in leaf.site.callers() if not site.frame.is_initialiser), leaf.site)


def _built_in_forward(run: Run, neglected: int) -> int:
    made = [
        leaf for leaf in run.leaves_in(neglected) if leaf.site.frame.in_forward and leaf.kind == "parameter"
    ]
    times = Counter(leaf.site.node for leaf in made)
    stored = [part for a in run.log.attachments if a.site.frame.in_forward for part in flatten(a.value)]
    kept = union(map(_fresh_weights, stored))
    told = 0
    for leaf in made:
        is_lazy = leaf.bit & kept and times[leaf.site.node] < 2
        is_random = leaf.layer or (leaf.data.made and callee_name(leaf.data.made.node).startswith("rand"))
        if is_random and not (is_lazy or leaf.written or leaf.data.writes):
            site = _construction(leaf)
            run.facts.append(LayerInForward(site.span, callee_name(site.node)))
            told |= leaf.bit
    return told
