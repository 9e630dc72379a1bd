"""Ties the parts of the language together."""

import ast
from collections.abc import Callable
from typing import Any

from gradsense.flow import hidden_loops
from gradsense.flow.language import (
    assignment,
    attributes,
    calls,
    conditions,
    definitions,
    expressions,
    imports,
    loops,
    registries,
    statements,
)
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import Value
from gradsense.pacing import checkpoint

EVALUATORS: dict[type[ast.expr], Callable[[Run, Any], Value]] = {
    **expressions.EVALUATORS,
    **conditions.EVALUATORS,
    **loops.EVALUATORS,
    ast.Call: calls.evaluate_call,
    ast.Attribute: attributes.evaluate_attribute,
    ast.Lambda: definitions.function_value,
    ast.NamedExpr: assignment.evaluate_named,
}
EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    **statements.EXECUTORS,
    **assignment.EXECUTORS,
    **loops.EXECUTORS,
    **definitions.EXECUTORS,
    **imports.EXECUTORS,
}


def _unreadable(run: Run, node: ast.expr) -> Value:
    return run.unknown()


class Interpreter(Run):
    def evaluate(self, node: ast.expr) -> Value:
        return EVALUATORS.get(type(node), _unreadable)(self, node)

    def execute(self, body: list[ast.stmt]) -> Signal:
        frame = self.frame
        self.fuel -= len(body)
        checkpoint()
        for statement in body:
            frame.statement = statement
            executor = EXECUTORS.get(type(statement))
            if executor is not None and (signal := executor(self, statement)):
                return signal
        return None

    call = calls.call_value
    call_method = calls.call_method
    attribute = attributes.get_attribute
    each = loops.each
    fit = hidden_loops.fit
    declared = registries.recognise
