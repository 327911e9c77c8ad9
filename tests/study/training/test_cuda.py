"""What only a real GPU can show. None of it needs Ray."""

import copy
import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import study
from data.dataset import Split
from data.prepare import prepare
from models.catalogue import NETWORKS, TREES
from models.inputs import Batch
from reports.analysis import metrics
from study.spec.load import load_spec
from study.store.folder import RunFolder
from study.store.kept_models import read_kept
from study.store.model_folder import Mixture
from study.training.batches import Rows, logits_of
from study.training.building import assemble, build_model
from study.training.learners import network as network_learner
from study.training.messages import Job
from study.training.worker import Worker
from tests.models.samples import MIXED, plain_fields, random_batch, scramble, small
from tests.study.studies import FAULTY, curve, records_of, tiny, trial_of, updates

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

REPLAYED = {
    **{name: {"model": name} for name in NETWORKS},
    "kernel": {"params": {"product": "kernel", "triangular_mask": True}},
    "outer": {"params": {"product": "outer", "attention": "afm"}},
    "crosses": {
        "model": "wide_deep",
        "params": {"crosses": [["user", "genres"]], "wide_optimizer": "shared"},
    },
    "gates": {"model": "finalmlp", "params": {"first_gate_fields": ["user", "item"]}},
    "schedule": {"plateau_factor": 0.1, "plateau_patience": 0.25, "validate_every": 0.25},
    "clipped": {"clip_norm": 0.01, "weight_average": 0.9, "optimizer": "adagrad"},
    "rare ids": {"rare_id_dropout": 500.0},
    "tf32": {"precision": "tf32"},
    "bfloat16": {"precision": "bfloat16"},
}


def worker_for(fields, device="cuda", **changes):
    torch.manual_seed(0)
    batch = random_batch(fields, 5000)
    split = Split(
        batch.ids.numpy(), batch.values.numpy(), (batch.ids[:, 0] > 3).byte().numpy(), None
    )
    return Worker("test", fields, lambda name: replace(split, **changes), torch.device(device))


@pytest.fixture
def worker():
    return worker_for(MIXED)


@pytest.fixture
def replays():
    graph = torch.cuda.CUDAGraph
    with patch.object(graph, "replay", autospec=True, side_effect=graph.replay) as replay:
        yield replay


@pytest.mark.parametrize("model", NETWORKS)
def test_a_model_trained_on_the_gpu_scores_alike_on_the_cpu(model, tmp_path):
    study.train_model(tiny({model: {}}), out=tmp_path, quiet=True)
    [record] = records_of(tmp_path)
    assert record.device == torch.cuda.get_device_name()

    dataset = prepare(load_spec(tiny()).settings.data)
    on_cpu = build_model(model, None, dataset.fields, record.params).eval()
    on_cpu.load_state_dict(safetensors.torch.load_file(tmp_path / "model" / "weights.safetensors"))
    logits = logits_of(on_cpu, Rows(dataset.test, torch.device("cpu")).in_order())
    assert metrics.logloss(dataset.test.labels, logits) == pytest.approx(
        record.test.logloss, abs=1e-5
    )
    assert metrics.auc(dataset.test.labels, logits) == pytest.approx(record.test.auc, abs=1e-3)


@pytest.mark.parametrize("case", REPLAYED)
def test_a_graph_gives_the_numbers_of_plain_steps(worker, replays, monkeypatch, case):
    trial = trial_of(batch_size=1024, **REPLAYED[case])
    from_graph, count = curve(worker, trial), replays.call_count
    monkeypatch.setenv("DCAP_STUDY_CUDA_GRAPHS", "0")
    assert curve(worker, trial) == from_graph != []
    assert replays.call_count == count > 0


def test_a_graph_gets_the_weights_of_each_batch(worker, replays, monkeypatch):
    weighted = worker_for(MIXED, weights=np.linspace(0.1, 9, 5000, dtype=np.float32))
    trial = trial_of(batch_size=1024, rare_id_dropout=500.0)
    from_graph, count = curve(weighted, trial), replays.call_count
    from_host = curve(replace(weighted, device_share=1e-9, _rows={}), trial)
    monkeypatch.setenv("DCAP_STUDY_CUDA_GRAPHS", "0")
    assert curve(weighted, trial) == from_graph == from_host
    assert from_graph[0].train_loss != curve(worker, trial)[0].train_loss
    assert count > 0


