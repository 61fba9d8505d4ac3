"""How well a latent tells the true task. It is for reporting: nothing learns from it or is chosen by it.

A regression is fitted on the training tasks' latents, and scored on those of other tasks by R² about the training
mean. So 1 is exact, and 0 no better than a guess. Shapes: K and N trials, Z latent size, P task parameters.
"""

import torch
from torch import Tensor

_RIDGE = 1e-3
_NEIGHBOURS = 5


def probe(fitted: Tensor, fitted_tasks: Tensor, latents: Tensor, tasks: Tensor) -> dict[str, float]:
    """From (K, Z) and (K, P) to fit, and (N, Z) and (N, P) to score. Nothing, if there is no latent or one task."""
    fitted, fitted_tasks, latents, tasks = (part.cpu().double() for part in (fitted, fitted_tasks, latents, tasks))
    varied = (fitted_tasks != fitted_tasks[0]).any(dim=0)
    if not (fitted.shape[1] and varied.any()):
        return {}
    # One scale for all of z, so that an entry which hardly moves is not blown up.
    centre, size = fitted.mean(dim=0), fitted.var(dim=0).mean().sqrt().clamp(min=1e-9)
    fitted, latents = (fitted - centre) / size, (latents - centre) / size
    spread, mean = torch.std_mean(fitted_tasks[:, varied], dim=0)
    known, wanted = ((part[:, varied] - mean) / spread for part in (fitted_tasks, tasks))
    ridge = _RIDGE * len(fitted) * torch.eye(fitted.shape[1], dtype=fitted.dtype)
    nearest = torch.cdist(latents, fitted).topk(min(_NEIGHBOURS, len(fitted)), largest=False).indices
    guesses = {
        "probe_linear": latents @ torch.linalg.solve(fitted.T @ fitted + ridge, fitted.T @ known),
        "probe_neighbours": known[nearest].mean(dim=1),
    }
    total = wanted.square().sum().clamp(min=1e-9)
    return {name: float(1 - (guess - wanted).square().sum() / total) for name, guess in guesses.items()}
