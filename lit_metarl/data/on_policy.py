"""The DataModule for on-policy methods: fresh rollouts, and a buffer of finished trials."""

import copy
from typing import Any, Literal

import torch
from pytorch_lightning.utilities import rank_zero_warn
from tensordict import TensorDict

from lit_metarl.agent import Experience, Replay, Spec
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.folders import MAX_TASKS
from lit_metarl.data.loaders import Updates
from lit_metarl.data.trials import TrialBuffer, cut_into_trials
from lit_metarl.envs.family import TaskFamily
from lit_metarl.envs.registry import make_family
from lit_metarl.envs.splits import split_tasks
from lit_metarl.rollout import Streams, Workers
from lit_metarl.runtime.checkpoint import BUFFER
from lit_metarl.runtime.distributed import gather_rows, own_share, world_size
from lit_metarl.runtime.errors import InputError, require_range
from lit_metarl.runtime.random import Stream
from lit_metarl.runtime.settings import defaults, describe


class OnPolicyDataModule(TaskDataModule):
    """Lets the method act in a batch of environments. Each runs trial after trial, in a random training task.

    A batch is an `Experience`. A rollout may end mid-trial: the next one then begins by showing the trial
    so far to the updated encoder. The ranks share the environments, and each holds the whole buffer.

    Args:
        family: The environments, by name or class.
        episodes: Episodes per trial. Memory lasts for the trial.
        environments: How many run side by side, over all devices together.
        rollout_steps: Steps in each per update. By default those of a trial of full length.
        warm_up_steps: Environment steps before the first update. They only fill the buffer.
        buffer_trials: Finished trials that are kept for a VAE.
        task_list: Which of the family's lists of tasks to use. By default its first.
        task_count: The length of that list. By default all goals of a grid, and 200 elsewhere.
        train_tasks: A count, a fraction or a list of task indices. By default all that are left.
        val_tasks: Likewise. By default the grid's own, and a tenth elsewhere. An expert, which names its
            `train_tasks` and is tested on them, has none.
        test_tasks: Likewise, or `train` to score the training tasks. By default the grid's own, and a
            fifth elsewhere.
        shuffle_tasks: Draw counts and fractions at random. Otherwise the last tasks are the test tasks.
        task_seed: Seeds the split and all evaluation draws. It is apart from the training seed.
    """

    kind = "OnPolicyDataModule"
    protocols = ("online",)
    family: TaskFamily

    def __init__(
        self,
        family: TaskFamily | str,
        *,
        episodes: int = 2,
        environments: int = 16,
        rollout_steps: int | None = None,
        warm_up_steps: int = 0,
        buffer_trials: int = 10_000,
        task_list: str | None = None,
        task_count: int | None = None,
        train_tasks: int | float | list[int] | None = None,
        val_tasks: int | float | list[int] | None = None,
        test_tasks: int | float | list[int] | Literal["train"] | None = None,
        shuffle_tasks: bool = True,
        task_seed: int = 0,
    ) -> None:
        super().__init__()
        require_range(1, episodes=episodes, environments=environments, rollout_steps=rollout_steps)
        require_range(1, buffer_trials=buffer_trials)
        require_range(0, warm_up_steps=warm_up_steps)
        require_range(1, MAX_TASKS, task_count=task_count)
        require_range(0, 2**32 - 1, task_seed=task_seed)
        self.family = family = make_family(family)
        self.episodes, self.environments, self.task_seed = episodes, environments, task_seed
        self.rollout_steps = rollout_steps or episodes * family.horizon
        self.warm_up_steps, self.buffer_trials = warm_up_steps, buffer_trials

        self.tasks = family.task_list(task_list or next(iter(family.task_lists)), task_count or family.task_count)
        if task_count not in (None, len(self.tasks)):
            raise InputError(
                f"task_count is {task_count}, but {family.name} has {len(self.tasks)} tasks. Leave it out."
            )
        given = {"train": train_tasks, "val": val_tasks, "test": test_tasks}
        portions: dict[str, Any] = {
            name: family.standard_split().get(name) if portion is None else portion for name, portion in given.items()
        }
        held_out = portions["test"] != "train"
        if train_tasks is not None and val_tasks is None and not held_out:
            portions["val"] = 0  # Other tasks than its own must not choose an expert's checkpoint.
        portions["test"] = portions["test"] if held_out else 0
        self.split = split_tasks(len(self.tasks), **portions, shuffle=shuffle_tasks, seed=task_seed)
        self.split["test"] = self.split["test" if held_out else "train"]

        prior = family.goal_prior()
        self.spec = Spec(
            family.observation_size,
            family.action_size,
            sparse=family.sparse,
            discrete=family.discrete,
            horizon=family.horizon,
            episodes=episodes,
            task_size=family.task_size,
            task_count=len(self.tasks),
            reward_levels=family.reward_levels,
            goal_prior=None if prior is None else tuple(prior.tolist()),
        )
        # Without the defaults, so that a family can gain a setting and still resume its runs.
        usual, settings = describe(defaults(type(family))), describe(family.settings)
        unusual = {key: value for key, value in sorted(settings.items()) if key not in usual or value != usual[key]}
        self.fingerprint = f"{environments} environments, {episodes} episodes, {type(family).__name__} {unusual}"
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.env_steps = self._rollouts = 0
        self._buffer = TrialBuffer(self.buffer_trials)
        self._state: TensorDict | None = None
        self._unfinished: TensorDict | None = None
        self._loaded: dict[str, Any] | None = None

    def setup(self, stage: str | None = None) -> None:
        self.check_stage(stage, environments=self.environments)
        if stage == "fit" and self.trainer is not None and self.trainer.global_step == 0:
            self._start_afresh()

    def changed(self) -> str:
        return "its family, episodes or number of environments were others. Keep those"

    def held_out_batch(self, split: str) -> TensorDict:
        """Nothing, since an on-policy method is judged by its rollouts alone."""
        return TensorDict()

    # Collecting

    def train_dataloader(self) -> Updates:
        assert self.trainer is not None
        method: Any = self.trainer.lightning_module
        if method.replay is not None and not world_size() <= method.replay.trials <= self.buffer_trials:
            raise InputError(
                f"trials_per_batch is {method.replay.trials}. It must be at least the number of devices "
                f"({world_size()}) and at most buffer_trials ({self.buffer_trials})."
            )
        return Updates(self.trainer, lambda _: self.collect(method))

    def collect(self, method: Any) -> Experience:
        """The next batch. Rollouts come first that warm up, and that fill the buffer enough to draw from it."""
        assert self.tasks is not None
        workers = Workers(
            method,
            copy.copy(self.family),  # Evaluation steps the original.
            self.tasks.to(method.device, method.dtype),
            torch.tensor(self.split["train"], device=method.device),
            self.environments // world_size(),
            self.episodes,
            method.relabeller(self.environments),
        )
        self._unpack_loaded(method, workers)
        experience, replay = self._roll_out(workers, method), method.replay
        while self.env_steps < self.warm_up_steps or (replay and len(self._buffer) < replay.trials):
            experience = self._roll_out(workers, method)
        if replay is not None:
            experience.replayed = self._replay(replay, workers, Stream(method.seed, "replay", self._rollouts))
        return experience

    def _streams(self, method: Any) -> Streams:
        share, rollout = (own_share(self.environments), self.environments), self._rollouts
        return lambda *name: Stream(method.seed, "rollout", rollout, *name, device=method.device, share=share)

    def _roll_out(self, workers: Workers, method: Any) -> Experience:
        streams = self._streams(method)
        state = workers.start(streams) if self._state is None else self._state
        longest = int(state["position"].max())
        history = self._unfinished[:, :longest].exclude("task") if longest and self._unfinished is not None else None
        rollout, self._state, belief = workers.run(state, history, self.rollout_steps, streams)
        rollout["trial"], trials, finished, self._unfinished = cut_into_trials(
            rollout, self._unfinished, self.episodes * self.family.horizon
        )
        if method.replay is not None:
            real = (
                finished[~finished["imagined"].any(dim=1)].exclude("imagined") if "imagined" in finished else finished
            )
            self._buffer.add(gather_rows(real).to(method.device))
        self._rollouts += 1
        self.env_steps += self.environments * self.rollout_steps
        following = self._state.select("observation", "step", "episode").set("latent", belief["latent"])
        return Experience(rollout.exclude("task"), following, trials.exclude("task"), None)

    def _replay(self, replay: Replay, workers: Workers, stream: Stream) -> TensorDict:
        trials = self._buffer.sample(replay.batches, replay.trials, stream)[:, own_share(replay.trials)]
        return (
            trials.set("task_parameters", workers.tasks[trials["task"]])
            if replay.with_tasks
            else trials.exclude("task")
        )

    # Checkpoints hold all ranks' environments, so a run can go on with another number of devices.

    def state_dict(self) -> dict[str, Any]:
        if self._loaded is not None:
            return self._loaded
        state = {"env_steps": self.env_steps, "rollouts": self._rollouts, BUFFER: self._buffer.state_dict()}
        if self._state is not None and self._unfinished is not None:
            state["workers"] = gather_rows(self._state).to_dict()
            state["unfinished"] = gather_rows(self._unfinished).to_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The method is not on its device yet.
        self._start_afresh()
        self._loaded, self.env_steps, self._rollouts = state, state["env_steps"], state["rollouts"]

    def _unpack_loaded(self, method: Any, workers: Workers) -> None:
        state, self._loaded = self._loaded or {}, None
        if "workers" not in state:
            return
        share, shape = own_share(self.environments), state["unfinished"]["mask"].shape
        self._state = method.to_own_device(TensorDict(state["workers"], batch_size=shape[:1])[share])
        self._unfinished = method.to_own_device(TensorDict(state["unfinished"], batch_size=shape)[share])
        if _layout(workers.start(self._streams(method))) != _layout(self._state):
            raise InputError(
                "The checkpoint's unfinished trials do not fit the model's settings. "
                "Keep its mixture_size and mixture_workers, or start a new run."
            )
        if BUFFER in state:
            self._buffer.load_state_dict(state[BUFFER], method.to_own_device)
        elif method.replay is not None:
            rank_zero_warn(
                "Only last.ckpt holds the VAE's buffer. It fills anew, so this run will differ from the first."
            )


def _layout(state: Any) -> dict[Any, torch.Size]:
    return {key: value.shape for key, value in state.items(include_nested=True, leaves_only=True)}
