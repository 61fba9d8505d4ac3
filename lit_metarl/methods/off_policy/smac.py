"""SMAC: semi-supervised meta actor-critic (Pong et al., ICML 2022).

Offline, an encoder and a reward decoder learn from labelled logs, and an actor-critic learns given z. But the
trained policy explores otherwise than the logs did, so its own contexts give latents that it has never acted on.
So it goes on online, without rewards: it collects, the frozen decoder labels, and the actor-critic learns from that.
If the logs were narrow, the encoder misreads such contexts too. It may then learn on, from a frozen copy's labels.
The collecting is in `data/self_labelling.py`.

Shapes: M tasks of a batch, B rows per task, Z latent size.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lit_metarl.core.agent import Belief, Spec, scored_reward
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.needs import SelfLabelling
from lit_metarl.core.random import Stream
from lit_metarl.learners.awac import AWAC
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.methods.context import ContextMethod
from lit_metarl.nn.encoders import ContextEncoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.mlp import MLP, check_widths
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.posteriors import Gaussian, ProductEncoder


class SMAC(ContextMethod):
    """SMAC. The defaults are the authors'.

    Args:
        encoder: Infers z. By default `ProductEncoder()`.
        learner: The policy and its critics. By default `AWAC()`.
        offline_updates: The length of the first phase. The second lasts until `max_steps`.
        online_q_weight: ρ, which takes the place of the learner's `q_weight` in the second phase.
        decoder_sizes: Widths of the reward decoder's hidden layers.
        kl_weight: Multiplies the KL to N(0, I).
        encoder_learning_rate: For the encoder and the decoder.
        encoder_decay: Let that rate fall linearly to 2% over the first phase.
        online_encoder_rate: Their rate in the second phase, which decays with the learner's. With 0 they are frozen.
            Otherwise a frozen copy of both gives the labels, which would else drift with what they teach.
        redraw: The policy gets a new sample of z at every `step`, once per `episode`, or every so many steps.
        inference_period: Also infer the posterior within an episode: after its first step, and then every so many.
        sparse_context: Read only the sparse reward, as by default in a sparse family. The dense one gives the task
            away, so False is a privilege.
        next_observation_in_context: Show the encoder the next observation too.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    learner: AWAC

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        learner: AWAC | None = None,
        offline_updates: int = 50_000,
        online_q_weight: float = 1.0,
        decoder_sizes: Sequence[int] = (64, 64),
        kl_weight: float = 0.1,
        encoder_learning_rate: float = 3e-4,
        encoder_decay: bool = False,
        online_encoder_rate: float = 0.0,
        redraw: Literal["step", "episode"] | int = "step",
        inference_period: int | None = None,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = False,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(
            encoder or ProductEncoder(),
            learner or AWAC(),
            sparse_context,
            next_observation_in_context,
            observation_encoder=observation_encoder,
            action_head=action_head,
        )
        require_range(1, offline_updates=offline_updates, inference_period=inference_period)
        require_range(0, online_q_weight=online_q_weight, kl_weight=kl_weight)
        require_range(0, encoder_learning_rate=encoder_learning_rate, online_encoder_rate=online_encoder_rate)
        if isinstance(redraw, int):
            require_range(1, redraw=redraw)
        else:
            require_choice("redraw", redraw, ("step", "episode"))
        check_widths(decoder_sizes)
        if self.encoder.ordered or not self.encoder.probabilistic:
            raise InputError("SMAC's encoder must give a posterior from rows in any order. Use a ProductEncoder.")
        self.offline_updates, self.online_q_weight = offline_updates, online_q_weight
        self.online_encoder_rate, self.redraw, self.inference_period = online_encoder_rate, redraw, inference_period
        self.needs = SelfLabelling(labeller=self, offline_updates=offline_updates)
        self.decoder_sizes, self.kl_weight = decoder_sizes, kl_weight
        self.encoder_learning_rate, self.encoder_decay = encoder_learning_rate, encoder_decay

    # Networks

    def build(self, spec: Spec) -> None:
        # The logs' reward scale is the dense reward's.
        super().build(replace(spec, reward_scale=None) if spec.sparse and self._sparse_context is not False else spec)
        self.decoder = MLP(self.behaviour_size + self.encoder.latent_size, self.decoder_sizes, 1, "fan_in")
        self.horizon = spec.horizon
        if self.online_encoder_rate:
            self.frozen = copy.deepcopy(self._inference_networks()).requires_grad_(False)

    def _inference_networks(self) -> nn.ModuleList:
        return nn.ModuleList([self.encoder, self.decoder])

    def trainables(self) -> dict[str, Trainable]:
        schedule = self.encoder_learning_rate, self.offline_updates if self.encoder_decay else None
        own = {name: Trainable(getattr(self, name), *schedule) for name in ("encoder", "decoder")}
        online = Trainable(self._inference_networks(), self.online_encoder_rate, self.learner.decay_updates)
        return own | self.learner.trainables() | ({"online_encoder": online} if self.online_encoder_rate else {})

    # Labelling

    @property
    def latent_size(self) -> int:
        return self.encoder.latent_size

    def _labelling_networks(self) -> tuple[Any, ...]:
        """The encoder and decoder as the first phase left them."""
        return tuple(self.frozen) if self.online_encoder_rate else (self.encoder, self.decoder)

    def infer_latent(self, logs: TensorDict, stream: Stream) -> Tensor:
        """(M, any) logged rows -> (M, Z): a sample of z, which then labels one whole episode in that task."""
        encoder, _ = self._labelling_networks()
        return self.draw(self.posterior(logs, encoder), stream)

    def as_labelled(self, rows: TensorDict) -> TensorDict:
        """Logged rows as it labels its own: with the one reward that it may read."""
        reward = scored_reward(rows) if self.sparse_context else rows["reward"]
        return rows.exclude("sparse_reward").set("reward", reward)

    def label(self, observation: Tensor, action: Tensor, latent: Tensor) -> Tensor:
        """(..., any) each -> (...): the decoded reward, in the environment's units."""
        encoder, decoder = self._labelling_networks()
        return self.scale.restored(decoder(self.encode(observation, encoder), action, latent).squeeze(-1))

    # Losses

    def inference_losses(self, rows: TensorDict, posterior: Gaussian, latent: Tensor) -> Metrics:
        """On (M, B) rows that the encoder has not seen, given a sample `latent` of its posterior."""
        decoded = self.decoder(
            self.encode(rows["observation"]), rows["action"], latent[:, None].expand(*rows.shape, -1)
        )
        error = mse_loss(decoded.squeeze(-1), self.scale.reward(rows["reward"]))
        return {"reward": error, "kl": posterior.divergence().mean()}

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        offline = self.updates < self.offline_updates
        batch = batch.copy().set("transitions", self.as_labelled(batch["transitions"]))
        infers = offline or self.online_encoder_rate > 0
        with torch.set_grad_enabled(infers):
            posterior = self.posterior(batch["context"])
            latent = self.draw(posterior, stream)
        metrics = {"latent/magnitude": posterior.mean.abs(), "latent/variance": posterior.variance}
        if infers:
            losses = self.inference_losses(batch["transitions"], posterior, latent)
            trained = ("encoder", "decoder") if offline else "online_encoder"
            self.descend(trained, losses["reward"] + self.kl_weight * losses["kl"])
            metrics |= {f"loss/{name}": loss for name, loss in losses.items()}
        if offline and self.online_encoder_rate:
            with torch.no_grad():
                learned: list[Tensor] = [*self.encoder.parameters(), *self.decoder.parameters()]
                torch._foreach_copy_(list[Tensor](self.frozen.parameters()), learned)
        q_weight = None if offline else self.online_q_weight
        return metrics | self.learner.update(self.scale.batch(batch), latent.detach(), stream, self.descend, q_weight)

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        batch = batch.copy().set("transitions", self.as_labelled(batch["transitions"]))
        posterior = self.posterior(batch["context"])
        latent = self.draw(posterior, stream)
        losses = self.learner.held_out_losses(self.scale.batch(batch)["transitions"], latent, stream)
        return self.inference_losses(batch["transitions"], posterior, latent) | losses

    # Acting

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        after = super().begin_episode(belief, mask, stream)
        if isinstance(self.redraw, str) and self.inference_period is None:
            return after
        # `observe` has no stream, so an episode's later samples of z take their noise now.
        draws = 1 + self.horizon // self.redraw if isinstance(self.redraw, int) else 1
        noise = stream.normal(after["mean"][:, None].expand(-1, draws, -1))
        begun = TensorDict({"step": torch.zeros_like(mask, dtype=torch.long), "noise": noise}, [len(mask)])
        return after.update(begun.where(mask, belief.select("step", "noise")) if "step" in belief else begun)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        if self.redraw == "step":
            belief = belief.copy().set("latent", self.draw(Gaussian(belief["mean"], belief["variance"]), stream))
        return super().act(belief, observation, greedy=greedy, stream=stream)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        after, happened = super().observe(belief, transition), transition["mask"]
        if "step" not in belief:
            return after
        after["step"] = step = belief["step"] + happened
        if self.inference_period is not None:
            due = happened & (belief["step"] % self.inference_period == 0)
            after["mean"], after["variance"] = self._infer(after, due)
        if isinstance(self.redraw, int):
            index = step // self.redraw % belief["noise"].shape[1]
            noise = belief["noise"].take_along_dim(index[:, None, None], dim=1)[:, 0]
            drawn = Gaussian(after["mean"], after["variance"]).sample(noise)
            after["latent"] = drawn.where((happened & (step % self.redraw == 0))[:, None], belief["latent"])
        return after
