from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.metrics import log_loss, roc_auc_score

from data.dataset import SPLITS
from data.prepare import prepare
from models.fast import library
from models.training import Training
from study.spec.load import load_spec
from study.training.batches import logits_of
from study.training.building import build_model
from study.training.learners.network import steps_per_epoch
from study.training.trainer import validation_marks
from study.training.worker import Worker
from tests.study.studies import checkpoints, curve, tiny, trial_of, updates

OPTIONS = [
    {},
    {"optimizer": "adamw", "weight_decay": 0.1},
    {"optimizer": "adagrad"},
    {"adam_beta1": 0.123},
    {"adam_beta2": 0.9},
    {"embedding_decay": 0.01},
    {"plateau_factor": 0.1, "plateau_patience": 0.25},
    {"clip_norm": 0.01},
    {"weight_average": 0.0},
    {"rare_id_dropout": 5.0},
    {"sparse_embeddings": True},
    {"precision": "bfloat16"},
]


@pytest.fixture(scope="module")
def dataset():
    return prepare(load_spec(tiny()).settings.data)


@pytest.fixture(params=["cpu", "cuda"])
def worker(dataset, request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return Worker("test", dataset.fields, partial(getattr, dataset), torch.device(request.param))


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_the_best_epochs_weights_are_scored_as_scikit_learn_would(worker, dataset, objective):
    trial = trial_of(objective=objective, max_epochs=50, patience=2)
    last = updates(worker, trial)[-1]
    record = last.record
    figures = [getattr(point, objective) for point in record.curve]
    assert getattr(record.best, objective) == (max if objective == "auc" else min)(figures)
    assert record.epochs == record.best.epoch + 2

    model = build_model("dcap", None, dataset.fields, trial.params).eval()
    model.to(worker.device).load_state_dict(safetensors.torch.load(last.weights))
    for name, measured in (("validation", record.best), ("test", record.test)):
        logits = logits_of(model, worker.rows(name).in_order()).astype(np.float64)
        labels = getattr(dataset, name).labels
        assert measured.auc == pytest.approx(roc_auc_score(labels, logits), abs=1e-9)
        assert measured.logloss == pytest.approx(log_loss(labels, 1 / (1 + np.exp(-logits))))


@pytest.mark.parametrize("stage", ["search", "grid"])
def test_only_confirm_trials_load_the_test_split(dataset, stage):
    splits = {"train": dataset.train, "validation": dataset.validation}
    worker = Worker("test", dataset.fields, splits.__getitem__, torch.device("cpu"))
    record = updates(worker, trial_of().model_copy(update={"stage": stage}))[-1].record
    assert (record.state, record.test) == ("complete", None)


@pytest.mark.parametrize(("stage", "objective"), [("grid", "auc"), ("confirm", "logloss")])
def test_replicates_lie_around_the_best_validation_and_are_paired(dataset, stage, objective):
    splits = {name: replace(getattr(dataset, name), negative_rate=0.25) for name in SPLITS}
    worker = Worker("test", dataset.fields, splits.__getitem__, torch.device("cpu"))
    trial = trial_of("lr", objective)
    first, second = (
        updates(worker, trial.model_copy(update={"stage": stage, "seed": seed}))[-1].record
        for seed in (1, 2)
    )
    replicates = np.array(first.validation_replicates)
    assert abs(replicates.mean() - getattr(first.best, objective)) < replicates.std() / 3
    assert 0 < np.std(replicates - second.validation_replicates) < replicates.std() / 2


def test_a_seed_gives_its_numbers_whatever_ran_before(worker):
    first = curve(worker, trial_of())
    curve(worker, trial_of("deepfm", precision="bfloat16"))
    assert curve(worker, trial_of()) == first
    assert curve(worker, trial_of().model_copy(update={"seed": 99})) != first


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: next(iter(options), "defaults"))
def test_an_option_acts_and_survives_a_checkpoint(worker, options):
    common = {"validate_every": 0.25, "max_epochs": 2, "patience": 2, "weight_average": 0.99}
    common |= {"learning_rate": 0.3}  # so high that a plateau comes soon
    trial = trial_of("deepfm", **common | options).model_copy(update={"stage": "search"})
    unbroken = updates(worker, trial)
    resumed = updates(worker, trial, checkpoints(worker, trial)[4])
    assert len(resumed) == len(unbroken) - 5
    assert resumed[-1].record.curve == unbroken[-1].record.curve
    assert (unbroken[-1].record.curve != curve(worker, trial_of("deepfm", **common))) == bool(
        options
    )


def test_wide_and_deep_resumes_with_both_its_optimizers(worker):
    trial = trial_of("wide_deep", params={"crosses": [["device", "placement"]]})
    unbroken = updates(worker, trial)
    resumed = updates(worker, trial, checkpoints(worker, trial)[0])[-1]
    assert (resumed.record.curve, resumed.crosses) == (
        unbroken[-1].record.curve,
        unbroken[-1].crosses,
    )


@pytest.mark.parametrize("worker", ["cpu"], indirect=True)
def test_a_record_says_when_the_kernels_were_off(worker):
    with library.disabled():
        assert updates(worker, trial_of("lr"))[-1].record.device == "CPU without kernels"


def test_a_loss_that_is_not_a_number_ends_the_trial_as_diverged(worker):
    record = updates(worker, trial_of(learning_rate=1e30))[-1].record
    assert (record.state, record.best) == ("diverged", None)


def test_a_last_batch_of_one_row_joins_the_one_before(worker, dataset):
    assert steps_per_epoch(513, 256) == 2
    assert steps_per_epoch(514, 256) == 3
    trial = trial_of(batch_size=len(dataset.train) - 1)
    assert updates(worker, trial)[-1].record.state == "complete"


@pytest.mark.parametrize(
    ("every", "most", "steps", "marks"),
    [
        (0.4, 1, 10, [(0.4, 4), (0.8, 8), (1, 10)]),
        (0.1, 1, 2, [(0.1, 1), (0.8, 2)]),
        (5, 2, 10, [(2, 20)]),
    ],
)
def test_validations_fall_on_whole_steps(every, most, steps, marks):
    options = Training(validate_every=every, max_epochs=most)
    assert list(validation_marks(options, steps)) == marks
