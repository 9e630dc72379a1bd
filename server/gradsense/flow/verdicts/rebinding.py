"""Updates that move a name to a new tensor and leave the leaf as it was."""

import ast

from gradsense.flow.library import non_leaves
from gradsense.flow.run import Run


def judge(run: Run) -> None:
    """Those whose `.grad` is read afterwards have been reported on the spot."""
    for leaf, data, site, loop in run.log.rebindings:
        if data.leaf or leaf.bit & run.log.explained or loop is None or type(site.node) is not ast.Name:
            continue
        name = site.node.id
        if isinstance(loop, ast.For) and name in _names(loop.target):
            rest = [s for s in ast.walk(loop) if isinstance(s, ast.stmt) and s.lineno > site.statement.lineno]
            is_update = leaf.kind == "parameter" or bool(data.node.cuts & run.gradient_cuts)
            is_last = site.statement is loop.body[-1] or bool(data.node.cuts & run.gradient_cuts)
            is_used = data.node.passes or data.owner or any(name in _names(s) for s in rest)
            is_fault = is_update and is_last and not is_used
        elif leaf.gradient is None:
            continue
        else:
            outlives_pass = len(leaf.site.loops) < len(site.loops) and leaf.data.name == name
            steps = (event for event in run.log.events if event.kind == "step" and event.leaves & leaf.bit)
            is_fault = outlives_pass and any(
                step.site.loops[: len(site.loops)] == site.loops for step in steps
            )
        if is_fault:
            non_leaves.report_rebinding(run, data, site, leaf.site)


def _names(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if type(name) is ast.Name}
