"""What the commands do, for use from Python."""

from typing import TYPE_CHECKING

from lit_metarl.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.workflows.collection import collect
    from lit_metarl.workflows.inspection import inspect

__all__ = ["collect", "inspect"]
__getattr__ = lazy_exports(__name__, collect="collection", inspect="inspection")
