"""A run's recordings. A function has one for each outline of its arguments, and for each phase of the run."""

import warnings
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from lit_metarl.acceleration.outsiders import Outsiders, is_ours
from lit_metarl.acceleration.replay import Backend, Replay, Unrecordable
from lit_metarl.acceleration.tape import Tape
from lit_metarl.acceleration.trees import Leaves, taken_apart
from lit_metarl.core.family import TaskFamily

#: For each function.
_MOST_REPLAYS = 16


class Recordings:
    """If it is `strict`, a compiler's failure is an error. Otherwise that function just stays plain."""

    def __init__(self, method: Any, backend: Backend, outsiders: Outsiders, *, strict: bool) -> None:
        self._method, self._backend, self._outsiders, self._strict = method, backend, outsiders, strict
        self._known: defaultdict[Any, deque[tuple[Any, Replay | str]]] = defaultdict(
            partial(deque, maxlen=_MOST_REPLAYS)
        )
        #: While a function is recorded, what it repeats becomes a part of that recording.
        self.busy = False

    def find(
        self, name: Any, function: Callable[..., Any], arguments: Any, trusted: Any = None
    ) -> Callable[..., Any] | str:
        """What replays `function(tape, *arguments)` now, or why nothing can. `trusted` may be a user's object."""
        outline, update = taken_apart(arguments, leaves := Leaves([], [], [])), self._method.updates
        for own, replay in self._known[name]:
            if own == outline and (isinstance(replay, str) or replay.tape.holds_for(update)):
                break
        else:
            replay = self._record(function, outline, leaves, trusted)
            self._known[name].appendleft((outline, replay))
        return replay if isinstance(replay, str) else partial(replay, leaves, update)

    def _record(self, function: Callable[..., Any], outline: Any, leaves: Leaves, trusted: Any) -> Replay | str:
        for own in leaves.objects:
            if not (own is trusted or is_ours(own)) or (isinstance(own, TaskFamily) and not own.in_torch):
                return f"it is given a {type(own).__name__}"
        self.busy, update = True, self._method.updates
        try:
            return Replay(function, outline, leaves, Tape(update, next(self._method.parameters())), self._backend)
        except Unrecordable as error:
            return str(error)
        except RuntimeError as error:  # The compiler's, or CUDA's.
            if self._strict:
                raise
            warnings.warn(f"A part of training is not replayed, and so is slower: {error}", stacklevel=1)
            return str(error)
        finally:
            self.busy = False
            self._method.prepare(update)
            self._outsiders.note_recording()
