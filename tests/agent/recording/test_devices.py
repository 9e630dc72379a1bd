"""On a GPU, backward has a thread of its own. RECORDING_DEVICE=cuda runs the other tests there too."""

from functools import partial

import pytest


@pytest.fixture
def on_gpu(record):
    if not record("RESULT = torch.cuda.is_available()", observed=False, device=None).result:
        pytest.skip("needs a GPU")
    return lambda program, **options: record(program, device="cuda", **options)


@pytest.fixture(params=["simulated", "cuda"])
def on_device(request, record):
    if request.param == "cuda":
        request.getfixturevalue("on_gpu")
    run = partial(record, device=request.param)
    run.name = request.param
    return run


def test_a_fault_on_the_engines_thread_is_found_at_its_line(on_device):
    recording = on_device("""
        import threading
        RESULT = []
        class Draw(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x); return (x > 0).float()
            @staticmethod
            def backward(ctx, g):
                RESULT.append(threading.get_ident() == threading.main_thread().ident)
                with torch.enable_grad():
                    x = ctx.saved_tensors[0].detach().requires_grad_()
                    soft = torch.sigmoid(x + 500)  # <- ZeroGradient
                return torch.autograd.grad(soft, x, g)
        Draw.apply(mlp()(X)).sum().backward()
    """)
    recording.check()
    assert recording.result == [False]


COUNTING = {
    "simulated": """
import accelerator
def waits(): return accelerator.waits
""",
    "cuda": """
import warnings
caught = warnings.catch_warnings(record=True).__enter__()
warnings.simplefilter("always")
torch.cuda.set_sync_debug_mode("warn")
def waits(): return sum("called a synchronizing" in str(warning.message) for warning in caught)
""",
}
DEEP = """
net, start = mlp(), waits()
def loss():
    before, out = waits(), net(X)
    for _ in range({depth}): out = out + (out.sigmoid().sqrt() / out.detach().cosh()).mul_(0.01)
    assert waits() == before
    return out.sum()
fit(net.parameters(), loss, steps=10)
RESULT = waits() - start
"""


def test_the_waits_for_a_device_do_not_grow_with_the_number_of_operations(on_device):
    shallow, deep = (on_device(COUNTING[on_device.name] + DEEP.format(depth=depth)) for depth in (2, 20))
    assert (shallow.error, deep.error) == ("", "")
    assert 0 < shallow.result == deep.result < 40


def test_a_parameter_moved_to_the_gpu(on_gpu):
    on_gpu("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.w = nn.Parameter(torch.ones(4, device="cpu")).to("cuda")  # <- ConvertedParameter
        Net()
    """).check()


def test_a_cuda_graph_can_be_captured(on_gpu):
    recording = on_gpu("""
        net, graph, stream = mlp(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            net(X).exp().sum().backward()
        torch.cuda.current_stream().wait_stream(stream)
        expected = net[0].weight.grad.clone(); net.zero_grad()
        with torch.cuda.graph(graph):
            net(X).exp().sum().backward()
        graph.replay()
        RESULT = torch.equal(net[0].weight.grad, expected)
    """)
    recording.check()
    assert recording.result is True
