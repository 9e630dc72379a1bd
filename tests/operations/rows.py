"""The rows of one name: one for each namespace, option and in-place form that differs."""

import inspect
from collections import defaultdict
from functools import partial

from gradsense.flow.library.operations import Operation, words
from operations import declared
from operations.measuring import (
    NAMESPACES,
    UNKNOWN,
    function,
    has_kernel,
    kernels,
    leaves_inputs_alone,
    measure,
    parameters_of,
    runnable,
)

WRITTEN_IF_GIVEN = ("running_mean", "max_norm")
KEYWORDS_THAT_FLOW_READS = ("dim", "inplace", "reduction")


def rows_of(short, calls):
    """`calls` holds the samples of every operation, by qualified name."""
    homes = [home for home in NAMESPACES if function(f"{home}.{short}")]
    if short in declared.EFFECTS:
        method = {"method"} if "Tensor" in homes else set()
        fresh = {"fresh"} if declared.EFFECTS[short] == "sample" else set()
        return {short: Operation(declared.EFFECTS[short], traits=" ".join(sorted(method | fresh)))}
    pooled = defaultdict(dict)
    for name in (f"{home}.{short}" for home in homes):
        pooled[function(name)] |= {id(sample): sample for sample in calls.get(name, ())}
    usable = {callee: runnable(callee, samples.values()) for callee, samples in pooled.items()}
    own = {home: usable[function(f"{home}.{short}")] for home in homes}
    first = next((home for home in homes if own[home]), None)
    if first is None:
        return {}
    is_method = "Tensor" in homes and runnable(function(f"Tensor.{short}"), own["Tensor"] or own[first])
    method = {"method"} if is_method else set()
    main = _variants(f"{first}.{short}", own[first], method)
    if main[""] == UNKNOWN:
        return {}
    rows = {short + variant: row for variant, row in main.items()}
    for home in homes:
        name = f"{home}.{short}"
        if home == first:
            continue
        if own[home] and own[home] is not own[first]:
            other = _variants(name, own[home], method)
        else:
            other = main if runnable(function(name), own[first][:40]) else {"": UNKNOWN}
        if _essence(other) != _essence(main):
            rows |= {name + variant: row for variant, row in other.items()}
    return rows | _in_place(short, f"{first}.{short}", own[first], main[""])


def _essence(variants):
    return {key: row._replace(traits=words(row.traits) - {"fresh"}) for key, row in variants.items()}


def _in_place(short, name, samples, row):
    parameters = parameters_of(name, samples)
    callee = function(f"Tensor.{short}_") or function(f"torch.{short}_")
    if "inplace" in parameters:
        callee = partial(function(name), inplace=True)
        samples = [s._replace(kwargs={k: v for k, v in s.kwargs.items() if k != "inplace"}) for s in samples]
    samples = runnable(callee, samples) if callee and row.effect in ("compute", "step") else []
    if not samples:
        return {}
    traits = {"method"} if function(f"Tensor.{short}_") else set()
    variants = _measured(callee, name, samples, parameters, traits, in_place=True)
    return {f"{short}_{variant}": row for variant, row in variants.items() if variants[""] != UNKNOWN}


def _variants(name, samples, traits):
    callee, short = function(name), name.partition(".")[2]
    parameters = parameters_of(name, samples)
    traits = traits | {trait for trait, names in declared.TRAITS.items() if short in names}
    if "reduction" in parameters:
        traits |= {"reduction", "loss"} if parameters[1].startswith("target") else {"reduction"}
    used = kernels(callee, samples)
    if any(has_kernel(kernel, key) for kernel in used for key in ("AutocastCUDA", "AutocastCPU")):
        traits |= {"autocast"}
    is_composite = callee.__name__ not in used or has_kernel(callee.__name__, "CompositeImplicitAutograd")
    is_vouched_for = not is_composite or "loss" in traits or short in declared.FRESH_COMPOSITES
    out_of_place = [sample for sample in samples if not sample.bind(parameters).get("inplace")]
    if {"inplace", *WRITTEN_IF_GIVEN} & set(parameters):
        traits |= {"may-write"}
    plain = [s for s in out_of_place if all(s.bind(parameters).get(key) is None for key in WRITTEN_IF_GIVEN)]
    if is_vouched_for and leaves_inputs_alone(callee, plain):
        traits |= {"fresh"}
    return _measured(callee, name, out_of_place, parameters, traits)


def _measured(callee, name, samples, parameters, traits, in_place=False):
    short = name.partition(".")[2]
    option = declared.OPTIONS.get(name) or declared.OPTIONS.get(short, "")
    parameters = list(dict.fromkeys([*parameters, *(key for sample in samples for key in sample.kwargs)]))
    groups = defaultdict(list)
    for sample in samples:
        groups[_variant(sample.bind(parameters).get(option))].append(sample)
    if option:
        groups.setdefault("", groups.get(_variant(_default(name, option))) or samples)
        # Padding that the text does not show is taken for a number.
        groups["=?"] = groups[""] if option == "padding" else samples
    rows = {variant: measure(short, callee, group, parameters, in_place) for variant, group in groups.items()}
    if len({row.effect for row in rows.values()}) > 1:
        rows["=?"] = rows.get("=number", UNKNOWN)
    if short in declared.DEPEND_ON_THE_KERNEL:
        rows = {variant: row._replace(saves="") for variant, row in rows.items()}
    rows = {variant: row for variant, row in sorted(rows.items()) if not variant or row != rows[""]}
    option = option if len(rows) > 1 else ""
    return {variant: _described(row, parameters, traits, option) for variant, row in rows.items()}


def _variant(value):
    if isinstance(value, str):
        return f"={value}"
    return "" if value is None else "=number" if isinstance(value, int | float) else "=?"


def _default(name, option):
    callee = function(name)
    return inspect.signature(callee).parameters[option].default if inspect.isfunction(callee) else None


def _described(row, parameters, traits, option):
    """Of the parameters, only those are listed that lead up to one that flow needs to find."""
    if row.effect == "unknown":
        return row
    mentioned = f"{row.saves} {row.holds}".replace(":", " ").replace(",", " ").split()
    needed = {*mentioned, option, *KEYWORDS_THAT_FLOW_READS}
    count = max((place + 1 for place, key in enumerate(parameters) if key in needed), default=0)
    traits = traits if row.saves else traits - {"autocast"}
    return row._replace(
        parameters=" ".join(parameters[:count]), traits=" ".join(sorted(traits)), option=option
    )
