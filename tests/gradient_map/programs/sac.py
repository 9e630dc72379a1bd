import copy

import torch
import torch.nn.functional as F
from torch import nn


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(4, 8), nn.ReLU())
        self.mean, self.log_std = nn.Linear(8, 2), nn.Linear(8, 2)

    def forward(self, state):
        hidden = self.trunk(state)
        normal = torch.distributions.Normal(self.mean(hidden), self.log_std(hidden).exp())
        action = normal.rsample()
        return action.tanh(), normal.log_prob(action).sum(-1, keepdim=True)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.q1, self.q2 = nn.Linear(6, 1), nn.Linear(6, 1)

    def forward(self, state, action):
        both = torch.cat([state, action], -1)
        return self.q1(both), self.q2(both)


class Agent:
    def __init__(self):
        self.actor, self.critic = Actor(), Critic()
        self.target = copy.deepcopy(self.critic)
        self.log_alpha = torch.zeros(1, requires_grad=True)
        self.actor_opt = torch.optim.Adam(self.actor.parameters())
        self.critic_opt = torch.optim.Adam(self.critic.parameters())
        self.alpha_opt = torch.optim.Adam([self.log_alpha])

    def descend(self, loss, optimizer):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def update(self, state, action, reward, following):
        alpha = self.log_alpha.exp().item()
        with torch.no_grad():
            next_action, log_prob = self.actor(following)
            goal = reward + 0.99 * (torch.min(*self.target(following, next_action)) - alpha * log_prob)
        q1, q2 = self.critic(state, action)
        q1_loss, q2_loss = F.mse_loss(q1, goal), F.mse_loss(q2, goal)
        self.descend(q1_loss + q2_loss, self.critic_opt)

        action, log_prob = self.actor(state)
        actor_loss = (alpha * log_prob - torch.min(*self.critic(state, action))).mean()
        self.descend(actor_loss, self.actor_opt)

        alpha_loss = -(self.log_alpha * (log_prob - 2).detach()).mean()
        self.descend(alpha_loss, self.alpha_opt)
        for mine, theirs in zip(self.target.parameters(), self.critic.parameters(), strict=True):
            mine.data.copy_(0.995 * mine.data + 0.005 * theirs.data)


agent = Agent()
for _ in range(3):
    agent.update(torch.randn(8, 4), torch.randn(8, 2), torch.randn(8, 1), torch.randn(8, 4))
