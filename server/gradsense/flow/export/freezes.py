"""The places at which a root switches `requires_grad`."""

import ast
from collections.abc import Iterator

from gradsense.findings import Span
from gradsense.flow.export.numbering import RootNumbering, basis_at
from gradsense.flow.graph import union
from gradsense.flow.log import Log, LoggedSwitch
from gradsense.flow.places import Site
from gradsense.trace.freezes import Freeze, Thaw


def are_undone(log: Log) -> bool:
    """Whether anything that was frozen is thawed or replaced."""
    return bool(log.successors) or any(
        switch.changes and switch.trainable is not False for switch in log.switches
    )


def freezes(log: Log, numbering: RootNumbering) -> Iterator[Freeze]:
    is_thawed = any(switch.trainable for switch in log.switches)
    for switches in _by_place([s for s in log.switches if s.changes and s.trainable is False]):
        site, leaves = switches[-1].site, {switch.leaf for switch in switches}
        replaced = [successor for old, successor in log.successors.items() if old in leaves]
        yield Freeze(
            site.span,
            numbering.of(union(leaf.bit for leaf in leaves)),
            site.time,
            sum(backward.site.time < site.time for backward in log.backwards),
            _conditions(site) if is_thawed else (),
            in_constructor=any(caller.frame.is_initialiser for caller in site.callers()),
            replaced_at=replaced[0][1].statement_span if replaced else None,
            successors=numbering.of(union(new.bit for new, _ in replaced if not new.frozen_at)),
            basis=basis_at(site),
        )


def thaws(log: Log, numbering: RootNumbering) -> Iterator[Thaw]:
    latest = {s.leaf: s for s in log.switches if s.changes and s.trainable is not False}
    sweeping = {switch.site.node for switch in log.switches if switch.trainable and not switch.changes}
    for switches in _by_place(sorted(latest.values(), key=lambda switch: switch.site.time)):
        last = switches[-1]
        built = [optimizer.site for optimizer in log.optimizers if optimizer.site.time < last.site.time]
        is_sweeping = last.site.node in sweeping and all(switch.trainable for switch in switches)
        yield Thaw(
            (last.site.seen_from(built[-1]) if built else last.site).span,
            numbering.of(union(switch.leaf.bit for switch in switches)),
            last.site.time,
            is_before_training=not log.backwards or last.site.time < log.backwards[0].site.time,
            conditions=_conditions(last.site) if is_sweeping else (),
            is_sweeping=is_sweeping,
            last_forward=last.last_forward,
            basis=basis_at(last.site),
        )


def _by_place(switches: list[LoggedSwitch]) -> list[list[LoggedSwitch]]:
    found: dict[object, list[LoggedSwitch]] = {}
    for switch in switches:
        found.setdefault(switch.site.node, []).append(switch)
    return list(found.values())


def _conditions(site: Site) -> tuple[Span, ...]:
    """The `if` tests around a site and its callers."""
    # They are read from the text, since a test of a setting is decided and leaves no guard.
    found = []
    for caller in site.callers():
        source, function, line = caller.frame.source, caller.frame.function, caller.node.lineno
        around: list[ast.AST] = [function.node if function else source.tree]
        for node in around:
            found += [source.span(node.test)] if type(node) is ast.If else []
            parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.stmt))
            around += [part for part in parts if part.lineno <= line <= (part.end_lineno or 0)]
    return tuple(found)
