"""MBPO's model: an ensemble of Gaussians over the reward and the change of the observation (Chua et al., 2018).

    loss:  Σ_members mean((μ - y)² exp(-v) + v) + 0.01 Σ(v⁺ - v⁻) + Σ_layers w ½‖W‖²

The authors take y in its own units. Then the widest entries rule the holdout error, which ends a fit and chooses the
elites, and a narrow one such as a robot's height is hardly learned. So by default y is standardised.

The likelihood also lets a member give up on hard rows, such as a foot's impact, by calling them noise: their
gradient shrinks with exp(-v). Weighting each term by a constant exp(βv) undoes that (Seitzer et al., 2022).

Shapes: E members, B rows, I = observation size + action size, O = 1 + observation size.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import pairwise

import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from lit_metarl.core.agent import Spec
from lit_metarl.core.distributed import average, own_share, world_size
from lit_metarl.core.errors import InputError, TrainingDiverged, require_range
from lit_metarl.core.random import Stream
from lit_metarl.core.repeating import repeated
from lit_metarl.core.settings import Configurable
from lit_metarl.nn.mlp import check_widths
from lit_metarl.nn.observations import refuse_images

_BOUNDS_WEIGHT = 0.01
_LEAST_GAIN = 0.01
_BATCHES_PER_SIGNAL_CHECK = 16


class DynamicsModel(Configurable, nn.Module):
    """The ensemble, as one batched network. The defaults are those of MBPO's authors, but for `standardise_targets`.

    Args:
        members: E.
        elites: How many of them, the best on the holdout, make the predictions.
        hidden_sizes: Widths of the swish layers.
        learning_rate: Adam's.
        weight_decay: w of the last layer. The first has a quarter of it, the second half, the others three quarters.
        batch_size: Rows per member and step, over all devices together.
        holdout_every: One row in so many is held out, and the same rows in every fit.
        holdout_rows: But at most so many of the latest. Older ones are trained on.
        patience: A fit stops after so many passes in a row in which no member gains 1% on the holdout.
        most_batches: It also stops after so many steps.
        standardise_targets: Bring each entry of y to mean 0 and spread 1, anew at each fit.
        beta: β. With 0 the loss is the likelihood, and with 1 the means learn as from a squared error.
    """

    shift: Tensor
    divisor: Tensor
    target_shift: Tensor
    target_scale: Tensor
    adam_moments: Tensor
    adam_steps: Tensor
    elite_members: Tensor

    def __init__(
        self,
        *,
        members: int = 7,
        elites: int = 5,
        hidden_sizes: Sequence[int] = (200, 200, 200, 200),
        learning_rate: float = 1e-3,
        weight_decay: float = 1e-4,
        batch_size: int = 256,
        holdout_every: int = 5,
        holdout_rows: int = 5000,
        patience: int = 6,
        most_batches: int | None = None,
        standardise_targets: bool = True,
        beta: float = 0.0,
    ) -> None:
        super().__init__()
        check_widths(hidden_sizes)
        require_range(1, members=members, batch_size=batch_size, holdout_rows=holdout_rows)
        require_range(1, patience=patience, most_batches=most_batches)
        require_range(1, members, elites=elites)
        require_range(2, holdout_every=holdout_every)
        require_range(0, learning_rate=learning_rate, weight_decay=weight_decay)
        require_range(0, 1, beta=beta)
        self.members, self.elites, self.hidden_sizes, self.beta = members, elites, hidden_sizes, beta
        self.learning_rate, self.weight_decay, self.batch_size = learning_rate, weight_decay, batch_size
        self.holdout_every, self.holdout_rows = holdout_every, holdout_rows
        self.patience, self.most_batches, self.standardise_targets = patience, most_batches, standardise_targets

    # The network

    def build(self, spec: Spec) -> None:
        refuse_images(spec, "MBPO's DynamicsModel", "Use SAC, which needs no model")
        inputs, outputs = sum(spec.sizes), 1 + spec.observation_size
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([inputs, *self.hidden_sizes, 2 * outputs]):
            drawn = nn.init.trunc_normal_(torch.empty(self.members, before, after))
            self.weights.append(drawn / (2 * math.sqrt(before)))
            self.biases.append(torch.zeros(self.members, 1, after))
        self.highest, self.lowest = (nn.Parameter(torch.full([outputs], bound)) for bound in (0.5, -10.0))
        self.register_buffer("shift", torch.zeros(inputs))
        self.register_buffer("divisor", torch.ones(inputs))
        self.register_buffer("target_shift", torch.zeros(outputs))
        self.register_buffer("target_scale", torch.ones(outputs))
        # Adam goes on from fit to fit. A new one would open with full-size steps on weights that have converged.
        self.register_buffer("adam_moments", torch.zeros(2, sum(each.numel() for each in self.parameters())))
        self.register_buffer("adam_steps", torch.zeros((), dtype=torch.long))
        self.register_buffer("elite_members", torch.arange(self.elites))
        self.requires_grad_(False)  # Only a copy is ever trained.

    def forward(self, inputs: Tensor, members: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """(members, B, I) -> the mean and log variance, each (members, B, O)."""
        hidden = (inputs - self.shift) / self.divisor
        for index, (weight, bias) in enumerate(zip(self.weights.parameters(), self.biases.parameters(), strict=True)):
            hidden = torch.baddbmm(bias[members], silu(hidden) if index else hidden, weight[members])
        mean, log_variance = hidden.chunk(2, dim=-1)
        log_variance = self.highest - softplus(self.highest - log_variance)
        return mean, self.lowest + softplus(log_variance - self.lowest)

    @torch.no_grad()
    def predict(self, observation: Tensor, action: Tensor, stream: Stream) -> tuple[Tensor, Tensor]:
        """The (B,) reward and the next observation, each row sampled from one elite. They take random equal shares."""
        inputs, count = torch.cat([observation, action], dim=-1), len(observation)
        order = stream.uniform(inputs[:, 0]).argsort()
        groups = order[torch.arange(math.ceil(count / self.elites) * self.elites, device=order.device) % count]
        members = self.elite_members[stream.uniform(inputs.new_empty(self.elites)).argsort()]
        outputs = self(inputs[groups].unflatten(0, (self.elites, -1)), members)
        mean, log_variance = (part.flatten(end_dim=1)[order.argsort()] for part in outputs)
        drawn = self.target_shift + self.target_scale * (mean + (log_variance / 2).exp() * stream.normal(mean))
        return drawn[:, 0], observation + drawn[:, 1:]

    # Losses

    def loss(self, inputs: Tensor, targets: Tensor, rows: float) -> Tensor:
        """On (E, B, I) and (E, B, O), which are this rank's share of a batch with so many `rows` per rank."""
        mean, log_variance = self(inputs)
        terms = (mean - targets).square() * (-log_variance).exp() + log_variance
        errors = (terms * (self.beta * log_variance.detach()).exp()).mean(dim=-1).sum() / rows
        shares = [*(min(index + 1, 3) / 4 for index in range(len(self.hidden_sizes))), 1]
        decay = sum(share * weight.square().sum() for share, weight in zip(shares, self.weights, strict=True))
        return errors + _BOUNDS_WEIGHT * (self.highest - self.lowest).sum() + self.weight_decay * decay / 2

    @torch.no_grad()
    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """(B, I) and (B, O) -> (E, O) mean squared errors. They are the same on all ranks, which decide by them."""
        own = (self(inputs.expand(self.members, -1, -1))[0] - targets).square().mean(dim=1)
        return average([own])[0]

    # Fitting

    def held_out(self, count: int) -> Tensor:
        """(count,): which rows of a buffer. None of them was trained on while the buffer was shorter."""
        places = torch.arange(count, device=self.shift.device)
        return (places % self.holdout_every == 0) & (places >= count - self.holdout_every * self.holdout_rows)

    def fit(self, rows: TensorDict, stream: Stream, check_signals: Callable[[], None]) -> dict[str, float]:
        """Go on from the present weights, on all (any,) real rows. They change only at the end."""
        inputs = torch.cat([rows["observation"], rows["action"]], dim=-1)
        targets = torch.cat([rows["reward"][:, None], rows["next_observation"] - rows["observation"]], dim=-1)
        held = self.held_out(len(rows))
        if held.all():
            raise InputError("The model has no rows to train on. Raise data.warm_up_steps.")
        best = deepcopy(self)
        spread, best.shift = torch.std_mean(inputs[~held], dim=0, correction=0)
        best.divisor = spread.where(spread > 1e-6, 1)
        if self.standardise_targets:
            best.target_scale, best.target_shift = torch.std_mean(targets[~held], dim=0, correction=0)
            targets = (targets - best.target_shift) / best.target_scale.where(best.target_scale > 0, 1)
        holdout, inputs, targets = (inputs[held], targets[held]), inputs[~held], targets[~held]
        learner = deepcopy(best).requires_grad_()

        best_errors, idle, passes = best.errors(*holdout).mean(dim=1), 0, 0
        for _ in learner._passes(inputs, targets, stream, check_signals):
            errors = learner.errors(*holdout).mean(dim=1)
            better = errors < (1 - _LEAST_GAIN) * best_errors
            best._adopt(learner, better)
            best_errors, idle, passes = errors.where(better, best_errors), 0 if better.any() else idle + 1, passes + 1
            if idle >= self.patience:
                break
        if not errors.isfinite().all():
            raise TrainingDiverged("The model's error turned NaN or infinite. Lower its learning rate.")
        elite_errors, best.elite_members = best_errors.topk(self.elites, largest=False)
        self.load_state_dict(best.state_dict())
        unexplained = self._unexplained(*holdout, targets.var(dim=0, correction=0))
        return {"model/error": float(elite_errors.mean()), "model/passes": passes} | unexplained

    def _unexplained(self, inputs: Tensor, targets: Tensor, variance: Tensor) -> dict[str, float]:
        """The elites' error in each entry, as a share of its (O,) variance. At 1 they know only its mean."""
        shares = (self.errors(inputs, targets)[self.elite_members].mean(dim=0) / variance).where(variance > 0, 0)
        names = ["reward", *(f"observation_{entry}" for entry in range(len(shares) - 1))]
        return {f"model/unexplained/{name}": share for name, share in zip(names, shares.tolist(), strict=True)}

    def _optimiser(self) -> torch.optim.Adam:
        """Its moments are views of `adam_moments`, which checkpoints hold."""
        parameters = list(self.parameters())
        optimiser = torch.optim.Adam(parameters, self.learning_rate, fused=True)
        pieces = self.adam_moments.split([each.numel() for each in parameters], dim=1)
        for parameter, (first, second) in zip(parameters, pieces, strict=True):
            moments = {"exp_avg": first.view_as(parameter), "exp_avg_sq": second.view_as(parameter)}
            optimiser.state[parameter] = moments | {"step": self.adam_steps.float()}
        return optimiser

    def _passes(
        self, inputs: Tensor, targets: Tensor, stream: Stream, check_signals: Callable[[], None]
    ) -> Iterator[None]:
        """Train, each member on a bootstrap sample of its own, and yield after every pass."""
        optimiser, steps = self._optimiser(), 0
        samples = stream.integers(torch.full([self.members], len(inputs), device=inputs.device), len(inputs))
        while steps != self.most_batches:
            shuffled = samples.gather(1, stream.uniform(inputs.new_empty(samples.shape)).argsort(dim=1))
            for batch in shuffled.split(self.batch_size, dim=1):
                if steps % _BATCHES_PER_SIGNAL_CHECK == 0:
                    check_signals()
                own = batch[:, own_share(batch.shape[1])]
                step = optimiser, inputs[own], targets[own], batch.shape[1] / world_size()
                if batch.shape[1] == self.batch_size:
                    repeated(DynamicsModel._descend, self, *step)
                else:  # A pass's last batch has another size in every fit, so a recording of it would not pay.
                    self._descend(*step)
                if (steps := steps + 1) == self.most_batches:
                    break
            yield

    def _descend(self, optimiser: torch.optim.Adam, inputs: Tensor, targets: Tensor, rows: float) -> None:
        parameters = list(self.parameters())
        with torch.enable_grad():
            gradients = torch.autograd.grad(self.loss(inputs, targets, rows), parameters)
        for parameter, gradient in zip(parameters, average(gradients), strict=True):
            parameter.grad = gradient.contiguous()
        optimiser.step()
        self.adam_steps += 1

    @torch.no_grad()
    def _adopt(self, other: "DynamicsModel", members: Tensor) -> None:
        """Take its weights where the (E,) `members` is true, and its bounds and optimiser, which all share."""
        for own, theirs in zip([*self.weights, *self.biases], [*other.weights, *other.biases], strict=True):
            own.copy_(theirs.where(members[:, None, None], own))
        for name in ("highest", "lowest", "adam_moments", "adam_steps"):
            getattr(self, name).copy_(getattr(other, name))
