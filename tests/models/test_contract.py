"""What every built-in model must do."""

import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from models import catalogue
from models.abilities import abilities_of
from models.errors import ModelError
from models.fast import library
from models.inputs import Batch
from tests.models.samples import WITH_HISTORY, plain_fields, random_batch, scramble, small, train

VARIANTS = {
    "dcap, kernel": {"product": "kernel", "project_values": False, "triangular_mask": True},
    "dcap, afm": {"attention": "afm", "product": "outer"},
    "wide_deep, counted": {"crosses": [["user", "item"], ["genres", "tags"]], "cross_min_count": 1},
    "wide_deep, hashed": {"crosses": [["user", "genres"]], "cross_encoding": "hashed"},
    "dcnv2, stacked": {"structure": "stacked", "rank": 3},
    "masknet, serial": {"structure": "serial"},
    "finalmlp, gated": {"first_gate_fields": ["user", "tags"], "fusion_heads": 2},
    "mlp, bare": {"batch_norm": False, "dropout": 0.0},
}


@pytest.fixture(params=[*catalogue.NETWORKS, *VARIANTS])
def build(request):
    name = request.param.partition(",")[0]
    return lambda: small(name, WITH_HISTORY, **VARIANTS.get(request.param, {}))


def trained(model):
    batch = random_batch(WITH_HISTORY, 40)
    abilities_of(model).fit(batch.ids.numpy())
    return train(model, batch, torch.randint(2, (40,)).float(), 3, learning_rate=0.05), batch


def test_a_row_gets_one_logit_whatever_its_batch(build):
    model, batch = trained(build())
    logits = model(batch)
    assert logits.shape == (40,) and logits.dtype == torch.float32
    assert logits.unique().numel() > 1
    for rows in (slice(0, 1), slice(5, 24)):
        assert_close(model(Batch(batch.ids[rows], batch.values[rows])), logits[rows])
    assert model(Batch(batch.ids[:0], batch.values[:0])).shape == (0,)


def test_every_parameter_gets_a_gradient(build, either_path):
    model, batch = trained(build())
    scramble(model, 0.3).train().zero_grad()
    model(batch).backward(torch.randn(40))
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
        # The softmax cancels a key's bias.
        assert parameter.grad.abs().max() > 0 or name.endswith("key.bias"), name


def test_a_seed_fixes_the_trained_weights(build):
    def weights(seed):
        torch.manual_seed(seed)
        return torch.cat([each.flatten() for each in trained(build())[0].parameters()])

    assert torch.equal(weights(1), weights(1))
    assert not torch.equal(weights(1), weights(2))


def test_saved_weights_give_the_same_logits_on_either_path(build):
    model, batch = trained(build())
    loaded = build().eval()
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert torch.equal(loaded(batch), model(batch))
    with library.disabled():
        assert_close(loaded(batch), model(batch), atol=1e-4, rtol=1e-4)


def test_it_trains_in_bfloat16(build):
    model = build()
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(random_batch(WITH_HISTORY, 20))
    logits.float().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", catalogue.NETWORKS)
def test_all_but_logistic_regression_learn_a_planted_interaction(name):
    """The label is whether two ids have the same parity, of which neither alone says anything."""
    fields = plain_fields(3, size=4)
    seen, fresh = random_batch(fields, 256), random_batch(fields, 2000)
    labels, expected = ((b.ids[:, 0] + b.ids[:, 1]) % 2 for b in (seen, fresh))
    model = train(small(name, fields), seen, labels.float(), 60, learning_rate=0.03)
    auc = roc_auc_score(expected, model(fresh).detach())
    assert auc < 0.6 if name == "lr" else auc > 0.95


@pytest.mark.parametrize("name", catalogue.NETWORKS)
def test_one_field_trains_or_is_refused_with_the_reason(name):
    fields = plain_fields(1)
    if name in ("dcap", "afm", "nfm", "ipnn", "opnn"):
        with pytest.raises(ModelError, match="needs at least 2"):
            small(name, fields)
    else:
        batch = random_batch(fields, 8)
        assert train(small(name, fields), batch, torch.ones(8), 1)(batch).isfinite().all()
