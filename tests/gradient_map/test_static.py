"""What the static map says of terms, weights, stops and the things that it cannot read."""

import textwrap
from pathlib import Path

import pytest

from gradsense.gradient_map.view import map_of
from map_oracle import static_traces

PROGRAMS = Path(__file__).with_name("programs")
IMPORTS = """\
import sys, torch, elsewhere
import torch.nn.functional as F
from torch import nn
"""
PRELUDE = IMPORTS + "a, b, x = nn.Linear(2, 2), nn.Linear(2, 2), torch.randn(3, 2)\n"


@pytest.fixture
def mapped(tmp_path):
    def read(text, prelude=PRELUDE):
        path = tmp_path / "train.py"
        path.write_text(prelude + textwrap.dedent(text).lstrip("\n"))
        return map_of(static_traces(path)[0])

    return read


def terms(table):
    return [(c.term.name, c.term.weight_text or c.term.weight, c.term.constant) for c in table.columns]


def states(table):
    return {c.term.name: {row: cell.state for row, cell in c.cells.items()} for c in table.columns}


def program(name):
    return map_of(static_traces(PROGRAMS / f"{name}.py")[0])


def test_terms_and_weights_through_dicts_stacks_and_helpers():
    assert terms(program("quantised").tables[0]) == [
        *((name, 1, False) for name in ("image", "commitment", "codes", "colour_error", "size_error")),
        ("decay(decoder)", 1e-4, False),
        ("offset", -2, True),
        ("score", 1, True),
    ]
    assert terms(program("transformer").tables[0]) == [("loss", 0.25, False), ("early", 0.075, False)]
    assert terms(program("lightning_vae").tables[0]) == [("error", 1, False), ("divergence", 4, False)]


def test_stops_and_reasons_have_their_lines():
    experts = program("experts")
    task, _, spread = experts.tables[0].columns
    gate = task.cells["mixture.gate"]
    assert (gate.state, [(stop.site.line, stop.how) for stop in gate.stops]) == ("stopped", [(14, "detach")])
    assert (spread.term.constant, spread.term.weight, spread.term.site.line) == (True, 0.5, 18)
    assert [(name, reason, site and site.line) for name, reason, site in experts.unused] == [
        ("variance", "output-unused", 31),
        ("probe", "never-called", None),
    ]
    frozen = program("gan").tables[1].columns[0].cells["D.0"]
    assert (frozen.state, frozen.frozen_at.line) == ("frozen", 24)


def test_one_helper_serves_three_backwards():
    critic, actor, alpha = program("sac").tables
    assert [table.optimizers for table in (critic, actor, alpha)] == [
        ("critic_opt",),
        ("actor_opt",),
        ("alpha_opt",),
    ]
    assert [row.name for row in critic.rows if row.is_target] == ["target.q1", "target.q2"]
    assert {row.name for row in actor.rows if row.stepped} == {"actor.trunk.0", "actor.mean", "actor.log_std"}
    assert states(alpha)["alpha_loss"]["actor.mean"] == "stopped"


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("p + elsewhere.options().beta * q", [("p", 1), ("q", "elsewhere.options().beta")]),
        ("(p - 3 * q) / len(x)", [("p", "1 / len(x)"), ("q", "-3 / len(x)")]),
        ("p + q * (p / q).detach()", [("p", 1), ("q", "(p / q).detach()")]),
        ("torch.stack([p, q]).mean()", [("p", 0.5), ("q", 0.5)]),
        ("torch.add(p, q, alpha=2)", [("loss", 1)]),
        ("p + p + q", [("p", 2), ("q", 1)]),
        ("(-b.bias[0]).exp() * p + q", [("p", "(-b.bias[0]).exp()"), ("q", 1)]),
        ("p * q", [("loss", 1)]),
        ("torch.zeros(()) + p + 1e-8", [("p", 1)]),
        ("a(x).sum() - a(2 * x).sum()", [("loss", 1)]),
        ("a(x).sum() + b(x).sum()", [("a(x).sum()", 1), ("b(x).sum()", 1)]),
    ],
)
def test_a_loss_is_split_through_sums_and_constant_factors(mapped, loss, expected):
    [table] = mapped(f"p, q = a(x).sum(), b(x).sum()\nloss = {loss}\nloss.backward()").tables
    assert [term[:2] for term in terms(table)] == expected


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("loss = b(elsewhere.mix(a(x))).sum()", "`elsewhere.mix` (line 5), which cannot be read"),
        ("loss = b(torch.segment_reduce(a(x), 2)).sum()", "`torch.segment_reduce`"),
        ("a.requires_grad_(elsewhere.flag())\nloss = b(a(x)).sum()", "whether it requires grad"),
        ("if sys.argv[1]: a.requires_grad_(False)\nloss = b(a(x)).sum()", "frozen on a condition"),
        ("with torch.set_grad_enabled(elsewhere.flag()): h = a(x)\nloss = b(h).sum()", "grad mode"),
        ("loss = b([a, nn.Tanh()][elsewhere.pick()](x)).sum()", "which item"),
        ("class Box(elsewhere.Box): pass\nloss = b(Box(a(x)).content).sum()", "cannot be read"),
    ],
)
def test_what_cannot_be_read_is_unknown(mapped, code, reason):
    [column] = mapped(f"{code}\nloss.backward()").tables[0].columns
    assert (column.cells["a"].state, column.cells["b"].state) == ("unknown", "reaches")
    assert reason in column.cells["a"].basis.reason


