"""A program that is written for a GPU runs without one, and moves its tensors as it would with one."""

import itertools

import pytest
import torch

from gradsense.agent.recording.core import randomness
from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL, launch, probe

# Each assertion states what CUDA does. `moves` tells a tensor on the CPU from one on the GPU.
PLACES = """
import copy, io, threading, numpy, torch
from torch import nn

def moves(tensor):
    tensor = tensor.detach()
    return tensor.cuda() is not tensor

generator = torch.Generator(device="cuda").manual_seed(0)
assert isinstance(generator, torch.Generator) and type(torch.Generator()) is type(torch.default_generator)
host, gpu = torch.ones(2, 2), torch.ones(2, 2).cuda()
layer, array = nn.Linear(2, 2).to(0), numpy.ones(2, "float32")
layer(gpu).sum().backward()

def reloaded(tensor, **options):
    file = io.BytesIO()
    torch.save(tensor, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)

for expression in '''
    host.to("cuda"); host.to(0); host.to(device=torch.device("cuda", 1)); host.to(torch.device(0))
    host.cuda(0, non_blocking=True); host.to("cuda", torch.half); host.to(gpu); host.to(gpu.device)
    host.type_as(gpu); host.type(torch.cuda.FloatTensor); host.type("torch.cuda.LongTensor")
    torch.zeros(2, device="cuda:0"); torch.zeros(2, device=gpu.device); torch.tensor([1.0], device=0)
    torch.randn(2, device="cuda", generator=generator); torch.as_tensor(host, device="cuda")
    torch.as_tensor(array, device="cuda"); torch.cuda.FloatTensor(array); torch.cuda.LongTensor([1])
    gpu * 2; gpu[0]; gpu.double(); gpu.data; gpu.new(2); gpu.max(0).indices; torch.cat([gpu, gpu])
    torch.zeros_like(gpu); gpu * torch.tensor(2.0); nn.Parameter(gpu); torch.autograd.Variable(gpu)
    layer.weight; layer.weight.grad; layer(gpu); copy.deepcopy(layer).bias; copy.deepcopy(gpu)
    nn.BatchNorm1d(2).cuda().running_mean; nn.Linear(1, 1).to(gpu.device).bias
    nn.Linear(1, 1, device="cuda").bias; torch.jit.trace(torch.exp, host)(gpu)
    reloaded(gpu); reloaded(host, map_location="cuda"); reloaded(host, map_location=gpu.device)
    reloaded(host, map_location=lambda storage, _: storage.cuda(0))
'''.strip().replace("\\n", ";").split(";"):
    result = eval(expression)
    assert not moves(result), expression
    assert result.data_ptr() not in (host.data_ptr(), array.ctypes.data), expression
for expression in '''
    host; host * 2; gpu.cpu(); gpu.to("cpu"); gpu.to(host); host.pin_memory(); host.view_as(gpu)
    torch.ones(2, pin_memory=True); torch.ones_like(gpu, device="cpu"); host.copy_(gpu)
    reloaded(host); reloaded(gpu, map_location="cpu"); nn.Linear(1, 1).cuda().cpu().bias
'''.strip().replace("\\n", ";").split(";"):
    assert moves(eval(expression)), expression
assert isinstance(gpu, torch.cuda.FloatTensor) and not isinstance(host, torch.cuda.FloatTensor)

results = []
thread = threading.Thread(target=lambda: results.append(gpu + 1))
thread.start(), thread.join()
layer.bias.register_hook(lambda grad: results.append(grad + torch.ones(2, device="cuda")))
layer(gpu).sum().backward()
with torch.device("cuda"):
    results.append(torch.ones(1))
assert moves(torch.ones(1))
torch.set_default_tensor_type(torch.cuda.DoubleTensor)
results.append(torch.ones(1))
assert list(map(moves, results)) == [False] * 4 and results[-1].dtype == torch.float64
"""

SERVICES = """
import os, tempfile
scaler = torch.cuda.amp.GradScaler()
torch.cuda.set_device(0)
store = "file://" + os.path.join(tempfile.mkdtemp(), "store")
torch.distributed.init_process_group("nccl", store, rank=0, world_size=1)
print(torch.cuda.get_device_name(0), torch.cuda.get_device_properties(0).total_memory)
model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.BatchNorm1d(3), Net(3))).cuda()
model = nn.parallel.DistributedDataParallel(model, device_ids=[0], output_device=0)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
start, end, stream = torch.cuda.Event(enable_timing=True), torch.cuda.Event(True), torch.cuda.Stream()
start.record()
for batch in torch.utils.data.DataLoader(torch.randn(40, 3), 8, pin_memory=True):
    with torch.cuda.device(0), torch.cuda.stream(stream):
        batch = batch.to(torch.cuda.current_device(), non_blocking=True)
    torch.cuda.current_stream().wait_stream(stream)
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = (model(batch).T @ batch.half()).float().pow(2).mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
end.record()
torch.cuda.synchronize()
assert start.elapsed_time(end) > 0 and scaler.get_scale() > 1 and torch.cuda.device_count() >= 1
"""

