"""PEARL: probabilistic embeddings for actor-critic RL (Rakelly et al., ICML 2019).

An encoder turns a task's recent transitions into a posterior over a latent z. It learns from the critics' loss
and a KL to the prior, and from nothing else. The agent explores by acting for a whole episode on one sample of z.
What is collected, and for which of the two buffers, is in `data/collectors/rounds.py`.

Shapes: M tasks of a batch, Z latent size, D draws per episode.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import ContextReplay
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable
from lit_metarl.learners.brac import BRAC
from lit_metarl.methods.context import ContextMethod
from lit_metarl.nn.encoders import ContextEncoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import RunningScale
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.posteriors import Gaussian, ProductEncoder


class PEARL(ContextMethod):
    """PEARL. The defaults are the authors'.

    Args:
        encoder: Infers z. By default `ProductEncoder()`. A deterministic one, such as `MeanEncoder`, has no KL.
        learner: The policy and its critics. By default SAC with a value network, which is an unregularised
            `BRAC` with three layers of 300.
        kl_weight: Multiplies the KL to N(0, I), which is averaged over the tasks.
        encoder_learning_rate: For the encoder.
        decay_updates: Let that rate fall linearly to 2% over this many updates.
        sparse_context: Show the encoder the sparse reward, as it is by default in a sparse family. The dense one gives
            the task away, so False is a privilege. Critics learn from the dense one.
        next_observation_in_context: Needed when tasks differ in their dynamics.
        draws_per_episode: Act on so many samples of z in turn, for equal parts of the horizon. With the paper's 1, an
            episode tests only one guess at the task. The posterior is still inferred only between episodes.
        standardise: Standardise observations by the running moments of the batches.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        encoder: ContextEncoder | None = None,
        learner: Learner | None = None,
        kl_weight: float = 1.6,
        encoder_learning_rate: float = 3e-4,
        decay_updates: int | None = None,
        sparse_context: bool | None = None,
        next_observation_in_context: bool = False,
        draws_per_episode: int = 1,
        standardise: bool = False,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        learner = learner or BRAC(hidden_sizes=(300, 300, 300), initialisation="fan_in", max_log_std=2)
        super().__init__(
            encoder or ProductEncoder(),
            learner,
            sparse_context,
            next_observation_in_context,
            observation_encoder=observation_encoder,
            action_head=action_head,
        )
        require_range(0, kl_weight=kl_weight, encoder_learning_rate=encoder_learning_rate)
        require_range(1, decay_updates=decay_updates, draws_per_episode=draws_per_episode)
        if learner.extra_batches:
            raise InputError("PEARL has no fixed behaviour policy to stay near. Set the learner's mode to none.")
        self.needs = ContextReplay(ordered=self.encoder.ordered)
        self.kl_weight, self.draws_per_episode, self.standardise = kl_weight, draws_per_episode, standardise
        self.encoder_learning_rate, self.decay_updates = encoder_learning_rate, decay_updates

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        if self.standardise:
            self.scale = RunningScale(spec, self.learner.discount)

    def trainables(self) -> dict[str, Trainable]:
        encoder = Trainable(self.encoder, self.encoder_learning_rate, self.decay_updates)
        return {"encoder": encoder} | self.learner.trainables()

    # Acting

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        """With several draws, the belief also holds all (M, D, Z) of them, and the (M,) steps that have been taken."""
        begun = super().begin_episode(belief, mask, stream)
        if self.draws_per_episode > 1:
            posterior = Gaussian(begun["mean"], begun["variance"])
            later = [self.draw(posterior, stream) for _ in range(self.draws_per_episode - 1)]
            draws = torch.stack([begun["latent"], *later], dim=1)
            begun["draws"] = draws.where(mask[:, None, None], belief.get("draws", draws))
            begun["steps"] = belief.get("steps", mask.long()) * ~mask
        return begun

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        after = super().observe(belief, transition)
        if "draws" in belief:
            assert self.spec is not None
            after["steps"] = belief["steps"] + 1
            turn = after["steps"] * self.draws_per_episode // self.spec.horizon % self.draws_per_episode
            after["latent"] = belief["draws"].take_along_dim(turn[:, None, None], dim=1)[:, 0]
        return after

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        self.scale.update(batch["transitions", "observation"])
        posterior = self.posterior(batch["context"])
        metrics = {"latent/magnitude": posterior.mean.abs()}
        if self.encoder.probabilistic:
            metrics |= {"latent/variance": posterior.variance, "loss/kl": posterior.divergence().mean()}

        def descend(names: str | tuple[str, ...], loss: Tensor) -> None:
            if names == "critics":
                names, loss = ("critics", "encoder"), loss + self.kl_weight * metrics.get("loss/kl", 0)
            self.descend(names, loss)

        return metrics | self.learner.update(self.scale.batch(batch), self.draw(posterior, stream), stream, descend)
