"""MiniGrid's rooms (Chevalier-Boisvert et al., 2023). Each is one task, which is laid out anew in every episode."""

from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from lit_metarl.core.errors import require_choice
from lit_metarl.core.lazy import from_extra
from lit_metarl.envs.adapters.from_gymnasium import GymnasiumFamily

#: A cell is three codes: its object, its colour and its state. These are how many there are of each.
_CODES = (11, 6, 3)
_FIRST_CODES = np.cumsum((0, *_CODES[:-1]))
#: Enough layouts to tell whether the mission ever changes.
_LAYOUTS = 20


def _make(room: str) -> gymnasium.Env:
    from_extra("minigrid", "minigrid")
    ids = {spec.name.removeprefix("MiniGrid-"): key for key, spec in gymnasium.registry.items() if "MiniGrid-" in key}
    require_choice("room", room, ids)
    return gymnasium.make(ids[room], disable_env_checker=True)


class Room(gymnasium.Wrapper):
    """Gives the `view` one-hot, since its numbers are codes and no pixels, and reports a paid ending as a success."""

    def __init__(self, room: str, with_mission: bool) -> None:
        env: Any = _make(room)
        if with_mission:
            env = from_extra("minigrid.wrappers", "minigrid").DictObservationSpaceWrapper(env)
        super().__init__(env)
        height, width, _ = env.observation_space["image"].shape
        self._cells, self._kept = height * width, ("direction", "mission") if with_mission else ("direction",)
        view = {"view": gymnasium.spaces.MultiBinary(self._cells * sum(_CODES))}
        self.observation_space = gymnasium.spaces.Dict(view | {key: env.observation_space[key] for key in self._kept})

    def _encoded(self, observation: dict[str, Any]) -> dict[str, Any]:
        view = np.zeros((self._cells, sum(_CODES)), np.int8)
        np.put_along_axis(view, observation["image"].reshape(self._cells, -1) + _FIRST_CODES, 1, axis=1)
        return {"view": view.ravel()} | {key: observation[key] for key in self._kept}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self._encoded(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        return self._encoded(observation), reward, terminated, truncated, {"success": terminated and float(reward) > 0}


class MiniGrid(GymnasiumFamily):
    """One of MiniGrid's rooms. A mission is observed, word by word, only if it changes. It needs the extra `minigrid`.

    Args:
        room: Its id without the prefix and the version, such as `MemoryS7`.
        horizon: Steps per episode. By default the room's limit.
        workers: Processes that share the instances.
    """

    def __init__(self, room: str, *, horizon: int | None = None, workers: int = 1) -> None:
        with closing(_make(room)) as env:
            missions = {env.reset(seed=seed)[0]["mission"] for seed in range(_LAYOUTS)}
            horizon = horizon or env.get_wrapper_attr("max_steps")
        arguments = {"room": room, "with_mission": len(missions) > 1}
        super().__init__(Room, arguments=arguments, horizon=horizon, has_success=True, workers=workers)
        self.name = f"MiniGrid {room}"
