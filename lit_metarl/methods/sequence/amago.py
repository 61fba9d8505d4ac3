"""AMAGO: scalable in-context RL for adaptive agents (Grigsby et al., ICLR 2024), and AMAGO-2 (NeurIPS 2024).

RL², but off-policy: it replays whole trials, so that each step of a slow simulator is learned from many times. One
sequence model feeds the actor and all critics, and one optimiser trains them on one loss. A policy and its value are
learned for several discounts at once. Only the last acts, and the short ones give the sequence model an early signal.

Shapes: N tasks, B trials, T steps of a trial, K of those that are learned from, G discounts, C critics, F features,
A action size, O outputs per value.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Belief, Spec, scored_reward
from lit_metarl.core.choices import best_action
from lit_metarl.core.distributed import weighted_mean
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import Experience, FinishedTrials, LoggedTrials, Logs, Rollouts
from lit_metarl.core.random import Stream
from lit_metarl.core.schedules import value_at
from lit_metarl.core.windows import windows, with_clock
from lit_metarl.learners.base import Metrics, Trainable, adamw
from lit_metarl.methods.base import Method
from lit_metarl.nn.actor_losses import ActorLoss, CriticGradient
from lit_metarl.nn.discounted import Actor, Critics
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.normalisers import TrialScale
from lit_metarl.nn.observations import ObservationEncoder, build_observation_encoder
from lit_metarl.nn.policies import within_bounds
from lit_metarl.nn.transformer import Transformer
from lit_metarl.nn.trial_encoder import TrialEncoder
from lit_metarl.nn.value_losses import PopArt, ValueLoss


class AMAGO(Method):
    """AMAGO. With `TwoHot` and `FilteredImitation` as its losses it is AMAGO-2.

    An update is one rollout and `gradient_steps` steps on replayed trials. From logs it is one step on one batch.

    Args:
        encoder: Remembers the trial. By default a `TrialEncoder` with a `Transformer`.
        value_loss: The critics' loss. By default `PopArt()`.
        actor_loss: The actor's loss. By default `CriticGradient()`.
        discounts: The G discounts. The last one acts.
        hidden_sizes: Of the actor and of each critic.
        critics: C. A target takes two of them at random.
        reward_scale: Multiplies the rewards that the critics learn from.
        value_weight: The weight of the critics' loss.
        output_penalty: The weight of the actor's mean squared output. At a high rate, its softmax or tanh would
            otherwise saturate on an early guess, where no gradient can move it any more.
        target_rate: τ, by which the targets follow after each gradient step.
        learning_rate: Adam's.
        warm_up_updates: Over so many updates that rate rises from 0.
        decay_updates: Over so many it falls to a fiftieth.
        weight_decay: AdamW's.
        max_gradient_norm: The gradient is clipped to this norm.
        gradient_steps: Per rollout.
        trials_per_batch: B, over all devices together.
        context_steps: T. If given, it learns from windows of so many steps in place of whole trials. That is far
            cheaper in long trials, but it then acts on only the latest T/2 to T steps.
        steps_per_trial: K, drawn at random. The encoder reads all steps, but the heads cost more. By default all.
        exploration: ε on a trial's first step, when training starts and after `exploration_updates`. It is the chance
            of a random choice, or the noise on a continuous action. Each environment takes its own share of it.
        late_exploration: The same on a trial's last step.
        exploration_updates: Over so many updates ε falls.
        logged_episodes: If given, it learns from logs, in trials of so many episodes.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        encoder: TrialEncoder | None = None,
        value_loss: ValueLoss | None = None,
        actor_loss: ActorLoss | None = None,
        discounts: Sequence[float] = (0.1, 0.9, 0.95, 0.97, 0.99, 0.995, 0.999),
        hidden_sizes: Sequence[int] = (256, 256),
        critics: int = 4,
        reward_scale: float = 1.0,
        value_weight: float = 10.0,
        output_penalty: float = 0.0,
        target_rate: float = 0.003,
        learning_rate: float = 1e-4,
        warm_up_updates: int = 0,
        decay_updates: int | None = None,
        weight_decay: float = 0.0,
        max_gradient_norm: float | None = 1.0,
        gradient_steps: int = 50,
        trials_per_batch: int = 24,
        context_steps: int | None = None,
        steps_per_trial: int | None = None,
        exploration: Sequence[float] = (1.0, 0.05),
        late_exploration: Sequence[float] = (0.8, 0.01),
        exploration_updates: int = 500,
        logged_episodes: int | None = None,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        check_widths(hidden_sizes)
        require_range(1, critics=critics, gradient_steps=gradient_steps, trials_per_batch=trials_per_batch)
        require_range(1, steps_per_trial=steps_per_trial, logged_episodes=logged_episodes)
        require_range(3, context_steps=context_steps)
        require_range(1, exploration_updates=exploration_updates, decay_updates=decay_updates)
        require_range(0, reward_scale=reward_scale, value_weight=value_weight, learning_rate=learning_rate)
        require_range(0, warm_up_updates=warm_up_updates, weight_decay=weight_decay)
        require_range(0, max_gradient_norm=max_gradient_norm, output_penalty=output_penalty)
        require_range(0, 1, target_rate=target_rate)
        if not discounts or not all(0 <= discount < 1 for discount in discounts):
            raise InputError(f"discounts is {list(discounts)}. Give at least one, each from 0 to below 1.")
        for name, ends in {"exploration": exploration, "late_exploration": late_exploration}.items():
            if len(ends) != 2 or not all(0 <= end <= 1 for end in ends):
                raise InputError(f"{name} is {list(ends)}. Give its first and its last value, each from 0 to 1.")
        self.encoder = self.settings["encoder"] = encoder or TrialEncoder(
            sequence=Transformer(), latent_size=32, token_sizes=(128, 64)
        )
        self.value_loss = self.settings["value_loss"] = value_loss or PopArt()
        self.actor_loss = self.settings["actor_loss"] = actor_loss or CriticGradient()
        self.discounts, self.hidden_sizes, self.critic_count = discounts, hidden_sizes, critics
        self.reward_scale, self.value_weight, self.target_rate = reward_scale, value_weight, target_rate
        self.learning_rate, self.warm_up_updates, self.decay_updates = learning_rate, warm_up_updates, decay_updates
        self.weight_decay, self.max_gradient_norm, self.output_penalty = weight_decay, max_gradient_norm, output_penalty
        self.trials_per_batch, self.steps_per_trial = trials_per_batch, steps_per_trial
        self.context_steps = context_steps
        self.exploration, self.exploration_updates = (exploration, late_exploration), exploration_updates
        self.needs = (
            Rollouts(replay=FinishedTrials(gradient_steps, trials_per_batch, window=context_steps), with_trials=False)
            if logged_episodes is None
            else Logs(trials=LoggedTrials(logged_episodes))
        )

    # Networks

    def build(self, spec: Spec) -> None:
        self.horizon, self.episodes, self.choices = spec.horizon, self.trial_episodes(spec), spec.action_choices
        self.scale, self.observation_encoder = TrialScale(spec), build_observation_encoder(spec)
        self.encoder.build(replace(spec, episodes=self.episodes), self.context_steps)
        self.norm = nn.LayerNorm(2 * self.encoder.latent_size)
        self.value_loss.build(len(self.discounts))
        size = 2 * self.encoder.latent_size + self.observation_encoder.size
        self.actor = Actor(spec, size, self.hidden_sizes, len(self.discounts))
        self.critics = Critics(
            spec, size + 2, self.hidden_sizes, self.discounts, self.critic_count, self.value_loss.outputs
        )
        # The sequence model has no target copy.
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)

    def trainables(self) -> dict[str, Trainable]:
        networks = nn.ModuleList([self.encoder, self.norm, self.observation_encoder, self.actor, self.critics])
        rates = self.learning_rate, self.decay_updates, self.max_gradient_norm
        return {"agent": Trainable(networks, *rates, adamw(self.weight_decay), warm_up_updates=self.warm_up_updates)}

    def _features(self, latent: Tensor, observation: Tensor) -> Tensor:
        return torch.cat([self.norm(latent), self.observation_encoder(observation)], dim=-1)

    def _replayable(self, trials: TensorDict, stream: Stream) -> TensorDict:
        """Whole trials, as a buffer would have given their windows."""
        if self.context_steps is None:
            return with_clock(trials)
        return windows(trials, torch.arange(len(trials), device=trials["mask"].device), self.context_steps, stream)

    def _learned_steps(self, trials: TensorDict, stream: Stream) -> tuple[Tensor, Tensor]:
        """(B, K) each: their places, and their weights.

        A window that begins within its trial spends a quarter on filling the memory. The errors of values that know
        less than the agent did would drown all others. Its last step has no target, unless the trial ends with it.
        """
        first = (trials["step"][:, :1] + trials["episode"][:, :1] > 0) * (trials.shape[1] // 4)
        end = trials["mask"].sum(dim=1, keepdim=True) - (~trials["trial_over"][:, -1:]).long()
        if self.steps_per_trial is not None and self.steps_per_trial < trials.shape[1]:
            now = first + stream.integers((end - first)[:, 0], self.steps_per_trial)
            return now, (end - first).expand(now.shape)
        now = torch.arange(trials.shape[1], device=end.device).expand(trials.shape)
        return now, (first <= now) & (now < end)

    def steps_of(self, trials: TensorDict, stream: Stream) -> TensorDict:
        """(B, T) -> (B, K) steps with their `weight`, and the `features` and `clock` before and after each."""
        trials = self.scale.observations(trials if "trial_over" in trials else self._replayable(trials, stream))
        now, weight = self._learned_steps(trials, stream)
        latents = self.encoder(self._with_scaled_rewards(trials))
        # A trial's end is final, so a value depends on the time that is left. Only the critics are shown that.
        step, episode = trials["step"], trials["episode"]
        counted = (self.horizon - step).where(trials["terminated"] | trials["truncated"], 1)
        clock = torch.stack([step.to(latents) / self.horizon, episode.to(latents) / self.episodes], dim=-1)

        def at(values: Tensor, places: Tensor) -> Tensor:
            return values.take_along_dim(places[..., None], dim=1)

        following = (now + 1).clamp(max=trials.shape[1] - 1)
        with torch.no_grad():
            next_features = self._features(at(latents, following), at(trials["observation"], following))
        steps = {
            "features": self._features(at(latents, now), at(trials["observation"], now)),
            "next_features": next_features,
            "clock": at(clock, now),
            "next_clock": at(clock, following),
            "action": at(trials["action"], now),
            "reward": self._rewards(scored_reward(trials).gather(1, now), counted.gather(1, now)),
            "last": trials["trial_over"].gather(1, now),
            "weight": weight.to(latents),
        }
        return TensorDict(steps, batch_size=now.shape)

    def _rewards(self, reward: Tensor, counted: Tensor) -> Tensor:
        """(B, K) each -> (B, K, G).

        Any mean is taken off each of the `counted` steps, which include those that an early end leaves unused.
        Otherwise, centring would make it pay to end early, or to linger.
        """
        reward, discounts = reward[..., None].expand(-1, -1, len(self.discounts)), self.critics.discounts
        if self.scale.reward_shift is not None:
            reward = reward - self.scale.reward_shift * (1 - discounts ** counted[..., None]) / (1 - discounts)
        return self.reward_scale * self.scale.divided(reward)

    # Losses

    @torch.no_grad()
    def targets(self, steps: TensorDict, stream: Stream) -> Tensor:
        """(B, K, G): r + γ Q̄(h′, π̄), by two critics that are drawn anew for every step and discount."""
        action = self.critics.action_of(self.target_actor.head(self.target_actor(steps["next_features"])), stream)
        features = torch.cat([steps["next_features"], steps["next_clock"]], dim=-1)
        values = self.value_loss.value(self.target_critics(features, action))
        drawn = stream.uniform(values[0, ..., None].expand(-1, -1, -1, 2)).movedim(-1, 0)
        pair = values.gather(0, (drawn * len(values)).long())
        following = pair.amin(dim=0) if self.actor_loss.climbs else pair.mean(dim=0)
        return steps["reward"] + self.critics.discounts * following * ~steps["last"][..., None]

    def losses(self, steps: TensorDict, targets: Tensor, stream: Stream) -> dict[str, Tensor]:
        """(B, K) each: means over the discounts and critics."""
        action = steps["action"][:, :, None].expand(-1, -1, len(self.discounts), -1)
        features, raw = torch.cat([steps["features"], steps["clock"]], dim=-1), self.actor(steps["features"])
        outputs, policy = self.critics(features, action), self.actor.head(raw)

        def chosen() -> Tensor:
            # With one optimiser for all, the actor's loss would otherwise teach the critics to flatter it.
            fixed = self.critics(features.detach(), self.critics.action_of(policy, stream), frozen=True)
            return self.value_loss.normalised(fixed)

        log_prob = policy.log_prob(within_bounds(action, self.choices))
        actor = self.actor_loss(log_prob, self.value_loss.normalised(outputs.detach()), chosen)
        actor = actor + self.output_penalty * raw.square().mean(dim=-1)
        return {"critics": self.value_loss(outputs, targets).mean(dim=(0, 3)), "actor": actor.mean(dim=2)}

    def held_out_losses(self, batch: TensorDict, stream: Stream) -> Metrics:
        if "trials" not in batch:
            return {}
        steps = self.steps_of(batch["trials"], stream)
        losses, weight = self.losses(steps, self.targets(steps, stream), stream), steps["weight"]
        return {name: (loss * weight).sum() / weight.sum() for name, loss in losses.items()}

    # The update

    def update(self, batch: Experience | TensorDict, stream: Stream) -> Metrics:
        if not isinstance(batch, Experience):
            return self._learn(batch["trials"], stream)
        assert batch.replayed is not None
        stream = self.stream("replay", self.trials_per_batch)
        records = [self._learn(trials, stream) for trials in batch.replayed.unbind(0)]
        metrics = {name: torch.stack([record[name] for record in records]) for name in records[0]}
        return metrics | {"rollout/reward": batch.rollout["reward"]}

    def _learn(self, trials: TensorDict, stream: Stream) -> Metrics:
        steps = self.steps_of(trials, stream)
        targets, weight = self.targets(steps, stream), steps["weight"]
        self.value_loss.update(targets, weight)
        losses = {name: weighted_mean(loss, weight) for name, loss in self.losses(steps, targets, stream).items()}
        self.descend("agent", self.value_weight * losses["critics"] + losses["actor"])
        with torch.no_grad():
            targeted: list[Tensor] = [*self.target_actor.parameters(), *self.target_critics.parameters()]
            torch._foreach_lerp_(targeted, [*self.actor.parameters(), *self.critics.parameters()], self.target_rate)
        metrics = {f"loss/{name}": loss.detach() for name, loss in losses.items()}
        return metrics | {"policy/value": weighted_mean(targets[..., -1], weight)}

    # Acting

    def _with_scaled_rewards(self, steps: TensorDict) -> TensorDict:
        reward = self.scale.reward(scored_reward(steps))
        return self.scale.as_logged(steps).exclude("sparse_reward").set("reward", reward)

    def _seen(self, steps: TensorDict) -> TensorDict:
        return self._with_scaled_rewards(self.scale.observations(steps))

    def prior(self, count: int) -> Belief:
        return self.encoder.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return self.encoder.condition(self._seen(context))

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.encoder.observe(belief, self._seen(transition))

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        policy = self.actor.head(self.actor(self._features(belief["latent"], self.scale(observation)))[:, -1])
        action = policy.greedy() if greedy else policy.sample(stream)
        if self.training and not greedy:  # It is collecting. Evaluation and deployment switch that off.
            action = self._explored(action, belief["position"], stream)
        return TensorDict({"action": action.clamp(-1, 1), "latent": belief["latent"]}, batch_size=[len(action)])

    def _explored(self, action: Tensor, position: Tensor, stream: Stream) -> Tensor:
        """The environments take evenly spaced shares of ε, so that some always show what the policy itself does."""
        progress = value_at(self.updates, lambda update: min(update / self.exploration_updates, 1))
        early, late = (first + (last - first) * progress for first, last in self.exploration)
        epsilon = early + (late - early) * position.to(action) / (self.episodes * self.horizon)
        epsilon = (epsilon * stream.places(action))[:, None]
        if not self.choices:
            return action + epsilon * stream.normal(action)
        return best_action(stream.uniform(action), self.choices).where(stream.uniform(epsilon) < epsilon, action)
