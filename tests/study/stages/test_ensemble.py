import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import study
from data.dataset import Split
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from reports.analysis import metrics
from study.stages.blending import blend
from study.stages.driver import Driver
from study.store.folder import RunFolder
from tests.study.studies import FAULTY, TRAINING, call, records_of

FRAME = generate_clicks(SyntheticOptions(rows=5000))
TEST_ROWS = FRAME[4500:]
TREES = {"bagging_fraction": 0.5, "training": {"learning_rate": 0.2, "max_epochs": 30}}
MODELS = {"fm": {"embedding_size": 4}, "lightgbm": TREES, "mine": {"model": FAULTY}}


def run(out, **changes):
    space = {
        "data": {"kind": "table", "label": FRAME.columns[-1], "split": {"by": "order"}},
        "models": MODELS,
        "training": TRAINING,
        "confirm": {"seeds": 2},
        "calibrate": True,
        "ensemble": True,
    }
    return study.run_study(space | changes, data=FRAME, out=out, in_process=True, quiet=True)


def scores(path, **options):
    return study.load_model(path, **options).predict(TEST_ROWS)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(tmp_path_factory.mktemp("ensemble") / "run").folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def simulated(random, rows, noises, mean=-1):
    """Labels, and each model's logits: the true log odds with an error of its own."""
    truth = random.normal(mean, 1.5, rows)
    labels = (truth + random.logistic(size=rows) > 0).astype(np.uint8)
    logits = truth[:, None] + random.normal(size=(rows, len(noises))) * noises
    return Split(np.empty((0, 0), int), np.empty((0, 0), np.float32), labels, None), logits


def test_the_weights_follow_each_models_precision():
    split, logits = simulated(np.random.default_rng(0), 60_000, [0.5, 0.5 * 3**0.5, 30])
    found = blend(logits, logits[:, :1], split, "auc", calibrated=True)
    assert found.weights == pytest.approx([0.75, 0.25, 0], abs=0.04) and found.weights[2] == 0
    assert found.gain > 0


def test_the_validation_figure_leaves_out_the_overfit():
    random, noises, errors = np.random.default_rng(0), [0.8] * 8, []
    for _ in range(25):
        split, logits = simulated(random, 300, noises)
        found = blend(logits, logits[:, :1], split, "logloss", calibrated=False)
        # Equal weights are the best ones here, so any lead over them is overfit.
        best = metrics.logloss(split.labels, logits.mean(axis=1))
        errors.append(
            (found.validation.logloss - best, found.validation.logloss - found.overfit - best)
        )
    fair, as_fitted = np.mean(errors, axis=0)
    assert as_fitted < 0 < fair


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("rows", [1000, 20_000])
def test_a_finalist_that_has_learnt_nothing_gets_no_weight(rows, calibrated):
    split, logits = simulated(np.random.default_rng(0), rows, [0.3, 0.3], mean=-4)
    # It has barely left its start, unless calibration has moved it to the log odds of the rate.
    start = np.log(split.labels.mean() / (1 - split.labels.mean())) if calibrated else 0
    logits = np.column_stack([logits, start + logits[:, 0] / 1000])
    assert blend(logits, logits[:, :1], split, "auc", calibrated).weights[2] == 0


def test_of_two_finalists_that_are_all_but_equal_one_is_blended():
    random = np.random.default_rng(0)
    split, logits = simulated(random, 20_000, [0.7, 0.7])
    logits = np.column_stack([logits, logits[:, 0] + random.normal(0, 0.02, len(split))])
    first, other, twin = blend(logits, logits[:, :1], split, "auc", calibrated=False).weights
    assert min(first, twin) == 0 and other == pytest.approx(0.5, abs=0.06)


def test_a_validation_split_too_small_for_folds_still_gives_a_blend():
    split, logits = simulated(np.random.default_rng(3), 6, [0.5, 0.5])
    assert sum(blend(logits, logits[:, :1], split, "auc", True).weights) == pytest.approx(1)


