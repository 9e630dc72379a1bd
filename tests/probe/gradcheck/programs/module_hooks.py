from stepping import train
from torch import nn
from torch.nn.functional import mse_loss


class Mix(nn.Module):
    def forward(self, weight, target, first, second):
        return weight * first + second.sin() - target


def halve(module, inputs, outputs):
    return (inputs[0] / 2,)


def scaled(net, x, y):
    if not hasattr(net, "handle"):
        net.handle = net[1].register_full_backward_hook(halve)  # <- fault hook
        net[1].register_full_backward_hook(lambda module, inputs, outputs: None)
    return mse_loss(net(x), y)


def same_hook_elsewhere(net, x, y):
    if not hasattr(net, "handle"):
        net.handle = net[2].register_full_backward_hook(hook=halve)  # <- fault hook
    return mse_loss(net(x), y)


def before(net, x, y):
    if not hasattr(net, "handle"):
        net.handle = net[0].register_full_backward_pre_hook(lambda _, g: (g[0].relu(),))  # <- fault hook
    return mse_loss(net(x), y)


def swapped(net, x, y):
    mix, out = Mix(), net(x)
    mix.register_full_backward_hook(lambda _, g, outputs: (*g[:2], g[3], g[2]))  # <- fault hook
    return mix(3, y, out, out * out).pow(2).mean()


train(scaled, same_hook_elsewhere, before, swapped)
