"""An off-policy method: SAC on a latent that is inferred from recent episodes, and that the critics' loss trains.

Shapes: M tasks of a batch, Z latent size.
"""

from lit_metarl import needs
from lit_metarl.learners import Learner, SoftActorCritic, Trainable
from lit_metarl.methods import ContextMethod
from lit_metarl.nn import ContextEncoder, MeanEncoder


class ContextSAC(ContextMethod):
    """Learns from a replay buffer. `ContextMethod` gives it the `Agent` interface.

    Args:
        encoder: Turns a context into z.
        learner: Acts, given z.
        learning_rate: For the encoder.
    """

    def __init__(
        self, encoder: ContextEncoder | None = None, learner: Learner | None = None, learning_rate: float = 1e-2
    ):
        learner = learner or SoftActorCritic(hidden_sizes=[32, 32], learning_rate=1e-2, discount=0.5, temperature=0.1)
        super().__init__(encoder or MeanEncoder(2, [32], "fan_in"), learner)
        self.needs, self.learning_rate = needs.ContextReplay(), learning_rate

    def trainables(self):
        return {"encoder": Trainable(self.encoder, self.learning_rate)} | self.learner.trainables()

    def update(self, batch, stream):
        def descend(names, loss):
            """The learner's step on its critics moves the encoder too."""
            self.descend(("critics", "encoder") if names == "critics" else names, loss)

        latent = self.posterior(batch["context"]).mean  # (M, Z)
        return self.learner.update(self.scale.batch(batch), latent, stream, descend)
