"""A trained agent outside the trainer: one environment, NumPy in and out. Shapes: S observation size, R rows."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.core.agent import Spec
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.process.devices import check_device, exact_arithmetic
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import Outline, are_bytes, as_bytes, flatten, observation_shape, only_bytes
from lit_metarl.core.storage.checkpoint import RECORD, chosen_checkpoint, read_checkpoint
from lit_metarl.core.storage.trust import trusted_config
from lit_metarl.data.datasets.files.columns import flat_observations
from lit_metarl.data.datasets.options import ActionOptions
from lit_metarl.data.datasets.scaling import ActionBounds, Bounds
from lit_metarl.data.datasets.tables.schema import Schema, as_rows
from lit_metarl.envs.registry import make_family
from lit_metarl.methods.base import Method

Call = TypeVar("Call", bound=Callable[..., Any])


def load_agent(
    path: str | Path,
    *,
    greedy: bool | None = None,
    seed: int = 0,
    action_bounds: Bounds | None = None,
    device: torch.device | str = "cpu",
    trust_checkpoint: bool = False,
) -> "TrainedAgent":
    """A checkpoint's agent, with its normalisers. It needs no dataset or simulator.

    Args:
        path: A checkpoint, or a run's folder for its best one.
        greedy: Take the mean action, or else sample. By default as the run was evaluated.
        seed: Seeds what the agent draws.
        action_bounds: The lowest and the highest action. By default those of the Gymnasium environment or the
            logs that it learned from.
        device: Where its networks run.
        trust_checkpoint: Import the classes that someone else's checkpoint names.
    """
    check_device(torch.device(device))
    checkpoint = read_checkpoint(path := chosen_checkpoint(path))
    method, record = Method.from_checkpoint(path, checkpoint, trust_checkpoint), checkpoint[RECORD]
    bounds = _trained_bounds(path, record, trust_checkpoint) if action_bounds is None else action_bounds
    return TrainedAgent(method.to(device).eval().requires_grad_(False), record, greedy, seed, bounds)


def _trained_bounds(path: Path, record: dict[str, Any], trust: bool) -> Bounds | None:
    if "action_bounds" in record:
        return record["action_bounds"]
    # Before format 3, only a wrapped environment itself knew its bounds.
    settings, own = record["config"]["data"]["init_args"], None
    family = settings.get("family")
    if isinstance(family, str) or (isinstance(family, Mapping) and "env" in family.get("init_args", {})):
        trusted_config(path, record, ["data"], trust=trust)
        own = make_family(family).own_action_bounds
    return own or settings.get("action_bounds")


def _options_of(spec: Spec, record: dict[str, Any], space: Outline) -> tuple[ActionOptions | None, Outline]:
    """A discrete action's options, and the `shape` and `type` in which it is handed out. One choice is a scalar."""
    if not spec.discrete:
        return None, space
    logged = record.get("action_options")
    options = ActionOptions.of_space(space) if "choices" in space else ActionOptions(logged or spec.action_choices)
    several = [len(options.choices)] if spec.choices else []
    return options, {"shape": several, "type": "int64" if options.whole else "float64"} | space


def _exactly(call: Call) -> Call:
    """With the arithmetic that the agent was trained and scored with."""

    @functools.wraps(call)
    def wrapped(agent: "TrainedAgent", *arguments: Any, **options: Any) -> Any:
        with exact_arithmetic(agent._method.device):
            return call(agent, *arguments, **options)

    return cast(Call, wrapped)


