"""Finds the row of the table that describes a call, and what that row says the call keeps for backward."""

import re
from collections.abc import Sequence
from functools import cache

from gradsense.flow.choices import constant, settle
from gradsense.flow.graph import OPAQUE, union
from gradsense.flow.library.operations import OPERATIONS, Operation
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Value

EINSUM = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)")
# Python's and torch's words, where they are attributes, calls or imports, and so no variable of the user's.
_COMPLEX = r"(?:(?:view_as_)?complex\d*|cfloat|cdouble|chalf|\w?\w?fft[2n]?|stft|polar|eig|eigvals)\b"
COMPLEX_NUMBERS = re.compile(rf"(?<!self)\.{_COMPLEX}|\b{_COMPLEX}\(|import\b.*\b{_COMPLEX}|\b\d[\d.e]*j\b")


class Form:
    """A call of an operation, with its arguments by the names that its row has for them."""

    __slots__ = ("arguments", "row")

    def __init__(self, row: Operation, arguments: dict[str, Value]) -> None:
        self.row = row
        self.arguments = arguments


_words = cache(str.split)


@cache
def _claims(saves: str) -> list[tuple[str, list[str]]]:
    parts = (claim.partition(":") for claim in saves.split())
    return [(name, causes.split(",") if causes else []) for name, _, causes in parts]


def positional(name: str, operands: Sequence[Value]) -> Form | None:
    row = OPERATIONS.get(name)
    return row and Form(row, dict(zip(_words(row.parameters), operands, strict=False)))


def of_call(run: Run, name: str, call: Call, namespace: str = "") -> Form | None:
    """The table's row for a call, with its arguments by name. None if the table does not know it."""
    key = qualified if (qualified := f"{namespace}.{name}") in OPERATIONS else name
    form = positional(key, call.args)
    if form is None:
        return None
    row, arguments = form.row, form.arguments
    arguments |= call.keywords
    if "axis" in arguments:  # torch takes NumPy's word too
        arguments["dim"] = arguments.pop("axis")
    if row.option:
        row = OPERATIONS.get(key + _variant(run, arguments.get(row.option), call.open), row)
    elif key == "einsum":
        return _einsum(run, call) or form
    elif "real-step" in row.traits and _is_real(run, arguments.get("input")):
        row = Operation("step")
    form.row = row
    return None if row.effect == "unknown" else form


def _variant(run: Run, option: Value | None, is_open: bool) -> str:
    if option is None or settle(run, option) is NONE:
        return "=?" if is_open else ""
    value = constant(run, option)
    return f"={value}" if isinstance(value, str) else "=number" if isinstance(value, int | float) else "=?"


def _is_real(run: Run, value: Value | None) -> bool:
    """Whether it comes from this file's own weights alone, and the file makes no complex number."""
    if type(value) is not Data or value.node.live & OPAQUE:
        return False
    leaves = list(run.leaves_in(value.node.live))
    sources = {run.frame.source, *(leaf.site.frame.source for leaf in leaves)}
    return all(leaf.kind in ("parameter", "tensor") for leaf in leaves) and not any(
        COMPLEX_NUMBERS.search(source.bare_text) for source in sources
    )


def _einsum(run: Run, call: Call) -> Form | None:
    """The form of an `einsum` of two operands."""
    # Two operands are multiplied as batches of matrices. One is copied unless it is already laid out so.
    equation = constant(run, call.get(0))
    found = EINSUM.fullmatch(equation.replace(" ", "")) if isinstance(equation, str) else None
    if found is None or len(call.args) != 3:
        return None
    left, right, output = found.groups()
    summed = "".join(sorted(set(left + right) - set(output)))

    def is_laid_out(own: str, other: str) -> bool:
        batch = "".join(letter for letter in output if letter in own and letter in other)
        free = "".join(letter for letter in output if letter in own and letter not in other)
        is_plain = len(set(own)) == len(own) and all(letter in other for letter in summed if letter in own)
        shared = "".join(letter for letter in summed if letter in own)
        return is_plain and (not shared or all(group in own for group in (batch, free, shared)))

    claims = {"left:right": is_laid_out(left, right), "right:left": is_laid_out(right, left)}
    row = Operation("compute", " ".join(filter(claims.get, claims)), "*", traits="autocast")
    return Form(row, {"left": call.args[1], "right": call.args[2]})


def _tensors(run: Run, form: Form, names: Sequence[str]) -> list[Data]:
    given = (settle(run, form.arguments[name]) for name in names if name in form.arguments)
    return [value for value in given if type(value) is Data]


def _is_needed(run: Run, causes: list[Data], inputs: Sequence[Data]) -> bool:
    """Whether one of the causes requires grad, or else the result does not either."""
    nodes = [data.node.under(run.guard) for data in causes]
    if any(node.sure or node.from_model for node in nodes):
        return True
    # Beside known weights, or an input that is taken to be trained, what we cannot read counts as data.
    live = union(node.live for node in nodes)
    others = [data.node for data in inputs if data not in causes]
    return not any(
        node.sure or (node.live & ~live > OPAQUE if live > OPAQUE else node.live) for node in others
    )


def saved_by(run: Run, form: Form, inputs: Sequence[Data]) -> list[Data]:
    """The tensors that it saves. The caller has put its results among the arguments."""
    saved: list[Data] = []
    is_cast = run.autocast is not None and "autocast" in form.row.traits
    for name, causes in _claims(form.row.saves):
        if not causes or _is_needed(run, _tensors(run, form, causes), inputs):
            found = _tensors(run, form, (name,))
            found = [
                data for data in found if not (data.has_uneven_rows and form.row is OPERATIONS["linear"])
            ]
            saved += [data for data in found if data.integral] if is_cast and name != "result" else found
    return saved


def holds(run: Run, form: Form) -> bool:
    """Whether a second backward through it may raise."""
    names = form.row.holds
    return names == "*" or any(data.node.live for data in _tensors(run, form, names.split()))
