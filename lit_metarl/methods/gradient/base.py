"""What MAML and ProMP share: a policy that adapts to a task by steps of the policy gradient, on its own episodes.

An agent's belief holds the adapted weights, so the stored ones never change.

Shapes: N or M tasks, E episodes per step of adaptation, T steps, W weights, S observation size.
"""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, Memoryless, Spec, observe_all, scored_reward
from lit_metarl.core.errors import require_range
from lit_metarl.core.family import Scoring
from lit_metarl.core.needs import Adaptations
from lit_metarl.core.pixels import other_entries
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import episode_return
from lit_metarl.core.spaces import only_bytes
from lit_metarl.learners.base import Metrics
from lit_metarl.learners.linear_baseline import standardised_advantages, task_mean
from lit_metarl.methods.base import Method
from lit_metarl.nn.adaptable import AdaptablePolicy
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import TrialScale
from lit_metarl.nn.observations import ObservationEncoder

#: A stage's (M, E, T) scaled `observation`, `action`, `mask` and `advantage`, and whatever a method adds.
Stage = dict[str, Tensor]


class GradientMethod(Method):
    """A subclass writes `inner_objective`, `trainables` and `meta_update`.

    Args:
        policy: By default `AdaptablePolicy()`.
        adapting_episodes: E, the episodes that each step of adaptation learns from.
        step_size: α, that step's. It assumes a mean over steps, and advantages with a spread of 1.
        training_adaptations: The steps of adaptation that it is trained for.
        adaptations: Those that it takes in a new task. It samples its actions until then, and after them it stays
            as it is.
        later_step_size: In a new task, α for the steps beyond those that it was trained for. By default half of α.
        first_order: Leaves the second derivatives out of the meta-gradient.
        discount: γ.
        gae_lambda: λ.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        policy: AdaptablePolicy | None = None,
        adapting_episodes: int = 20,
        step_size: float = 0.1,
        training_adaptations: int = 1,
        adaptations: int = 3,
        later_step_size: float | None = None,
        first_order: bool = False,
        discount: float = 0.99,
        gae_lambda: float = 1.0,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        require_range(2, adapting_episodes=adapting_episodes)
        require_range(1, 100, training_adaptations=training_adaptations)
        require_range(0, adaptations=adaptations, step_size=step_size, later_step_size=later_step_size)
        require_range(0, 1, discount=discount, gae_lambda=gae_lambda)
        self.policy = self.settings["policy"] = policy or AdaptablePolicy()
        self.episodes, self.adaptations, self.trained_for = adapting_episodes, adaptations, training_adaptations
        self.step_size, self.later_step_size = step_size, step_size / 2 if later_step_size is None else later_step_size
        self.first_order, self.discount, self.gae_lambda = first_order, discount, gae_lambda
        self.needs = Adaptations(steps=training_adaptations, episodes=adapting_episodes, adapted=self._adapted_agent)

    def build(self, spec: Spec) -> None:
        self.scale, self.images = TrialScale(spec), spec.images
        self.policy.build(spec)

    def trial_episodes(self, spec: Spec) -> int:
        return self.adaptations * self.episodes + 1

    def scored_trial(self, spec: Spec, scoring: Scoring | None) -> int:
        """A protocol that is too short for one step, as a bandit's is, would score only the policy before it."""
        if scoring is None or scoring.adapting >= self.episodes:
            return super().scored_trial(spec, scoring)
        return self.adaptations * self.episodes + scoring.scored

    # The inner step

    def stage_of(self, episodes: TensorDict) -> Stage:
        """From (M, E, T) episodes."""
        mask = episodes["mask"] & ~episodes.get("diverged", ~episodes["mask"])
        observation = self.scale(episodes["observation"].where(mask[..., None], 0))
        reward, numbers = self.scale.divided(scored_reward(episodes)), other_entries(observation, self.images)
        advantage = standardised_advantages(numbers, reward, mask, self.discount, self.gae_lambda)
        return {"observation": observation, "action": episodes["action"], "mask": mask, "advantage": advantage}

    @abstractmethod
    def inner_objective(self, log_prob: Tensor, stage: Stage) -> Tensor:
        """(E, T): each step's term of J, from the log probability of its action, in one task."""

    def gradients(self, weights: Tensor, stage: Stage) -> Tensor:
        """(M, W) -> (M, W): each task's ∇J."""

        def objective(own: Tensor, steps: Stage) -> Tensor:
            log_prob = self.policy.with_weights(own, steps["observation"]).log_prob(steps["action"])
            return task_mean(self.inner_objective(log_prob, steps), steps["mask"])

        return torch.vmap(torch.func.grad(objective))(weights, stage)

    def adapted(self, weights: Tensor, stage: Stage) -> Tensor:
        """(M, W) -> (M, W): θ′ = θ + α ∇J, with a graph through ∇J unless it is `first_order`."""
        gradients = self.gradients(weights.detach() if self.first_order else weights, stage)
        return weights + self.step_size * gradients

    def trajectory(self, weights: Tensor, stages: list[Stage]) -> list[Tensor]:
        """From the (W,) weights: the (M, W) that act in each of the stages. The last stage adapts nothing."""
        each = [weights.expand(len(stages[0]["mask"]), -1)]
        for stage in stages[:-1]:
            each.append(self.adapted(each[-1], stage))
        return each

    # The outer step

    @torch.no_grad()
    def _adapted_agent(self, tasks: int, played: list[TensorDict]) -> Agent:
        weights = self.policy.weights().expand(tasks, -1)
        for episodes in played:
            weights = self.adapted(weights, self.stage_of(episodes))
        return _Adapted(self, weights)

    @abstractmethod
    def meta_update(self, stages: list[Stage]) -> Metrics:
        """Move the stored weights, through `descend`."""

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        episodes = batch["episodes"]
        returns = episode_return(episodes)
        metrics = self.meta_update([self.stage_of(stage) for stage in episodes.unbind(1)])
        return metrics | {"rollout/return_before": returns[:, 0], "rollout/return_after": returns[:, -1]}

    # Acting. A belief has the `weights`, the running `episode`, and those `finished` since the last step.

    def prior(self, count: int) -> Belief:
        assert self.spec is not None
        weights, spec = self.policy.weights().detach(), self.spec
        zeros, shape = weights.new_zeros, (count, self.episodes, spec.horizon)
        seen = torch.uint8 if only_bytes(spec.images, spec.observation_size) else None
        blank = {
            "observation": zeros(*shape, spec.observation_size, dtype=seen),
            "action": zeros(*shape, spec.action_size),
            "reward": zeros(shape),
            "mask": zeros(shape, dtype=torch.bool),
        }
        finished, counter = TensorDict(blank, batch_size=shape), zeros(count, dtype=torch.long)
        belief = {"weights": weights.expand(count, -1), "finished": finished, "episode": finished[:, 0]}
        return TensorDict(belief | {"steps": counter, "episodes": counter, "latent": zeros(count, 0)}, [count])

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        real = transition["mask"] & (belief["episodes"] < self.adaptations * self.episodes)
        episode, step = belief["episode"], transition.select("observation", "action", "mask")
        step["reward"] = scored_reward(transition)
        here = (torch.arange(episode.shape[1], device=real.device) == belief["steps"][:, None]) & real[:, None]
        episode = step.unsqueeze(1).expand(episode.shape).where(here, episode)
        belief = belief.copy().set("episode", episode).set("steps", belief["steps"] + real)
        return self._closed(belief, real & (transition["terminated"] | transition["truncated"]))

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return self._closed(belief, mask & (belief["steps"] > 0))

    def _closed(self, belief: Belief, ended: Tensor) -> Belief:
        """Put away the episodes that have `ended`. Where one is the last of E, take a step."""
        if not ended.any():
            return belief
        finished, episode, count = belief["finished"], belief["episode"], belief["episodes"]
        here = (torch.arange(self.episodes, device=count.device) == count[:, None] % self.episodes) & ended[:, None]
        finished = episode.unsqueeze(1).expand(finished.shape).where(here, finished)
        belief = belief.copy().update({"steps": belief["steps"] * ~ended, "episodes": count + ended})
        belief.set("finished", finished).set("episode", episode.copy().set("mask", episode["mask"] & ~ended[:, None]))
        if len(due := here[:, -1].nonzero()[:, 0]):
            size = torch.where(count[due] < self.trained_for * self.episodes, self.step_size, self.later_step_size)
            with torch.inference_mode(False), torch.no_grad():  # Lightning scores in a mode that has no gradients.
                step = self.gradients(belief["weights"][due], self.stage_of(finished[due]))
            belief["weights"] = belief["weights"].index_add(0, due, size[:, None].to(step) * step)
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        policy = self.policy.in_tasks(belief["weights"], self.scale(observation))
        action = policy.sample(stream)
        if greedy:  # The policy gradient of the mean action is 0.
            action = policy.greedy().where(belief["episodes"][:, None] >= self.adaptations * self.episodes, action)
        return TensorDict({"action": action}, batch_size=[len(action)])


@dataclass
class _Adapted(Memoryless):
    """Plays E episodes side by side with each task's (M, W) weights."""

    method: GradientMethod
    weights: Tensor

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        grouped = self.method.scale(observation).unflatten(0, (len(self.weights), -1))
        action = self.method.policy.in_tasks(self.weights, grouped, flatten=True).sample(stream)
        return TensorDict({"action": action}, batch_size=[len(action)])
