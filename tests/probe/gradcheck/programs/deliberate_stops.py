import numpy as np
import torch
from stepping import train
from torch.distributions import Categorical
from torch.nn.functional import gumbel_softmax, mse_loss

state = [torch.zeros(16, 4)]


def detached_and_logged(net, x, y):
    out = net(x)
    stopped = out.detach()  # <- held detach
    print(stopped.mean().item(), np.std(stopped.numpy()))
    return mse_loss(out * stopped, y)


def bootstrapped(net, x, y):
    with torch.no_grad():  # <- held no-grad
        target = y + net(x.flip(0)).max(1, keepdim=True).values
    return mse_loss(net(x), target)


def bootstrapped_in_numpy(net, x, y):
    following = net(x.flip(0)).detach().numpy()  # <- held separate-pass
    return mse_loss(net(x), y + 1 + torch.from_numpy(following))


def straight_through(net, x, y):
    hidden = net[0](x)
    rounded = torch.from_numpy(np.round(hidden.detach().numpy()))
    return mse_loss(net[2](hidden + (rounded - hidden).detach()), y)  # <- held detach


def rounded_in_place(net, x, y):
    hidden = net[0](x)
    hidden.data.mul_(4).round_()  # <- held rounded-write
    return mse_loss(net[2](hidden), y)


def actor_critic(net, x, y):
    out = net(x[0])
    policy, value = Categorical(logits=out[:3]), out[3]
    advantage = 2 - value.item()
    return -policy.log_prob(policy.sample()) * advantage + (value - 2) ** 2  # <- held score-weight


def truncated(net, x, y):
    state[0] = net(x) + state[0].detach()  # <- held carried
    return mse_loss(state[0], y)


def sampled(net, x, y):
    return mse_loss(gumbel_softmax(net(x), hard=True), y)  # <- held detach


train(
    detached_and_logged,
    bootstrapped,
    bootstrapped_in_numpy,
    straight_through,
    rounded_in_place,
    actor_critic,
    truncated,
    sampled,
)
