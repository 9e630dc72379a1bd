"""Where and why `flow` loses track of a program."""

from typing import Literal, NamedTuple

from gradsense.findings import Span
from gradsense.source.text import Located, Source

Reason = Literal[
    "no-caller",
    "no-optimizer",
    "unresolved-name",
    "computed-name",
    "unseen-attribute",
    "installed-code",
    "unknown-item",
    "many-options",
    "budget",
    "unknown-value",
]
EXPLANATIONS: dict[Reason, str] = {
    "no-caller": "no caller is in sight, so the arguments are unknown",
    "no-optimizer": "no optimizer in sight steps on this gradient",
    "unresolved-name": "the definition of this name was not found",
    "computed-name": "the name is worked out at run time",
    "unseen-attribute": "no code in sight sets this attribute",
    "installed-code": "this calls another package, whose code is not read",
    "unknown-item": "which item is meant is not known",
    "many-options": "the alternatives are too many or too unlike to follow one by one",
    "budget": "the program is too large or too deep to follow from here on",
    "unknown-value": "this value could not be worked out",
}

# As a run notes one, which it does too often to work out a span each time.
LoggedGap = tuple[Reason, Source, Located]


class Gap(NamedTuple):
    site: Span
    reason: Reason


class TrainingStep(NamedTuple):
    """A place that calls backward in order to train, or a hook whose loss a framework trains on."""

    site: Span
    followed: bool  # from the weights of a model that is in sight to the step that updates them
    gaps: tuple[Gap, ...]  # those that touch its model, its loss or its optimizer
