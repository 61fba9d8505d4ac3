"""How far the posteriors from an agent's own episodes lie from those of the logs. Shapes: K tasks, Z latent size."""

from dataclasses import replace

import torch
from torch import Tensor

from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.evaluation.protocols import Trials
from lit_metarl.methods.context import ContextMethod
from lit_metarl.nn.posteriors import Gaussian


def _within_and_between(first: Gaussian, second: Gaussian) -> tuple[Tensor, Tensor]:
    """The mean KL(first ‖ second) over pairs of the same task, and of different ones."""
    pairs = Gaussian(first.mean[:, None], first.variance[:, None]).divergence(second)
    same = torch.eye(len(pairs), dtype=torch.bool, device=pairs.device)
    return pairs[same].mean(), pairs[~same].mean()


def latent_shift(trials: Trials) -> dict[str, float]:
    """Nothing, unless there are logs, a posterior and two tasks to compare.

    Every context has the data's `context_size` rows, since a posterior narrows with their number.
    """
    method, data, count = trials.agent, trials.data, len(trials.indices)
    probabilistic = isinstance(method, ContextMethod) and method.encoder.probabilistic
    if not (probabilistic and isinstance(data, OfflineDataModule) and count > 1):
        return {}
    assert isinstance(method, ContextMethod)
    logged, again = (
        method.posterior(method.to_own_device(data.contexts(trials.indices, stream)))
        for stream in map(trials.stream, ("shift", "shift again"))
    )
    # The episodes that the scored one would adapt from.
    exploring = max(trials.episodes - 1, 1)
    own = replace(trials, episodes=exploring).run("online").flatten(1)
    real = own["mask"].byte().argsort(dim=1, descending=True, stable=True)
    drawn = trials.stream("shift rows").integers(own["mask"].sum(dim=1), data.context_size)
    online = method.posterior(own.gather(1, real.gather(1, drawn)))

    within, between = _within_and_between(logged, again)
    online_within, online_between = _within_and_between(online, logged)
    figures = {
        "offline_to_prior": logged.divergence().mean(),
        "online_to_prior": online.divergence().mean(),
        "offline_within": within,
        "offline_between": between,
        "online_within": online_within,
        "online_between": online_between,
        "share": (online_within - within) / (between - within),
    }
    return {name: float(value) for name, value in figures.items()}
