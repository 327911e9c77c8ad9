"""What only a real GPU can show. None of it needs Ray."""

import numpy as np
import pytest
import torch

import study
from data.options import SyntheticOptions
from data.prepare import prepare
from data.sources.synthetic import generate_clicks
from models.catalogue import MODELS
from study.spec.load import load_spec
from study.stages.plan import Plan
from study.training.in_process import local_worker
from study.training.messages import Job
from tests.study.studies import DATA, TRAINING, records_of, tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trained_on_the_gpu_scores_on_the_cpu(model, tmp_path):
    study.train_model(tiny({model: {}}), out=tmp_path, quiet=True)
    assert records_of(tmp_path)[0].device == torch.cuda.get_device_name()
    probabilities = study.load_model(tmp_path).predict(generate_clicks(SyntheticOptions(**DATA)))
    assert np.all((probabilities > 0) & (probabilities < 1))


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
def test_a_trial_leaves_only_the_data_on_the_card(precision):
    spec = load_spec(tiny({"dcap": {}}, training=TRAINING | {"precision": precision}))
    worker = local_worker(prepare(spec.settings.data), spec.settings.resources)
    job, held = Job(Plan(spec, [], [], 1).start_next(), None, None, 60), []
    for _ in range(3):
        assert list(worker.run(job))[-1].record.state == "complete"
        worker.free_memory()
        held.append(torch.cuda.memory_allocated())
    assert held[0] == held[2] > 0
