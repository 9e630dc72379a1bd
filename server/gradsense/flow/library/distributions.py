"""torch.distributions."""

from gradsense.flow.library import cuts, tensors
from gradsense.flow.library.operations import REPARAMETERISABLE
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Class, Instance, Value

LOCATION_AND_SCALE = ("Normal", "Laplace")  # the entropy of these depends on the scale alone


def construct(run: Run, name: str, call: Call) -> Instance:
    distribution = Instance(None, "distribution", run.here(call.node))
    _initialise(run, distribution, name, call)
    return distribution


def base_of(cls: Class) -> str:
    """The torch distribution that a class of the user's extends."""
    return next((b.rpartition(".")[2] for b in cls.foreign if b.startswith("torch.distributions.")), "")


def _initialise(run: Run, distribution: Instance, name: str, call: Call) -> None:
    inner = next((a for a in call.everything if type(a) is Instance and a.role == "distribution"), None)
    distribution.builtin = inner.builtin if type(inner) is Instance else name
    arguments = call.everything[:]
    if _derives_its_parameters(name, call):
        derived = tensors.compute(run, "distribution", arguments, call.node, "tensor")
        if derived.node.live:
            derived.node.sure = any(parent.sure for parent in derived.node.parents)
            tensors.save(run, derived.node, [])
        arguments = [derived]
    distribution.attributes["*arguments"] = run.sequence(arguments)
    if run.notes and name in LOCATION_AND_SCALE:
        distribution.attributes["loc"] = distribution.attributes["mean"] = call.get(0, "loc") or run.unknown()
        distribution.attributes["scale"] = distribution.attributes["stddev"] = (
            call.get(1, "scale") or run.unknown()
        )
    elif run.notes and name == "Independent" and type(inner) is Instance:
        distribution.attributes.update(inner.attributes)


def _derives_its_parameters(name: str, call: Call) -> bool:
    """Whether it keeps something that it computes from its arguments, such as logits, with a graph."""
    if name == "Bernoulli":
        return call.get(0, "probs") is not None
    if name == "MultivariateNormal":
        return call.get(1, "covariance_matrix") is not None
    return name in ("Categorical", "OneHotCategorical")


def method(run: Run, distribution: Instance, name: str, call: Call) -> Value:
    if name in ("sample", "sample_n"):
        sample = run.tensor(cuts.sever(run, "sample", tensors.inputs_of(run, [distribution]), call.node))
        if sample.node.cut:
            sample.node.cut.reparameterisable = distribution.builtin in REPARAMETERISABLE
        return sample
    if name == "__init__" and distribution.cls:
        _initialise(run, distribution, base_of(distribution.cls), call)
        return NONE
    if name == "entropy" and distribution.builtin in LOCATION_AND_SCALE and run.notes:
        return tensors.compute(
            run, "log", [distribution.attributes.get("scale") or distribution], call.node, "tensor"
        )
    if name == "expand":
        return distribution
    parents = [data.node for data in tensors.inputs_of(run, [distribution, *call.everything])]
    node = tensors.derive(run, name, parents, call.node)
    if node.live:
        tensors.save(run, node, [])
    if name == "log_prob" and node.cuts:
        run.log.scores.append(node)
        for cut in run.cuts_in(node.cuts):
            cut.scored = True
    return run.tensor(node)
