"""The outcome of a check, as plain data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gradsense.findings import Finding
from gradsense.flow.gaps import TrainingStep


class Problem(NamedTuple):
    """Something that gradsense could not do, as opposed to a fault that it found."""

    path: str  # empty if the message says where
    message: str


class CheckReport(NamedTuple):
    files: Sequence[str]  # those that were checked
    findings: Sequence[Finding]  # in order of position
    problems: Sequence[Problem]
    digests: Mapping[str, bytes]  # every file that the findings depend on, with the text that was read
    steps: Sequence[TrainingStep] = ()  # in these files, or reached from them
