"""Observing changes no result and draws no random number."""

import textwrap

import pytest

DIGEST = """
import hashlib, random
def digest(*tensors):
    return [hashlib.sha256(t.detach().cpu().double().numpy().tobytes()).hexdigest() for t in tensors]
def train(net, loss, steps=4):
    opt, seen = Adam(net.parameters()), []
    for _ in range(steps):
        opt.zero_grad(); value = loss(); value.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        seen += digest(value, *(p.grad for p in net.parameters() if p.grad is not None)); opt.step()
    return seen
random.seed(0); np.random.seed(0)
"""
PROGRAMS = {
    "transformer": """
        net = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)
        x, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [3], [2]])
        RESULT = train(net, lambda: net(x).sigmoid().sqrt().mean())
        with torch.no_grad():
            RESULT += digest(net.eval()(x, src_key_padding_mask=padding))
    """,
    "packed recurrence": """
        net = nn.GRU(4, 3, num_layers=2, dropout=0.3)
        packed = nn.utils.rnn.pack_sequence([X, X[:5]])
        RESULT = train(net, lambda: net(packed)[0].data.sum())
    """,
    "checkpoints and dropout": """
        from torch.utils.checkpoint import checkpoint
        net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        inner = lambda x: checkpoint(net, x, use_reentrant=False)
        RESULT = train(net, lambda: checkpoint(net, inner(X), use_reentrant=True).std())
        RESULT += digest(*net.buffers())
    """,
    "double backward under autocast": """
        net = mlp()
        def loss():
            x = X.clone().requires_grad_()
            with torch.autocast(X.device.type, dtype=torch.bfloat16):
                out = net(x).sum()
            return torch.autograd.grad(out, x, create_graph=True)[0].norm()
        RESULT = train(net, loss)
    """,
    "transforms": """
        f = lambda v: (v.sin() * v.norm()).sum()
        RESULT = digest(torch.func.vmap(torch.func.grad(f))(X), torch.func.hessian(f)(X[0]))
        RESULT += digest(torch.autograd.functional.jacobian(lambda v: v.sigmoid() / v, X[0], vectorize=True))
    """,
    "other modes, a subclass, a refused operand and the profiler": """
        RESULT, net = [], mlp()
        class Spy(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                RESULT.append([func.__name__, len(types)])
                return func(*args, **kwargs or {})
        class Tagged(torch.Tensor): pass
        class Other:
            def __rpow__(self, base): return "asked"
        with Spy(), torch.profiler.record_function("part"):
            F.relu(X)
        RESULT += [type(F.relu(X.as_subclass(Tagged))).__name__, X ** Other()]
        with torch.autograd.profiler.profile() as profile:
            RESULT += train(net, lambda: F.mse_loss(net(X), Y))
        RESULT.append(sum(event.name.startswith("Optimizer.step") for event in profile.function_events))
    """,
    "a random Function": """
        class Noisy(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.noise = torch.rand_like(x); return x * ctx.noise
            @staticmethod
            def backward(ctx, g): return g * ctx.noise
        net = mlp()
        RESULT = train(net, lambda: Noisy.apply(net(X)).sum())
    """,
    "a Function with side effects": """
        RESULT = []
        class Counting(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                RESULT.append("ran"); return x * 2
            @staticmethod
            def backward(ctx, g): return g * 2
        Counting.apply(mlp()(X)).sum().backward()
    """,
    "lazy, sparse and swapped": """
        torch.__future__.set_swap_module_params_on_conversion(True)
        net = nn.Sequential(nn.LazyLinear(3), nn.Linear(3, 1))
        net(X); net.double()
        RESULT = train(net, lambda: net(X.double()).sum())
        table = nn.Embedding(9, 2, sparse=True)
        fit(table.parameters(), lambda: table(torch.arange(3)).sum())
        RESULT += digest(table.weight)
    """,
    "scripted and traced": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__(); self.inner = mlp()
            def forward(self, x):
                with torch.no_grad():
                    scale = x.std()
                return self.inner(x).exp() / scale
        net = torch.jit.script(Net())
        traced = torch.jit.trace(Net(), X)
        RESULT = train(net, lambda: net(X).sum(), steps=1) + [n.kind() for n in traced.graph.nodes()]
    """,
    "scripted classes": """
        import torch.distributed.optim
        def outer():
            double = torch.add
            @torch.jit.script
            class Box:
                def __init__(self, t: torch.Tensor): self.t = double(t, t)
            return Box
        net, Box = mlp(), outer()
        RESULT = train(net, lambda: Box(net(X)).t.sum(), steps=1)
    """,
    "functions kept as attributes": """
        import pickle
        class Loader:
            convert = torch.from_numpy
        RESULT = digest(Loader().convert(np.ones(2)), pickle.loads(pickle.dumps(Loader.convert))(np.ones(3)))
    """,
    "saved and loaded": """
        import io
        net, file = mlp(), io.BytesIO()
        train(net, lambda: net(X).sum())
        torch.save([net, net(X).detach()], file); file.seek(0)
        loaded, out = torch.load(file, weights_only=False)
        RESULT = [sorted(vars(loaded)), sorted(vars(out)), sorted(vars(loaded[0].weight)), *digest(out)]
    """,
    "a tensor subclass": """
        RESULT = []
        class Logged(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                RESULT.append(func.__name__)
                return super().__torch_function__(func, types, args, kwargs)
        mlp()(X.as_subclass(Logged)).exp().sum().backward()
    """,
    "lifetimes": """
        import gc, weakref
        gc.disable()
        def main():
            net = mlp(); opt = SGD(net.parameters(), lr=0.1)
            out = net(X); out.sum().backward(); opt.step()
            references = [weakref.ref(value) for value in (out, net, net[0].weight)]
            del out, net, opt
            return [reference() is None for reference in references]
        RESULT = main()
    """,
    "warnings": """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.tensor(X)
            F.softmax(X)
        RESULT = [[str(w.message)[:20], w.filename, w.lineno] for w in caught]
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_bit_identical(record, name):
    program = DIGEST + textwrap.dedent(PROGRAMS[name]) + "RESULT += [random.random(), np.random.rand()]\n"
    plain, observed = record(program, observed=False), record(program)
    assert (plain.error, observed.error) == ("", "")
    assert len(plain.result) > 2
    assert observed.result == plain.result
    assert observed.random_state == plain.random_state
    assert (observed.facts, observed.notes) == ([], [])


def test_uninstalling_leaves_torch_as_it_was(record):
    program = """
        import threading
        from agent.recording.recorder import Recorder
        from torch.optim.optimizer import _global_optimizer_pre_hooks as hooks
        class Listener:
            heard = []
            fact = backward = step = heard.append
        owners = [torch, torch.autograd, torch.overrides, nn.utils, nn.Module, nn.Parameter, torch.no_grad]
        owners += [torch.enable_grad, torch.optim.Optimizer, torch.autograd.Function, torch.autograd.Variable]
        owners += [threading.Thread]
        def state():
            return [dict(vars(owner)) for owner in owners], len(hooks), torch._C._len_torch_function_stack()
        net = mlp()
        def train(): fit(net.parameters(), lambda: net(torch.autograd.Variable(X)).sum(), steps=2)
        train()
        before, recorder = state(), Recorder(lambda path: path == __file__, Listener)
        for _ in range(2):
            recorder.install(); train(); recorder.uninstall()
        train()
        RESULT = [state() == before, len(Listener.heard)]
    """
    recording = record(program, observed=False)
    assert recording.result == [True, 8], recording.error


def test_memory_is_flat_over_steps(record):
    program = """
        import gc
        net = mlp()
        def loss():
            x = X.clone().requires_grad_()
            return net(x).add_(1).relu_().sum() * net(x).mean().item()
        RESULT = []
        for _ in range(3):
            fit(net.parameters(), loss, steps=2100)
            gc.collect(); RESULT.append(len(gc.get_objects()))
    """
    _, second, third = record(program).result
    assert third - second < 2100  # less than one object a step, so none is kept for each
