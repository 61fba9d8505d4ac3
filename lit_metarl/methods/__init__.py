"""One LightningModule per method."""

from lit_metarl.methods.focal import FOCAL

__all__ = ["FOCAL"]
