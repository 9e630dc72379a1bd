"""The interpreter as the map runs it: it counts layers, takes notes, and follows a model into its trainer."""

import ast

from gradsense.flow import hidden_loops
from gradsense.flow.analysis import Project
from gradsense.flow.choices import constant, flag, for_each_arm, settle
from gradsense.flow.harness import place_of
from gradsense.flow.interpreter import Interpreter
from gradsense.flow.library import leaves
from gradsense.flow.mapping.notes import Notes
from gradsense.flow.places import callee_name
from gradsense.flow.run import Signal
from gradsense.flow.values import NONE, Const, Data, Instance, Map, Seq, Value
from gradsense.source.text import Source

FUEL = 60_000  # statements for each root
RESERVE = FUEL // 2  # with less left, no more ranges are unrolled

Definition = tuple[str, int]  # the file and the line of a function


class MapInterpreter(Interpreter):
    most_unrolled = 128
    notes: Notes

    def __init__(self, source: Source, project: Project) -> None:
        super().__init__(source, project)
        self.notes = Notes(self)
        self.visited: set[Definition] = set()
        self._values: dict[ast.expr, Value] = {}  # the latest of each expression
        self._trained_by: dict[Value, Value] = {}  # each Hugging Face Trainer, and its model

    def execute(self, body: list[ast.stmt]) -> Signal:
        if function := self.frame.function:
            self.visited.add((self.frame.source.path, function.node.lineno))
        return super().execute(body)

    def counts_layers(self) -> bool:
        frames = [site.frame for site in self.here(self.frame.statement).callers()]
        receivers = [frame.receiver for frame in frames if frame.is_initialiser]
        is_building = any(type(receiver) is Instance and receiver.role == "module" for receiver in receivers)
        is_comprehension = not isinstance(self.frame.statement, ast.For)
        return self.fuel > RESERVE and (is_building or is_comprehension or self.frame.in_forward)

    def evaluate(self, node: ast.expr) -> Value:
        began = self.clock
        value = self._formatted(node) if type(node) is ast.JoinedStr else super().evaluate(node)
        if type(node) is ast.Call:
            value = self._decided(node) or self._through_frameworks(node, value)
        self._values[node] = value
        self.notes.evaluated(node, value, began)
        return value

    def _formatted(self, node: ast.JoinedStr) -> Value:
        """The text of an f-string, if its parts are known."""
        # Layers and loss terms are often named by one.
        parts = [
            constant(self, self.evaluate(part.value if type(part) is ast.FormattedValue else part))
            for part in node.values
        ]
        fields = [part for part in node.values if type(part) is ast.FormattedValue]
        is_plain = not any(field.format_spec or field.conversion > 0 for field in fields)
        is_known = is_plain and all(isinstance(part, str | int) for part in parts)
        return Const("".join(map(str, parts))) if is_known else self.plain()

    def _decided(self, node: ast.Call) -> Value | None:
        """The result of a test of known strings, such as `startswith` or `any`; else None."""
        # Parameters are frozen by tests of their names, which `check` has no need to work out.
        name, given = callee_name(node), [self._values.get(argument) for argument in node.args]
        first = given[0] if given and not node.keywords else None
        if name in ("any", "all") and type(node.func) is ast.Name and type(first) is Seq and first.exact:
            answers = [flag(self, item) for item in first.items]
            return None if None in answers else Const(any(answers) if name == "any" else all(answers))
        text = constant(self, self._values.get(node.func.value)) if type(node.func) is ast.Attribute else None
        words = [constant(self, v) for v in (first.items if type(first) is Seq and first.exact else [first])]
        if not isinstance(text, str) or len(given) != 1 or not all(isinstance(w, str) and w for w in words):
            return None
        if name in ("startswith", "endswith"):
            return Const(getattr(text, name)(tuple(words)))
        is_split = name == "split" and type(first) is Const
        return self.sequence([Const(part) for part in text.split(str(words[0]))]) if is_split else None

    def _through_frameworks(self, node: ast.Call, result: Value) -> Value:
        """What a call into transformers does with the user's model, once it has been made."""
        keywords = {word.arg: self._values.get(word.value, NONE) for word in node.keywords if word.arg}
        model = keywords.get("model") or (self._values.get(node.args[0], NONE) if node.args else NONE)
        receiver = self._values.get(node.func.value, NONE) if type(node.func) is ast.Attribute else NONE
        receiver, method = settle(self, receiver), callee_name(node)
        if method == "train" and receiver in self._trained_by:
            for_each_arm(self, self._trained_by[receiver], lambda arm: self._train(receiver, arm))
        elif method[:1].isupper() and _is_from_transformers(result, "Trainer"):
            self._trained_by[result] = model
        elif type(result) is Data and result.origin.startswith("transformers.modeling_outputs."):
            return Map(dict(keywords.items()), self.guard)
        return result

    def _train(self, trainer: Value, model: Value) -> None:
        if type(model) is Data:
            leaves.presume_module(self, model, place_of(self.frame.statement))
        if hook := hidden_loops.hook_of(self, trainer, "compute_loss"):
            with hidden_loops.in_scope_of(self, hook):
                hidden_loops.train_with(self, trainer, hook, model)
        elif type(model) is Instance and (forward := hidden_loops.hook_of(self, model, "forward")):
            with hidden_loops.in_scope_of(self, forward):
                hidden_loops.train_model(self, model, forward)


def _is_from_transformers(value: Value, ending: str) -> bool:
    classes = value.cls.foreign if type(value) is Instance and value.cls else ()
    origins = [value.origin] if type(value) is Data else classes
    return any(origin.startswith("transformers.") and origin.endswith(ending) for origin in origins)
