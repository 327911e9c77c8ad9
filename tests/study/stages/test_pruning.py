"""Which search trials ASHA stops, on made-up curves."""

import pytest

from study.training.messages import Update
from tests.study.studies import driver_for, made_up, records_of, tiny

SIZES = {"embedding_size": {"min": 1, "max": 64}}


def one_model(trials=9, objective="auc", **asha):
    search = {"trials": trials, "asha": {"grace_epochs": 2, "reduction_factor": 2} | asha}
    return tiny({"fm": SIZES}, search=search, training={"max_epochs": 8}, objective=objective)


def stopped_at(driver, trial, aucs):
    """Sends the validations one by one. Returns the epoch at which the trial was pruned, if any."""
    for epoch in range(1, len(aucs) + 1):
        if not driver.receive(Update(made_up(trial, aucs[:epoch], "pruned"), ended=False)):
            return epoch
    driver.receive(Update(made_up(trial, aucs), ended=True))
    return None


def run(driver, aucs):
    return stopped_at(driver, driver.next_job().spec, aucs)


def after_four(run_folder, curve, **changes):
    """A driver whose search has the four whole curves that the pruner needs."""
    driver = driver_for(one_model(**changes), run_folder)
    assert [run(driver, curve) for _ in range(4)] == [None] * 4
    return driver


def test_each_model_has_rungs_of_its_own(tmp_path):
    driver = driver_for(one_model() | {"models": {"fm": SIZES, "mlp": SIZES}}, tmp_path)
    aucs = (*[0.8, 0.6] * 4, 0.6, 0.6)  # fm and mlp take turns
    assert [run(driver, [auc] * 5) for auc in aucs] == [*[None] * 8, 2, None]


def test_a_trial_is_judged_by_its_best_epoch_also_after_a_restart(tmp_path):
    after_four(tmp_path, [0.7, 0.7, 0.7, 0.9])
    assert run(driver_for(one_model(), tmp_path), [0.8, 0.5, 0.5, 0.5, 0.5]) == 4


@pytest.mark.parametrize(
    ("objective", "figures"),
    [("auc", "0.8200, missed the cut of 0.8490"), ("logloss", "0.1800, missed the cut of 0.1510")],
)
def test_a_pruned_trial_records_the_cut_and_a_whole_one_its_own_reason(
    tmp_path, objective, figures
):
    driver = after_four(tmp_path, [0.7, 0.7, 0.85, 0.7], objective=objective)
    run(driver, [0.7, 0.82, 0.82, 0.7])
    last = driver.next_job().spec
    driver.receive(Update(made_up(last, [0.6, 0.6], ended_by="Its own reason."), ended=True))
    pruned, whole = records_of(tmp_path)[-2:]
    assert pruned.ended_by.startswith("It was pruned at the rung of epoch 3: its best validation")
    assert f"{figures}, which 4 other trials had set." in pruned.ended_by
    assert (whole.state, whole.ended_by) == ("complete", "Its own reason.")


def test_only_search_trials_are_stopped(tmp_path):
    driver = after_four(tmp_path, [0.8] * 5, trials=5)
    assert [run(driver, [0.6] * 5) for _ in range(2)] == [2, None]
    assert records_of(tmp_path)[-1].stage == "confirm"


def test_the_audit_spares_its_share_and_draws_the_same_trials_again(tmp_path):
    def audited(folder, share):
        driver = driver_for(one_model(trials=64, audit=share), tmp_path / folder)
        trials = [driver.next_job().spec for _ in range(64)]
        for each in trials[:4]:
            stopped_at(driver, each, [0.9] * 2)
        for each in trials[4:12]:
            assert (stopped_at(driver, each, [0.9 - each.trial / 100] * 2) is None) == each.audited
        return {each.params["embedding_size"] for each in trials if each.audited}

    quarter = audited("a", 0.25)
    assert len(quarter) == pytest.approx(16, abs=7)  # two standard deviations
    assert audited("b", 0.25) == quarter < audited("c", 0.75)


def test_a_resumed_trial_is_not_its_own_rival(tmp_path):
    driver = after_four(tmp_path, [0.8] * 5)
    trial = driver.next_job().spec
    assert driver.receive(Update(made_up(trial, [0.9, 0.9], "pruned"), ended=False))
    again = driver_for(one_model(), tmp_path)
    assert again.next_job().spec == trial
    assert stopped_at(again, trial, [0.8] * 5) is None


@pytest.mark.parametrize(("grace", "epoch"), [("auto", 2), (1, 1)])
def test_the_first_validation_is_a_rung_only_on_request(tmp_path, grace, epoch):
    assert run(after_four(tmp_path, [0.8] * 5, grace_epochs=grace), [0.6] * 5) == epoch


def test_rungs_may_be_fractions_of_an_epoch(tmp_path):
    driver = after_four(tmp_path, [0.8], grace_epochs=0.3)
    record = made_up(driver.next_job().spec, [0.6] * 3, "pruned")
    points = zip(record.curve, [0.1, 0.2, 0.3], strict=True)
    curve = [point.model_copy(update={"epoch": epoch}) for point, epoch in points]
    so_far = (record.model_copy(update={"curve": curve[:n]}) for n in (1, 2, 3))
    assert [driver.receive(Update(each, ended=False)) for each in so_far] == [True, True, False]


class TestAutomaticGrace:
    # Like sizes 16 and 64 on MovieLens: level halfway, and apart at the end.
    STALLS = (0.80, 0.81, 0.819, 0.8195, 0.82, 0.82, 0.82, 0.82)
    RISES = (0.79, 0.81, 0.8185, 0.821, 0.822, 0.823, 0.8235, 0.8235)

    @pytest.fixture
    def driver(self, tmp_path):
        return driver_for(one_model(grace_epochs="auto"), tmp_path)

    def test_nothing_is_pruned_until_four_curves_are_known(self, driver):
        curves = [self.RISES, *[[0.5] * 8] * 4]
        assert [run(driver, each) for each in curves][:4] == [None] * 4

    def test_a_trial_is_stopped_only_once_it_cannot_catch_up(self, driver):
        for each in (self.RISES, self.RISES, self.RISES, self.STALLS):
            run(driver, each)
        assert run(driver, [auc - 0.0008 for auc in self.RISES]) is None
        assert run(driver, self.STALLS) == 4
        assert run(driver, [0.6] * 8) == 4  # the grace period is half of the usual best epoch, 7

    def test_the_record_gives_the_cut_and_why_there_was_no_hope(self, driver, tmp_path):
        for each in (*[self.RISES] * 4, [0.6] * 8):
            run(driver, each)
        assert records_of(tmp_path)[-1].ended_by == (
            "It was pruned at the rung of epoch 4: its best validation score, 0.6000, missed the "
            "cut of 0.8200, which 4 other trials had set. With the largest gain that a good trial "
            "made from there on, it would end at 0.6025, more than the margin behind the best, "
            "0.8235."
        )

    def test_a_slow_start_is_spared_once_such_a_trial_has_caught_up(self, driver):
        slow = [0.70, 0.75, 0.78, 0.80, 0.81, 0.82, 0.823, 0.8235]
        for each in (self.RISES, self.RISES, self.RISES, slow):
            run(driver, each)
        assert run(driver, slow) is None
