import torch
import torch.nn.functional as F
from torch import nn

encoder, decoder, critic = nn.Linear(6, 4), nn.Linear(4, 6), nn.Linear(4, 1)
codebook = nn.Embedding(5, 4)
heads = nn.ModuleDict({"colour": nn.Linear(4, 1), "size": nn.Linear(4, 1)})
everything = nn.ModuleList([encoder, decoder, critic, codebook, heads]).parameters()
optimizer = torch.optim.SGD(everything, lr=0.1)


def decay(module):
    total = 0
    for parameter in module.parameters():
        total += parameter.pow(2).sum()
    return total


for _ in range(3):
    x = torch.randn(8, 6)
    z = encoder(x)
    code = codebook(torch.cdist(z, codebook.weight).argmin(1))
    losses = {"image": F.mse_loss(decoder(z + (code - z).detach()), x)}
    losses["commitment"] = 0.25 * F.mse_loss(z, code.detach())
    losses["codes"] = F.mse_loss(code, z.detach())
    for name, head in heads.items():
        losses[f"{name}_error"] = head(z).abs().mean()
    offset = torch.ones(3).sum()
    score = critic(z).mean().item()
    loss = torch.stack(list(losses.values())).sum() + 1e-4 * decay(decoder) - 2 * offset + score
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
