"""Other people's formats, each written here by the library that its authors use."""

import os
import pickle
import warnings
from pathlib import Path

import h5py
import minari
import numpy as np
from gymnasium.spaces import Box
from minari.data_collector import EpisodeBuffer

from lit_metarl.data import write_dataset
from tests.support import episode

KEYS = {"observation": "obs", "action": "actions", "reward": "rewards", "next_observation": "next_obs"}
KEYS |= {"terminated": "terminals"}
#: Lengths, and whether they terminate. A length alone would misjudge the first and the last.
ENDINGS = [(5, True), (5, False), (1, True), (3, True), (2, False)]


def arrays(rows, terminal):
    observation, action, reward, following = np.split(rows, [3, 5, 6], axis=1)
    ends = np.arange(len(rows)) == len(rows) - 1
    return dict(zip(KEYS, (observation, action, reward[:, 0], following, ends & terminal), strict=True))


def some_tasks(count=12, endings=ENDINGS):
    return [
        [arrays(episode(length, seed=[task, number]), terminal) for number, (length, terminal) in enumerate(endings)]
        for task in range(count)
    ]


def end_to_end(episodes):
    return {key: np.concatenate([each[key] for each in episodes]) for key in KEYS}


def columned(episodes):
    return {KEYS[key]: values.reshape(len(values), -1).astype("f8") for key, values in end_to_end(episodes).items()}


def write_own(root, tasks):
    return write_dataset(root, map(end_to_end, tasks))


def write_seed_goal(root, tasks, goals=None):
    for task, episodes in enumerate(tasks):
        goal = "_".join(str(number.round(3)) for number in (np.array([1 - task / 7]) if goals is None else goals[task]))
        (folder := Path(root, f"seed_{task}_goal_{goal}")).mkdir(parents=True)
        for name, values in columned(episodes).items():
            np.save(folder / name, values)
    return Path(root)


def write_macaw(root, tasks):
    Path(root).mkdir()
    for task, episodes in enumerate(tasks):
        backwards = columned([{key: values[::-1] for key, values in each.items()} for each in episodes])
        with h5py.File(Path(root, f"buffers_point_2d_train_{task}_sub_task_0.hdf5"), "w") as file:
            for name, values in backwards.items():
                file.create_dataset(name, data=values.astype(bool if name == "terminals" else "f4"), compression="lzf")
            file["discount_factor"] = 0.99
        Path(root, f"env_point_2d_train_task{task}.pkl").write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    return Path(root)


def write_minari(root, tasks, data_format="hdf5", names=None, action_space=None):
    os.environ["MINARI_DATASETS_PATH"] = str(Path(root).absolute())
    size = tasks[0][0]["observation"].shape[1]
    for task, episodes in enumerate(tasks):
        buffers = [
            EpisodeBuffer(
                observations=np.vstack([each["observation"], each["next_observation"][-1:]]),
                actions=each["action"],
                rewards=each["reward"].tolist(),
                terminations=each["terminated"].tolist(),
                truncations=[False] * (len(each["reward"]) - 1) + [not each["terminated"][-1]],
                infos={},
            )
            for each in episodes
        ]
        spaces = {"observation_space": Box(-9, 9, (size,)), "action_space": action_space or Box(-1, 1, (2,))}
        with warnings.catch_warnings(action="ignore"):
            name = names[task] if names else f"point2d-{task}-v0"
            minari.create_dataset_from_buffers(name, buffers, data_format=data_format, **spaces)
    return Path(root)


PICKLED_KEYS = dict(zip(KEYS, ("observations", "actions", "rewards", "next_observations", "terminals"), strict=True))


def as_pickled(arrays):
    return {PICKLED_KEYS[key]: values for key, values in arrays.items()}


def write_pickled(
    root, tasks, content=lambda episodes: as_pickled(end_to_end(episodes)), name="dataset_task_{}.pkl", protocol=4
):
    """By default as T2DA's authors do."""
    Path(root).mkdir()
    for task, episodes in enumerate(tasks):
        Path(root, name.format(task)).write_bytes(pickle.dumps(content(episodes), protocol))
    return Path(root)


def point_episode(goal, steps, seed, start=(0, 0)):
    """Of a point robot that acts at random."""
    action = np.random.default_rng(seed).uniform(-1, 1, (steps, 2)).astype(np.float32)
    path = np.cumsum([start, *(0.1 * action.astype(float))], axis=0)
    reward = -np.linalg.norm(path[1:] - goal, axis=1)
    return dict(zip(KEYS, (path[:-1], action, reward, path[1:], np.zeros(steps, bool)), strict=True))


def write_t2da(root, episodes=2, steps=20):
    goals = np.random.RandomState(123456).uniform(-1, 1, (50, 2))
    write_pickled(
        root, [[point_episode(goal, steps, [task, n]) for n in range(episodes)] for task, goal in enumerate(goals)]
    )
    Path(root, "task_goals.pkl").write_bytes(pickle.dumps(goals, 4))
    return Path(root)
