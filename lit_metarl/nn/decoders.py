"""What a VAE predicts from its latent m.

Shapes: B trials, T steps, K prefixes, J decoded steps per prefix, Z latent size, C cells.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from lit_metarl.core.agent import Spec, scored_reward
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.embeddings import Embeddings
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.normalisers import Change
from lit_metarl.nn.observations import build_observation_encoder, refuse_images

# Adam moves a lone number slowly.
_PEAK_PACE = 4


def _network(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def _at(values: Tensor, steps: Tensor | None) -> Tensor:
    """(B, T, ...) at the (B, K, J) steps -> (B, K, J, ...). For all steps, (B, 1, T, ...)."""
    if steps is None:
        return values[:, None]
    rows = steps + values.shape[1] * torch.arange(len(steps), device=steps.device)[:, None, None]
    return values.flatten(end_dim=1).index_select(0, rows.flatten()).unflatten(0, steps.shape)


class Decoder(Configurable, nn.Module, ABC):
    def __init__(self, hidden_sizes: Sequence[int], weight: float) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(0, weight=weight)
        self.hidden_sizes, self.weight = hidden_sizes, weight

    @abstractmethod
    def build(self, spec: Spec, latent_size: int) -> None: ...


class StepDecoder(Decoder):
    """Predicts something about each step of a trial."""

    @abstractmethod
    def errors(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        """(B, K, J): the loss of each (B, K, Z) latent on its chosen steps of the (B, T) trials, or on all.

        Without a stream there is no dropout.
        """

    def goal_map(self, latents: Tensor, cells: Tensor) -> Tensor | None:
        """(..., Z) and the cells' (C, S) observations -> (..., C): the chance of a reward in each, if known."""
        return None


