"""What AD, DPT and Prompt-DT share: a causal Transformer that is taught, from logs, to predict an action.

Shapes: N tasks, M tasks of a batch, T steps, F the size of a step, H the Transformer's width, A action size.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Belief, Spec, observe_all, scored_reward
from lit_metarl.core.distributed import weighted_mean
from lit_metarl.core.errors import require_range
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics, Trainable, adamw
from lit_metarl.methods.base import Method
from lit_metarl.nn.embeddings import token_network
from lit_metarl.nn.heads import ActionHead, TanhGaussianHead, build_action_head
from lit_metarl.nn.normalisers import Change, TrialScale
from lit_metarl.nn.observations import ObservationEncoder, build_observation_encoder
from lit_metarl.nn.policies import Policy, within_bounds
from lit_metarl.nn.transformer import Positions, Transformer


class ImitatingMethod(Method):
    """A subclass writes `build`, `action_losses` and the `Agent` interface.

    Args:
        transformer: By default `Transformer()`.
        learning_rate: Adam's.
        warm_up_updates: Over so many updates that rate rises from 0.
        decay_updates: Over so many it falls to a fiftieth.
        weight_decay: AdamW's.
        max_gradient_norm: The gradient is clipped to this norm.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    #: For a Transformer that names none.
    usual_positions: Positions = "none"

    def __init__(
        self,
        *,
        transformer: Transformer | None = None,
        learning_rate: float = 1e-3,
        warm_up_updates: int = 100,
        decay_updates: int | None = None,
        weight_decay: float = 0.0,
        max_gradient_norm: float | None = 1.0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        require_range(0, learning_rate=learning_rate, warm_up_updates=warm_up_updates, weight_decay=weight_decay)
        require_range(0, max_gradient_norm=max_gradient_norm)
        require_range(1, decay_updates=decay_updates)
        self.transformer = self.settings["transformer"] = transformer or Transformer()
        self.transformer.positions = self.transformer.positions or self.usual_positions
        self.learning_rate, self.warm_up_updates, self.decay_updates = learning_rate, warm_up_updates, decay_updates
        self.weight_decay, self.max_gradient_norm = weight_decay, max_gradient_norm

    def build_ends(self, spec: Spec, continuous: ActionHead) -> None:
        """All but the Transformer and its tokens."""
        self.scale, self.observation_encoder = TrialScale(spec), build_observation_encoder(spec)
        self.head, self.choices = build_action_head(spec, continuous), spec.action_choices
        self.output = nn.Linear(self.transformer.hidden_size, self.head.input_size)

    def policy(self, hidden: Tensor) -> Policy:
        return self.head(self.output(hidden))

    @abstractmethod
    def action_losses(self, batch: TensorDict, stream: Stream) -> tuple[Tensor, Tensor]:
        """The loss at each of (M, T) steps, and which of them are real."""

    def trainables(self) -> dict[str, Trainable]:
        rates = self.learning_rate, self.decay_updates, self.max_gradient_norm
        return {"policy": Trainable(self, *rates, adamw(self.weight_decay), warm_up_updates=self.warm_up_updates)}

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        self.descend("policy", loss := weighted_mean(*self.action_losses(batch, stream)))
        return {"loss/action": loss}

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        losses, mask = self.action_losses(batch, stream)
        return {"action": losses[mask].mean()}

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)


class InContextMethod(ImitatingMethod):
    """AD's and DPT's network: a token for each transition of the context, and then one for the state to act in.

    The context is the latest transitions, across episodes. Its belief is the Transformer's cache of those.

    Args:
        context_steps: The length of a training sequence. The query and so many transitions, less one, are in view.
        token_sizes: Layers that mix a transition's parts before the Transformer sees them.
        always_sample: Samples its action also when asked for the greedy one, since that is how it explores.
    """

    def __init__(
        self, *, context_steps: int = 80, token_sizes: Sequence[int] = (), always_sample: bool = True, **settings: Any
    ) -> None:
        super().__init__(**settings)
        require_range(2, context_steps=context_steps)
        require_range(1, token_sizes=min(token_sizes, default=None))
        self.context_steps, self.token_sizes, self.always_sample = context_steps, token_sizes, always_sample

    def build(self, spec: Spec) -> None:
        self.build_ends(spec, TanhGaussianHead(log_std_bounds=(-5, 2)))
        self.change, self._step_size = Change(spec), 2 * self.observation_encoder.size + spec.action_size + 3
        #: How many numbers an exported graph takes to sample with.
        self.noise_size = spec.action_size * self.always_sample
        self.tokens = token_network(self._step_size, self.token_sizes)
        self.transformer.build([self._step_size, *self.token_sizes][-1], self.context_steps)

    def _transitions(self, steps: TensorDict) -> tuple[Tensor, Tensor]:
        """(...) -> the (..., any) encoded observations, and the transitions' tokens."""
        steps = self.scale.as_logged(steps)
        before, after = (
            self.observation_encoder(self.scale(steps[key])) for key in ("observation", "next_observation")
        )
        reward, ended = self.scale.reward(scored_reward(steps)), steps["terminated"] | steps["truncated"]
        numbers = torch.stack([reward, ended.to(reward), torch.ones_like(reward)], dim=-1)
        return before, self.tokens(torch.cat([before, steps["action"], self.change(before, after), numbers], dim=-1))

    def _queries(self, observation: Tensor) -> Tensor:
        """A query is a transition of which only the start is known."""
        return self.tokens(nn.functional.pad(observation, (0, self._step_size - observation.shape[-1])))

    def negative_log_likelihood(self, sequences: TensorDict, actions: Tensor) -> Tensor:
        """(M, T): of the (M, T, A) actions, each at its step's observation and given the transitions before it."""
        observations, tokens = self._transitions(sequences)
        policy = self.policy(self.transformer.answer(tokens, self._queries(observations)))
        return -policy.log_prob(within_bounds(actions, self.choices))

    # Acting

    def prior(self, count: int) -> Belief:
        like = self.output.weight
        belief = {
            "latent": like.new_zeros(count, 0),
            "memory": like.new_zeros(count, *self.transformer.memory_shape),
            "position": like.new_zeros(count, dtype=torch.long),
        }
        return TensorDict(belief, batch_size=[count])

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        mask, position = transition["mask"], belief["position"]
        _, memory = self.transformer.step(self._transitions(transition)[1], belief["memory"], position)
        memory = memory.where(mask[:, None, None, None], belief["memory"])
        return belief.copy().update({"memory": memory, "position": position + mask})

    def in_view(self, belief: Belief) -> Belief:
        """The `memory` and `position` of the context that it acts on."""
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        query, context = self._queries(self.observation_encoder(self.scale(observation))), self.in_view(belief)
        policy = self.policy(self.transformer.answer_one(query, context["memory"], context["position"]))
        action = policy.greedy() if greedy and not self.always_sample else policy.sample(stream)
        return TensorDict({"action": action.clamp(-1, 1)}, batch_size=[len(action)])
