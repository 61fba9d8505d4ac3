"""Grid worlds: walk from the corner (0, 0) to a hidden goal cell, and stay there. A cell's ring is max(x, y)."""

from collections.abc import Sequence

import numpy as np

from lit_metarl.core.errors import InputError
from lit_metarl.core.tasks import Portion
from lit_metarl.envs.families.board import ON_GOAL, GoalBoard, View
from lit_metarl.envs.splits import SPLITS


class Grid(GoalBoard):
    """A square grid whose goals are split by ring. Each step that ends on the goal pays 1, any other -0.1.

    Args:
        size: Cells per side.
        horizon: Steps per episode.
        train_rings: The rings whose cells are training goals.
        val_rings: The rings of the validation goals.
        test_rings: The rings of the test goals. With none, the training goals are scored.
        view: How the cell is observed: as its `position` (x, y), as that `centred` on the grid and halved, or
            `one_hot`.
    """

    name = "grid"
    #: Stay, up, right, down, left.
    moves = ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))
    reward_levels = (-0.1, ON_GOAL)

    def __init__(
        self,
        *,
        size: int,
        horizon: int,
        train_rings: Sequence[int],
        val_rings: Sequence[int] = (),
        test_rings: Sequence[int] = (),
        view: View = "position",
    ) -> None:
        super().__init__(size, horizon, view)
        rings = [*train_rings, *val_rings, *test_rings]
        if not train_rings or len(set(rings)) < len(rings) or not set(rings) <= set(range(1, size)):
            raise InputError(
                f"The grid's rings are {rings}. Name rings from 1 to {size - 1}, each once, and some for training."
            )
        self._rings = dict(zip(SPLITS, (train_rings, val_rings, test_rings), strict=True))
        self._list_tasks([cell for cell in np.ndindex(size, size) if max(cell) in rings])

    def standard_split(self, task_list: str | None, count: int) -> dict[str, Portion | str]:
        rings = self._listed.max(axis=1)
        split = {name: np.flatnonzero(np.isin(rings, own)).tolist() for name, own in self._rings.items()}
        return {"val": split["val"], "test": split["test"] or "train"}


class Grid5x5(Grid):
    """VariBAD's grid. All 21 goals are trained on and scored.

    Args:
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "grid-5x5"

    def __init__(self, *, horizon: int = 15, view: View = "position") -> None:
        super().__init__(size=5, horizon=horizon, train_rings=(2, 3, 4), view=view)


class Grid7x7(Grid):
    """LDM's grid. The 18 training goals lie in rings 2 and 6, and the 27 test goals between them.

    Args:
        horizon: Steps per episode.
        view: How the cell is observed. See `Grid`.
    """

    name = "grid-7x7"

    def __init__(self, *, horizon: int = 30, view: View = "position") -> None:
        super().__init__(size=7, horizon=horizon, train_rings=(2, 6), test_rings=(3, 4, 5), view=view)
