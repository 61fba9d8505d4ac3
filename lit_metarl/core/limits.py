"""The limits on settings and configs. What lies past them is a slip or an attack, and would exhaust the machine."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

from lit_metarl.core.errors import InputError

MOST_VALUES, DEEPEST = 2_000_000, 32
#: Of one batch, rollout or evaluation.
MOST_STEPS = 10**9
MOST_WEIGHTS, _WIDEST = 2**28, 2**16
_NAMES = {
    2**8: "layers heads members critics size unknowns",
    2**10: "devices jobs threads",
    2**12: "hidden_size",
    2**14: "latent_size action_embedding observation_embedding reward_embedding latent_embedding",
    10**5: "action_size environments repeats episodes prior_episodes posterior_episodes contexts "
    "extra_episodes tasks_per_batch tasks_per_round task_count generated_tasks trials_per_batch batches prefixes "
    "decoded_steps negatives_per_row mixture_size epochs minibatches dual_steps stages probing_steps "
    "draws_per_episode gradient_steps steps_per_trial context_steps prompt_steps prompt_episodes bins adaptations "
    "adapting_episodes logged_episodes samples",
    300_000: "observation_size",
    10**6: "horizon rollout_steps rows_per_task context_size context_rows label_rows batch_size window "
    "warm_up_episodes",
    10**8: "model_starts",
}
#: The largest value of a setting, by its name. Those that cost only time, or memory as it fills, have none.
LARGEST = {name: limit for limit, names in _NAMES.items() for name in names.split()}
_WIDTHS = ("hidden_sizes", "decoder_sizes", "estimator_sizes", "classifier_sizes", "token_sizes")


def check_sizes(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name in LARGEST and isinstance(value, int | float) and value > LARGEST[name]:
            raise InputError(f"{name} is {value:,}, past the limit of {LARGEST[name]:,}. Lower it.")
        if name in _WIDTHS and isinstance(value, list | tuple) and all(isinstance(each, int | float) for each in value):
            widest, layers = _WIDEST, LARGEST["layers"]
            weights = sum(first * second for first, second in pairwise(value))
            if len(value) > layers or max(value, default=0) > widest or weights > MOST_WEIGHTS:
                raise InputError(
                    f"{name} is past the limit of {layers} layers, {widest:,} units in one, or {MOST_WEIGHTS:,} "
                    "weights. Make it smaller."
                )


def check_steps(what: str, steps: int) -> None:
    """`what` names the settings whose product that is."""
    if steps > MOST_STEPS:
        raise InputError(f"{what} make {steps:,} steps at once, past the limit of {MOST_STEPS:,}. Lower one of them.")


def check_extent(owner: object, root: Any, parts: Callable[[Any], Iterable[Any] | str]) -> None:
    """Refuse a tree that is vast once the parts that it repeats are spelt out. `parts` gives a node's, or its text."""
    left, waiting = MOST_VALUES, [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        inner = parts(node)
        children = [] if isinstance(inner, str) else [(part, depth + 1) for part in inner]
        left -= len(inner) // 16 if isinstance(inner, str) else len(children)
        if left < 0 or depth > DEEPEST:
            raise InputError(
                f"{owner}: past the limit of {MOST_VALUES:,} values or {DEEPEST} levels, counting each alias as "
                "what it stands for. Make it smaller."
            )
        waiting += children
