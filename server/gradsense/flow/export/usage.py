"""What a run did with the gradients of its leaves, summed up for the exports."""

from gradsense.flow.graph import OPAQUE, union
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site
from gradsense.flow.run import Run
from gradsense.flow.values import Instance

CONSUMING = ("step", "update", "read", "unknown")


class Usage:
    """Masks of leaves, by what happens to them in one root."""

    def __init__(self, run: Run) -> None:
        log = self.log = run.log
        self.held = union(optimizer.held for optimizer in log.optimizers)
        self.perhaps_held = union(optimizer.perhaps_held for optimizer in log.optimizers)
        self.reached = union(backward.reached for backward in log.backwards if backward.accumulates)
        self.stepped = union(event.leaves for event in log.events if event.kind in ("step", "update"))
        lost = union(cut.lost for backward in log.backwards for cut in run.cuts_in(backward.root.cuts))
        touched = union(event.leaves for event in log.events if event.kind not in ("unknown", "rescale"))
        self.involved = self.held | lost | touched | union(backward.reached for backward in log.backwards)
        self.leaves = list(run.leaves_in(self.involved))
        self.presumed = union(leaf.bit for leaf in self.leaves if leaf.kind == "presumed") | OPAQUE
        self.written = union(leaf.bit for leaf in self.leaves if leaf.written)
        self.inputs = union(leaf.bit for leaf in self.leaves if leaf.kind == "input")
        self.cared_for = self.held | log.asked | log.managed_elsewhere
        # Leaves set on top of a computed value, whose gradient nobody looks at.
        self.dead_ends = ~self.cared_for & union(
            leaf.bit for leaf in self.leaves if leaf.rewraps and (leaf.kind == "tensor" or leaf.site.recurs)
        )
        self.next_optimizer: dict[LoggedBackward, Instance] = {}
        self.consumed = self._consumed()

    @property
    def neglected(self) -> int:
        """Leaves that get a gradient which nothing looks at, for no reason told so far."""
        return self.reached & ~(self.cared_for | self.log.explained | self.dead_ends | self.inputs)

    def _consumed(self) -> dict[LoggedBackward, int]:
        """For each backward, the leaves whose gradient is put to use before it is cleared."""
        consumed: dict[LoggedBackward, int] = {}
        upcoming, optimizer = 0, None
        for event in reversed(self.log.events):
            if event.kind in CONSUMING:
                upcoming |= event.leaves
                optimizer = event.optimizer if event.kind == "step" else optimizer
            elif event.kind == "clear" and not event.site.guard:
                upcoming &= ~event.leaves
            elif event.backward:
                consumed[event.backward] = upcoming
                if optimizer:
                    self.next_optimizer[event.backward] = optimizer
        return consumed

    def changed_between(self, leaves: int, first: Site, second: Site) -> int:
        """Those of `leaves` that a step or an update by hand changes between the two sites."""
        return leaves & union(
            event.leaves
            for event in self.log.events
            if event.kind in ("step", "update") and first.time < event.site.time < second.time
        )
