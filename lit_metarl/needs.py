"""What a method asks of its data, as one value in its `needs`. The class chooses the DataModule.

| Class | DataModule | A batch |
|---|---|---|
| `Logs` | `OfflineDataModule` | A `context` and `transitions` from each of several tasks' logs |
| `Histories` | `OfflineDataModule` | `sequences` from a learner's episodes, in order |
| `LabelledSteps` | `OfflineDataModule` | `sequences` with each step's `optimal_action` |
| `Demonstrations` | `OfflineDataModule` | `sequences` that are whole episodes, and a `target_return` |
| `Adaptations` | `AdaptationDataModule` | `episodes` before and after each step of adaptation |
| `Rollouts` | `OnPolicyDataModule` | An `Experience` of steps that the method has just taken |
| `Replay` | `OffPolicyDataModule` | `transitions` from all that it has collected |
| `ContextReplay` | `ContextReplayDataModule` | Those, and a `context` from its recent episodes |
| `ModelReplay` | `ModelBasedDataModule` | Real `transitions` mixed with those of its model |
| `SelfLabelling` | `SelfLabellingDataModule` | Logs at first, and then also episodes that it labels |
"""

from lit_metarl.core.needs import (
    Adaptations,
    ContextReplay,
    Demonstrations,
    Experience,
    FinishedTrials,
    Histories,
    LabelledSteps,
    LoggedTrials,
    Logs,
    ModelReplay,
    Needs,
    Replay,
    Rollouts,
    SelfLabelling,
)

__all__ = [
    "Adaptations",
    "ContextReplay",
    "Demonstrations",
    "Experience",
    "FinishedTrials",
    "Histories",
    "LabelledSteps",
    "LoggedTrials",
    "Logs",
    "ModelReplay",
    "Needs",
    "Replay",
    "Rollouts",
    "SelfLabelling",
]
