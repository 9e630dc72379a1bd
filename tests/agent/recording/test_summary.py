"""The timeline, the flow table, and the places that the recorder reports."""


def events(recording):
    timeline = recording.timeline
    return [
        (event["kind"], [name for bit, name in enumerate(timeline["names"]) if event["leaves"] >> bit & 1])
        for event in timeline["events"]
    ]


def test_a_loop_with_clipping(record):
    recording = record("""
        net = nn.Linear(4, 1); opt = SGD(net.parameters(), lr=0.1)
        opt.zero_grad()
        net(X).sum().backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        opt.step()
    """)
    assert events(recording) == [
        (kind, ["net.weight", "net.bias"]) for kind in ("clear", "backward", "clip", "step")
    ]
    assert [event["optimizer"] for event in recording.timeline["events"]] == [0, None, None, 0]
    assert recording.timeline["whole"]
    assert [recording.text_at(site) for site in recording.step_sites] == ["opt.step()"]
    assert [recording.text_at(site) for site in recording.backward_sites] == ["net(X).sum().backward()"]


def test_an_update_by_hand_is_one_event_for_each_line(record):
    recording = record("""
        net = nn.Linear(4, 1)
        net(X).sum().backward()
        for p in net.parameters():
            if p.grad is not None:
                p.grad.data.clamp_(-1, 1)
                p.data -= 0.1 * p.grad
                p.grad.zero_()
    """)
    kinds = ("backward", "clip", "read", "update", "clear")
    assert events(recording) == [(kind, ["net.weight", "net.bias"]) for kind in kinds]


def test_a_step_follows_its_closure_and_counts_once(record):
    recording = record("""
        class Mine(SGD):
            def step(self, closure): return super().step(closure)
        net = nn.Linear(4, 1); SGD(net.parameters(), lr=0.1)
        Mine(net.parameters(), lr=0.1).step(lambda: net(X).sum().backward())
    """)
    assert [kind for kind, _ in events(recording)] == ["backward", "step"]
    assert recording.text_at(recording.step_sites[0]).startswith("Mine(")


def test_a_scaler_step_is_an_event_even_when_it_is_skipped(record):
    recording = record("""
        net = nn.Linear(4, 1)
        opt, scaler = SGD(net.parameters(), lr=0.1), torch.amp.GradScaler(X.device.type)
        scaler.scale(net(X).sum() * 1e38).backward(); scaler.step(opt); scaler.update()
    """)
    seen = [(event["kind"], event["scaled"]) for event in recording.timeline["events"]]
    assert seen == [("backward", True), ("unscale", False), ("step", True), ("rescale", False)]
    assert recording.steps == 0


def test_recording_goes_on_after_a_step_that_raised(record):
    record("""
        net = mlp()
        try:
            SGD(net.parameters(), lr=0.1).step(lambda: 1 / 0)
        except ZeroDivisionError:
            pass
        net(X).sum().backward()
        net(X).detach().sum().backward()  # <- Cut
    """).check()


def test_training_in_a_thread(record):
    record("""
        import threading
        enc, head, device = mlp(4, 4), mlp(), X.device
        def loss(): return head(enc(X).detach()).sum()  # <- Cut
        worker = threading.Thread(target=fit, args=([*enc.parameters(), *head.parameters()], loss))
        worker.start(); worker.join()
    """).check()


