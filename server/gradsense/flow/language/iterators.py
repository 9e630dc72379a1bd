"""Builtins that walk, gather or fold a collection."""

import ast
from collections.abc import Callable

from gradsense.flow.choices import (
    any_of,
    constant,
    distribute,
    first_argument,
    resolve,
    settle,
    truth,
)
from gradsense.flow.language import containers
from gradsense.flow.language.expressions import arithmetic
from gradsense.flow.language.loops import twice
from gradsense.flow.library import unreadable
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Choice,
    Const,
    Data,
    Handler,
    Instance,
    Map,
    Seq,
    Stream,
    Value,
)

Consumer = Callable[[Value], None]


def _counter(run: Run, outermost: bool) -> Data:
    counter = run.plain()
    counter.counts_steps = outermost
    return counter


def _range(run: Run, call: Call) -> Value:
    bounds = [bound for argument in call.args if type(bound := constant(run, argument)) is int]
    if 0 < len(bounds) == len(call.args) <= 3 and 0 not in bounds[2:]:
        # In a model, a short range counts layers, which differ; elsewhere its passes are alike.
        numbers = range(*bounds)[: run.most_unrolled + 1]
        if len(numbers) <= (run.most_unrolled if run.counts_layers() else 2):
            return run.sequence([Const(number) for number in numbers])
    outermost = not run.loops
    return Stream(lambda consume: twice(run, lambda: _counter(run, outermost), consume))


def _mapped(run: Run, source: Value, node: ast.expr, change: Callable[[int | None, Value], Value]) -> Value:
    """Each item changed, given its position where that is known."""
    source = settle(run, source)
    if type(source) is Instance and source.content is not None:
        source = source.content
    if type(source) is Seq and source.exact:
        items = run.collect(source, node)
        return run.sequence(
            [change(i if items.exact else None, v) for i, v in enumerate(items.items)], exact=items.exact
        )

    def produce(consume: Consumer) -> None:
        run.each(source, node, lambda item: consume(change(None, item)))

    return Stream(produce)


def _enumerate(run: Run, call: Call) -> Value:
    counts_from_zero, outermost = len(call.everything) == 1, not run.loops

    def pair(position: int | None, item: Value) -> Value:
        known = position is not None and counts_from_zero
        return run.sequence([Const(position) if known else _counter(run, outermost), item], "tuple")

    return _mapped(run, first_argument(run, call), call.node, pair)


def _map(run: Run, call: Call) -> Value:
    if len(call.args) < 2:
        return run.unknown()

    def apply(_: int | None, row: Value) -> Value:
        return run.call(call.args[0], call.having(*row.items) if type(row) is Seq else call.having(row))

    return _mapped(run, _zip(run, call.without_first()), call.node, apply)


def _zip(run: Run, call: Call) -> Value:
    sources = [settle(run, source) for source in call.args]
    sources = [s.content or s if type(s) is Instance else s for s in sources]
    if call.open or not sources:
        return _transposed(run, call, sources)
    known = [run.collect(s, call.node) if type(s) is Seq or type(s) is Map else None for s in sources]
    lengths = [len(column.items) for column in known if column and column.items]
    exact = all(column and column.exact for column in known)

    def row(position: int, lead: Value | None = None) -> Value:
        items = []
        for source, column in zip(sources, known, strict=True):
            if column and column.items:
                items.append(column.items[min(position, len(column.items) - 1)])
            elif lead is not None and source is sources[0]:
                items.append(lead)
            else:
                items.append(_next(run, call.having(source)))
        return run.sequence(items, "tuple")

    if exact:
        return run.sequence([row(i) for i in range(min(len(column.items) for column in known if column))])
    if lengths:
        rows = run.sequence([row(i) for i in range(max(lengths))], exact=False)
        rows.partial = any(column and column.partial for column in known)
        return rows

    def produce(consume: Consumer) -> None:
        run.each(sources[0], call.node, lambda item: consume(row(0, item)))

    return Stream(produce)


def _transposed(run: Run, call: Call, rows: list[Value]) -> Value:
    """`zip(*rows)`, for any number of rows."""
    tuples = [row.items for row in rows if type(row) is Seq and row.exact]
    if not rows or len(tuples) < len(rows):
        return unreadable.harmless(run, call, "unknown")
    return run.sequence(
        [run.sequence(list(column), "tuple", exact=False) for column in zip(*tuples, strict=False)]
    )


