import math

import numpy as np
import torch
from stepping import train
from torch.nn.functional import mse_loss


def through_numpy(net, x, y):
    out = net(x)
    print(out.mean().item())
    return mse_loss(out / float(np.std(out.detach().numpy())), y)  # <- fault trip


def also_detached_on_purpose(net, x, y):
    out = net(x)
    stopped = out.detach()
    spread = stopped.std()
    scale = spread.item()  # <- fault trip
    return mse_loss(out * stopped / scale, y)


def constant_term(net, x, y):
    out = net(x)
    return mse_loss(out, y) + math.sqrt(out.pow(2).mean())  # <- fault trip


def same_memory(net, x, y):
    hidden = net[:2](x)
    skip = torch.from_numpy(hidden.detach().numpy())  # <- fault trip
    return mse_loss(net[2](hidden + skip), y)


def rebuilt(net, x, y):
    out = net(x)
    means = torch.tensor([column.mean() for column in out.T])  # <- fault trip
    return mse_loss(out - means, y + 1)


def overwritten(net, x, y):
    out = net(x)
    out.data.mul_(3)  # <- fault overwrite
    return mse_loss(out, y)


def overwritten_without_grad(net, x, y):
    out = net(x) + 1
    with torch.no_grad():
        out[:, :2] = 0  # <- fault overwrite
    return mse_loss(out, y + 2)


train(
    through_numpy,
    also_detached_on_purpose,
    constant_term,
    same_memory,
    rebuilt,
    overwritten,
    overwritten_without_grad,
)
