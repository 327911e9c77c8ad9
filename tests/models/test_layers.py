"""Each interaction layer against a loop over its equation. DCAP's are in test_dcap.py."""

import math
from itertools import combinations, product

import pytest
import torch
from torch.testing import assert_close

from models.embedding import FieldEmbedding, FieldLinear
from models.errors import ModelError
from models.layers.attention import PairAttention
from models.layers.pairs import PairProducts, bi_interaction
from models.networks import autoint, finalmlp, masknet
from models.networks.afn import LogarithmicLayer
from models.networks.dcn import CrossLayer
from models.networks.dcnv2 import MatrixCrossLayer
from models.networks.hofm import anova_kernel
from models.networks.xdeepfm import CompressedInteractions
from tests.models.samples import MIXED, plain_fields, random_batch, scramble, small

ROWS, FIELDS, SIZE = 3, 4, 5
PAIRS = list(combinations(range(FIELDS), 2))


@pytest.fixture
def x():
    return torch.randn(ROWS, FIELDS, SIZE)


def assert_rows(found, naive, *inputs):
    expected = torch.stack([naive(*row) for row in zip(*inputs, strict=True)])
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_an_embedding_averages_used_slots_and_scales_by_the_value(either_path):
    embedding, batch = scramble(FieldEmbedding(MIXED, SIZE)), random_batch(MIXED, 20)
    tables = embedding.table.weight.split([field.size for field in MIXED])

    def naive(ids, values):
        ids, values, vectors = iter(ids), iter(values), []
        for field, table in zip(MIXED, tables, strict=True):
            used = [i for i in [next(ids) for _ in range(field.slots)] if i != field.size]
            mean = sum(table[i] for i in used) / len(used)
            vectors.append(mean * next(values) if field.scaled else mean)
        return torch.stack(vectors)

    assert_rows(embedding(batch), naive, *batch)


def test_the_linear_term_sums_a_weight_for_each_id(either_path):
    fields = plain_fields(3, size=6)
    linear, batch = scramble(FieldLinear(fields)), random_batch(fields, ROWS)
    weights = linear.weights.table.weight.view(3, 6)

    def naive(ids):
        return linear.bias[0] + sum(weights[field, i] for field, i in enumerate(ids))

    assert_rows(linear(batch), naive, batch.ids)


def test_bi_interaction(x):
    assert_rows(bi_interaction(x), lambda x: sum(x[i] * x[j] for i, j in PAIRS), x)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_anova_kernel(x, order):
    assert_rows(anova_kernel(x, order), lambda x: sum(map(math.prod, combinations(x, order))), x)


@pytest.mark.parametrize("kind", ["inner", "outer", "kernel"])
def test_pair_sums(x, kind, either_path):
    layer = scramble(PairProducts(FIELDS, SIZE, kind))
    fixed = torch.eye(SIZE) if kind == "inner" else torch.ones(SIZE, SIZE)
    matrices = layer.kernel if kind == "kernel" else [fixed] * len(PAIRS)

    def naive(x):
        return torch.stack([x[i] @ k @ x[j] for (i, j), k in zip(PAIRS, matrices, strict=True)])

    assert_rows(layer.sums(x), naive, x)


def test_pair_attention(x):
    layer = scramble(PairAttention(SIZE, 7, 0.0))
    w, b, h = layer.hidden.weight, layer.hidden.bias, layer.score.weight[0]

    def naive(products):
        scores = [torch.exp(h @ torch.relu(w @ p + b)) for p in products]
        return torch.stack([p * s / sum(scores) for p, s in zip(products, scores, strict=True)])

    assert_rows(layer(x), naive, x)


def test_cross_layer():
    layer, (x0, x) = scramble(CrossLayer(SIZE)), torch.randn(2, ROWS, SIZE)

    def naive(x0, x):
        return torch.outer(x0, x) @ layer.weight + layer.bias + x

    assert_rows(layer(x0, x), naive, x0, x)


@pytest.mark.parametrize("rank", [None, 2])
def test_matrix_cross_layer(rank):
    layer, (x0, x) = scramble(MatrixCrossLayer(SIZE, rank)), torch.randn(2, ROWS, SIZE)
    w = layer.up.weight if rank is None else layer.up.weight @ layer.down.weight

    def naive(x0, x):
        return torch.stack([x0[i] * (w[i] @ x + layer.up.bias[i]) + x[i] for i in range(SIZE)])

    assert_rows(layer(x0, x), naive, x0, x)