def test_a_calibrated_model_scores_alike_on_the_cpu(tmp_path):
    space = tiny({"dcap": {}}, calibrate=True, confirm={"seeds": 1})
    run = RunFolder(study.train_model(space, out=tmp_path / "run", quiet=True).folder)
    [record], dataset = run.records(), prepare(load_spec(space).settings.data)
    assert (record.device, record.is_calibrated) == (torch.cuda.get_device_name(), True)

    on_cpu = assemble(Mixture.of(read_kept(run, record, trusted=False)), dataset.fields)
    logits = logits_of(on_cpu, Rows(dataset.validation, torch.device("cpu")).in_order())
    rate = dataset.validation.labels.mean()
    assert metrics.probabilities(logits).mean() == pytest.approx(rate, abs=1e-3)


@pytest.mark.parametrize("model", TREES)
def test_trees_leave_the_gpu_alone(worker, model):
    trial = trial_of(model, params={"max_epochs": 5})
    with patch.object(Rows, "__init__", autospec=True, side_effect=Rows.__init__) as made:
        record = updates(worker, trial, calibrate=True)[-1].record
    assert {call.args[2].type for call in made.call_args_list} == {"cpu"}
    assert (record.state, record.device, record.is_calibrated) == ("complete", "CPU", True)
    assert record.curve == curve(worker_for(MIXED, "cpu"), trial)


@pytest.mark.parametrize("model", ["dcap", "afm", "ipnn", "opnn"])
def test_with_many_pairs_of_fields_only_the_rounding_differs(monkeypatch, model):
    """torch then adds up the pairs' gradients in no fixed order."""
    worker, trial = worker_for([*MIXED, *plain_fields(3, 500)]), trial_of(model, batch_size=1024)
    from_graph = curve(worker, trial)[0]
    monkeypatch.setenv("DCAP_STUDY_CUDA_GRAPHS", "0")
    assert curve(worker, trial)[0].logloss == pytest.approx(from_graph.logloss, abs=1e-6)


@pytest.mark.parametrize("model", NETWORKS)
def test_the_gpu_gives_the_logits_and_gradients_of_the_cpu(model):
    torch.manual_seed(0)
    batch, found = random_batch(MIXED, 64), []
    on_cpu = scramble(small(model, MIXED)).double().eval()
    for network, device in ((on_cpu, "cpu"), (copy.deepcopy(on_cpu).cuda(), "cuda")):
        logits = network(Batch(batch.ids.to(device), batch.values.to(device).double()))
        found.append([logits, *torch.autograd.grad(logits.sum(), list(network.parameters()))])
    assert_close(*found, check_device=False)


def test_rows_that_stay_on_the_host_give_the_same_numbers(worker):
    resident = curve(worker, trial_of())
    cramped = Worker("test", worker.fields, worker.load_split, worker.device, 1e-9)
    assert curve(cramped, trial_of()) == resident != []


def test_a_users_model_is_never_captured(replays, tmp_path):
    study.train_model(tiny({"own": {"model": FAULTY}}), out=tmp_path, quiet=True)
    assert (records_of(tmp_path)[0].state, replays.call_count) == ("complete", 0)


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
def test_a_trial_leaves_only_the_data_on_the_gpu(worker, precision):
    held = []
    for _ in range(3):
        assert updates(worker, trial_of(precision=precision))[-1].record.state == "complete"
        worker.free_memory()
        held.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert held[1] == held[2] > (0, 0)


def test_a_pruned_trial_leaves_no_more_than_a_whole_one(worker):
    curve(worker, trial_of())
    worker.free_memory()
    held = torch.cuda.memory_allocated()
    running = worker.run(Job(trial_of(), None, None, math.inf))
    assert not next(running).ended
    assert torch.cuda.memory_allocated() > held
    running.close()
    worker.free_memory()
    assert torch.cuda.memory_allocated() == held


def test_a_capture_that_runs_out_of_memory_says_so_and_spares_the_next(worker):
    expected, stream = curve(worker, trial_of()), torch.cuda.current_stream()

    def greedy(*arguments, backward=network_learner.backward):
        if torch.cuda.is_current_stream_capturing():
            torch.empty(2**45, dtype=torch.uint8, device="cuda")
        return backward(*arguments)

    with patch.object(network_learner, "backward", greedy):
        assert updates(worker, trial_of())[-1].exhausted == "GPU"
    worker.free_memory()
    assert torch.cuda.current_stream() == stream
    assert curve(worker, trial_of()) == expected


def test_a_trial_beyond_its_share_says_so_and_spares_the_next(worker):
    expected = curve(worker, trial_of())
    torch.cuda.set_per_process_memory_fraction(2**29 / torch.cuda.mem_get_info()[1])
    try:
        huge = trial_of("afn", params={"embedding_size": 256}, batch_size=1024)
        assert updates(worker, huge)[-1].exhausted == "GPU"
        worker.free_memory()
        assert curve(worker, trial_of()) == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
