"""The entry point of the rules: evidence in, findings out."""

from collections.abc import Callable
from typing import NamedTuple

from gradsense.facts import Evidence, Fact, Observation
from gradsense.facts.basis import Basis
from gradsense.facts.timeline import Timeline
from gradsense.findings import Finding, Span
from gradsense.pacing import checkpoint
from gradsense.rules.assumptions import qualified
from gradsense.rules.catalogue import RULES, rules_for
from gradsense.source.settings import SEVERITIES
from gradsense.source.text import Source

# Those that need not know which parameters a backward reaches.
ORDER_RULES = (
    "missing-step",
    "scaler-order",
    "missing-zero-grad",
    "gradients-wiped",
    "misplaced-clip",
    "step-before-backward",
)


class RuleResults(NamedTuple):
    findings: list[Finding]  # in order of position
    failures: list[str]  # a sentence for each rule that broke down


def judge(evidence: Evidence, source_of: Callable[[str], Source]) -> RuleResults:
    # Facts are tuples, so two of different kinds can be equal.
    facts: dict[tuple[type, Fact], Observation] = {}
    for seen in evidence.observations:
        key = type(seen.fact), seen.fact
        if key not in facts or seen.basis.weakness <= facts[key].basis.weakness:
            facts[key] = seen
    subjects: list[tuple[object, str, Basis]] = [*facts.values()]
    subjects += [(timeline, "", timeline.basis) for timeline in evidence.timelines if _has_order(timeline)]
    if not subjects:
        return RuleResults([], [])

    from gradsense.rules.context import Context  # with it comes the editing toolkit
    from gradsense.rules.naming import localised
    from gradsense.rules.symptoms import is_symptom, without_misplaced

    context = Context(evidence, source_of)
    by_site: dict[Span, list[Finding]] = {}
    fallbacks: dict[Span, list[Finding]] = {}
    failures: dict[str, str] = {}
    for subject, measured, basis in subjects:
        checkpoint()
        if isinstance(subject, Timeline):
            subject = without_misplaced(subject, context)
        is_fallback = isinstance(subject, Timeline) and subject.of_optimizers
        for name in ORDER_RULES if is_fallback else rules_for(type(subject)):
            try:
                check = RULES[name].check
                for finding in check(subject, context) if check and not is_symptom(subject, context) else ():
                    stamped = qualified(localised(finding, context), basis)._replace(
                        evidence=(evidence.witness,), observed=measured
                    )
                    (fallbacks if is_fallback else by_site).setdefault(finding.span, []).append(stamped)
            except Exception as error:  # one broken rule must not cost the others their findings
                failures.setdefault(name, f"the rule {name} failed: {error!r}")
    by_site |= _untold(fallbacks, by_site)
    findings = [min(by_site[site], key=_rank) for site in sorted(by_site)]
    return RuleResults(_without_symptoms(_first_of_chains(findings)), list(failures.values()))


def _untold(
    fallbacks: dict[Span, list[Finding]], by_site: dict[Span, list[Finding]]
) -> dict[Span, list[Finding]]:
    """The findings from the order of an optimizer's calls, other than on a step that has a better one."""
    told = {
        span
        for findings in by_site.values()
        for finding in findings
        if finding.severity != "info" and RULES[finding.rule].family in ("loop", "amp", "optimizer")
        for span in _spans(finding)
    }
    return {site: found for site, found in fallbacks.items() if told.isdisjoint(_spans(found[0]))}


def _spans(finding: Finding) -> list[Span]:
    return [finding.span, *(related.span for related in finding.related)]


def _first_of_chains(findings: list[Finding]) -> list[Finding]:
    """The calls of `x.sub_(a).mul_(b)` start at one place. Of those that say the same, the first speaks."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.span[:3], finding.rule, finding.message), finding)
    return list(first.values())


def _without_symptoms(findings: list[Finding]) -> list[Finding]:
    """The findings, without each bare error of torch's on a line that another finding explains."""
    explained = {
        span[:2]
        for finding in findings
        if finding.rule != "autograd-error" and finding.severity != "info" and not finding.preview
        for span in _spans(finding)
    }
    return [item for item in findings if item.rule != "autograd-error" or item.span[:2] not in explained]


def _has_order(timeline: Timeline) -> bool:
    return any(event.kind in ("backward", "step") for event in timeline.events)


def _rank(finding: Finding) -> tuple[bool, bool, int, bool, int, bool]:
    """Orders the findings on one site: the gravest, then the nearest to the cause, then one with a fix.

    One in preview comes last, since it may not be shown.
    """
    is_bare = finding.rule == "autograd-error"
    gravity = SEVERITIES.index(finding.severity)
    nearness = list(RULES).index(finding.rule)
    return finding.preview, is_bare, gravity, finding.is_assumed, nearness, not finding.fixes
