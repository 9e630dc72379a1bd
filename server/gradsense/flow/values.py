"""Abstract values. Fields that few values use are class-level defaults, which cost nothing to make."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from gradsense.flow.graph import Leaf, Node
from gradsense.flow.places import Frame, Guard, Loops, Site

if TYPE_CHECKING:
    from gradsense.flow.gaps import LoggedGap
    from gradsense.flow.log import DataRead, LoggedBackward, LoggedWrite, Mode
    from gradsense.flow.run import Run

# plain: numbers, strings, shapes. likely: used as a tensor is, but of unknown origin.
Kind = Literal["tensor", "likely", "array", "plain", "unknown"]
Seal = Literal["multi-view", "function-view"]
Binding = Literal["instance", "static", "class", "property"]
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

MOST_MERGED = 5  # branches


class Value:
    name = ""  # what the user first called it


class Const(Value):
    def __init__(self, value: object) -> None:
        self.value = value


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Choice(Value):
    """`yes` where the condition held, else `no`."""

    settled: Value | None = None

    def __init__(self, condition: int, yes: Value, no: Value) -> None:
        self.condition = condition
        self.yes = yes
        self.no = no
        self.size: int = (yes.size if type(yes) is Choice else 1) + (no.size if type(no) is Choice else 1)

    def arms(self) -> Iterator[Value]:
        for arm in (self.yes, self.no):
            if type(arm) is Choice:
                yield from arm.arms()
            else:
                yield arm


class Conversion(NamedTuple):
    """`.to()` and its kin, which return either the tensor itself or a copy that is no leaf."""

    source: Data
    site: Site
    copies: bool | None  # None: on some machines


class Data(Value):
    """A tensor, an array, a number or a thing of unknown class: whatever may carry a gradient."""

    leaf: Leaf | None = None
    made: Site | None = None  # the factory call, for a tensor that one made
    placed = False  # its device was chosen, so moving it there again returns it unchanged
    unplaced = False  # a constructor computed it from a tensor whose device was not chosen
    conversion: Conversion | None = None
    counts_steps = False  # the index of an outermost loop
    optional = False  # it may be None
    is_input = False  # the argument of a root that is taken to require grad
    is_buffer = False
    integral = False
    scalar = False
    scaled = False  # by a GradScaler
    retains_grad = False
    gradient: tuple[LoggedBackward | None, Data] | None = None  # its .grad, as of that backward
    grad_of = 0  # it is the .grad of these leaves
    inference: Mode | None = None
    parts: tuple[Data, ...] = ()  # it is one of these, depending on a branch
    merges: tuple[int, Data, Data] | None = None  # the outermost such branch: its condition, and each arm
    replaces: tuple[Leaf, Site] | None = None  # it took a leaf's name in an update
    small = False  # a number that is near zero, by its default, by a factor, or as a float type's precision
    tested: Data | None = None  # it is a comparison of this tensor with a number
    tests_for_zero = False  # which is small

    owner: Data | None = None  # shares this tensor's memory
    base: Data | None = None  # and is a differentiable view of it
    sealed: Seal | None = None  # it is a view that autograd lets nobody write to
    was_used = False  # an operation may save its memory, or unread code was given it; kept on the owner
    strided = False  # reshaping it copies
    has_uneven_rows = False  # and so does folding its leading axes into one, as a linear layer does
    through_data: DataRead | None = None  # an alias whose writes autograd does not see
    writes: tuple[LoggedWrite, ...] = ()  # to its memory; kept on the owner

    gap: LoggedGap | None = None  # why it is unknown
    setting: tuple[Data, str] | None = None  # it is an attribute or an item of this, under that name
    formula: tuple[Callable[..., str], list[Value]] | None = None  # it is a text made from these
    present = False  # a batch, or a part of one, which is never None
    hides = 0  # the leaves of the unlike alternatives that were merged into it
    period = ""  # it is a remainder of a division by this
    is_neutral = False  # a scheduler or a logger, which does nothing to gradients
    undefined = False  # a name that nothing binds
    called = False
    differentiates = False  # it runs backward for its user, so its step() may also clear
    truth = 0  # the condition that it stands for
    tensor_if = 0  # the condition under which it is a tensor
    class_of: Value | None = None  # it is `type()` of this value
    origin = ""  # the installed callable that returned it
    parent: Data | None = None  # it is an attribute of this
    of_instance: Instance | None = None  # or of this
    attributes: dict[str, Value] | None = None
    presumed: Leaf | None = None  # its parameters, once it has been used as a module

    def __init__(self, kind: Kind, node: Node, born: Guard) -> None:
        self.kind = kind
        self.node = node
        self.born = born

    @property
    def memory(self) -> Data:
        return self.owner or self

    def memories(self, guard: Guard) -> Iterator[tuple[Guard, Data]]:
        """Its memory; and if branches decide which tensor it is, that of each arm under its conditions."""
        memory = self.owner or self
        yield guard, memory
        if memory.merges and len(guard) < MOST_MERGED:
            condition, yes, no = memory.merges
            for literal, arm in ((condition, yes), (-condition, no)):
                if -literal not in guard and arm.is_tensor:
                    yield from arm.memories(guard if literal in guard else (*guard, literal))

    def note_use(self) -> None:
        memory = self.owner or self
        memory.was_used = True
        for part in memory.parts:
            part.memory.was_used = True

    @property
    def is_tensor(self) -> bool:
        return self.kind == "tensor" or self.kind == "likely"


class Seq(Value):
    """A list, tuple, set or iterator. When not `exact`, the items stand for any number like them."""

    fields: tuple[str, ...] = ()  # of a named tuple
    bounded = False  # old items leave it
    emptied = 0  # how often it was cleared
    generator: Site | None = None  # the parameters() call, if it can be read only once
    spent: Site | None = None
    alike = False  # the items are interchangeable, as the pieces of a split are
    partial = False  # each item may be absent
    certain: frozenset[Value] = frozenset()  # except these
    # For a Function's saved tensors: told when they are unpacked wrongly, or not at all.
    on_misuse: Callable[[Literal["count", "not-unpacked"]], None] | None = None

    def __init__(self, items: list[Value], kind: str, born: Guard, loops: Loops, exact: bool = True) -> None:
        self.items = items
        self.kind = kind
        self.born = born
        self.loops = loops
        self.exact = exact


class Map(Value):
    """A dict. A constant key is stored as itself, any other as its Value."""

    factory: Value | None = None  # of a defaultdict
    fetch: Callable[[Value, ast.expr], Value | None] | None = None  # finds the code that it holds by name

    def __init__(self, entries: dict[object, Value], born: Guard, exact: bool = True) -> None:
        self.entries = entries
        self.born = born
        self.exact = exact


class Stream(Value):
    """Something that hands its items to a consumer as it runs: a generator, or a wrapper of one."""

    def __init__(self, produce: Callable[[Callable[[Value], None]], None]) -> None:
        self.produce = produce


class Function(Value):
    owner: Class | None = None
    decorated: Value | None = None
    context: ModeSwitch | None = None  # from a grad-mode decorator
    binding: Binding | None = None
    is_factory: bool | None = None  # it returns a model
    defaults: dict[str, Value] | None = None  # those evaluated when it was defined

    def __init__(self, node: FunctionNode, scope: Frame) -> None:
        self.node = node
        self.scope = scope
        body = node.body
        self.first_statement = body[0] if isinstance(body, list) else ast.copy_location(ast.Expr(body), body)

    @cached_property
    def text(self) -> str:
        """Without comments and docstrings."""
        return "\n".join(self.scope.source.bare_lines[self.node.lineno - 1 : self.node.end_lineno])

    def nodes_near(self, word: str) -> Iterator[ast.AST]:
        """Its nodes, leaving out the statements whose text lacks a word: most of them, which saves time."""
        lines = self.scope.source.bare_lines
        stack: list[ast.AST] = [*self.node.body] if isinstance(self.node.body, list) else [self.node.body]
        while stack:
            node = stack.pop()
            if not isinstance(node, ast.stmt) or word in "".join(lines[node.lineno - 1 : node.end_lineno]):
                yield node
                stack += ast.iter_child_nodes(node)


class Class(Value):
    specimen: Value | None = None  # an instance to try its methods on
    makes_weights: bool | None = None
    may_overwrite = False  # its `forward` was seen to change a tensor that may have been saved
    writes_input = False  # it was seen to change its argument
    parts: list[Class] | None = None  # the modules that it built, once it has been read on its own
    computed: tuple[str, ...] = ()  # the attributes that its constructor computed from parameters
    is_module: bool | None = None
    lineage: list[Class] | None = None  # itself, then its bases in the project
    foreign: tuple[str, ...] = ()  # the dotted names of its other bases; "" for one that is unknown

    def __init__(self, node: ast.ClassDef, scope: Frame, members: dict[str, Value]) -> None:
        self.node = node
        self.name = node.name
        self.scope = scope
        self.members = members


Role = Literal["object", "module", "optimizer", "scaler", "distribution", "context"]


class Instance(Value):
    builtin = ""  # the torch class that it is or extends, such as "Linear"
    content: Seq | Map | None = None  # of a Sequential, ModuleDict and the like
    parent: Instance | None = None
    hooks: tuple[Value, ...] = ()
    given: tuple[Node, ...] = ()  # to methods that we cannot read, which may keep it; only for the map
    dynamic: tuple[Value, ...] = ()  # attributes set under names that we cannot read
    incomplete = False  # it has attributes that we have not seen
    backwards_before_eval: int | None = None  # how many had run when it first left training mode
    pretrained = False  # loaded, copied or put in eval mode: being left untrained may be the intent
    writes_input: Site | None = None  # what gave a layer inplace=True
    may_write_input = False  # its `inplace` is undecided
    reduces = True
    variant = ""  # of its operation, where a setting picks another row of the table
    saved_at: Site | None = None  # for a Function context: its save_for_backward call
    assigned_at: dict[str, Site]  # for a Function context: where each attribute was set
    has_state = False  # an optimizer that carries running averages from step to step
    prepared = False  # an optimizer that Accelerate lets act only at the end of a window
    unread_class: Class | None = None  # of a module that was left unopened
    lent: int | None = None  # the leaves that unread code had been given when its constructor ended
    held = 0  # the leaves of an optimizer
    perhaps_held = 0  # those of them that a filter which we cannot read may have left out

    def __init__(self, cls: Class | None, role: Role, site: Site) -> None:
        self.cls = cls
        self.role = role
        self.site = site
        self.born = site.guard
        self.attributes: dict[str, Value] = {}

    @property
    def root(self) -> Instance:
        return self.parent.root if self.parent else self

    @property
    def label(self) -> str:
        owner, attribute = self.parent, self.name.rpartition(".")[2]
        if owner and owner.attributes.get(attribute) is self and (owner.name or owner.root.name):
            return f"{owner.path}.{attribute}"  # `self.head` says little outside its class
        if owner and (not self.name or owner.parent) and (key := owner._key_of(self)):
            return f"{owner.path}.{key}"
        if self.name:
            return self.name
        return self.parent.label if self.parent else self.cls.name if self.cls else self.builtin.strip("<>")

    @property
    def path(self) -> str:
        """What its parts' labels start with. `*` stands for its index in a list."""
        is_item = self.parent is not None and not self.name and not self.parent._key_of(self)
        return f"{self.parent.path}.*" if self.parent and is_item else self.label

    def _key_of(self, part: Instance) -> str:
        entries = self.content.entries if type(self.content) is Map else {}
        return next((key for key, value in entries.items() if value is part and type(key) is str), "")


