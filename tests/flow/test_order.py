"""Faults of order are found without the model or the optimizer in sight. Real torch says which are faults.

Each text defines `fit`, which is checked with no caller, and then run. `«wrong¦right»` gives two programs.
"""

import re
import textwrap

import pytest
import torch

from repairing import faults, findings

CHOICE = re.compile(r"«(.*?)¦(.*?)»", re.DOTALL)
IMPORTS = "import contextlib\nimport torch\nfrom torch.nn.utils import clip_grad_norm_ as clip\n"
LOOP = "def fit(model, batches, optimizer, scheduler, scaler, steps=2, plain=False):\n"

FAULTS = {
    "cleared before the step": (
        "gradients-wiped",
        """
        for x in batches:
            model(x).square().sum().backward()
            «optimizer.zero_grad(); optimizer.step()¦optimizer.step(); optimizer.zero_grad()»
            scheduler.step()
        """,
    ),
    "stepped before the backward": (
        "step-before-backward",
        """
        for x in batches:
            loss = model(x).square().sum()
            optimizer.zero_grad()
            «optimizer.step(); loss.backward()¦loss.backward(); optimizer.step()»
        """,
    ),
    "clipped after the step and the scheduler": (
        "misplaced-clip",
        """
        for x in batches:
            model.zero_grad()
            model(x).square().sum().backward()
            «¦clip(model.parameters(), 0.1)»
            optimizer.step()
            scheduler.step()
            «clip(model.parameters(), 0.1)¦»
        """,
    ),
    "clipped while scaled": (
        "misplaced-clip",
        """
        for x in batches:
            optimizer.zero_grad()
            scaler.scale(model(x).square().sum()).backward()
            «¦scaler.unscale_(optimizer)»
            clip(model.parameters(), 0.1)
            scaler.step(optimizer)
            scaler.update()
        """,
    ),
    "cleared in each batch of a window": (
        "gradients-wiped",
        """
        for i, x in enumerate(batches):
            «optimizer.zero_grad()¦»
            (model(x).square().sum() / steps).backward()
            if (i + 1) % steps == 0:
                optimizer.step()
                optimizer.zero_grad()
        """,
    ),
    "clipped after the step of an optimizer that an option chooses": (
        "misplaced-clip",
        """
        if plain:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
        else:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
        for x in batches:
            model(x).square().sum().backward()
            «¦clip(model.parameters(), 0.1)»
            optimizer.step()
            «clip(model.parameters(), 0.1)¦»
            optimizer.zero_grad()
        """,
    ),
    "cleared through the model in each batch of a window": (
        "gradients-wiped",
        """
        for i, x in enumerate(batches):
            «model.zero_grad()¦»
            (model(x).square().sum() / steps).backward()
            if (i + 1) % steps == 0:
                optimizer.step()
                «¦model.zero_grad()»
        """,
    ),
    "clipped before the backward": (
        "misplaced-clip",
        """
        for x in batches:
            optimizer.zero_grad()
            loss = model(x).square().sum()
            «clip(model.parameters(), 0.1); loss.backward()¦loss.backward(); clip(model.parameters(), 0.1)»
            optimizer.step()
        """,
    ),
    "never cleared, with a model that unread code is given": (
        "missing-zero-grad",
        """
        from copyreg import constructor as report
        for x in batches:
            «¦optimizer.zero_grad()»
            scaler.scale(model(x).square().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            report(model)
        """,
    ),
}
CORRECT = {
    "the model clears": """
        for x in batches:
            model(x).square().sum().backward()
            clip(model.parameters(), 0.1)
            optimizer.step()
            scheduler.step()
            model.zero_grad()
        """,
    "a hand clears": """
        for x in batches:
            model(x).square().sum().backward()
            clip(model.parameters(), 0.1)
            optimizer.step()
            for weight in model.parameters():
                weight.grad = None
        """,
    "a backward for the input is thrown away": """
        for x in batches:
            x = x.clone().requires_grad_()
            model(x).sum().backward()
            optimizer.zero_grad()
            model(x.detach()).square().sum().backward()
            clip(model.parameters(), 0.1)
            optimizer.step()
        """,
    "a loop over optimizers": """
        for x in batches:
            for each in [optimizer] * (steps - 1):
                each.zero_grad()
            model(x).square().sum().backward()
            clip(model.parameters(), 0.1)
            optimizer.step()
        """,
    "the scheduler steps first": """
        for x in batches:
            model(x).square().sum().backward()
            scheduler.step()
            clip(model.parameters(), 0.1)
            optimizer.step()
            optimizer.zero_grad()
        """,
    "an option scales": """
        for x in batches:
            optimizer.zero_grad()
            loss = model(x).square().sum()
            (loss if plain else scaler.scale(loss)).backward()
            if not plain:
                scaler.unscale_(optimizer)
            clip(model.parameters(), 0.1)
            optimizer.step() if plain else scaler.step(optimizer)
            scaler.update()
        """,
    "a context manager yields on either branch": """
        @contextlib.contextmanager
        def quietly(wanted):
            if wanted:
                yield
            else:
                yield
        for x in batches:
            optimizer.zero_grad()
            with quietly(plain):
                model(x).square().sum().backward()
            if not plain:
                clip(model.parameters(), 0.1)
                optimizer.step()
        """,
    "the step is late by one batch": """
        for x in [*batches, None]:
            clip(model.parameters(), 0.1)
            optimizer.step()
            optimizer.zero_grad()
            if x is not None:
                model(x).square().sum().backward()
        """,
}