def test_compressed_interactions(x, either_path):
    network = scramble(CompressedInteractions(FIELDS, [3, 2]))

    def naive(x0):
        maps, sums = x0, []
        for layer in network.layers:
            terms = [x0[i] * maps[j] for i, j in product(range(FIELDS), range(len(maps)))]
            maps = [
                torch.relu(bias + sum(w * term for w, term in zip(weights, terms, strict=True)))
                for weights, bias in zip(layer.weight, layer.bias, strict=True)
            ]
            sums += [each.sum() for each in maps]
        return torch.stack(sums)

    assert_rows(network(x), naive, x)


def test_interacting_layers(x, either_path):
    options = autoint.AutoIntOptions(embedding_size=SIZE, attention_size=6, heads=2, layers=2)
    model = scramble(autoint.AutoInt(plain_fields(FIELDS), options))

    def attend(attention, x, i, head):
        q, k, v = (each.weight[head] for each in (attention.query, attention.key, attention.value))
        scores = [torch.exp((q @ x[i]) @ (k @ other) / math.sqrt(3)) for other in x]
        return sum(s / sum(scores) * (v @ other) for s, other in zip(scores, x, strict=True))

    def naive(x):
        for layer in model.layers:
            mixed = [
                torch.cat([attend(layer.attention, x, i, h) for h in (slice(0, 3), slice(3, 6))])
                for i in range(FIELDS)
            ]
            x = [torch.relu(mixed[i] + layer.residual.weight @ x[i]) for i in range(FIELDS)]
        return torch.cat(x)

    assert_rows(model.interactions(x), naive, x)


def test_logarithmic_neurons_are_products_of_powers(x, either_path):
    layer = LogarithmicLayer(
        FIELDS, 3
    ).eval()  # untrained norms change nothing but by their epsilon
    x[0, 0, 0] = 0

    def naive(x):
        x = x.abs().clamp(min=layer.FLOOR)
        neurons = [math.prod(x[i] ** w[i] for i in range(FIELDS)) for w in layer.powers.weight]
        return torch.stack(neurons, 1).flatten()

    assert_rows(layer(x), naive, x)


def test_mask_block():
    block = scramble(masknet.MaskBlock(7, SIZE, masknet.MaskNetOptions(block_size=6)))
    embeddings, x = torch.randn(ROWS, 7), torch.randn(ROWS, SIZE)
    first, _, second = block.mask

    def naive(embeddings, x):
        mask = second.weight @ torch.relu(first.weight @ embeddings + first.bias) + second.bias
        y = block.linear.weight @ (mask * x)
        y = (y - y.mean()) / torch.sqrt(y.var(correction=0) + block.norm.eps)
        return torch.relu(y * block.norm.weight + block.norm.bias)

    assert_rows(block(embeddings, x), naive, embeddings, x)


@pytest.mark.parametrize("names", [[], ["f3", "f1"]])
def test_gate(x, names):
    gate = finalmlp.Gate(plain_fields(FIELDS), names, finalmlp.FinalMLPOptions(embedding_size=SIZE))
    scramble(gate)

    def naive(x):
        context = torch.cat([x[3], x[1]]) if names else gate.constant[0]
        return 2 / (1 + torch.exp(-gate.network(context))) * x.flatten()

    assert_rows(gate(x), naive, x)


def test_a_gate_on_an_unknown_field_is_refused():
    with pytest.raises(ModelError, match=r"'usr', which is no field\. The fields: user, genres"):
        small("finalmlp", MIXED, first_gate_fields=["usr"])


def test_bilinear_fusion():
    fusion = scramble(finalmlp.BilinearFusion(6, 4, heads=2))
    x, y = torch.randn(ROWS, 6), torch.randn(ROWS, 4)

    def naive(x, y):
        heads = (x[3 * h : 3 * h + 3] @ fusion.weight[h] @ y[2 * h : 2 * h + 2] for h in range(2))
        linear = fusion.first.weight[0] @ x + fusion.second.weight[0] @ y
        return fusion.first.bias[0] + linear + sum(heads)

    assert_rows(fusion(x, y), naive, x, y)
