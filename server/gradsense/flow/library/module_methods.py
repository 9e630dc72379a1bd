"""The methods of nn.Module."""

import ast

from gradsense.flow.alike import AlikePasses
from gradsense.flow.choices import constant, flag, overlay, settle
from gradsense.flow.graph import CONSTANT, OPAQUE
from gradsense.flow.library import layers, leaves, tensors, unreadable, weights
from gradsense.flow.library.attachments import any_attribute, attach, set_unnamed
from gradsense.flow.library.loggers_and_schedulers import NEUTRAL_METHODS
from gradsense.flow.library.modules import call_module, inherited_forward, torch_base
from gradsense.flow.library.operations import MODULE_MOVES
from gradsense.flow.paths import exact_paths
from gradsense.flow.reach import parameter_mask, parameters, registered, submodules
from gradsense.flow.run import Run
from gradsense.flow.stores import remember
from gradsense.flow.values import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Choice,
    Const,
    Data,
    Instance,
    Native,
    Seq,
    Value,
)


def _parameters(run: Run, module: Instance | Data, call: Call) -> list[Value]:
    for part in submodules(module):
        if type(part) is Data and part.node.live and (part.origin or not (part.of_instance or part.parent)):
            is_guess = part is not module and part.presumed is None
            leaf = leaves.presume_module(run, part, call.node)
            if is_guess or part is module:
                leaf.presumed_for = part if is_guess else None
    if (
        type(module) is Instance
        and module.incomplete
        and not {"weight", "*inherited"} & module.attributes.keys()
    ):
        module.attributes["*inherited"] = leaves.new_parameter(run, call.node, "presumed")
    return [leaf.data for leaf in parameters(module)]


def _child_names(module: Instance) -> dict[Value, Value]:
    content = module.content
    numbered = enumerate(content.items) if type(content) is Seq and content.exact else ()
    return {child: Const(str(name)) for name, child in (*numbered, *module.attributes.items())}


def _listing(run: Run, module: Instance | Data, what: str, call: Call, named: bool) -> Seq:
    recurses = flag(run, call.keywords.get("recurse"), default=True)
    found: list[Value] = []
    if what == "parameters":
        found = _parameters(run, module, call)
        if recurses is False:
            own = set(registered(module))
            found = [data for data in found if data in own]
    elif what == "buffers":
        held = [value for part in submodules(module) for value in (part.attributes or {}).values()]
        found = [settle(run, value) for value in held if _is_buffer(value)] or [run.tensor()]
    elif type(module) is Instance:
        parts = registered(module) if what == "children" else submodules(module)
        found = [part for part in parts if type(part) is Instance and part.role == "module"]
    names = _child_names(module) if what == "children" and type(module) is Instance else {}
    if run.notes and named:
        names = {part: Const(path) for path, part in exact_paths(module)}
    items = [run.sequence([names.get(v) or run.plain(), v], "tuple") if named else v for v in found]
    listing = run.sequence(items, exact=False)
    listing.generator = run.here(call.node) if what == "parameters" else None
    listing.partial, listing.exact = recurses is None, recurses is False and type(module) is Instance
    return listing


def method(run: Run, module: Instance | Data, name: str, call: Call) -> Value | None:
    plain_name = name.removeprefix("named_")
    if plain_name in ("parameters", "children", "modules", "buffers"):
        return _listing(run, module, plain_name, call, named=name != plain_name)
    if name in ("train", "eval"):
        _set_training(run, module, FALSE if name == "eval" else call.get(0, "mode") or TRUE)
    elif name == "zero_grad":
        mask = parameter_mask(module)
        run.event("clear", call.node, mask | OPAQUE)  # it may have parts that we have not seen
        run.log.graded &= ~mask
    elif name == "requires_grad_":
        for leaf in parameters(module):
            leaves.set_requires_grad(
                run, leaf.data, flag(run, call.get(0, "requires_grad"), default=True), call.node
            )
    elif name in NEUTRAL_METHODS:
        return run.plain()
    elif name == "generate":  # transformers runs it without gradients
        tokens = run.unknown(CONSTANT, "installed-code")
        tokens.integral = True
        return tokens
    elif name in ("freeze", "unfreeze"):  # Lightning's
        _set_training(run, module, FALSE if name == "freeze" else TRUE)
        return method(run, module, "requires_grad_", call.having(FALSE if name == "freeze" else TRUE))
    elif name == "state_dict":
        return weights.state_dict(run, module, call)
    elif name == "load_state_dict":
        return weights.load_state_dict(run, module, call)
    elif type(module) is Instance:
        return _structural_method(run, module, name, call)
    return module