def test_a_module_that_unreadable_code_was_given_is_not_said_to_be_unused(mapped):
    assert mapped("elsewhere.train(b)\na(x).sum().backward()").unused == (("b", "unknown", None),)


def test_one_arm_of_an_option_is_an_assumption(mapped):
    [table] = mapped("""
        h = a(x).detach() if sys.argv[1] else a(x)
        fit = b(h).sum()
        loss = fit
        if sys.argv[2]:
            size = b.weight.norm()
            loss = loss + size
        loss.backward()
    """).tables
    fit, size = sorted(table.columns, key=lambda column: column.term.name)
    assert [(cell.state, cell.basis.kind, len(cell.stops)) for cell in fit.cells.values()] == [
        ("reaches", "assumed", 1),
        ("reaches", "derived", 0),
    ]
    assert (fit.term.basis.kind, size.term.basis.kind) == ("derived", "assumed")


@pytest.mark.parametrize(
    "test", ["name.startswith(('0.', '5.'))", "any(k in name for k in ['0.'])", "name.split('.')[0] == '0'"]
)
def test_freezing_by_name(mapped, test):
    [table] = mapped(f"""
        net = nn.Sequential(a, b)
        for name, parameter in net.named_parameters():
            if {test}:
                parameter.requires_grad = False
        loss = net(x).sum()
        loss.backward()
    """).tables
    assert states(table) == {"loss": {"0": "frozen", "1": "reaches"}}


def test_the_entropy_of_a_normal_leaves_its_mean_alone(mapped):
    [table] = mapped("""
        class Policy(torch.distributions.Normal):
            def __init__(self, mean, log_std):
                super().__init__(mean, log_std.exp())
        policy = Policy(a(x), b(x))
        score, entropy = policy.log_prob(x).mean(), policy.entropy().mean()
        (score + entropy).backward()
    """).tables
    assert states(table) == {"score": {"a": "reaches", "b": "reaches"}, "entropy": {"b": "reaches"}}


def test_a_loss_keeps_its_name_on_each_branch(mapped):
    [table] = mapped("""
        if sys.argv[1]:
            value = 0.5 * a(x).abs().mean()
        else:
            value = 0.5 * a(x).pow(2).mean()
        policy = b(x).mean()
        (policy + 2 * value).backward()
    """).tables
    assert terms(table) == [("policy", 1, False), ("value", 2, False), ("value", 2, False)]


def test_an_installed_model_can_be_seen_to_be_frozen_or_stopped(mapped):
    [table] = mapped("""
        teacher, student = elsewhere.Net().requires_grad_(False), elsewhere.Net().train()
        goal, own = teacher(x), student(x)
        imitation, probe = F.mse_loss(own, goal), a(own.detach()).sum()
        (imitation + probe).backward()
    """).tables
    assert states(table) == {
        "imitation": {"teacher": "frozen", "student": "unknown"},
        "probe": {"a": "reaches", "student": "stopped"},
    }


