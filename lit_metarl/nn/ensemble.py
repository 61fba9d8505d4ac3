"""Many ReLU networks as one batched product. Shapes: M tasks of a batch, B rows per task, C copies."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lit_metarl.core.precision import layer_types


class Ensemble(nn.Module):
    """`members` × `copies` networks of the given layer sizes. A task's rows go through all copies of one member."""

    def __init__(self, sizes: Sequence[int], members: int, copies: int = 1) -> None:
        super().__init__()

        def drawn(inputs: int, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(members, copies, *shape).uniform_(-(inputs**-0.5), inputs**-0.5))

        self.weights = nn.ParameterList(drawn(inputs, inputs, outputs) for inputs, outputs in pairwise(sizes))
        self.biases = nn.ParameterList(drawn(inputs, 1, outputs) for inputs, outputs in pairwise(sizes))
        self.copies = copies

    def forward(
        self, inputs: Tensor, members: Tensor | None, *, frozen: bool = False, copies: int | None = None
    ) -> Tensor:
        """(M, B, any) and each task's (M,) member, or None if there is only one -> (C, M, B, any).

        If `frozen`, gradients reach only the inputs. With `copies`, only so many of the first are run.
        """

        def chosen(part: Tensor, dtype: torch.dtype) -> Tensor:
            part = part.detach() if frozen else part
            part = part if copies is None else part[:, :copies]
            return (part if members is None else part.index_select(0, members)).flatten(end_dim=1).to(dtype)

        count, groups = copies or self.copies, inputs.flatten(end_dim=1)[None] if members is None else inputs
        hidden = groups[:, None].expand(-1, count, -1, -1).flatten(end_dim=1)
        types = layer_types(len(self.weights), inputs.dtype)
        for index, (weight, bias, dtype) in enumerate(
            zip(self.weights.parameters(), self.biases.parameters(), types, strict=True)
        ):
            hidden = (hidden.relu_() if index else hidden).to(dtype)
            hidden = hidden.bmm(chosen(weight, dtype)).add_(chosen(bias, dtype))
        return hidden.unflatten(0, (-1, count)).transpose(0, 1).reshape(count, *inputs.shape[:2], -1)
