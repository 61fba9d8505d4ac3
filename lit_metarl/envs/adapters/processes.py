"""The instances of a slow environment, shared among worker processes by Gymnasium's `AsyncVectorEnv`.

That gives each process one environment. Ours stands for all the `Instances` whose index falls to that worker.
"""

import atexit
import multiprocessing.connection
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv

from lit_metarl.core.errors import InputError
from lit_metarl.envs.adapters.instances import Instances, Steps

#: A terminal or a cluster sends these to every process. The main one answers them, and needs its workers until then.
_LEFT_TO_THE_RUN = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")


class _Worker(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, make: Callable[[], Instances], rank: int) -> None:
        self._instances, self._rank = make(), rank

    def settle(self) -> None:
        torch.set_num_threads(1)
        for name in set(_LEFT_TO_THE_RUN).intersection(signal.Signals.__members__):
            signal.signal(signal.Signals[name], signal.SIG_IGN)

    def serve(self, method: str, shares: dict[int, tuple[Any, ...]]) -> Any:
        """Every worker is sent all shares. An error goes back as a value, which keeps Gymnasium from printing it."""
        try:
            return getattr(self._instances, method)(*shares[self._rank]) if self._rank in shares else None
        except InputError as error:
            return error


class Processes:
    """Has the methods of `Instances`. The workers start at the first call, and again after `close`.

    Args:
        name: The environment's, for messages.
        make: Gives one worker's instances.
        count: How many workers.
        timeout: Seconds after which a silent worker is taken to hang.
    """

    def __init__(self, name: str, make: Callable[[], Instances], count: int, timeout: float) -> None:
        self._name, self._make, self._count, self._timeout = name, make, count, timeout
        self._pool: AsyncVectorEnv | None = None

    def begin(self, indices: np.ndarray, tasks: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        order, parts = self._shared("begin", indices, tasks, seeds)
        return np.concatenate(parts)[order]

    def step(self, indices: np.ndarray, actions: np.ndarray, seeds: np.ndarray | None) -> Steps | None:
        order, parts = self._shared("step", indices, actions, seeds)
        if any(part is None for part in parts):
            return None
        return Steps(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))

    def picture(self) -> np.ndarray | None:
        return self._call("picture", {0: ()})[0]

    def _shared(self, method: str, indices: np.ndarray, *columns: np.ndarray | None) -> tuple[np.ndarray, list[Any]]:
        """The results of the workers that have any of those instances, and what puts their rows back in order."""
        owners = indices % self._count
        rows = {rank: np.flatnonzero(owners == rank) for rank in sorted(set(owners.tolist()))}
        shares = {
            rank: tuple(None if column is None else column[own] for column in (indices, *columns))
            for rank, own in rows.items()
        }
        results = self._call(method, shares)
        return np.concatenate(list(rows.values())).argsort(), [results[rank] for rank in rows]

    def _call(self, method: str, shares: dict[int, tuple[Any, ...]]) -> tuple[Any, ...]:
        if self._pool is None:
            workers = [partial(_Worker, self._make, rank) for rank in range(self._count)]
            self._pool = AsyncVectorEnv(workers, shared_memory=False, daemon=False)
            atexit.register(self.close)  # Before multiprocessing waits for them.
            self._pool.call("settle")
        try:
            self._pool.call_async("serve", method, shares)
            results = self._pool.call_wait(self._timeout)
        except multiprocessing.TimeoutError:
            self._kill()
            raise InputError(
                f"{self._name}: a worker process hangs, as it has not answered for {self._timeout:g} s. "
                "Mend the environment, or if it is that slow, raise worker_timeout. The run can be resumed."
            ) from None
        except (EOFError, ConnectionError):
            raise InputError(
                f"{self._name}: a worker process has died{self._last_words()}. It may have crashed or run out of "
                "memory. To find out, set workers to 1. The run can be resumed."
            ) from None
        except BaseException:  # Its answers would be taken for those of the next call.
            self._kill()
            raise
        for error in (result for result in results if isinstance(result, InputError)):
            raise error
        return results

    def _last_words(self) -> str:
        assert self._pool is not None
        processes = self._pool.processes
        ended = multiprocessing.connection.wait([process.sentinel for process in processes], timeout=1)
        self._kill()
        codes = [process.exitcode for process in processes if process.sentinel in ended]
        return f" with the exit code {codes[0]}" if codes else ""

    def _kill(self) -> None:
        pool, self._pool = self._pool, None
        atexit.unregister(self.close)
        if pool is not None:
            pool.closed = True  # Its own `close` would wait for a worker that hangs.
            for process, pipe in zip(pool.processes, pool.parent_pipes, strict=True):
                process.kill()
                process.join()
                with suppress(AttributeError):  # Gymnasium drops the pipe of a worker that has failed.
                    pipe.close()

    def close(self) -> None:
        try:
            if self._pool is not None:
                self._call("close", dict.fromkeys(range(self._count), ()))
        finally:
            self._kill()
