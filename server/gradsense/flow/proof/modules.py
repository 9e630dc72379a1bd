"""What is known of torch's modules and optimizers, and of Python's containers."""

import re
from abc import ABC, abstractmethod

from gradsense.flow.library.operations import LAYER_CONTAINERS, MODULE_MOVES, words
from gradsense.flow.proof.tensors import Tensors
from gradsense.flow.proof.things import (
    ANY_ATTRIBUTE,
    ITEMS,
    KEYS,
    OWN,
    Arguments,
    Thing,
    Value,
    join,
    reachable,
)

OPTIMIZER, FOREIGN, NETWORK = "Optimizer", "?", "Network"  # the last stands for the models of torchvision
CONTAINERS = LAYER_CONTAINERS | {"DataParallel"}
COPYING_LAYERS = re.compile(
    r"Linear|Conv|Norm|Loss|Embedding|LSTM|GRU|RNN|Attention|Transformer|Pool|Network"
)
MAY_RETURN_INPUT = re.compile(r"Identity|[Ff]latten|Dropout|Upsampl|Shuffle")
OWN_TENSOR = re.compile(r"weight|bias|running_|num_batches")
SETTING = re.compile(r"(features|channels|size|dim|idx|groups|stride|padding|eps|num_heads|num_layers)$")
UNCHANGING = MODULE_MOVES | words("train eval zero_grad requires_grad_ reset_parameters flatten_parameters")
LISTING = words("parameters buffers modules children")
MODULE_METHODS = UNCHANGING | LISTING | {f"named_{name}" for name in LISTING}
MODULE_METHODS |= words("apply state_dict load_state_dict")
ADDING = words("append appendleft add insert setdefault")
IDLE = words("clear reverse remove index count close set_description set_postfix write")


