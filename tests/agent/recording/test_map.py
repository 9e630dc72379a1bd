"""The gradient map of a run: its terms, their names and weights, and each cell."""

import textwrap

import pytest

from .mapped import Mapped, sample

MODEL = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 1), nn.Linear(4, 1)
    def forward(self, x):
        h = self.body(x).tanh()
        return self.a(h), self.b(h)
net = Net(); opt = SGD(net.parameters(), lr=0.05)
def by_hand(**terms):
    def norm(term, layer):
        gradients = torch.autograd.grad(term, [*layer.parameters()], retain_graph=True, allow_unused=True)
        return math.hypot(*(g.norm().item() for g in gradients if g is not None))
    rows = dict(net.named_children()).items()
    return {name: {row: n for row, layer in rows if (n := norm(term, layer))} for name, term in terms.items()}
for _ in range(3):
    opt.zero_grad(); p, q = net(X)
"""
TWO = "fit_, reg = F.mse_loss(p, Y), q.abs().mean()\n"
# The loss, each term's weight, and each term as it counts in the loss.
LOSSES = {
    "a weighted sum": (TWO + "loss = fit_ + 0.1 * reg", {"fit_": 1, "reg": 0.1}, ""),
    "a difference, divided": (TWO + "loss = (fit_ - reg / 2) / 4", {"fit_": 0.25, "reg": -0.125}, ""),
    "alpha and rsub": (TWO + "loss = torch.add(1 - fit_, reg, alpha=3)", {"fit_": -1, "reg": 3}, ""),
    "a tensor for a weight": (TWO + "loss = torch.tensor(2.0) * fit_ + -reg", {"fit_": 2, "reg": -1}, ""),
    "in place": (TWO + "loss = torch.zeros(())\nloss += fit_\nloss += 2 * reg", {"fit_": 1, "reg": 2}, ""),
    "a stack": (TWO + "loss = torch.stack([fit_, 4 * reg]).mean()", {"fit_": 0.5, "reg": 2}, ""),
    "a dictionary": (
        "parts = {k: v.square().mean() for k, v in dict(one=p, two=q).items()}\n"
        "loss = sum(w * parts[k] for k, w in dict(one=1, two=0.5).items())",
        {"one": 1, "two": 0.5},
        "one=parts['one'], two=0.5 * parts['two']",
    ),
    "a helper": (
        "def criterion(p, q):\n    near, far = p.square().mean(), q.exp().mean()\n    return near + 3 * far\n"
        "loss = 2 * criterion(p, q)",
        {"near": 2, "far": 6},
        "near=2 * p.square().mean(), far=6 * q.exp().mean()",
    ),
    "a factor inside a named term": (
        "fit_ = F.mse_loss(p, Y)\nkl = -0.5 * q.exp().sum()\nloss = fit_ + kl",
        {"fit_": 1, "kl": 1},
        "",
    ),
    "for each sample": (
        "near, far = p.square().sum(1), q.exp().sum(1)\nloss = (near + 0.2 * far).mean()",
        {"near": 1, "far": 0.2},
        "near=near.mean(), far=0.2 * far.mean()",
    ),
    "one term inside another": (
        TWO + "both = (fit_ + reg) ** 2\nloss = fit_ + both",
        {"fit_": 1, "both": 1},
        "",
    ),
    "a named total from a loop": (
        "decay = 0\nfor w in net.a.parameters():\n    decay = decay + w.square().sum()\n"
        "fit_ = F.mse_loss(p, Y)\nloss = fit_ + 0.01 * decay",
        {"fit_": 1, "decay": 0.01},
        "",
    ),
    "unnamed parts of each sample": ("gain = (2 * p - q.exp()).mean()\nloss = -gain", {"gain": -1}, ""),
    "through a helper's arguments": (
        TWO + "def mix(a, b): return a + 2 * b\nloss = mix(fit_, reg)",
        {"fit_": 1, "reg": 2},
        "",
    ),
    "a loss of the batch beside one for each sample": (
        "loss = (p.exp() + 2 * F.mse_loss(q, Y)).mean()",
        {"p.exp()": 1, "F.mse_loss(q, Y)": 2},
        "**{'p.exp()': p.exp().mean(), 'F.mse_loss(q, Y)': 2 * F.mse_loss(q, Y)}",
    ),
    "a named term with several inputs that require grad": (
        "left, right = (torch.full((2, 4), side, requires_grad=True) for side in (0.0, 1.0))\n"
        "edges = net(left)[0].square().mean() + net(right)[0].square().mean()\n"
        "reg = q.abs().mean()\nloss = reg + edges",
        {"reg": 1, "edges": 1},
        "",
    ),
    "added in place to the first term": (
        TWO + "first = fit_.clone(); loss = fit_\nloss += 2 * reg",
        {"fit_": 1, "reg": 2},
        "fit_=first, reg=2 * reg",
    ),
    "a helper that scales its own intermediate": (
        "def spread(q):\n    pairs = q @ q.T\n    return (pairs.sum() - 16) / 240\n"
        "fit_ = F.mse_loss(p, Y)\nloss = fit_ + 0.1 * spread(q)",
        {"fit_": 1, "spread(q)": 0.1},
        "**{'fit_': fit_, 'spread(q)': 0.1 * spread(q)}",
    ),
    "a single term": ("error = F.mse_loss(p + q, Y)\nloss = error / 8", {"error": 0.125}, ""),
}


@pytest.mark.parametrize("scaled", [False, True], ids=["plain", "scaled"])
@pytest.mark.parametrize("name", LOSSES)
def test_each_cell_agrees_with_autograd(record, name, scaled):
    loss, weights, terms = LOSSES[name]
    terms = terms or ", ".join(f"{term}={weight} * {term}" for term, weight in weights.items())
    ending = "scaler.scale(loss).backward(); scaler.step(opt); scaler.update()"
    program = f"scaler = torch.amp.GradScaler(X.device.type, enabled={scaled})" + MODEL
    program += textwrap.indent(f"{loss}\nBY_HAND\n{ending}\n", "    ")
    expected = record(program.replace("BY_HAND", f"RESULT = by_hand({terms})"), observed=False).result
    run = Mapped(record(program.replace("BY_HAND", "")))
    assert {term: column["weight"] for term, column in run.terms.items()} == pytest.approx(weights)
    for term, column in run.terms.items():
        norms = {row: cell["norm"] for row, cell in column["modules"].items()}
        assert norms == pytest.approx(expected[term], rel=1e-4)
        assert {tuple(at["step"] for at in cell["history"]) for cell in column["modules"].values()} == {
            (0, 1, 2)
        }


# What the second term goes through, and whether a second backward may then measure it.
ROUTES = {
    "plain": ("h = block(h)", True),
    "recurrent": ("h = lstm(h)[0]", True),
    "sparse": ("h = h + table(torch.arange(16))", True),
    "a hook": ("h = block(h); h.register_hook(lambda g: CALLS.append(1))", False),
    "a retained gradient": ("h = kept = block(h); h.retain_grad()", False),
    "a hook on a node": ("h = block(h); h.grad_fn.register_prehook(lambda g: CALLS.append(1))", False),
    "a Function": ("h = Counted.apply(block(h))", False),
    "a checkpoint": ("h = checkpoint(block, h, use_reentrant=False)", False),
    "a reentrant checkpoint": ("h = checkpoint(block, h, use_reentrant=True)", False),
}


@pytest.mark.parametrize("name", ROUTES)
def test_measuring_terms_changes_nothing(record, name):
    route, is_measured = ROUTES[name]
    program = f"""
        from torch.utils.checkpoint import checkpoint
        CALLS, kept = [], X
        class Counted(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x.clone())
            backward = staticmethod(lambda ctx, g: CALLS.append(1) or g)
        stem, lstm, table = nn.Linear(4, 4), nn.LSTM(4, 4, 2, dropout=0.2), nn.Embedding(16, 4, sparse=True)
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        every = nn.ModuleDict(dict(stem=stem, lstm=lstm, table=table, block=block))
        opt = SGD(every.parameters(), lr=0.1)
        for step in range(6):
            h = stem(X); first = h.square().mean()
            {route}
            second = (h - Y).square().mean()
            (first + second).backward()
            if step % 2: opt.step(); opt.zero_grad()
        state = [*every.state_dict().values(), X if kept is X else kept.grad]
        RESULT = [len(CALLS), *(t.tolist() for t in state)]
    """
    plain, observed = record(program, observed=False), record(program)
    assert (observed.result, observed.random_state) == (plain.result, plain.random_state)
    cells = Mapped(observed).terms["second"]["modules"]
    assert len(cells) > 1
    assert {(cell["state"], cell["norm"] is not None) for cell in cells.values()} == {
        ("reaches", is_measured)
    }


def test_a_gan(record):
    run = Mapped(record(sample("gan")))
    _, generator = run.map["terms"]
    assert run.faults == []
    assert [term["backward"]["optimizers"] for term in run.map["terms"]] == [
        ("opt_d",),
        ("opt_g",),
    ]
    assert run.states("d_loss") == {f"G.{i}": "stopped" for i in "024"} | {f"D.{i}": "reaches" for i in "024"}
    assert "fake.detach()" in run.stops("d_loss", "G.0")[0]
    assert set(run.states("g_loss").values()) == {"reaches"}
    assert [name for name, cell in generator["modules"].items() if cell["stepped"]] == ["G.0", "G.2", "G.4"]


def test_a_router_with_one_normalised_weight(record):
    run = Mapped(record(sample("router", "top1")))
    assert run.faults == [("warning", "zero-gradient", "w = w / (w.sum(-1, keepdim=True) + 1e-20)")]
    assert (run.states("task")["gate"], run.states("aux")) == ("negligible", {"gate": "reaches"})


def test_a_detached_router(record):
    run = Mapped(record(sample("router", "detach")))
    assert (run.faults, run.states("task")["gate"]) == ([], "stopped")
    assert "p.detach()" in run.stops("task", "gate")[0]


def test_a_constant_term(record):
    run = Mapped(record(sample("router", "deadaux")))
    aux = run.terms["aux"]
    assert (aux["constant"], aux["weight"], run.line(aux["line"])[:5]) == (True, 5e-4, "aux =")
    assert (run.states("aux"), run.terms["task"]["constant"]) == ({"gate": "stopped"}, False)


def test_bare_parameters_under_lbfgs(record):
    run = Mapped(record(sample("lbfgs_steps").replace("300", "20")))
    assert run.states("l") == {"net": "reaches", "nu": "reaches", "rho": "negligible"}
    assert (run.report.steps, run.report.backwards) == (1, 20)
    assert [p.status for p in run.rows["m"].parameters] == ["healthy", "vanishing"]


def test_frozen_layers_targets_and_inputs(record):
    run = Mapped(
        record("""
            stem, q, other = nn.Linear(4, 4), nn.Linear(4, 1), nn.Linear(4, 1)
            stem.requires_grad_(False)
            target = copy.deepcopy(q); opt = SGD(q.parameters(), lr=0.1)
            for _ in range(4):
                with torch.no_grad():
                    goal = target(X)
                loss = F.mse_loss(q(stem(X)) + other(X), goal)
                opt.zero_grad(); loss.backward(inputs=list(q.parameters())); opt.step()
                for mine, theirs in zip(target.parameters(), q.parameters()):
                    mine.data.lerp_(theirs.data, 0.1)
        """)
    )
    assert run.states("loss") == {"stem": "frozen", "q": "reaches", "other": "stopped", "target": "stopped"}
    assert (run.stops("loss", "target"), run.stops("loss", "q")) == (["with torch.no_grad():"], [])
    assert run.line(run.terms["loss"]["modules"]["stem"]["frozen_at"]["line"]) == "stem.requires_grad_(False)"
    assert run.rows["target"].worst.reason == "target"


@pytest.mark.parametrize("cut", ["fake.detach()", "Variable(torch.stack([row for row in fake.data]))"])
def test_a_stop_in_a_graph_that_a_backward_has_freed(record, cut):
    run = Mapped(
        record(f"""
            from torch.autograd import Variable
            one, other, critic = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1)
            opt_g, opt_d = SGD([*one.parameters(), *other.parameters()], 0.1), SGD(critic.parameters(), 0.1)
            def replayed(fake): return {cut}
            for _ in range(4):
                a, b = one(X), other(X)
                opt_g.zero_grad(); critic(a * b).square().mean().backward(); opt_g.step()
                on_a = critic(replayed(a)).exp().mean()
                on_b = critic(replayed(b)).exp().mean()
                opt_d.zero_grad(); (on_a + on_b).backward(); opt_d.step()
        """)
    )
    assert run.states("on_a") == {"one": "stopped", "critic": "reaches"}
    assert run.states("on_b") == {"other": "stopped", "critic": "reaches"}
    assert (run.stops("on_a", "one"), run.faults) == ([f"def replayed(fake): return {cut}"], [])


@pytest.mark.parametrize(
    "passing",
    ["goal = p", "goal = torch.zeros(16, 1); goal[:] = p", "goal = torch.tensor(p.numpy() * 2)"],
    ids=["directly", "through a buffer", "through NumPy"],
)
def test_a_no_grad_block_stops_only_what_a_term_takes_from_it(record, passing):
    run = Mapped(
        record(f"""
            net, first, second = nn.Linear(4, 1), nn.Linear(4, 1), nn.Linear(4, 1)
            opt = SGD(net.parameters(), lr=0.1)
            for _ in range(4):
                with torch.no_grad():
                    p, q = first(X), second(X)
                {passing}
                near, far, both = F.mse_loss(net(X), goal), F.mse_loss(net(X), q), F.l1_loss(net(X), goal * q)
                opt.zero_grad(); (near + far + both).backward(); opt.step()
        """)
    )
    assert run.states("near") == {"net": "reaches", "first": "stopped"}
    assert run.states("far") == {"net": "reaches", "second": "stopped"}
    assert run.states("both") == {"net": "reaches", "first": "stopped", "second": "stopped"}


def test_summands_with_several_weights_have_none(record):
    ending = (
        "    parts = []\n    for i, w in enumerate([2.0, -3.0]): parts.append(w * p[i].exp().sum())\n"
        "    torch.stack(parts).sum().backward()"
    )
    assert [term["weight"] for term in Mapped(record(MODEL + ending)).map["terms"]] == [None]


def test_an_expert_that_is_idle_in_the_sampled_steps(record):
    run = Mapped(
        record("""
            net, steps = nn.ModuleList(nn.Linear(4, 1) for _ in range(2)), iter(range(99))
            def loss():
                error = F.mse_loss(net[0](X) + float(next(steps) in (0, 4, 5)) * net[1](X), Y)
                return error
            fit(net.parameters(), loss)
        """)
    )
    assert list(run.states("error").values()) == ["reaches", "reaches"]


# How the model is put together, and the rows of its map.
ROWS = {
    "tied weights": (
        "net = nn.Sequential(); net.add_module('embed', nn.Linear(4, 4, False))\n"
        "net.add_module('head', nn.Linear(4, 4)); net.head.weight = net.embed.weight\n"
        "fit(net.parameters(), lambda: net(X).square().mean())",
        ["embed", "head"],
    ),
    "models in a list": (
        "student = nn.Linear(4, 4)\nhint = nn.Linear(4, 1)\ntrained = nn.ModuleList([student, hint])\n"
        "fit(trained.parameters(), lambda: hint(student(X)).square().mean())",
        ["student", "hint"],
    ),
    "layers in a list": (
        "layers = nn.ModuleList([nn.Linear(4, 4)])\nfor layer in layers: layer.train()\n"
        "fit(layers.parameters(), lambda: layer(X).square().mean())",
        ["0"],
    ),
    "a tensor whose flag is assigned": (
        "net = nn.Linear(4, 1); net.scale = torch.ones(()); net.scale.requires_grad = True\n"
        "fit([*net.parameters(), net.scale], lambda: (net.scale * net(X)).square().mean())",
        ["net", "scale"],
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows_have_the_users_names(record, name):
    program, rows = ROWS[name]
    [term] = Mapped(record(program)).map["terms"]
    assert list(term["modules"]) == rows


def test_a_target_network_whose_optimizer_never_steps(record):
    run = Mapped(
        record("""
            q, target = nn.Linear(4, 1), nn.Linear(4, 1)
            opt, idle = SGD(q.parameters(), lr=0.1), SGD(target.parameters(), lr=0.1)
            for _ in range(4):
                opt.zero_grad(); F.mse_loss(q(X), target(X).detach()).backward(); opt.step()
                for mine, theirs in zip(target.parameters(), q.parameters()):
                    mine.data.lerp_(theirs.data, 0.1)
        """)
    )
    assert run.rows["target"].worst.reason == "target"


def test_a_loss_that_begins_late(record):
    program = MODEL.replace("_ in range(3)", "step in range(45)") + f"    {TWO}"
    ending = "    if step < 40: fit_.backward()\n    else: (fit_ + reg).backward()\n    opt.step()"
    terms = Mapped(record(program + ending)).map["terms"]
    assert [(term["name"], len(term["modules"])) for term in terms] == [("fit_", 2), ("fit_", 2), ("reg", 2)]


@pytest.mark.parametrize("when", ["step == 10", "step % 20 == 19"])
def test_a_term_of_only_some_steps(record, when):
    program = MODEL.replace("_ in range(3)", "step in range(60)")
    ending = f"    loss = p.square().mean()\n    if {when}: loss = loss + q.exp().mean()\n"
    run = Mapped(record(program + ending + "    loss.backward(); opt.step()"))
    assert run.states("q.exp().mean()") == {"body": "reaches", "b": "reaches"}


def test_a_library_that_checkpoints_is_blamed_where_it_was_told_to(record):
    pytest.importorskip("peft")
    [(_, rule, line)] = Mapped(record(sample("lora_ckpt"))).faults
    assert (rule, line[:35]) == ("checkpoint-without-input", "model.gradient_checkpointing_enable")


def test_terms_that_a_library_sums_keep_their_names_from_step_to_step(record):
    pytest.importorskip("transformers")
    run = Mapped(
        record("""
            from transformers import MixtralConfig, MixtralForCausalLM
            sizes = dict(hidden_size=8, intermediate_size=8, num_attention_heads=2, num_key_value_heads=2)
            config = MixtralConfig(num_hidden_layers=4, vocab_size=9, output_router_logits=True, **sizes)
            model, lengths = MixtralForCausalLM(config), iter([1, 8, 8, 1, 8, 1])
            def loss():
                ids = torch.randint(9, (next(lengths), 8))
                return model(ids, torch.ones_like(ids), labels=ids).loss
            fit(model.parameters(), loss)
        """)
    )
    assert [(term["name"], term["weight"]) for term in run.map["terms"]] == [("loss", 1), ("aux_loss", 0.001)]
