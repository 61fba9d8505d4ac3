"""MBPO: model-based policy optimisation (Janner et al., NeurIPS 2019).

A model of the dynamics is fitted to all real transitions. SAC then learns mostly from short rollouts of that
model, which branch off real states, and so can take many updates per real step without overfitting.
The model is in `learners/dynamics.py`, and its rollouts in `data/model_based.py`.

Shapes: N rollouts, S observation size.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.agent import Spec
from lit_metarl.learners.dynamics import DynamicsModel
from lit_metarl.learners.sac import SoftActorCritic
from lit_metarl.methods.sac import SAC
from lit_metarl.runtime.random import Stream


class MBPO(SAC):
    """MBPO, in one task. The defaults are the authors'.

    Args:
        dynamics: The model. By default `DynamicsModel()`.
        learner: The policy and its critics. By default `SoftActorCritic()`.
        standardise: Standardise the policy's and critics' observations by the running moments of the batches.
    """

    data_kind = "ModelBasedDataModule"

    def __init__(
        self,
        *,
        dynamics: DynamicsModel | None = None,
        learner: SoftActorCritic | None = None,
        standardise: bool = False,
    ) -> None:
        super().__init__(learner=learner, standardise=standardise)
        self.dynamics = self.settings["dynamics"] = dynamics or DynamicsModel()

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.dynamics.build(spec)

    @torch.no_grad()
    def imagine(self, observation: Tensor, stream: Stream) -> TensorDict:
        """(N, S) -> one step of the stochastic policy in the model."""
        action = self.act(self.prior(len(observation)), observation, greedy=False, stream=stream)["action"]
        reward, following = self.dynamics.predict(observation, action, stream)
        step = {"observation": observation, "action": action, "reward": reward, "next_observation": following}
        return TensorDict(step, batch_size=[len(action)])
