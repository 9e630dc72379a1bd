"""Plain containers of layers, judged by the constructor alone where no gradient was followed to them."""

import ast
import re

from gradsense.flow.graph import Leaf
from gradsense.flow.language.definitions import evaluate_in, lineage
from gradsense.flow.library import layers
from gradsense.flow.log import Attachment
from gradsense.flow.reach import flatten, parameter_mask, parameters, submodules
from gradsense.flow.run import Run
from gradsense.flow.values import Choice, Class, External, Function, Instance, Map, Seq

MOST_DEPTH = 4
# What is done with layers that are registered, optimised, loaded or frozen by hand.
BY_HAND = (
    r"parameters\(|state_dict\(|requires_grad|\.eval\(|add_module|register_module|setattr\("
    r"|Module(?:List|Dict)\(|Sequential\("
)


def holds_new_layers(run: Run, attachment: Attachment, module: Instance, held: int) -> bool:
    """Whether a constructor left several new layers, which its class uses, out of `parameters()`."""
    container, site = attachment.value, attachment.site
    if module.lent is None or not site.frame.is_initialiser or not isinstance(container, Seq | Map):
        return False
    kept = module.attributes.get(attachment.attribute)
    if container not in (kept.arms() if type(kept) is Choice else [kept]):
        return False
    members = [part for part in flatten(container) if type(part) is Instance and part.role == "module"]
    if not members or (len(members) < 2 and container.exact and not members[0].content):
        return False  # one model may be hidden on purpose
    cared_for = parameter_mask(module.root) | module.lent | held
    new = (
        leaf
        for member in members
        if member.site.time > module.site.time and _is_left_alone(member)
        for leaf in parameters(member)
        if not leaf.bit & cared_for
    )
    return any(_is_random(run, leaf) for leaf in new) and _is_only_used(run, attachment, module)


def _is_left_alone(member: Instance) -> bool:
    parts = (part for part in submodules(member) if type(part) is Instance)
    return all(not part.pretrained or part.backwards_before_eval is not None for part in parts)


def _is_random(run: Run, leaf: Leaf) -> bool:
    if leaf.written or leaf.rewritten or leaf.frozen_at or not leaf.data.node.live:
        return False
    cls = leaf.layer.unread_class if leaf.layer else None
    return leaf.kind == "parameter" or (cls is not None and _makes_weights(run, cls, MOST_DEPTH))


def _makes_weights(run: Run, definition: Class | Function, depth: int) -> bool:
    """Whether a constructor, or what it calls by name in any file, builds a layer with weights."""
    if type(definition) is Class:
        initialisers = (cls.members.get("__init__") for cls in lineage(run, definition))
        return any(type(one) is Function and _makes_weights(run, one, depth) for one in initialisers)
    for node in ast.walk(definition.node):
        match node:
            case ast.Call(ast.Name() | ast.Attribute(ast.Name() | ast.Attribute(ast.Name())) as name):
                callee = evaluate_in(run, definition.scope, name)
                if type(callee) is External and callee.dotted.startswith("torch.nn."):
                    layer = layers.describe(callee.dotted.rpartition(".")[2])
                    if (layer and layer.trainable) or callee.dotted.endswith(".Parameter"):
                        return True
                elif (
                    isinstance(callee, Class | Function) and depth and _makes_weights(run, callee, depth - 1)
                ):
                    return True
    return False


def _is_only_used(run: Run, attachment: Attachment, module: Instance) -> bool:
    """Whether another method reads the container, and no unread code looks after its layers by hand."""
    assert module.cls is not None
    name = rf"\.{re.escape(attachment.attribute)}\b"
    methods = [m for cls in lineage(run, module.cls) for m in cls.members.values() if type(m) is Function]
    texts = {m: "\n".join(m.scope.source.bare_lines[m.node.lineno : m.node.end_lineno]) for m in methods}
    users = [text for method, text in texts.items() if method.name != "__init__" and re.search(name, text)]
    if not users or any(re.search(BY_HAND, text) for text in users):
        return False
    nearby = rf"(?<!self){name}(?:[^\n]*\n){{0,2}}?[^\n]*(?:{BY_HAND})"
    return not re.search(nearby, run.source.bare_text) and not run.project.search(nearby, run.source)
