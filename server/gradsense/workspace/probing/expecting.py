"""Holds what a run has shown against what `gradsense.expect` was told."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradsense.agent.expected import Expectations, Expected
from gradsense.agent.flow import Status
from gradsense.findings import Finding, Related, Span
from gradsense.probe.report import ARRIVING, Account
from gradsense.trace import Arrival, Term
from gradsense.workspace.probing import wording
from gradsense.workspace.probing.job import Outcome

Arrivals = list[tuple[Span, Term, Arrival]]  # at one parameter, each with its backward

_ABSENT = {
    "cut": "it is stopped here",
    "never-called": "nothing computed with {it} in the block",
    "output-unused": "the result of this operation reaches no loss",
    "target": "{it_is} only written by hand",
}
_LACKING = {
    "none": "no gradient",
    "non-finite": "NaN or infinity for a gradient",
    "zero": "a gradient of exactly zero",
    "moves-without-gradient": "a gradient of exactly zero",
    "dead": "no gradient any more",
}


class Breach(NamedTuple):
    """How one parameter fails. Those with equal breaches share a finding."""

    what: str  # a template, which follows the names
    site: Span | None
    backward: Span | None = None
    source: str = ""  # the user's own words, which follow it
    stop: str = ""  # the kind of stop at the site


def breaches(
    outcome: Outcome, expectations: Expectations, accounts: Sequence[tuple[Expected, Account]]
) -> dict[Breach, list[str]]:
    """The names of the parameters that fail in each way."""
    arrivals: dict[int | None, Arrivals] = {}
    for backward in outcome.report.trace.backwards:
        for term in backward.terms:
            for arrival in term.arrivals:
                arrivals.setdefault(arrival.parameter, []).append((backward.site, term, arrival))
    judged = {parameter.name: parameter for parameter in outcome.report.parameters}
    found: dict[Breach, list[str]] = {}
    for expected, account in accounts:
        own = arrivals.get(account.position, [])
        if account.position is not None:  # with the stop that the verdicts blame
            account = account._replace(flow=judged.get(account.flow.name, account.flow))
        if not account.is_reached and (expectations.had_gradient(expected) or not account.has_gradient):
            # The block may still have read, clipped or stepped on what was left in `.grad`.
            account = account._replace(has_gradient=False, flow=account.flow._replace(status="none"))
        has_changed = expectations.has_changed(expected)
        if expected.side == "frozen":
            breach = _of_frozen(account, own, bool(has_changed))
        elif has_changed is False and own and all(one.norm == 0 or one.state == "stopped" for *_, one in own):
            # Its `.grad` is left over from before the block, and the map has only what arrived in it.
            status: Status = "zero" if account.has_gradient else account.flow.status
            breach = _of_trained(
                expected, account._replace(flow=account.flow._replace(status=status)), own, outcome
            )
        else:
            breach = _of_trained(expected, account, own, outcome)
        if breach:
            found.setdefault(breach, []).append(account.flow.name or expected.label)
    return found


def _of_frozen(account: Account, arrivals: Arrivals, has_moved: bool) -> Breach | None:
    if account.has_gradient:
        terms = dict.fromkeys(
            f"`{term.name}`" for _, term, one in arrivals if one.state in ("reaches", "negligible")
        )
        source = f" from {wording.listed(list(terms))}" if terms else ""
        what = "should be frozen, but {gets} a gradient"
        return Breach(what, account.used_at or account.backward, account.backward, source)
    return Breach("should be frozen, but changed in the block", account.changed_at) if has_moved else None


def _of_trained(expected: Expected, account: Account, arrivals: Arrivals, outcome: Outcome) -> Breach | None:
    flow, stops = account.flow, outcome.report.trace.stops
    # One that the block freezes after its backward, as a GAN does, is still held to the gradient that it got.
    if flow.status in ("frozen", "redundant") or not (
        expected.parameter.requires_grad or account.has_gradient
    ):
        return None
    # Before a step has measured it, only the map can tell that a gradient is negligible.
    is_faint = bool(arrivals) and all(one.state != "reaches" for *_, one in arrivals)
    if flow.status in ARRIVING and not (is_faint and account.has_gradient):
        return None
    backward = account.backward or next((site for site, *_ in arrivals), None)
    what = f"should train, but {{gets}} {_LACKING.get(flow.status, 'a negligible gradient')}"
    if flow.status == "non-finite":
        poles = (one.span for one in outcome.live if one.rule == "singular-gradient")
        return Breach(what, next(poles, backward), backward)
    if account.is_zero_by_design:
        return None
    on_routes = [stops[index] for *_, one in arrivals if one.state == "stopped" for index in one.stops]
    blamed = flow.reason_at or account.silenced_at
    if stop := next((stop for stop in on_routes if blamed in (stop.site, None)), None):
        return Breach(f"{what}: it is stopped here", stop.site, backward, stop=stop.how)
    if flow.status == "none":
        why = _ABSENT.get(flow.reason or "")
        return Breach(f"{what}: {why}" if why else what, flow.reason_at or account.home, backward)
    if account.silenced_at:
        return Breach(f"{what}: it is lost in this operation", account.silenced_at, backward)
    return Breach(what, next((term.site for _, term, _ in arrivals), backward), backward)


def findings(found: dict[Breach, list[str]], block: Span, words_for: dict[str, str]) -> Iterator[Finding]:
    """`words_for` names each kind of stop. What has no place of its own is put on the block."""
    for (what, site, backward, source, stop), names in found.items():
        is_one = len(names) == 1
        words = {"gets": "gets", "it": "it", "it_is": "it is"}
        words = words if is_one else {"gets": "get", "it": "them", "it_is": "they are"}
        how = f", by {words_for.get(stop, stop)}" if stop else ""
        message = f"{wording.listed([f'`{name}`' for name in names])} {what.format(**words)}{source}{how}"
        related = (Related(backward, "the backward"),) if backward and backward != site else ()
        yield Finding("expect", "error", message, site or block, related, evidence=("probe",))
