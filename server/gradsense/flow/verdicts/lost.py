"""Gradients that the code evidently wants and does not get: of a whole loss, or of some parameters."""

from gradsense.facts.parameters import Unoptimized
from gradsense.flow.graph import OPAQUE, CutPoint, depends_on, union
from gradsense.flow.library.operations import LOSSES
from gradsense.flow.log import LoggedBackward, LoggedEvent
from gradsense.flow.run import Run
from gradsense.flow.verdicts import terms
from gradsense.flow.verdicts.blame import ACCIDENT, FROZEN, Suspect, likeliest, report, suspects
from gradsense.flow.verdicts.usage import Usage


def judge(run: Run, usage: Usage) -> None:
    alive = []
    for backward in run.log.backwards:
        if backward.explained:
            for cut in run.cuts_in(backward.suspects):
                report(run, Suspect(cut, cut.source, ""), "path", backward.wanted, backward.site, sure=False)
            continue
        if backward.wanted_in_vain:
            _zero_derivative(run, backward)
        elif not backward.assumed and not backward.root.live & (~usage.phantom | backward.wanted):
            _dead_loss(run, usage, backward)
        elif backward.accumulates and not backward.inner and backward.root.cuts:
            alive.append(backward)
    if not alive:
        return
    _starved_at_steps(run, usage)
    for backward in alive:
        if not usage.stepped & ~OPAQUE:
            _starved_without_optimizer(run, usage, backward)
        terms.judge(run, usage, backward)


def _zero_derivative(run: Run, backward: LoggedBackward) -> None:
    lost = backward.wanted_in_vain
    found = suspects(backward.root, lost)
    found = found or [Suspect(cut, cut.source, "") for cut in run.cuts_in(backward.suspects)]
    for suspect in likeliest(found):
        report(run, suspect, "derivative", lost, backward.site)


def _dead_loss(run: Run, usage: Usage, backward: LoggedBackward) -> None:
    root = backward.root
    optimizer = usage.next_optimizer.get(backward)
    own = optimizer.held & ~OPAQUE if optimizer else 0
    # What another optimizer trains with a loss of its own is not what this one misses.
    elsewhere = usage.held & usage.reached & ~own if optimizer else 0
    wanted = (own, usage.cared_for & ~(OPAQUE | elsewhere), run.all_leaves & ~elsewhere)
    found = next(filter(None, (suspects(root, leaves) for leaves in wanted)), [])
    found = [s for s in found if s.cut.lost > OPAQUE or s.cut.of_tensor or s.cut.hidden_by]
    if any(suspect.rank == FROZEN and suspect.cut.lost & run.log.surrendered for suspect in found):
        found = [suspect for suspect in found if suspect.rank != FROZEN]
    lost = union(suspect.cut.lost for suspect in found)
    kinds = {leaf.kind for leaf in run.leaves_in(lost & ~OPAQUE)}
    if root.live and kinds == {"tensor"} and not lost & usage.cared_for:
        return  # an input is copied into a new leaf, and nothing wants the gradient of the original
    run.log.explained |= lost | root.live
    if not any(cut.explained for cut in run.cuts_in(root.cuts) if cut.how == "no-grad"):
        for suspect in likeliest(found):
            report(run, suspect, "loss", lost, backward.site)


def _starved_at_steps(run: Run, usage: Usage) -> None:
    log = run.log
    never = ~(usage.reached | log.escaped | usage.phantom | OPAQUE)
    fed = 0  # leaves that may have got a gradient since their last step
    recent: list[LoggedBackward] = []
    stepping = False
    for event in log.events:
        if event.backward:
            recent = [event.backward] if stepping else [*recent[-8:], event.backward]
            stepping = False
        if event.kind in ("backward", "assign", "unknown"):
            fed |= event.leaves
        elif event.kind == "clear" and not event.site.guard:
            fed &= ~event.leaves
        elif event.kind == "step" or event.kind == "read":
            whole = event.kind == "step" and not event.leaves & (fed | log.escaped)
            starved = (event.leaves if whole else event.leaves & never) & ~log.explained
            if starved:
                _blame_starving(run, usage, event, recent, starved, whole)
            stepping |= event.kind == "step"


