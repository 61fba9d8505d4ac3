"""What the commands do, for use from Python."""

from typing import TYPE_CHECKING

from lit_metarl.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.workflows.collection import collect, collect_from
    from lit_metarl.workflows.inspection import inspect

__all__ = ["collect", "collect_from", "inspect"]
__getattr__ = lazy_exports(__name__, collect="collection", collect_from="collection", inspect="inspection")
