"""Dropout, batch norm, workers, several optimizers, and a graph that spans the step of another."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus
from torch.utils.data import DataLoader

maker = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 6))
critic = nn.Sequential(nn.Linear(6, 16), nn.LeakyReLU(), nn.Dropout(0.3), nn.Linear(16, 1))
makers, critics = (torch.optim.Adam(net.parameters(), lr=0.01) for net in (maker, critic))
for real in DataLoader(torch.randn(128, 6), batch_size=16, shuffle=True, num_workers=1):
    fake = maker(torch.randn(16, 4))
    critics.zero_grad()
    softplus(-critic(real + random.random() + np.random.rand())).mean().backward()
    softplus(critic(fake.detach())).mean().backward()  # <- held carried
    critics.step()
    makers.zero_grad()
    softplus(-critic(fake)).mean().backward()
    makers.step()
