"""Attributes, items and calls, for each kind of thing."""

from abc import ABC, abstractmethod

from gradsense.flow.library.operations import words
from gradsense.flow.proof.installed import Installed
from gradsense.flow.proof.modules import ADDING, FOREIGN, MODULE_METHODS, OPTIMIZER
from gradsense.flow.proof.tensors import EXOTIC, METADATA
from gradsense.flow.proof.things import ANY_ATTRIBUTE, ITEMS, KEYS, OWN, Arguments, Thing, Value, join

FUNCTION = "function"  # the name of a routine that becomes a method in a class
CALLED_BY_US = words("__init__ __post_init__ __call__ __getitem__ __iter__ __enter__ __exit__")
# Python or torch calls these where no call is written.
CALLED_UNSEEN = MODULE_METHODS - {"reset_parameters"} | words("__len__ __repr__ __str__ extra_repr")
PRINTING = words("format info debug warning error write writerow join add_argument")


def is_special(name: str) -> bool:
    """Whether a method of this name changes how Python or torch treats the object."""
    is_hook = name in ("_apply", "_call_impl") or name.endswith(("_state_dict", "_extra_state"))
    is_dunder = name.startswith("__") and name.endswith("__")
    return (is_hook or is_dunder) and name not in CALLED_BY_US and name not in CALLED_UNSEEN


