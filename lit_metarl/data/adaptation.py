"""The DataModule for methods that adapt by gradient: fresh episodes before and after each step."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import torch
from tensordict import TensorDict

from lit_metarl.core.agent import Unit
from lit_metarl.core.distributed import gather, own_share
from lit_metarl.core.errors import require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import check_steps
from lit_metarl.core.needs import Adaptations, LearningAgent, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.rollout import run_episode
from lit_metarl.data.loaders import Updates
from lit_metarl.data.simulated import SimulatedDataModule, TaskChoice


class AdaptationDataModule(SimulatedDataModule):
    """Draws M training tasks for each update. In each, the method plays E episodes, adapts, and plays E more.

    All M × E episodes of a stage run side by side. The ranks share the tasks.

    Args:
        family: The environments, by name or class.
        tasks_per_batch: M, over all devices together.
        standardise: What the method standardises, by figures from random actions in the training tasks. By default
            all four, except in the library's own families.
        task_list: Which of the family's lists of tasks to use. By default its first.
        task_count: The length of that list. By default 200, unless the list is fixed.
        train_tasks: A count, a fraction or a list of task indices. By default all that are left.
        val_tasks: The validation tasks, given in the same way. By default the list's own, or else a tenth.
        test_tasks: The test tasks, given in the same way, or `train` to score the training tasks. By default the
            list's own, or else a fifth.
        shuffle_tasks: Draw counts and fractions at random. Otherwise the last tasks are the test tasks.
        task_seed: Seeds the split and all evaluation draws. It is apart from the training seed.
    """

    kind = "AdaptationDataModule"

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        tasks_per_batch: int = 20,
        standardise: Sequence[Unit] | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] | None = None,
        test_tasks: int | float | list[int] | Literal["train"] | None = None,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
    ) -> None:
        require_range(1, tasks_per_batch=tasks_per_batch)
        tasks = TaskChoice(task_list, task_count, train_tasks, val_tasks, test_tasks, shuffle_tasks, task_seed)
        self.tasks_per_batch = tasks_per_batch
        # It learns from no trials, and no environment outlasts an update.
        super().__init__(family, tasks, episodes=0, environments=1, standardise=standardise)

    def shared_counts(self) -> dict[str, int]:
        return {"tasks_per_batch": self.tasks_per_batch}

    def train_dataloader(self) -> Updates:
        needs = needs_of(self.method, Adaptations)
        steps = self.tasks_per_batch * (needs.steps + 1) * needs.episodes * self.spec.horizon
        check_steps("tasks_per_batch and adapting_episodes", steps)
        return self.updates(partial(self.collect, self.method))

    def collect(self, method: LearningAgent, update: int) -> TensorDict:
        """This rank's (M,) tasks, with their (M, stages, E, T) `episodes`."""
        needs, total, own = needs_of(method, Adaptations), self.tasks_per_batch, own_share(self.tasks_per_batch)
        train, count = torch.tensor(self.split["train"]), own.stop - own.start
        chosen = train[Stream(method.seed, "tasks", update).integers(torch.tensor([len(train)]), total)[0, own]]
        tasks = self.tasks[chosen].to(method.device, method.dtype).repeat_interleave(needs.episodes, dim=0)
        share = slice(own.start * needs.episodes, own.stop * needs.episodes), total * needs.episodes
        stages: list[TensorDict] = []
        for stage in range(needs.steps + 1):
            named = partial(Stream, method.seed, "rollout", update, stage, device=method.device, share=share)
            agent = needs.adapted(count, stages)
            draws: dict[str, Any] = {"stream": named("actions"), "starts": named("starts")}
            played, _ = run_episode(agent, agent.prior(len(tasks)), self._running, tasks, greedy=False, **draws)
            stages.append(played.unflatten(0, (count, needs.episodes)))
        episodes = TensorDict.stack(stages, dim=1)
        real, void = episodes["mask"], episodes.get("diverged", None)
        diverged = None if void is None else int(gather((void & real).sum()[None]).sum())
        self.count_steps(int(gather(real.sum()[None]).sum()), diverged)
        return TensorDict({"episodes": episodes}, batch_size=[count])

    def _pack(self) -> dict[str, Any]:
        return {"env_steps": self.env_steps, "diverged": self.diverged}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env_steps, self.diverged = state["env_steps"], state["diverged"]
