"""Updates that move a variable to a new tensor and leave the leaf as it was."""

from collections.abc import Iterator

from gradsense.facts.parameters import ReboundLeaf
from gradsense.trace import Trace
from gradsense.verdicts.claims import Claim, Explained, claim


def rebound(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports a rebinding whose new tensor nothing uses, or whose old leaf an optimizer still steps."""
    held = trace.held
    for rebinding in trace.rebindings:
        index = rebinding.parameter
        is_trained = trace.parameters[index].kind == "parameter" or index in held or rebinding.from_gradient
        if (rebinding.is_unread and is_trained) if rebinding.is_loop_variable else rebinding.steps:
            fact = ReboundLeaf(rebinding.site, rebinding.name, rebinding.made_at)
            measured = "the leaf itself was not changed"
            yield claim(trace, fact, measured, [rebinding], parameters=[index], is_final=True)
