"""Networks and losses that methods are assembled from."""

from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import AttentionEncoder, ContextEncoder, MeanEncoder

__all__ = ["AttentionEncoder", "ContextEncoder", "EncoderLoss", "MeanEncoder", "MetricLoss"]
