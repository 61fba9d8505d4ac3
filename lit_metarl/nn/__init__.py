"""Networks and losses that methods are assembled from."""

from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.decoders import CellDecoder, GoalDecoder, RewardDecoder, StateDecoder, TaskDecoder
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import (
    AttentionEncoder,
    ContextEncoder,
    MeanEncoder,
    NoisyEncoder,
    UnitEncoder,
)
from lit_metarl.nn.least_squares import LeastSquaresEncoder, RecursiveLeastSquares
from lit_metarl.nn.negatives import GeneratedOutcomes, NoisyRewards
from lit_metarl.nn.posteriors import ProductEncoder, RecurrentEncoder
from lit_metarl.nn.sequences import GRU, LSTM, SequenceEncoder, Transformer
from lit_metarl.nn.trial_encoder import TrialEncoder

__all__ = [
    "GRU",
    "LSTM",
    "ActorCritic",
    "AttentionEncoder",
    "CellDecoder",
    "ContextEncoder",
    "EncoderLoss",
    "GeneratedOutcomes",
    "GoalDecoder",
    "LeastSquaresEncoder",
    "MeanEncoder",
    "MetricLoss",
    "NoisyEncoder",
    "NoisyRewards",
    "ProductEncoder",
    "RecurrentEncoder",
    "RecursiveLeastSquares",
    "RewardDecoder",
    "SequenceEncoder",
    "StateDecoder",
    "TaskDecoder",
    "Transformer",
    "TrialEncoder",
    "UnitEncoder",
]
