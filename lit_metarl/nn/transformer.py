"""The causal Transformer that all sequence methods share. Shapes: N sequences, T steps, F input size, H width."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, pad, scaled_dot_product_attention

from lit_metarl.core.errors import InputError, require_choice, require_range
from lit_metarl.nn.sequences import SequenceEncoder

Positions = Literal["sinusoidal", "alibi", "none"]


class Transformer(SequenceEncoder):
    """A causal Transformer, normalised before each block. It acts with a cache of keys and values.

    Args:
        hidden_size: Its width.
        layers: Blocks of attention and feed-forward.
        heads: Attention heads.
        window: Steps that each layer attends to, the current one included. By default as many as it learns from.
        positions: `sinusoidal` counts steps from the start. `alibi` lets attention fade with a step's age (Press et
            al., 2022), which stays valid after the window has filled. With `none`, only causality orders the steps.
            By default AD has `alibi`, DPT and Prompt-DT `none`, and every other method `sinusoidal`.
        expansion: How many times as wide the feed-forward layers are.
        dropout: The share of each block's two outputs that is dropped while it learns.
    """

    def __init__(
        self,
        hidden_size: int = 64,
        *,
        layers: int = 2,
        heads: int = 4,
        window: int | None = None,
        positions: Positions | None = None,
        expansion: int = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(hidden_size)
        require_range(1, layers=layers, heads=heads, window=window)
        require_range(1, 16, expansion=expansion)
        require_range(0, 0.9, dropout=dropout)
        require_choice("positions", positions or "none", get_args(Positions))
        if hidden_size % heads:
            raise InputError(f"hidden_size is {hidden_size}, which {heads} heads cannot share. Make it a multiple.")
        self.layers, self.heads, self.window = layers, heads, window
        self.positions, self.expansion, self.dropout = positions, expansion, dropout

    def build(self, input_size: int, steps: int) -> None:
        self._window, size = self.window or steps, self.hidden_size
        self.embedding, self.norm = nn.Linear(input_size, size), nn.LayerNorm(size)
        self.blocks: Any = nn.ModuleList(_Block(size, self.heads, self.expansion) for _ in range(self.layers))
        # Each layer's keys and values of the latest steps, the newest last.
        self.memory_shape = (self.layers, self._window - 1, 2 * size)

    def _embed(self, inputs: Tensor, position: Tensor) -> Tensor:
        if self.positions in ("alibi", "none"):
            return self.embedding(inputs)
        index = torch.arange(self.hidden_size, device=inputs.device, dtype=inputs.dtype)
        angles = position[..., None] * 1e4 ** (-(index - index % 2) / self.hidden_size) + index % 2 * torch.pi / 2
        return self.embedding(inputs) + angles.sin()

    def _bias(self, age: Tensor, visible: Tensor) -> Tensor:
        """(queries, keys) ages and (any, queries, keys) flags -> (any, heads or 1, queries, keys), added to scores."""
        like = self.norm.weight
        slopes = like.new_zeros(1)
        if self.positions == "alibi":
            slopes = 2 ** (-8 * torch.arange(1, self.heads + 1, device=like.device, dtype=like.dtype) / self.heads)
        return (-slopes[:, None, None] * age).where((visible & (age < self._window))[:, None], -torch.inf)

    @property
    def _dropped(self) -> float:
        return self.dropout * self.training

    def forward(self, inputs: Tensor, present: Tensor | None = None) -> Tensor:
        """No other step sees one that is not `present`, which is (N, T)."""
        position = torch.arange(inputs.shape[1], device=inputs.device)
        age = position[:, None] - position
        visible = (age >= 0)[None] if present is None else (age > 0) & present[:, None] | (age == 0)
        hidden, bias = self._embed(inputs, position), self._bias(age, visible)
        for block in self.blocks:
            hidden = block(hidden, *block.projected(hidden), bias, self._dropped)
        return self.norm(hidden)

    def step(self, inputs: Tensor, memory: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        age = torch.arange(self._window - 1, -1, -1, device=inputs.device)[None]
        hidden, bias = self._embed(inputs, position)[:, None], self._bias(age, age <= position[:, None, None])
        kept = []
        for block, earlier in zip(self.blocks, memory.unbind(dim=1), strict=True):
            query, own = block.projected(hidden)
            hidden = block(hidden, query, keys_and_values := torch.cat([earlier, own], dim=1), bias, 0.0)
            kept.append(keys_and_values[:, 1:])
        return self.norm(hidden[:, 0]), torch.stack(kept, dim=1)

    # Queries. One attends to the steps before it, and to a blank, which also stands in while there are none.

    def answer(self, inputs: Tensor, queries: Tensor) -> Tensor:
        """(N, T, F) each -> (N, T, H): the output for each query, which comes just before that step's input."""
        position = torch.arange(inputs.shape[1], device=inputs.device)
        age = position[:, None] - position
        causal = self._bias(age, (age >= 0)[None])
        before = pad(self._bias(age, (age > 0)[None])[..., :-1], (1, 0))
        context, asked = self._embed(inputs, position), self._embed(queries, position)
        for block in self.blocks:
            query, shown = block.projected(context)
            asked = block(asked, block.queries(asked), pad(shown[:, :-1], (0, 0, 1, 0)), before, self._dropped)
            if block is not self.blocks[-1]:
                context = block(context, query, shown, causal, self._dropped)
        return self.norm(asked)

    def answer_one(self, query: Tensor, memory: Tensor, position: Tensor) -> Tensor:
        """(N, F) -> (N, H), after the steps in the cache."""
        age = torch.arange(self._window - 1, 0, -1, device=query.device)[None]
        asked, bias = self._embed(query, position)[:, None], self._bias(age, age <= position[:, None, None])
        for block, earlier in zip(self.blocks, memory.unbind(dim=1), strict=True):
            asked = block(asked, block.queries(asked), pad(earlier, (0, 0, 1, 0)), pad(bias, (1, 0)), 0.0)
        return self.norm(asked[:, 0])


class _Block(nn.Module):
    def __init__(self, size: int, heads: int, expansion: int) -> None:
        super().__init__()
        self.heads, wide = heads, expansion * size
        self.project, self.merge = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size)), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, wide), nn.ReLU(), nn.Linear(wide, size))

    def projected(self, hidden: Tensor) -> list[Tensor]:
        """(N, T, H) -> its queries, and its (N, T, 2H) keys and values."""
        return self.project(hidden).split([hidden.shape[-1], 2 * hidden.shape[-1]], dim=-1)

    def queries(self, hidden: Tensor) -> Tensor:
        """Only the first of those."""
        (norm, layer), size = self.project, hidden.shape[-1]
        return linear(norm(hidden), layer.get_parameter("weight")[:size], layer.get_parameter("bias")[:size])

    def forward(self, hidden: Tensor, queries: Tensor, keys_and_values: Tensor, bias: Tensor, dropped: float) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, *keys_and_values.chunk(2, dim=-1))
        )
        attended = scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)
        hidden = hidden + dropout(self.merge(attended), dropped)
        return hidden + dropout(self.feed(hidden), dropped)
