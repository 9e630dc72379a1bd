"""The modules of a root, and what was put into them."""

import ast
from collections.abc import Iterator

from gradsense.facts.basis import DERIVED, UNKNOWN_OBJECT
from gradsense.flow.export.numbering import RootNumbering
from gradsense.flow.export.references import mentioned_elsewhere
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import union
from gradsense.flow.library import fields
from gradsense.flow.log import Attachment
from gradsense.flow.reach import flatten, parameter_mask, submodules
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import TRUE, Data, Instance, Map, Seq, Value
from gradsense.trace import SETTLED
from gradsense.trace.modules import Module, Placement, Slot


def export(numbering: RootNumbering) -> tuple[Module, ...]:
    return tuple(
        Module(
            numbering.module(module.parent),
            module.cls.name if module.cls else "",
            training=module.attributes.get("training", TRUE) is TRUE or bool(module.backwards_before_eval),
            basis=DERIVED,
        )
        for module in numbering.modules
    )


def placements(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[Placement]:
    """The placements of the leaves that get a gradient and are in no optimizer."""
    unheld = usage.reached & ~usage.held
    for attachment in run.log.attachments:
        module, _, value, site = attachment
        built = module.site.time if type(module) is Instance else 0
        is_late = any(built < optimizer.site.time < site.time for optimizer in run.log.optimizers)
        if is_late and (mask := _weights(value) & unheld):
            basis = DERIVED if type(module) is Instance else UNKNOWN_OBJECT
            yield Placement(site.span, "member", numbering.of(mask), site.time, basis=basis)
        elif type(module) is not Instance or module.cls is None:
            continue
        elif type(value) is Data:
            is_plain = value.leaf and value.leaf.kind == "tensor" and value.node.sure
            if is_plain and site.frame.is_initialiser and (mask := _weights(value) & unheld):
                escapes = _escapes(run, attachment, module)
                indices = numbering.of(mask)
                yield Placement(
                    site.statement_span, "attribute", indices, name=value.name, escapes=escapes, basis=DERIVED
                )
        elif isinstance(value, Seq | Map) and not site.frame.in_forward:
            yield from _container(run, attachment, module, unheld, numbering)


def _weights(value: Value) -> int:
    if type(value) is Instance:
        return parameter_mask(value) if value.role == "module" else 0
    return value.leaf.bit if type(value) is Data and value.leaf else 0


def _lists_its_own(module: Instance) -> bool:
    return module.cls is not None and "parameters" in module.cls.members


def _escapes(run: Run, attachment: Attachment, module: Instance) -> bool:
    """Whether code out of sight may fetch a plain tensor from the module, for an optimizer of its own."""
    if run.log.kind == "program" or _lists_its_own(module):
        return _lists_its_own(module)
    lists = (flatten(other) for other in module.attributes.values() if isinstance(other, Seq | Map))
    is_listed = any(type(item) is Data and item.leaf for items in lists for item in items)
    return is_listed or mentioned_elsewhere(run, attachment.site, attachment.attribute)


def _container(
    run: Run, attachment: Attachment, module: Instance, unheld: int, numbering: RootNumbering
) -> Iterator[Placement]:
    container, site = attachment.value, attachment.site
    members = flatten(container)
    tensors = [member for member in members if type(member) is Data and member.leaf]
    computed = union(_weights(t) for t in tensors if t.leaf and t.leaf.kind != "parameter" and not t.made)
    hidden = union(map(_weights, members)) & unheld & ~computed
    hidden &= ~parameter_mask(module.root) if hidden else 0
    unread = 0 if hidden else len(_unread_layers(run, module, members))
    if hidden or unread:
        slot: Slot = (
            "dict" if type(container) is not Seq else "tuple" if container.kind == "tuple" else "list"
        )
        are_plain = hidden and all(leaf.kind == "tensor" for leaf in run.leaves_in(hidden))
        is_exact = isinstance(container, Seq | Map) and container.exact
        yield Placement(
            site.statement_span,
            slot,
            numbering.of(hidden),
            name=spelling(site.node) if isinstance(site.node, ast.expr) else "",
            holds="parameters" if tensors else "modules",
            unread_layers=unread if is_exact or not unread else max(unread, SETTLED),
            escapes=_escapes(run, attachment, module) if are_plain else _lists_its_own(module),
            basis=DERIVED if hidden else UNKNOWN_OBJECT,
        )


def _unread_layers(run: Run, module: Instance, members: list[Value]) -> list[Data]:
    called = [m for m in members if type(m) is Data and m.called and m.origin and m.presumed is None]
    return [
        member
        for member in called
        if ".transforms." not in member.origin
        and member not in submodules(module)
        and fields.is_module(run, member)
    ]
