"""A user's controller, which acts before there is a policy. Shapes: N environments, S and A the sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Belief
from lit_metarl.core.errors import InputError
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import Uniform

#: From (N, S) observations and (N, A) random actions to (N, A) actions. By taking its noise from those, a controller
#: leaves the run a function of its seed, on any number of devices.
Controller = Callable[[Tensor, Tensor], Tensor]


def find_controller(path: str) -> Controller:
    try:
        controller = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"first_policy {path} cannot be imported ({error}). Check its spelling and PYTHONPATH."
        ) from None
    if not callable(controller):
        raise InputError(f"first_policy {path} is no function. Name one of the observations and random actions.")
    return controller


@dataclass(frozen=True, kw_only=True)
class Controlled(Uniform):
    controller: Controller

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        choice = super().act(belief, observation, greedy=greedy, stream=stream)
        random = choice["action"]
        action = torch.as_tensor(self.controller(observation.clone(), random)).to(random)
        if action.shape != random.shape or not (action.abs() <= 1).all():
            raise InputError(
                f"first_policy gave actions of the shape {tuple(action.shape)}, from {action.min():g} to "
                f"{action.max():g}. Give {tuple(random.shape)} numbers from -1 to 1, which stand for its bounds."
            )
        return choice.set("action", action)
