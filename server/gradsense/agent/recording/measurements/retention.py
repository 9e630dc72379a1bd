"""Graphs that stay alive from one iteration to the next, and the variable that holds them."""

from __future__ import annotations

import ast
import weakref
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple

from torch import Tensor, nn

from ...counting import LONG
from ..core import graphs, optable, syntax, tensors, valueflow, variables
from ..core.graphs import Graph, Stamp, Visit
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, Incident
from ..core.sites import CallSite, Stack, outwards
from ..core.variables import is_a

_ENOUGH = 4  # graphs in one holder
_SCANS = 6  # for each place
_TRACKED = _ENOUGH << _SCANS
_LONG_WINDOW = 16
_LOOKS = (6, 24)  # steps
_CANDIDATES = 200


class _Suspect(NamedTuple):
    """Graphs that no backward had been through when they were found."""

    item: Json  # a `KeptGraphs` of the trace
    stamps: list[Stamp]
    steps: int  # how many had been taken by then


class _Pile(NamedTuple):
    """Graphs that have had their backward."""

    item: Json
    oldest: weakref.ref[Visit]


class Retention:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._alive: dict[CallSite | None, list[weakref.ref[Visit]]] = {}
        # One leaf for each call with `create_graph`.
        self._differentiable: dict[CallSite | None, set[LeafRecord]] = {}
        self._scans: Counter[object] = Counter()
        self._runs: dict[object, int] = {}  # of each operation, since the last backward
        self._usual: dict[object, int] = {}  # likewise, between the last two
        self._suspects: dict[object, _Suspect] = {}
        self._piles: dict[object, _Pile] = {}  # by the statement that stores

    def finished(self, current: Pass, frame: FrameType) -> None:
        self._usual, self._runs = self._runs, {}
        self._look_at_side_graphs(frame)
        for pile in self._piles.values():
            pile.item["is_restarted"] |= pile.oldest() is None
        earlier = self._alive.get(current.site, [])
        self._alive[current.site] = alive = [visit for visit in earlier[-_TRACKED:] if visit() is not None]
        alive.append(weakref.ref(current.visit))
        if current.creates_graph and len(self._differentiable.get(current.site, ())) < _TRACKED:
            self._differentiable.setdefault(current.site, set()).update(current.leaves[:1])
        scans = self._scans.get(current.site, 0)
        if len(alive) <= _ENOUGH << scans or scans >= _SCANS:
            return
        stepping = bool(self._run.registry.optimizers) and len(alive) < _LONG_WINDOW

        def count(graph: Graph) -> int:  # within one accumulation window, nothing piles up for long
            return len({m.visit.steps if stepping else m.visit.clock for m in graph.marks.values()})

        visits = filter(None, (reference() for reference in alive))
        if len({visit.steps if stepping else visit.clock for visit in visits}) > _ENOUGH:
            self._scans[current.site] += 1
            for item, graph in self._search(outwards(frame), count, _ENOUGH):
                self._note_pile(item, graph)

    def _note_pile(self, item: Json, graph: Graph) -> None:
        site = item["store"]["site"]
        oldest = min((mark.visit for mark in graph.marks.values()), key=lambda visit: visit.clock)
        known = self._piles.get(site)
        item.update(
            is_differentiated=True,
            keeps_activations=bool(known and known.item["keeps_activations"]) or self._has_activations(graph),
            is_restarted=bool(known and (known.item["is_restarted"] or known.oldest() is not oldest)),
            iterations=max(item["iterations"], known.item["iterations"] if known else 0),
        )
        self._piles[site] = _Pile(item, weakref.ref(oldest))
        self._run.sender.send(Incident(site, kept_graphs=[item]))

    def _has_activations(self, graph: Graph) -> bool:
        unfreed = (n for n in graph.stamps if n not in graph.marks or graph.marks[n].visit.retained)
        saved = (tensor for n in unfreed for tensor, _ in graphs.saved(n, self._run.saved_tensor_hooks))
        leaves = set(map(tensors.memory, graph.variables))
        return any(t is not None and t.numel() > 1 and tensors.memory(t) not in leaves for t in saved)

    def _look_at_side_graphs(self, frame: FrameType) -> None:
        """Searches twice, early on, for statistics and logs whose growing graphs no backward touches."""
        run = self._run
        if run.steps not in _LOOKS or self._scans["side", run.steps]:
            return
        self._scans["side", run.steps] = 1
        for item, graph in self._search(outwards(frame), _forward_passes, _ENOUGH):
            tops = [stamp for node, stamp in graph.stamps.items() if graph.consumers[node] is None]
            own = [stamp for stamp in graph.stamps.values() if stamp.stack == tops[-1].stack]
            item["steps"] = len({bisect(run.recent_steps, stamp.clock) for stamp in own}) - 1
            suspect = self._suspects.setdefault(item["store"]["site"], _Suspect(item, own, run.steps))
            suspect.item["steps"] = max(suspect.item["steps"], item["steps"])

    def graph_built(self, stack: Stack, frame: FrameType) -> None:
        """Counts an operation's nodes. If it keeps making them with no backward, finds what holds them."""
        runs = self._runs[stack] = self._runs.get(stack, 0) + 1
        if runs < _ENOUGH or runs & (runs - 1) or runs <= self._usual.get(stack, 0):
            return
        place = stack[-2:]
        frames = list(outwards(frame))
        inside = [index for index, outer in enumerate(frames) if outer.f_code.co_name == "_call_impl"]
        model = variables.local_variables(frames[inside[-1]]).get("self") if inside else None
        if not is_a(model, nn.Module):
            return
        is_training = vars(model).get("training", True)
        # In training mode only the length of the loop says that this is an evaluation.
        key, enough = (place, is_training), 2 * _ENOUGH if is_training else _ENOUGH
        suspect = self._suspects.get(key)
        if runs < (LONG if suspect else enough) or self._scans[key, runs] >= 2:
            return
        self._scans[key, runs] += 1
        if suspect:
            self._count_again(suspect, frames[inside[-1] :])
            return

        def repeats(graph: Graph) -> int:  # unlike the features of one call, which repeats its layers
            stamps = () if _is_one_result(graph) else graph.stamps.values()
            return len({s.clock for s in stamps if s.stack == stack and s.clock > self._run.last_backward})

        count = repeats if is_training else _forward_passes
        for item, graph in self._search(frames[inside[-1] :], count, enough - 1)[:1]:
            item["model_mode"] = "training" if is_training else "eval"
            self._suspects[key] = _Suspect(item, list(set(graph.stamps.values())), self._run.steps)

    def _count_again(self, suspect: _Suspect, frames: list[FrameType]) -> None:
        """A store is found while it is short, and whether it grows long decides the severity."""
        if suspect.item["iterations"] < LONG:
            for item, _ in self._search(frames, _forward_passes, LONG):
                if item["store"]["site"] is suspect.item["store"]["site"]:
                    suspect.item["iterations"] = item["iterations"]

    def so_far(self) -> Incident:
        """The graphs that no backward has used so far, and those that gradients hold."""
        items = [
            {**suspect.item, "steps_since": self._run.steps - suspect.steps}
            for suspect in list(self._suspects.values())
            if not any(stamp.differentiated for stamp in suspect.stamps)
        ]
        for site, leaves in list(self._differentiable.items()):
            gradients = [getattr(leaf.note.tensor, "grad", None) for leaf in list(leaves)]
            held = sum(gradient is not None and gradient.grad_fn is not None for gradient in gradients)
            if held and site is not None:
                store = {"site": site, "how": "attribute", "name": ".grad"}
                items.append(
                    {"store": store, "iterations": held, "is_differentiated": True, "keeps_activations": True}
                )
        return Incident(None, kept_graphs=items)

    def _search(
        self, frames: Iterable[FrameType], count: Callable[[Graph], int], enough: int
    ) -> list[tuple[Json, Graph]]:
        """A `KeptGraphs` for each variable that holds enough graphs, as `count` counts them."""
        found = []
        candidates = [
            (name, value, _with_graphs(value)) for name, value in variables.held(frames, self._run.locator)
        ]
        # A sum is a better answer than the dictionary that holds it, and an inner list than an outer one.
        candidates = [
            c for c in candidates if c[2] and (len(c[2]) > 2 or not c[0].endswith("]") or _is_sum(c[2][0]))
        ]
        candidates.sort(key=lambda c: (not is_a(c[1], Tensor), -len(c[0])))
        claimed: set[Any] = set()
        for name, value, members in candidates[:_CANDIDATES]:
            if count is _forward_passes and graphs.stamp_of(members[-1].grad_fn).differentiated:
                continue
            graph = Graph(member.grad_fn for member in members if member.grad_fn not in claimed)
            graphs_held = count(graph)
            container = None if is_a(value, Tensor) else name
            if graphs_held >= enough and (store := self._store(members[-1], container)):
                leaves = map(self._run.registry.known, graph.variables)
                trained = {leaf for leaf in leaves if leaf and (leaf.is_parameter or leaf.optimizers)}
                found.append(({"store": store, "parameters": trained, "iterations": graphs_held}, graph))
                claimed.update(graph.stamps)
        return found

    def uncopyable(self, tensor: Tensor) -> FactMessage | None:
        """The fact for a tensor that `deepcopy` has refused, since it was stored with its graph."""
        store = self._store(tensor, None)
        if store is None:
            return None
        fields = {"name": store["name"], "value": store["value"], "scalar": store["is_number"]}
        return FactMessage(
            "GraphRetained", store["site"], how="sum" if store["is_sum"] else "state", **fields
        )

    def _store(self, tensor: Tensor, container: str | None) -> Json | None:
        stamp = graphs.stamp_of(tensor.grad_fn)
        if not stamp.stack:
            return None
        store, name = valueflow.storing_statement(stamp.stack)
        if container is not None:
            how = "container"
            store, name = self._filling(container, store, name)
        else:
            if stamp.in_place:
                store, name = stamp.stack[0].statement, syntax.name_of(syntax.receiver(stamp.stack[0].node))
            how = "sum" if _is_sum(tensor) and _adds_to_itself(store, name) else "state"
        for inner, caller in zip(stamp.stack, stamp.stack[1:2]):
            if _feeds_a_meter(caller, inner):
                # A meter is for numbers: the mistake is in what it was fed.
                store, name, how = caller.statement, syntax.name_of(syntax.receiver(caller.node)), "sum"
        return {
            "site": store,
            "how": "container" if how == "container" else "variable",
            "name": name,
            "is_sum": how == "sum",
            "value": _stored_value(store, name),
            "is_number": tensor.numel() == 1,
        }

    def _filling(self, container: str, store: ast.AST, name: str) -> tuple[ast.AST, str]:
        """The statement that fills `container`, where following the value did not lead to it."""
        key = _last_name(container)
        if _last_name(name) == key:
            return store, name
        files = self._run.locator.user_files
        fillings = [
            call
            for mention in (
                *valueflow.mentions_anywhere(files, key),
                *valueflow.mentions_anywhere(files, "." + key),
            )
            if (call := syntax.enclosing(mention, ast.Call))
            and syntax.called(call) in valueflow.STORING_METHODS
            if mention in ast.walk(call.func)
        ]
        if not fillings:
            return store, name
        item = container[container.rindex(key) :]  # `history['dev']`, where several lists share a name
        call = max(fillings, key=lambda call: ast.unparse(syntax.receiver(call)).endswith(item))
        return syntax.statement(call), syntax.name_of(syntax.receiver(call))


