"""What most offline methods share with PEARL: an encoder infers z from a context, and a learner acts on it.

Shapes: M tasks, C context rows, F features per row, Z latent size.
"""

import math
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec, scored_reward
from lit_metarl.core.choices import Choices, one_hot
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.needs import Logs
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner
from lit_metarl.methods.base import Method
from lit_metarl.nn.encoders import ContextEncoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import Change, DatasetScale
from lit_metarl.nn.observations import ObservationEncoder, build_observation_encoder
from lit_metarl.nn.posteriors import Gaussian

#: When z is inferred anew: as each episode begins, or also after every step.
Inference = Literal["episode", "step"]
# An evaluation can hold millions of context rows. Encoding them in pieces bounds its memory.
_ROWS_AT_ONCE = 16_384


def probe(step: Tensor, size: int, choices: Choices = ()) -> Tensor:
    """(M, 1) -> (M, size) actions that push each entry up in turn and then each down, or try each option in turn.

    A policy that knows nothing tends to move along one line, which leaves the task open in every other direction.
    """
    if choices:
        return one_hot(torch.cat([step % options for options in choices], dim=1), choices)
    return (torch.arange(size, device=step.device) == step % size) * (1 - 2 * (step // size % 2))


class ContextMethod(Method):
    """A belief is the context so far, and the posterior and z that were last inferred from it."""

    def __init__(
        self,
        encoder: ContextEncoder,
        learner: Learner,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = False,
        inference: Inference = "episode",
        probing_steps: int = 0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        require_choice("inference", inference, ("episode", "step"))
        require_range(0, probing_steps=probing_steps)
        self.infers_each_step, self.probing_steps = inference == "step", probing_steps
        self.encoder, self.learner = encoder, learner
        # The config names the parts that stand in for a default of None. A subclass need not take both.
        self.settings |= {name: getattr(self, name) for name in ("encoder", "learner") if name in self.settings}
        self._sparse_context, self.next_observation_in_context = sparse_context, next_observation_in_context
        short_contexts_until = math.inf if self.infers_each_step else 0
        self.needs = Logs(extra_batches=learner.extra_batches, short_contexts_until=short_contexts_until)

    # Networks

    def build(self, spec: Spec) -> None:
        self.sparse_context = spec.sparse if self._sparse_context is None else self._sparse_context
        if self.sparse_context and not spec.sparse:
            raise InputError(
                "sparse_context is on, but the data has no sparse reward. "
                "Use a sparse family such as sparse-point-robot, or turn it off."
            )
        self.encoder.observation_encoder = build_observation_encoder(spec)
        size = self.encoder.observation_encoder.size
        #: A row's first features, which are its observation and action.
        self.behaviour_size = size + spec.action_size
        self.feature_size = self.behaviour_size + 1 + size * self.next_observation_in_context
        self.scale, self.change = DatasetScale(spec, self.learner.discount), Change(spec)
        self.choices = spec.action_choices
        self.encoder.build(self.feature_size)
        self.learner.build(spec, self.encoder.latent_size)

    def encode(self, observation: Tensor, encoder: ContextEncoder | None = None) -> Tensor:
        """(..., S) observations, as the context encoder sees them. Here and below, a copy of it may stand in."""
        return (encoder or self.encoder).observation_encoder(self.scale(observation))

    def features(self, transitions: TensorDict, encoder: ContextEncoder | None = None) -> Tensor:
        """(...) transitions -> (..., F): observation, action, reward and perhaps the next observation or its change."""
        reward = scored_reward(transitions) if self.sparse_context else self.scale.reward(transitions["reward"])
        parts = [self.encode(transitions["observation"], encoder), transitions["action"], reward[..., None]]
        if self.next_observation_in_context:
            following = self.encode(self.scale.as_logged(transitions)["next_observation"], encoder)
            parts.append(following if self.change.divisor is None else self.change(parts[0], following))
        return torch.cat(parts, dim=-1)

    def posterior(self, context: TensorDict, encoder: ContextEncoder | None = None) -> Gaussian:
        """(M, C) -> (M, Z). A deterministic encoder's has no variance."""
        return self._posterior(self.features(context, encoder), context["mask"], encoder)

    def _posterior(self, features: Tensor, mask: Tensor, encoder: ContextEncoder | None = None) -> Gaussian:
        output = (encoder or self.encoder)(features, mask)
        return Gaussian(*output.chunk(2, dim=-1) if self.encoder.probabilistic else (output, torch.zeros_like(output)))

    def draw(self, posterior: Gaussian, stream: Stream) -> Tensor:
        return posterior.sample(stream.normal(posterior.mean)) if self.encoder.probabilistic else posterior.mean

    # Acting

    def prior(self, count: int) -> Belief:
        features = torch.zeros(count, 0, self.feature_size, dtype=self.dtype, device=self.device)
        return self._uninferred(features, features.new_zeros(count, 0, dtype=torch.bool))

    def condition(self, context: TensorDict) -> Belief:
        return self._uninferred(self._real_features(context), context["mask"])

    def _real_features(self, transitions: TensorDict) -> Tensor:
        """Steps after an episode's end may hold NaN, which a weight of 0 would not hide."""
        return self.features(transitions).where(transitions["mask"][..., None], 0)

    def _uninferred(self, features: Tensor, mask: Tensor) -> Belief:
        zeros = features.new_zeros(len(features), self.encoder.latent_size)
        belief = {"features": features, "mask": mask, "mean": zeros, "variance": zeros + 1, "latent": zeros}
        return TensorDict(belief, batch_size=[len(features)])

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        posterior = self._infer(belief, mask)
        latent = self.draw(posterior, stream).where(mask[:, None], belief["latent"])
        return belief.copy().update(posterior._asdict() | {"latent": latent})

    def _infer(self, belief: Belief, mask: Tensor) -> Gaussian:
        """Anew where the (M,) `mask` is true. The prior stays while a task's context is empty."""
        features, seen = belief["features"], belief["mask"]
        mean, variance = belief["mean"].clone(), belief["variance"].clone()
        informed = (mask & seen.any(dim=1)).nonzero().squeeze(1)
        if len(informed):
            for tasks in informed.split(max(1, _ROWS_AT_ONCE // seen.shape[1])):
                mean[tasks], variance[tasks] = self._posterior(features[tasks], seen[tasks])
        return Gaussian(mean, variance)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        latent = belief["latent"]
        action = self.learner.act(self.scale(observation), latent, greedy=greedy, stream=stream)
        if self.probing_steps:
            known = belief["mask"].sum(dim=1, keepdim=True)
            action = probe(known, action.shape[1], self.choices).to(action).where(known < self.probing_steps, action)
        return TensorDict({"action": action, "latent": latent}, batch_size=[len(action)])

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        after = belief.copy()
        after["features"] = torch.cat([belief["features"], self._real_features(transition)[:, None]], dim=1)
        after["mask"] = torch.cat([belief["mask"], transition["mask"][:, None]], dim=1)
        if self.infers_each_step:  # Only methods with a deterministic encoder offer this, so z is the mean.
            after["mean"], after["variance"] = self._infer(after, transition["mask"])
            after["latent"] = after["mean"]
        return after