def program(body, side=2):
    return IMPORTS + LOOP + textwrap.indent(textwrap.dedent(CHOICE.sub(rf"\{side}", body)), "    ")


def trained(text):
    torch.manual_seed(0)
    model, names = torch.nn.Linear(3, 1), {}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    exec(text, names)
    names["fit"](model, torch.randn(4, 5, 3), optimizer, scheduler, torch.amp.GradScaler("cpu"))
    return model.weight.detach()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_order_is_a_warning_that_names_its_assumption(name):
    rule, body = FAULTS[name]
    wrong, right = program(body, 1), program(body)
    assert not torch.allclose(trained(wrong), trained(right))
    [found] = [found for found in findings(wrong) if found.severity != "info"]
    assert (found.rule, found.severity, found.is_assumed) == (rule, "warning", True)
    assert not faults(right)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CORRECT)
def test_another_way_to_write_the_same_step_is_quiet(name):
    text = program(CORRECT[name])
    assert torch.allclose(trained(text), trained(program(CORRECT["the model clears"])))
    assert not faults(text)


STEP = """
class Agent(Base):
    def update(self, x):
        self.net(x).sum().backward()
        self.optimizer.step()
"""


def test_a_step_with_no_caller_is_taken_to_repeat():
    [found] = findings(STEP)
    assert (found.rule, found.severity) == ("missing-zero-grad", "warning")
    assert "when `update` is called repeatedly" in found.message


def test_a_step_whose_caller_may_clear_is_quiet():
    assert not faults(STEP + "    def reset(self):\n        self.optimizer.zero_grad()\n")


def test_unread_code_that_is_given_the_optimizer_may_clear():
    loop = (
        "for x in batches:\n    scaler.scale(model(x).sum()).backward()\n    scaler.step(optimizer)\n    {}"
    )
    assert faults("from hooks import after\n" + program(loop.format("after(model)")))
    assert not faults("from hooks import after\n" + program(loop.format("after(optimizer)")))


@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (
            "missing-zero-grad",
            """
            self.first.zero_grad()
            self.actor(x).sum().backward()
            self.first.step()
            «¦self.second.zero_grad()»
            self.critic(x).sum().backward()
            self.second.step()
            """,
        ),
        (
            "misplaced-clip",
            """
            for batch in x:
                with self.accelerator.accumulate(self.net):
                    self.accelerator.backward(self.net(batch).sum())
                    «¦if self.accelerator.sync_gradients: »clip(self.net.parameters(), 1)
                    self.optimizer.step()
                    self.optimizer.zero_grad()
            """,
        ),
        (
            "scaler-order",
            """
            for i, batch in enumerate(x):
                self.scaler.scale(self.net(batch).sum()).backward()
                «self.scaler.unscale_(self.optimizer)¦»
                if i % self.window == 0:
                    «¦self.scaler.unscale_(self.optimizer)»
                    self.scaler.step(self.optimizer)
                    self.scaler.update()
                    self.optimizer.zero_grad()
            """,
        ),
    ],
)
def test_a_trainer_whose_base_class_builds_everything(rule, body):
    head = f"{IMPORTS}class Agent(Base):\n    def update(self, x):"
    wrong, right = (head + CHOICE.sub(side, body) for side in (r"\1", r"\2"))
    assert [found for found, _ in faults(wrong)] == [rule]
    assert not faults(right)