class External(Value):
    """A name in an installed package or among the builtins."""

    importer: Frame | None = None

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted


class Namespace(Value):
    """A module or package of the project, or a name in one, loaded when first needed."""

    member = ""
    resolved: Value | None = None

    def __init__(self, module: str, level: int, importer: Frame) -> None:
        self.module = module
        self.level = level
        self.importer = importer


class Method(Value):
    def __init__(self, receiver: Value, method: str | Value) -> None:
        self.receiver = receiver
        self.method = method  # a name, where the method is not the user's


class Super(Value):
    def __init__(self, receiver: Value, after: Class) -> None:
        self.receiver = receiver
        self.after = after


class ModeSwitch(Value):
    """A grad-mode or autocast context manager."""

    previous: Mode | None = None  # set_grad_enabled has switched already, from this

    def __init__(self, mode: Mode | None, site: Site) -> None:
        self.mode = mode  # None for autocast
        self.site = site


class Call:
    __slots__ = ("args", "keywords", "node", "open")

    def __init__(
        self, args: list[Value], keywords: dict[str, Value], node: ast.expr, open: bool = False
    ) -> None:
        self.args = args
        self.keywords = keywords
        self.node = node
        self.open = open  # more arguments may come from an unreadable * or **

    def get(self, position: int, keyword: str = "") -> Value | None:
        return self.args[position] if 0 <= position < len(self.args) else self.keywords.get(keyword)

    def having(self, *args: Value) -> Call:
        """Another call from the same place."""
        return Call(list(args), {}, self.node)

    def after(self, receiver: Value) -> Call:
        return Call([receiver, *self.args], self.keywords, self.node, self.open)

    def without_first(self, count: int = 1) -> Call:
        return Call(self.args[count:], self.keywords, self.node, self.open)

    @property
    def everything(self) -> list[Value]:
        return [*self.args, *self.keywords.values()] if self.keywords else self.args


Handler = Callable[["Run", Call], Value]


class Native(Value):
    """A callable of ours that stands for one made by a library, such as a partial."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler
