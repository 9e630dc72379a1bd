from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn


@dataclass
class Config:
    depth: int = 32
    width: int = 4


@dataclass
class Output:
    loss: torch.Tensor
    logits: torch.Tensor


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 1)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, x):
        x = x + self.attention(x, x, x)[0]
        return x + self.mlp(self.norm(x))


class Transformer(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.position = nn.Parameter(torch.zeros(3, config.width))
        self.embedding = nn.Embedding(10, config.width)
        self.blocks = nn.ModuleList([Block(config.width) for _ in range(config.depth)])
        self.early_head, self.head = nn.Linear(config.width, 10), nn.Linear(config.width, 10)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.position
        for index in range(len(self.blocks)):
            x = self.blocks[index](x)
            if index == 15:
                early = F.cross_entropy(self.early_head(x), tokens)
        logits = self.head(x)
        loss = F.cross_entropy(logits, tokens)
        loss += 0.3 * early
        return Output(loss, logits)


model = Transformer(Config())
for name, parameter in model.named_parameters():
    if name.startswith("embedding") or name == "head.bias":
        parameter.requires_grad = False
model.blocks[0].requires_grad_(False)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    output = model(torch.randint(10, (3,)))
    (output.loss / 4).backward()
    optimizer.step()
    optimizer.zero_grad()
