import numpy as np
import torch
from stepping import train
from torch.autograd import Function
from torch.nn.functional import mse_loss
from torch.utils.checkpoint import checkpoint

calls = []  # makes a Function impure, so that a probe alone does not test it


class Sine(Function):
    @staticmethod
    def forward(ctx, x):
        calls.append(x.shape)
        ctx.save_for_backward(x)
        return torch.from_numpy(np.sin(x.detach().numpy()))

    @staticmethod
    def backward(ctx, upstream):
        return -upstream * ctx.saved_tensors[0].cos()  # <- fault backward flipped


class Double(Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, upstream):
        if upstream.dim() == 2:
            return upstream.clone()  # <- fault backward
        return 2 * upstream


class Leaky(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x > 0)
        return torch.where(x > 0, x, 0.3 * x)

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.saved_tensors[0]  # <- fault backward


class Square(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, upstream):
        return 2 * upstream * ctx.saved_tensors[0]


class Propagate(Function):
    @staticmethod
    def forward(ctx, adjacency, x):
        ctx.adjacency = adjacency
        return adjacency @ x

    @staticmethod
    def backward(ctx, upstream):
        return None, ctx.adjacency @ upstream  # <- fault backward


class Triple(Function):
    @staticmethod
    def forward(ctx, x):
        calls.append(x.shape)
        return 3 * x

    @staticmethod
    def backward(ctx, upstream):
        return 2 * upstream  # <- fault backward


def sparse(net, x, y):
    return mse_loss(Propagate.apply(torch.ones(16, 16).tril().to_sparse(), net(x)), y)


def faint(net, x, y):
    """Next to nothing of the whole slope passes through it."""
    return mse_loss(net[2](1e-4 * Triple.apply(net[0](x))), y + 1)


def gated(net, x, y):
    out = net(x)
    out.register_hook(lambda gradient: gradient.clamp(min=0))  # <- fault hook
    return mse_loss(out, y)


def flipped(net, x, y):
    return mse_loss(net[2](Sine.apply(net[0](x))), y)


def beside_a_right_one(net, x, y):
    return mse_loss(Square.apply(net[2](Double.apply(net[0](x)))), y)


def in_a_checkpoint(net, x, y):
    return mse_loss(checkpoint(lambda h: net[2](Leaky.apply(h)), net[0](x), use_reentrant=True), y)


def hooked(net, x, y):
    hidden = net[:2](x)
    hidden.register_hook(lambda gradient: gradient * 0.5)  # <- fault hook
    hidden.register_hook(lambda gradient: calls.append(gradient.norm()))
    return mse_loss(net[2](hidden), y)


def hooked_weight(net, x, y):
    if not hasattr(net, "handle"):
        net.handle = net[2].weight.register_hook(lambda gradient: gradient.flip(0))  # <- fault hook
    return mse_loss(net(x), y)


train(flipped, beside_a_right_one, in_a_checkpoint, hooked, hooked_weight, sparse, faint, gated)
