"""Causal sequence encoders. Shapes: N sequences, T steps, F input size, H hidden size."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from lit_metarl.core.errors import InputError, require_range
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


class Transformer(SequenceEncoder):
    """A causal Transformer, normalised before each block, with sinusoidal positions.

    Args:
        hidden_size: Its width. The feed-forward layers have twice that.
        layers: Blocks of attention and feed-forward.
        heads: Attention heads.
        window: Steps that each layer attends to, the current one included. By default a whole trial.
    """

    def __init__(self, hidden_size: int = 64, *, layers: int = 2, heads: int = 4, window: int | None = None) -> None:
        super().__init__(hidden_size)
        require_range(1, layers=layers, heads=heads, window=window)
        if hidden_size % heads:
            raise InputError(f"hidden_size is {hidden_size}, which {heads} heads cannot share. Make it a multiple.")
        self.layers, self.heads, self.window = layers, heads, window

    def build(self, input_size: int, steps: int) -> None:
        self._window = self.window or steps
        self.embedding, self.norm = nn.Linear(input_size, self.hidden_size), nn.LayerNorm(self.hidden_size)
        self.blocks = nn.ModuleList(_Block(self.hidden_size, self.heads) for _ in range(self.layers))
        # Each layer's keys and values of the latest steps, the newest last.
        self.memory_shape = (self.layers, self._window - 1, 2 * self.hidden_size)

    def _embed(self, inputs: Tensor, position: Tensor) -> Tensor:
        index = torch.arange(self.hidden_size, device=inputs.device, dtype=inputs.dtype)
        angles = position[..., None] * 1e4 ** (-(index - index % 2) / self.hidden_size) + index % 2 * torch.pi / 2
        return self.embedding(inputs) + angles.sin()

    def forward(self, inputs: Tensor) -> Tensor:
        position = torch.arange(inputs.shape[1], device=inputs.device)
        age = position[:, None] - position
        hidden, visible = self._embed(inputs, position), (age >= 0) & (age < self._window)
        for block in self.blocks:
            hidden, _ = block(hidden, hidden.new_zeros(len(hidden), 0, 2 * self.hidden_size), visible)
        return self.norm(hidden)

    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        age = torch.arange(self._window - 1, -1, -1, device=inputs.device)
        hidden, visible = self._embed(inputs, position)[:, None], (age <= position[:, None])[:, None, None]
        kept = []
        for block, earlier in zip(self.blocks, memory.unbind(dim=1), strict=True):
            hidden, keys_and_values = block(hidden, earlier, visible)
            kept.append(keys_and_values[:, 1:])
        return self.norm(hidden[:, 0]), torch.stack(kept, dim=1)


class _Block(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size)), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))

    def forward(self, hidden: Tensor, earlier: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """(N, T, H) after the (N, any, 2H) keys and values of `earlier` steps -> (N, T, H), and all of those."""
        queries, own = self.project(hidden).tensor_split([hidden.shape[-1]], dim=-1)
        keys_and_values = torch.cat([earlier, own], dim=1)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, *keys_and_values.chunk(2, dim=-1))
        )
        hidden = hidden + self.merge(
            scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)
        )
        return hidden + self.feed(hidden), keys_and_values
