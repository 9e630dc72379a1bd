"""What a finding may claim, given how it is known."""

from gradsense.facts.basis import Basis
from gradsense.findings import Finding


def qualified(finding: Finding, basis: Basis) -> Finding:
    """A fault that holds only under a proviso says so, and is no error. An excused one is information."""
    if basis.excuse:
        return finding._replace(severity="info", message=f"{finding.message} ({basis.excuse})")
    if not basis.proviso or finding.severity == "info":
        return finding
    return finding._replace(
        severity="warning", message=f"{finding.message} ({basis.proviso})", is_assumed=True
    )
