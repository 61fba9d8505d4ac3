"""Small offline methods. Every stage of theirs begins between two checkpoints."""

from lit_metarl.learners import BRAC, IQL, TD3BC, VAE, SoftActorCritic
from lit_metarl.methods import CORRO, CSRO, UNICORN, BOReL, OfflineOracle, SupervisedUNICORN
from lit_metarl.nn import (
    GRU,
    GeneratedOutcomes,
    LeastSquaresEncoder,
    MeanEncoder,
    NoisyEncoder,
    RewardDecoder,
    TrialEncoder,
    UnitEncoder,
)

LEARNERS = {
    "brac": lambda: BRAC(mode="policy", hidden_sizes=[8], alpha=1.0, learning_rate=3e-3),
    "sac": lambda: SoftActorCritic(hidden_sizes=[8], learning_rate=3e-3, decay_updates=30),
    "iql": lambda: IQL(hidden_sizes=[8], learning_rate=3e-3, decay_updates=30),
    "td3+bc": lambda: TD3BC(hidden_sizes=[8], learning_rate=3e-3, decay_updates=30),
}


def small_csro(**settings):
    parts = {"encoder": MeanEncoder(3, [8], "fan_in"), "learner": LEARNERS["iql"]()}
    return CSRO(**parts | {"estimator_sizes": [8], "encoder_updates": 9, "pretraining_updates": 2} | settings)


def small_unicorn(**settings):
    return UNICORN(**{"encoder": NoisyEncoder(3, [8]), "learner": LEARNERS["sac"](), "decoder_sizes": [8]} | settings)


def small_stepwise(**settings):
    parts = {"encoder": LeastSquaresEncoder(3, [8]), "learner": LEARNERS["td3+bc"](), "encoder_updates": 7}
    return small_unicorn(**parts | {"pretraining_updates": 6, "inference": "step", "probing_steps": 2} | settings)


def small_supervised(**settings):
    return SupervisedUNICORN(**{"encoder": NoisyEncoder(3, [8]), "learner": LEARNERS["iql"]()} | settings)


def small_corro(**settings):
    negatives = GeneratedOutcomes(hidden_sizes=[8], latent_size=2, updates=2)
    parts = {"encoder": UnitEncoder(3, [8]), "negatives": negatives, "learner": LEARNERS["td3+bc"]()}
    return CORRO(**parts | {"encoder_updates": 4, "negatives_per_row": 3, "other_tasks": True} | settings)


def small_borel(**settings):
    encoder = TrialEncoder(sequence=GRU(6), latent_size=2, action_embedding=3, observation_embedding=3)
    vae = VAE(encoder=encoder, reward_decoder=RewardDecoder(hidden_sizes=[8]), kl_weight=0.3, prefixes=3)
    shares = {"relabel_for_vae": 0.7, "relabel_for_learner": 0.3}
    return BOReL(**{"vae": vae, "learner": LEARNERS["brac"](), "vae_updates": 6} | shares | settings)


def small_offline_oracle(**settings):
    return OfflineOracle(**{"learner": LEARNERS["td3+bc"]()} | settings)


OFFLINE = {
    "csro": small_csro,
    "corro": small_corro,
    "unicorn": small_unicorn,
    "stepwise unicorn": small_stepwise,
    "supervised unicorn": small_supervised,
    "borel": small_borel,
    "offline oracle": small_offline_oracle,
}
