"""POPGym's games of memory (Morad et al., 2023). Each is one task, which hides something new in every episode."""

from contextlib import closing

import gymnasium

from lit_metarl.core.errors import require_choice
from lit_metarl.core.lazy import from_extra
from lit_metarl.envs.adapters.from_gymnasium import GymnasiumFamily


class POPGym(GymnasiumFamily):
    """One of POPGym's games. It needs the extra `popgym`.

    Args:
        game: Its name and level, such as `RepeatPreviousEasy`.
        horizon: Steps per episode. By default as many as the game can last.
        workers: Processes that share the instances.
    """

    def __init__(self, game: str, *, horizon: int | None = None, workers: int = 1) -> None:
        from_extra("popgym", "popgym")
        ids = {spec.name.removeprefix("popgym-"): key for key, spec in gymnasium.registry.items() if "popgym-" in key}
        require_choice("game", game, ids)
        with closing(gymnasium.make(ids[game], disable_env_checker=True)) as env:
            horizon = horizon or env.get_wrapper_attr("max_episode_length")
        super().__init__(f"popgym:{ids[game]}", horizon=horizon, workers=workers)
        self.name = f"POPGym {game}"
