import doctest
import pkgutil
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from models import catalogue
from models.errors import ModelError
from models.training import Training

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", catalogue.NETWORKS)
def test_a_model_is_listed_with_the_options_that_it_takes(name):
    path, options = catalogue.MODELS[name]
    network = pkgutil.resolve_name(f"models.networks.{path}")
    assert typing.get_type_hints(network.__init__)["options"] is options
    assert all(field.description for field in options.model_fields.values())
    assert not options.model_fields.keys() & Training.model_fields.keys()


@pytest.mark.parametrize("module", ["models.embedding", "models.options"])
def test_the_public_examples_run(module):
    failed, attempted = doctest.testmod(pkgutil.resolve_name(module))
    assert attempted and not failed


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
