"""Moving weights between models: state dicts, copies and functional calls."""

import ast
import copy

from gradsense.flow.choices import distribute, flag, resolve, settle
from gradsense.flow.graph import CONSTANT, Leaf, Node, blend, union
from gradsense.flow.library import aliases, cuts, exits, leaves, tensors, unreadable, writes
from gradsense.flow.log import Attachment
from gradsense.flow.reach import parameters, reach, submodules
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Choice, Data, Handler, Instance, Map, Method, Seq, Value


def state_dict(run: Run, module: Instance | Data, call: Call) -> Value:
    if flag(run, call.keywords.get("keep_vars")) is not False:
        return Map({run.plain(): leaf.data for leaf in parameters(module)}, run.guard, exact=False)
    node = cuts.sever(run, "copy", [leaf.data for leaf in parameters(module)], call.node)
    return Map({run.plain(): run.tensor(node)}, run.guard, exact=False)


def load_state_dict(run: Run, module: Instance | Data, call: Call) -> Value:
    source = reach(run, [call.get(0, "state_dict") or NONE])
    values = [run.tensor(blend(source.nodes))]
    site = run.here(call.node)
    for part in submodules(module):
        if type(part) is Instance:
            part.pretrained = True
    targets = parameters(module)
    aliases.check_load(run, union(leaf.data.node.live for leaf in targets), values[0].node.cuts, call)
    writes.load_into(run, [leaf.data for leaf in targets], values, site)
    if flag(run, call.get(2, "assign")):
        for leaf in targets:
            _replace(run, leaf, call.node)
        run.log.attachments.append(Attachment(module, "", module, site))
    return run.plain()


def _replace(run: Run, old: Leaf, where: ast.expr) -> None:
    """The module's slot gets a new Parameter; whoever held the old one keeps that."""
    slot = old.data
    old.data = copy.copy(slot)
    slot.node = CONSTANT
    new = leaves.make_leaf(run, slot, old.kind, where, bool(old.data.node.live))
    new.layer, new.written = old.layer, True


def install_somewhere(run: Run, module: Instance, value: Data, where: ast.expr) -> None:
    """Lets any layer of the module compute with a tensor that is set on some unknown part of it."""
    if not value.node.parents:
        return
    for leaf in parameters(module):
        if leaf.data is not value:
            old = tensors.node_of(run, leaf.data)
            node = Node(
                "overwritten",
                (old, value.node),
                old.live | value.node.live,
                old.cuts | value.node.cuts,
                old.sure,
            )
            tensors.set_node(run, leaf.data, node)


def _deepcopy(run: Run, call: Call) -> Value:
    source = resolve(call.get(0, "x") or NONE, run.guard)
    if type(source) is Choice and any(type(arm) is Instance for arm in source.arms()):
        return distribute(run, source, lambda arm: _deepcopy(run, call.having(arm)))
    source = settle(run, source)
    if type(source) is Data and not source.is_tensor:
        duplicate = Data(source.kind, source.node, run.guard)
        duplicate.origin, duplicate.gap, duplicate.setting = source.origin, source.gap, source.setting
        return duplicate
    originals = [leaf.data for leaf in run.leaves_in(reach(run, [source]).parameters)]
    return _Copier(run, call.node, cuts.sever(run, "copy", originals, call.node)).copy(source)


class _Copier:
    def __init__(self, run: Run, where: ast.expr, history: Node) -> None:
        self.run = run
        self.where = where
        self.history = history
        self.done: dict[Value, Value] = {}

    def copy(self, value: Value) -> Value:
        if value in self.done:
            return self.done[value]
        if type(value) is Choice:
            return Choice(value.condition, self.copy(value.yes), self.copy(value.no))
        if type(value) is Method:
            return Method(self.copy(value.receiver), value.method)
        if type(value) is Data:
            if not value.leaf and not value.conversion and value.node.parents:  # only a leaf can be copied
                exits.note(self.run, [value], self.where)
                exits.refuse(self.run, [value], self.where, exits.NO_COPY)
            self.done[value] = self._data(value)
            return self.done[value]
        if type(value) not in (Instance, Seq, Map):
            return value
        copied = self.done[value] = copy.copy(value)
        assert isinstance(copied, Instance | Seq | Map)
        copied.born = self.run.guard
        if len(self.done) == 1:
            copied.name = ""
        if isinstance(copied, Seq):
            copied.items = [self.copy(item) for item in copied.items]
        elif isinstance(copied, Map):
            copied.entries = {key: self.copy(item) for key, item in copied.entries.items()}
        else:
            self._instance(copied)
        return copied

    def _instance(self, copied: Instance) -> None:
        parent = copied.parent and self.done.get(copied.parent)
        copied.parent = parent if type(parent) is Instance else None
        copied.site, copied.pretrained, copied.held = self.run.here(self.where), True, 0
        copied.attributes = {name: self.copy(item) for name, item in copied.attributes.items()}
        copied.dynamic = tuple(map(self.copy, copied.dynamic))
        content = copied.content and self.copy(copied.content)
        copied.content = content if isinstance(content, Seq | Map) else None

    def _data(self, data: Data) -> Data:
        copied = Data(
            data.kind,
            self.history if data.leaf else CONSTANT if data.is_tensor else data.node,
            self.run.guard,
        )
        copied.name, copied.origin = data.name, data.origin
        if data.leaf:
            trainable = True if data.node.sure else None if data.node.live else False
            leaf = leaves.make_leaf(self.run, copied, data.leaf.kind, self.where, trainable)
            layer = data.leaf.layer and self.done.get(data.leaf.layer)
            leaf.layer, leaf.written, leaf.rewraps = layer if type(layer) is Instance else None, True, 0
        return copied


def _functional_call(run: Run, call: Call) -> Value:
    module = settle(run, call.get(0, "module") or NONE)
    given = reach(run, [call.get(1, "parameter_and_buffer_dicts") or NONE])
    arguments = settle(run, call.get(2, "args") or run.sequence([], "tuple"))
    inner = call.having(*arguments.items) if type(arguments) is Seq else call.having(arguments)
    if type(module) is not Instance:
        return unreadable.call(run, call)
    own = [leaf.data for leaf in parameters(module)]
    before = [data.node for data in own]
    supplied = tensors.derive(run, "clone", given.nodes, call.node)
    for data in own:
        # Unless it is among what was supplied, we cannot tell whether a weight is replaced or used.
        if supplied.live & data.node.live:
            data.node = supplied
        else:
            run.log.managed_elsewhere |= data.node.live
            data.node = tensors.derive(run, "clone", [supplied, blend([data.node])], call.node)
    result = run.call(module, inner)
    for data, node in zip(own, before, strict=True):
        data.node = node
    return result


def _vector_to_parameters(run: Run, call: Call) -> Value:
    vector = tensors.inputs_of(run, [call.get(0, "vec") or NONE])
    targets = tensors.inputs_of(run, [run.collect(call.get(1, "parameters") or NONE, call.node)])
    writes.load_into(run, targets, vector, run.here(call.node))
    return NONE


def _parameters_to_vector(run: Run, call: Call) -> Value:
    return tensors.compute(
        run, "cat", [run.collect(call.get(0, "parameters") or NONE, call.node)], call.node, "tensor"
    )


HANDLERS: dict[str, Handler] = {
    "copy.deepcopy": _deepcopy,
    "torch.func.functional_call": _functional_call,
    "torch.nn.utils.functional_call": _functional_call,
    "torch.nn.utils.vector_to_parameters": _vector_to_parameters,
    "torch.nn.utils.parameters_to_vector": _parameters_to_vector,
}
