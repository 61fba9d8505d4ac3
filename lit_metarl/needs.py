"""What a method asks of its data, as one value in its `needs`. The class chooses the DataModule.

| Class | DataModule | A batch |
|---|---|---|
| `Logs` | `OfflineDataModule` | A `context` and `transitions` from each of several tasks' logs |
| `Rollouts` | `OnPolicyDataModule` | An `Experience` of steps that the method has just taken |
| `Replay` | `OffPolicyDataModule` | `transitions` from all that it has collected |
| `ContextReplay` | `ContextReplayDataModule` | Those, and a `context` from its recent episodes |
| `ModelReplay` | `ModelBasedDataModule` | Real `transitions` mixed with those of its model |
| `SelfLabelling` | `SelfLabellingDataModule` | Logs at first, and then also episodes that it labels |
"""

from lit_metarl.core.needs import (
    ContextReplay,
    Experience,
    FinishedTrials,
    LoggedTrials,
    Logs,
    ModelReplay,
    Needs,
    Replay,
    Rollouts,
    SelfLabelling,
)

__all__ = [
    "ContextReplay",
    "Experience",
    "FinishedTrials",
    "LoggedTrials",
    "Logs",
    "ModelReplay",
    "Needs",
    "Replay",
    "Rollouts",
    "SelfLabelling",
]
