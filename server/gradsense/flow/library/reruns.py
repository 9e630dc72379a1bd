"""A custom backward that runs the model again must get what forward got."""

import ast

from gradsense.facts.functions import RebuiltModule
from gradsense.facts.modes import BadCheckpoint
from gradsense.flow.graph import ancestors
from gradsense.flow.library.application import Application
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site, span_of
from gradsense.flow.reach import parameters
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance


def _made_at(model: Instance | Data) -> Site | None:
    """The model's constructor call, if it has weights that nothing has set."""
    weights = parameters(model)
    if any(leaf.written for leaf in weights):
        return None
    if isinstance(model, Instance):
        return model.site if weights else None
    return model.made


def check(run: Run, use: Application, inner: list[LoggedBackward]) -> None:
    _check_rebuilt(run, use)
    drops = any(
        n.drops for backward in inner for n in ancestors(backward.root, lambda _, parent: parent.live)
    )
    if drops and run.log.reseeded < use.began:
        run.facts.append(BadCheckpoint(use.site.span, "differs"))


def _check_rebuilt(run: Run, use: Application) -> None:
    original, ran_at = "", None
    if use.forward_callees:
        model, ran_at = use.forward_callees[0]
        made = model.site if isinstance(model, Instance) else model.made
        callee = ran_at.node.func if type(ran_at.node) is ast.Call else None
        is_global = type(callee) is ast.Name and callee.id not in ran_at.frame.variables
        if callee and is_global and (made is None or made.time < use.site.time):
            original = ran_at.text(callee)
    for model, _ in use.backward_callees:
        made = _made_at(model)
        if made and made.time > use.began:
            run.facts.append(RebuiltModule(made.span, original, span_of(ran_at)))
            return
