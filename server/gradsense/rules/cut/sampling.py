"""Draws a sample in the way that passes a gradient back."""

import ast

from gradsense.findings import Fix
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    callee,
    need,
    receiver,
    shaped,
    walk,
)

_PATHWISE = """
    Beta Cauchy Chi2 Dirichlet Exponential Gamma Gumbel HalfNormal Laplace LogNormal
    LowRankMultivariateNormal MultivariateNormal Normal RelaxedBernoulli RelaxedOneHotCategorical StudentT
    Uniform Weibull
""".split()  # noqa: SIM905
_WRAPPING = ("Independent", "TransformedDistribution", "kl_divergence", "kl", "transforms")


@optional
def reparameterise(patch: Patch, node: ast.expr) -> Fix:
    code, call = patch.code, shaped(node, ast.Call)
    if callee(call) == "sample":
        made = code.called(code.origin(receiver(call)))
        # A distribution that comes from elsewhere is one of those that this file builds.
        built = {
            code.called(item)
            for item in walk(code.tree, ast.Call)
            if code.qualified(item).startswith("torch.distributions.")
        }
        kinds = built - {name for name in built if name in _WRAPPING or name.endswith("Transform")}
        need(made in _PATHWISE or (kinds and kinds.issubset(_PATHWISE)))
        patch.rename(call.func, "rsample")
        return patch.fix("Draw with `rsample()`")
    need(code.qualified(call) == "torch.normal" and len(call.args) + len(call.keywords) == 2)
    mean, std = need(argument(call, 0, "mean")), need(argument(call, 1, "std"))
    normal = patch.spell("torch.distributions.Normal", call)
    patch.put(call, f"{normal}({patch.text(mean)}, {patch.text(std)}).rsample()")
    return patch.fix("Draw as mean + std * noise, with `Normal(...).rsample()`")
