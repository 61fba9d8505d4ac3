"""MBPO: model-based policy optimisation (Janner et al., NeurIPS 2019).

A model of the dynamics is fitted to all real transitions. SAC then learns mostly from short rollouts of that
model, which branch off real states, and so can take many updates per real step without overfitting.
The model is in `learners/dynamics.py`. The DataModule says when it is fitted, and how long its rollouts are.

Shapes: N rollouts, S observation size.
"""

from collections.abc import Callable

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.needs import ModelReplay
from lit_metarl.core.random import Stream
from lit_metarl.learners.dynamics import DynamicsModel
from lit_metarl.learners.sac import SoftActorCritic
from lit_metarl.methods.off_policy.sac import SAC
from lit_metarl.nn.heads import ActionHead
from lit_metarl.nn.observations import ObservationEncoder


class MBPO(SAC):
    """MBPO, in one task. The defaults are the authors', except that the model standardises its targets.

    Args:
        dynamics: The model. By default `DynamicsModel()`.
        learner: The policy and its critics. By default `SoftActorCritic()`.
        standardise: Standardise the policy's and critics' observations by the running moments of the batches.
        observation_encoder: Replaces the encoder that is chosen from the observation space.
        action_head: Replaces the head that is chosen from the action space.
    """

    def __init__(
        self,
        *,
        dynamics: DynamicsModel | None = None,
        learner: SoftActorCritic | None = None,
        standardise: bool = False,
        observation_encoder: ObservationEncoder | None = None,
        action_head: ActionHead | None = None,
    ) -> None:
        super().__init__(
            learner=learner, standardise=standardise, observation_encoder=observation_encoder, action_head=action_head
        )
        self.dynamics = self.settings["dynamics"] = dynamics or DynamicsModel()
        self.needs = ModelReplay(model=self)

    def build(self, spec: Spec) -> None:
        super().build(spec)
        self.dynamics.build(spec)

    # The model's turn

    def fit_model(self, real: TensorDict, stream: Stream, check_signals: Callable[[], None]) -> dict[str, float]:
        return self.dynamics.fit(real, stream, check_signals)

    @torch.no_grad()
    def imagine(
        self,
        starts: Tensor,
        length: int,
        ends: Callable[[Tensor], Tensor],
        stream: Stream,
        check_signals: Callable[[], None],
    ) -> TensorDict:
        """(N, S) real observations -> the (any,) rows of the stochastic policy's rollouts in the model."""
        observation, steps = starts, []
        for _ in range(length):
            check_signals()
            if not len(observation):  # No break, as another rank's rounding may have left it one.
                continue
            action = self.act(self.prior(len(observation)), observation, greedy=False, stream=stream)["action"]
            reward, following = self.dynamics.predict(observation, action, stream)
            step = {"observation": observation, "action": action, "reward": reward, "next_observation": following}
            finite = torch.column_stack([action, reward, following]).isfinite().all(dim=1)
            steps.append(kept := TensorDict(step | {"terminated": ends(following)}, batch_size=[len(action)])[finite])
            observation = kept["next_observation"][~kept["terminated"]]
        return TensorDict.cat(steps)
