import torch
from stepping import train
from torch.autograd import Function
from torch.nn.functional import mse_loss


class Spike(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x > 0).float()

    @staticmethod
    def backward(ctx, upstream):
        return upstream / (1 + ctx.saved_tensors[0].abs()) ** 2  # <- held surrogate


class Reverse(Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, upstream):
        return -0.5 * upstream  # <- held reversal


class Clamp(Function):
    @staticmethod
    def forward(ctx, x):
        return x.clamp(-0.3, 0.3)

    @staticmethod
    def backward(ctx, upstream):
        return upstream  # <- held surrogate


def through(function):
    return lambda net, x, y: mse_loss(net[2](function.apply(net[0](x))), y)


def clipped(net, x, y):
    hidden = net[:2](x)
    hidden.register_hook(lambda gradient: gradient.clamp(-0.005, 0.005))  # <- held surrogate
    return mse_loss(net[2](hidden), y)


def implicit(net, x, y):
    """The hook supplies the gradient of the solver, whose fixed point is twice `given`."""
    given, point = net(x), 0
    with torch.no_grad():  # <- held no-grad
        for _ in range(30):
            point = given + point / 2
    point = given + point / 2
    point.register_hook(lambda gradient: 2 * gradient)  # <- held hook
    return mse_loss(point, y)


def penalised(net, x, y):
    (slope,) = torch.autograd.grad(net(x.requires_grad_()).sum(), x, create_graph=True)
    return (slope.norm(dim=1) - 1).pow(2).mean()


def balanced(net, x, y):
    term = mse_loss(net(x), y)
    return net(x).abs().mean() + term / (0.9 + 0.1 * term.item())  # <- held loss-weight


def routed(net, x, y):
    scores, chosen = net(x).topk(2)
    return (scores * y.gather(1, chosen)).mean()


train(through(Spike), through(Reverse), through(Clamp), clipped, implicit, penalised, balanced, routed)
