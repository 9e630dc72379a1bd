import torch
import torch.nn.functional as F
from torch import nn


class Mixture(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.gate = nn.Linear(8, count, bias=False)
        self.experts = nn.ModuleList(nn.Linear(8, 8) for _ in range(count))

    def forward(self, x):
        scores = self.gate(x).softmax(-1)
        weights, chosen = scores.detach().topk(2)
        outputs = torch.stack([expert(x) for expert in self.experts], 1)
        picked = outputs.gather(1, chosen[..., None].expand(-1, -1, 8))
        load = F.one_hot(chosen, len(self.experts)).float().mean((0, 1))
        return (picked * weights[..., None]).sum(1), (load * scores.mean(0)).sum(), (load * load).sum()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(8, 8)
        self.mixture = Mixture(8)
        self.variance = nn.Linear(8, 1)
        self.probe = nn.Linear(8, 1)

    def forward(self, x):
        y, balance, spread = self.mixture(self.stem(x))
        self.log_variance = self.variance(y)
        return {"task": F.mse_loss(y, x), "balance": balance, "spread": spread}


WEIGHTS = {"task": 1.0, "balance": 0.01, "spread": 0.5}
net = Net()
optimizer = torch.optim.Adam(net.parameters())
for _ in range(3):
    losses = net(torch.randn(16, 8))
    total = sum(WEIGHTS[key] * value for key, value in losses.items())
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
