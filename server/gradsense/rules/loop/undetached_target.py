import ast
from collections.abc import Iterator

from gradsense.facts.graph import UndetachedTarget
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import users
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import last_name, only, receiver
from gradsense.rules.rule import Rule


def check(fact: UndetachedTarget, context: Context) -> Iterator[Finding]:
    code, names = context.code(fact.site), listing(fact.names, "the critic")
    if fact.role == "advantage":
        harm = f"the policy's loss also trains {names}, away from predicting the reward"
        note, fix = "it weights the log-probability here", _detach_weight(code, fact)
    elif fact.role == "teacher":
        harm = f"the student's loss drags {names} towards the student"
        note, fix = "it is the target here", _detach_target(code, fact)
    else:
        harm = f"the loss trains {names} to move the target towards the prediction"
        note, fix = "it is the target here", _detach_target(code, fact)
    yield RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} should be a constant but has a history, so {harm}",
        related=[(fact.used_at, note)],
        fixes=[fix],
        advice="use its `detach()` in this loss",
    )


@optional
def _detach_target(code: Code, fact: UndetachedTarget) -> Fix:
    patch = Patch(code)
    target: ast.expr = code.get(fact.site, (ast.BinOp, ast.Call))
    patch.append(target, ".detach()")
    return patch.fix("Detach the target")


@optional
def _detach_weight(code: Code, fact: UndetachedTarget) -> Fix:
    """Detaches the advantage in the product alone."""
    # The baseline's own loss may be built from the same difference.
    patch = Patch(code)
    difference: ast.expr = code.get(fact.site, (ast.BinOp, ast.Call))
    product: ast.expr = code.get(fact.used_at, (ast.BinOp, ast.Call))

    def leads_there(operation: ast.expr, operand: ast.expr) -> bool:
        return operation is not product and last_name(operation) not in ("detach", "item")

    weight = only([use for use, user in users(code, difference, leads_there) if user is product])
    weight = receiver(product) if weight is getattr(product, "func", None) else weight
    while isinstance(weight, ast.UnaryOp):
        weight = weight.operand
    patch.append(weight, ".detach()")
    return patch.fix(f"Detach `{code.text(weight)}` in the policy's loss")


RULE = Rule(
    name="undetached-target",
    family="loop",
    severity="warning",
    summary="An advantage, a bootstrapped target or a teacher's output still has its graph.",
    explanation="""
In `log_prob * (reward - value)` the advantage is meant as a plain weight. If `value` keeps its history, the
backward also changes the critic so as to lower the policy's loss, and the critic stops predicting the reward.
Detach the advantage there, and leave it attached in the critic's own loss.

Likewise `reward + gamma * q(next_state)` is a target for `q(state)`. Unless it is detached, the loss pulls
the two towards each other. A teacher's soft targets pull the teacher towards its student in the same way.

Nothing is reported where that gradient is cleared before a step, or reaches no optimizer.
""",
    bad="""
import torch

actor, critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD([*actor.parameters(), *critic.parameters()], lr=0.1)
for states in torch.randn(3, 8, 4):
    policy = torch.distributions.Categorical(logits=actor(states))
    actions = policy.sample()
    advantage = actions.float() - critic(states).squeeze(1)
    loss = advantage.square().mean() - (policy.log_prob(actions) * advantage).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
""",
    corrections={"* advantage)": "* advantage.detach())"},
    check=check,
    preview=True,
)
