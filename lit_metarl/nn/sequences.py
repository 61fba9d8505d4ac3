"""Causal sequence encoders. Shapes: N sequences, T steps, F input size, H hidden size."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from lit_metarl.core.errors import require_range
from lit_metarl.core.settings import Configurable


class SequenceEncoder(Configurable, nn.Module, ABC):
    """Runs over whole sequences to learn, and one step at a time to act. The two must agree.

    Between steps, all that it remembers is one (N, *memory_shape) tensor, which starts at 0.

    Args:
        hidden_size: H, the size of its output.
    """

    memory_shape: tuple[int, ...]

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        require_range(1, hidden_size=hidden_size)
        self.hidden_size = hidden_size

    @abstractmethod
    def build(self, input_size: int, steps: int) -> None:
        """Create the networks and set `memory_shape`. A training sequence has up to `steps` steps."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """(N, T, F) -> (N, T, H). No output depends on a later input."""

    @abstractmethod
    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """The (N, H) output and new memory, after (N, F) inputs that had (N,) `position` steps before them."""


def step_by_turns(
    sequence: SequenceEncoder, inputs: Tensor, memory: Tensor, position: Tensor, turn: int
) -> tuple[Tensor, Tensor]:
    """`step` for an encoder that has only learned from short windows, and whose state would drift in a longer one.

    It has (N, 2, ...) memories, of which one is emptied every `turn` steps. The output is that of the other.
    """
    ages = torch.stack([position, position + turn], dim=1) % (2 * turn)
    memory = memory.where((ages > 0).view(*ages.shape, *[1] * (memory.ndim - 2)), 0)
    hidden, after = sequence.step(inputs.repeat_interleave(2, dim=0), memory.flatten(end_dim=1), ages.flatten())
    first, second = hidden.unflatten(0, ages.shape).unbind(dim=1)
    return first.where(((ages[:, 0] >= turn) | (position < turn))[:, None], second), after.view_as(memory)


class _Recurrent(SequenceEncoder):
    def __init__(self, hidden_size: int = 128, *, truncation: int | None = None) -> None:
        super().__init__(hidden_size)
        require_range(1, truncation=truncation)
        self.truncation = truncation

    def _adopt(self, layer: nn.RNNBase) -> None:
        for parameter in layer.parameters():
            (nn.init.orthogonal_ if parameter.ndim > 1 else nn.init.zeros_)(parameter)
        self.layer = layer

    def forward(self, inputs: Tensor) -> Tensor:
        outputs, state = [], None
        for piece in inputs.split(self.truncation or inputs.shape[1], dim=1):
            output, state = self.layer(piece, state)
            state = tuple(part.detach() for part in state) if isinstance(state, tuple) else state.detach()
            outputs.append(output)
        return torch.cat(outputs, dim=1)


class GRU(_Recurrent):
    """One GRU layer, with orthogonal weights.

    Args:
        hidden_size: Its width.
        truncation: Cut the gradient through time after every so many steps.
    """

    def build(self, input_size: int, steps: int) -> None:
        self._adopt(nn.GRU(input_size, self.hidden_size, batch_first=True))
        self.memory_shape = (self.hidden_size,)

    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        hidden = torch.gru_cell(inputs, memory, *self.layer.parameters())
        return hidden, hidden


class LSTM(_Recurrent):
    """One LSTM layer, with orthogonal weights. On a CPU it trains several times as fast as a GRU.

    Args:
        hidden_size: Its width.
        truncation: Cut the gradient through time after every so many steps.
    """

    def build(self, input_size: int, steps: int) -> None:
        self._adopt(nn.LSTM(input_size, self.hidden_size, batch_first=True))
        # Forget gates start with time scales from one step to the whole sequence (Tallec and Ollivier, 2018).
        with torch.no_grad():
            input_gate, forget_gate, _, _ = self.layer.get_parameter("bias_ih_l0").chunk(4)
            input_gate.copy_(-forget_gate.uniform_(1, max(steps - 1, 1)).log_())
        self.memory_shape = (2, self.hidden_size)

    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        hidden, cell = torch.lstm_cell(inputs, memory.unbind(dim=1), *self.layer.parameters())
        return hidden, torch.stack([hidden, cell], dim=1)