def test_the_arguments_of_a_function_without_a_caller_may_be_models(mapped):
    [table] = mapped("""
        def distil(student, teacher, batch):
            with torch.no_grad():
                goal = teacher(batch)
            loss = F.mse_loss(student(batch), goal)
            loss.backward()
    """).tables
    assert (table.basis.kind, states(table)) == (
        "assumed",
        {"loss": {"teacher": "stopped", "student": "unknown"}},
    )


def test_a_copy_that_is_loaded_again_and_again_is_a_target(mapped):
    [table] = mapped("""
        for step in range(9):
            F.mse_loss(a(x), b(x).detach()).backward()
            b.load_state_dict(a.state_dict())
    """).tables
    assert [(row.name, row.is_target) for row in table.rows] == [("a", False), ("b", True)]


def test_a_model_is_stopped_by_the_copy_that_is_trained_in_its_place(mapped):
    [table] = mapped("""
        import copy
        for task in range(9):
            adapted = copy.deepcopy(a)
            loss = adapted(x).sum()
            loss.backward()
    """).tables
    assert states(table) == {"loss": {"a": "stopped", "adapted": "reaches"}}


def test_a_function_that_writes_to_its_input_joins_the_graph(mapped):
    [table] = mapped("""
        class AddTo(torch.autograd.Function):
            @staticmethod
            def forward(ctx, state, update):
                ctx.mark_dirty(state.add_(update))
                return state
            @staticmethod
            def backward(ctx, gradient):
                return gradient, gradient
        state = a(x)
        AddTo.apply(state, b(x))
        loss = state.sum()
        loss.backward()
    """).tables
    assert states(table) == {"loss": {"a": "reaches", "b": "reaches"}}


def test_what_a_derivative_depends_on_is_assumed():
    judging, penalty = program("gan").tables[0].columns
    assert (judging.cells["D.0"].basis.kind, penalty.cells["D.0"].basis.kind) == ("derived", "assumed")


def test_a_depth_that_is_not_given_is_a_star(mapped):
    [table] = mapped("""
        net = nn.Sequential(*[nn.Linear(2, 2) for _ in range(elsewhere.depth())])
        loss = a(net(x)).sum()
        loss.backward(inputs=list(net.parameters()))
    """).tables
    assert states(table) == {"loss": {"a": "stopped", "net.*": "reaches"}}


MODEL = """
import transformers
from transformers.modeling_outputs import CausalLMOutput
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(2, 2), nn.Linear(2, 2)
    def forward(self, inputs, labels=None):
        hidden = self.body(inputs)
        fit = F.mse_loss(self.head(hidden.detach()), labels)
        size = hidden.norm()
        return CausalLMOutput(loss=fit + 0.1 * size, logits=hidden)
"""
OF_MODEL = {"fit": {"body": "stopped", "head": "reaches"}, "size": {"body": "reaches"}}


@pytest.mark.parametrize(
    "training",
    [
        "",
        "Net()(torch.ones(2), torch.ones(2)).loss.backward()",
        "transformers.Trainer(model=Net()).train()",
        "class Mine(transformers.Trainer):\n"
        "    def compute_loss(self, model, inputs, return_outputs=False):\n"
        "        return model(**inputs).loss\n"
        "trainer = Mine(model=Net())\ntrainer.train()",
    ],
)
def test_the_loss_of_a_model(mapped, training):
    [table] = mapped(MODEL + training, IMPORTS).tables
    assert states(table) == OF_MODEL
    assert table.basis.kind == ("derived" if training else "assumed")


def test_the_optimizers_of_lightning_take_turns(mapped):
    first, second = mapped("""
        import pytorch_lightning as pl
        class Gan(pl.LightningModule):
            def __init__(self):
                super().__init__()
                self.G, self.D = nn.Linear(2, 2), nn.Linear(2, 2)
            def training_step(self, batch, index, optimizer_idx):
                if optimizer_idx == 0:
                    fooling = self.D(self.G(batch)).mean()
                    return fooling
                judging = self.D(self.G(batch)).std()
                return judging
            def configure_optimizers(self):
                for_d, for_g = torch.optim.SGD(self.D.parameters()), torch.optim.SGD(self.G.parameters())
                return [for_g, for_d], []
    """).tables
    assert (first.optimizers, states(first)) == (("for_g",), {"fooling": {"G": "reaches", "D": "frozen"}})
    assert (second.optimizers, states(second)) == (("for_d",), {"judging": {"G": "frozen", "D": "reaches"}})
