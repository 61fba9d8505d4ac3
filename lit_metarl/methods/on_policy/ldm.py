"""LDM: latent dynamics mixture (Lee and Chung, NeurIPS 2021).

RL² overfits a narrow set of training tasks, so LDM also trains it on imagined ones. A separate VAE, the
latent dynamics network, follows the normal workers. Each mixture worker mixes their latents with weights
of its own, and is paid what the VAE's decoder predicts for that mixture. Testing needs only the RL² part.

Shapes: N workers of this rank, n sources of a mixture, Z latent size.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec
from lit_metarl.core.distributed import average, gather, own_share, world_size
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.needs import Experience, Relabeller, Rollouts
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.learners.vae import VAE
from lit_metarl.methods.on_policy.rl2 import RL2
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.decoders import RewardDecoder
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import TrialScale
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.trial_encoder import TrialEncoder


def mixture_weights(uniform: Tensor, extrapolation: float) -> Tensor:
    """(..., n) numbers in [0, 1) -> β × Dirichlet(1) - (β - 1) / n. They sum to 1, and β > 1 lets some be negative."""
    exponential = -(-uniform).log1p() + torch.finfo(uniform.dtype).tiny
    dirichlet = exponential / exponential.sum(dim=-1, keepdim=True)
    return extrapolation * dirichlet - (extrapolation - 1) / uniform.shape[-1]


class LDM(RL2):
    """LDM. The defaults are the authors' for MuJoCo, without their subsampling.

    Args:
        vae: The latent dynamics network, which needs a `RewardDecoder`. By default one with dropout 0.5.
        encoder: The policy network's memory. By default `TrialEncoder(latent_size=128)`.
        policy: Its actor and critic. By default one layer of 128, on the raw observation and latent.
        learner: Trains the policy network, on all workers. By default `PPO()`.
        rectify: Pass the encoder's heads through a ReLU.
        mixture_workers: How many of the data's environments are paid imagined rewards.
        mixture_of: The latents of the normal workers' `running` trials, which change at every step. Or those
            that the VAE's latest batches of `finished` trials ended with, so that a task holds from its first step.
        mixture_size: n, how many of those each draws for a trial. By default all. The more there are,
            the nearer every mixture lies to their mean.
        extrapolation: β. Above 1, a mixture can lie outside the latents that it is made of.
        pretraining_updates: So many updates at the start train the VAE alone.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    finished: Tensor

    def __init__(
        self,
        *,
        vae: VAE | None = None,
        encoder: TrialEncoder | None = None,
        policy: ActorCritic | None = None,
        learner: PolicyGradient | None = None,
        rectify: bool = False,
        mixture_workers: int = 2,
        mixture_of: Literal["running", "finished"] = "running",
        mixture_size: int | None = None,
        extrapolation: float = 1.0,
        pretraining_updates: int = 0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(
            encoder=encoder,
            policy=policy,
            learner=learner,
            rectify=rectify,
            observation_encoder=observation_encoder,
            action_head=action_head,
        )
        require_range(1, mixture_workers=mixture_workers, mixture_size=mixture_size)
        require_range(0, extrapolation=extrapolation, pretraining_updates=pretraining_updates)
        require_choice("mixture_of", mixture_of, ("running", "finished"))
        self.vae = self.settings["vae"] = vae or VAE(reward_decoder=RewardDecoder(dropout=0.5), average_over=("steps",))
        if not isinstance(self.vae.reward_decoder, RewardDecoder):
            raise InputError(
                "LDM's vae needs a RewardDecoder as its reward_decoder, to imagine rewards with. "
                "A CellDecoder's outputs can never pay in a cell that held no training goal."
            )
        self.needs, self.mixture_of = Rollouts(replay=self.vae.replay, relabeller=self.relabeller), mixture_of
        if mixture_of == "finished":
            require_range(1, self.vae.replay.batches * self.vae.replay.trials, mixture_size=mixture_size)
        self.mixture_workers, self.mixture_size, self.extrapolation = mixture_workers, mixture_size, extrapolation
        self.pretraining_updates = pretraining_updates

    def check_rollouts(self, environments: int, steps: int) -> None:
        super().check_rollouts(environments, steps)
        needed = (self.mixture_of == "running" and self.mixture_size) or 1
        if environments - self.mixture_workers < needed:
            raise InputError(
                f"mixture_workers is {self.mixture_workers} of {environments} environments, but a mixture needs "
                f"{needed} normal worker(s). Lower mixture_workers, or raise data.environments."
            )

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.vae.build(spec)
        if self.mixture_of == "finished":
            shape = self.vae.replay.batches, self.vae.replay.trials, 2 * self.vae.encoder.latent_size
            self.register_buffer("finished", torch.zeros(shape))

    def trainables(self) -> dict[str, Trainable]:
        return super().trainables() | self.vae.trainables()

    def relabeller(self, environments: int) -> Relabeller:
        # Spread evenly, so that every rank has its share of each kind.
        index = torch.arange(environments)
        mixing = index * self.mixture_workers % environments < self.mixture_workers
        own = mixing[own_share(environments)].to(self.device)
        shared = self.vae, self.scale, own, self.mixture_size, self.extrapolation
        if self.mixture_of == "finished":
            return FinishedMixtures(*shared, self.finished.flatten(end_dim=1))
        return RunningMixtures(*shared, index[~mixing].to(self.device))

    # The update

    def update(self, batch: Experience, stream: Stream) -> Metrics:
        assert batch.replayed is not None
        metrics = super().update(batch, stream) if self.updates >= self.policy_start else {}
        replayed = self.scale.rows(batch.replayed)
        metrics |= self.vae.update(replayed, self.stream("vae", self.vae.replay.trials), self.descend)
        if self.mixture_of == "finished":
            self._keep_last_posteriors(replayed)
        return metrics

    @torch.no_grad()
    def _keep_last_posteriors(self, trials: TensorDict) -> None:
        """Of (batches, B, T) trials. The ranks' shares may differ in size, so they are joined by a sum."""
        lengths, own = trials["mask"].sum(dim=-1), torch.zeros_like(self.finished)
        last = self.vae.encoder(trials).take_along_dim(lengths[..., None, None], dim=2)[:, :, 0]
        own[:, own_share(own.shape[1])] = last
        self.finished.copy_(average([own])[0] * world_size())

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        return self.vae.explain(self.scale.rows(trial), None if cells is None else self.scale(cells), stream)


@dataclass(frozen=True)
class _Mixtures:
    """What the `Relabeller`s that pay the mixture workers share."""

    vae: VAE
    scale: TrialScale
    #: (N,): which of this rank's workers are mixture workers.
    mixing: Tensor
    size: int | None
    extrapolation: float

    def draw(self, candidates: int, stream: Stream) -> tuple[Tensor, Tensor]:
        """Each worker's (n,) sources among so many and, as every latent dimension is mixed apart, (Z, n) weights."""

        def uniform(*shape: int) -> Tensor:
            return stream.uniform(self.vae.encoder.heads.bias.new_empty(len(self.mixing), *shape))

        size = self.size or candidates
        sources = uniform(candidates).topk(size).indices
        return sources, mixture_weights(uniform(self.vae.decoded_size, size), self.extrapolation)

    def pay(self, mixture: Tensor, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        assert isinstance(self.vae.reward_decoder, RewardDecoder)
        imagined = self.scale.restored(self.vae.reward_decoder.predict(mixture, self.scale.rows(transition), stream))
        return {"reward": imagined.where(self.mixing, transition["reward"]), "imagined": self.mixing}


@dataclass(frozen=True)
class RunningMixtures(_Mixtures):
    """Mixes the normal workers' latents anew at every step. Its belief is the latent dynamics network's."""

    #: The indices of the normal workers among those of all ranks.
    normal: Tensor

    def prior(self, count: int) -> Belief:
        return self.vae.encoder.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return self.vae.encoder.condition(self.scale.rows(context))

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.vae.encoder.observe(belief, self.scale.rows(transition))

    def imagine(self, stream: Stream) -> TensorDict:
        sources, weights = self.draw(len(self.normal), stream)
        return TensorDict({"sources": self.normal[sources], "weights": weights}, batch_size=[len(sources)])

    def relabel(self, belief: Belief, tasks: TensorDict, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        # From before the step, so that no real reward of it can show through.
        latents = gather(self.vae.latents(belief["latent"], stream))
        return self.pay((tasks["weights"] * latents[tasks["sources"]].mT).sum(dim=-1), transition, stream)


@dataclass(frozen=True)
class FinishedMixtures(_Mixtures):
    """Mixes the latents that real trials ended with, once per trial. It needs no belief."""

    #: (any, 2Z).
    posteriors: Tensor

    def prior(self, count: int) -> Belief:
        return TensorDict(batch_size=[count])

    def condition(self, context: TensorDict) -> Belief:
        return self.prior(len(context))

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return belief

    def imagine(self, stream: Stream) -> TensorDict:
        sources, weights = self.draw(len(self.posteriors), stream)
        latents = self.vae.latents(self.posteriors[sources], stream)
        return TensorDict({"mixture": (weights * latents.mT).sum(dim=-1)}, batch_size=[len(sources)])

    def relabel(self, belief: Belief, tasks: TensorDict, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        return self.pay(tasks["mixture"], transition, stream)
