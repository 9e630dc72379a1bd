"""What is known of operations on tensors. One that is not listed may return, keep or change its operands."""

import ast
import re
from abc import ABC

from gradsense.flow.library.operations import (
    FACTORIES,
    FILLS,
    LIKE_FACTORIES,
    LOSSES,
    OPERATIONS,
    having,
    words,
)
from gradsense.flow.proof.ledger import Doubts
from gradsense.flow.proof.things import Arguments, Thing, Value, join, reachable


def _with_effect(*effects: str) -> frozenset[str]:
    return frozenset(name for name, row in OPERATIONS.items() if row.effect in effects)


# Given more than one argument, these may write to one.
OPTIONALLY_IN_PLACE = having("may-write")
FRESH = having("fresh")
WITHOUT_GRAPH = (
    _with_effect("discrete") & FRESH | FACTORIES - {"linspace", "logspace"} | LIKE_FACTORIES - {"new"}
)
WITHOUT_GRAPH |= words("tensor from_numpy numpy sample compare")
COPYING = _with_effect("compute", "select", "step", "sample") & FRESH | WITHOUT_GRAPH
COPYING |= words("arithmetic log_prob entropy rsample copy")
ONE_INPUT = _with_effect("view", "strided-view", "reshape", "convert", "integer-cast") | {"T"}
VIEWING = ONE_INPUT | {"index"}
TO_PLAIN = _with_effect("describe") | words("item tolist")
# In place, these change the values and nothing else.
WRITING = COPYING | {name[:-1] for name in FILLS}
REDUCING = words("sum mean norm std var prod max min")
METADATA = words("shape dtype device ndim is_cuda layout")
# With any of these about, a tensor may not be dense, or its version may be read.
EXOTIC = re.compile(
    r"(?i)sparse|lazy|uninitialized|nested|mkldnn|quantize|subclass|forward_ad|is_inference|differentiable"
    r"|^_(version|base|is_view)$|^layout="
)


