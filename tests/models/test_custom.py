"""A user's own model."""

import re
from pathlib import Path

import pydantic
import pytest
from sklearn.metrics import roc_auc_score

from models.custom import loading
from models.errors import ModelError
from tests.models.samples import plain_fields, random_batch, train

MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
[EXAMPLE] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
FIELDS = plain_fields(3, size=4)


def build(source, name="FwFM", **params):
    return loading.build(loading.load_class(source, name, "mine.py"), FIELDS, params)


def test_the_manuals_example_learns_an_interaction():
    seen, fresh = random_batch(FIELDS, 256), random_batch(FIELDS, 500)
    labels, expected = ((b.ids[:, 0] + b.ids[:, 1]) % 2 for b in (seen, fresh))
    model = train(build(EXAMPLE, embedding_size=4), seen, labels.float(), 60, learning_rate=0.03)
    assert model.embedding.table.embedding_dim == 4
    assert roc_auc_score(expected, model(fresh).detach()) > 0.95


@pytest.mark.parametrize("base", ["ModelOptions", "__import__('pydantic').BaseModel"])
def test_an_unknown_option_is_refused(base):
    with pytest.raises(pydantic.ValidationError, match="embeding_size"):
        build(EXAMPLE.replace("(ModelOptions)", f"({base})"), embeding_size=4)


def test_a_file_runs_once_and_again_when_it_changes():
    first, again, edited = (
        loading.load_class(source, "FwFM", "mine.py")
        for source in (EXAMPLE, EXAMPLE, EXAMPLE + "#")
    )
    assert first is again and first is not edited


BARE = "from torch import nn\nclass FwFM(nn.Module):\n  def __init__(self, fields, options):\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nclass FwFM(", "mine.py, line 2"),
        ("\n\nimport absent_package", "mine.py, line 3: ModuleNotFoundError"),
        ("raise SystemExit(3)", "line 1: SystemExit"),
        (EXAMPLE.replace("FwFM", "Other"), "no class FwFM. Its models: Other"),
        ("class FwFM: pass", "subclass of torch.nn.Module"),
        (BARE.replace(", options", "") + "    pass", r"built as FwFM\(fields, options\)"),
        (BARE + "    super().__init__()", "no parameters"),
        (BARE + "    pass\nOptions = dict", "must be a pydantic model"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_mistake_in_the_file_is_explained(source, message):
    with pytest.raises(ModelError, match=message):
        build(source)


def test_logits_of_the_wrong_shape_are_explained():
    model = build(re.sub(r"return (.*)", r"return (\1)[:, None]", EXAMPLE))
    with pytest.raises(ModelError, match=r"shape \[5\], not shape \[5, 1\]"):
        model(random_batch(FIELDS, 5))
