"""Stops that starve nothing, on a route which the code shows that it counts on."""

from collections.abc import Iterator

from gradsense.agent.counting import counted
from gradsense.trace import Backward, Route, Stop, Trace
from gradsense.verdicts.claims import Claim, Explained
from gradsense.verdicts.cuts.blame import blame, dead_ends
from gradsense.verdicts.cuts.suspicion import RANKS, suspect_of

_WRITES = ("data-write", "data-assign", "no-grad-write")


def lost_routes(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames each stop that starves nothing, but lies on a route that the code counts on."""
    told = set(explained.stops)
    for backward in trace.backwards:
        for route in () if backward.is_disconnected else backward.routes:
            stop = trace.stops[route.stop]
            if route.stop in told or not _is_counted_on(trace, backward, route):
                continue
            told.add(route.stop)
            calls = counted(backward.calls, "backward call")
            measured = f"no gradient came back this way in {calls}"
            if stop.how == "constant-gradient":
                measured = f"its result was a constant in {calls}"
            is_hidden = stop.hidden_by and dead_ends(trace, stop.into)
            sure = stop.how in _WRITES and bool(is_hidden or stop.is_made_differentiable)
            lost = (index for index in stop.behind if not trace.parameters[index].is_argument)
            suspect, explains = suspect_of(trace, route, lost), stop.into if stop.how in _WRITES else ()
            yield blame(trace, suspect, backward, "path", measured, sure=sure, explains=explains)


def _is_counted_on(trace: Trace, backward: Backward, route: Route) -> bool:
    """Whether the code shows that it expects a gradient along this route."""
    stop = trace.stops[route.stop]
    if backward.asked:  # a Parameter is made to be used, so its stop costs the derivative a route
        return stop.how == "rewrap" and not set(backward.asked).isdisjoint(stop.behind)
    if stop.how == "constant-gradient":
        return _lacks_create_graph(backward, stop, route)
    if stop.how in _WRITES and stop.is_made_differentiable and route.recurs:
        return True
    if not route.is_direct:
        return False
    trained = set(backward.consumed or backward.reaches).intersection(backward.reaches, stop.behind)
    is_bypassed = any(not trace.parameters[index].is_argument for index in trained)
    if stop.how == "sample":
        # With no step in sight, nothing else can say that the weights behind it are starved.
        has_weights = any(trace.parameters[index].kind == "parameter" for index in stop.behind)
        is_bypassed |= backward.is_implied and has_weights and bool(route.feeds_layer) and not stop.is_scored
        return is_bypassed and stop.has_rsample and not route.is_estimated and route.feeds_layer is not False
    if stop.how == "math" or stop.detail == "not-marked-dirty":
        return any(trace.parameters[index].kind != "presumed" for index in trained)
    return _is_rebuilt(trace, backward, stop, route, is_bypassed)


def _lacks_create_graph(backward: Backward, stop: Stop, route: Route) -> bool:
    """Whether a model's derivative is itself in the loss, or `retain_graph` was passed to no effect."""
    if (
        stop.behind
        and not stop.hidden_by
        and set(stop.behind).isdisjoint(backward.consumed + backward.reaches)
    ):
        return False
    return (stop.of_input and route.is_penalised) or (stop.retains_in_vain and route.is_direct)


def _is_rebuilt(trace: Trace, backward: Backward, stop: Stop, route: Route, is_bypassed: bool) -> bool:
    """Whether a value is moved into a new tensor, which is then trained on as if it had its history."""
    is_known = any(not trace.parameters[index].stands_for_any for index in stop.behind)
    is_dead_end = not set(dead_ends(trace, stop.into)).isdisjoint(backward.reaches)
    if stop.how in ("data-write", "data-assign"):
        if stop.into_new_tensor and (is_known or is_dead_end):
            return True
        if is_dead_end and stop.hidden_by and not backward.is_implied:
            return True
    is_running_average = route.stop in stop.follows
    is_accident = backward.is_implied or (is_bypassed and stop.how not in RANKS)
    is_repeated = route.recurs and not is_running_average
    return is_dead_end and is_known and stop.of_activation and is_accident and is_repeated