class _StepNetwork(nn.Module):
    """A ReLU network of m and a step. The first layer is split, so that neither is repeated for the other."""

    def __init__(self, latent_size: int, step_size: int, hidden_sizes: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.first = nn.Linear(latent_size + step_size, hidden_sizes[0])
        self.rest = _network(*hidden_sizes, output_size)

    def forward(self, latents: Tensor, features: Tensor, steps: Tensor | None) -> Tensor:
        """(B, K, Z) and (B, T, any) -> (B, K, J, output_size)."""
        for_latent, for_step = self.first.weight.tensor_split([latents.shape[-1]], dim=1)
        hidden = (latents @ for_latent.T + self.first.bias)[:, :, None] + _at(features @ for_step.T, steps)
        return self.rest(hidden.relu_().flatten(end_dim=2)).unflatten(0, hidden.shape[:3])


class RewardDecoder(StepDecoder):
    """Predicts the reward from m and the next observation, by squared error.

    Where there are only two rewards, it predicts the chance of the higher, by cross-entropy.

    Args:
        hidden_sizes: Widths of its ReLU layers.
        observation_embedding: Width of a ReLU layer for observations. None passes them on as they are.
        action_embedding: Width of a ReLU layer for the action. None passes it on, and 0 leaves it out.
        previous_observation: Also give it the observation before the step.
        dropout: Share of the embeddings that is dropped. m is never dropped.
        shared_masks: Drop the same entries of a step for all prefixes. That is cheaper, and its gradient noisier.
        weight: Multiplies its loss.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (64, 32),
        observation_embedding: int | None = 32,
        action_embedding: int | None = 16,
        previous_observation: bool = True,
        dropout: float = 0.0,
        shared_masks: bool = False,
        weight: float = 1.0,
    ) -> None:
        super().__init__(hidden_sizes, weight)
        require_range(1, observation_embedding=observation_embedding)
        require_range(0, action_embedding=action_embedding)
        require_range(0, 0.99, dropout=dropout)
        self.observation_embedding, self.action_embedding = observation_embedding, action_embedding
        self.previous_observation, self.dropout, self.shared_masks = previous_observation, dropout, shared_masks

    def build(self, spec: Spec, latent_size: int) -> None:
        self.levels, self._action_size = spec.reward_levels, spec.action_size
        self.observation_encoder = encoder = build_observation_encoder(spec)
        self.observations = Embeddings(torch.relu, observation=(encoder.size, self.observation_embedding))
        self.actions = Embeddings(torch.relu, action=(spec.action_size, self.action_embedding))
        size = (1 + self.previous_observation) * self.observations.size + self.actions.size
        self.network = _StepNetwork(latent_size, size, self.hidden_sizes, 1)

    def _output(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        keys = ["next_observation", "observation"] if self.previous_observation else ["next_observation"]
        parts = [self.observations(observation=self.observation_encoder(trials[key])) for key in keys]
        features = torch.cat([*parts, self.actions(action=trials["action"])] if self.actions.size else parts, dim=-1)
        if not self.dropout or stream is None:
            return self.network(latents, features, steps).squeeze(-1)

        def dropped(values: Tensor) -> Tensor:
            return values * (stream.uniform(values) >= self.dropout) / (1 - self.dropout)

        if self.shared_masks:
            return self.network(latents, dropped(features), steps).squeeze(-1)
        # Each prefix becomes a trial of its own, which has only the steps that it decodes.
        own = dropped(_at(features, steps).expand(-1, latents.shape[1], -1, -1)).flatten(end_dim=1)
        return self.network(latents.flatten(end_dim=1)[:, None], own, None).view(*latents.shape[:2], -1)

    def errors(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        output = self._output(latents, trials, steps, stream)
        reward = _at(scored_reward(trials), steps).expand_as(output)
        if self.levels is None:
            return (output - reward).square()
        return binary_cross_entropy_with_logits(output, (reward > sum(self.levels) / 2).to(output), reduction="none")

    def predict(self, latent: Tensor, transition: TensorDict, stream: Stream) -> Tensor:
        """(B, Z) and (B,) transitions -> (B,) expected rewards, with dropout on."""
        output = self._output(latent[:, None], transition.unsqueeze(1), None, stream).flatten()
        return output if self.levels is None else self.levels[0] + (self.levels[1] - self.levels[0]) * output.sigmoid()

    def goal_map(self, latents: Tensor, cells: Tensor) -> Tensor:
        # As if the agent stood still in each cell, which is action 0.
        action = cells.new_zeros(len(cells), self._action_size).index_fill(1, cells.new_zeros(1, dtype=torch.long), 1)
        standing = TensorDict({"observation": cells, "action": action, "next_observation": cells}, [len(cells)])
        output = self._output(latents.reshape(1, -1, latents.shape[-1]), standing.unsqueeze(0), None, None)
        return output.sigmoid().reshape(*latents.shape[:-1], len(cells))


class GoalDecoder(RewardDecoder):
    """Reads a goal off m, linearly, and predicts a reward or logit that falls linearly with the distance to it.

    It cannot learn which observations paid in training, and a mixture of latents is a mixture of goals.
    It assumes much: that the observation is a position, and that the task is to be near some point.

    Args:
        weight: Multiplies its loss.
    """

    def __init__(self, *, weight: float = 1.0) -> None:
        super().__init__(weight=weight)

    def build(self, spec: Spec, latent_size: int) -> None:
        refuse_images(spec, "A GoalDecoder", "Use a RewardDecoder")
        self.levels, self._action_size = spec.reward_levels, spec.action_size
        self.goal, self.doubt = nn.Linear(latent_size, spec.observation_size), nn.Linear(latent_size, 1)
        self.log_slope, self.peak = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(()))

    def _output(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        gaps = _at(trials["next_observation"], steps) - self.goal(latents)[:, :, None]
        # A latent that has seen no reward yet can lower the whole cone, and so need not claim a goal.
        peak = _PEAK_PACE * self.peak - self.doubt(latents).relu()
        return peak - self.log_slope.exp() * (gaps.square().sum(dim=-1) + 1e-4).sqrt()


class CellDecoder(StepDecoder):
    """For grids: predicts from m alone the chance of a reward in every cell, by cross-entropy in the one entered.

    Args:
        hidden_sizes: Widths of its ReLU layers.
        weight: Multiplies its loss.
    """

    def __init__(self, *, hidden_sizes: Sequence[int] = (32, 32), weight: float = 1.0) -> None:
        super().__init__(hidden_sizes, weight)

    def build(self, spec: Spec, latent_size: int) -> None:
        if spec.goal_prior is None:
            raise InputError("A CellDecoder has one output per cell, and this family is no grid. Use a RewardDecoder.")
        self.network = _network(latent_size, *self.hidden_sizes, len(spec.goal_prior))

    def errors(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        # A step is one of 2C cases, a cell with or without a reward. Each case's loss is computed once.
        logits = self.network(latents)
        cases = _at(trials["cell"] + logits.shape[-1] * (trials["reward"] > 0), steps)
        return softplus(torch.cat([logits, -logits], dim=-1)).gather(2, cases.expand(-1, logits.shape[1], -1))

    def goal_map(self, latents: Tensor, cells: Tensor) -> Tensor:
        return self.network(latents).sigmoid()


class StateDecoder(StepDecoder):
    """Predicts the next observation from m, the observation and the action, by mean squared error.

    Args:
        hidden_sizes: Widths of its ReLU layers.
        observation_embedding: Width of a ReLU layer for the observation. None passes it on as it is.
        action_embedding: Width of a ReLU layer for the action. None passes it on as it is.
        difference: Predict the change of the observation, which is easier when that is small.
        weight: Multiplies its loss.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (64, 32),
        observation_embedding: int | None = 32,
        action_embedding: int | None = 16,
        difference: bool = False,
        weight: float = 1.0,
    ) -> None:
        super().__init__(hidden_sizes, weight)
        require_range(1, observation_embedding=observation_embedding, action_embedding=action_embedding)
        self.observation_embedding, self.action_embedding = observation_embedding, action_embedding
        self.difference = difference

    def build(self, spec: Spec, latent_size: int) -> None:
        refuse_images(spec, "A StateDecoder", "Set the VAE's state_decoder to null")
        self.observation_encoder = build_observation_encoder(spec)
        self.embeddings = Embeddings(
            torch.relu,
            observation=(self.observation_encoder.size, self.observation_embedding),
            action=(spec.action_size, self.action_embedding),
        )
        self.network = _StepNetwork(latent_size, self.embeddings.size, self.hidden_sizes, spec.observation_size)
        self.change = Change(spec) if self.difference else None

    def errors(self, latents: Tensor, trials: TensorDict, steps: Tensor | None, stream: Stream | None) -> Tensor:
        features = self.embeddings(observation=self.observation_encoder(trials["observation"]), action=trials["action"])
        after = trials["next_observation"]
        target = after if self.change is None else self.change(trials["observation"], after)
        return (self.network(latents, features, steps) - _at(target, steps)).square().mean(dim=-1)


class TaskDecoder(Decoder):
    """Predicts the true task from m. That is privileged: a method with this decoder trains as an oracle.

    Args:
        hidden_sizes: Widths of its ReLU layers.
        target: The task's `parameters`, by mean squared error, or its `index`, by cross-entropy.
        weight: Multiplies its loss.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (64, 32),
        target: Literal["parameters", "index"] = "parameters",
        weight: float = 1.0,
    ) -> None:
        super().__init__(hidden_sizes, weight)
        require_choice("target", target, ("parameters", "index"))
        self.target = target

    def build(self, spec: Spec, latent_size: int) -> None:
        size = spec.task_size if self.target == "parameters" else spec.task_count
        self.network = _network(latent_size, *self.hidden_sizes, size)

    def errors(self, latents: Tensor, trials: TensorDict) -> Tensor:
        """(B, K, Z) and (B, T) -> (B, K)."""
        output = self.network(latents)
        if self.target == "parameters":
            return (output - trials["task_parameters"][:, :1]).square().mean(dim=-1)
        return -output.log_softmax(dim=-1).take_along_dim(trials["task"][:, :1, None], dim=-1).squeeze(-1)
