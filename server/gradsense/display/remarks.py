"""What is said of a finding besides its message."""

from gradsense.findings import Finding


def notes_on(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines that follow a message."""
    fixes = [(f"fix ({fix.safety if fix.automatic else 'your choice'})", fix.title) for fix in finding.fixes]
    return [note for note in (("probe", finding.observed), *fixes, ("help", finding.help)) if note[1]]