class TrainedAgent:
    """Alternate `act` and `observe`. The belief lasts over episodes, until `reset` announces another task."""

    def __init__(
        self, method: Method, record: dict[str, Any], greedy: bool | None, seed: int, bounds: Bounds | None
    ) -> None:
        assert method.spec is not None
        self._method, self._spec, self._record = method, method.spec, record
        self._evaluation = {"greedy": True, "prior_episodes": 0, "repeats": 1} | record["config"].get("evaluation", {})
        self._greedy = bool(self._evaluation["greedy"]) if greedy is None else greedy
        self._bounds = ActionBounds([-1, 1] if bounds is None else bounds, self._spec.action_size)
        self._spaces = record["spaces"] or {"observation": record.get("logged_observations") or {}, "action": {}}
        self._options, self._action_space = _options_of(self._spec, record, self._spaces["action"])
        self._schema = Schema.from_record(record["schema"]) if record.get("schema") else None
        self._seeded = Stream(seed, "deployment", device=method.device)
        self._everywhere = torch.ones(1, dtype=torch.bool, device=method.device)
        self.reset()

    @property
    def greedy(self) -> bool:
        return self._greedy

    @property
    def batched(self) -> Method:
        """The method behind it, which acts in many tasks at once and in the units of a family."""
        return self._method

    @property
    @_exactly
    def latent(self) -> np.ndarray:
        """The z that it acts on. Between episodes, one that infers from a context gives its posterior's mean."""
        belief = self._belief
        if not self._in_episode and "mean" in belief:
            inferred = self._method.begin_episode(belief, self._everywhere, Stream(0, device=self._method.device))
            return inferred["mean"][0].numpy(force=True)
        return belief["latent"][0].numpy(force=True).copy()

    # Starting over

    def reset(self, *, task: ArrayLike | None = None, like_test: tuple[int, int] | None = None) -> None:
        """Forget everything, for a new task.

        Args:
            task: Its parameters, for an oracle. No other agent takes them.
            like_test: A task's index and a repeat. The agent then draws the random numbers of that trial of `test`.
        """
        if task is not None and self._method.privilege != "task":
            raise InputError(f"{type(self._method).__name__} infers the task and is never told it. Leave task out.")
        self._task = None if task is None else self._tensor("task", np.ravel(task), self._spec.task_size)
        self._stream = self._seeded if like_test is None else self._stream_of_test(*like_test)
        self._start_from(self._method.prior(1), self._evaluation["prior_episodes"])

    def _stream_of_test(self, index: int, repeat: int) -> Stream:
        tasks, repeats = self._record["tasks"], self._evaluation["repeats"]
        if tasks is None:
            raise InputError("This run had no simulator, so `test` took no actions. Leave like_test out.")
        require_range(0, len(tasks) - 1, **{"like_test's task": index})
        require_range(0, repeats - 1, **{"like_test's repeat": repeat})
        seed, row = self._record["config"]["data"]["init_args"]["task_seed"], torch.tensor([index * repeats + repeat])
        return Stream(seed, "actions", device=self._method.device, share=(row, len(tasks) * repeats))

    def _start_from(self, belief: TensorDict, prior_episodes: int) -> None:
        self._belief, self._prior_episodes = belief, prior_episodes
        self._episodes, self._steps, self._explored = 0, 0, list[TensorDict]()
        self._in_episode, self._step = False, dict[str, Tensor]()

    @_exactly
    def condition(
        self,
        observation: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_observation: ArrayLike,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        sparse_reward: ArrayLike | None = None,
    ) -> None:
        """Replace the belief by what R logged transitions of the task show. The next `act` begins an episode.

        A recurrent agent reads them in order, and needs the two flags to see where episodes end. In a sparse
        family, `reward` is the dense one, and `sparse_reward` must be given too.
        """
        rows = np.size(reward)
        if self._spec.sparse and sparse_reward is None:
            raise InputError("This agent learned in a sparse family. Give sparse_reward beside the dense reward.")
        if self._method.privilege == "posterior":
            raise InputError("This oracle needs each step's likelihood, which logs lack. Use `act` and `observe`.")
        columns = {
            "observation": self._observations("observation", observation, rows),
            "action": self._own_actions(action, rows),
            "reward": self._tensor("reward", np.ravel(reward), rows),
            "next_observation": self._observations("next_observation", next_observation, rows),
        }
        if sparse_reward is not None:
            columns["sparse_reward"] = self._tensor("sparse_reward", np.ravel(sparse_reward), rows)
        for name, flags in {"terminated": terminated, "truncated": truncated, "mask": np.ones(rows)}.items():
            columns[name] = self._tensor(name, np.zeros(rows) if flags is None else np.ravel(flags), rows).bool()
        self._start_from(self._method.condition(TensorDict(columns, batch_size=[1, rows])), prior_episodes=0)

    # Acting

    @_exactly
    def begin_episode(self) -> None:
        """Only needed where an episode was given up: after one that ended, `act` does this itself."""
        method, belief = self._method, self._belief
        if self._episodes < self._prior_episodes:
            belief = method.prior(1)
        elif self._episodes == self._prior_episodes > 1 and self._explored:
            belief = method.condition(TensorDict.stack(self._explored, dim=1))
        if self._task is not None:
            belief = belief.copy().set("latent", self._task)
        elif method.privilege == "task" and len(self._record["tasks"]) > 1:
            raise InputError(f"{type(method).__name__} is an oracle, and must be told its task. Call reset(task=...).")
        self._belief = method.begin_episode(belief, self._everywhere, self._stream)
        self._episodes, self._steps, self._in_episode = self._episodes + 1, 0, True

    @_exactly
    def act(self, observation: Any) -> Any:
        """The action for an observation, each as the environment has it. The observation may also be flat."""
        seen = self._observation("observation", observation)
        if not self._in_episode:
            self.begin_episode()
        action = self._method.act(self._belief, seen, greedy=self._greedy, stream=self._stream)["action"]
        self._step, self._steps = {"observation": seen, "action": action}, self._steps + 1
        vector = action[0].numpy(force=True)
        space = self._action_space
        if self._options is not None:
            if self._schema and any(column.labels for column in self._schema.action):
                return self._schema.action_of(self._options.decode(vector))
            values = self._options.decode(vector).reshape(space["shape"])
            return values.astype(space["type"]) if values.ndim else values.item()
        return self._bounds.restore(vector).reshape(space.get("shape", -1)).astype(space.get("type", vector.dtype))

    @_exactly
    def observe(
        self,
        next_observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """Learn from what followed the last action. The arguments are what Gymnasium's `step` returns."""
        if not self._step:
            raise InputError("There is no action whose outcome this could be. Call `act` before each `observe`.")
        method, spec = self._method, self._spec
        step = self._step | {
            "next_observation": self._observation("next_observation", next_observation),
            "reward": self._tensor("reward", np.squeeze(reward)),
        }
        for name, flag in {"terminated": terminated, "truncated": truncated, "mask": True}.items():
            step[name] = torch.tensor([bool(flag)], device=method.device)
        if spec.sparse:
            step["sparse_reward"] = step["reward"]
            if not method.sparse_context:
                step["reward"] = self._tensor("dense_reward", self._told(info, "dense_reward"))
        if method.privilege == "posterior":
            step["likelihood"] = self._tensor("likelihood", self._told(info, "likelihood"), len(self.latent))
        transition = TensorDict(step, batch_size=[1])
        self._belief = method.observe(self._belief, transition)
        if self._episodes <= self._prior_episodes:
            self._explored.append(transition)
        self._step, self._in_episode = {}, not (terminated or truncated)
        if not self._in_episode and self._stream is not self._seeded:
            self._draw_to_the_horizon(step["observation"])

    def _draw_to_the_horizon(self, observation: Tensor) -> None:
        """As `test` does after an early end, for the other trials of its batch."""
        family = self._record["family"]
        horizon = family["init_args"].get("horizon") if isinstance(family, Mapping) and "init_args" in family else None
        for _ in range((horizon or self._spec.horizon) - self._steps):
            self._method.act(self._belief, observation, greedy=self._greedy, stream=self._stream)

    def export_onnx(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write its greedy policy and its inference into a folder, as graphs that need neither torch nor lit_metarl."""
        from lit_metarl.workflows.onnx_export import export_graphs

        return export_graphs(
            self._method, self._options or self._bounds, self._action_space, Path(out).expanduser(), overwrite
        )

    # From NumPy

    def _told(self, info: Mapping[str, Any] | None, key: str) -> Any:
        if info is None or key not in info:
            raise InputError(f"This {type(self._method).__name__} reads each step's {key}. Put it in `info`.")
        return info[key]

    def _flat(self, name: str, observation: Any) -> Any:
        """As the environment's were in training, unless it is a vector of the full size already."""
        space = self._spaces["observation"]
        if self._schema and (self._schema.speaks_of(observation) or (hasattr(observation, "keys") and not space)):
            return self._schema.observation_vector(observation)
        if len(shape := observation_shape(self._spec.images, self._spec.observation_size)) > 1 and "parts" not in space:
            space, structured = {"shape": list(shape)}, True
        elif isinstance(observation, Mapping) or ("parts" in space and isinstance(observation, tuple)):
            structured = "parts" in space
        else:
            structured = "choices" in space and np.size(observation) == len(space["choices"])
        try:
            return flatten(name, space, observation) if structured else np.ravel(observation)
        except (KeyError, IndexError, TypeError) as error:
            raise InputError(f"{name} does not fit the space {space} ({error!r}). Give it whole, or flat.") from None

    def _observation(self, name: str, observation: Any) -> Tensor:
        return self._as_seen(name, self._tensor(name, self._flat(name, observation), self._spec.observation_size))

    def _observations(self, name: str, observations: Any, rows: int) -> Tensor:
        spec, space = self._spec, self._spaces["observation"]
        if self._schema and not space:
            flat: Any = [self._flat(name, each) for each in as_rows(observations)]
        elif isinstance(observations, Mapping) and "parts" in space:
            flat = flat_observations(name, space, observations)
        else:
            flat = [self._flat(name, each) for each in observations] if space or spec.images else observations
        return self._as_seen(name, self._tensor(name, flat, rows, spec.observation_size))

    def _as_seen(self, name: str, flat: Tensor) -> Tensor:
        images = as_bytes(self._spec.images)
        if not all(are_bytes(flat[..., image.span].numpy(force=True)) for image in images):
            raise InputError(f"{name} has an image that is not of whole numbers from 0 to 255. Give it unscaled.")
        return flat.byte() if only_bytes(images, self._spec.observation_size) else flat

    def _own_actions(self, actions: ArrayLike, rows: int) -> Tensor:
        size, schema = self._spec.action_size, self._schema
        if schema and (any(column.labels for column in schema.action) or not self._options or hasattr(actions, "keys")):
            actions = np.reshape([schema.action_codes(each) for each in as_rows(actions)], (-1, len(schema.action)))
        if self._options is None:
            shaped = np.shape(actions)[1:] == tuple(self._spaces["action"].get("shape", [size]))
            flat = np.reshape(actions, (-1, size)) if shaped else actions
            given = self._tensor("action", flat, rows, size)[0].numpy(force=True)
            # Later logs may well reach a little beyond the range of a table.
            if not (self._bounds.hold(given) or schema):
                raise InputError("An action lies outside the agent's action_bounds. Give those to load_agent, or clip.")
            return self._tensor("action", self._bounds.rescale(given), rows, size)
        options = self._options
        given = self._tensor("action", actions, *(np.shape(actions) if np.ndim(actions) else [rows])).numpy(force=True)
        if given.shape[1] != rows or given.size not in (rows * len(options.choices), rows * size):
            raise InputError(f"action has the shape {given.shape[1:]}. This agent needs {rows} rows of its choices.")
        given = given.reshape(rows, -1) if rows else np.zeros((0, size))
        if not options.hold(given).all():
            known = str(options.listed())[:200]
            raise InputError(f"An action is not among the agent's options, which are {known}. Correct it.")
        return self._tensor(
            "action", given if options.is_one_hot(given.shape[1]) else options.encode(given), rows, size
        )

    def _tensor(self, name: str, values: ArrayLike, *shape: int) -> Tensor:
        """(1, *shape), for the method."""
        try:
            array = np.asarray(values, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{name} is no array of numbers. Flatten it, as FlattenObservation does.") from None
        if array.shape != shape:
            raise InputError(f"{name} has the shape {array.shape}. This agent needs {shape}.")
        if not np.isfinite(array).all():
            raise InputError(f"{name} holds NaN or infinity. Keep it finite.")
        return torch.tensor(array[None], dtype=self._method.dtype, device=self._method.device)
