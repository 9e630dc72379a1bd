"""The entry point of the static map: runs a file's roots, and exports those that lead to a backward."""

from collections.abc import Callable
from functools import partial

from gradsense.flow import harness
from gradsense.flow.analysis import Project, is_about_autograd
from gradsense.flow.graph import CONSTANT
from gradsense.flow.mapping.export import MapExport, is_telling
from gradsense.flow.mapping.reading import FUEL, Definition, MapInterpreter
from gradsense.flow.reach import tensors_in
from gradsense.flow.roots import Root, roots
from gradsense.flow.stack import with_deep_stack
from gradsense.flow.values import Class, Function
from gradsense.source.text import Source
from gradsense.trace import Trace


@with_deep_stack
def traces_of(source: Source, project: Project, covered: set[Definition]) -> list[Trace]:
    """Adds to `covered` the functions whose effect on gradients these traces show."""
    run = MapInterpreter(source, project)
    traces = []
    for root in roots(run, set()) if is_about_autograd(source) else ():
        if start := _start_of(run, root):
            run.begin("program" if root.kind == "program" else "training", FUEL)
            run.callees, run.visited = [], set()
            start()
            if run.log.backwards:
                traces.append(MapExport(run, _assumption(root)).trace())
                covered |= run.visited if is_telling(traces[-1]) else set()
    return [trace for trace in traces if trace.backwards]


def _assumption(root: Root) -> str:
    if root.subject is None:
        return ""
    if root.kind == "forward":
        return f"the scalars that `{root.subject.name}` returns are losses; no caller is in sight"
    return f"`{root.subject.name}` is run with unknown arguments; no caller is in sight"


def _start_of(run: MapInterpreter, root: Root) -> Callable[[], None] | None:
    subject = root.subject
    if type(subject) is Class:
        hooks = [subject.members.get(name) for name in ("training_step", "compute_loss", "forward")]
        hook = next((hook for hook in hooks if type(hook) is Function), None)
        if hook is None or hook.node in run.entered:
            return None
        if root.kind == "forward":
            return partial(_assume_training, run, subject, hook)
    return root.start if root.kind in ("program", "training") else None


def _assume_training(run: MapInterpreter, cls: Class, forward: Function) -> None:
    """Runs a model once, and takes the scalars that it returns for its losses."""
    model = harness.new_instance(run, cls)
    harness.forget_state(run, model, only_flags=True)
    call = harness.call_for(run, forward, 1, CONSTANT)
    run.call_method(model, "parameters", call.having())
    result = run.call(forward, call.after(model))
    losses = [data for data in tensors_in(result) if data.scalar and (data.node.live or data.node.cuts)]
    if losses:
        harness.assume_backward(run, losses, harness.exit_site(run, call.node))
