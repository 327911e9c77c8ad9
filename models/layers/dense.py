"""The fully connected network that most models end in."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from models.fast import convolution, dense, library
from models.layers.dropout import Dropout
from models.options import DenseOptions


class Linear(nn.Linear):
    """An `nn.Linear` that uses the faster of torch's matrix libraries on this processor."""

    def forward(self, x: Tensor) -> Tensor:
        return convolution.linear(x, self.weight, self.bias)


class DenseLayer(nn.Module):
    """Linear, batch norm, ReLU, dropout."""

    def __init__(self, inputs: int, outputs: int, dropout: float, batch_norm: bool) -> None:
        super().__init__()
        # Batch norm subtracts the mean, and any bias with it.
        self.linear = Linear(inputs, outputs, bias=not batch_norm)
        self.norm = nn.BatchNorm1d(outputs) if batch_norm else None
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if library.serves(x) and x.dim() == 2 and len(x) > 1:
            return dense.dense_layer(x, self.linear, self.norm, self.dropout.draw())
        x = self.linear(x)
        if self.norm is not None:
            x = self.norm(x)
        activations: Tensor = self.dropout(x.relu())
        return activations


class DenseLayers(nn.Sequential):
    """Rows × `inputs` to rows × `outputs`, the last of `widths`."""

    def __init__(
        self, inputs: int, widths: Sequence[int], dropout: float, batch_norm: bool
    ) -> None:
        sizes = [inputs, *widths]
        super().__init__(*(DenseLayer(*pair, dropout, batch_norm) for pair in pairwise(sizes)))
        self.outputs = sizes[-1]


class DenseNetwork(nn.Module):
    """Rows × `inputs` to one logit for each row."""

    def __init__(self, inputs: int, options: DenseOptions) -> None:
        super().__init__()
        self.layers = DenseLayers(inputs, options.dense_layers, options.dropout, options.batch_norm)
        self.output = nn.Linear(self.layers.outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.output(self.layers(x))
        return logits.squeeze(1)