def _with_graphs(value: Any) -> list[Tensor]:
    members = [value] if is_a(value, Tensor) else variables.contents(value, Tensor)
    return [member for member in members if graphs.node_of(member) is not None]


def _feeds_a_meter(caller: CallSite, inner: CallSite) -> bool:
    """Whether it calls a method, for no result, that does arithmetic only on what it is given."""
    method, call = syntax.scope(inner.node), caller.node
    if not isinstance(method, ast.FunctionDef) or not isinstance(call, ast.Call):
        return False
    if not isinstance(call.func, ast.Attribute) or call.func.attr != method.name:
        return False
    own, *given = [argument.arg for argument in method.args.args] or [""]
    computed = {name.id for name in syntax.within(method, ast.Name) if isinstance(name.ctx, ast.Store)}
    read = {name.id for name in syntax.within(inner.statement, ast.Name)}
    runs_a_part = any(
        syntax.name_of(syntax.receiver(made)) == own for made in syntax.within(inner.statement, ast.Call)
    )
    is_fed = bool(given) and computed.isdisjoint(read) and not runs_a_part
    return is_fed and isinstance(syntax.parent(call), ast.Expr)


def _is_sum(tensor: Tensor) -> bool:
    return graphs.stamp_of(tensor.grad_fn).operation in optable.ADDING