@pytest.mark.parametrize("engine", ["model", "scaler.wrap(model)"])
def test_an_engine_that_runs_the_backward_also_clears(engine):
    body = f"""
    engine = {engine}
    for x in batches:
        engine.backward(engine(x))
        engine.step()
    """
    assert not faults(program(body))


def test_a_helper_that_scales_and_steps_leaves_clearing_to_its_caller():
    text = """import torch
class Stepper:
    def __init__(self):
        self.scaler = torch.amp.GradScaler()
    def __call__(self, loss, optimizer):
        self.scaler.scale(loss).backward()
        self.scaler.step(optimizer)
        self.scaler.update()
"""
    assert not faults(text)


def test_something_else_that_steps_between_two_backwards_is_no_optimizer():
    body = """
    for x in batches:
        optimizer.zero_grad()
        model(x).sum().backward()
        scheduler.step()
        model(x).sum().backward()
        optimizer.step()
    """
    assert not faults(program(body))


def test_an_optimizer_that_the_project_writes_is_held_to_its_parameters():
    text = """import torch
class Descent(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                weight -= 0.1 * weight.grad
body, head = torch.nn.Linear(3, 3), torch.nn.Linear(3, 1)
optimizer = Descent(«body.parameters()¦[*body.parameters(), *head.parameters()]»)
for x in torch.randn(4, 5, 3):
    optimizer.zero_grad()
    head(body(x)).sum().backward()
    optimizer.step()
"""
    assert faults(CHOICE.sub(r"\1", text)) == [("unoptimized-parameters", 11)]
    assert not faults(CHOICE.sub(r"\2", text))


@pytest.mark.parametrize("clipping", ["clip(weight, 1.0)", "weight.grad.clamp_(-1, 1)"])
@pytest.mark.parametrize("model", ["torch.nn.Linear(3, 1)", "unread.Model()"])
def test_a_clip_inside_an_optimizer_is_part_of_its_step(model, clipping):
    text = f"""{IMPORTS}import unread
class Descent(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {{}})
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                {clipping}
                weight -= 0.1 * weight.grad
model = {model}
optimizer = Descent(model.parameters())
for x in torch.randn(4, 5, 3):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
    assert not faults(text)
    assert faults(text + "    clip(model.parameters(), 1.0)\n") == [("misplaced-clip", 20)]


def test_a_rare_clear_does_not_hide_an_optimizer_that_is_never_cleared():
    text = """import torch
first, second = torch.nn.Linear(3, 1), torch.nn.Linear(3, 1)
rare, never = torch.optim.SGD(first.parameters()), torch.optim.SGD(second.parameters())
for i, x in enumerate(torch.randn(9, 5, 3)):
    first(x).sum().backward()
    rare.step()
    if i % 3 == 0:
        rare.zero_grad()
    second(x).sum().backward()
    never.step()
"""
    assert [(f.span.line, f.severity) for f in findings(text)] == [(5, "warning"), (9, "error")]


def test_a_method_that_clears_after_its_rare_step_wipes_nothing():
    text = """class Trainer:
    def __init__(self, model, every):
        self.model, self.every, self.optimizer = model, every, model.make_optimizer()
        self.position = 0
    def train_step(self, batch):
        (self.model(batch) / self.every).backward()
        if (self.position + 1) % self.every == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
"""
    assert not faults(text)
    assert faults(text.replace("    self.optimizer.zero", "self.optimizer.zero")) == [("gradients-wiped", 9)]
