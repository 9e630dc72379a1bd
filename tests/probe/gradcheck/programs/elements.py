"""Only one element of the parameter is cut off, so no move along the gradient shows it."""

import math

import torch

torch.manual_seed(0)
theta = torch.tensor([1.0, 0.5], requires_grad=True)
optimizer = torch.optim.SGD([theta], lr=0.01)
times = torch.linspace(0, 1, 20)
for _ in range(4):
    optimizer.zero_grad()
    rate = math.exp(theta[1].item())  # <- fault trip
    (theta[0] * (-rate * times).exp() - times).pow(2).mean().backward()
    optimizer.step()
