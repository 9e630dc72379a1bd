"""Applies a fix only once a second probe has shown that it cures the fault."""

from lsprotocol import types

from gradsense.findings import Finding, Fix
from gradsense.lsp.advice import for_editor
from gradsense.lsp.probes import Probes
from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.workspace.probing.job import Outcome


def key_of(finding: Finding, fix: Fix) -> str:
    return repr((finding.rule, finding.span.line, fix.title))


async def verify_and_apply(session: Session, probes: Probes, target: Target, path: str, key: str) -> None:
    from gradsense.workspace.probing.verifying import verify

    client, prober, asked_about = session.client, probes.prober, session.workspace.source(path).text
    results = session.results
    last = results.outcome if results.target == target and not results.is_outdated else None
    before = last if last and _is_current(session, last) else await probes.probe(target)
    offered = ((finding, fix) for finding in before.findings for fix in finding.fixes)
    chosen = next((pair for pair in offered if pair[0].span.path == path and key_of(*pair) == key), None)
    if before.report.failure and not before.report.backwards:
        client.show(f"nothing was changed: {target.name} did not run, so the fix cannot be verified.")
        return
    if chosen is None or before.workspace.source(path).text != asked_about:
        client.show("nothing was changed: a new probe did not lead to this fix.")
        return
    verdict = await probes.follow(
        "Verifying a fix", lambda listener: verify(prober, before, [chosen], listener)
    )
    if not verdict.accepted:
        client.show(f"the fix was not applied: {for_editor(verdict.reason)}")
    elif not _is_current(session, before):
        client.show("the fix was not applied: the code changed while it was being verified.")
    elif await _apply(session, chosen[1]):
        probes.adopt(target, verdict.outcome)
        state = "verified and applied" if verdict.is_verified(chosen[0]) else "applied, without proof"
        client.show(f"the fix is {state}: {for_editor(verdict.sentence(chosen[0]))}.", types.MessageType.Info)
    else:
        client.show("the fix passed its probe, but the editor did not apply it.")


async def _apply(session: Session, fix: Fix) -> bool:
    edits = session.documents.edits(fix.edits)
    request = types.ApplyWorkspaceEditParams(session.client.workspace_edit(edits), fix.title)
    return bool(edits) and (await session.client.server.workspace_apply_edit_async(request)).applied


def _is_current(session: Session, outcome: Outcome) -> bool:
    then, now = outcome.workspace.store, session.workspace.store
    return all(then.digest(path) == now.digest(path) for path in {*then.overlays, *outcome.checked.digests})
