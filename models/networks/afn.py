"""Adaptive factorization network (Cheng et al., 2020): products of fields to learnt powers."""

from collections.abc import Sequence

from torch import Tensor, nn

from models.embedding import FieldEmbedding, FieldLinear
from models.fast import library
from models.fast.neurons import normalised_products
from models.inputs import Batch, Field
from models.layers.dense import DenseNetwork
from models.networks.options import AFNOptions


class LogarithmicLayer(nn.Module):
    """Neuron k is Π |x_i| ^ W_ki = exp(Σ W_ki ln |x_i|), normalised after the ln and the exp."""

    FLOOR = 1e-4  # the logarithm of 0 has no value, and near 0 no usable gradient

    def __init__(self, fields: int, neurons: int) -> None:
        super().__init__()
        self.log_norm = nn.BatchNorm1d(fields)
        self.powers = nn.Linear(fields, neurons, bias=False)
        self.product_norm = nn.BatchNorm1d(neurons)

    def forward(self, x: Tensor) -> Tensor:
        """Rows × fields × size to rows × (size · neurons)."""
        logs = x.abs().clamp(min=self.FLOOR).log().transpose(1, 2).flatten(0, 1)
        logs = self.log_norm(logs)
        if library.serves(logs) and len(logs) > 1:
            products = normalised_products(logs, self.powers.weight, self.product_norm)
        else:
            products = self.product_norm(self.powers(logs).exp_())
        return products.view(-1, x.shape[2] * self.powers.out_features)


class AFN(nn.Module):
    def __init__(self, fields: Sequence[Field], options: AFNOptions) -> None:
        super().__init__()
        self.linear = FieldLinear(fields)
        self.embedding = FieldEmbedding(fields, options.embedding_size)
        self.products = LogarithmicLayer(len(fields), options.neurons)
        self.dense = DenseNetwork(options.embedding_size * options.neurons, options)

    def forward(self, batch: Batch) -> Tensor:
        logits: Tensor = self.linear(batch) + self.dense(self.products(self.embedding(batch)))
        return logits
