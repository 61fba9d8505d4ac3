"""The policy and value networks of on-policy methods. Shapes: S observation size, L latent size, A action size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.embeddings import Embeddings
from lit_metarl.nn.heads import GaussianHead, build_action_head
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.normalisers import ObservationMoments, RunningMoments
from lit_metarl.nn.observations import build_observation_encoder

Squash = Literal["none", "mean", "sample"]
_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def _linear(inputs: int, outputs: int, initialisation: str, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.bias.zero_()
        if initialisation == "orthogonal":
            nn.init.orthogonal_(layer.weight, gain)
        else:
            layer.weight.normal_().mul_(gain / layer.weight.norm(dim=1, keepdim=True))
    return layer


class ActorCritic(Configurable, nn.Module):
    """Two networks on shared embeddings of the observation and the latent.

    The policy is categorical, or Gaussian with a learned spread that is the same in every state. Its
    methods take steps with `observation` and `latent`, and for the critic `step` and `episode`.

    Args:
        hidden_sizes: Widths of each network.
        observation_embedding: Width of a layer for the observation. 0 drops the input, and None passes it on as it is.
        latent_embedding: That width for the latent, or 0 or None.
        standardise: Which inputs are standardised by their running moments.
        clip: Bound on a standardised input.
        activation: Follows every hidden layer and embedding. On a CPU, a tanh costs more than its layer.
        initialisation: Of hidden layers: Gaussian rows of equal norm (`normc`), or `orthogonal`.
        squash: Where a Gaussian policy gets a tanh. An action that has none is clipped to [-1, 1].
        initial_std: A Gaussian policy's spread at first.
        clock: Tell the critic how far the episode and the trial have come. Where a time limit is terminal,
            a critic without it takes places that are reached late for places with little future.
    """

    def __init__(
        self,
        *,
        hidden_sizes: Sequence[int] = (128, 128),
        observation_embedding: int | None = 64,
        latent_embedding: int | None = 64,
        standardise: Sequence[Literal["observation", "latent"]] = ("observation", "latent"),
        clip: float | None = None,
        activation: Literal["tanh", "relu"] = "tanh",
        initialisation: Literal["normc", "orthogonal"] = "normc",
        squash: Squash = "none",
        initial_std: float = 1.0,
        clock: bool = False,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(0, observation_embedding=observation_embedding, latent_embedding=latent_embedding)
        require_range(1e-6, clip=clip, initial_std=initial_std)
        for name in standardise:
            require_choice("standardise", name, ("observation", "latent"))
        require_choice("activation", activation, _ACTIVATIONS)
        require_choice("initialisation", initialisation, ("normc", "orthogonal"))
        require_choice("squash", squash, ("none", "mean", "sample"))
        self.hidden_sizes, self.activation, self.initialisation = hidden_sizes, activation, initialisation
        self.observation_embedding, self.latent_embedding = observation_embedding, latent_embedding
        self.standardise, self.clip, self.clock = standardise, clip, clock
        self.squash, self.initial_std = squash, initial_std

    def build(self, spec: Spec, latent_size: int) -> None:
        self.spec, self.observation_encoder = spec, build_observation_encoder(spec)
        self.embeddings = Embeddings(
            _ACTIVATIONS[self.activation](),
            observation=(self.observation_encoder.size, self.observation_embedding),
            latent=(latent_size, self.latent_embedding),
        )
        if not self.embeddings.size:
            raise InputError("The policy's embeddings are 0, so it would see nothing. Keep one.")
        moments = {"observation": ObservationMoments(spec, self.clip), "latent": RunningMoments(latent_size, self.clip)}
        self.moments = nn.ModuleDict(
            {name: moments[name] for name in self.embeddings.names if name in self.standardise}
        )
        size, last = self.embeddings.size, self.hidden_sizes[-1]
        self.actor = self._network(size)
        self.critic = self._network(size + 2 * self.clock).append(nn.Linear(last, 1))
        self.head = build_action_head(spec, GaussianHead(self.initial_std, squash_mean=self.squash == "mean"))
        self.output = _linear(last, self.head.input_size, *(("orthogonal", 0.01) if spec.discrete else ("normc", 1)))

    def _network(self, inputs: int) -> nn.Sequential:
        gain, activation = nn.init.calculate_gain(self.activation), _ACTIVATIONS[self.activation]
        layers = [_linear(*sizes, self.initialisation, gain) for sizes in pairwise([inputs, *self.hidden_sizes])]
        return nn.Sequential(*(part for layer in layers for part in (layer, activation())))

    def update_moments(self, steps: TensorDict) -> None:
        for name, moments in self.moments.items():
            assert isinstance(moments, RunningMoments)
            moments.update(steps[name])

    def features(self, observation: Tensor, latent: Tensor) -> Tensor:
        """(..., S) and (..., L) -> what the methods below take."""
        inputs = {"observation": observation, "latent": latent}
        for name, moments in self.moments.items():
            inputs[name] = moments(inputs[name])
        return self.embeddings(observation=self.observation_encoder(inputs["observation"]), latent=inputs["latent"])

    def act(self, features: Tensor, *, greedy: bool, stream: Stream) -> tuple[Tensor, Tensor]:
        """The (N, A) action for the environment, and the `choice` that it was made from."""
        policy = self.head(self.output(self.actor(features)))
        choice = policy.greedy() if greedy else policy.sample(stream)
        if self.head.discrete:
            return choice, choice
        return choice.tanh() if self.squash == "sample" else choice.clamp(-1, 1), choice

    def log_prob_and_entropy(self, features: Tensor, choice: Tensor) -> tuple[Tensor, Tensor]:
        """The (...) log probability of each (..., A) choice, and the entropy where it was made.

        Both are those of the draw before it was clipped or squashed. A squash's Jacobian has no parameter in it.
        """
        policy = self.head(self.output(self.actor(features)))
        entropy = policy.entropy()
        return policy.log_prob(choice), entropy

    def value(self, features: Tensor, steps: TensorDict) -> Tensor:
        """(...): the value at each of the steps, whose `step` and `episode` are the clock."""
        if self.clock:
            clock = [steps["step"].to(features) / self.spec.horizon, steps["episode"].to(features) / self.spec.episodes]
            features = torch.cat([features, 4 * torch.stack(clock, dim=-1) - 2], dim=-1)
        return self.critic(features).squeeze(-1)
