"""LDM: latent dynamics mixture (Lee and Chung, NeurIPS 2021).

RL² overfits a narrow set of training tasks, so LDM also trains it on imagined ones. A separate VAE, the
latent dynamics network, follows the normal workers. Each mixture worker mixes their latents with weights
of its own, and is paid what the VAE's decoder predicts for that mixture. Testing needs only the RL² part.

Shapes: N workers of this rank, n normal workers in a mixture, Z latent size.
"""

from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Belief, Experience, Spec
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.learners.vae import VAE
from lit_metarl.methods.rl2 import RL2
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.decoders import RewardDecoder
from lit_metarl.nn.trial_encoder import TrialEncoder
from lit_metarl.runtime.distributed import gather, own_share
from lit_metarl.runtime.errors import InputError, require_range
from lit_metarl.runtime.random import Stream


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
        mixture_size: n, the normal workers that each draws for a trial. By default all. The more there
            are, the nearer every mixture lies to their mean.
        extrapolation: β. Above 1, a mixture can lie outside the latents that it is made of.
    """

    def __init__(
        self,
        *,
        vae: VAE | None = None,
        encoder: TrialEncoder | None = None,
        policy: ActorCritic | None = None,
        learner: PolicyGradient | None = None,
        rectify: bool = False,
        mixture_workers: int = 2,
        mixture_size: int | None = None,
        extrapolation: float = 1.0,
    ) -> None:
        super().__init__(encoder=encoder, policy=policy, learner=learner, rectify=rectify)
        require_range(1, mixture_workers=mixture_workers, mixture_size=mixture_size)
        require_range(0, extrapolation=extrapolation)
        self.vae = self.settings["vae"] = vae or VAE(reward_decoder=RewardDecoder(dropout=0.5), average_over=("steps",))
        if not isinstance(self.vae.reward_decoder, RewardDecoder):
            raise InputError(
                "LDM's vae needs a RewardDecoder as its reward_decoder, to imagine rewards with. "
                "A CellDecoder's outputs can never pay in a cell that held no training goal."
            )
        self.replay = self.vae.replay
        self.mixture_workers, self.mixture_size, self.extrapolation = mixture_workers, mixture_size, extrapolation

    def check_rollouts(self, environments: int, steps: int) -> None:
        super().check_rollouts(environments, steps)
        if environments - self.mixture_workers < (self.mixture_size or 1):
            raise InputError(
                f"mixture_workers is {self.mixture_workers} of {environments} environments, but a mixture needs "
                f"{self.mixture_size or 1} normal worker(s). Lower mixture_workers, or raise data.environments."
            )

    # Networks

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.vae.build(spec)

    def trainables(self) -> dict[str, Trainable]:
        return super().trainables() | self.vae.trainables()

    def relabeller(self, environments: int) -> "Mixtures":
        # Spread evenly, so that every rank has its share of each kind.
        index = torch.arange(environments)
        mixing = index * self.mixture_workers % environments < self.mixture_workers
        normal = index[~mixing].to(self.device)
        own = mixing[own_share(environments)].to(self.device)
        return Mixtures(self.vae, own, normal, self.mixture_size or len(normal), self.extrapolation)

    # The update

    def update(self, batch: Experience, stream: Stream) -> Metrics:
        assert batch.replayed is not None
        metrics = super().update(batch, stream)
        return metrics | self.vae.update(batch.replayed, self.stream("vae", self.vae.replay.trials), self.descend)

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        return self.vae.explain(trial, cells, stream)


@dataclass(frozen=True)
class Mixtures:
    """The `Relabeller` that pays the mixture workers. Its belief is the latent dynamics network's."""

    vae: VAE
    #: (N,): which of this rank's workers are mixture workers.
    mixing: Tensor
    #: The indices of the normal workers among those of all ranks.
    normal: Tensor
    size: int
    extrapolation: float

    def prior(self, count: int) -> Belief:
        return self.vae.encoder.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return self.vae.encoder.condition(context)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.vae.encoder.observe(belief, transition)

    def imagine(self, stream: Stream) -> TensorDict:
        """Each worker's (n,) `sources` and, as every latent dimension is mixed apart, its (Z, n) `weights`."""

        def uniform(*shape: int) -> Tensor:
            return stream.uniform(self.vae.encoder.heads.bias.new_empty(len(self.mixing), *shape))

        sources = self.normal[uniform(len(self.normal)).topk(self.size).indices]
        weights = mixture_weights(uniform(self.vae.decoded_size, self.size), self.extrapolation)
        return TensorDict({"sources": sources, "weights": weights}, batch_size=[len(sources)])

    def relabel(self, belief: Belief, tasks: TensorDict, transition: TensorDict, stream: Stream) -> dict[str, Tensor]:
        decoder = self.vae.reward_decoder
        assert isinstance(decoder, RewardDecoder)
        # From before the step, so that no real reward of it can show through.
        latents = gather(self.vae.latents(belief["latent"], stream))
        mixture = (tasks["weights"] * latents[tasks["sources"]].mT).sum(dim=-1)
        reward = decoder.predict(mixture, transition, stream).where(self.mixing, transition["reward"])
        return {"reward": reward, "imagined": self.mixing}
