"""From a trial so far to a latent. Shapes: N trials, T steps, Z latent size."""

from collections.abc import Sequence

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Belief, Spec, scored_reward
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.embeddings import Embeddings, token_network
from lit_metarl.nn.normalisers import Change
from lit_metarl.nn.observations import build_observation_encoder
from lit_metarl.nn.sequences import GRU, SequenceEncoder, step_by_turns

#: Bounds the memory that embedding a long context takes.
_ROWS_AT_ONCE = 32


class TrialEncoder(Configurable, nn.Module):
    """Embeds each step's action, next observation and reward, and reads two heads off a sequence encoder.

    The observation gets one more entry, which is 1 at an episode's end. A VAE takes the heads for a
    Gaussian's mean and log variance. Before the first step they see 0, so the prior is learned.

    Args:
        sequence: Remembers. By default `GRU()`.
        latent_size: Z, the width of each head.
        action_embedding: Width of a ReLU layer for the action. 0 drops that input, and None passes it on as it is.
        observation_embedding: That width for the observation, or 0 or None.
        reward_embedding: That width for the reward, or 0 or None.
        change_embedding: That width for how the step has changed the observation, or 0 or None. It shows the
            dynamics, and an episode's first observation.
        token_sizes: Layers that mix those embeddings before the sequence encoder sees them, as in AMAGO.
    """

    def __init__(
        self,
        *,
        sequence: SequenceEncoder | None = None,
        latent_size: int = 5,
        action_embedding: int | None = 16,
        observation_embedding: int | None = 32,
        reward_embedding: int | None = 16,
        change_embedding: int | None = 0,
        token_sizes: Sequence[int] = (),
    ) -> None:
        super().__init__()
        require_range(1, latent_size=latent_size, token_sizes=min(token_sizes, default=None))
        require_range(0, action_embedding=action_embedding, observation_embedding=observation_embedding)
        require_range(0, reward_embedding=reward_embedding, change_embedding=change_embedding)
        if action_embedding == observation_embedding == reward_embedding == change_embedding == 0:
            raise InputError("All embeddings of the encoder are 0, so it would see nothing. Keep one.")
        self.sequence = self.settings["sequence"] = sequence or GRU()
        self.latent_size, self.token_sizes = latent_size, token_sizes
        self._widths = action_embedding, observation_embedding, reward_embedding, change_embedding

    def build(self, spec: Spec, window: int | None = None) -> None:
        """It will learn from whole trials, or from pieces of `window` steps. It then acts on no more than that."""
        self.observation_encoder = build_observation_encoder(spec)
        sizes = spec.action_size, self.observation_encoder.size + 1, 1, self.observation_encoder.size
        action, observation, reward, change = zip(sizes, self._widths, strict=True)
        self.embeddings = Embeddings(torch.relu, action=action, observation=observation, reward=reward, change=change)
        self.change = Change(spec) if "change" in self.embeddings.names else None
        self.tokens = token_network(self.embeddings.size, self.token_sizes)
        steps = spec.episodes * spec.horizon
        self._turn = (window - 1) // 2 if window and window < steps else None
        self.sequence.build([self.embeddings.size, *self.token_sizes][-1], min(window or steps, steps))
        self.heads = nn.Linear(self.sequence.hidden_size, 2 * self.latent_size)

    def _embed(self, steps: TensorDict) -> Tensor:
        ended, after = steps["terminated"] | steps["truncated"], self.observation_encoder(steps["next_observation"])
        inputs = {
            "observation": torch.cat([after, ended[..., None]], dim=-1),
            "reward": scored_reward(steps)[..., None],
        }
        if self.change is not None:
            inputs["change"] = self.change(self.observation_encoder(steps["observation"]), after)
        return self.tokens(self.embeddings(action=steps["action"], **inputs))

    def forward(self, trials: TensorDict) -> Tensor:
        """(..., T) trials, padded at the end -> (..., T + 1, 2Z): before each step, and after the last."""
        hidden = self.sequence(self._embed(trials).flatten(end_dim=-3))
        return self.heads(nn.functional.pad(hidden, (0, 0, 1, 0))).unflatten(0, trials.shape[:-1])

    # One step at a time

    def prior(self, count: int) -> Belief:
        latent = self.heads.bias.detach().expand(count, -1)
        memory = latent.new_zeros(count, *([2] if self._turn else []), *self.sequence.memory_shape)
        position = latent.new_zeros(count, dtype=torch.long)
        return TensorDict({"latent": latent, "memory": memory, "position": position}, batch_size=[count])

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        mask = transition["mask"]
        hidden, memory, position = self._remember(self._embed(transition), mask, belief["memory"], belief["position"])
        latent = self.heads(hidden).where(mask[:, None], belief["latent"])
        return TensorDict({"latent": latent, "memory": memory, "position": position}, batch_size=[len(mask)])

    def condition(self, context: TensorDict) -> Belief:
        """As `observe` would give it row by row. Only the sequence encoder has to run that way."""
        belief = self.prior(len(context))
        memory, position = belief["memory"], belief["position"]
        latest = memory.new_zeros(len(context), self.sequence.hidden_size)
        for first in range(0, context.shape[1], _ROWS_AT_ONCE):
            rows = context[:, first : first + _ROWS_AT_ONCE]
            for inputs, mask in zip(self._embed(rows).unbind(1), rows["mask"].unbind(1), strict=True):
                hidden, memory, position = self._remember(inputs, mask, memory, position)
                latest = hidden.where(mask[:, None], latest)
        return belief.update({"latent": self.heads(latest), "memory": memory, "position": position})

    def _remember(self, inputs: Tensor, mask: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, ...]:
        """The (N, H) output after (N, F) inputs, and the memory and position, which move only where `mask` is true."""
        if self._turn:
            hidden, after = step_by_turns(self.sequence, inputs, memory, position, self._turn)
        else:
            hidden, after = self.sequence.step(inputs, memory, position)
        return hidden, after.where(mask.view(-1, *[1] * (memory.ndim - 1)), memory), position + mask