MOVED_PARAMETER = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 1)
        self.gain = nn.Parameter(torch.ones(3)).to("cuda")
        self.shift = nn.Parameter(torch.ones(3, device="cuda")).to("cuda")

    def forward(self, x):
        return self.layer(x * self.gain + self.shift)

assert not torch.cuda.is_available()
model = Net().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    optimizer.zero_grad()
    model(torch.randn(8, 3).cuda()).pow(2).mean().backward()
    optimizer.step()
"""

# With a GPU, `device` would be that GPU, and `.cuda()` would do nothing.
HALF_A_FALLBACK = """
device = "cuda" if torch.cuda.is_available() else "cpu"
weight = torch.ones(3, device=device, requires_grad=True).cuda()
assert weight.is_leaf
"""

# With a GPU, each of these is there already.
PLACED_BY_ANOTHER = """
import sys, torch
[stand_in] = [module.gpu for name, module in sys.modules.items() if name.endswith("devices.stand_in")]
gpu = torch.ones(3).cuda()
for expression in [
    "torch.ones(3, device=gpu.device.type)",
    "torch.ones(3).to(str(gpu.device))",
    "torch.ones(3).type(gpu.type())",
    "torch.ones(3).cuda() if gpu.is_cuda else torch.ones(3)",
]:
    stand_in.is_in_doubt = False
    assert not torch.ones(3, requires_grad=True).cuda().is_leaf
    assert eval(expression).requires_grad_().cuda().is_leaf, expression
"""


def test_a_tensor_that_is_placed_by_another_stays_a_leaf(tmp_path):
    report, output = launch(tmp_path, PLACED_BY_ANOTHER, device="cpu")
    assert report.ending == "finished", output


def used_stand_in(notes):
    return any("stood in for the GPU" in note for note in notes)


def test_tensors_move_as_on_a_gpu(tmp_path):
    report, output = launch(tmp_path, PLACES, device="cpu")
    assert report.ending == "finished", output


def test_mixed_precision_streams_and_ddp_are_served(tmp_path):
    report, output = launch(tmp_path, SOUND_MODEL + SERVICES + HALF_A_FALLBACK, device="cpu")
    assert (report.ending, report.steps, report.coverage) == ("finished", 5, (6, 6)), output
    assert not report.evidence.observations
    assert [note for note in report.notes if "(train.py, line 18)" in note and used_stand_in([note])]


def test_a_parameter_that_is_moved_shows_as_on_a_gpu(project):
    probed = probe(project.write({"train.py": MOVED_PARAMETER}), "train.py", "--device", "cpu")
    assert (probed.status, probed.faults) == (1, [("train.py", 8)]), probed.err


def test_a_program_with_its_own_fallback_is_left_alone(tmp_path):
    fallback = """
if torch.cuda.is_available():
    model.cuda()
torch.cuda.manual_seed_all(0), torch.cuda.empty_cache(), torch.device("cuda")
print(torch.amp.GradScaler().is_enabled(), torch.cuda.device_count(), torch._C._len_torch_function_stack())
"""
    report, output = launch(tmp_path, SOUND_MODEL + LOOP + fallback, device="cpu")
    assert output.endswith("False 0 1\n")
    assert not used_stand_in(report.notes)


def test_cpu_hides_apples_gpu_too(tmp_path):
    code = """
        import torch
        torch._C._mps_is_available = lambda: True
        print(torch.backends.mps.is_available(), torch.mps.is_available())
    """
    assert launch(tmp_path, code, device="cpu").output == "False False\n"


@pytest.mark.skipif(torch.backends.mps.is_available() or torch.cuda.is_available(), reason="has a GPU")
def test_a_model_that_cannot_run_on_apples_gpu_gets_the_cpu(project):
    pretending = MODEL.replace("import torch", "import torch; torch.backends.mps.is_available = lambda: True")
    probed = probe(project.write({"model.py": pretending}), "model.py::Net")
    assert probed.faults == [("model.py", CUT_LINE)]
    assert any(" on cpu, " in note for note in probed.run["notes"])


def test_a_draw_on_apples_gpu_changes_the_random_states(monkeypatch):
    counter = itertools.count()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda: torch.tensor([next(counter)]))
    assert randomness.states() != randomness.states()
    assert randomness.states(with_torch=False) == randomness.states(with_torch=False)


@pytest.mark.parametrize("options", [("--gradcheck",), ("--diff", "--unsafe-fixes")])
def test_reruns_have_the_stand_in_too(project, options):
    loop = LOOP.replace("Net(3)", "Net(3).cuda()").replace("8, 3", "8, 3, device='cuda'")
    model = SOUND_MODEL if "--gradcheck" in options else MODEL
    probed = probe(project.write({"train.py": model + loop}), "train.py", "--device", "cpu", *options)
    if "--gradcheck" in options:
        assert probed.run["gradcheck"]["verdict"] == "agrees", probed.run
    else:
        assert probed.faults == [("train.py", CUT_LINE)]
        assert [repair["verified"] for repair in probed.run["repairs"]] == [True]
