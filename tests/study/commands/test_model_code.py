"""A user's model that is more than one file, or that is passed as a class."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from torch import nn

import study
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from models.embedding import FieldLinear
from study.spec.load import load_spec
from study.spec.space import digest
from study.store.folder import RunFolder
from tests.study.studies import CHECKOUT, DATA, call, records_of, run_here, tiny

ROWS = generate_clicks(SyntheticOptions(rows=50))
MODEL = """\
from torch import nn
from blocks import linear

class Mine(nn.Module):
    def __init__(self, fields, options):
        super().__init__()
        self.linear = linear(fields)

    def forward(self, batch):
        from sizes import SCALE
        return SCALE * self.linear(batch)
"""
PROJECT = {
    "mine.py": MODEL,
    "blocks/__init__.py": "from .first import linear\n",
    "blocks/first.py": "from models.embedding import FieldLinear as linear\n",
    "sizes.py": "SCALE = 2\n",
}
SCRIPT = f"""\
import sys
import study
from torch import nn
from blocks import linear
from models.options import ModelOptions

class Options(ModelOptions):
    scale: float = 1.0

class Mine(nn.Module):
    def __init__(self, fields, options):
        super().__init__()
        self.linear, self.scale = linear(fields), options.scale

    def forward(self, batch):
        return self.scale * self.linear(batch)

models = {{"mine": {{"model": Mine, "scale": 2.0}}}}
space = {{"data": {DATA}, "models": models, "training": {{"max_epochs": 1}}}}
study.run_study(space | {{"confirm": {{"seeds": 1}}}}, out=sys.argv[1], quiet=True)
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def document(model, seeds=1):
    return tiny({"mine": {"model": model}}, training={"max_epochs": 1}, confirm={"seeds": seeds})


@pytest.fixture
def project(tmp_path):
    folder = write(tmp_path / "project", PROJECT)
    run_here(document(f"{folder}/mine.py:Mine"), tmp_path / "run")
    return folder


def test_imported_files_travel_with_the_model_under_its_checksum_and_trust(
    project, tmp_path, monkeypatch
):
    shutil.rmtree(project)
    shipped = shutil.copytree(tmp_path / "run/model", tmp_path / "shipped")
    assert study.load_model(shipped).predict(ROWS).nunique() > 1
    assert study.refit_model(tmp_path / "run", out=tmp_path / "refit", quiet=True).refit
    assert not {"blocks", "sizes"} & sys.modules.keys()
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(tmp_path / "another user"))
    with pytest.raises(study.InputError, match="--trust-code"):
        study.load_model(shipped)
    assert call("refit", tmp_path / "run", "--out", tmp_path / "refit") == 2
    code = (shipped / "code.py").read_text()
    (shipped / "code.py").write_text(code.replace("SCALE = 2", "SCALE = 3"))
    with pytest.raises(study.InputError, match=r"code\.py is missing or damaged"):
        study.load_model(shipped, trust_code=True)


def test_a_changed_imported_file_is_a_changed_model(project, tmp_path):
    write(project, {"sizes.py": "SCALE = 3\n"})
    with pytest.raises(study.InputError, match="or in a file that it imports"):
        run_here(document(f"{project}/mine.py:Mine"), tmp_path / "run")


def test_a_run_from_before_imported_files_were_carried_goes_on_and_gains_them(project, tmp_path):
    run = RunFolder(tmp_path / "run")
    carried = run.read_study()[1].code["mine"]
    old = run.study_file.read_text().replace(carried, json.dumps(digest(MODEL)))
    run.study_file.write_text(old.replace("format: 2", "format: 1"))
    shutil.rmtree(run.path / "code")
    first = records_of(run.path)
    run_here(document(f"{project}/mine.py:Mine", seeds=2), run.path)
    assert records_of(run.path)[:-1] == first
    assert run.read_study()[1].code["mine"] == carried and run.code(carried).is_file()


def test_a_class_that_is_defined_in_a_function_trains_and_goes_on(tmp_path):
    scale = 3

    class Local(nn.Module):
        def __init__(self, fields, options):
            super().__init__()
            self.linear = FieldLinear(fields)

        def forward(self, batch):
            return scale * self.linear(batch)

    run = study.train_model(document(Local), out=tmp_path / "run", quiet=True).folder
    run_here(document(Local, seeds=2), run)
    moved = run.rename(tmp_path / "moved")
    flags = ["--set", "confirm.seeds=3", "--out", moved, "--in-process"]
    assert call("run", "--space", moved / "study.yaml", *flags) == 0
    assert [each.architecture for each in records_of(moved)] == ["Local.py:Local"] * 3
    assert "scale = 3" in load_spec(moved / "best.yaml").spaces["mine"].code
    scale = 4
    with pytest.raises(study.InputError, match="has changed"):
        run_here(document(Local), moved)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.ReLU(), "should be a model's class, but is a ReLU object"),
        (nn.ReLU, re.escape("must be built as ReLU(fields, options)")),
        (type("Made", (nn.Module,), {}), "the source of Made can't be found"),
    ],
)
def test_what_is_no_usable_class_is_refused_at_the_start(tmp_path, model, message):
    with pytest.raises(study.InputError, match=f"models.mine.model: .*{message}"):
        run_here(document(model), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.ray
def test_a_scripts_class_runs_under_ray_and_predicts_in_another_process(tmp_path):
    project = write(tmp_path / "project", PROJECT | {"experiment.py": SCRIPT})
    command = [sys.executable, project / "experiment.py", tmp_path / "run"]
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    shutil.rmtree(project)
    model = study.load_model(tmp_path / "run")
    assert model.params["scale"] == 2 and model.predict(ROWS).nunique() > 1
