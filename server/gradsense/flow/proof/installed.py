"""What is known of installed functions. Any other gets to do anything with its arguments."""

import re
from abc import ABC
from functools import lru_cache

from gradsense.flow.proof.modules import NETWORK, OPTIMIZER, Modules
from gradsense.flow.proof.tensors import EXOTIC
from gradsense.flow.proof.things import ANY_ATTRIBUTE, ITEMS, KEYS, Arguments, Value, join, reachable

# The first pattern that matches the whole name gives its role.
ROLES = {
    "exposing": r"builtins\.(eval|exec|globals|locals|compile|__import__|_unparsed_)|sys\.(_|set).*"
    r"|(inspect|traceback|gc|dis|linecache|importlib|runpy|torch\.overrides|torch\.utils\._\w+)\..*"
    r"|warnings\.(catch_warnings|simplefilter)|torch\._(?!foreach).*",
    "mode": r"torch\.(autograd\.)?(no_grad|enable_grad|set_grad_enabled|inference_mode)|torch.*\.autocast",
    "calculating": r"math\.(?!(sum)?prod)\w+|builtins\.(len|int|float|range)",
    "looking": r"builtins\.(print|str|repr|format|bool|isinstance|issubclass|hasattr|callable|open|input|ord"
    r"|chr|any|all|exit)|sys\.(exit|std\w+\.\w+)|warnings\.(warn|filterwarnings)|argparse\.ArgumentParser"
    r"|(os|time|datetime|logging|json|re|pathlib|glob|shutil|csv|hashlib|io|tempfile|pprint)\..*"
    r"|random\.(seed|random|randint|randrange|uniform|gauss)|torchvision\.utils\.save_image"
    r"|torch\.(save|manual_seed|seed|device|Size|[fi]info|is_tensor|is_grad_enabled|Generator|set_\w+"
    r"|cuda\.[a-z_]+|testing\.\w+|nn\.init\.(calculate_gain|_calculate\w+))",
    "listing": r"builtins\.(list|tuple|set|frozenset|sorted)|collections\.deque|random\.(sample|choices)"
    r"|itertools\.cycle",
    "passing": r"builtins\.(iter|reversed)|itertools\.(chain|islice)|tqdm(\.\w+)*\.(tqdm|trange)",
    "picking": r"builtins\.(next|min|max)|random\.choice",
    "mapping": r"builtins\.dict|collections\.(OrderedDict|defaultdict)",
    "record": r"types\.SimpleNamespace|argparse\.Namespace|collections\.namedtuple\(\)",
    "python": r"builtins\.(zip|enumerate|map|filter|sum|abs|round|type)|collections\.namedtuple"
    r"|random\.shuffle|copy\.deepcopy|functools\.(partial|wraps)|dataclasses\.dataclass",
    "transparent": r"abc\.abstractmethod|typing(_extensions)?\.(override|final)|torch\.jit\.(ignore|unused)",
    "initialising": r"torch\.nn\.init\.\w+|torch\.nn\.utils\.clip_grad_\w+",
    "special": r"torch\.(autograd\.(variable\.)?Variable|nn\.(parameter\.)?Parameter"
    r"|autograd\.(grad|backward)|utils\.data\.DataLoader|(cuda\.)?amp\.GradScaler)",
    "layer": r"torch\.nn\.[A-Z]\w+|torchvision\.models\.[a-z]\w+",
    "optimizer": r"torch\.optim\.(lr_scheduler\.|optimizer\.)?[A-Z]\w+",
    "unknown": r"torch\.(load|compile|vmap|cond|while_loop|Tensor\..*)|numpy\.random\.shuffle",
    "operation": r"torch\.((cuda\.)?\w*Tensor|(nn\.functional\.|linalg\.|fft\.|special\.)?[a-z_]\w*"
    r"|distributions(\.\w+)+|utils\.data\.TensorDataset|nn\.utils\.rnn\.pad_\w+)"
    r"|torchvision\.utils\.make_grid",
    "array": r"(numpy|scipy|sklearn|pandas|matplotlib|PIL|cv2|gym|gymnasium|tensorboardX)\..*"
    r"|wandb\.(init|log)|torchvision\.(datasets|transforms)\..*"
    r"|torch\.(utils\.tensorboard\..*|nn\.utils\.rnn\..*|utils\.data\.(Subset|random_split))",
}


@lru_cache(maxsize=1024)
def role_of(name: str) -> str:
    if name.startswith("torch") and any(map(EXOTIC.search, name.split("."))):
        return "exposing"
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, name)), "unknown")


