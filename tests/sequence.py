"""Small methods that learn in context, and by gradient."""

from lit_metarl.data import AdaptationDataModule
from lit_metarl.methods import AD, AMAGO, DPT, MAML, ProMP, PromptDT
from lit_metarl.nn import AdaptablePolicy, FilteredImitation, Transformer, TwoHot
from tests.on_policy import Ledge, small_encoder


def small_transformer(**settings):
    return Transformer(8, **{"layers": 1, "heads": 2} | settings)


def small_amago(**settings):
    # Three trials, which two ranks cannot share equally.
    sizes = {"hidden_sizes": [8], "critics": 2, "discounts": [0.5, 0.9], "trials_per_batch": 3, "gradient_steps": 2}
    encoder = small_encoder(small_transformer(), token_sizes=[8])
    schedules = {"learning_rate": 3e-3, "warm_up_updates": 4, "exploration_updates": 6, "steps_per_trial": 5}
    return AMAGO(**{"encoder": encoder} | sizes | schedules | settings)


def small_offline_amago(**settings):
    losses = {"value_loss": TwoHot(9, -20, 20), "actor_loss": FilteredImitation(2)}
    return small_amago(**{"encoder": small_encoder(), "logged_episodes": 2} | losses | settings)


def small_ad(**settings):
    return AD(**{"transformer": small_transformer(positions="alibi"), "context_steps": 40} | settings)


def small_dpt(**settings):
    parts = {"transformer": small_transformer(positions="none"), "context_steps": 6, "token_sizes": [8]}
    return DPT(**parts | {"shuffle": True, "previous_episode": True} | settings)


def small_prompt_dt(**settings):
    sizes = {"context_steps": 3, "prompt_steps": 2, "prompt_episodes": 2}
    return PromptDT(**{"transformer": small_transformer(positions="none")} | sizes | settings)


def small_maml(**settings):
    sizes = {"adapting_episodes": 3, "adaptations": 1, "conjugate_steps": 2, "tries": 2, "damping": 0.1}
    return MAML(**{"policy": AdaptablePolicy([8], activation="tanh")} | sizes | settings)


def small_promp(**settings):
    sizes = {"adapting_episodes": 2, "adaptations": 1, "epochs": 2}
    return ProMP(**{"policy": AdaptablePolicy([8], activation="tanh")} | sizes | settings)


def small_adaptations(family=None, **settings):
    defaults = {"tasks_per_batch": 2} | ({} if family else {"task_count": 11})
    return AdaptationDataModule(family or Ledge(), **defaults | settings)


SEQUENCE = {
    "amago": small_amago,
    "amago on windows": lambda: small_amago(encoder=small_encoder(), context_steps=5, steps_per_trial=2),
    "offline amago": small_offline_amago,
    "ad": small_ad,
    "dpt": small_dpt,
    "prompt-dt": small_prompt_dt,
    "maml": small_maml,
    "promp": small_promp,
}
