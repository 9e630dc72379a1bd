import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--beta", type=float, required=True)
options = parser.parse_args()


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(16, 8)
        self.mean = nn.Linear(8, 2)
        self.spread = nn.Linear(8, 2)
        self.decoder = nn.Linear(2, 16)

    def forward(self, x):
        hidden = self.encoder(x).relu()
        mean, spread = self.mean(hidden), self.spread(hidden).exp()
        posterior = torch.distributions.Normal(mean, spread)
        return self.decoder(posterior.sample()), posterior


model = VAE()
optimizer = torch.optim.Adam(model.parameters())
prior = torch.distributions.Normal(0.0, 1.0)
for _ in range(20):
    x = torch.randn(32, 16)
    decoded, posterior = model(x)
    reconstruction = (decoded - x).square().mean()
    kl = torch.distributions.kl_divergence(posterior, prior).mean()
    optimizer.zero_grad()
    (reconstruction + options.beta * kl).backward()
    optimizer.step()
