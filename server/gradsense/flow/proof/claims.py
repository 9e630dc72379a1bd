"""Runs a file for the proof, and states which claims about its old forms hold."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, get_args

from gradsense.facts.modes import Claim, Proof
from gradsense.findings import Span
from gradsense.flow.old_forms import imports_of_variable, spans_in
from gradsense.flow.proof.definitions import Prover
from gradsense.flow.proof.ledger import OutOfFuelError
from gradsense.flow.proof.modules import FOREIGN
from gradsense.flow.proof.things import NEVER, Arguments, Value, join, reachable
from gradsense.source.text import Source

if TYPE_CHECKING:
    from gradsense.flow.analysis import Project

FUEL_PER_PROGRAM, FUEL_PER_LINE, FUEL_PER_ENTRY = 12_000, 10, 1_000  # in expressions
MOST_ENTRIES = 40
CLAIMS: tuple[Claim, ...] = get_args(Claim)
Entry = tuple[ast.ClassDef | None, ast.FunctionDef]


def prove(
    source: Source,
    project: "Project",
    wanted: Collection[Span],
    lines: Collection[int],
    known: Collection[str],
    *,
    is_program: bool,
) -> list[Proof]:
    """What is proven of each old form in the file.

    `wanted` are the old forms that the file is known to reach, and `lines` are where it does.
    `known` are the paths of the files parsed so far. Of the others, only a script's imports are read.
    """
    prover = Prover(source, project, known, is_script=is_program or _runs_itself(source))
    proofs = dict.fromkeys(wanted, frozenset[Claim]())
    fuel = FUEL_PER_PROGRAM + FUEL_PER_LINE * len(source.lines)
    if _finishes(prover, fuel, partial(_run_file, prover), assuming=False) and prover.is_ordinary:
        proofs.update(dict.fromkeys(map(source.span, imports_of_variable(source)), frozenset(CLAIMS)))
        entries = list(_entries(source, lines))
        prover.leading = {node for _, node in entries}
        for owner, node in entries if len(entries) <= MOST_ENTRIES else ():
            if node not in prover.entered:
                _finishes(prover, FUEL_PER_ENTRY, partial(_enter, prover, owner, node), assuming=True)
                prover.doubt(prover.writes if is_program and node.name != "__init__" else ())
    elif prover.is_script:  # it may call anything that it has imported, at any time
        for scope in prover.files.values():
            proofs.update(dict.fromkeys(spans_in(scope.source), frozenset()))
    for site, file in prover.sites.items():
        if (span := file.span(site)) in proofs or prover.is_script:
            holding = [claim for claim in CLAIMS if (site, claim) not in prover.doubts]
            proofs[span] = frozenset(holding if "modern" in holding else ())
    return [Proof(site, claims) for site, claims in proofs.items()]


def _finishes(prover: Prover, fuel: int, run: Callable[[], None], *, assuming: bool) -> bool:
    prover.begin(fuel, assuming=assuming)
    try:
        run()
        prover.conclude()
    except (OutOfFuelError, RecursionError):
        prover.doubt(prover.visited)
        return False
    return True


def _runs_itself(source: Source) -> bool:
    statements = source.tree.body[bool(ast.get_docstring(source.tree)) :]
    acts = any(isinstance(statement, ast.Expr | ast.For | ast.While | ast.With) for statement in statements)
    text = source.bare_text
    return "__main__" in text or (acts and bool(re.search(r"\.backward\b|\bgrad\(|_grad\(", text)))


def _run_file(prover: Prover) -> None:
    prover.load(prover.main.tree.body)
    prover.look(join(*prover.scope.variables.values()))  # as a prompt or a later cell may


def _entries(source: Source, lines: Collection[int]) -> Iterator[Entry]:
    """The functions that may lead to those lines, each before what it calls."""
    functions: list[Entry] = [
        (outer if isinstance(outer, ast.ClassDef) else None, node)
        for outer in source.tree.body
        for node in (outer.body if isinstance(outer, ast.ClassDef) else [outer])
        if isinstance(node, ast.FunctionDef)
    ]
    ordered = sorted(lines)
    layer = [e for e in functions if any(e[1].lineno <= line <= (e[1].end_lineno or 0) for line in ordered)]
    bodies = {e: "\n".join(source.bare_lines[e[1].lineno : e[1].end_lineno]) for e in functions}
    found = dict.fromkeys(layer)
    for _ in range(len(functions)):
        names = {node.name for _, node in layer} - {"__init__", "forward"}
        mention = re.compile(rf"\b(?:{'|'.join(sorted(names))})\b")
        callers = [entry for entry in functions if names and mention.search(bodies[entry])]
        layer = [entry for entry in callers if entry not in found]
        for entry in callers:
            found[entry] = found.pop(entry, None)
        if not layer:
            break
    return reversed(found)


def _enter(prover: Prover, owner: ast.ClassDef | None, node: ast.FunctionDef) -> None:
    """Calls a function that no program in sight calls.

    One that builds an object or only sets weights is taken to be called between training steps.
    """
    callee = holder = prover.found(prover.variable((owner or node).name))
    if owner:
        initialiser = next(
            (n for n in owner.body if isinstance(n, ast.FunctionDef) and n.name == "__init__"), None
        )
        unseen = _arguments(prover, initialiser, 1) if initialiser else Arguments([], {}, prover.unknown)
        holder = prover.call(callee, unseen)
    result: Value = ()
    if node.name != "__init__":
        prover.outlives(prover.blind_since)
        prover.writes, prover.blind_since, prover.last_graph = {}, NEVER, prover.now()
        prover.unknown[0].since = 0
        is_static = any(getattr(decorator, "id", "") == "staticmethod" for decorator in node.decorator_list)
        arguments = _arguments(prover, node, bool(owner) and not is_static)
        result = prover.call_method(holder, node.name, arguments) if owner else prover.call(callee, arguments)
        is_pass = node.name in ("forward", "backward") or node.name.startswith("__")
        prover.doubt(prover.writes if is_pass else prover.writes.keys() & prover.unusual)
        if any(thing.name == FOREIGN for thing in holder):  # a framework calls its hooks in mid-step
            prover.doubt(prover.writes.keys() & prover.updates)
    left = join(result, holder, *prover.scope.variables.values())
    for thing in reachable(left, lambda t: prover.contents(t) if t.kind in ("box", "object") else ()):
        if thing.kind == "tensor":
            prover.differentiate([thing])
            prover.doubt(thing.uses)
            prover.touch([thing])
        elif thing.kind == "routine" and thing in result:
            prover.lose((thing,))


def _arguments(prover: Prover, node: ast.FunctionDef, skip: int) -> Arguments:
    def argument(parameter: ast.arg) -> Value:
        annotation = ast.unparse(parameter.annotation).rpartition(".")[2] if parameter.annotation else ""
        if annotation in ("Tensor", "Parameter"):
            value = prover.parameter()
            value[0].is_parameter = annotation == "Parameter"
            value[0].since = NEVER if value[0].is_parameter else prover.unknown[0].since
            return value
        return prover.plain if annotation in ("int", "float", "str", "bool") else prover.unknown

    given = node.args
    positional = [*map(argument, [*given.posonlyargs, *given.args][skip:])]
    keywords = {parameter.arg: argument(parameter) for parameter in given.kwonlyargs}
    return Arguments(positional, keywords, prover.unknown if given.vararg or given.kwarg else ())
