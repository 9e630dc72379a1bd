"""Other ways to build and call a model, as expressions that the user can pass to `--init` and `--input`."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..models.choices import ModelChoice
from ..models.inputs import is_data

# Whoever asks for writes in place takes on their risks; the others would fetch weights.
_LEFT_ALONE = re.compile(r"in_?place|pre_?train|download")


def with_gradients(choice: ModelChoice, signature: inspect.Signature) -> ModelChoice:
    """Floating inputs become results of earlier layers: they require grad, and are not leaves."""

    def computed(text: str, name: str, value: torch.Tensor) -> str:
        is_given = is_data(name) or value.requires_grad
        return text if is_given else f"{text}.requires_grad_().clone()"

    return _with_tensors(choice, signature, computed)


def with_zeros(choice: ModelChoice, signature: inspect.Signature) -> ModelChoice:
    def zeros(text: str, name: str, value: torch.Tensor) -> str:
        return text if "mask" in name else f"torch.zeros({tuple(value.shape)})"

    return _with_tensors(choice, signature, zeros)


def with_each_option(choice: ModelChoice, signature: inspect.Signature) -> Iterator[tuple[str, ModelChoice]]:
    """Each boolean argument of the constructor, and then of the call, set the other way."""
    call = ast.parse(choice.init, mode="eval").body
    if isinstance(call, ast.Call) and all(word.arg for word in call.keywords):
        constructor = inspect.signature(eval(ast.unparse(call.func), choice.names))
        given = {word.arg or "": word.value for word in call.keywords}
        positional = list(constructor.parameters)[: len(call.args)]
        for name, value in _flipped(constructor, given):
            if name not in positional:
                words = [ast.keyword(*pair) for pair in {**given, name: value}.items()]
                init = ast.unparse(ast.Call(call.func, call.args, words))
                yield f"{name}={value.value!r}", choice._replace(init=init)
    given = _arguments(ast.parse(choice.input or "()", mode="eval").body, signature)
    for name, value in (
        _flipped(signature, given) if given and given.keys() <= signature.parameters.keys() else ()
    ):
        arguments = {**given, name: value}
        table = ast.Dict([ast.Constant(key) for key in arguments], list(arguments.values()))
        yield f"{name}={value.value!r}", choice._replace(input=ast.unparse(table))


def _flipped(signature: inspect.Signature, given: dict[str, ast.expr]) -> Iterator[tuple[str, ast.Constant]]:
    for name, parameter in signature.parameters.items():
        value = getattr(given[name], "value", None) if name in given else parameter.default
        if isinstance(value, bool) and not _LEFT_ALONE.search(name):
            yield name, ast.Constant(not value)


def _arguments(node: ast.expr, signature: inspect.Signature) -> dict[str, ast.expr]:
    """The parts of an input, by the names of the parameters that take them."""
    if isinstance(node, ast.Dict):
        return {getattr(key, "value", ""): value for key, value in zip(node.keys, node.values)}
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict":
        return {word.arg or "": word.value for word in node.keywords}
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    names = [name for name, one in signature.parameters.items() if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return dict(zip([*names, *map(str, range(len(parts)))], parts))


def _with_tensors(
    choice: ModelChoice, signature: inspect.Signature, change: Callable[[str, str, Any], str]
) -> ModelChoice:
    tree = ast.parse(choice.input or "()", mode="eval")
    names = {part: name for name, part in _arguments(tree.body, signature).items()}

    def changed(node: ast.expr, name: str) -> ast.expr:
        name = names.get(node, name)
        if isinstance(node, (ast.Tuple, ast.List)):
            node.elts = [changed(item, name) for item in node.elts]
        elif isinstance(node, ast.Dict):
            node.values = [changed(v, str(getattr(k, "value", name))) for k, v in zip(node.keys, node.values)]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("dict", "Fields"):
            for word in node.keywords:
                word.value = changed(word.value, word.arg or name)
        elif not isinstance(node, ast.Starred):
            value = eval(text := f"({ast.unparse(node)})", choice.names)
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                return ast.parse(change(text, name, value), mode="eval").body
        return node

    return choice._replace(input=ast.unparse(changed(tree.body, "")))
