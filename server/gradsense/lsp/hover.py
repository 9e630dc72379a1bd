"""Hover: what is known of a tensor, and what a finding's rule means. Anything else is left to other tools."""

import os
from collections.abc import Iterator
from urllib.parse import unquote

from lsprotocol import types

from gradsense.findings import Span
from gradsense.flow.analysis import TensorInfo
from gradsense.lsp.documents import Buffer, Document, Documents
from gradsense.lsp.results import OLD, Results
from gradsense.lsp.session import Session
from gradsense.probe.report import ParameterFlow, TensorFlow
from gradsense.rules.catalogue import RULES

_MAX_NAMES = 6


def hover(
    session: Session, document: Document, buffer: Buffer, position: types.Position
) -> types.Hover | None:
    point = buffer.point(position)
    sections: list[tuple[Span, str]] = []
    analysis = session.analysis(document.path)
    if analysis and (tensor := analysis.tensor_at(*point)):
        lines = [*_as_read(tensor, session.documents), *_as_run(tensor, session.results)]
        sections.append((tensor.span, _code(tensor.name) + "\n" + "".join(f"\n- {line}" for line in lines)))
    at_point = (f for f in session.findings_in(document.path) if f.span[1:3] <= point < f.span[3:])
    for name, span in {finding.rule: finding.span for finding in at_point}.items():
        rule = RULES[name]
        sections.append((span, f"**{name}**: {rule.summary}\n\n{rule.explanation.strip()}"))
    if not sections:
        return None
    markdown = "\n\n---\n\n".join(text for _, text in sections)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, markdown), buffer.range(sections[0][0]))


def _as_read(tensor: TensorInfo, documents: Documents) -> Iterator[str]:
    kind = {True: "a leaf tensor", False: "a computed tensor, not a leaf", None: "a tensor"}[tensor.leaf]
    yield kind + {True: "; requires grad", False: "; does not require grad", None: ""}[tensor.requires_grad]
    if tensor.reaches:
        others = len(tensor.reaches) - _MAX_NAMES
        names = ", ".join(map(_code, tensor.reaches[:_MAX_NAMES]))
        yield f"its gradient reaches {names}" + (f" and {others} more" if others > 0 else "")
    for cut in tensor.cuts[:_MAX_NAMES]:
        if place := documents.location(cut):
            where = f"{unquote(os.path.basename(cut.path))}:{place.range.start.line + 1}"
            yield f"its history is cut at {_code(where)}"


def _as_run(tensor: TensorInfo, results: Results) -> Iterator[str]:
    measured: list[TensorFlow | ParameterFlow] = [
        seen for seen in results.tensors if seen.site and seen.site == tensor.made_at
    ]
    if not measured and tensor.leaf and "." in tensor.name:
        # `self.head.weight` may be `head.weight` or `blocks.0.head.weight`, so each is given its name.
        ending = tensor.name[tensor.name.index(".") :]
        measured = [
            p for module in results.modules for p in module.parameters if f".{p.name}".endswith(ending)
        ]
    for seen in measured[:_MAX_NAMES]:
        name = f"{_code(seen.name)} has " if seen.name and seen.name != tensor.name else ""
        norm = "" if seen.norm is None else f", gradient norm {seen.norm:.3g}"
        witness = f"probe, {OLD}" if results.is_outdated else "probe"
        yield f"{witness}: {name}shape {_code(str(list(seen.shape)))} on {_code(seen.device)}{norm}"


def _code(text: str) -> str:
    """Keeps the user's text from being read as Markdown."""
    text = " ".join(text.split())
    fence = "`" * (text.count("`") + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
