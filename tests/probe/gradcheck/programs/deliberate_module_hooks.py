import pickle

from stepping import train
from torch.nn.functional import mse_loss


def look(module, inputs, outputs):
    outputs[0].norm().item()


def reverse(module, inputs, outputs):
    return (-0.5 * inputs[0],)


def clip(module, inputs, outputs):
    return (inputs[0].clamp(-0.005, 0.005),)


def straight_through(module, inputs, outputs):
    return outputs


def mask_half(module, outputs):
    gradient = outputs[0].clone()
    gradient[:8] = 0
    return (gradient,)


def hooked(register):
    def loss(net, x, y):
        handle = register(net[1])
        pickle.dumps(net)
        out = net(x)
        handle.remove()
        return mse_loss(out, y)

    return loss


train(
    hooked(lambda layer: layer.register_full_backward_hook(look)),
    hooked(lambda layer: layer.register_full_backward_hook(reverse)),  # <- held reversal
    hooked(lambda layer: layer.register_full_backward_hook(clip)),  # <- held surrogate
    hooked(lambda layer: layer.register_full_backward_hook(straight_through)),  # <- held surrogate
    hooked(lambda layer: layer.register_full_backward_pre_hook(mask_half)),  # <- held surrogate
)