class Installed(Modules, ABC):
    def call_installed(self, dotted: str, arguments: Arguments) -> Value:
        role, name = role_of(dotted), dotted.rpartition(".")[2]
        given = arguments.everything
        self.is_ordinary &= role != "exposing" and not any(
            EXOTIC.search(f"{key}=") for key in arguments.keywords
        )
        self.effects += role not in ("calculating", "operation", "python", "picking", "initialising")
        match role:
            case "calculating" | "looking":
                return self.show(given)
            case "operation":
                return self.operate(name, arguments)
            case "array":
                return self._array(arguments)
            case "initialising":
                target = arguments.get(0) or given
                with self.setting(recording=False):
                    self.change(target, "initialise", given)
                return target if dotted.startswith("torch.nn.init") else (self.new("tensor"),)
            case "layer" | "optimizer":
                thing = self.new(
                    "object", OPTIMIZER if role == "optimizer" else name if name[0].isupper() else NETWORK
                )
                self.build(thing, arguments)
                return (thing,)
            case "mode":
                if name == "set_grad_enabled":  # it switches at once, and perhaps on
                    self.recording = True
                is_bare = any(thing.kind == "routine" for thing in given)
                mode = self.routine(lambda inner: self._decorate(name, inner.get(0)), f"mode {name}")
                mode[0].is_certain = not arguments.size or is_bare
                return self._decorate(name, given) if is_bare else mode
            case "transparent":
                return given if any(t.kind == "routine" for t in given) else self.routine(lambda a: a.get(0))
            case "special":
                return self._special(name, arguments)
            case "exposing" | "unknown":
                self.is_ordinary &= name != "getattr" or all(t.kind != "tensor" for t in arguments.get(0))
                self.is_ordinary &= name not in ("vars", "dir") or bool(given)
                return self.plain if name == "vars" and given == self.plain else self.lose(given)
        return self._python(role, name, arguments)

    def class_of(self, value: Value) -> Value:
        self.effects += 1
        return join(
            t.parent if t.kind == "object" and t.parent else self.new("name", "builtins.type()")
            for t in value
        )

    def show(self, value: Value) -> Value:
        """Hands a value to code that only reads its numbers."""
        for thing in reachable(value, lambda t: self.contents(t) if t.kind in ("box", "object") else ()):
            self.look([thing])
            if thing.kind == "routine" and thing in value:
                self.lose((thing,))
        return self.plain

    def mode(self, name: str, *, certain: bool = True) -> dict[str, object]:
        """The state inside a block of this grad mode."""
        if name == "autocast":
            return {"casting": True}
        is_off = certain and name in ("no_grad", "inference_mode")
        return {"recording": not is_off, "inferring": self.inferring or name == "inference_mode"}

    def _decorate(self, name: str, function: Value) -> Value:
        def run(arguments: Arguments) -> Value:
            with self.setting(**self.mode(name, certain=name == "no_grad")):
                return self.call(function, arguments)

        return self.routine(run, "function")

    def _array(self, arguments: Arguments) -> Value:
        """The result of a call that may return anything made from its arguments, even a tensor."""
        self.show(arguments.everything)
        return self.operate("array", Arguments.of(arguments.everything), certain=False)

    def _special(self, name: str, arguments: Arguments) -> Value:
        first = arguments.get(0, "dataset" if name == "DataLoader" else "data")
        if name == "backward":
            return self.backward(arguments)
        if name == "grad":
            self.backward(Arguments.of(arguments.everything))
            with self.setting(recording=True):
                gradients = self.operate("copy", arguments)
            gradients[0].may_be_none = True
            return gradients
        if name == "GradScaler":
            return (self.new("object", name),)
        if name == "DataLoader":
            if "collate_fn" in arguments.keywords or len(arguments.positional) > 3 or arguments.rest:
                return self.lose(arguments.everything)
            self.operands(join(*(value for value in arguments.keywords.values() if value is not first)))
            loader = self.stream(lambda: self.operate("collate", Arguments.of(self.items(first))))
            loader[0].name = name
            return loader
        result = self.detach(tuple(self.operands(first)))
        if name == "Parameter" or arguments.size - ("volatile" in arguments.keywords) > 1:
            self.mark(result[0])
        result[0].is_parameter = name == "Parameter"
        return result

    def _python(self, role: str, name: str, arguments: Arguments) -> Value:
        given, first, positional = arguments.everything, arguments.get(0), arguments.positional
        if key := arguments.keywords.get("key") if role in ("listing", "picking") else None:
            self.repeat(lambda: self.call(key, Arguments.of(join(self.items(first), first))))
        if role == "listing" or name == "shuffle":
            items = self.items(first or given)
            self.touch(items if "set" in name or name == "shuffle" else ())
            self.doubt(use for thing in first for use in thing.uses if name == "shuffle")
            return self.box(items)
        if role == "passing":
            if name == "iter" and arguments.size > 1:
                return self.lose(given)
            return self.stream(lambda: self.items(given if name == "chain" else first or given))
        if role == "picking":
            others = arguments.get(1, "default")
            return (
                join(self.items(first), others)
                if name == "next" or len(positional) < 2
                else join(*positional)
            )
        if role == "mapping":
            makers = tuple(thing for thing in first if name == "defaultdict" and thing.kind != "plain")
            made = self.unordered(lambda: self.call(makers, Arguments.of()))
            entries = self.entries(arguments._replace(positional=positional[name == "defaultdict" :]))
            mapping = self.box(join(made, entries), "dict")
            if not all(
                thing.is_mapping and KEYS not in thing.fields for thing in first if thing not in makers
            ):
                mapping[0].fields[KEYS] = entries
            return mapping
        if role == "record":
            record = self.box(given)
            record[0].fields[ANY_ATTRIBUTE] = given
            return record
        return self._builtin(name, arguments)

    def _builtin(self, name: str, arguments: Arguments) -> Value:
        given, first, others = arguments.everything, arguments.get(0), arguments.positional[1:]
        match name:
            case "zip" if arguments.rest:
                return self.stream(lambda: self.box(self.items(given)))
            case "zip":
                return self.stream(lambda: self.row(*map(self.items, arguments.positional)))
            case "enumerate":
                return self.stream(lambda: self.row(self.plain, self.items(first or given)))
            case "map" | "filter" if not arguments.rest:
                calls = self.stream(lambda: self.call(first, Arguments.of(*map(self.items, others))))
                return (
                    calls
                    if name == "map"
                    else self.stream(lambda: self.items(calls) and self.items(others[0]))
                )
            case "sum":
                return self.arithmetic(join(self.items(first), arguments.get(1, "start"), self.plain))
            case "abs" | "round":
                return self.arithmetic(given)
            case "type" if arguments.size == 1:
                return self.class_of(first)
            case "namedtuple":
                return (self.new("name", "collections.namedtuple()"),)
            case "deepcopy" if not self.inferring:  # to take the copy for its original only adds doubt
                self.effects += 1
                self.touch(reachable(first, lambda thing: thing.held))
                return first
            case "partial":
                partial = self.routine(lambda more: self.call(first, _combined(arguments, more)))
                partial[0].fields[ITEMS] = given
                return partial
            case "dataclass":
                for cls in first:
                    cls.fields["<record>"] = self.plain
                return first or self.routine(lambda inner: self._builtin(name, inner))
            case "wraps":
                return self.routine(lambda inner: inner.get(0))
        return self.lose(given)

    def arithmetic(self, value: Value, name: str = "arithmetic") -> Value:
        kinds = {thing.kind for thing in value}
        results = [self.plain] if "plain" in kinds or "name" in kinds else []
        if boxes := tuple(thing for thing in value if thing.kind == "box"):
            results.append(self.show(value) if name == "compare" else join(boxes, self._joined(value, boxes)))
        if tensors := [thing for thing in value if thing.kind == "tensor"]:
            certain = all(t.is_certain for t in tensors) and (self.assuming or "unknown" not in kinds)
            operands = tuple(thing for thing in value if thing.kind in ("tensor", "unknown"))
            results.append(self.operate(name, Arguments.of(operands), certain=certain))
        elif "unknown" in kinds:
            results.append(self.unknown)
        return join(*results, (thing for thing in value if thing.kind == "object" and name != "compare"))

    def _joined(self, value: Value, boxes: Value) -> Value:
        """`a + b` or `a | b` of containers."""
        joined = self.box(join(*map(self.values, boxes), self.items(value)), boxes[0].name)
        joined[0].fields[KEYS] = join(*(box.fields.get(KEYS, ()) for box in boxes))
        return joined


def _combined(first: Arguments, second: Arguments) -> Arguments:
    if first.rest:
        return Arguments([], {}, join(first.everything, second.everything))
    return Arguments(first.positional[1:] + second.positional, first.keywords | second.keywords, second.rest)