def _next(run: Run, call: Call) -> Value:
    source = first_argument(run, call)
    if type(source) is Seq:
        return source.items[0] if source.generator and source.items else any_of(run, source.items)
    return any_of(run, run.collect(source, call.node).items[:1])


def _collection(kind: str, ordered: bool = True) -> Handler:
    def build(run: Run, call: Call) -> Value:
        made = run.collect(call.args[0], call.node, kind) if call.args else run.sequence([], kind)
        made.exact &= ordered
        made.bounded = call.get(1, "maxlen") not in (None, NONE)
        return made

    return build


def _reversed(run: Run, call: Call) -> Value:
    source = first_argument(run, call)
    if type(source) is Stream or type(source) is Data:
        return source
    made = run.collect(source, call.node)
    made.items.reverse()
    return made


def _filter(run: Run, call: Call) -> Value:
    if len(call.args) != 2:
        return run.unknown()
    test = call.args[0]
    if type(resolve(call.args[1], run.guard)) is Choice:
        return distribute(run, call.args[1], lambda arm: _filter(run, call.having(test, arm)))
    made = run.collect(call.args[1], call.node)
    answers = [truth(run, item if test is NONE else run.call(test, call.having(item))) for item in made.items]
    passing = frozenset(item for item, answer in zip(made.items, answers, strict=True) if answer is True)
    made.certain = passing & made.certain if made.partial else passing
    made.items = [item for item, answer in zip(made.items, answers, strict=True) if answer is not False]
    if any(type(answer) is not bool for answer in answers):
        made.exact, made.partial = False, True
    source = call.args[1]
    made.generator = run.here(call.node) if type(source) is Seq and source.generator else None
    return made


def _chain(run: Run, call: Call) -> Value:
    made = containers.concatenate(run, call.args, call.node)
    if any(type(source) is Seq and source.generator for source in call.args):
        made.generator = run.here(call.node)
    return made


def _sum(run: Run, call: Call) -> Value:
    total = call.get(1, "start") or Const(0)
    for item in run.collect(first_argument(run, call), call.node).items:
        total = arithmetic(run, "add", total, item, call.node)
    return run.plain() if type(total) is Const else total


def _reduce(run: Run, call: Call) -> Value:
    items = [*call.args[2:], *run.collect(call.get(1) or NONE, call.node).items] or [run.unknown()]
    total = items[0]
    for item in items[1:] or items:
        total = run.call(call.args[0], call.having(total, item))
    return run.plain() if type(total) is Const else total


def _extreme(run: Run, call: Call) -> Value:
    items = run.collect(call.args[0], call.node).items if len(call.args) == 1 else call.args
    return settle(run, any_of(run, [run.plain() if type(item) is Const else item for item in items]))


def _len(run: Run, call: Call) -> Value:
    source = first_argument(run, call)
    if run.notes and type(source) is Instance and source.content and not source.cls:
        source = source.content
    return Const(len(source.items)) if type(source) is Seq and source.exact else run.plain()


def _repeated(run: Run, call: Call) -> Value:
    source = first_argument(run, call)
    if type(source) is not Seq:
        return source
    some = run.sequence(source.items[:], exact=False)
    some.partial = True
    return some


def _drawn(run: Run, call: Call) -> Value:
    """The items of a random draw from a known list, among which the same one soon comes again."""
    is_known = type(first_argument(run, call)) is Seq
    return _repeated(run, call) if is_known else unreadable.harmless(run, call, "unknown")


HANDLERS: dict[str, Handler] = {
    "builtins.range": _range,
    "builtins.enumerate": _enumerate,
    "builtins.zip": _zip,
    "builtins.map": _map,
    "builtins.filter": _filter,
    "builtins.next": _next,
    "builtins.list": _collection("list"),
    "builtins.tuple": _collection("tuple"),
    "builtins.set": _collection("set", ordered=False),
    "builtins.sorted": _collection("list", ordered=False),
    "builtins.reversed": _reversed,
    "builtins.sum": _sum,
    "builtins.max": _extreme,
    "builtins.min": _extreme,
    "builtins.len": _len,
    "collections.deque": _collection("list"),
    "functools.reduce": _reduce,
    "itertools.chain": _chain,
    "itertools.count": lambda run, call: _range(run, call.having()),
    "itertools.cycle": _repeated,
    "itertools.islice": _repeated,
    "random.sample": _drawn,
    "random.choices": _drawn,
    "tqdm.trange": _range,
}
