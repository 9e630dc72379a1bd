"""The state of each module, and the warnings about routes that are numerically dead."""

import pytest

from .mapped import Mapped, sample


def test_healthy_is_earned(record):
    run = Mapped(record(sample("healthy_but_not")))
    expected = {
        "deep.0": "vanishing",
        "deep.26": "healthy",
        "stem": "moves-without-gradient",
        "head": "healthy",
        "unused": "none",
        "still": "not-moving",
    }
    assert {name: run.statuses[name] for name in expected} == expected
    assert run.map["unused"] == [{"module": "unused", "reason": "never-called"}]


def test_a_layer_that_dies(record):
    run = Mapped(record(sample("dying_relu")))
    assert (run.statuses["m.0"], run.rows["m.0"].worst.since) == ("dead", 30)
    [finding] = run.findings
    assert (finding.severity, finding.rule) == ("warning", "zero-gradient")
    assert "since step 30: `relu`" in finding.message


def test_a_sigmoid_that_lets_next_to_nothing_through(record):
    run = Mapped(record(sample("saturated_below")))
    assert run.faults == [("warning", "zero-gradient", "g = torch.sigmoid(self.gate(h) - 40)")]
    assert run.states("loss")["gate"] == "negligible"


def test_a_dead_route_stays_known_through_a_long_run(record):
    run = Mapped(record(sample("router", "top1").replace("range(6)", "range(150)")))
    assert (list(run.terms), len(run.faults), run.states("task")["gate"]) == (
        ["task", "aux"],
        1,
        "negligible",
    )


def test_round_off_alone(record):
    run = Mapped(record(sample("router", "top1").replace(" + 5e-4 * aux", "")))
    assert (run.statuses["gate"], len(run.faults)) == ("round-off", 1)


def test_a_softmax_of_the_one_chosen_logit_is_found_behind_another_term(record):
    program = sample("router", "top1").replace("w / (w.sum(-1, keepdim=True) + 1e-20)", "w.softmax(-1)")
    assert Mapped(record(program)).faults == [("warning", "zero-gradient", "w = w.softmax(-1)")]


def test_a_spike(record):
    run = Mapped(
        record("""
            net, steps = nn.Linear(4, 1), iter(range(30))
            def loss(): return 1e-3 * F.mse_loss(net(X), Y * (1e4 if next(steps) == 21 else 1))
            fit(net.parameters(), loss, 30)
        """)
    )
    assert (run.statuses["net"], run.rows["net"].worst.since, run.faults) == ("spiking", 21, [])


def test_an_update_too_small_for_the_type(record):
    run = Mapped(
        record("""
            net = nn.Linear(4, 1).bfloat16()
            fit(net.parameters(), lambda: 1e-5 * net(X.bfloat16()).square().mean())
        """)
    )
    assert run.statuses == {"net": "not-moving"}


def test_every_none_has_its_reason(record):
    run = Mapped(
        record("""
            net = nn.ModuleDict({name: nn.Linear(4, 4) for name in "used idle aside cut".split()})
            net.to(torch.float64).float(); net.load_state_dict(net.state_dict())
            def loss():
                net.seen = net.aside(X).sum().item()
                with torch.no_grad():
                    goal = net.cut(X)
                return F.mse_loss(net.used(X), goal)
            fit(net.used.parameters(), loss)
        """)
    )
    reasons = {name: (row.worst.reason, row.worst.reason_at) for name, row in run.rows.items()}
    assert {name: (why, at and run.line(at.line)[:8]) for name, (why, at) in reasons.items()} == {
        "used": (None, None),
        "idle": ("never-called", None),
        "aside": ("output-unused", "net.seen"),
        "cut": ("cut", "with tor"),
    }


BY_DESIGN = {
    "a bias before a norm": """
        net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1))
        def loss(): return F.mse_loss(net(X), Y)
    """,
    "a key bias": """
        net = nn.ModuleDict({name: nn.Linear(4, 4) for name in "qkv"})
        def loss(): return F.mse_loss((net.q(X) @ net.k(X).T).softmax(-1) @ net.v(X), X)
    """,
    "an adapter and a residual that start at zero": """
        net = nn.ModuleDict(dict(down=nn.Linear(4, 2), up=nn.Linear(2, 4), gain=nn.LayerNorm(4)))
        for p in [*net.up.parameters(), net.gain.weight]: nn.init.zeros_(p)
        def loss(): return F.mse_loss(X + net.gain(X + net.up(net.down(X))), Y.expand(16, 4))
    """,
    "experts that are often idle": """
        net, steps = nn.ModuleList(nn.Linear(4, 1) for _ in range(3)), iter(range(99))
        def loss():
            chosen = F.one_hot(torch.tensor(next(steps) // 2 % 3), 3)
            return F.mse_loss(sum(w * expert(X) for w, expert in zip(chosen, net)), Y)
    """,
    "a margin that is met": """
        net = nn.Linear(4, 1); nn.init.zeros_(net.weight); sign = (X[:, :1] + 1).sign()
        def loss(): return 5 * F.relu(1 - sign * net(X + 3 * sign)).mean()
    """,
    "a bias under a balanced hinge": """
        net = nn.Linear(4, 1); nn.init.zeros_(net.weight); nn.init.zeros_(net.bias)
        x, sign = torch.cat([X.abs() + 1, -X.abs() - 1]), torch.tensor([[1.0]] * 16 + [[-1.0]] * 16)
        def loss(): return 4 * F.relu(1 - sign * net(x)).mean()
    """,
    "a bias under the two hinges of a critic": """
        net = nn.Linear(4, 1); nn.init.zeros_(net.weight); nn.init.zeros_(net.bias)
        def loss(): return 4 * (F.relu(1 - net(X.abs() + 1)).mean() + F.relu(1 + net(-X.abs() - 1)).mean())
    """,
    "a penalty that starts at its minimum": """
        net = mlp(4, 4); start = net(X).detach().log_softmax(-1)
        def loss():
            logp = net(X).log_softmax(-1)
            return F.nll_loss(logp, torch.arange(16) % 4) + (logp.exp() * (logp - start)).sum()
    """,
    "a normalised pair of weights": """
        net = nn.ModuleDict(dict(gate=nn.Linear(4, 4), out=nn.Linear(4, 2)))
        def loss():
            w = net.gate(X).softmax(-1).topk(2).values
            return F.mse_loss((net.out(X) * w / w.sum(-1, keepdim=True)).sum(-1, keepdim=True), Y)
    """,
}


