import lightning
import torch
import torch.nn.functional as F
from torch import nn


class Vae(lightning.LightningModule):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta
        self.mean, self.log_variance, self.decoder = nn.Linear(4, 2), nn.Linear(4, 2), nn.Linear(2, 4)

    def training_step(self, x, index):
        mean, log_variance = self.mean(x), self.log_variance(x)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        error = F.mse_loss(self.decoder(z), x, reduction="none").sum(1)
        divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp(), 1)
        return {"loss": (error + self.beta * divergence).mean()}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


vae = Vae(beta=4.0)
trainer = lightning.Trainer(max_steps=2, accelerator="cpu", barebones=True)
trainer.fit(vae, torch.utils.data.DataLoader(torch.randn(16, 4), 8))
