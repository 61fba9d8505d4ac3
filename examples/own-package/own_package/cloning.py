"""An offline method: it imitates the better steps of a task's logs, given an average of that task's transitions.

Shapes: M tasks, B rows per task, C context rows, Z latent size.
"""

import torch
from tensordict import TensorDict
from torch import nn

from lit_metarl import needs
from lit_metarl.learners import Trainable
from lit_metarl.methods import Method


class WeightedCloning(Method):
    """Learns from logs alone.

    Args:
        width: Z, and the width of the hidden layers.
        greed: How strongly a higher reward counts. With 0, every logged action is imitated alike.
        learning_rate: For both networks.
    """

    needs = needs.Logs()

    def __init__(self, width: int = 32, greed: float = 2.0, learning_rate: float = 1e-2):
        super().__init__()
        self.width, self.greed, self.learning_rate = width, greed, learning_rate

    def build(self, spec):
        width, row_size = self.width, spec.observation_size + spec.action_size + 1
        self.encoder = nn.Sequential(nn.Linear(row_size, width), nn.ReLU(), nn.Linear(width, width))
        hidden = nn.Linear(spec.observation_size + width, width)
        self.policy = nn.Sequential(hidden, nn.ReLU(), nn.Linear(width, spec.action_size), nn.Tanh())

    def trainables(self):
        return {"all": Trainable(nn.ModuleList([self.encoder, self.policy]), self.learning_rate)}

    def held_out_losses(self, batch, stream):
        rows, latent = batch["transitions"], self.condition(batch["context"])["latent"]
        action = self.policy(torch.cat([rows["observation"], latent[:, None].expand(*rows.shape, -1)], dim=-1))
        # (M, B). The spec has the spread of the logged rewards, so that their unit does not matter.
        weight = (self.greed * rows["reward"] / (self.spec.reward_scale or 1)).softmax(dim=1)
        return {"cloning": (weight * (action - rows["action"]).square().sum(dim=-1)).sum(dim=1).mean()}

    def update(self, batch, stream):
        loss = self.held_out_losses(batch, stream)["cloning"]
        self.descend("all", loss)
        return {"loss/cloning": loss}

    # The Agent interface. A belief's `latent` is the (M, Z) mean over the `rows` that it has seen.

    def prior(self, count):
        zeros = self.encoder[0].weight.new_zeros
        return TensorDict({"latent": zeros(count, self.width), "rows": zeros(count, 1)}, batch_size=[count])

    def extended(self, belief, context):
        """The belief after (M, C) further transitions."""
        real = context["mask"][..., None]
        features = torch.cat([context["observation"], context["action"], context["reward"][..., None]], dim=-1)
        total = belief["latent"] * belief["rows"] + self.encoder(features).where(real, 0).sum(dim=1)
        rows = belief["rows"] + real.sum(dim=1)
        return TensorDict({"latent": total / rows.clamp(min=1), "rows": rows}, batch_size=[len(rows)])

    def condition(self, context):
        return self.extended(self.prior(len(context)), context)

    def begin_episode(self, belief, mask, stream):
        return belief

    def act(self, belief, observation, *, greedy, stream):
        action = self.policy(torch.cat([observation, belief["latent"]], dim=-1))
        return TensorDict({"action": action, "latent": belief["latent"]}, batch_size=[len(action)])

    def observe(self, belief, transition):
        return self.extended(belief, transition.unsqueeze(1))
