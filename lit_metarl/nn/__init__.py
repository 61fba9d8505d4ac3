"""Networks and losses that methods are assembled from."""

from lit_metarl.nn.actor_critic import ActorCritic
from lit_metarl.nn.actor_losses import ActorLoss, CriticGradient, FilteredImitation
from lit_metarl.nn.adaptable import AdaptablePolicy
from lit_metarl.nn.decoders import CellDecoder, GoalDecoder, RewardDecoder, StateDecoder, TaskDecoder
from lit_metarl.nn.encoder_losses import EncoderLoss, MetricLoss
from lit_metarl.nn.encoders import (
    AttentionEncoder,
    ContextEncoder,
    MeanEncoder,
    NoisyEncoder,
    UnitEncoder,
)
from lit_metarl.nn.heads import ActionHead, CategoricalHead, GaussianHead, TanhGaussianHead
from lit_metarl.nn.least_squares import LeastSquaresEncoder, RecursiveLeastSquares
from lit_metarl.nn.negatives import GeneratedOutcomes, NoisyRewards
from lit_metarl.nn.observations import ObservationEncoder
from lit_metarl.nn.policies import Policy
from lit_metarl.nn.posteriors import ProductEncoder, RecurrentEncoder
from lit_metarl.nn.sequences import GRU, LSTM, SequenceEncoder
from lit_metarl.nn.transformer import Transformer
from lit_metarl.nn.trial_encoder import TrialEncoder
from lit_metarl.nn.value_losses import PopArt, TwoHot, ValueLoss

__all__ = [
    "GRU",
    "LSTM",
    "ActionHead",
    "ActorCritic",
    "ActorLoss",
    "AdaptablePolicy",
    "AttentionEncoder",
    "CategoricalHead",
    "CellDecoder",
    "ContextEncoder",
    "CriticGradient",
    "EncoderLoss",
    "FilteredImitation",
    "GaussianHead",
    "GeneratedOutcomes",
    "GoalDecoder",
    "LeastSquaresEncoder",
    "MeanEncoder",
    "MetricLoss",
    "NoisyEncoder",
    "NoisyRewards",
    "ObservationEncoder",
    "Policy",
    "PopArt",
    "ProductEncoder",
    "RecurrentEncoder",
    "RecursiveLeastSquares",
    "RewardDecoder",
    "SequenceEncoder",
    "StateDecoder",
    "TanhGaussianHead",
    "TaskDecoder",
    "Transformer",
    "TrialEncoder",
    "TwoHot",
    "UnitEncoder",
    "ValueLoss",
]
