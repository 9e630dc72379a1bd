"""A worker delivers a batch in mid-step, a weight is updated by hand, and the loss jumps at each kink."""

import torch
from torch import nn
from torch.utils.data import DataLoader

net = nn.Sequential(nn.Linear(6, 256), nn.LeakyReLU(0.2, inplace=True), nn.Linear(256, 256), nn.ReLU())
sources, targets = (iter(DataLoader(torch.randn(320, 6), batch_size=64, num_workers=1)) for _ in range(2))
for _ in range(5):
    loss = net(next(sources)).mean()
    x = next(targets).requires_grad_()
    (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
    net.zero_grad()
    (loss + slope.norm(dim=1).mean()).backward()
    for parameter in net.parameters():
        parameter.data -= 0.001 * parameter.grad
