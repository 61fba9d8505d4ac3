"""VariBAD's variational autoencoder over trials (Zintgraf et al., ICLR 2020), which LDM and BOReL share.

After each prefix of t steps the encoder gives a posterior q_t over the latent m. One sample of it must
explain the whole trial, future included, and q_t must stay near the posterior before it:

    loss = Σ_t [ Σ_j error(m_t; step j) + kl_weight × KL(q_t ‖ q_t-1) ],  with q_-1 = N(0, I).

Shapes: B trials, T steps, K prefixes, J decoded steps per prefix, Z latent size.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import world_size
from lit_metarl.core.errors import require_choice, require_range
from lit_metarl.core.needs import FinishedTrials
from lit_metarl.core.random import Stream
from lit_metarl.core.settings import Configurable
from lit_metarl.learners.base import Descend, Metrics, Trainable
from lit_metarl.nn.decoders import CellDecoder, Decoder, RewardDecoder, StateDecoder, StepDecoder, TaskDecoder
from lit_metarl.nn.trial_encoder import TrialEncoder

_SAMPLES_DRAWN = 32


def sample(posterior: Tensor, noise: Tensor) -> Tensor:
    """(..., 2Z) means and log variances, and (..., Z) standard normal noise -> (..., Z)."""
    mean, log_variance = posterior.chunk(2, dim=-1)
    return mean + (log_variance / 2).exp() * noise


def divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    """(..., 2Z) each -> (...): KL(posterior ‖ prior)."""
    (mean, log_variance), (prior_mean, prior_log_variance) = posterior.chunk(2, dim=-1), prior.chunk(2, dim=-1)
    log_ratio = log_variance - prior_log_variance
    return (log_ratio.exp() - log_ratio - 1 + (mean - prior_mean).square() / prior_log_variance.exp()).sum(dim=-1) / 2


class VAE(Configurable, nn.Module):
    """An encoder and its decoders, trained on finished trials. The loss is a mean over trials.

    Args:
        encoder: Gives the posteriors. By default `TrialEncoder()`.
        reward_decoder: A `RewardDecoder` or `CellDecoder`. If no decoder is given, `RewardDecoder()`.
        state_decoder: A `StateDecoder`, for tasks that differ in their dynamics.
        task_decoder: A `TaskDecoder`, which is privileged.
        kl_weight: Multiplies the KL. The authors sum theirs over the batch, so this is their weight × B.
        kl_to: The `previous` posterior, or the `standard` normal.
        prefixes: K: use only so many prefixes of each trial, drawn with replacement. Sums are not rescaled.
        decoded_steps: J: let each prefix decode only so many steps, drawn with replacement.
        decode: The `whole` trial, or only a prefix's own `past`.
        average_over: Where a mean replaces the sum: over `prefixes`, `steps`, or both.
        decoder_input: A `sample` of m, or the `posterior`'s mean and log variance.
        trials_per_batch: B, over all devices together.
        batches: Gradient steps per update.
        learning_rate: For Adam.
        decay_updates: Let it fall linearly over this many updates, to 2%.
        max_gradient_norm: Bound on the gradient of the encoder, and of each decoder.
    """

    def __init__(
        self,
        *,
        encoder: TrialEncoder | None = None,
        reward_decoder: RewardDecoder | CellDecoder | None = None,
        state_decoder: StateDecoder | None = None,
        task_decoder: TaskDecoder | None = None,
        kl_weight: float = 1.0,
        kl_to: Literal["previous", "standard"] = "previous",
        prefixes: int | None = None,
        decoded_steps: int | None = None,
        decode: Literal["whole", "past"] = "whole",
        average_over: Sequence[Literal["prefixes", "steps"]] = (),
        decoder_input: Literal["sample", "posterior"] = "sample",
        trials_per_batch: int = 10,
        batches: int = 1,
        learning_rate: float = 1e-3,
        decay_updates: int | None = None,
        max_gradient_norm: float | None = None,
    ) -> None:
        super().__init__()
        require_range(0, kl_weight=kl_weight, learning_rate=learning_rate)
        require_range(1, prefixes=prefixes, decoded_steps=decoded_steps, decay_updates=decay_updates)
        require_range(1, trials_per_batch=trials_per_batch, batches=batches)
        require_range(1e-9, max_gradient_norm=max_gradient_norm)
        require_choice("kl_to", kl_to, ("previous", "standard"))
        require_choice("decode", decode, ("whole", "past"))
        require_choice("decoder_input", decoder_input, ("sample", "posterior"))
        for axis in average_over:
            require_choice("average_over", axis, ("prefixes", "steps"))
        if not (reward_decoder or state_decoder or task_decoder):
            reward_decoder = self.settings["reward_decoder"] = RewardDecoder()
        self.encoder = self.settings["encoder"] = encoder or TrialEncoder()
        self.reward_decoder, self.state_decoder, self.task_decoder = reward_decoder, state_decoder, task_decoder
        self.kl_weight, self.kl_to, self.decode, self.decoder_input = kl_weight, kl_to, decode, decoder_input
        self.prefixes, self.decoded_steps, self.average_over = prefixes, decoded_steps, average_over
        self.learning_rate, self.decay_updates, self.max_gradient_norm = learning_rate, decay_updates, max_gradient_norm
        self.decoded_size = self.encoder.latent_size * (1 if decoder_input == "sample" else 2)
        self.replay = FinishedTrials(batches, trials_per_batch, with_tasks=task_decoder is not None)

    # Networks

    @property
    def decoders(self) -> dict[str, Decoder]:
        named = {"reward": self.reward_decoder, "state": self.state_decoder, "task": self.task_decoder}
        return {name: decoder for name, decoder in named.items() if decoder is not None}

    def build(self, spec: Spec) -> None:
        self.encoder.build(spec)
        for decoder in self.decoders.values():
            decoder.build(spec, self.decoded_size)

    def trainables(self) -> dict[str, Trainable]:
        networks = {"vae_encoder": self.encoder} | {f"{name}_decoder": part for name, part in self.decoders.items()}
        return {
            name: Trainable(network, self.learning_rate, self.decay_updates, self.max_gradient_norm)
            for name, network in networks.items()
        }

    def latents(self, posteriors: Tensor, stream: Stream) -> Tensor:
        """What the decoders are given for (..., 2Z) posteriors."""
        if self.decoder_input == "posterior":
            return posteriors
        return sample(posteriors, stream.normal(posteriors[..., : self.encoder.latent_size]))

    # The loss

    def _divergences(self, posteriors: Tensor) -> Tensor:
        """(B, T + 1, 2Z) -> (B, T + 1). A mean and log variance of 0 are the standard normal."""
        previous = nn.functional.pad(posteriors[:, :-1], (0, 0, 1, 0))
        return divergence(posteriors, previous if self.kl_to == "previous" else torch.zeros_like(posteriors))

    def _choose(self, mask: Tensor, stream: Stream) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """The (B, K) prefixes and their weights, then the (B, K, J) steps, or None for all, and theirs."""
        lengths, every = mask.sum(dim=1), torch.arange(mask.shape[1] + 1, device=mask.device)
        prefixes = every.expand(len(mask), -1) if self.prefixes is None else stream.integers(lengths + 1, self.prefixes)
        real = prefixes <= lengths[:, None]
        limits = (prefixes if self.decode == "past" else lengths[:, None])[..., None]
        if self.decoded_steps is None:
            return prefixes, real, None, every[:-1] < limits
        drawn = stream.integers(torch.full_like(lengths, 2**31), prefixes.shape[1] * self.decoded_steps)
        steps = drawn.unflatten(1, (-1, self.decoded_steps)) % limits.clamp(min=1)
        return prefixes, real, steps, steps < limits

    def losses(self, trials: TensorDict, stream: Stream) -> Metrics:
        """(B, T) -> (B,): each decoder's error, and the `kl`, before their weights."""
        posteriors = self.encoder(trials)
        prefixes, real, steps, decoded = self._choose(trials["mask"], stream)
        latents = self.latents(posteriors.take_along_dim(prefixes[..., None], dim=1), stream)

        def reduce(values: Tensor, mask: Tensor, axis: str) -> Tensor:
            total = values.where(mask, 0).sum(dim=-1)
            return total / mask.sum(dim=-1).clamp(min=1) if axis in self.average_over else total

        terms = {"kl": self._divergences(posteriors).gather(1, prefixes)}
        for name, decoder in self.decoders.items():
            if isinstance(decoder, StepDecoder):
                terms[name] = reduce(decoder.errors(latents, trials, steps, stream), decoded, "steps")
        if self.task_decoder is not None:
            terms["task"] = self.task_decoder.errors(latents, trials)
        return {name: reduce(values, real, "prefixes") for name, values in terms.items()}

    def weighted(self, terms: Metrics) -> Tensor:
        """The loss, from scalar `losses`."""
        weights = {"kl": self.kl_weight} | {name: decoder.weight for name, decoder in self.decoders.items()}
        return torch.stack([weights[name] * term for name, term in terms.items()]).sum()

    def update(self, replayed: TensorDict, stream: Stream, descend: Descend) -> Metrics:
        """One step on each of the (batches, B, T) trials. The metrics are those of the last."""
        # The ranks' shares may differ by a trial, and their gradients are about to be averaged.
        per_trial = world_size() / self.replay.trials
        for trials in replayed.unbind(0):
            terms = {name: values.sum() * per_trial for name, values in self.losses(trials, stream).items()}
            loss = self.weighted(terms)
            descend(tuple(self.trainables()), loss)
        return {f"loss/{name}": term for name, term in terms.items()} | {"loss/vae": loss}

    # Pictures

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        """See `Method.explain`. The reconstruction error is per step of the whole trial, over several samples."""
        trials = trial.unsqueeze(0)
        posteriors = self.encoder(trials)
        mean, log_variance = posteriors[0].chunk(2, dim=-1)
        explained = {"mean": mean, "variance": log_variance.exp(), "kl": self._divergences(posteriors)[0]}
        samples = [self.latents(posteriors, stream) for _ in range(_SAMPLES_DRAWN)]
        if (decoder := self.reward_decoder or self.state_decoder) is not None:
            errors = [decoder.errors(latents, trials, None, None)[0].mean(dim=-1) for latents in samples]
            explained["reconstruction"] = torch.stack(errors).mean(dim=0)
            if cells is not None and (maps := decoder.goal_map(torch.cat(samples), cells)) is not None:
                explained["goal"] = maps.mean(dim=0)
        return explained