class Objects(Installed, ABC):
    def found(self, value: Value) -> Value:
        """The value, with each import and lazily decorated function looked up."""
        for thing in value:
            if thing.kind == "lookup":
                return join(*[self._looked_up(one) if one.kind == "lookup" else (one,) for one in value])
        return value

    def _looked_up(self, lookup: Thing) -> Value:
        if produce := lookup.produce:
            lookup.produce, lookup.fields[ITEMS] = None, self.unknown  # stands while a cycle unwinds
            lookup.fields[ITEMS] = self.found(produce())
        return lookup.fields[ITEMS]

    @abstractmethod
    def exported(self, file: Thing, name: str) -> Value: ...

    @abstractmethod
    def submodule(self, package: Thing, name: str) -> Value: ...

    def members(self, cls: Thing | None) -> list[str]:
        return [*cls.fields, *self.members(cls.parent)] if cls else []

    def exposed(self, thing: Thing) -> Value:
        if thing.kind == "class":
            members = join(*map(thing.member, self.members(thing)))
            has_code = any(member.kind != "plain" for member in members)
            return self.routine(lambda arguments: self.instantiate(thing, arguments)) if has_code else ()
        if thing.produce:  # an iterator does its work whenever it is asked
            return self.unordered(lambda: self.contents(thing))
        if thing.scope:
            return self.found(join(*thing.scope.variables.values()))
        # In a library, each method that matters is an entry of its own.
        names = [name for name in self.members(thing.parent) if name != "__init__" and not self.assuming]
        methods = (self.bound(thing, thing.parent.member(name)) for name in names if thing.parent)
        return join(() if thing.kind == "plain" else self.contents(thing), *methods)

    def bound(self, receiver: Thing, members: Value) -> Value:
        def bind(member: Thing) -> Value:
            is_instance = receiver.kind == "object"
            if member.name == "property" and is_instance:
                return self.call((member,), Arguments.of((receiver,)))
            if member.name == "classmethod" or (member.name == FUNCTION and is_instance):
                first = receiver.parent if is_instance and member.name == "classmethod" else receiver
                return self.routine(
                    lambda arguments: self.call((member,), arguments.after(first or receiver))
                )
            if (
                member.kind == "unknown" and is_instance
            ):  # it may be a descriptor, which runs and keeps anything
                self.effects += 1
                return join((member,), () if self.assuming else self.lose((receiver,)))
            return (member,)

        return join(*map(bind, self.found(members)))

    def attribute(self, value: Value, name: str) -> Value:
        return join(*(self._attribute(thing, name) for thing in value))

    def _attribute(self, thing: Thing, name: str) -> Value:
        if name in ("__class__", "__name__"):
            self.effects += 1
            return self.plain if name == "__name__" else self.class_of((thing,))
        if thing.kind == "tensor":
            return self.tensor_attribute(thing, name)
        if thing.kind == "name":
            self.is_ordinary &= (thing.name, name) != ("sys", "modules")
            return self.submodule(thing, name)
        if thing.kind == "file":
            return self.exported(thing, name) or self.unknown
        own = join(thing.fields.get(name, ()), thing.fields.get(ANY_ATTRIBUTE, ()))
        if thing.kind == "unknown" or thing.lost:
            own = join(own, self._unseen_attribute(name))
        if thing.kind in ("plain", "unknown"):
            return join(own, self.plain if thing.kind == "plain" else ())
        cls = thing if thing.kind == "class" else thing.parent
        own = join(self.found(own), self.bound(thing, cls.member(name)) if cls else ())
        if name in thing.fields or (cls and cls.member(name)):
            return join(own, thing.fields.get(OWN, ()) if name in ("weight", "bias") else ())
        if thing.name == "DataLoader" and name in ("dataset", "batch_size"):
            return self.stream(lambda: self.items((thing,))) if name == "dataset" else self.plain
        is_method = name.startswith(("_", "register_")) or name in MODULE_METHODS or name in ADDING
        if thing.kind == "object" and thing.name != OPTIMIZER and not is_method:
            if name == "training" or OWN in thing.fields:
                return join(own, self.layer_attribute(thing, name))
            return join(own, self._unseen_attribute(name) if self.assuming else ())  # or it raises
        if thing.kind == "box" and ANY_ATTRIBUTE in thing.fields and not is_method:
            return own
        return self.unknown if self.assuming and thing.kind == "object" else self.lose((thing,))

    def _unseen_attribute(self, name: str) -> Value:
        self.is_ordinary &= not (name.startswith("_") and EXOTIC.search(name))
        if self.assuming and name in ("weight", "bias", "grad"):
            return self.parameter() if name != "grad" else self.gradient(self.parameter()[0])
        return self.plain if self.assuming and name in METADATA else self.unknown

    def set_attribute(self, thing: Thing, name: str, value: Value) -> None:
        self.touch(value)
        if thing.scope:
            thing.scope.merge({name: value})
        elif thing.kind != "tensor":
            thing.is_scalar = False
            self.store(thing, name, value)
            if thing.kind == "object" and thing.name:  # torch writes to what a module holds
                self.doubt(use for other in value for use in other.uses)
            if thing.parent and any(t.kind == "unknown" for t in self.found(thing.parent.member(name))):
                self.lose((thing,))  # it may be a descriptor
            if name in ("forward", "__class__") or is_special(name):
                self.lose((thing,))
        elif name == "requires_grad":
            self.mark(thing)
        elif name == "data":  # each keeps its own version counter
            self.effects += 1
            self.touch([thing])
            for same in (thing, *thing.bases):
                same.is_scalar = False
                same.owners = join(same.owners, *(other.memory for other in self.operands(value)))
        elif name != "volatile":
            self.touch([thing])
            self.doubt(use for other in value for use in other.uses)
            for same in (thing, *thing.bases):
                self.store(same, name, value)

    def items(self, value: Value) -> Value:
        return join(*map(self._items, value))

    def _items(self, thing: Thing) -> Value:
        if thing.kind == "tensor":  # iterating makes all of its views at once
            return self.operate("index", Arguments.of((thing,)), certain=thing.is_certain)
        if thing.kind == "plain":
            return join(self.plain, self.unknown if self.plain[0].lost else ())
        if thing.kind not in ("box", "object"):
            return self.unknown if thing.kind == "unknown" else self.lose((thing,))
        if thing.defines("__iter__"):
            inner = self.unordered(lambda: self.call_method((thing,), "__iter__", Arguments.of()))
            return self.lose(inner) if thing in inner else self.items(inner)
        if thing.defines("__getitem__"):
            return self.unordered(lambda: self.index((thing,), self.plain))
        if thing.is_mapping:
            return join(self.plain, thing.fields.get(KEYS, ()), self.unknown if thing.lost else ())
        return self.index((thing,), self.plain)

    def index(self, value: Value, key: Value, position: int | None = None) -> Value:
        def one(thing: Thing) -> Value:
            if thing.kind == "tensor":
                return self.operate("index", Arguments.of((thing,), key), certain=thing.is_certain)
            if thing.defines("__getitem__"):
                return self.call_method((thing,), "__getitem__", Arguments.of(key))
            if thing.kind == "unknown":
                return self.lose(key) if any(part.uses for part in key) else self.unknown
            if thing.kind not in ("box", "object"):
                return (thing,) if thing.kind in ("name", "class") else self._items(thing)
            if (
                thing.parts is not None
                and position is not None
                and position < len(thing.parts)
                and not thing.lost
            ):
                return thing.parts[position]
            if thing.is_mapping and (text := self.text_of(key)) and not thing.lost:
                fields = thing.fields
                return join(fields.get(f"[{text}]") or fields.get("<options>", ()), fields.get(ITEMS, ()))
            values = self.values(thing)
            if thing.kind == "object" and thing.name:
                values = tuple(t for t in values if t not in thing.fields.get(OWN, ()) and t.kind != "plain")
                values += (thing,) if thing.name != FOREIGN and not values else ()
            return join(values, self.unknown if thing.name == FOREIGN or self.unknown[0] in key else ())

        return join(*map(one, value))

    def set_item(self, thing: Thing, key: Value, value: Value) -> None:
        if thing.kind == "tensor":
            self.change((thing,), "copy", join(key, value))
            return
        if any(part.kind != "plain" for part in key):
            self.touch(key)
            self.store(thing, KEYS, key)
        text = self.text_of(key)
        self.store(thing, f"[{text}]" if text else ITEMS, value)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return join(*(self._call(thing, arguments) for thing in callee))

    def _call(self, thing: Thing, arguments: Arguments) -> Value:
        if thing.run:
            return thing.run(arguments)
        if thing.kind == "name":
            return self.call_installed(thing.name, arguments)
        if thing.kind == "class":
            return self.instantiate(thing, arguments)
        if thing.kind == "object":
            result = self.call_method(
                (thing,), "__call__" if thing.defines("__call__") else "forward", arguments
            )
            return join(result, self.lose(join(result, arguments.everything)) if thing.lost else ())
        if thing.kind == "tensor" and not thing.is_certain:
            return self.call_installed("numpy.call", arguments.after(thing))
        return self.lose((thing, *arguments.everything))

    def call_method(self, receiver: Value, name: str, arguments: Arguments) -> Value:
        is_tracked = any(
            thing.kind not in ("plain", "tensor") or thing.may_require_grad for thing in receiver
        )
        if name == "backward" and receiver and self.recording and not is_tracked:
            self.go_blind(0)  # in a working program it has a graph, so we have missed something
        return join(*(self._call_method(thing, name, arguments) for thing in receiver))

    def _call_method(self, thing: Thing, name: str, arguments: Arguments) -> Value:
        result: Value | None = None
        if thing.kind == "tensor":
            self.is_ordinary &= not any(EXOTIC.search(word) for word in (name, *arguments.keywords))
            if name == "backward":
                return self.backward(arguments.after(thing))
            if name in thing.fields or name.startswith(("_", "register_")):
                return self.lose((thing, *arguments.everything))
            if not thing.is_certain and any(t.may_require_grad for t in self.operands(arguments.everything)):
                self.change((thing,), "keep", arguments.everything)
            return self.operate(name, arguments.after(thing), certain=thing.is_certain)
        if thing.kind == "plain":
            if name in PRINTING or all(given.kind in ("plain", "name") for given in arguments.everything):
                self.show(arguments.everything)
                return self._items(thing)
            self.plain[0].lost = True
        elif thing.kind == "box":
            result = self.box_method(thing, name, arguments)
        elif thing.kind == "unknown":
            if self.assuming and name in MODULE_METHODS:
                result = self.inherited_method(thing, name, arguments)
        elif thing.kind != "object" or name in thing.fields or thing.defines(name):
            return self.call(self._attribute(thing, name), arguments)
        else:
            result = self.inherited_method(thing, name, arguments)
            unseen = join(thing.fields.get(ANY_ATTRIBUTE, ()), self.unknown if self.assuming else ())
            if result is None and unseen:
                result = self.call(unseen, arguments)
        return self.lose((thing, *arguments.everything)) if result is None else result

    def instantiate(self, cls: Thing, arguments: Arguments) -> Value:
        thing = self.new("object", cls.name)
        thing.parent = cls
        if cls.member("__init__"):
            self.call_method((thing,), "__init__", arguments)
        elif cls.member("<record>"):
            self.store(thing, ANY_ATTRIBUTE, arguments.everything)
            self.call(self.bound(thing, cls.member("__post_init__")), Arguments.of())
        else:
            self.build(thing, arguments)
        if not self.assuming:
            names = [name for name in self.members(cls) if any(t.kind != "plain" for t in cls.member(name))]
            if cls.name == FOREIGN or cls.lost or any(map(is_special, names)):
                self.lose((thing,))
            for name in names:
                if name in CALLED_UNSEEN and (name.startswith("__") or cls.name not in ("", OPTIMIZER)):
                    self.at_any_time(self.bound(thing, cls.member(name)), Arguments([], {}, self.plain))
        return (thing,)
