"""The results of a root that go nowhere."""

import ast
from collections.abc import Iterator

from gradsense.flow.export.numbering import RootNumbering, basis_at, count
from gradsense.flow.export.operations import operations, top_of
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import depends_on
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site, compatible
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.trace.results import Rebinding, UnusedResult


def unused_results(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[UnusedResult]:
    """The stored single numbers that no backward uses."""
    # Larger results are left out, since it is not known which variables are read.
    log = run.log
    if not log.complete or not usage.stepped:
        return
    unused = [s for s in log.stores if s.data.scalar and s.node.sure and s.site.loops and not s.node.passes]
    done = {store.site.statement for store in log.stores if store.node.passes} if unused else set()
    for site, _, target, _, node, *_ in unused:
        if site.statement in done or node.live & log.escaped or not (backward := _next_backward(run, site)):
            continue
        done.add(site.statement)
        if not any(depends_on(cut.source, node) for cut in run.cuts_in(backward.root.cuts)):
            yield UnusedResult(
                site.statement_span,
                spelling(target),
                operations(top_of(node), numbering, backward.root),
                backward.site.span,
                count([site]),
                site.frame.depth,
                basis=basis_at(site),
            )


def _next_backward(run: Run, site: Site) -> LoggedBackward | None:
    """The first backward after `site`, if it is in the same training step."""
    later = (b for b in run.log.backwards if b.accumulates and b.site.time > site.time and b.site.loops)
    backward = next(later, None)
    return backward if backward and site.loops[: len(backward.site.loops)] == backward.site.loops else None


def rebindings(run: Run, numbering: RootNumbering) -> Iterator[Rebinding]:
    """The rebindings in loops."""
    for leaf, data, site, loop in run.log.rebindings:
        if loop is None or type(site.node) is not ast.Name:
            continue
        name, line = site.node.id, site.statement.lineno
        rest = (s for s in ast.walk(loop) if isinstance(s, ast.stmt) and s.lineno > line)
        is_own = leaf.gradient and len(leaf.site.loops) < len(site.loops) and leaf.data.name == name
        steps = _later_steps(run, leaf.bit, site) if is_own and not _leaves_after(loop, site.statement) else 0
        if data.leaf and not steps:
            continue
        yield Rebinding(
            site.statement_span,
            name,
            numbering.of(leaf.bit)[0],
            leaf.site.span,
            numbering.of(data.leaf.bit)[0] if data.leaf else None,
            is_loop_variable=isinstance(loop, ast.For) and name in _names(loop.target),
            is_unread=not (data.node.passes or data.owner or any(name in _names(s) for s in rest)),
            from_gradient=bool(data.node.cuts & run.gradient_cuts),
            steps=steps,
            basis=basis_at(site),
        )


def _later_steps(run: Run, leaves: int, site: Site) -> int:
    """A count of those that follow the site in any pass of its loops."""
    loops = [number for number, _ in site.loops]
    steps = (event.site for event in run.log.events if event.kind == "step" and event.leaves & leaves)
    later = (step for step in steps if step.time > site.time and compatible(step.guard, site.guard))
    return count(step for step in later if [number for number, _ in step.loops[: len(loops)]] == loops)


def _leaves_after(loop: ast.stmt, statement: ast.AST) -> bool:
    """Whether the statement's branch goes on to leave the loop."""
    arms = (arm for node in ast.walk(loop) if isinstance(node, ast.If) for arm in (node.body, node.orelse))
    return any(statement in arm and isinstance(arm[-1], ast.Break | ast.Return | ast.Raise) for arm in arms)


def _names(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if type(name) is ast.Name}
