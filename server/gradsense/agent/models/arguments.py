"""Values that the arguments of a constructor, and the fields of its configuration, might take."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..protocol import is_within
from . import project, usage
from .values import SIZE, Compound, Draw, Omitted, Written, lifted, listed

_FIELDS, _ANY = Compound("Fields"), Compound("AnyModule")
_CONFIGURATION = r"(^|_)(configs?|cfgs?|conf|args|opts?|options|h?params|hps?|settings|kwargs)$"
_FLAG = (
    r"^(use|is|has|with|do|no|add|apply|enable|return|share|if|learn|pre)_|^(bias|affine|causal|residual)$"
)
_FLAG += r"|bidirectional|batch_first|_bias$|_flag$|^(train(ing|able)?|normalize|shortcut)$"
_ACTIVATIONS = [Written("nn.GELU()"), Written("nn.GELU"), "relu", "gelu", "ReLU", "GELU", None]
_NORMS = [*(Written(f"nn.{name}") for name in ("BatchNorm2d", "LayerNorm", "BatchNorm1d", "Identity")), None]
_MODULES = [
    _ANY,
    Compound("AnyModule", (("returns", 2),)),
    Compound("AnyModule", (("pooled", True),)),
    Compound("AnyModule", (("returns", 3),)),
    Written(f"nn.Linear({SIZE}, {SIZE})"),
    Written("nn.Identity"),
    Written("lambda *args, **kwargs: AnyModule()"),
    Written("lambda first, *args, **kwargs: first"),
]
_BY_NAME: tuple[tuple[str, list[Any]], ...] = (
    (
        r"pretrain|checkpoint|ckpt|resume|verbose|debug|distributed|cuda|gpu|fp16|amp$|freeze|frozen",
        [False, None],
    ),
    (r"path$|dir$|file$|folder|url$|logger|writer", [None, ""]),
    (_FLAG, [True, False]),
    (r"dtype", [Written("torch.float32")]),
    (r"drop|^p$|^dp|smoothing", [0.0]),
    (
        r"(^|_)(act|activation|nonlin(earity)?|activ)(_?(fn|func|function|layer|type|name|cls|class))?$|activat",
        _ACTIVATIONS,
    ),
    (r"(^|_)norm(alization)?(_?(fn|layer|type|cls|class))?$", [*_NORMS, "batch", "layer", True]),
    (r"pad(ding)?_?(idx|index|id|token)|(_id|idx|index)$", [0, 1]),
    (r"kernel|^k_?size|^ks$|moving_avg", [3, 1]),
    (r"(dim|size|channel|width|unit|feature|filter)s?_list|(dim|size|width)s$", [[SIZE, SIZE], SIZE]),
    (r"head_?(dim|size|ch)|(dim|d)_head", [SIZE // 2, SIZE]),
    (
        r"heads?$|layers?(_n|_num)?$|blocks?$|dep(th)?s?$|experts|^(top_?)?k$|rank|levels?$|stages|order|hops|^n(_enc|_dec)?$",
        [2, 1],
    ),
    (r"groups?$|stride|dilation|^pad(ding)?$|^axis$", [1, 2, 0]),
    (r"(^|_)eps|(^|_)lr$|learning_rate", [1e-5]),
    (r"scale|factor|ratio$|mult|expan|reduction|upsampl|downsampl|^r$", [2, 1, 0.5]),
    (r"temperature|^temp$|std|sigma|weight$|lambda|margin|coef|radius", [1.0, None]),
    (r"alpha|beta|gamma|momentum|decay|rate$|tau|prob|thresh|slope", [0.5, 1]),
    (r"patch|window", [4]),
    (r"_k$|_step$|iters?$|iterations", [3]),
    (
        r"^(a|adj.*|laplacian|supports?)$|_(matrix|mat|mx|vectors)$",
        [Draw((SIZE, SIZE), kind) for kind in ("uniform", "array")],
    ),
    (r"batch", [4]),
    (r"shape$|resolution$", [(SIZE,), (SIZE, SIZE), (SIZE, SIZE, SIZE), SIZE]),
)
_BY_ANNOTATION: tuple[tuple[str, tuple[type, ...], Any], ...] = (
    (r"bool", (bool,), True),
    (r"int", (int,), SIZE),
    (r"float", (float,), 0.5),
    (r"str", (str,), ""),
    (r"(?i)(list|sequence|tuple|iterable)\b.*", (list, tuple), [SIZE, SIZE]),
    (r"(?i)(dict|mapping)\b.*", (), _FIELDS),
    (r"(Float|Long)?Tensor|ndarray", (), Draw((SIZE, SIZE), "uniform")),
    (r"Module|Callable.*", (), _ANY),
)
_ANYTHING: list[Any] = [
    *(SIZE, 2, 1, None, False, True, 0.5, 0, 3, 4, 8, 64, _FIELDS, [SIZE, SIZE], [2, 2, 2, 2], (3, 3)),
    *([SIZE] * 3, [SIZE] * 4, [SIZE] * 5, [1, 1], (3, SIZE, SIZE), [[1, 1], [1, 1]], [], {}, "", "ReLU"),
    *(*_MODULES, listed([_ANY, _ANY]), Draw((SIZE, SIZE), "uniform"), Draw((SIZE,), "uniform")),
]


def parameters_of(function: Any) -> list[inspect.Parameter]:
    with contextlib.suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters.values())
    return []


def annotation_of(parameter: inspect.Parameter | None) -> str:
    if parameter is None or parameter.annotation is parameter.empty:
        return ""
    text = inspect.formatannotation(parameter.annotation).strip("'\"")
    return re.sub(r"^Optional\[(.*)\]$|^(.*) \| None$", r"\1\2", re.sub(r"\b(\w+\.)+", "", text))


def named_parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """Those of a constructor, and of the bases that it hands `**kwargs` on to."""
    found: dict[str, inspect.Parameter] = {}
    constructors = [vars(base).get("__init__") for base in getattr(kind, "__mro__", ())]
    signatures = [parameters_of(each)[1:] for each in constructors if each] or [parameters_of(kind)]
    for depth, signature in enumerate(signatures):
        for each in signature:
            is_named = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            # A subclass that has arguments of its own mostly supplies those of its base.
            is_supplied = depth and len(signatures[0]) > 2 and each.default is each.empty
            if is_named:
                found.setdefault(each.name, each.replace(default=None) if is_supplied else each)
        if not any(each.kind is each.VAR_KEYWORD for each in signature):
            break
    return found


class Constructions:
    """Guesses for the classes that the expressions can name. `names` gains those of other files."""

    def __init__(self, names: dict[str, Any], path: str, device: str) -> None:
        self._names, self._path, self._device = names, path, device
        self._root = project.root_of(path)

    def seeds(self, name: str) -> Iterator[tuple[Compound, bool]]:
        """Calls to start from, each with whether it keeps to the project's own sizes."""
        for call, file in project.calls(self._path, name)[:3]:
            yield self._from_call(name, call, file), True
        yield self.call(name, faithful=True), True
        yield from ((self.call(name), is_faithful) for is_faithful in (True, False))

    def call(self, head: str, faithful: bool = False, depth: int = 0) -> Compound:
        parts = (
            (key, Omitted(each.default))
            if each.default is not each.empty
            else (key, next(self.options(head, key, faithful, depth + 1)))
            for key, each in named_parameters(self.look_up(head)).items()
        )
        return Compound(head, tuple(parts))

    def look_up(self, dotted: str) -> Any:
        first, *rest = dotted.split(".")
        return functools.reduce(lambda owner, name: getattr(owner, name, None), rest, self._names.get(first))

    def options(self, head: str, key: str, faithful: bool, depth: int = 0) -> Iterator[Any]:
        """For an argument of the class `head`, or a field of one. The likeliest come first."""
        return map(lifted, self._options(head, key, faithful, depth))

    def _options(self, head: str, key: str, faithful: bool, depth: int) -> Iterator[Any]:
        kind, word = self.look_up(head), key.lower()
        parameter = named_parameters(kind).get(key)
        habits, annotation = usage.habits(kind)[key], annotation_of(parameter)
        by_name = next((values for pattern, values in _BY_NAME if re.search(pattern, word)), [])
        if word.endswith("device"):
            yield self._device
        if depth < 3 and self._is_own_class(annotation):
            yield self.call(annotation, faithful, depth)
        with contextlib.suppress(SyntaxError):
            yield from usage.constants_in(ast.parse(annotation)) if annotation.startswith("Literal") else ()
        if re.search(_CONFIGURATION, word) and not habits.kinds & {"sequence", "number"}:
            alike = (name for name in reversed(self._names) if name.lower().endswith(("config", word)))
            near = (name for name in alike if self._is_own_class(name) and depth < 2)
            own = [name for name in near if is_within(usage.file_of(self._names[name]), self._root)]
            yield from (self.call(name, faithful, depth) for name in own[: 1 if faithful else 0])
            yield _FIELDS
        if "called" in habits.kinds or annotation == "Module":
            yield from (value for value in by_name if isinstance(value, Written))
            yield from self._modules(head, key, depth)
        elif "fields" in habits.kinds:
            yield _FIELDS
        found = [value for value in project.settings(self._path, key) if value is not None]
        strings = [choice for choice in habits.choices if isinstance(choice, str)]
        yield from sorted(strings, key=lambda choice: choice not in found)
        is_switched_off = by_name[:1] in ([False], [None])
        is_trusted = faithful and parameter is None and not is_switched_off
        # A size is only right together with the others, whereas a string or a list shows the type.
        typed = [value for value in found[:1] if type(value) is not int and not by_name and len(key) > 2]
        guesses = [*(found if is_trusted else typed), *by_name, SIZE]
        for pattern, types, fallback in _BY_ANNOTATION:
            if re.fullmatch(pattern, annotation):
                yield from (value for value in (*guesses, *found) if type(value) in types)
                yield fallback
        if "tensor" in habits.kinds and not found:
            yield from (Draw(shape, "uniform") for shape in ((SIZE, SIZE), (SIZE,)))
        if "sequence" in habits.kinds or habits.members:
            length = len(habits.members) or max(habits.length, 2)
            yield from (value for value in found if isinstance(value, (list, tuple)))
            yield from ([value] * length for value in guesses if type(value) in (int, float))
        if habits.kinds == {"tested"} and not is_switched_off:
            yield from (value for value in (*found, True, False) if isinstance(value, bool))
        yield from (*guesses, *found, *habits.choices)
        if depth < 2:
            yield from self._passed(head, key, depth)
        yield from _ANYTHING

    def is_class(self, head: str) -> bool:
        return head not in ("Fields", "AnyModule") and callable(self.look_up(head))

    def _is_own_class(self, name: str) -> bool:
        kind = self._names.get(name)
        return isinstance(kind, type) and bool(usage.definitions(kind)) and self.is_class(name)

    def _modules(self, head: str, key: str, depth: int) -> Iterator[Any]:
        if depth < 3:
            yield from self._passed(head, key, depth)
            word = key.lower().replace("_", "")
            for name in [name for name in self._names if name.lower().endswith(word) and name != head][:3]:
                if self._is_own_class(name) and issubclass(self._names[name], torch.nn.Module):
                    pair = [self.call(name, depth=depth), Written(name)]
                    yield from reversed(pair) if word == "block" else pair
        yield from _MODULES

    def _passed(self, head: str, key: str, depth: int) -> Iterator[Any]:
        """What the project's calls pass for this argument."""
        for call, file in project.calls(self._path, head)[:4]:
            if expression := self._given(head, call).get(key):
                value = self._value(expression, file, depth)
                yield from () if value is project.UNKNOWN else [value]

    def _given(self, head: str, call: ast.Call) -> dict[str, ast.expr]:
        keys = named_parameters(self.look_up(head))
        named = {word.arg: word.value for word in call.keywords if word.arg in keys}
        return {**dict(zip(keys, call.args)), **named}

    def _from_call(self, head: str, call: ast.Call, file: str, depth: int = 0) -> Compound:
        parts = dict(self.call(head, faithful=True, depth=depth).parts)
        for key, expression in self._given(head, call).items():
            value = self._value(expression, file, depth + 1)
            if value is not project.UNKNOWN and not re.search(f"device|{_BY_NAME[0][0]}", key):
                parts[key] = value
        return Compound(head, tuple(parts.items()))

    def _value(self, expression: ast.expr, file: str, depth: int) -> Any:
        if (value := project.constant(expression, file)) is not project.UNKNOWN:
            return lifted(value)
        if isinstance(expression, (ast.List, ast.ListComp)):
            items = expression.elts if isinstance(expression, ast.List) else [expression.elt] * 2
            values = [self._value(item, file, depth) for item in items]
            return project.UNKNOWN if any(value is project.UNKNOWN for value in values) else listed(values)
        text = ast.unparse(getattr(expression, "func", expression))
        kind = self.look_up(text)
        if not isinstance(expression, ast.Call):
            return Written(text) if callable(kind) else project.UNKNOWN
        if isinstance(kind, type) and depth < 4 and not issubclass(kind, torch.nn.Sequential):
            return self._from_call(text, expression, file, depth)
        needed = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
        is_known = file == self._path and needed <= self._names.keys()
        return Written(ast.unparse(expression)) if is_known else project.UNKNOWN
