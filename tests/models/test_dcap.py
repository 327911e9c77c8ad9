import math
from itertools import combinations
from pathlib import Path

import numpy as np
import pydantic
import pytest
import torch
from torch.testing import assert_close

from benchmarks.plain_dcap import PlainDCAP
from benchmarks.workloads import PAPER_DCAP
from models.inputs import Batch, Field
from models.networks.dcap import DCAP
from models.networks.options import DCAPOptions
from tests.models.samples import plain_fields, random_batch, scramble


def naive_attention(layer, x, options):
    """Equations 4 to 8 for one row: each field's output, and the weights by head."""
    n, attention = len(x), layer.attention
    width = math.ceil(options.embedding_size / options.heads)
    q, k = attention.query(x), attention.key(x)
    v = attention.value(x) if options.project_values else x
    weights = x.new_zeros(options.heads, n, n)
    z = []
    for i in range(n):
        heads = []
        for h in range(options.heads):
            part = slice(h * width, (h + 1) * width)
            for j in range(i if options.triangular_mask else 0, n):
                weights[h, i, j] = torch.exp(q[i, part] @ k[j, part] / math.sqrt(width))
            weights[h, i] /= weights[h, i].sum()
            heads.append(sum(weights[h, i, j] * v[j, part] for j in range(n)))
        z.append(layer.output(torch.cat(heads)))
    return z, weights


def naive_features(model, embeddings, options):
    """Equations 9 to 17 for one row."""
    n, x, features, maps = len(embeddings), embeddings, [embeddings.flatten()], []
    for layer in model.layers:
        z, weights = (x, None) if options.attention == "afm" else naive_attention(layer, x, options)
        products = []
        for pair, (i, j) in enumerate(combinations(range(n), 2)):
            if options.product == "inner":
                products.append(z[i] * embeddings[j])
            elif options.product == "outer":
                products.append(
                    (torch.mean if options.outer_mean else torch.sum)(
                        torch.outer(z[i], embeddings[j]), 1
                    )
                )
            else:
                products.append((z[i] @ layer.products.kernel[pair]) * embeddings[j])
        if options.attention == "afm":
            net = layer.attention
            scores = [net.score(net.hidden(p).relu()).exp() for p in products]
            products = [p * s / sum(scores) for p, s in zip(products, scores, strict=True)]
        products = torch.stack(products)
        features.append(products.sum(1))
        maps.append(weights)
        m = len(products)
        windows = [slice(math.floor(i * m / n), math.ceil((i + 1) * m / n)) for i in range(n)]
        x = torch.stack([products[window].mean(0) for window in windows])
    return torch.cat(features), maps


@pytest.mark.parametrize("product", ["inner", "outer", "kernel"])
@pytest.mark.parametrize(
    ("fields", "params"),
    [
        (2, {"heads": 1}),
        (4, {"heads": 4, "layers": 3}),
        (5, {"heads": 16, "layers": 1}),
        (6, {"heads": 2, "project_values": False, "triangular_mask": True}),
        (4, {"attention": "afm", "layers": 3}),
        (4, {"outer_mean": False}),
        (4, {"outer_mean": False, "attention": "afm"}),
    ],
)
@torch.no_grad()
def test_features_follow_the_equations(fields, params, product):
    options = DCAPOptions(embedding_size=6, product=product, **params)
    model = scramble(DCAP(plain_fields(fields), options)).double().eval()
    embeddings = torch.randn(2, fields, 6, dtype=torch.float64)
    expected = torch.stack([naive_features(model, row, options)[0] for row in embeddings])
    assert_close(model.features(embeddings), expected)


