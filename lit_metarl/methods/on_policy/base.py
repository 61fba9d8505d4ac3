"""What on-policy methods share: a policy that acts on a latent, and a learner that trains it on fresh rollouts.

Shapes: N environments, R steps of a rollout, L the size of a belief's latent.
"""

from abc import abstractmethod
from functools import partial
from typing import Any

from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief, Spec
from lit_metarl.core.distributed import world_size
from lit_metarl.core.errors import InputError
from lit_metarl.core.needs import Experience, Needs, Rollouts
from lit_metarl.core.random import Stream
from lit_metarl.learners.base import Metrics, Trainable
from lit_metarl.learners.policy_gradient import PolicyGradient, at_steps
from lit_metarl.learners.ppo import PPO
from lit_metarl.methods.base import Method
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.normalisers import TrialScale
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.trial_encoder import TrialEncoder


class OnPolicyMethod(Method):
    """A subclass writes `build` and how its belief grows. Every belief has a `latent`."""

    needs: Needs = Rollouts()
    #: How many standard normal numbers `policy_latent` takes.
    noise_size = 0

    def __init__(
        self,
        policy: ActorCritic | None,
        learner: PolicyGradient | None,
        observation_encoder: ObservationEncoder | None,
        action_head: ActionHead | None,
    ) -> None:
        super().__init__(observation_encoder, action_head)
        self.policy = self.settings["policy"] = policy or ActorCritic()
        self.learner = self.settings["learner"] = learner or PPO()
        if self.policy.clock and self.learner.time_limit == "bootstrap":
            raise InputError(
                "The critic has a clock, so it has no value for what follows a trial's last step. "
                "Set the learner's time_limit to terminal, or turn clock off."
            )

    def _build(self, spec: Spec) -> None:
        self.scale = TrialScale(spec)
        super()._build(spec)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            trainer: Any = self.trainer
            self.check_rollouts(trainer.datamodule.environments, trainer.datamodule.rollout_steps)

    def check_rollouts(self, environments: int, steps: int) -> None:
        """Refuse rollouts of this size, over all ranks, if it cannot learn from them."""
        self.learner.check_rollouts(environments // world_size(), steps)

    # What a subclass may change

    def policy_latent(self, latent: Tensor, noise: Tensor) -> Tensor:
        """What the policy sees of a belief's (..., L) latent."""
        return latent

    def trained_encoder(self) -> TrialEncoder | None:
        """The encoder that the RL loss reaches."""
        return None

    # Learning

    def trainables(self) -> dict[str, Trainable]:
        return self.learner.trainables(self.policy, self.trained_encoder())

    def update(self, batch: Experience, stream: Stream) -> Metrics:
        scale, encoder = self.scale, self.trained_encoder()
        rollout, following = scale.observations(batch.rollout), scale.observations(batch.following)
        trials = batch.trials if encoder is None else scale.rows(batch.trials)
        rollout["latent"] = self.policy_latent(rollout["latent"], rollout["noise"])
        for steps, key in ((rollout, "next_latent"), (following, "latent")):
            steps[key] = self.policy_latent(steps[key], self._noise(steps[key], stream))

        def latents(environments: Tensor, steps: TensorDict) -> Tensor:
            if encoder is None:
                return steps["latent"]
            return self.policy_latent(at_steps(encoder(trials[environments]), steps), steps["noise"])

        rollout["reward"], paid = scale.divided(rollout["reward"]), scale.divided(batch.trials["reward"])
        seen = Experience(rollout, following, batch.trials.copy().set("reward", paid), None)
        descend = partial(self.descend, tuple(self.learner.trainables(self.policy, encoder)))
        metrics = self.learner.update(self.policy, seen, latents, self.updates, stream, descend)
        return metrics | {"rollout/reward": batch.rollout["reward"]}

    # Acting

    def _noise(self, latent: Tensor, stream: Stream) -> Tensor:
        return stream.normal(latent[..., : self.noise_size]) if self.noise_size else latent[..., :0]

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        latent = belief["latent"]
        noise = self._noise(latent, stream)
        features = self.policy.features(self.scale(observation), self.policy_latent(latent, noise))
        action, choice = self.policy.act(features, greedy=greedy, stream=stream)
        kept = {"action": action, "choice": choice, "latent": latent, "noise": noise}
        return TensorDict(kept, batch_size=[len(action)])


class RecurrentMethod(OnPolicyMethod):
    """Its belief is a `TrialEncoder`'s."""

    def __init__(self, policy: ActorCritic | None, learner: PolicyGradient | None, *ends: Any) -> None:
        super().__init__(policy, learner, *ends)
        if self.policy.latent_embedding == 0:
            raise InputError("The policy's latent_embedding is 0, so it would have no memory. Use TaskBlind for that.")

    @property
    @abstractmethod
    def memory(self) -> TrialEncoder: ...

    def prior(self, count: int) -> Belief:
        return self.memory.prior(count)

    def condition(self, context: TensorDict) -> Belief:
        return self.memory.condition(self.scale.rows(context))

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        return self.memory.observe(belief, self.scale.rows(transition))
