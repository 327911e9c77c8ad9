"""Every model exports with a free batch size. They share graphs, since an export takes seconds."""

from dataclasses import asdict, dataclass

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from data.dataset import EncodedField
from models import catalogue
from models.abilities import abilities_of
from study.serving.onnx import export
from tests.models.samples import WITH_HISTORY, plain_fields, random_batch, scramble, small, train

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

ON_PLAIN_FIELDS = {name: {} for name in catalogue.NETWORKS} | {
    "dcap": {"product": "kernel", "triangular_mask": True},
    "dcap, afm": {"attention": "afm", "product": "outer", "layers": 1, "dense_layers": []},
    "autoint": {"layers": 1},
    "masknet": {"blocks": 1},
    "finalmlp": {"first_gate_fields": ["f0"], "fusion_heads": 2},
}
# Only the embedding, the crosses and DIN know a field's kind.
ON_MIXED_FIELDS = {
    "wide_deep, counted": {"crosses": [["user", "genres"]], "cross_size": 8},
    "wide_deep, hashed": {"crosses": [["user", "genres"]], "cross_encoding": "hashed"},
    "din": {},
}


class SideBySide(nn.ModuleList):
    def forward(self, batch):
        return torch.stack([model(batch) for model in self], 1)


def ready(label, fields, params):
    model, seen = small(label.partition(",")[0], fields, **params), random_batch(fields, 64)
    abilities_of(model).fit(seen.ids.numpy())
    return scramble(train(model, seen, torch.ones(64), 2), 0.3)  # training moves the norms' means


@dataclass
class FieldsAlone:
    """Stands in for an encoder."""

    fields: list
    joined_fields: tuple = ()
    last_rows: None = None

    def save(self, folder):
        pass


@pytest.mark.parametrize(
    ("fields", "cases"),
    [(plain_fields(3), ON_PLAIN_FIELDS), (WITH_HISTORY[:5], ON_MIXED_FIELDS)],
    ids=["plain fields", "mixed fields"],
)
def test_onnxruntime_gives_the_same_probabilities(fields, cases, tmp_path):
    models = SideBySide(ready(label, fields, params) for label, params in cases.items())
    encoder = FieldsAlone([EncodedField(**asdict(each)) for each in fields])
    export(models, encoder, tmp_path / "all.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "all.onnx")
    for rows in (1, 50):
        batch = random_batch(fields, rows)
        feed = {each.name: getattr(batch, each.name).numpy() for each in session.get_inputs()}
        found, expected = torch.from_numpy(session.run(None, feed)[0]), models(batch).sigmoid()
        by_label = (dict(zip(cases, each.T, strict=True)) for each in (found, expected))
        assert_close(*by_label, atol=1e-5, rtol=0)
    assert (found.std(0) > 1e-4).all(), "a model that ignores its input would show nothing"
