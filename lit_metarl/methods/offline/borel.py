"""BOReL: Bayesian offline RL (Dorfman, Shenfeld and Tamar, NeurIPS 2021). It is VariBAD, from logs.

1. A VAE learns the posterior over the task after each step of a trial, which is a few logged episodes in a row.
2. It is frozen. *State relabelling* appends that posterior to each observation, and a learner learns from those.

Where behaviour alone tells the tasks apart, the VAE need not read a reward. *Reward relabelling* takes that away:
a trial begins with another task's episode, paid as its own task would pay.

Shapes: M tasks of a batch, E episodes, T steps of a trial or an episode, B rows per task, Z latent size.
"""

from dataclasses import replace

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Belief, Spec, observe_all
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import LoggedTrials, Logs, TrainingLogs
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Learner, Metrics, Trainable, starting_at
from lit_metarl.learners.sac import fixed_temperature
from lit_metarl.learners.vae import VAE
from lit_metarl.methods.base import Method
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import DatasetScale, RunningMoments
from lit_metarl.nn.observations import ObservationEncoder


class BOReL(Method):
    """BOReL. The defaults follow the authors', but for the departures in the docs.

    Args:
        vae: Infers the task. By default `VAE(kl_weight=0.05, learning_rate=3e-4)`. A batch has one trial per task,
            so its `trials_per_batch` and `batches` play no part.
        learner: The policy and its critics. By default SAC at a temperature of 0.2. It begins in stage 2.
        vae_updates: The length of stage 1.
        episodes: Episodes per trial.
        relabel_for_vae: Share of the trials whose first episode is another task's, in stage 1. That needs the
            family's reward function and the parameters of the training tasks.
        relabel_for_learner: That share in stage 2.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        vae: VAE | None = None,
        learner: Learner | None = None,
        vae_updates: int = 100_000,
        episodes: int = 2,
        relabel_for_vae: float = 1.0,
        relabel_for_learner: float = 0.0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        require_range(1, vae_updates=vae_updates, episodes=episodes)
        require_range(0, 1, relabel_for_vae=relabel_for_vae, relabel_for_learner=relabel_for_learner)
        self.vae = self.settings["vae"] = vae or VAE(kl_weight=0.05, learning_rate=3e-4)
        self.learner = self.settings["learner"] = learner or fixed_temperature()
        if self.vae.task_decoder is not None:
            raise InputError("BOReL's VAE is never told the task. Leave its task_decoder out.")
        self.episodes, self.pretraining_updates = episodes, vae_updates
        self.relabel_for_vae, self.relabel_for_learner = relabel_for_vae, relabel_for_learner
        trials = LoggedTrials(episodes, self.relabel_rewards if relabel_for_vae or relabel_for_learner else None)
        self.needs = Logs(extra_batches=self.learner.extra_batches, trials=trials)

    # Networks

    def build(self, spec: Spec) -> None:
        self.scale = DatasetScale(spec, self.learner.discount)
        self.vae.build(replace(spec, episodes=self.episodes))
        # Log variances reach -10, which would saturate a young actor for good.
        self.standardised = RunningMoments(size := 2 * self.vae.encoder.latent_size)
        self.learner.build(replace(spec, observation_size=spec.observation_size + size), latent_size=0)

    def trainables(self) -> dict[str, Trainable]:
        return self.vae.trainables() | starting_at(self.policy_start, self.learner.trainables())

    def policy_parts(self) -> list[nn.Module]:
        return [self.learner, self.standardised]

    # Relabelling

    def relabel_rewards(
        self, logs: TrainingLogs, tasks: Tensor, episodes: TensorDict, update: int, stream: Stream
    ) -> TensorDict:
        """(M, E, T). Some trials now begin with another task's episode, paid as their own task would pay."""
        if share := self.relabel_for_vae if update < self.pretraining_updates else self.relabel_for_learner:
            swapped = stream.uniform(tasks.float()) < share
            foreign = logs.episodes(logs.other_tasks(tasks, stream), 1, stream)[:, 0]
            episodes[:, 0] = logs.paid_as(tasks, foreign).where(swapped, episodes[:, 0])
        return episodes

    @torch.no_grad()
    def posteriors(self, batch: TensorDict) -> Tensor:
        """(M, T + 1, 2Z): before each step of the batch's trials, and after the last."""
        return self.vae.encoder(self.scale.rows(batch["trials"]))

    def relabel_states(self, batch: TensorDict, posteriors: Tensor) -> TensorDict:
        """The learner's rows, scaled, with the posterior before and after each appended to its observations."""
        relabelled = self.scale.batch(batch.exclude("trials"))
        for rows in (relabelled[part] for part in ("transitions", "extra") if part in relabelled):
            for later, key in enumerate(["observation", "next_observation"]):
                held = posteriors.take_along_dim(rows["position"].flatten(1)[..., None] + later, dim=1)
                rows[key] = torch.cat([rows[key], self.standardised(held).view(*rows.shape, -1)], dim=-1)
        return relabelled

    def _no_latent(self, count: int) -> Tensor:
        return torch.zeros(count, 0, dtype=self.dtype, device=self.device)

    # Losses

    def vae_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        terms = {name: term.mean() for name, term in self.vae.losses(self.scale.rows(batch["trials"]), stream).items()}
        return terms | {"vae": self.vae.weighted(terms)}

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        rows, latent = self.relabel_states(batch, self.posteriors(batch))["transitions"], self._no_latent(len(batch))
        return self.vae_losses(batch, stream) | self.learner.held_out_losses(rows, latent, stream)

    # The update

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        metrics: Metrics = {}
        if self.updates < self.pretraining_updates:
            losses = self.vae_losses(batch, stream)
            self.descend(tuple(self.vae.trainables()), losses["vae"])
            metrics |= {f"loss/{name}": loss for name, loss in losses.items()}
        if self.updates >= self.policy_start:
            posteriors = self.posteriors(batch)
            self.standardised.update(posteriors[:, 1:], batch["trials", "mask"])
            relabelled = self.relabel_states(batch, posteriors)
            metrics |= self.learner.update(relabelled, self._no_latent(len(batch)), stream, self.descend)
        return metrics

    def explain(self, trial: TensorDict, cells: Tensor | None, stream: Stream) -> dict[str, Tensor]:
        return self.vae.explain(self.scale.rows(trial), None, stream)

    # Acting

    def prior(self, count: int) -> Belief:
        return self.vae.encoder.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        relabelled = torch.cat([self.scale(observation), self.standardised(belief["latent"])], dim=-1)
        action = self.learner.act(relabelled, self._no_latent(len(belief)), greedy=greedy, stream=stream)
        return TensorDict({"action": action, "latent": belief["latent"]}, batch_size=[len(action)])

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.vae.encoder.observe(belief, self.scale.rows(transition))