def _is_buffer(value: Value) -> bool:
    return any(
        type(arm) is Data and arm.is_buffer for arm in (value.arms() if type(value) is Choice else [value])
    )


def _set_training(run: Run, module: Instance | Data, mode: Value) -> None:
    for part in submodules(module):
        if type(part) is Instance:
            part.pretrained |= mode is not TRUE
            if mode is not TRUE and part.backwards_before_eval is None:
                part.backwards_before_eval = len(run.log.backwards)
            part.attributes["training"] = overlay(
                run, part.attributes.get("training", TRUE), run.since(part.born), mode
            )


def _structural_method(run: Run, module: Instance, name: str, call: Call) -> Value | None:
    if name == "__init__":
        if module.cls and (base := torch_base(module.cls)):
            layers.initialise(run, module, base, call)
        elif call.everything:
            unreadable.lose_sight_of(run, call.everything)
        return NONE
    if name in ("forward", "__call__"):
        return inherited_forward(run, module, call) if name == "forward" else call_module(run, module, call)
    if name in ("register_buffer", "register_parameter", "add_module", "register_module"):
        _register(run, module, name, call)
    elif name == "register_forward_hook" and call.args:
        module.hooks += (call.args[0],)
        return run.plain()
    elif name.startswith("register_") and "backward" in name:
        run.log.has_backward_hooks = True
        run.log.explained |= parameter_mask(module.root)  # a backward may now be run just for the hook
        if name.startswith("register_full") and not run.since(module.born):
            module.hooks += (Native(_wrap_output),)
        return run.plain()
    elif name == "apply" and call.args:
        _apply(run, module, call)
    elif name == "get_submodule":
        part = any_attribute(run, module) if module.dynamic else run.unknown()
        if type(part) is Data:
            part.of_instance = module
        return part
    elif name not in MODULE_MOVES and name not in ("flatten_parameters", "reset_parameters"):
        return None
    return module


def _wrap_output(run: Run, call: Call) -> Value:
    """The output as a full backward hook leaves it: a view that a Function has returned."""
    output = settle(run, call.args[-1])
    if type(output) is not Data or not output.node.sure:
        return NONE
    view = tensors.view(run, "view", output, call.node)
    view.sealed = "function-view"
    return view


def _register(run: Run, module: Instance, how: str, call: Call) -> None:
    name, value = (
        constant(run, call.get(0, "name")),
        call.get(1) or next(reversed(call.keywords.values()), NONE),
    )
    if how == "register_buffer":
        value = call.get(1, "tensor") or NONE
        if type(settled := settle(run, value)) is Data:
            settled.is_buffer = True
            settled.kind = "tensor"
    if isinstance(name, str):
        if type(value) in (Data, Instance):
            value.name = value.name or f"self.{name}"
        if how == "register_buffer":
            target = ast.copy_location(ast.Attribute(ast.Name("self"), name), call.node)
            remember(run, "attribute", target, (module, name), value)
        attach(run, module, name, value, call.node)
        module.attributes[name] = overlay(run, module.attributes.get(name), run.since(module.born), value)
    else:
        set_unnamed(run, module, value, call.node)


def _apply(run: Run, module: Instance, call: Call) -> None:
    """Runs `module.apply`; for a model without a caller, on only one layer of each class."""
    # That shows all that an initialiser can do.
    parts = [part for part in submodules(module) if type(part) is Instance]
    if run.log.kind == "forward":
        parts = list({part.cls or part.builtin: part for part in parts}.values())
    outer = run.guard

    def initialise(part: Value) -> None:
        run.call(call.args[0], call.having(part))
        run.guard = outer

    passes = AlikePasses(run, initialise)
    for part in parts:
        passes.next(part)