class Tensors(Doubts, ABC):
    def operands(self, value: Value) -> list[Thing]:
        found = []
        for thing in reachable(value, lambda t: self.items((t,)) + t.held if t.kind == "box" else ()):
            if thing.kind in ("tensor", "unknown"):
                found.append(thing)
            elif thing.kind not in ("plain", "name", "box"):
                found += self.lose((thing,))
        self.look(found)
        self.fuel -= len(found)
        self.effects += not all(tensor.is_certain for tensor in found)  # numpy minds what requires grad
        return found

    def _record(self, result: Thing, operands: list[Thing]) -> None:
        if self.recording and any(tensor.may_require_grad for tensor in operands):
            self.last_graph = self.now()
            result.since = min(result.since, self.clock, *(tensor.age for tensor in operands))
            result.saved = result.saved.union(*(t.uses | t.saved for o in operands for t in (o, *o.bases)))

    def _share(self, result: Thing, sources: list[Thing]) -> None:
        result.bases = join(result.bases, *((t, *t.bases) for t in sources if t is not result))
        result.uses = result.uses.union(*(source.uses for source in sources))
        result.owners = join(result.owners, *(source.memory for source in sources))
        if not result.uses:  # its base may yet be marked as a leaf
            self.last_graph = self.now()

    def operate(self, name: str, arguments: Arguments, *, certain: bool = True) -> Value:
        """Runs a method of the first argument, or a function of torch."""
        self.is_ordinary &= not name.startswith("embedding") or len(arguments.positional) < 4  # sparse
        stem = name.removesuffix("_")
        if "out" in arguments.keywords or (stem != name and not name.endswith("__")):
            target = arguments.keywords.get("out") or arguments.get(0) or arguments.everything
            self.change(target, stem, arguments.everything)
            return target
        operands = self.operands(arguments.everything)
        if name in TO_PLAIN:
            return self.plain
        if name == "detach":
            return self.detach(tuple(operands))
        result = self.new("tensor")
        result.is_certain = certain and name != "numpy"
        if name == "new" and not self.operands(join(*arguments.positional[1:], arguments.rest)):
            name = "new_empty"
        if name.endswith("Tensor") and (
            arguments.size > 1 or (self.assuming and operands == [*self.unknown])
        ):
            name = "empty"  # they are sizes
        if name in ONE_INPUT:  # the other arguments only describe the result
            operands = self.operands(arguments.get(0)) or operands
        if name not in WITHOUT_GRAPH:
            self._record(result, operands)
        if name in VIEWING:
            self._share(result, self.operands(arguments.get(0)) or operands)
        elif name not in COPYING or arguments.rest or (name in OPTIONALLY_IN_PLACE and arguments.size > 1):
            self.effects += 1
            self.doubt(use for tensor in operands for use in tensor.uses)
            self._share(result, operands if name not in COPYING else self.operands(arguments.get(0)))
        self.effects += name == "numpy"
        result.is_scalar = arguments.size == (1 if name in REDUCING else 2 if name in LOSSES else -1) or (
            name == "arithmetic" and all(tensor.is_scalar for tensor in operands)
        )
        if "requires_grad" in arguments.keywords or (
            arguments.rest and (name in WITHOUT_GRAPH or not operands)
        ):
            self.mark(result)
        return (result,)

    def detach(self, value: Value, use: ast.AST | None = None) -> Value:
        result = self.new("tensor")
        result.owners = join(*(tensor.memory for tensor in value))
        result.uses = frozenset([use] if use else []).union(*(tensor.uses for tensor in value))
        result.is_scalar = all(tensor.is_scalar for tensor in value)
        return (result,)

    def change(self, target: Value, name: str, given: Value) -> None:
        """Runs an in-place operation."""
        targets, operands = self.operands(target), self.operands(given)
        for tensor in targets:
            if tensor.kind == "unknown":
                self.lose(join(targets, operands))
                continue
            self.effects += not tensor.uses
            if name in ("copy", "add", "sub") and given and given[-1].kind == "unknown":
                self.unusual |= tensor.uses
            self.touch([tensor])
            if name == "requires_grad":
                self.mark(tensor)
            elif name in WRITING or name == "initialise":
                self.write(tensor, fills=name == "initialise" or f"{name}_" in FILLS)
            else:
                self.effects += 1
                self.doubt(use for other in (tensor, *operands) for use in other.uses)
                self._share(tensor, operands)
            for same in (tensor, *tensor.bases):
                same.is_scalar &= name in WRITING
                if name != "requires_grad" and same.kind == "tensor":
                    self._record(same, [tensor, *operands])

    def backward(self, arguments: Arguments) -> Value:
        tensors = self.operands(arguments.everything)
        self.differentiate(tensors)
        self.doubt(use for tensor in tensors for use in tensor.uses)  # a given gradient may be passed on
        # Gradients with a graph of their own would tie every later step to this one.
        self.is_ordinary &= "create_graph" not in arguments.keywords and len(arguments.positional) < 4
        self.is_ordinary &= not arguments.rest
        return self.plain

    def parameter(self, *, is_new: bool = False) -> Value:
        """A parameter. Unless it is new, it may be any weight of the callers that we do not see."""
        tensor = self.new("tensor")
        tensor.is_leaf = tensor.is_parameter = True
        tensor.owners = () if is_new else self.unknown
        return (tensor,)

    def gradient(self, tensor: Thing) -> Value:
        if "<grad>" not in tensor.fields:
            gradient = self.new("tensor", "grad")
            gradient.owners, gradient.made = tensor.memory, 0
            tensor.fields["<grad>"] = (gradient,)
        return join(
            *(same.fields.get(key, ()) for same in (tensor, *tensor.bases) for key in ("<grad>", "grad"))
        )

    def tensor_attribute(self, tensor: Thing, name: str) -> Value:
        self.is_ordinary &= not EXOTIC.search(name) and not name.startswith("_")
        self.look([tensor])
        if name in METADATA:
            return self.plain
        if name == "grad":
            self.effects += bool(tensor.uses)
            return self.gradient(tensor)
        if name in ("requires_grad", "is_leaf"):
            self.effects += 1
            return self.plain
        if name == "grad_fn":  # it leads to what the graph has saved
            return self.lose((tensor,))
        # Anything else may be a method that is called later, from who knows where.
        is_view = name in ("T", "values", "indices")
        if not is_view and (tensor.uses or name == "backward" or name.endswith("_")):
            return self.lose((tensor,))
        view = self.operate(
            "T" if is_view else "attribute", Arguments.of((tensor,)), certain=tensor.is_certain
        )
        return join(view, *(same.fields.get(name, ()) for same in (tensor, *tensor.bases)))