def test_the_saved_blend_gives_the_figures_of_its_record(finished):
    record, labels = RunFolder(finished).read_blend(), TEST_ROWS.iloc[:, -1]
    model = study.load_model(finished)
    assert record.is_saved and model.label == "blend"
    assert sum(model.members.values()) == pytest.approx(1) and len(model.members) > 1
    assert roc_auc_score(labels, scores(finished)) == pytest.approx(record.test.auc, abs=1e-4)
    assert log_loss(labels, scores(finished)) == pytest.approx(record.test.logloss)


@pytest.mark.parametrize("label", MODELS)
def test_any_finalist_loads_by_its_label(finished, label):
    best = max(
        (each for each in records_of(finished) if each.model == label), key=lambda r: r.score
    )
    logloss = log_loss(TEST_ROWS.iloc[:, -1], scores(finished, label=label))
    assert logloss == pytest.approx(best.test.logloss)


def test_the_model_folder_alone_holds_the_blend_and_the_best_single_model(finished, tmp_path):
    alone = shutil.copytree(finished / "model", tmp_path / "shipped")
    winner = study.load_run(finished).summary["best"]["model"]
    assert scores(alone).equals(scores(finished))
    assert scores(alone, label=winner).equals(scores(finished, label=winner))
    with pytest.raises(study.InputError, match=f"holds only 'blend' and '{winner}'"):
        study.load_model(alone, label=min(MODELS.keys() - {winner}))
    with pytest.raises(study.InputError, match="did you mean `lightgbm`"):
        study.load_model(finished, label="lightgmb")


def test_a_blend_with_trees_is_refused_as_onnx_and_a_network_of_it_is_not(copy, capsys):
    assert call("export", copy) == 2
    assert "--model LABEL" in capsys.readouterr().err
    assert call("export", copy, "--model", "fm") == 0


def test_a_blend_that_gains_nothing_is_not_saved(tmp_path):
    run(tmp_path, models={"lightgbm": {"training": {"max_epochs": 5}}}, calibrate=False)
    record = RunFolder(tmp_path).read_blend()
    assert not record.is_saved and len(record.members) == 1  # its seeds are all the same trees
    assert study.load_model(tmp_path).label == "lightgbm"
    np.testing.assert_allclose(scores(tmp_path, label="blend"), scores(tmp_path), atol=1e-6)


def test_a_blend_stays_until_more_seeds_have_given_a_new_one(copy, finished):
    before, receive = (copy / "blend.json").read_bytes(), Driver.receive

    def interrupted_after(driver, message):
        answer = receive(driver, message)
        if len(records_of(copy)) > 6:
            raise KeyboardInterrupt
        return answer

    run(copy)
    for stop in (
        patch.object(Driver, "receive", interrupted_after),
        patch("study.stages.blending.blend", side_effect=KeyboardInterrupt),
    ):
        with stop, pytest.raises(KeyboardInterrupt):
            run(copy, confirm={"seeds": 3})
        assert len(records_of(copy)) > 6
        assert (copy / "blend.json").read_bytes() == before
        assert scores(copy).equals(scores(finished))
        assert study.load_run(copy).summary["blend"]["is_saved"]
    run(copy, confirm={"seeds": 3})
    assert len(RunFolder(copy).read_blend().candidates) == 9


def test_turning_the_ensemble_off_saves_the_single_model(copy):
    result = run(copy, ensemble=False)
    assert study.load_model(copy).label == result.summary["best"]["model"]
    assert not list(copy.glob("model/trial-*"))


def test_turning_it_on_later_blends_the_seeds_that_were_kept(tmp_path):
    run(tmp_path, ensemble=False)
    run(tmp_path)
    members = RunFolder(tmp_path).read_blend().members
    assert len(members) == len({each.model for each in members}) > 1


def test_damage_to_the_blend_or_a_member_is_repaired(copy, finished):
    member = RunFolder(copy).read_blend().members[-1]
    RunFolder(copy).weights(member.trial).write_bytes(b"")
    (copy / "blend.json").write_text("{")
    run(copy)
    pd.testing.assert_series_equal(scores(copy), scores(finished))


def test_the_blends_label_is_reserved(tmp_path):
    with pytest.raises(study.InputError, match="the blend's label"):
        run(tmp_path, models={"blend": {"model": "fm"}})
