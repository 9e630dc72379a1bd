"""The loss depends on the padding rows, which torch gives no gradient."""

import torch
from torch import nn

torch.manual_seed(0)
tables = nn.ModuleList([nn.Embedding(3, 4, padding_idx=0), nn.EmbeddingBag(3, 4, padding_idx=0)])
optimizer = torch.optim.SGD(tables.parameters(), lr=0.01)
tokens = torch.tensor([[1, 2, 0, 0, 0, 0, 0, 0]])
for _ in range(4):
    optimizer.zero_grad()
    (tables[0](tokens).sum(1) + tables[1](tokens) - 1).pow(2).mean().backward()
    optimizer.step()
