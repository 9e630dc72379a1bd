"""Parameters whose gradient a step wants, and that a stop leaves without one."""

from collections.abc import Iterator

from gradsense.agent.counting import counted, listing
from gradsense.facts.graph import Cost
from gradsense.trace import SETTLED, Backward, Step, Trace
from gradsense.verdicts.claims import Claim, Explained, labels
from gradsense.verdicts.cuts.blame import blame
from gradsense.verdicts.cuts.suspicion import ACCIDENT, DELIBERATE, FROZEN, Suspect, likeliest, suspects
from gradsense.verdicts.ownership import holding


def starved(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames the stops that leave stepped parameters without a gradient."""
    if any(backward.routes for backward in trace.backwards):
        starvation = _Starvation(trace, explained)
        for step in trace.steps:
            if step.times >= (1 if trace.complete or step.only_reads else SETTLED):
                yield from starvation.at(step)
        if not _steps_known_weights(trace):
            yield from starvation.without_steps()


def _steps_known_weights(trace: Trace) -> bool:
    steps = (step for step in trace.steps if not step.only_reads)
    if any(not trace.parameters[index].stands_for_any for step in steps for index in step.parameters):
        return True
    return any(
        one.gradient.stepped and not (one.may_be_thawed or one.stands_for_any) for one in trace.parameters
    )


class _Starvation:
    def __init__(self, trace: Trace, explained: Explained) -> None:
        self._trace, self._explained = trace, explained
        self._told = set(explained.parameters)
        self._penalised = _only_penalised(trace)
        self._learning = {
            index
            for index, parameter in enumerate(trace.parameters)
            if parameter.gradient.assigned or (parameter.gradient.nonzero and index not in self._penalised)
        }

    def at(self, step: Step) -> Iterator[Claim]:
        """The claims for one step: errors if it gets no gradient at all, or if the stop is a side effect."""
        trace = self._trace
        is_total = step.is_empty or not (
            step.only_reads or any(trace.parameters[index].gradient.is_fed for index in step.parameters)
        )
        wanted = set(step.parameters) if is_total else self._never_trained(step)
        for backward in (trace.backwards[number] for number in step.backwards):
            while wanted := wanted - self._told:
                found = [s for s in suspects(trace, backward.routes, wanted) if self._can_be_cause(s)]
                if is_total:
                    found = [s for s in found if self._idles_optimizer(s, step, backward, wanted)]
                else:
                    found = [s for s in found if self._is_unintended(s, step)]
                if not found:
                    break
                for suspect in likeliest(found):
                    suspect = suspect._replace(lost=frozenset(wanted.intersection(suspect.stop.behind)))
                    may_be_meant = not is_total and self._may_be_a_freeze(suspect, step)
                    sure = is_total or (suspect.rank == ACCIDENT and not may_be_meant)
                    yield from self._blame(suspect, backward, step, sure, may_be_meant)
                is_total, wanted = False, wanted & self._never_trained(step)

    def without_steps(self) -> Iterator[Claim]:
        """The claims where no step is in sight: all parameters are wanted, and only accidents count."""
        trace = self._trace
        wanted = {
            index
            for index, parameter in enumerate(trace.parameters)
            if parameter.kind == "parameter" and not self._is_given_values(index)
            if not (parameter.gradient.calls or parameter.gradient.assigned)
            if parameter.may_be_thawed or not parameter.gradient.used  # as through `autograd.grad`
        }
        for backward in trace.backwards:
            found = suspects(trace, backward.routes if backward.accumulates else (), wanted - self._told)
            for suspect in likeliest([s for s in found if s.rank == ACCIDENT]):
                if suspect.route.role in ("operand", "unknown") and suspect.route.recurs:
                    yield from self._blame(suspect, backward, Step(()), sure=True)

    def _never_trained(self, step: Step) -> set[int]:
        parameters = self._trace.parameters
        return {i for i in step.parameters if i not in self._learning and not parameters[i].stands_for_any}

    def _can_be_cause(self, suspect: Suspect) -> bool:
        """False if the lost parameters get zeros by another route, which have a cause of their own."""
        gradients = (self._trace.parameters[index].gradient for index in suspect.lost)
        return any(suspect.stop.passes_zeros or got.nonzero or not got.calls for got in gradients)

    def _idles_optimizer(self, suspect: Suspect, step: Step, backward: Backward, wanted: set[int]) -> bool:
        """Whether this stop is why the step finds no gradient at all."""
        trace, stop = self._trace, suspect.stop
        if stop.how == "copy" and not (suspect.route.recurs or stop.of_activation):
            return False  # a copy is run in the place of the model, which is a matter of ownership
        is_read = any(other.only_reads and other.backwards == step.backwards for other in trace.steps)
        if stop.how == "copy" and not stop.of_activation and is_read:
            return False  # the copy's gradients may be handed to the original, as an A3C worker's are
        is_harmless = suspect.rank != ACCIDENT or suspect.route.role == "target"
        trains_others = not holding.neglected(trace, self._explained).keys().isdisjoint(backward.reaches)
        if is_harmless and trains_others and wanted <= self._learning:
            return False  # they train elsewhere: it is likelier that the optimizer holds the wrong model
        if suspect.route.role == "target" and all(trace.parameters[i].kind == "presumed" for i in wanted):
            return False  # the model in the loss may be this one, under another name
        if suspect.rank != FROZEN:
            return True
        # A caller may thaw them, but not between two passes of the loop in which they first trained.
        frozen = [trace.parameters[index] for index in suspect.lost]
        is_in_loop = step.times >= SETTLED and all(p.gradient.calls and not p.may_be_thawed for p in frozen)
        return not step.basis.is_assumed and (is_in_loop or not trace.basis.is_assumed)

    def _is_unintended(self, suspect: Suspect, step: Step) -> bool:
        """Whether a stop that starves part of an optimizer is a mistake, and not a way to freeze it."""
        trace, (stop, route, lost, _) = self._trace, suspect
        if suspect.rank == FROZEN or route.role == "target" or route.has_unused_loss:
            return False
        is_setup = step.times > 1 or stop.how in ("copy", "rewrap") or stop.target
        if is_setup and not (route.recurs or stop.listed):
            return False
        known = {index for index in lost if trace.parameters[index].kind != "presumed"}
        # A pass over a whole model's weights, as for an average or a backup, sweeps up its unused parts.
        is_of_weights = stop.how == "copy" or (lost <= set(stop.direct) and not stop.of_activation)
        if (
            is_of_weights
            and route.is_from_earlier_step
            and stop.how in ("copy", "data-read")
            and not stop.of_activation
        ):
            return False  # one model starts from the weights of another
        if ((is_of_weights or stop.may_be_data) and not known) or not self._learning.isdisjoint(stop.direct):
            return False
        if suspect.rank != ACCIDENT or stop.how == "number":
            # A temperature or a multiplier has a loss of its own, and so has what is stopped by name.
            apart = {i for i in lost & self._penalised if trace.parameters[i].is_number}
            apart |= self._penalised.intersection(stop.direct if stop.how in ("detach", "no-grad") else ())
            lost, known = lost - apart, known - apart
        if suspect.rank == ACCIDENT:
            is_setting = stop.how == "data-read" or route.role == "selector"
            return any(not (is_setting and self._is_meant_to_be_frozen(index, step)) for index in lost)
        if trace.basis.is_assumed and not (trace.complete and trace.optimizers):
            return False
        return not all(self._is_meant_to_be_frozen(index, step) for index in known.difference(step.uncertain))

    def _may_be_a_freeze(self, suspect: Suspect, step: Step) -> bool:
        """Whether what the stop starves may have been trained before, and be meant to stay as it is."""
        trace, stop = self._trace, suspect.stop
        if suspect.rank == ACCIDENT:
            is_exit = stop.how in ("numpy", "number")  # as for features that another library works on
            return is_exit and all(
                holding.is_in_eval_mode(trace, trace.parameters[i]) or self._is_meant_to_be_frozen(i, step)
                for i in suspect.lost
            )
        known = [index for index in suspect.lost if trace.parameters[index].kind != "presumed"]
        if suspect.rank != DELIBERATE or stop.is_made_differentiable:
            return False
        if stop.of_activation:  # a script that can resume loads every layer, so that alone says nothing
            return all(self._is_given_values(i) and not trace.parameters[i].may_be_fresh for i in known)
        # It covers just these weights. A caller that is out of sight may load them.
        return trace.basis.is_assumed or all(map(self._is_given_values, known))

    def _is_given_values(self, index: int) -> bool:
        parameter = self._trace.parameters[index]
        return parameter.creation.origin in ("loaded", "copied") or parameter.is_rewritten

    def _is_meant_to_be_frozen(self, index: int, step: Step) -> bool:
        """Whether it has loaded or copied weights among fresh ones, or its layer alone is in eval mode."""
        trace, parameter = self._trace, self._trace.parameters[index]
        if holding.is_in_eval_mode(trace, parameter):
            return trace.modules[holding.lineage(trace, parameter.owner)[-1]].training
        return self._is_given_values(index) and not all(map(self._is_given_values, step.parameters))

    def _blame(
        self, suspect: Suspect, backward: Backward, step: Step, sure: bool, may_be_meant: bool = False
    ) -> Iterator[Claim]:
        trace, lost = self._trace, suspect.lost
        self._told |= lost
        if suspect.route.stop in self._explained.stops:
            yield Claim((), Explained(lost))
            return
        self._explained = self._explained.joined([Explained(stops=frozenset([suspect.route.stop]))])
        period = f"{step.times} of {counted(step.times, 'step')}"
        if step.only_reads or not step.times:
            period = counted(trace.backward_calls, "backward call")
        is_penalised = lost <= self._penalised
        got = "only a penalty's" if is_penalised else "no"
        measured = f"{listing(labels(trace, lost))} had {got} gradient in {period}"
        sure = sure and (not is_penalised or suspect.stop.is_made_differentiable)
        # Any other may be a warm-up.
        is_final = sure and step.times > SETTLED and (suspect.rank == ACCIDENT or len(trace.optimizers) == 1)
        cost: Cost = "path" if is_penalised else "parameters"
        yield blame(
            trace,
            suspect,
            backward,
            cost,
            measured,
            sure=sure,
            may_be_meant=may_be_meant,
            explains=lost,
            is_final=is_final,
        )


def _only_penalised(trace: Trace) -> set[int]:
    """The parameters that only terms without any data reach, which hides that they are starved."""
    terms = [term for backward in trace.backwards for term in backward.terms]
    penalised = {index for term in terms if term.is_penalty for index in term.reaches}
    return penalised.difference(*(term.reaches for term in terms if not term.is_penalty))
