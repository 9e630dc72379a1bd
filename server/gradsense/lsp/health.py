"""Words for what a probe measured, and the inlay hints that show them beside layers."""

from collections import Counter
from collections.abc import Sequence

from lsprotocol import types

from gradsense.agent.flow import Status
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.results import OLD, Results
from gradsense.probe.report import ModuleFlow, ParameterFlow
from gradsense.workspace.probing import wording

# The gravest first.
_WORDS: dict[Status, str] = {
    "non-finite": "non-finite gradient",
    "none": "no gradient",
    "zero": "zero gradient",
    "dead": "dead gradient",
    "round-off": "only round-off",
    "vanishing": "vanishing gradient",
    "moves-without-gradient": "moves without a gradient",
    "not-moving": "not moving",
    "spiking": "spiking gradient",
    "not-optimised": "in no optimizer",
    "unmeasured": "gradient of unknown size",
    "healthy": "gradient",
    "redundant": "no effect on the loss",
    "frozen": "frozen",
}
_MAX_TOOLTIP_LINES = 12
_WARNING = "⚠ "


def is_healthy(flow: ModuleFlow) -> bool:
    return flow.status in ("healthy", "redundant", "frozen")


def health(flow: ModuleFlow | ParameterFlow) -> str:
    if flow.status == "healthy" and flow.norm is not None:
        return f"gradient norm {flow.norm:.2g}"
    worst = flow.worst if isinstance(flow, ModuleFlow) else flow
    return _WORDS[flow.status] if worst.since is None else wording.status(worst)


def inlay_hints(
    results: Results, document: Document, buffer: Buffer, visible: types.Range
) -> list[types.InlayHint]:
    by_line: dict[int, list[ModuleFlow]] = {}
    for module in results.modules:
        made = module.made
        if made and made.path == document.path and buffer.holds(made.end_line) and module.parameters:
            by_line.setdefault(made.end_line, []).append(module)
    hints = []
    for line, made_here in by_line.items():
        end = buffer.text.position(line - buffer.lines_above, len(document.source.lines[line - 1]) + 1)
        if visible.start.line <= end.line <= visible.end.line:
            label, details = _label(made_here), _details(made_here)
            if results.is_outdated:  # in few letters, since editors cut hints short
                label, details = f"old: {label.removeprefix(_WARNING)}", f"Measured {OLD}:\n{details}"
            hints.append(types.InlayHint(end, label, tooltip=details, padding_left=True))
    return hints


def _label(modules: Sequence[ModuleFlow]) -> str:
    """One line makes many layers when it is in a loop, or in a block that is repeated."""
    mark = "" if all(map(is_healthy, modules)) else _WARNING
    if len(modules) == 1:
        return mark + health(modules[0])
    counts = Counter(module.status for module in modules)
    gravest = next(status for status in _WORDS if counts[status])
    return f"{mark}{_WORDS[gravest]} in {counts[gravest]} of {len(modules)} layers"


def _details(modules: Sequence[ModuleFlow]) -> str:
    parameters = [parameter for module in sorted(modules, key=is_healthy) for parameter in module.parameters]
    lines = [f"{p.name} {list(p.shape)}: {health(p)}" for p in parameters[:_MAX_TOOLTIP_LINES]]
    return "\n".join([*lines, "…"] if len(parameters) > len(lines) else lines)
