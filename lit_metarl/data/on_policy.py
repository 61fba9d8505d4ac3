"""The DataModule for on-policy methods: fresh rollouts, and a buffer of finished trials."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from tensordict import TensorDict

from lit_metarl.core.agent import Unit
from lit_metarl.core.distributed import gather_rows, own_share, world_size
from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import check_steps
from lit_metarl.core.needs import Experience, FinishedTrials, LearningAgent, Rollouts, needs_of
from lit_metarl.core.random import Stream
from lit_metarl.core.storage.checkpoint import BUFFER
from lit_metarl.core.workers import Workers
from lit_metarl.data.buffers.trials import TrialBuffer, cut_into_trials
from lit_metarl.data.loaders import Updates
from lit_metarl.data.simulated import SimulatedDataModule, TaskChoice, note_lost_buffer


class OnPolicyDataModule(SimulatedDataModule):
    """Lets the method act in a batch of environments. Each runs trial after trial, in a random training task.

    A batch is an `Experience`. A rollout may end mid-trial: the next one then begins by showing the trial
    so far to the updated encoder. The ranks share the environments, and each holds the whole buffer.

    Args:
        family: The environments, by name or class.
        episodes: Episodes per trial. Memory lasts for the trial.
        episode_steps: Cuts the episodes of training short, where little happens after so many steps. Evaluation runs
            whole ones.
        environments: How many run side by side, over all devices together.
        rollout_steps: Steps in each per update. By default those of a trial of full length.
        warm_up_steps: Environment steps before the first update. They only fill the buffer.
        buffer_trials: Finished trials that are kept for a VAE, or for replay.
        buffer_keeps: The `latest` of those, or the `first`. LDM's code keeps the first, so its decoder learns from an
            agent that still wanders, and not from one that avoids the held-out places.
        standardise: What the method standardises, by figures from random actions in the training tasks. By default
            all four, except in the library's own families.
        task_list: Which of the family's lists of tasks to use. By default its first.
        task_count: The length of that list. By default 200, unless the list is fixed.
        train_tasks: A count, a fraction or a list of task indices. By default all that are left.
        val_tasks: The validation tasks, given in the same way. By default the list's own, or else a tenth.
            An expert, which names its `train_tasks` and is tested on them, has none.
        test_tasks: The test tasks, given in the same way, or `train` to score the training tasks. By default the
            list's own, or else a fifth.
        shuffle_tasks: Draw counts and fractions at random. Otherwise the last tasks are the test tasks.
        task_seed: Seeds the split and all evaluation draws. It is apart from the training seed.
    """

    kind = "OnPolicyDataModule"

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        episodes: int = 2,
        episode_steps: int | None = None,
        environments: int = 16,
        rollout_steps: int | None = None,
        warm_up_steps: int = 0,
        buffer_trials: int = 10_000,
        buffer_keeps: Literal["latest", "first"] = "latest",
        standardise: Sequence[Unit] | None = None,
        task_list: str | None = None,
        task_count: int | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] | None = None,
        test_tasks: int | float | list[int] | Literal["train"] | None = None,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
    ) -> None:
        require_range(1, episodes=episodes, environments=environments, rollout_steps=rollout_steps)
        require_range(1, buffer_trials=buffer_trials, episode_steps=episode_steps)
        require_range(0, warm_up_steps=warm_up_steps)
        tasks = TaskChoice(task_list, task_count, train_tasks, val_tasks, test_tasks, shuffle_tasks, task_seed)
        require_choice("buffer_keeps", buffer_keeps, ("latest", "first"))
        self.warm_up_steps, self.buffer_trials, self.buffer_keeps = warm_up_steps, buffer_trials, buffer_keeps
        super().__init__(family, tasks, episodes, environments, standardise, episode_steps)
        self.rollout_steps = rollout_steps or episodes * self.spec.horizon
        check_steps("environments, episodes and rollout_steps", environments * self.rollout_steps)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._buffer = TrialBuffer(self.buffer_trials, replaces=self.buffer_keeps == "latest")
        self._unfinished: TensorDict | None = None

    # Collecting

    def train_dataloader(self) -> Updates:
        method = self.method
        replay = needs_of(method, Rollouts).replay
        if replay is not None and not world_size() <= replay.trials <= self.buffer_trials:
            raise InputError(
                f"trials_per_batch is {replay.trials}. It must be at least the number of devices "
                f"({world_size()}) and at most buffer_trials ({self.buffer_trials})."
            )
        return self.updates(lambda _: self.collect(method))

    def collect(self, method: LearningAgent) -> Experience:
        """The next batch. Rollouts come first that warm up, and that fill the buffer enough to draw from it."""
        choices = torch.tensor(self.split["train"]).expand(self.environments, -1)
        needs = needs_of(method, Rollouts)
        workers = self._workers(method, choices, needs.relabeller(self.environments) if needs.relabeller else None)
        experience, replay = self._roll_out(workers, method), needs.replay
        while self.env_steps < self.warm_up_steps or (replay and len(self._buffer) < replay.trials):
            experience = self._roll_out(workers, method)
        if replay is not None:
            stream = Stream(method.seed, "replay", self._collector.rollouts)
            experience.replayed = self._replay(replay, workers, stream)
        return experience

    def _roll_out(self, workers: Workers, method: LearningAgent) -> Experience:
        longest = 0 if self._collector.state is None else int(self._collector.state["position"].max())
        history = self._unfinished[:, :longest].exclude("task") if longest and self._unfinished is not None else None
        rollout, belief = self._run(workers, method.seed, history, self.rollout_steps)
        rollout["trial"], trials, finished, self._unfinished = cut_into_trials(
            rollout, self._unfinished, self.episodes * self.spec.horizon
        )
        if (needs := needs_of(method, Rollouts)).replay is not None:
            for unreal in {"imagined", "diverged"}.intersection(finished.keys()):
                finished = finished[~finished[unreal].any(dim=1)].exclude(unreal)
            self._buffer.add(gather_rows(finished).to(method.device))
        state = self._collector.state
        assert state is not None
        following = state.select("observation", "step", "episode").set("latent", belief["latent"])
        if not needs.with_trials:
            trials = trials[:, :0]
        elif self.family.terminates:  # An encoder would run over all the padding.
            trials = trials[..., : int(rollout["position"].max()) + 1]
        return Experience(rollout.exclude("task"), following, trials.exclude("task"), None)

    def _replay(self, replay: FinishedTrials, workers: Workers, stream: Stream) -> TensorDict:
        trials = self._buffer.sample(replay.batches, replay.trials, stream, replay.window)[:, own_share(replay.trials)]
        return (
            trials.set("task_parameters", workers.tasks[trials["task"]])
            if replay.with_tasks
            else trials.exclude("task")
        )

    # Checkpoints

    def _pack(self) -> dict[str, Any]:
        state = super()._pack() | {BUFFER: self._buffer.state_dict()}
        return state if self._unfinished is None else state | {"unfinished": gather_rows(self._unfinished).to_dict()}

    def _unpack(self, state: dict[str, Any], method: LearningAgent, workers: Workers) -> None:
        super()._unpack(state, method, workers)
        unfinished = TensorDict(state["unfinished"], batch_size=state["unfinished"]["mask"].shape)
        unfinished = method.to_own_device(unfinished[own_share(self.environments)])
        assert self._collector.state is not None
        # Trials that could not be restored have begun anew.
        self._unfinished = unfinished if self._collector.state["position"].any() else unfinished.zero_()
        if BUFFER in state:
            self._buffer.load_state_dict(state[BUFFER], method.to_own_device)
        elif needs_of(method, Rollouts).replay is not None:
            note_lost_buffer(method)
