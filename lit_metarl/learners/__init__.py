"""Updates that methods share."""

from lit_metarl.learners.a2c import A2C
from lit_metarl.learners.awac import AWAC
from lit_metarl.learners.base import Learner, Trainable
from lit_metarl.learners.brac import BRAC
from lit_metarl.learners.dynamics import DynamicsModel
from lit_metarl.learners.iql import IQL
from lit_metarl.learners.ppo import PPO
from lit_metarl.learners.sac import SoftActorCritic
from lit_metarl.learners.td3_bc import TD3BC
from lit_metarl.learners.vae import VAE

__all__ = [
    "A2C",
    "AWAC",
    "BRAC",
    "IQL",
    "PPO",
    "TD3BC",
    "VAE",
    "DynamicsModel",
    "Learner",
    "SoftActorCritic",
    "Trainable",
]