class Modules(Tensors, ABC):
    running_layers: Value = ()

    @abstractmethod
    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value: ...

    def store(self, holder: Thing, key: str, value: Value) -> None:
        if holder.kind == "object" and holder.name in CONTAINERS:
            self.doubt(use for thing in value for use in thing.uses)
            for tensor in value if holder.name.startswith("Parameter") else ():
                if tensor.kind == "tensor":  # it is wrapped on the way in
                    self.mark(tensor)
                    tensor.is_parameter = True
        super().store(holder, key, value)

    def box_method(self, box: Thing, name: str, arguments: Arguments) -> Value | None:
        given, box.parts = arguments.everything, None
        if name in ADDING or name in ("extend", "update"):
            added = (
                given if name in ADDING else self.entries(arguments) if box.is_mapping else self.items(given)
            )
            if box.is_mapping or name == "add":
                self.touch(added)
                self.store(box, KEYS, added)
            self.store(
                box, ITEMS, arguments.positional[-1] if name == "insert" and not arguments.rest else added
            )
            return join(box.held, (box,)) if name == "setdefault" or box.kind == "object" else self.plain
        if name in ("get", "pop", "popleft"):
            return join(self.values(box), arguments.get(1) or (self.plain if name == "get" else ()))
        if name == "values":
            return self.stream(lambda: self.values(box))
        if name == "keys":
            return self.stream(lambda: self.items((box,)))
        if name == "items":
            return self.stream(lambda: self.row(self.items((box,)), self.values(box)))
        if name in IDLE:
            self.touch(self.operands(given))
            return self.plain
        return (box,) if name == "copy" else None

    def values(self, box: Thing) -> Value:
        return join(box.held, box.produce() if box.produce else (), self.unknown if box.lost else ())

    def entries(self, arguments: Arguments) -> Value:
        """The values that `dict(...)` is given, and any keys that are more than plain."""
        found = [
            join(self.values(t), t.fields.get(KEYS, ())) if t.is_mapping else self.items(self.items((t,)))
            for t in arguments.get(0)
        ]
        return join(*found, *arguments.keywords.values())

    def build(self, thing: Thing, arguments: Arguments) -> Value:
        """The `__init__` of a class of torch."""
        if thing.name == FOREIGN:
            self.lose(arguments.everything if not self.assuming else ())
        elif thing.name == OPTIMIZER:
            self._optimise(thing, arguments)
        elif thing.name not in ("", "Module"):
            self.is_ordinary &= "Embedding" not in thing.name or len(arguments.positional) < 4  # sparse
            if not thing.fields.get(OWN):
                thing.fields[OWN] = self.parameter(is_new=True)
                thing.fields[OWN][0].may_be_none = True
            inside = reachable(arguments.everything, lambda t: self.values(t) if t.kind == "box" else ())
            for part in inside:
                if part.kind in ("object", "tensor") or (part.kind == "unknown" and thing.name in CONTAINERS):
                    self.doubt(part.uses)
                    self.store(thing, ITEMS, (part,))
                    own = thing.fields[OWN][0]  # it may be built round this tensor
                    own.owners += part.memory if part.kind == "tensor" else ()
                elif part.kind in ("routine", "class"):
                    self.lose((part,))
            in_order = not arguments.rest and all(t.kind == "object" for t in arguments.everything)
            thing.parts = arguments.positional if in_order else None
            thing.is_scalar = not arguments.size  # with no options, a loss reduces and nothing is in place
        return self.plain

    def _optimise(self, optimizer: Thing, arguments: Arguments) -> None:
        group, state = self.box(self.plain, "dict")[0], self.new("tensor")
        state.owners, state.is_certain = self.unknown, False
        held = list(
            reachable(arguments.get(0, "params"), lambda t: self.values(t) if t.kind == "box" else ())
        )
        tensors = tuple(self.operands(tuple(thing for thing in held if thing.name != OPTIMIZER)))
        self.doubt(use for tensor in tensors for use in tensor.uses)
        self.touch(tensors)
        if self.assuming:
            tensors = join(*(self.parameter() if t.kind == "unknown" else (t,) for t in tensors))
        group.fields = {"[params]": self.box(tensors), "<options>": self.plain}
        self.store(optimizer, "param_groups", self.box((group,)))
        self.store(optimizer, "state", self.box(self.box((state,), "dict"), "dict"))
        self.store(optimizer, "defaults", self.plain)
        for thing in arguments.everything:
            if thing.kind == "routine":  # a schedule
                self.at_any_time((thing,), Arguments.of(self.plain))

    def submodules(self, module: Thing) -> list[Thing]:
        def inside(thing: Thing) -> Value:
            return tuple(t for t in thing.held if t.kind == "object" and t.name not in ("", OPTIMIZER))

        return list(reachable((module,), inside))

    def _tensors_of(self, module: Thing, *, only_parameters: bool) -> Value:
        parts = self.submodules(module)
        held = join(*(part.held for part in parts))
        is_open = module.kind == "unknown" or any(part.lost or part.name == FOREIGN for part in parts)
        others: Value = ()
        if is_open or any(thing.kind == "unknown" for thing in held):
            others = self.parameter() if self.assuming else self.unknown
        return join(
            (t for t in held if t.kind == "tensor" and (t.is_parameter or not only_parameters)), others
        )

    def _listed(self, module: Thing, name: str) -> Value:
        if name in ("parameters", "buffers"):
            return self._tensors_of(module, only_parameters=name == "parameters")
        parts = self.submodules(module)
        return join(parts, (t for part in parts for t in part.held if t.kind == "unknown"))

    def inherited_method(self, thing: Thing, name: str, arguments: Arguments) -> Value | None:
        """Runs a method that an object has from torch. None if we do not know it."""
        if name == "__init__" and thing.kind == "object":
            return self.build(thing, arguments)
        if thing.name == OPTIMIZER:
            return self._optimizer_method(name, arguments)
        if thing.name == "GradScaler":
            if name == "step":
                return self.call_method(
                    arguments.get(0, "optimizer"),
                    name,
                    arguments._replace(positional=arguments.positional[1:]),
                )
            return self.operate("copy", arguments) if name == "scale" else self.plain
        if not thing.name and thing.kind == "object":
            return None
        self.effects += 1
        if name in UNCHANGING:
            self.touch(self._tensors_of(thing, only_parameters=False) if name in MODULE_MOVES else ())
            return (thing,)
        if name in LISTING:
            return self.stream(lambda: self._listed(thing, name))
        if name.removeprefix("named_") in LISTING:
            return self.stream(lambda: self.row(self.plain, self._listed(thing, name.removeprefix("named_"))))
        if name == "apply" and thing.kind == "object":
            each = Arguments.of(self._listed(thing, "modules"))
            self.repeat(lambda: self.call(arguments.get(0, "fn"), each))
            return (thing,)
        if name == "state_dict" and not arguments.size:
            tensors = self._tensors_of(thing, only_parameters=False)
            return self.box(join(self.detach(tensors), (t for t in tensors if t.kind == "unknown")), "dict")
        if name == "load_state_dict" and arguments.size - ("strict" in arguments.keywords) == 1:
            self.operands(arguments.everything)
            return self.plain
        if thing.kind == "unknown" or (thing.name == FOREIGN and not name.startswith("register_")):
            return None
        if name in ("register_buffer", "register_parameter", "add_module"):
            value = join(*arguments.positional[1:], *arguments.keywords.values(), arguments.rest)
            self.touch(value)
            self.doubt(use for other in value for use in other.uses)
            self.store(thing, self.text_of(arguments.get(0)) or ANY_ATTRIBUTE, value)
            return self.plain
        if name in ("forward", "__call__"):
            if thing in self.running_layers:
                return None
            with self.setting(running_layers=(*self.running_layers, thing)):
                return self.run_layer(thing, arguments)
        return self.box_method(thing, name, arguments) if thing.name in CONTAINERS else None

    def text_of(self, value: Value) -> str:
        """The string that a value certainly is, or ""."""
        return value[0].text if len(value) == 1 else ""

    def _optimizer_method(self, name: str, arguments: Arguments) -> Value | None:
        self.effects += 1
        if name == "step":
            closure = tuple(thing for thing in arguments.everything if thing.kind not in ("plain", "tensor"))
            results: list[Value] = [self.plain]
            with self.setting(recording=True):
                if closure:
                    self.repeat(lambda: results.append(self.call(closure, Arguments.of())))
            return join(*results)
        return self.plain if name in ("zero_grad", "get_last_lr", "get_lr", "state_dict") else None

    def layer_attribute(self, layer: Thing, name: str) -> Value:
        parts = [thing for thing in layer.held if thing.kind != "plain"]
        if name == "training" or (SETTING.search(name) and len(parts) < 2):
            return self.plain
        if OWN_TENSOR.search(name):
            return tuple(part for part in parts if part.kind == "tensor")
        return join((layer,), (part for part in parts if part not in layer.fields[OWN]))

    def run_layer(self, layer: Thing, arguments: Arguments) -> Value:
        given = arguments.everything
        if layer.name in CONTAINERS and layer.parts is not None:
            for part in layer.parts:
                given = self.call(part, arguments)
                arguments = Arguments.of(given)
            return given
        # The order of its parts is unknown, so each may be given what any other returns.
        children = [thing for thing in layer.held if thing.kind in ("object", "unknown")]
        simple = [thing for thing in children if _is_simple(thing)]
        others = tuple(thing for thing in children if thing not in simple)
        results: list[Value] = []

        def one_pass() -> None:
            inputs = join(given, *results)
            results.append(join(self._compute(simple, inputs), self.call(others, Arguments([], {}, inputs))))

        visited = len(self.visited)
        one_pass()
        if len(self.visited) > visited or any(t.kind != "tensor" or not t.is_certain for t in results[0]):
            self.repeat(one_pass)  # else a second round would only make more tensors like these
        if layer.name in CONTAINERS:
            return join(*results) or given
        return self._compute([layer], join(given, *results))

    def _compute(self, layers: list[Thing], given: Value) -> Value:
        """What any of these layers of torch's own may return."""
        self.effects += 1
        operands = tuple(self.operands(given)) if layers else ()
        self.doubt(use for tensor in operands for use in tensor.uses)
        weights = tuple(thing for layer in layers for thing in layer.held if thing.kind == "tensor")
        copying = [layer for layer in layers if _copies(layer)]
        result: Value = ()
        if copying or weights:
            # A recurrent layer answers a packed sequence with another.
            packs = any(re.search("LSTM|GRU|RNN", layer.name) for layer in layers) and not all(
                t.is_certain and t.kind == "tensor" for t in operands
            )
            result = self.operate("copy", Arguments.of(operands, weights), certain=not packs)
            result[0].may_be_none = any(layer.name == "MultiheadAttention" for layer in layers)
            result[0].is_scalar = (
                all(layer.is_scalar and "Loss" in layer.name for layer in layers) and len(layers) == 1
            )
        if len(copying) < len(layers):
            self.touch(operands)
            result = join(
                result,
                self.operate("layer", Arguments.of(operands)),
                (t for t in given if t.kind != "tensor" or not t.is_certain),
            )
        return result


def _is_simple(thing: Thing) -> bool:
    """Whether it is a layer of torch's own, with nothing inside."""
    has_parts = thing.name in CONTAINERS or any(part.kind in ("object", "unknown") for part in thing.held)
    return OWN in thing.fields and not (thing.parent or thing.lost or has_parts)


def _copies(layer: Thing) -> bool:
    return bool(
        COPYING_LAYERS.search(layer.name) or (layer.is_scalar and not MAY_RETURN_INPUT.search(layer.name))
    )
