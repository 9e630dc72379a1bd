"""A gradcheck's faults as findings, and the rest of it in sentences."""

from collections.abc import Iterator, Sequence

from gradsense.facts import Evidence, Observation
from gradsense.facts.functions import WrongGradient
from gradsense.findings import Finding, Span
from gradsense.probe.gradcheck.results import CheckedBackward, Departure, Gradcheck
from gradsense.source.editing import share_a_line
from gradsense.workspace.probing.wording import Place

_MOST_MODULES = 4
_LEAST_SHOWN = 0.001
_KINDS = {
    "detach": "a detached value",
    "no-grad": "a value computed without grad",
    "carried": "a value carried over from an earlier pass",
    "gradient": "a gradient used as a value",
    "separate-pass": "a separate forward pass that leaves torch",
    "score-weight": "a constant weight on a log-probability",
    "loss-weight": "the value of a loss term, used as a weight",
    "rounded-write": "a rounded value written past autograd",
    "library": "a value that a library takes past autograd",
    "trip": "a trip through Python numbers or NumPy",
    "overwrite": "a write that autograd does not see",
    "surrogate": "a surrogate gradient",
    "reversal": "a gradient reversal",
    "library-backward": "a library's own gradient",
    "backward": "a custom backward",
    "hook": "a hook",
}


def evidence(gradcheck: Gradcheck) -> Evidence:
    observations = [
        Observation(
            WrongGradient(fault.site, fault.name, "", fault.is_flipped, cause=fault.kind), _measured(fault)
        )
        for fault in gradcheck.faults
        if fault.site
    ]
    return Evidence("probe", observations, ())


def with_faults(findings: Sequence[Finding], faults: Sequence[Finding]) -> list[Finding]:
    """A line that has a warning already keeps that one, and gains what the gradcheck measured."""
    merged = list(findings)
    for fault in faults:
        shown = (f for f in merged if f.severity != "info" and not f.preview)
        if known := next((f for f in shown if share_a_line(f.span, fault.span)), None):
            merged[merged.index(known)] = known._replace(
                evidence=tuple(dict.fromkeys((*known.evidence, *fault.evidence))),
                observed="; ".join(filter(None, (known.observed, fault.observed))),
            )
        else:
            merged.append(fault)
    return sorted(merged, key=lambda finding: finding.span) if faults else merged


def _measured(fault: Departure) -> str:
    modules = [f"{module} ({_percent(share)})" for module, share in fault.modules[:_MOST_MODULES]]
    where = (
        f", {'most of all ' * (len(fault.modules) > _MOST_MODULES)}in {', '.join(modules)}" if modules else ""
    )
    sign = ", and its sign is flipped" * fault.is_flipped
    return f"the step's gradient differs from finite differences by {_share(fault.share or 0)}{where}{sign}"


def lines(gradcheck: Gradcheck, where: Place) -> Iterator[str]:
    def at(site: Span | None) -> str:
        return where(site.path, site.line) if site else "a library"

    for backward in gradcheck.backwards:
        places = ", ".join(dict.fromkeys(at(fault.site) for fault in backward.faults))
        yield f"gradcheck of the backward at {at(backward.site)}: {_verdict(backward, places)}."
        for held in backward.held:
            name = f" ({held.name})" if held.name else ""
            share = "" if held.share is None else f", {_percent(held.share)} of the slope"
            yield f"  held at {at(held.site)}: {_KINDS[held.kind]}{name}{share}"
    if gradcheck.reason:
        yield f"gradcheck could not decide: {gradcheck.reason}."


def _verdict(backward: CheckedBackward, places: str) -> str:
    if backward.verdict == "undecided":
        return f"could not decide: {backward.reason}"
    if backward.verdict == "differs":
        return f"differs from finite differences, because of {places}"
    count = f"{backward.parameters:,} of {backward.parameters + backward.unseen:,} parameters"
    within = max(backward.difference or 0, backward.noise or 0)
    return f"agrees with finite differences within {_percent(within)}, for {count}"


def _share(share: float) -> str:
    """A fault can matter to one module, and next to nothing to the whole."""
    return "less than " * (share < _LEAST_SHOWN) + _percent(share)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{max(share, _LEAST_SHOWN):.1%}"
