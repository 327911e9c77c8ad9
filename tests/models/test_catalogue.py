import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from models import catalogue
from models.errors import ModelError
from study.training.options import Training

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", catalogue.MODELS)
def test_options_read_without_the_model_are_the_models_own(name):
    module = importlib.import_module(f"models.{catalogue.MODELS[name].partition(':')[0]}")
    options = catalogue.options_type(name)
    assert options.model_json_schema() == module.Options.model_json_schema()
    assert all(field.description for field in options.model_fields.values())
    assert not options.model_fields.keys() & Training.model_fields.keys()


def test_reading_options_does_not_import_torch():
    script = (
        "import sys; from models import catalogue\n"
        "for name in catalogue.MODELS: catalogue.options_type(name)()\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_an_unknown_model_gets_the_nearest_name():
    with pytest.raises(ModelError, match="Did you mean 'deepfm'"):
        catalogue.options_type("DeepFN")


@pytest.mark.parametrize("name", catalogue.MODELS)
def test_the_manual_names_the_model_and_each_option(name):
    quoted = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "models.md").read_text("utf-8")))
    assert {name, *catalogue.options_type(name).model_fields} <= quoted
