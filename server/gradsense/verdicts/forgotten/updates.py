"""Updates that move a variable to a new tensor and leave the leaf as it was."""

from collections.abc import Iterator

from gradsense.facts.parameters import ReboundLeaf
from gradsense.trace import Trace
from gradsense.trace.results import Rebinding
from gradsense.verdicts.claims import Claim, Explained, claim


def rebound(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports a rebinding whose new tensor nothing uses, or whose old leaf an optimizer still steps."""
    held = trace.held
    told: set[int] = set()
    for rebinding in trace.rebindings:
        if _loses_update(trace, rebinding, held):
            fact = ReboundLeaf(rebinding.site, rebinding.name, rebinding.made_at)
            leaves = {rebinding.parameter, *_new_leaves(trace, rebinding)}
            told |= leaves
            # An update that is made without a graph cuts the next loss off from the old leaf.
            stops = [n for n, stop in enumerate(trace.stops) if stop.behind and told.issuperset(stop.behind)]
            measured = "the leaf itself was not changed"
            yield claim(trace, fact, measured, [rebinding], parameters=leaves, stops=stops, is_final=True)


def _loses_update(trace: Trace, rebinding: Rebinding, held: set[int]) -> bool:
    index, new = rebinding.parameter, rebinding.new_leaf
    if new is not None and (new in held or trace.parameters[new].gradient.used):
        return False
    if not rebinding.is_loop_variable:
        return rebinding.steps > 0
    is_trained = trace.parameters[index].kind == "parameter" or index in held or rebinding.from_gradient
    return rebinding.is_unread and is_trained


def _new_leaves(trace: Trace, rebinding: Rebinding) -> list[int]:
    """Each pass of the loop makes one."""
    if rebinding.new_leaf is None:
        return []
    site = trace.parameters[rebinding.new_leaf].creation.site
    made = (index for index, one in enumerate(trace.parameters) if site and one.creation.site == site)
    return [rebinding.new_leaf, *made]
