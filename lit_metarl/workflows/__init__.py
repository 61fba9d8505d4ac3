"""What the commands do, for use from Python."""

from typing import TYPE_CHECKING

from lit_metarl.core.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.workflows.choosing import general_settings
    from lit_metarl.workflows.collection import collect
    from lit_metarl.workflows.inspection import inspect
    from lit_metarl.workflows.later import score
    from lit_metarl.workflows.playing import play
    from lit_metarl.workflows.recording import collect_from
    from lit_metarl.workflows.reporting import report
    from lit_metarl.workflows.scoring import score_checkpoints
    from lit_metarl.workflows.sweeping import sweep

__all__ = [
    "collect",
    "collect_from",
    "general_settings",
    "inspect",
    "play",
    "report",
    "score",
    "score_checkpoints",
    "sweep",
]
__getattr__ = lazy_exports(
    __name__,
    collect="collection",
    collect_from="recording",
    general_settings="choosing",
    inspect="inspection",
    play="playing",
    report="reporting",
    score="later",
    score_checkpoints="scoring",
    sweep="sweeping",
)
