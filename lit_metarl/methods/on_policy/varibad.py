"""VariBAD: variational Bayes-adaptive deep RL (Zintgraf et al., ICLR 2020).

A VAE learns to infer a posterior over the task from the trial so far. The policy is given that posterior,
uncertainty included, and maximises the return of the whole trial. So it learns when exploring pays.
The ELBO is in `learners/vae.py`.
"""

from typing import Literal

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import require_choice, require_range
from lit_metarl.core.needs import Experience, Rollouts
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.learners.vae import VAE, sample
from lit_metarl.methods.on_policy.base import RecurrentMethod
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.trial_encoder import TrialEncoder


class VariBAD(RecurrentMethod):
    """VariBAD. The defaults are the authors' for MuJoCo, without their subsampling and clipping.

    Args:
        vae: Infers the task. By default `VAE()`.
        policy: The actor and critic. By default `ActorCritic()`.
        learner: Trains them. By default `PPO()`.
        policy_input: The `posterior`'s mean and log variance, or a new `sample` of it at every step.
        rl_trains_encoder: Let the RL loss reach the encoder too, through an optimiser of its own.
        pretraining_updates: So many updates at the start train the VAE alone.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        vae: VAE | None = None,
        policy: ActorCritic | None = None,
        learner: PolicyGradient | None = None,
        policy_input: Literal["posterior", "sample"] = "posterior",
        rl_trains_encoder: bool = False,
        pretraining_updates: int = 0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(policy, learner, observation_encoder, action_head)
        require_choice("policy_input", policy_input, ("posterior", "sample"))
        require_range(0, pretraining_updates=pretraining_updates)
        self.vae = self.settings["vae"] = vae or VAE()
        self.needs = Rollouts(replay=self.vae.replay)
        self.noise_size = self.vae.encoder.latent_size if policy_input == "sample" else 0
        self.rl_trains_encoder, self.pretraining_updates = rl_trains_encoder, pretraining_updates

    # Networks

    def build(self, spec: Spec) -> None:
        self.vae.build(spec)
        self.policy.build(spec, self.noise_size or 2 * self.vae.encoder.latent_size)

    @property
    def memory(self) -> TrialEncoder:
        return self.vae.encoder

    def policy_latent(self, latent: Tensor, noise: Tensor) -> Tensor:
        return sample(latent, noise) if self.noise_size else latent

    def trained_encoder(self) -> TrialEncoder | None:
        return self.vae.encoder if self.rl_trains_encoder else None

    def trainables(self) -> dict[str, Trainable]:
        return super().trainables() | self.vae.trainables()

    # The update

    def update(self, batch: Experience, stream: Stream) -> Metrics:
        assert batch.replayed is not None
        metrics = super().update(batch, stream) if self.updates >= self.policy_start else {}
        replayed = self.scale.rows(batch.replayed)
        metrics |= self.vae.update(replayed, self.stream("vae", self.vae.replay.trials), self.descend)
        mean, log_variance = batch.rollout["latent"].chunk(2, dim=-1)
        return metrics | {"latent/magnitude": mean.abs(), "latent/log_variance": log_variance}

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        return self.vae.explain(self.scale.rows(trial), None if cells is None else self.scale(cells), stream)
