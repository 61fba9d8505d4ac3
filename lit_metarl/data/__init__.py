"""DataModules, and the readers, writers and cache behind them."""

from typing import TYPE_CHECKING

from lit_metarl.core.lazy import lazy_exports

if TYPE_CHECKING:
    from lit_metarl.data.adaptation import AdaptationDataModule
    from lit_metarl.data.context_replay import ContextReplayDataModule
    from lit_metarl.data.datasets.from_arrays import write_dataset
    from lit_metarl.data.model_based import ModelBasedDataModule
    from lit_metarl.data.off_policy import OffPolicyDataModule
    from lit_metarl.data.offline import OfflineDataModule
    from lit_metarl.data.on_policy import OnPolicyDataModule
    from lit_metarl.data.self_labelling import SelfLabellingDataModule

__all__ = [
    "AdaptationDataModule",
    "ContextReplayDataModule",
    "ModelBasedDataModule",
    "OffPolicyDataModule",
    "OfflineDataModule",
    "OnPolicyDataModule",
    "SelfLabellingDataModule",
    "write_dataset",
]
__getattr__ = lazy_exports(
    __name__,
    AdaptationDataModule="adaptation",
    OffPolicyDataModule="off_policy",
    OfflineDataModule="offline",
    OnPolicyDataModule="on_policy",
    ContextReplayDataModule="context_replay",
    ModelBasedDataModule="model_based",
    SelfLabellingDataModule="self_labelling",
    write_dataset="datasets.from_arrays",
)
