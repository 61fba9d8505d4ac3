"""RL²: fast reinforcement learning via slow reinforcement learning (Duan et al., 2016; Wang et al., 2016).

A recurrent network sees every action, observation and reward of a trial, and is trained end to end on
the trial's return. Whatever it learns about a task, it holds in its memory. There is no other loss.
"""

from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.learners.policy_gradient import PolicyGradient
from lit_metarl.methods.on_policy.base import RecurrentMethod
from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.trial_encoder import TrialEncoder


class RL2(RecurrentMethod):
    """RL², with the encoder that VariBAD's authors give it.

    Args:
        encoder: Remembers the trial. By default `TrialEncoder(latent_size=128)`.
        policy: The actor and critic. By default one layer of 128, on the raw observation and latent.
        learner: Trains both. By default `PPO()`.
        rectify: Pass the encoder's heads through a ReLU.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        encoder: TrialEncoder | None = None,
        policy: ActorCritic | None = None,
        learner: PolicyGradient | None = None,
        rectify: bool = True,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        plain = ActorCritic(hidden_sizes=(128,), observation_embedding=None, latent_embedding=None, standardise=())
        super().__init__(policy or plain, learner, observation_encoder, action_head)
        self.encoder = self.settings["encoder"] = encoder or TrialEncoder(latent_size=128)
        self.rectify = rectify

    def build(self, spec: Spec) -> None:
        self.encoder.build(spec)
        self.policy.build(spec, 2 * self.encoder.latent_size)

    @property
    def memory(self) -> TrialEncoder:
        return self.encoder

    def policy_latent(self, latent: Tensor, noise: Tensor) -> Tensor:
        return latent.relu() if self.rectify else latent

    def trained_encoder(self) -> TrialEncoder:
        return self.encoder
