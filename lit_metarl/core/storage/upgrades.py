"""Bringing what earlier releases stored up to date, so that it behaves as it did."""

import re
from typing import Any

_OFFLINE = ("lit_metarl.data.OfflineDataModule", "lit_metarl.data.SelfLabellingDataModule")
_SIMULATED = [f"lit_metarl.data.{kind}DataModule" for kind in ("OnPolicy", "OffPolicy", "ContextReplay", "ModelBased")]
_EARLIER_DEFAULTS: dict[str, dict[str, Any]] = {
    "lit_metarl.methods.SMAC": {"sparse_context": False},
    "lit_metarl.methods.CSRO": {"estimator_initialisation": "fan_in"},
    "lit_metarl.learners.DynamicsModel": {"standardise_targets": False},
    "lit_metarl.nn.RewardDecoder": {"shared_masks": True},
}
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
    _spell_out(model)


def _spell_out(part: Any) -> None:
    if isinstance(part, dict):
        if earlier := _EARLIER_DEFAULTS.get(str(part.get("class_path"))):
            part["init_args"] = earlier | part.get("init_args", {})
        for inner in part.values():
            _spell_out(inner)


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
        if "dynamics.highest" in checkpoint["state_dict"]:
            _complete_dynamics(checkpoint["state_dict"])
        _give_encoder_adam(checkpoint.get("optimizer_states", []))


def _complete_dynamics(weights: dict[str, Any]) -> None:
    """MBPO's model gets targets in their own units, and an Adam that has yet to step."""
    learned = [each for name, each in weights.items() if re.match(r"dynamics\.(weights|biases|highest|lowest)", name)]
    bound = weights["dynamics.highest"]
    weights["dynamics.target_shift"], weights["dynamics.target_scale"] = 0 * bound, bound.new_ones(bound.shape)
    weights["dynamics.adam_moments"] = bound.new_zeros(2, sum(each.numel() for each in learned))
    weights["dynamics.adam_steps"] = bound.new_zeros(()).long()


def _give_encoder_adam(optimisers: list[dict[str, Any]]) -> None:
    """Only A2C has RMSprop. If it has a second, that is the encoder's, whose mean squares Adam can go on with."""
    import torch  # The quick commands read this file, and must not wait for torch.

    for optimiser in [each for each in optimisers if "alpha" in each["param_groups"][0]][1:]:
        adam = torch.optim.Adam([torch.zeros(1)], fused=True).state_dict()["param_groups"][0]
        optimiser["param_groups"] = [adam | {"params": optimiser["param_groups"][0]["params"]}]
        for state in optimiser["state"].values():
            squares = state.pop("square_avg")
            # Adam divides by this, as if its mean had begun at 0.
            state |= {"exp_avg": 0 * squares, "exp_avg_sq": squares * (1 - adam["betas"][1] ** state["step"])}


def _pretraining_updates(settings: dict[str, Any]) -> int:
    if "negatives" in settings:  # CORRO's first two stages.
        return settings["encoder_updates"] + settings["negatives"]["init_args"].get("updates", 0)
    return settings.get("pretraining_updates") or settings.get("vae_updates") or 0