@torch.no_grad()
def test_attention_is_the_mean_over_rows():
    fields, options = plain_fields(4), DCAPOptions(embedding_size=6, heads=3, layers=3)
    model, batch = scramble(DCAP(fields, options)).eval(), random_batch(fields, 3)
    rows = [torch.stack(naive_features(model, e, options)[1]) for e in model.embedding(batch)]
    assert_close(model.attention(batch), torch.stack(rows).mean(0))
    assert DCAP(fields, DCAPOptions(attention="afm")).attention(batch) is None


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-5)])
def test_the_released_variant_gives_the_authors_numbers(dtype, tolerance, either_path):
    with np.load(Path(__file__).with_name("dcap_released.npz")) as archive:
        given = {name: torch.from_numpy(array) for name, array in archive.items()}
    fields = [Field(f"f{i}", size) for i, size in enumerate(given["field_sizes"].tolist())]
    released = {"product": "kernel", "project_values": False, "triangular_mask": True}
    options = DCAPOptions(embedding_size=8, heads=2, layers=3, dense_layers=[12, 12], **released)
    state = {"embedding.table.weight": given["embedding"]}
    for part in ("weight", "bias"):
        state[f"dense.output.{part}"] = given[f"dense2_{part}"]
        for i in range(3):
            state[f"layers.{i}.attention.query.{part}"] = given[f"layer{i}_query_{part}"]
            state[f"layers.{i}.attention.key.{part}"] = given[f"layer{i}_key_{part}"]
            state[f"layers.{i}.output.{part}"] = given[f"layer{i}_out_{part}"]
            state[f"layers.{i}.products.kernel"] = given[f"layer{i}_kernel"]
    for i in range(2):
        layer = f"dense.layers.{i}"
        state[f"{layer}.linear.weight"] = given[f"dense{i}_weight"]
        state[f"{layer}.norm.weight"] = given[f"norm{i}_weight"]
        state[f"{layer}.norm.bias"] = given[f"norm{i}_bias"]
        # Their bias before the norm only shifts its mean.
        state[f"{layer}.norm.running_mean"] = given[f"norm{i}_mean"] - given[f"dense{i}_bias"]
        state[f"{layer}.norm.running_var"] = given[f"norm{i}_var"]
    model = DCAP(fields, options).to(dtype).eval()
    model.load_state_dict(state)

    batch = Batch(given["ids"], torch.zeros(32, 0))
    close = {"atol": tolerance, "rtol": tolerance, "check_dtype": False}
    assert_close(model.features(model.embedding(batch))[:, 6 * 8 :], given["cross"], **close)
    assert_close(model(batch), given["logit"], **close)


@pytest.mark.parametrize("product", ["inner", "outer", "kernel"])
def test_the_benchmarks_baseline_is_the_same_model(product):
    fields = plain_fields(6)
    ours = scramble(
        DCAP(fields, DCAPOptions(**PAPER_DCAP | {"product": product, "dropout": 0})), 0.3
    )
    plain = PlainDCAP([field.size for field in fields], product=product, dropout=0)
    with torch.no_grad():
        for our_layer, layer in zip(ours.layers, plain.layers, strict=True):
            for name in ("query", "key", "value"):
                source = getattr(our_layer.attention, name)
                getattr(layer, name).load_state_dict(source.state_dict())
            layer.output.load_state_dict(our_layer.output.state_dict())
            if product == "kernel":
                layer.kernel.copy_(our_layer.products.kernel)
        plain.embedding.weight.copy_(ours.embedding.table.weight)
        for target, source in zip(plain.dense.parameters(), ours.dense.parameters(), strict=True):
            target.copy_(source)
    batch = random_batch(fields, 20)
    assert_close(plain(batch.ids), ours(batch), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("params", "gain"),
    [({"heads": 2}, 9), ({"heads": 4}, 9), ({"heads": 2, "project_values": False}, 3)],
)
@torch.no_grad()
def test_an_identity_start_passes_on_a_vector_that_all_fields_share(params, gain):
    options = DCAPOptions(embedding_size=6, identity_start=3.0, **params)
    x = torch.randn(2, 1, 6).expand(-1, 4, -1)
    for layer in DCAP(plain_fields(4), options).eval().layers:
        assert_close(layer.output(layer.attention(x)), gain * x)


@pytest.mark.parametrize(("outer_mean", "growth"), [(False, 64 * 0.3), (True, 0.3)])
def test_outer_mean_keeps_deep_layers_from_growing(outer_mean, growth, either_path):
    """Adam moves all of a vector's elements the same way, since they share the sum's gradient."""
    params = {"product": "outer", "outer_mean": outer_mean, "identity_start": 1.0}
    model = DCAP(plain_fields(5), DCAPOptions(embedding_size=64, layers=5, **params)).eval()
    by_layer = model.features(torch.full((1, 5, 64), 0.3))[0, 5 * 64 :].view(5, -1)
    assert_close(by_layer[1:] / by_layer[:-1], torch.full((4, 10), growth), rtol=1e-4, atol=0)


def test_unprojected_values_need_heads_that_divide_the_size():
    with pytest.raises(pydantic.ValidationError, match="3 does not divide 16"):
        DCAPOptions(project_values=False, heads=3)


@pytest.mark.parametrize(("given", "rate"), [(None, 0.3), (0.0, 0.0), (0.1, 0.1)])
def test_attention_dropout_follows_dropout_unless_given(given, rate):
    model = DCAP(plain_fields(3), DCAPOptions(dropout=0.3, attention_dropout=given))
    assert model.layers[0].attention.dropout.rate == rate
