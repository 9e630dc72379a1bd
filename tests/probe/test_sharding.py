"""Sharded and distributed programs, on two ranks over gloo."""

from pathlib import Path

import pytest

from probing import probe

SAMPLES = Path(__file__).parents[1] / "agent" / "recording" / "maps"


def test_sharded_models_show_what_a_whole_one_does(project):
    script = """
import torch, torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
dist.init_process_group("gloo")
def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 2))
whole, second = build(), build()
first = FullyShardedDataParallel(build(), device_id=torch.device("cpu"), use_orig_params=True)
mesh = init_device_mesh("cpu", (2,))
fully_shard(second[0], mesh=mesh); fully_shard(second, mesh=mesh)
x = torch.randn(8, 16)
def train(net):
    opt = torch.optim.AdamW(net.parameters(), 1e-2)
    for _ in range(4):
        net(x).square().mean().backward(); opt.step(); opt.zero_grad()
train(whole); train(first); train(second)
"""
    probed = probe(project.write({"train.py": script}), "train.py", "--ranks", "2")
    norms = {row["module"]: row["norm"] for row in probed.run["flow"]}
    assert (probed.faults, set(probed.flow.values()), len(norms)) == ([], {"healthy"}, 6)
    for name, norm in norms.items():
        assert norm == pytest.approx(norms[f"whole.{name[-1]}"], rel=1e-4)
    assert {name for term in probed.document["map"]["terms"] for name in term["modules"]} == set(norms)


def test_flat_parameters_and_sharded_optimizer_states_are_stepped(project):
    script = """
import torch, torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.optim import ZeroRedundancyOptimizer
dist.init_process_group("gloo")
def build(): return nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 2))
flat = FullyShardedDataParallel(build(), device_id=torch.device("cpu"))
adam = torch.optim.AdamW(flat.parameters())
copied = nn.parallel.DistributedDataParallel(build())
zero = ZeroRedundancyOptimizer(copied.parameters(), torch.optim.AdamW)
for _ in range(4):
    flat(torch.randn(8, 16)).square().mean().backward(); adam.step(); adam.zero_grad()
    copied(torch.randn(8, 16)).square().mean().backward(); zero.step(); zero.zero_grad()
"""
    probed = probe(project.write({"train.py": script}), "train.py", "--ranks", "2")
    terms = probed.document["map"]["terms"]
    assert (probed.faults, probed.run["notes"]) == ([], [])
    assert [term["backward"]["optimizers"] for term in terms] == [["adam"], ["zero"]]
    assert [cell["stepped"] for term in terms for cell in term["modules"].values()] == [True] * 3


def test_ddp_names_the_parameters_that_it_waits_for(project):
    text = (SAMPLES / "ddp_unused.txt").read_text()
    probed = probe(project.write({"train.py": text}), "train.py", "--ranks", "2")
    [found] = [d for d in probed.document["diagnostics"] if d["severity"] == "error"]
    assert "self.logvar =" in text.splitlines()[found["line"] - 1]
    assert "`var_head.weight` and `var_head.bias`" in found["message"]
    assert "find_unused_parameters" not in found["message"]


def test_the_cut_that_ddp_waits_behind_is_chosen_by_suspicion_and_not_by_time(project):
    text = (SAMPLES / "ddp_unused.txt").read_text()
    cuts = "spread = torch.tensor(self.var_head(x).tolist())\n        weight = self.var_head(x).detach()"
    text = text.replace("self.logvar = self.var_head(x)", cuts).replace("a(x)", "a(x) * spread * weight")
    probed = probe(project.write({"train.py": text}), "train.py", "--ranks", "2")
    [found] = [d for d in probed.document["diagnostics"] if d["severity"] == "error"]
    assert found["rule"] == "graph-cut" and "spread =" in text.splitlines()[found["line"] - 1]
    assert "DDP waited in vain" in found["observed"]


@pytest.mark.parametrize("gather", ["all_gather_into_tensor", "all_gather_single"])
def test_check_knows_a_gather_by_either_name(project, gather):
    script = f"""\
import torch, torch.distributed as dist
enc, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
opt = torch.optim.SGD([*enc.parameters(), *head.parameters()], lr=0.1)
whole = torch.empty(32, 4)
dist.{gather}(whole, enc(torch.randn(16, 4)))
head(whole).sum().backward()
opt.step()
"""
    assert project.write({"train.py": script}).found() == [("train.py", 5, "graph-cut")]


def test_a_plain_all_reduce_halves_the_gradient_on_two_ranks_and_the_run_says_so(project):
    script = """\
import torch, torch.distributed as dist, torch.distributed.nn.functional as differentiable
dist.init_process_group("gloo")
torch.manual_seed(0)
net, rows = torch.nn.Linear(4, 4), torch.randn(2, 8, 4)
def gradient(loss):
    net.zero_grad(); loss.backward()
    return net.weight.grad.clone()
wanted = gradient(net(rows).mean((0, 1)).square().sum())
wanted_sum = gradient(net(rows).square().mean())
model, mine = torch.nn.parallel.DistributedDataParallel(net), rows[dist.get_rank()]
centre = model(mine).mean(0) / 2
dist.all_reduce(centre)
assert torch.allclose(2 * gradient(centre.square().sum()), wanted, atol=1e-6)
centre = differentiable.all_reduce(model(mine).mean(0) / 2)
assert torch.allclose(gradient(centre.square().sum()), wanted, atol=1e-6)
loss = model(mine).square().mean()
dist.all_reduce(loss)
assert torch.allclose(gradient(loss), wanted_sum, atol=1e-6)
def scaled():
    centre = model(mine).mean(0) / 2
    dist.all_reduce(centre)
    return centre.square().sum() * dist.get_world_size()
assert torch.allclose(gradient(scaled()), wanted, atol=1e-6)
"""
    probed = probe(project.write({"train.py": script}), "train.py", "--ranks", "2")
    [found] = [d for d in probed.document["diagnostics"] if d["severity"] != "info"]
    assert (found["rule"], found["line"], len(found["evidence"])) == ("unrecorded-all-reduce", 12, 2)
    assert (probed.run["ending"], probed.run["backwards"]) == ("finished", 6)