def test_the_flow_table(record):
    recording = record("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.starved = nn.Linear(4, 4)
                self.healthy = nn.Linear(4, 1)
                self.frozen = nn.Linear(4, 4).requires_grad_(False)
                self.zero, self.left = nn.Linear(4, 1), nn.Linear(4, 1)
            def forward(self, x):
                out = self.healthy(self.frozen(self.starved(x).detach()))
                return out + 0 * self.zero(x) + self.left(x)
        net = Net()
        fit([p for name, p in net.named_parameters() if "left" not in name], lambda: net(X).sum())
    """)
    rows = {row["module"]: row for row in recording.flow}
    assert {name: row["status"] for name, row in rows.items()} == {
        "starved": "none",
        "healthy": "healthy",
        "frozen": "frozen",
        "zero": "zero",
        "left": "not-optimised",
    }
    cuts = {row.module: row.cut for row in recording.transcript.report("finished").flow}
    assert recording.text_at(cuts["starved"]._asdict()) == "self.starved(x).detach()"
    assert recording.text_at(rows["healthy"]["made"]) == "nn.Linear(4, 1)"
    bias = rows["healthy"]["parameters"][1]
    assert (bias["name"], bias["shape"], bias["norm"]) == ("healthy.bias", [1], 16.0)


def test_values_for_hover(record):
    recording = record("""
        net = mlp(4, 4)
        out = net(X)
        out.sum().backward()
    """)
    rows = {recording.text_at(row["site"]): row for row in recording.tensors}
    assert (rows["net(X)"]["shape"], rows["net(X)"]["norm"]) == ([16, 4], 8.0)


def test_columns_count_code_points(record):
    recording = record("""
        net = mlp(); größe = "é" and net(X).detach().sum(); größe.backward()
    """)
    assert recording.text_at(recording.facts[0]["fields"]["site"]) == "net(X).detach()"


def test_a_run_cut_short_leaves_room_for_another_optimizer(record):
    program = """
        net, other = mlp(), mlp(1, 1)
        fit(net.parameters(), lambda: other(net(X)).sum())
    """
    assert [kind for _, kind in record(program).found] == ["Unoptimized"]
    short = record(program, complete=False)
    assert (short.facts, short.timeline["whole"]) == ([], False)


def test_another_error_is_not_explained(record):
    recording = record("mlp()(torch.ones(3))")
    assert "RuntimeError" in recording.error
    assert (recording.explained, recording.facts) == (False, [])


def test_lbfgs_uses_the_gradient_of_each_evaluation(record):
    recording = record("""
        net = mlp()
        def closure():
            loss = F.mse_loss(net(X), Y); loss.backward(); return loss
        torch.optim.LBFGS(net.parameters(), max_iter=3, max_eval=9).step(closure)
    """)
    assert [kind for kind, _ in events(recording)] == ["backward", "step"] * 3


def test_a_nan_is_told_with_its_values_and_marked_in_the_table(record):
    recording = record("""
        net = nn.Linear(1, 1, bias=False)
        nn.init.ones_(net.weight)
        net(torch.tensor([[0.0], [4.0]])).sqrt().sum().backward()
    """)
    [fact] = recording.facts
    assert fact["measured"].endswith("which reached net.weight; its inputs ranged from 0 to 4")
    assert [row["status"] for row in recording.flow] == ["non-finite"]


def test_an_overwrite_names_the_operations_that_wrote_and_saved(record):
    recording = record("""
        gate = mlp()(X).sigmoid()
        gate.mul_(2)
        gate.sum().backward()
    """)
    [fact] = recording.facts
    places = [recording.text_at(fact["fields"][place]) for place in ("site", "saved_at")]
    assert places == ["gate.mul_(2)", "mlp()(X).sigmoid()"]


def test_a_second_backward_names_the_variable_that_carried_the_graph(record):
    recording = record("""
        net, state = mlp(4, 4), X
        for _ in range(2):
            state = net(state)
            state.sum().backward()
    """)
    [fact] = recording.facts
    assert (fact["fields"]["name"], recording.text_at(fact["fields"]["site"])) == (
        "state",
        "state = net(state)",
    )


def test_a_subclass_steps_only_when_it_passes_the_call_on(record):
    recording = record("""
        class Windowed(SGD):
            calls = 0
            def step(self):
                self.calls += 1
                if self.calls % 3 == 0:
                    super().step()
        net = mlp(); opt = Windowed(net.parameters(), lr=0.1)
        for _ in range(6):
            net(X).sum().backward(); opt.step()
    """)
    assert (recording.backwards, recording.steps, recording.notes) == (6, 2, [])


def test_snapshots_grow_rare_but_follow_the_end_of_a_warm_up(record):
    program = """
        from agent.recording.recorder import Recorder
        class Listener:
            fact = backward = step = id
        recorder = Recorder(lambda path: path == __file__, Listener); recorder.install()
        enc, head, RESULT = mlp(4, 4), mlp(), []
        opt = SGD([*enc.parameters(), *head.parameters()], lr=0.01)
        for step in range(1, 30):
            opt.zero_grad(); head(enc(X).detach() if step < 9 else enc(X)).sum().backward(); opt.step()
            RESULT += [step] if recorder.trace_if_due() else []
    """
    assert record(program, observed=False).result == [3, 6, 9, 12, 24]


def test_a_snapshot_follows_an_incident_even_with_no_step(record):
    program = """
        from agent.recording.recorder import Recorder
        class Listener:
            fact = backward = step = id
        recorder = Recorder(lambda path: path == __file__, Listener); recorder.install()
        net, RESULT = mlp(), []
        for call in range(4):
            p = net(X).exp()
            if call >= 2:
                p.data.clamp_(max=0.1)
            p.sum().backward()
            if trace := recorder.trace_if_due(stepped=False):
                RESULT += [call, len(trace["saved_tensors"])]
    """
    assert record(program, observed=False).result == [2, 1]
