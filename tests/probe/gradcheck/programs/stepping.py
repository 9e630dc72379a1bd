"""Trains a small network of its own with each loss, so that one probe checks them all."""

import torch
from torch import nn


def train(*losses):
    torch.manual_seed(0)
    nets = [nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4)) for _ in losses]
    optimizers = [torch.optim.SGD(net.parameters(), lr=0.01) for net in nets]
    for _ in range(4):
        for loss, net, optimizer in zip(losses, nets, optimizers, strict=True):
            optimizer.zero_grad()
            loss(net, torch.randn(16, 6), torch.randn(16, 4)).backward()
            optimizer.step()
