"""A tabular learner for grids and rooms. Its episodes are the histories that Algorithm Distillation copies.

It is Q-learning with planning, as in Dyna (Sutton, 1990): after each step, all its values are backed up a few times.
It knows where its moves lead, and nothing of the task. A cell that it has not entered is worth a little, which draws it
through the board until it meets a reward.

Shapes: N learners, K stages of a task, C cells, A actions.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Agent, Belief, observe_all
from lit_metarl.core.choices import best_action
from lit_metarl.core.random import Stream
from lit_metarl.envs.families.board import Board

_DISCOUNT, _SWEEPS = 0.8, 4
_CURIOSITY = 0.01


class QLearning(Agent):
    """A task has a stage for each of its cells, such as a key and then a door. A reward leads on to the next."""

    def __init__(self, board: Board) -> None:
        self._cells, self._neighbours, self._stages = (
            board.cell_observations(),
            board.neighbours(),
            board.task_size // 2,
        )

    def prior(self, count: int) -> Belief:
        """For entering a cell in a stage, (N, K, C): the reward that it expects, and the best within reach."""
        table = torch.full((count, self._stages, len(self._cells)), _CURIOSITY)
        stage = torch.zeros(count, dtype=torch.long)
        return TensorDict({"rewards": table, "values": table, "stage": stage, "latent": table[:, 0, :0]}, [count])

    def condition(self, context: TensorDict) -> Belief:
        return observe_all(self.observe, self.prior(len(context)), context)

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        return belief.copy().set("stage", belief["stage"] * ~mask)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        paid, stage, values = transition["reward"] > 0, belief["stage"], belief["values"]
        rewards = belief["rewards"].index_put((torch.arange(len(paid)), stage, transition["cell"]), paid.float())
        for _ in range(_SWEEPS):
            values = rewards.maximum(_DISCOUNT * values[..., self._neighbours].amax(dim=-1))
        after = {"rewards": rewards, "values": values, "stage": (stage + paid).clamp(max=self._stages - 1)}
        return belief.copy().update(after).where(transition["mask"], belief)

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        cell = torch.cdist(observation, self._cells).argmin(dim=1)
        values = belief["values"][torch.arange(len(cell)), belief["stage"]].gather(1, self._neighbours[cell])
        best = (1 + stream.uniform(values)) * (values == values.amax(dim=1, keepdim=True))
        return TensorDict({"action": best_action(best, (values.shape[1],))}, batch_size=[len(cell)])
