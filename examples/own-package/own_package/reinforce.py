"""An on-policy method: REINFORCE with a learned baseline, for a policy whose GRU remembers the whole trial.

Shapes: N environments, R steps of a rollout, H the size of the memory.
"""

import torch
from tensordict import TensorDict
from torch import nn

from lit_metarl import needs
from lit_metarl.learners import Trainable
from lit_metarl.methods import Method


class RecurrentReinforce(Method):
    """Learns from fresh rollouts.

    Args:
        width: H.
        noise: The standard deviation of a sampled action, before it is squashed into [-1, 1].
        learning_rate: For all networks.
    """

    needs = needs.Rollouts()

    def __init__(self, width: int = 32, noise: float = 0.7, learning_rate: float = 1e-2):
        super().__init__()
        self.width, self.noise, self.learning_rate = width, noise, learning_rate

    def build(self, spec):
        self.memory = nn.GRUCell(spec.action_size + 1 + spec.observation_size, self.width)
        # The mean action, and the baseline as the last entry.
        self.head = nn.Linear(self.width + spec.observation_size, spec.action_size + 1)

    def trainables(self):
        return {"policy": Trainable(nn.ModuleList([self.memory, self.head]), self.learning_rate)}

    def mean_and_baseline(self, memory, observation):
        output = self.head(torch.cat([memory, observation], dim=-1))
        return output[..., :-1], output[..., -1]

    def update(self, batch, stream):
        rollout = batch.rollout
        # The memories are made again, so that the gradient reaches back through the trial.
        belief, memories = rollout[:, 0].select("latent"), []
        for step in rollout.unbind(1):
            memories.append(belief["latent"])
            belief = self.prior(len(step)).where(step["trial_over"], self.observe(belief, step))
        later, returns = 0, []
        for step in reversed(rollout.unbind(1)):
            returns.insert(0, later := step["reward"] + later * ~step["trial_over"])
        mean, baseline = self.mean_and_baseline(torch.stack(memories, dim=1), rollout["observation"])
        advantage = torch.stack(returns, dim=1) - baseline  # (N, R)
        log_prob = -0.5 * ((rollout["choice"] - mean) / self.noise).square().sum(dim=-1)
        losses = {"loss/policy": -(log_prob * advantage.detach()).mean(), "loss/baseline": advantage.square().mean()}
        self.descend("policy", losses["loss/policy"] + 0.1 * losses["loss/baseline"])
        return losses

    # The Agent interface. A belief's `latent` is the (N, H) memory.

    def prior(self, count):
        return TensorDict({"latent": self.head.weight.new_zeros(count, self.width)}, batch_size=[count])

    def condition(self, context):
        belief = self.prior(len(context))
        for step in context.unbind(1):
            belief = self.observe(belief, step)
        return belief

    def begin_episode(self, belief, mask, stream):
        return belief

    def act(self, belief, observation, *, greedy, stream):
        mean, _ = self.mean_and_baseline(belief["latent"], observation)
        choice = mean if greedy else mean + self.noise * stream.normal(mean)
        # Whatever is returned beside the action comes back in the rollout.
        return TensorDict({"action": choice.tanh(), "choice": choice, "latent": belief["latent"]}, [len(choice)])

    def observe(self, belief, transition):
        seen = torch.cat([transition["action"], transition["reward"][:, None], transition["next_observation"]], dim=-1)
        memory = self.memory(seen, belief["latent"]).where(transition["mask"][:, None], belief["latent"])
        return TensorDict({"latent": memory}, batch_size=[len(memory)])
