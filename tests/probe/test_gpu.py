"""Whole probes of programs that run on a GPU, or on a stand-in that has a backward thread too."""

import os
from pathlib import Path

import pytest
import torch

from gradsense.probe.launcher import Launcher
from probing import CUT_LINE, MODEL, launch, probe, run_plainly, tree

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MIXED_PRECISION = """
torch.manual_seed(0)
model = Net(3).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
scaler = torch.amp.GradScaler()
for batch in torch.utils.data.DataLoader(torch.randn(80, 3), 8, num_workers=1, pin_memory=True):
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = model(batch.cuda()).pow(2).mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
torch.save(model.state_dict(), "best.pt")
print(torch.load("best.pt")["head.weight"].tolist(), torch.rand(1, device="cuda").item())
"""

# The engine runs this backward on a thread of its own.
WRONG_BACKWARD = """\
import torch

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * x

weight = torch.randn(4, device="cuda", requires_grad=True)
Square.apply(weight).sum().backward()
weight.grad = None
hidden = weight.exp()
hidden += 1
hidden.sum().backward()
"""


def devices(probed):
    return {parameter["device"] for row in probed.run["flow"] for parameter in row["parameters"]}


@needs_gpu
def test_cuda_works_under_the_guard_and_gives_the_same_bits(project):
    before = tree(project.write({"train.py": MODEL + MIXED_PRECISION}).root)
    probed = probe(project, "train.py")
    assert (probed.run["ending"], devices(probed)) == ("finished", {"cuda:0"}), probed.err
    assert probed.faults == [("train.py", CUT_LINE)]
    assert tree(project.root) == before
    assert run_plainly(project.root) in probed.err


@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=needs_gpu)])
def test_faults_on_the_backward_thread_are_placed(project, device):
    setup = "import torch, accelerator; accelerator.register()" if device == "simulated" else "import torch"
    program = WRONG_BACKWARD.replace("cuda", device).replace("import torch", setup)
    folder = Path(__file__).parents[1] / "agent" / "recording"
    probed = probe(project.write({"train.py": program}), "train.py", env={"PYTHONPATH": str(folder)})
    assert probed.faults == [("train.py", 12), ("train.py", 18)]


@needs_gpu
@pytest.mark.parametrize(("device", "placed"), [("auto", "cuda:0"), ("cuda", "cuda:0"), ("cpu", "cpu")])
def test_a_model_is_placed(project, device, placed):
    probed = probe(project.write({"model.py": MODEL}), "model.py::Net", "--device", device)
    assert (probed.faults, devices(probed)) == ([("model.py", CUT_LINE)], {placed})


@needs_gpu
def test_cpu_hides_the_gpus_from_a_script_that_names_one(project):
    code = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'\nimport torch\ntorch.ones(1).cuda()"
    probed = probe(project.write({"train.py": code}), "train.py", "--device", "cpu")
    assert probed.status == 0
    assert any("The CPU stood in" in note for note in probed.run["notes"])


@needs_gpu
def test_a_warm_process_can_still_hide_the_gpus(tmp_path):
    launcher = Launcher(os.environ["GRADSENSE_CACHE_DIR"], spare_seconds=600)
    code = "import sys; warm = 'torch' in sys.modules; import torch; print(warm, torch.cuda.is_available())"
    try:
        launch(tmp_path, "", launcher=launcher)
        assert launch(tmp_path, code, launcher=launcher, device="cpu").output == "True False\n"
    finally:
        launcher.close()
