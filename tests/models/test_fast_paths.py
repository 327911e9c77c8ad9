"""Every fast path gives the outputs and the gradients of the readable `forward`."""

import copy
from unittest.mock import patch

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from models.embedding import FieldEmbedding
from models.fast import convolution, library
from models.inputs import Batch, Field
from models.layers.dense import DenseLayer
from models.layers.pairs import PairProducts
from models.networks import autoint, dcap
from models.networks.afn import LogarithmicLayer
from models.networks.xdeepfm import CompressedInteractions
from tests.models.samples import plain_fields, random_batch, scramble

pytestmark = pytest.mark.usefixtures("kernels")

SEEDED = settings(max_examples=30, derandomize=True, database=None, deadline=None)

# On both sides of a tile's 16 rows and of a register's 16 floats.
ROWS = st.sampled_from([1, 2, 15, 16, 17, 50])
SIZES = st.sampled_from([1, 3, 8, 16, 21, 32, 64])
FIELDS = st.integers(2, 9)
HEADS = st.integers(1, 16)
RATES = st.sampled_from([0.0, 0.3])
PRODUCTS = st.sampled_from(["inner", "outer", "kernel"])


def results(module, run, x, dtype):
    """Outputs, gradients and buffers, with the same dropout masks on every call."""
    module = copy.deepcopy(module).to(dtype)
    leaves = dict(module.named_parameters())
    if not isinstance(x, Batch):
        leaves["input"] = x = x.to(dtype, copy=True).requires_grad_()
    torch.manual_seed(1)
    y = run(module, x)
    y.backward(torch.randn(y.shape).to(dtype))
    gradients = {f"gradient of {name}": leaf.grad for name, leaf in leaves.items()}
    return {"output": y.detach(), **dict(module.named_buffers())}, gradients


def assert_paths_agree(module, x, run=lambda module, x: module(x)):
    """The truth is the readable path in float64. Its own error in float32 sets the allowance."""
    fast = results(module, run, x, torch.float32)
    with library.disabled():
        single, double = (results(module, run, x, t) for t in (torch.float32, torch.float64))
    for found, rounded, exact in zip(fast, single, double, strict=True):
        # Some gradients, such as the key bias's, are 0 but for the rounding of larger terms.
        floor = 2e-6 * max(tensor.abs().max() for tensor in exact.values()) + 1e-7
        for name, tensor in exact.items():
            allowance = 10 * (rounded[name] - tensor).abs().max() + 1e-4 * tensor.abs().max()
            assert (found[name] - tensor).abs().max() <= allowance + floor, name


@settings(SEEDED, max_examples=120)
@given(ROWS, FIELDS, SIZES, HEADS, st.integers(1, 5), PRODUCTS, RATES, st.booleans(), st.booleans())
@example(17, 39, 16, 4, 2, "inner", 0.3, True, False)
@example(33, 5, 64, 16, 5, "kernel", 0.3, True, False)
@example(33, 5, 16, 4, 2, "kernel", 0.3, False, True)
def test_dcap(rows, fields, size, heads, layers, product, rate, project_values, triangular):
    torch.manual_seed(0)
    options = dcap.DCAPOptions(
        embedding_size=size,
        heads=heads,
        layers=layers,
        product=product,
        attention_dropout=rate,
        project_values=project_values or size % heads != 0,
        triangular_mask=triangular,
        outer_mean=heads % 2 == 0,
    )
    model = dcap.DCAP(plain_fields(fields), options)
    del model.embedding, model.dense
    x = torch.randn(rows, fields, size) * (size**-0.5 if product == "outer" else 1)
    # Scaled by the widest layer's inputs, or deep models overflow and compare only rounding.
    assert_paths_agree(scramble(model, max(size, heads) ** -0.5), x, dcap.DCAP.features)


@SEEDED
@given(ROWS, st.integers(1, 9), SIZES, SIZES, HEADS, st.integers(1, 3), RATES)
def test_autoint(rows, fields, size, width, heads, layers, rate):
    torch.manual_seed(0)
    options = autoint.AutoIntOptions(
        embedding_size=size,
        attention_size=width,
        heads=heads,
        layers=layers,
        attention_dropout=rate,
    )
    model = autoint.AutoInt(plain_fields(fields), options)
    del model.embedding, model.linear, model.dense, model.output
    assert_paths_agree(model, torch.randn(rows, fields, size), autoint.AutoInt.interactions)


