"""The modules of a root, and what was put into them."""

import ast
from collections.abc import Iterator

from gradsense.facts.basis import DERIVED, INVENTED_CALLER, UNKNOWN_OBJECT
from gradsense.flow.export import unregistered
from gradsense.flow.export.numbering import RootNumbering
from gradsense.flow.export.references import mentioned_elsewhere
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import Leaf, union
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
    containers: set[Value] = set()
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
            is_plain = (leaf := _leaf_behind(value)) and leaf.kind == "tensor" and value.node.sure
            if is_plain and site.frame.is_initialiser and (mask := _weights(value) & unheld):
                escapes = _escapes(run, attachment, module)
                indices = numbering.of(mask)
                yield Placement(
                    site.statement_span, "attribute", indices, name=value.name, escapes=escapes, basis=DERIVED
                )
        elif isinstance(value, Seq | Map) and not site.frame.in_forward and value not in containers:
            containers.add(value)  # `+=` sets it again
            yield from _container(run, attachment, module, usage, numbering)


def _weights(value: Value) -> int:
    if type(value) is Instance:
        return parameter_mask(value) if value.role == "module" else 0
    return leaf.bit if (leaf := _leaf_behind(value)) else 0


def _leaf_behind(value: Value) -> Leaf | None:
    """The leaf that a value is, or is a copy of on another device."""
    while type(value) is Data and not value.leaf and value.conversion:
        value = value.conversion.source
    return value.leaf if type(value) is Data else None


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
    run: Run, attachment: Attachment, module: Instance, usage: Usage, numbering: RootNumbering
) -> Iterator[Placement]:
    container, site = attachment.value, attachment.site
    members = flatten(container)
    tensors = [member for member in members if type(member) is Data and _leaf_behind(member)]
    plain = (t for t in tensors if (leaf := _leaf_behind(t)) and leaf.kind != "parameter")
    computed = union(_weights(tensor) for tensor in plain if not tensor.made)
    hidden = union(map(_weights, members)) & usage.reached & ~usage.held & ~computed
    hidden &= ~parameter_mask(module.root) if hidden else 0
    unread = 0 if hidden else len(_unread_layers(run, module, members))
    is_followed = hidden & ~(run.log.managed_elsewhere | usage.presumed)
    is_new = not is_followed and unregistered.holds_new_layers(run, attachment, module, usage.held)
    if hidden or unread or is_new:
        basis = DERIVED if hidden else UNKNOWN_OBJECT
        if is_new:
            basis = INVENTED_CALLER._replace(proviso="when it is given the `parameters()` of this module")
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
            basis=basis,
            has_new_layers=is_new,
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
