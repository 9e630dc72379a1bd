"""Each value that leaves torch here comes from a pass that shares no node with the loss's graph."""

import torch
from stepping import train
from torch.nn.functional import mse_loss


def first_half(net, x, y):
    hidden = torch.tensor(net[:2](x).tolist())  # <- fault trip
    return mse_loss(net[2](hidden), y) + mse_loss(net(x), y)


def constant_term(net, x, y):
    return mse_loss(net(x), y) + mse_loss(net(-x), y).item()  # <- fault trip


def constant_penalty(net, x, y):
    (slope,) = torch.autograd.grad(net(x.requires_grad_()).sum(), x, create_graph=True)
    return mse_loss(net(x) * float(slope.norm()), y)  # <- fault trip


def acting(net, x, y):
    action = net(x).detach().numpy()
    return mse_loss(net(x + torch.from_numpy(action[:, :1])), y)


train(first_half, constant_term, constant_penalty, acting)