@SEEDED
@given(ROWS, st.integers(1, 9), SIZES, st.lists(st.integers(1, 20), min_size=1, max_size=3))
def test_compressed_interactions(rows, fields, size, widths):
    torch.manual_seed(0)
    assert_paths_agree(CompressedInteractions(fields, widths), torch.randn(rows, fields, size))


@SEEDED
@given(st.sampled_from([5, 16, 37]), FIELDS, SIZES, st.sampled_from([1, 16, 50]), st.booleans())
def test_logarithmic_neurons(rows, fields, size, neurons, training):
    torch.manual_seed(0)
    layer = scramble(LogarithmicLayer(fields, neurons)).train(training)
    assert_paths_agree(layer, torch.randn(rows, fields, size))


def test_a_logarithmic_neuron_that_overflows_is_not_finite():
    layer = LogarithmicLayer(1, 1).eval()
    layer.powers.weight.data.fill_(10)
    products = layer(torch.tensor([1e3, 1e4, 1e30]).view(3, 1, 1))
    assert products.flatten().isfinite().tolist() == [True, False, False]


@SEEDED
@given(ROWS, FIELDS, SIZES, PRODUCTS)
def test_pair_sums(rows, fields, size, product):
    torch.manual_seed(0)
    x = torch.randn(rows, fields, size)
    assert_paths_agree(PairProducts(fields, size, product), x, PairProducts.sums)


@pytest.mark.parametrize("mkl_is_slow", [False, True])
@settings(SEEDED, max_examples=50)
@given(
    st.sampled_from([8, 17, 96, 97, 200]),
    st.sampled_from([3, 16, 17, 40, 65, 190]),
    st.sampled_from([1, 16, 21, 48, 65, 300]),
    RATES,
    st.booleans(),
    st.booleans(),
)
@example(1024, 100, 100, 0.3, True, True)
@example(1024, 700, 200, 0.0, False, True)
def test_dense_layer(mkl_is_slow, rows, inputs, outputs, rate, batch_norm, training):
    torch.manual_seed(0)
    layer = scramble(DenseLayer(inputs, outputs, rate, batch_norm)).train(training)
    with patch.object(convolution, "mkl_is_slow", lambda: mkl_is_slow):
        # Squared, so that it can't matter on which side of ReLU's kink a rounding falls.
        assert_paths_agree(layer, torch.randn(rows, inputs) + 1, lambda layer, x: layer(x) ** 2)


def test_batch_norm_finds_a_small_variance_beside_a_large_mean():
    assert_paths_agree(DenseLayer(16, 16, 0.0, True), torch.randn(300, 16) + 1000)


@SEEDED
@given(ROWS, SIZES, st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=5))
def test_embedding(rows, size, kinds):
    torch.manual_seed(0)
    fields = [Field(f"f{i}", 3 + i, slots, scaled) for i, (slots, scaled) in enumerate(kinds)]
    assert_paths_agree(FieldEmbedding(fields, size), random_batch(fields, rows))


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_share_out_the_rows(threads):
    fields = plain_fields(5)
    model = dcap.DCAP(
        fields, dcap.DCAPOptions(product="kernel", attention_dropout=0.3, dense_layers=[24, 8])
    )
    batch = random_batch(fields, 300)
    torch.set_num_threads(threads)
    assert_paths_agree(scramble(model, 0.3), batch)
    assert_paths_agree(LogarithmicLayer(3, 20), torch.randn(30, 3, 4))


def test_scoring_saves_nothing_and_gives_the_same_logits():
    fields = plain_fields(5)
    model, batch = scramble(dcap.DCAP(fields, dcap.DCAPOptions())).eval(), random_batch(fields, 70)
    with torch.no_grad():
        scored = model(batch)
    assert_close(scored, model(batch), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["embedding.table.weight", "layers.0.attention.key.weight"])
def test_a_nan_reaches_the_logits(name):
    fields = plain_fields(4)
    model = dcap.DCAP(fields, dcap.DCAPOptions())
    model.get_parameter(name).data[0] = torch.nan
    assert model(Batch(torch.zeros(5, 4, dtype=torch.int64), torch.zeros(5, 0))).isnan().all()


@pytest.mark.parametrize("outside", [-1, 6])
def test_an_id_outside_the_table_is_an_error(outside):
    with pytest.raises(IndexError):
        FieldEmbedding(plain_fields(1), 4)(Batch(torch.tensor([[outside]]), torch.zeros(1, 0)))
