"""Ends a value's history between two steps. Detaching where it is stored would freeze what made it."""

import ast
import re

from gradsense.facts.graph import GraphReused
from gradsense.findings import Fix
from gradsense.rules.editing.code import Code, local_names, statements_of
from gradsense.rules.editing.instances import instances_of, local_names_at
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    Function,
    assignment,
    callee,
    calls,
    last_name,
    mentions,
    need,
    number,
    path,
    reads,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import drop_retain_graph, end_of_step
from gradsense.rules.editing.writes import written_by


@optional
def cut_at_boundary(loop_code: Code, code: Code, fact: GraphReused, store: ast.stmt) -> Fix:
    patch = Patch(loop_code)
    backward = loop_code.statement_at(fact.first or fact.second)
    name = _stored_name(code, store, fact.name)
    need(_is_carried(code, store, name))
    holder = (
        re.sub(r"\[[^\[]*\]$", "", fact.holder) if _slots(store) else fact.holder
    )  # all slots, not the last
    holder = holder or _as_seen_from(loop_code, backward, code, store, name)
    if not holder and loop_code is code and code.leading_to([store], backward):
        # A helper takes the whole step and returns the state, whose type a probe may not have seen.
        need(fact.is_tuple or not calls(code.tree, "LSTM", "LSTMCell") or _carried_together(store, name))
        holder, backward = name, store
    need(holder)
    last = end_of_step(loop_code, backward)
    if fact.how == "uncleared":
        # Lists that are filled together stay in step only if they are emptied together.
        need(len({code.text(call.func) for call in calls(code.block(store), "append")}) < 2)
        title, line = f"Empty `{holder}` after each step", f"{holder}.clear()"
    elif fact.how == "running-loss" and (start := _starting_value(code, store, name, holder)):
        title, line = f"Reset `{holder}` after each step", f"{holder} = {start}"
    else:
        title, line = f"Detach `{holder}` between steps", _detaching(code, holder, fact, store)
        if len(parts := _carried_together(store, holder)) > 1:
            line = f"{', '.join(parts)} = {', '.join(f'{part}.detach()' for part in parts)}"
    if store in loop_code.after(last) and fact.how == "carried":
        last = store
    if fact.how in ("uncleared", "running-loss"):  # what reports on it comes first
        last = [last, *(item for item in loop_code.after(last) if mentions(item, holder))][-1]
    need(not isinstance(last, ast.Return))
    patch.insert_after(last, line)
    drop_retain_graph(patch, fact.first)
    return patch.fix(title)


def _is_carried(code: Code, store: ast.stmt, name: str) -> bool:
    """False for a variable that each iteration assigns before it reads it, whatever graph it shares."""
    loops = code.loops(store)
    if "." in name or not loops or not assignment(store) or _slots(store):
        return True
    functions = [item for item in statements_of(code.scope(store)) if isinstance(item, Function)]
    is_read_first = any(use.lineno <= (store.end_lineno or 0) for use in mentions(loops[-1], name))
    return is_read_first or any(name in reads(item) - local_names(item) for item in functions)


def _carried_together(store: ast.stmt, name: str) -> list[str]:
    """The names that are carried as one state: `h` and `c`, in `h, c = cell(x, (h, c))`."""
    groups = [[path(part) for part in group.elts] for group in walk(store, ast.Tuple)]
    carried = reads(store) & writes(store)
    return next((parts for parts in groups if name in parts and carried.issuperset(parts)), [])


def _stored_name(code: Code, store: ast.stmt, reported: str) -> str:
    stored = writes(store)
    matching = [
        name for name in stored if name.rpartition(".")[2] == reported.partition("[")[0].rpartition(".")[2]
    ]
    return need(matching or (list(stored) if len(stored) == 1 else None))[0]


def _slots(store: ast.stmt) -> list[ast.Subscript]:
    return [slot for slot in walk(store, ast.Subscript) if isinstance(slot.ctx, ast.Store)]


def _detaching(code: Code, holder: str, fact: GraphReused, store: ast.stmt) -> str:
    def detached(value: str) -> str:
        if not fact.is_tuple:
            return f"{value}.detach()"
        may_have_fields = {"NamedTuple", "namedtuple"} & set(map(last_name, walk(code.tree, ast.expr)))
        rebuild = f'getattr({value}, "_make", tuple)' if may_have_fields else "tuple"
        return f"{rebuild}(part.detach() for part in {value})"

    slots = _slots(store)
    if not slots or fact.how != "carried":
        return f"{holder} = {detached(holder)}"
    container = code.origin(slots[0].value)
    need(
        fact.is_tuple or len(slots) > 1 or not calls(code.tree, "LSTM", "LSTMCell")
    )  # a probe does not look inside the container
    if all(isinstance(getattr(slot.slice, "value", None), str) for slot in slots):
        entries = [f"{holder}[{code.text(slot.slice)}]" for slot in slots]
        return "\n".join(f"{entry} = {detached(entry)}" for entry in entries)
    if isinstance(container, ast.Dict | ast.DictComp) or callee(container).endswith("dict"):
        return f"{holder} = {{key: {detached('state')} for key, state in {holder}.items()}}"
    if code.qualified(container).startswith("torch."):
        return f"{holder} = {holder}.detach()"
    return f"{holder} = [{detached('state')} for state in {holder}]"


def _starting_value(code: Code, store: ast.stmt, name: str, holder: str) -> str:
    """What a running loss starts from, unless something after the loop wants its total."""
    loops = code.loops(store)
    loop = next((item for item in loops if calls(item, "backward")), loops[0] if loops else None)
    if loop and holder == name and mentions(code.following(loop), name):
        return ""
    uses = mentions(store, name) or [written_by(store)]
    start = code.origin(uses[0])
    return code.text(start) if is_zero(start) else "0"


def is_zero(start: ast.expr) -> bool:
    """Whether it is `0` or `torch.tensor(0.0)`, as a sum of losses starts from."""
    if isinstance(start, ast.Call) and start.args and callee(start) in ("tensor", "zeros"):
        return number(start.args[0]) == (callee(start) == "zeros")
    return number(start) == 0


def _as_seen_from(loop_code: Code, backward: ast.stmt, code: Code, store: ast.stmt, name: str) -> str:
    """An expression for the stored value that is valid beside the backward, or ""."""
    if loop_code is not code:
        return ""
    if code.scope(store) is code.scope(backward):
        return name
    owner = code.enclosing(store, ast.ClassDef)
    if not name.startswith("self.") or not owner:
        return name if name not in local_names(code.scope(store)) | local_names_at(code, backward) else ""
    instances = instances_of(code, owner, backward)
    return instances[0] + name.removeprefix("self") if len(instances) == 1 else ""
