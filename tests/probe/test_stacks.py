"""Real training stacks: the fault is found at the user's line, and nothing else is."""

import os
import sys
from pathlib import Path

import pytest

from probing import CUT_LINE, LOOP, MODEL, SOUND_MODEL, launch, probe, run_plainly, tree

OLD_PYTHON = Path(__file__).parents[2] / ".cache/old-pair/bin/python"

LIGHTNING = """
import lightning
from torch.utils.data import DataLoader

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Net(3)

    def training_step(self, batch, index):
        loss = self.net(batch).pow(2).mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, index):
        self.log("error", self.net(batch).abs().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

loader = DataLoader(torch.randn(16, 3), batch_size=4)
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", gradient_clip_val=1.0, accumulate_grad_batches=2)
trainer.fit(Task(), loader, loader)
Task.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
"""

TRAINER = """
import peft, transformers

class Task(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
        base = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=32, **sizes))
        self.language = peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
        self.net = Net(16)

    def forward(self, input_ids):
        hidden = self.language(input_ids=input_ids).last_hidden_state
        return {"loss": self.net(hidden).pow(2).mean() + hidden[..., 0].mean()}

arguments = transformers.TrainingArguments("out", max_steps=4, save_steps=2, save_total_limit=1, use_cpu=True)
data = [{"input_ids": torch.randint(32, (6,))} for _ in range(32)]
trainer = transformers.Trainer(Task(), arguments, train_dataset=data)
trainer.train()
trainer.model.language.save_pretrained("adapter")
"""

# AMP, both kinds of checkpoint, torch.compile and workers at once: each costs a start of torch.
EVERYTHING = """
import hashlib, sys
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.2), nn.Linear(3, 3), Net(3))
    first = torch.compile(model[0], fullgraph=True, backend="eager")
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
    digest = hashlib.sha1()
    for context in ("fork", "spawn"):
        data = TensorDataset(torch.randn(12, 3))
        for (batch,) in DataLoader(data, 4, shuffle=True, num_workers=1, multiprocessing_context=context):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16):
                hidden = checkpoint(model[1:3], first(batch), use_reentrant=context == "fork")
                loss = model[3](hidden).pow(2).mean() + hidden.pow(2).mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            for tensor in (loss, *(p.grad for p in model.parameters() if p.grad is not None)):
                digest.update(repr(tensor.tolist()).encode())
    print(digest.hexdigest(), torch.rand(1).item())
"""

DISTRIBUTED = """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(Net(3), find_unused_parameters=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
while True:
    optimizer.zero_grad()
    model(torch.randn(8, 3)).pow(2).mean().backward()
    torch.save(model.state_dict(), f"rank{torch.distributed.get_rank()}.pt")
    optimizer.step()
"""
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@pytest.mark.parametrize(
    "script",
    [f"import lightning; {MODEL}{LIGHTNING}", MODEL + TRAINER],  # so it is Lightning that imports torch
    ids=["lightning", "hugging face"],
)
def test_a_trainer(project, script):
    before = tree(project.write({"train.py": script}).root)
    probed = probe(project, "train.py", env={"HF_HUB_OFFLINE": "1"})
    assert (probed.run["ending"], probed.run["steps"]) == ("finished", 4), probed.err
    assert probed.faults == [("train.py", CUT_LINE)]
    assert [name for name, status in probed.flow.items() if status not in ("healthy", "frozen")] == [
        "net.encoder"
    ]
    assert probed.run["redirected"]
    assert tree(project.root) == before


def test_amp_checkpoints_compilation_and_workers_give_the_bits_of_a_plain_run(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    probed = probe(project.write({"train.py": MODEL + EVERYTHING}), "train.py")
    assert (probed.run["ending"], probed.run["steps"], probed.run["processes"]) == ("finished", 6, 1), (
        probed.err
    )
    assert probed.faults == [("train.py", CUT_LINE)]
    assert any("compil" in note for note in probed.run["notes"])
    assert run_plainly(project.root) in probed.err


def test_ranks_under_torchrun_are_merged_and_verify_a_fix(project):
    project.write({"train.py": MODEL + DISTRIBUTED})
    probed = probe(
        project, "train.py", "--ranks", "2", "--steps", "4", "--diff", "--unsafe-fixes", env=LOOPBACK
    )
    assert (probed.run["ending"], probed.run["steps"], probed.run["processes"]) == ("stopped", 4, 2), (
        probed.err
    )
    assert probed.faults == [("train.py", CUT_LINE)]
    assert probed.run["redirected"] == ["rank0.pt", "rank1.pt"]
    verdict = (
        "gradients now reach 4 of 4 parameters. Finite differences could not decide: the program trains in "
        "several processes; run it in one. Not run: what follows step 4"
    )
    assert [(repair["verified"], repair["reason"]) for repair in probed.run["repairs"]] == [(True, verdict)]
    assert os.listdir(project.root) == ["train.py"]


@pytest.mark.skipif(not OLD_PYTHON.exists(), reason="`make old-pair` installs Python 3.10 with torch 2.4")
class TestOldPair:
    def test_a_script(self, project):
        saving = """
import pathlib, shutil
pathlib.Path("runs/a").mkdir(parents=True)
torch.save(model.state_dict(), pathlib.Path("runs/a/best.pt"))
model.load_state_dict(torch.load(next(pathlib.Path("runs").rglob("*.pt")), weights_only=True))
shutil.rmtree("runs")
torch.compile(model, fullgraph=True)(torch.ones(3))
print(torch.__version__)
"""
        probed = probe(
            project.write({"train.py": MODEL + LOOP + saving}), "train.py", "--python", str(OLD_PYTHON)
        )
        assert (probed.run["ending"], probed.faults) == ("finished", [("train.py", CUT_LINE)]), probed.err
        assert "\n2.4." in f"\n{probed.err}"
        assert os.listdir(project.root) == ["train.py"]

    def test_a_model(self, project):
        probed = probe(project.write({"model.py": MODEL}), "model.py::Net", "--python", str(OLD_PYTHON))
        assert probed.faults == [("model.py", CUT_LINE)], probed.err

    def test_a_sound_program(self, tmp_path):
        report, _ = launch(tmp_path, SOUND_MODEL + LOOP, python=str(OLD_PYTHON))
        assert (report.coverage, list(report.evidence.observations), report.notes) == ((4, 4), [], ())
