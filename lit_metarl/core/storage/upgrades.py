"""Bringing what earlier releases stored up to date, so that it behaves as it did."""

import re
from typing import Any

_OFFLINE = ("lit_metarl.data.OfflineDataModule", "lit_metarl.data.SelfLabellingDataModule")
_SIMULATED = [f"lit_metarl.data.{kind}DataModule" for kind in ("OnPolicy", "OffPolicy", "ContextReplay", "ModelBased")]
#: Weights that have moved since format 3, as a pattern of the old name and the new name.
_MOVED = {
    r"^policy\.head\.(?:logits|mean)\.(\w+)$": r"policy.output.\1",
    r"^learner\.log_std\.0$": "learner.head.log_std",
}


def upgrade_config(config: dict[str, Any]) -> None:
    """Of a run before 0.4: spell out what it did where the default has changed since."""
    model, data = config.get("model"), config.get("data")
    if isinstance(data, dict) and data.get("class_path") in _OFFLINE:
        data["init_args"] = {"standardise": [], "allow_mismatch": True} | data.get("init_args", {})
    if isinstance(data, dict) and data.get("class_path") in _SIMULATED:
        data["init_args"] = {"standardise": []} | data.get("init_args", {})
    family = data.get("init_args", {}).get("family") if isinstance(data, dict) else None
    if isinstance(family, dict) and family.get("class_path") == "lit_metarl.envs.GymnasiumFamily":
        family["init_args"] = {"detect_images": False} | family.get("init_args", {})
    if isinstance(model, dict) and model.get("class_path") == "lit_metarl.methods.SMAC":
        model["init_args"] = {"sparse_context": False} | model.get("init_args", {})


def upgrade_checkpoint(record: dict[str, Any], checkpoint: dict[str, Any]) -> None:
    """Both it and its record of the run. The `format_version` stays what it was written in."""
    config, updates = record["config"], checkpoint["global_step"]
    if record["format_version"] < 3:  # A family that only the dataset's manifest named stays unknown.
        record["family"] = config["data"]["init_args"].get("family")
    if record["format_version"] < 4:
        upgrade_config(config)
        trained = max(updates - _pretraining_updates(config["model"].get("init_args", {})), 0)
        record |= {"policy_updates": trained, "seen": [], "changes": [], "spaces": None, "signature": None}
        for old, new in _MOVED.items():
            checkpoint["state_dict"] = {re.sub(old, new, name): each for name, each in checkpoint["state_dict"].items()}


def _pretraining_updates(settings: dict[str, Any]) -> int:
    if "negatives" in settings:  # CORRO's first two stages.
        return settings["encoder_updates"] + settings["negatives"]["init_args"].get("updates", 0)
    return settings.get("pretraining_updates") or settings.get("vae_updates") or 0