def _blame_starving(
    run: Run, usage: Usage, event: LoggedEvent, recent: list[LoggedBackward], starved: int, whole: bool
) -> None:
    for backward in reversed(recent):
        found = suspects(backward.root, starved)
        if not starved & ~usage.reached and backward.reached & usage.neglected & ~usage.presumed:
            # They train elsewhere: it is likelier that the optimizer holds the wrong model.
            found = [suspect for suspect in found if suspect.rank == ACCIDENT]
        if whole and not starved & ~usage.reached and _trains_a_copy(run, event, backward, found):
            return
        if not starved & ~usage.presumed:  # the model in the loss may be this one, under another name
            found = [suspect for suspect in found if suspect.aside != "target"]
        if not whole:
            found = [suspect for suspect in found if _is_unintended(run, usage, event, suspect, starved)]
        elif run.log.kind != "program" or event.site.guard != backward.site.guard[: len(event.site.guard)]:
            found = [suspect for suspect in found if suspect.rank != FROZEN]
        for suspect in likeliest(found):
            report(run, suspect, "parameters", starved, backward.site, whole or suspect.rank == ACCIDENT)
            run.log.explained |= suspect.cut.lost & starved
        if found:
            return


def _trains_a_copy(run: Run, step: LoggedEvent, backward: LoggedBackward, found: list[Suspect]) -> bool:
    """A trained model was copied once, and the copy is run with the optimizer of the original."""
    copy = next((suspect.cut for suspect in found if suspect.cut.how == "copy" and not suspect.recurs), None)
    if copy and step.optimizer and step.optimizer.site.time < copy.site.time:  # else that was built wrong
        run.log.explained |= backward.reached | step.leaves
        names = run.names_of(backward.reached)
        run.facts.append(Unoptimized(copy.site.span, "replaced", names, step.optimizer.site.span))
    return copy is not None


def _is_unintended(run: Run, usage: Usage, event: LoggedEvent, suspect: Suspect, starved: int) -> bool:
    """Part of what an optimizer holds gets nothing. People also freeze a part that way on purpose."""
    cut = suspect.cut
    lost = cut.lost & starved
    if suspect.rank == FROZEN or suspect.aside == "target":
        return False
    if (
        not suspect.recurs
        and not cut.listed
        and (event.site.loops or cut.how in ("copy", "rewrap") or cut.target)
    ):
        return False
    if (cut.how == "copy" and not lost & ~usage.presumed) or _has_unused_loss(run, cut, lost):
        return False
    if suspect.rank == ACCIDENT:
        is_setting = cut.how == "data-read" or suspect.aside == "selector"
        return not is_setting or bool(lost & ~usage.written)
    if not run.log.complete or (run.log.kind != "program" and not run.log.optimizers):
        return False
    lost &= ~usage.perhaps_held & ~usage.presumed
    if event.leaves & ~usage.written:
        lost &= ~usage.written  # a target network or a loaded backbone
    return bool(lost) and not _is_in_eval_mode(run, lost)


def _has_unused_loss(run: Run, cut: CutPoint, lost: int) -> bool:
    """The same parameters also reach, uncut, a loss that is then forgotten: that is the likelier cause."""
    losses = [
        s.node for s in run.log.stores if s.node.op in LOSSES and s.node.live & lost and not s.node.passes
    ]
    return any(not depends_on(cut.source, loss) for loss in losses)


def _is_in_eval_mode(run: Run, lost: int) -> bool:
    """While the rest of the model is not."""
    layers = [leaf.layer for leaf in run.leaves_in(lost) if leaf.layer]
    return bool(layers) and all(layer.pretrained and not layer.root.pretrained for layer in layers)


def _starved_without_optimizer(run: Run, usage: Usage, backward: LoggedBackward) -> None:
    """No step is in sight, so every parameter is taken as meant to train, but only accidents count."""
    trainable = union(leaf.bit for leaf in usage.leaves if leaf.kind == "parameter" and not leaf.written)
    starved = trainable & ~(usage.reached | run.log.escaped | run.log.explained)
    for suspect in likeliest(
        [s for s in suspects(backward.root, starved) if s.rank == ACCIDENT] if starved else []
    ):
        if not suspect.aside and suspect.recurs:
            report(run, suspect, "parameters", starved, backward.site)
