"""For `--report` and for an editor's tab: one HTML page, with no script and nothing to fetch."""

import os
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from gradsense.display import drawing, table
from gradsense.display.markup import PageHost, excerpt, plain, prose, unbroken
from gradsense.display.remarks import notes_on
from gradsense.display.table import label
from gradsense.findings import Finding, Span
from gradsense.workspace.probing import gradchecking, wording
from gradsense.workspace.probing.job import Outcome

_MOST_PARAMETERS = 12  # listed under one row
_NO_HOST = PageHost()
_DOCUMENT = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="color-scheme" content="light dark">
<title>Gradient map: {title}</title>
</head>
<body style="margin: 0; padding: 0">
{body}</body>
</html>
"""


def render(outcome: Outcome, host: PageHost = _NO_HOST) -> str:
    return _DOCUMENT.format(title=_title(outcome), body=fragment(outcome, host))


def fragment(outcome: Outcome, host: PageHost = _NO_HOST) -> str:
    """The page's body, whose styles touch nothing around it, so that a notebook can show it."""
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    gradcheck = outcome.report.gradcheck
    lines = gradchecking.lines(gradcheck, outcome.place) if gradcheck else ()
    verdicts = "".join(f"<li>{plain(host.reworded(line))}</li>" for line in lines)
    return template.substitute(
        notice=host.notice and f'<aside class="notice">{host.notice}</aside>',
        title=_title(outcome),
        summary=prose(host.reworded(outcome.summary)),
        findings="\n".join(_finding(finding, outcome, host) for finding in outcome.findings)
        or "<p>None.</p>",
        map="\n".join(drawing.tables(outcome, host)) or "<p>No loss was observed.</p>",
        gradcheck=verdicts and f"<h2>Gradcheck</h2><ul>{verdicts}</ul>\n",
        modules="\n".join(_modules(outcome, host)) or "<p>No gradient was observed.</p>",
        notes="".join(f"<li>{prose(host.reworded(note))}</li>" for note in outcome.notes),
    )


def _title(outcome: Outcome) -> str:
    job = outcome.job
    target = "::".join(filter(None, [os.path.basename(job.path), job.model]))
    return plain(job.module or target or "watched code")


def _modules(outcome: Outcome, host: PageHost) -> Iterator[str]:
    for line, rows in table.states(outcome):
        parameters = [parameter for row in rows for parameter in row.parameters]
        made, cause = rows[0].made, rows[0].cut or rows[0].worst.reason_at
        items = [f"made at {host.link(plain(label(made, outcome)), made)}"] if made else []
        items += [
            f"<code>{plain(one.name)}</code> {list(one.shape)} on {plain(one.device)}: "
            f"{wording.status(one)}, norm {table.norm_of(one.norm)}"
            for one in parameters[:_MOST_PARAMETERS]
        ]
        items += [f"and {rest:,} more"] if (rest := len(parameters) - _MOST_PARAMETERS) > 0 else []
        yield (
            f'<details class="{rows[0].status}"><summary>'
            f"<span><code>{plain(line.name)}</code> <small>{plain(line.type)}</small></span>"
            f"<span><b>{line.status}</b> <small>{host.link(plain(line.remark), cause)}</small></span>"
            f"<span>{unbroken(line.norm)}</span>"
            f"</summary><ul>{''.join(f'<li>{item}</li>' for item in items)}</ul></details>"
        )


def _finding(finding: Finding, outcome: Outcome, host: PageHost) -> str:
    def at(span: Span) -> str:
        return host.link(plain(label(span, outcome)), span)

    details = [(at(span), message) for span, message in finding.related]
    details += [(plain(title), text) for title, text in notes_on(finding)]
    items = "".join(f"<li><b>{title}</b> {prose(text)}</li>" for title, text in details)
    return (
        f'<article class="{finding.severity}"><h3>{prose(finding.message)}</h3>'
        f"<small>{finding.severity} · {plain(finding.rule)} · {at(finding.span)}</small>"
        f"{excerpt(finding.span, outcome, host)}<ul>{items}</ul></article>"
    )