@pytest.mark.parametrize("name", BY_DESIGN)
def test_what_is_negligible_by_design_is_healthy(record, name):
    run = Mapped(record(BY_DESIGN[name] + "    fit(net.parameters(), loss, 40)"))
    assert (run.faults, set(run.statuses.values())) == ([], {"healthy"})
    assert run.report.coverage[0] == run.report.coverage[1]


@pytest.mark.parametrize("steps", [3, 20])
def test_a_fresh_adapter_is_healthy_during_a_warm_up(record, steps):
    run = Mapped(
        record(f"""
            net = nn.ModuleDict(dict(down=nn.Linear(4, 2), up=nn.Linear(2, 4), norm=nn.LayerNorm(4)))
            for p in net.up.parameters(): nn.init.zeros_(p)
            opt = torch.optim.AdamW(net.parameters())
            for step in range({steps}):
                opt.param_groups[0]["lr"] = 1e-9 * step
                loss = F.mse_loss(net.norm(X + net.up(net.down(X))), X)
                opt.zero_grad(); loss.backward(); opt.step()
        """)
    )
    assert (set(run.statuses.values()), set(run.states("loss").values())) == ({"healthy"}, {"reaches"})


@pytest.mark.parametrize("window", [1, 4])
@pytest.mark.parametrize("name", ["fused_skips", "sharded_scaler"])
def test_a_scaler_skips_steps_and_its_scale_is_in_no_norm(record, name, window):
    counting = """
    if (i + 1) % ACC == 0:
        before = s.get_scale(); s.unscale_(o) if "Sharded" in type(s).__name__ else None
        size = math.hypot(*(p.grad.norm() for p in m[3].parameters()))
        size /= before if o.defaults["fused"] else 1
        s.step(o); s.update(); o.zero_grad()
        RESULT = [RESULT[0] + (s.get_scale() >= before), size]
"""
    start = "RESULT = [0]\n" + sample(name, window).partition("\n    if (i + 1)")[0]
    run = Mapped(record(start + counting))
    steps, size = run.recording.result
    assert (run.faults, set(run.statuses.values())) == ([], {"healthy"})
    assert 0 < run.report.steps == steps < 14
    assert run.rows["m.3"].norm == pytest.approx(size, rel=1e-4)


@pytest.mark.parametrize("window", [1, 16])
def test_a_nan_is_found_after_a_scaler_has_warmed_up(record, window):
    [(_, rule, line)] = Mapped(record(sample("nan_after_warm_up", window))).faults
    assert (rule, line[:24]) == ("singular-gradient", "loss = loss + torch.sqrt")


def test_a_bare_bias_under_a_balanced_hinge_is_no_fault(record):
    run = Mapped(
        record("""
            w, b = torch.zeros(4, requires_grad=True), torch.zeros((), requires_grad=True)
            x, sign = torch.cat([X.abs() + 1, -X.abs() - 1]), torch.tensor([1.0] * 16 + [-1.0] * 16)
            fit([w, b], lambda: 4 * F.relu(1 - sign * (x @ w + b)).mean())
            RESULT = b.item()
        """)
    )
    assert (run.recording.result, run.faults) == (0, [])


@pytest.mark.parametrize(
    ("acting", "faults"),
    [
        ("latest = policy(x)", []),
        ("latest = deep(x)", []),
        ("latest = latest + policy(x)", ["graph-retained"]),
        ("kept.append(deep(x))", ["graph-retained"]),
        ("kept = [*kept[-20:], deep(x)]", []),
    ],
)
def test_the_operations_of_one_call_are_no_pile_of_graphs(record, acting, faults):
    run = Mapped(
        record(f"""
            class Policy(nn.Module):
                def __init__(self): super().__init__(); self.net = nn.Linear(4, 1)
                def forward(self, x):
                    normal = torch.distributions.Normal(mean := self.net(x), mean.exp())
                    return normal.log_prob(normal.rsample()) - mean.tanh()
            policy, deep = Policy(), nn.Sequential(*(nn.Linear(4, 4) for _ in range(9)))
            latest, kept = 0, []
            for x in torch.randn(140, 4):
                {acting}
            fit([*policy.parameters(), *deep.parameters()], lambda: policy(deep(X)).square().mean())
        """)
    )
    assert [rule for _, rule, _ in run.faults] == faults