def _last_name(expression: str) -> str:
    while expression.endswith("]"):
        expression = expression[: expression.rindex("[")]
    return expression.rpartition(".")[2]


def _adds_to_itself(store: ast.AST, name: str) -> bool:
    value = getattr(store, "value", None)
    operands = (value.left, value.right) if isinstance(value, ast.BinOp) else ()
    return isinstance(store, ast.AugAssign) or name in map(syntax.name_of, operands)


def _stored_value(store: ast.AST, name: str) -> ast.AST | None:
    value = getattr(store, "value", None)
    if isinstance(store, ast.Expr):
        value = value.args[0] if isinstance(value, ast.Call) and value.args else None
    elif isinstance(store, ast.Assign) and isinstance(value, ast.BinOp) and _adds_to_itself(store, name):
        value = value.right if syntax.name_of(value.left) == name else value.left
    is_several = isinstance(value, (ast.Tuple, ast.List, ast.Dict)) or len(syntax.targets(store)) > 1
    return None if is_several else value


def _forward_passes(graph: Graph) -> int:
    """How often the statement that made the held values has run, in a graph that no backward has seen."""
    tops = [
        graph.stamps[node] for node, user in graph.consumers.items() if user is None and node in graph.stamps
    ]
    if not tops or any(stamp.differentiated for stamp in tops):
        return 0
    top = tops[-1]
    if len(tops) > 1 and top.stack and _is_local_to_forward(*valueflow.storing_statement(top.stack)):
        return 0  # the outputs of each layer in one pass
    if len(tops) == 1 and any(map(_is_in_loop_of_forward, top.stack)):
        return 0  # one deep pass
    is_chain = (
        len(tops) == 1
        and top.site is not None
        and top.site.operation == top.operation
        and not _is_stacked(top)
    )
    return len({stamp for stamp in (graph.stamps.values() if is_chain else tops) if stamp.stack == top.stack})


def _is_one_result(graph: Graph) -> bool:
    """Whether it is one value built on no earlier one of its kind, however many operations it took."""
    tops = [stamp for node, stamp in graph.stamps.items() if graph.consumers[node] is None]
    if len(tops) != 1:
        return False
    others = set(graph.stamps.values()) - set(tops)
    return len({stamp.stack == tops[0].stack for stamp in others}) < 2


def _is_local_to_forward(store: ast.AST, name: str) -> bool:
    return getattr(syntax.scope(store), "name", "") == "forward" and name.isidentifier()


def _is_in_loop_of_forward(site: CallSite) -> bool:
    return site.function == "forward" and syntax.enclosing(site.node, ast.For, ast.While) is not None


def _is_stacked(stamp: Stamp) -> bool:
    """Whether the statement may repeat within a single pass, as in blocks of one class in a Sequential."""
    is_in_forward = bool(stamp.stack) and stamp.stack[0].function == "forward"
    return is_in_forward and not stamp.in_place and "." not in valueflow.storing_statement(stamp.stack)[1]
