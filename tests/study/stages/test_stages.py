"""Which trials a study runs, with made-up scores in place of training."""

import time
from collections import Counter

import pytest

from study import StudyError, load_run
from study.pipeline import require_a_result
from study.results.notes import notes
from study.spec.load import load_spec
from study.stages.confirm import ConfirmStage
from study.stages.plan import STAGES, Plan
from study.stages.stage import Stage, Wanted
from study.training.messages import Update
from tests.study.studies import deeper_is_better, driver_for, made_up, simulate, tiny

PAPER = {
    "heads": [1, 2, 4, 8, 16],
    "layers": {"min": 1, "max": 5},
    "embedding_size": [16, 32, 64],
    "product": ["inner", "outer", "kernel"],
}
NO_GRID = {"seeds": 0}


def cell(trial):
    return trial.params["layers"], trial.params["heads"]


def of_stage(trials, stage):
    return [each for each in trials if each.stage == stage]


def test_the_cells_are_covered_and_then_nothing_is_proposed_twice(tmp_path):
    study = tiny({"dcap": PAPER}, search={"stop_early": False}, grid=NO_GRID)
    trials = simulate(driver_for(study, tmp_path))
    cover, proposed = trials[:25], trials[25:50]
    assert len(set(map(cell, cover))) == 25
    assert [len(set(axis)) for axis in zip(*map(cell, cover[:5]), strict=True)] == [5, 5]
    assert len({each.configuration for each in cover + proposed}) == 50
    assert sum(each.origin == "guided" for each in proposed) >= 20
    assert sum(each.params["layers"] >= 4 for each in proposed) >= 18  # 10 by chance


def test_with_more_cells_than_half_the_trials_guidance_starts_at_the_half(tmp_path):
    models = {"dcap": PAPER | {"heads": {"min": 1, "max": 16}}}
    trials = simulate(driver_for(tiny(models, search={"trials": 12}, grid=NO_GRID), tmp_path))
    assert [each.origin for each in trials[:12]] == ["cover"] * 6 + ["guided"] * 6


def test_a_space_that_runs_out_ends_the_search_with_a_note(tmp_path):
    driver = driver_for(tiny(search={"trials": 50, "asha": {"grace_epochs": 3}}), tmp_path)
    searches = of_stage(simulate(driver), "search")
    assert len(searches) == len({each.configuration for each in searches}) == 8
    runs_out, no_asha = notes(driver.plan)
    assert "runs out after 8" in runs_out
    assert "ASHA is off" in no_asha


@pytest.mark.parametrize("stop_after", [3, 11, 15, 42])
def test_a_resumed_study_runs_the_trials_of_an_unbroken_one(tmp_path, stop_after):
    study = tiny({"dcap": PAPER}, search={"trials": 14}, grid={"seeds": 1}, confirm={"seeds": 5})
    first = driver_for(study, tmp_path / "broken")
    trials = simulate(first, trials=stop_after)
    first.next_job()  # running when the driver dies
    trials += simulate(driver_for(study, tmp_path / "broken"))
    assert trials == simulate(driver_for(study, tmp_path / "unbroken"))


def test_the_grid_goes_round_by_round_at_the_winners_values(tmp_path):
    def smaller_is_better(trial):
        return 0.8 - 0.01 * trial.params["embedding_size"]

    study = tiny(search={"trials": 8}, grid={"seeds": 3})
    trials = simulate(driver_for(study, tmp_path), smaller_is_better)
    grid = of_stage(trials, "grid")
    assert {each.params["embedding_size"] for each in grid} == {4}
    for start in (0, 4, 8):
        assert len(set(map(cell, grid[start : start + 4]))) == 4
    seeds = [{each.seed for each in of_stage(trials, s)} for s in ("search", "grid", "confirm")]
    assert len(set.union(*seeds)) == sum(map(len, seeds)) == 1 + 12 + 2


def test_without_a_search_the_grid_chooses_the_finalist(tmp_path):
    trials = simulate(driver_for(tiny(search={"trials": 0}, grid={"seeds": 2}), tmp_path))
    assert Counter(each.stage for each in trials) == {"grid": 8, "confirm": 2}
    assert cell(trials[-1]) == (2, 2)


def test_a_cell_that_diverged_on_a_seed_does_not_win(tmp_path):
    driver = driver_for(tiny(search={"trials": 0}, grid={"seeds": 3}), tmp_path)
    while job := driver.next_job():
        trial = job.spec
        record = made_up(trial, [deeper_is_better(trial)])
        if cell(trial) == (2, 2) and trial.trial > 4:
            record = made_up(trial, [], "diverged")
        driver.receive(Update(record, ended=True))
    assert cell(driver.plan[ConfirmStage].winner()) == (2, 1)
    assert load_run(tmp_path).summary["grid"]["best"] == {"layers": 2, "heads": 1}


def test_a_new_stage_needs_only_its_class(monkeypatch):
    class OneMoreSeed(Stage):
        name = "again"

        def plan_trials(self, space):
            return [Wanted(each, 7777, 0) for each in self.leaders(space)]

    monkeypatch.setattr("study.stages.plan.STAGES", (*STAGES, OneMoreSeed))
    plan = Plan(load_spec(tiny(grid={"seeds": 0})))
    while trial := plan.start_next():
        plan.finish(made_up(trial, [deeper_is_better(trial)]))
    last = plan.ledger.records[-1]
    assert (last.stage, last.seed, cell(last)) == ("again", 7777, (2, 2))
    assert plan.counts()[0] == {"search": 4, "grid": 0, "confirm": 2, "again": 1}


def test_models_get_equal_trials_and_one_added_later_extends_the_study(tmp_path):
    sizes = {"embedding_size": {"min": 1, "max": 64}}
    first = simulate(driver_for(tiny({"fm": sizes, "mlp": sizes}), tmp_path))
    assert [each.model for each in first[:8]] == ["fm", "mlp"] * 4
    later = simulate(driver_for(tiny({"fm": sizes, "mlp": sizes, "nfm": sizes}), tmp_path))
    assert [each.model for each in later] == ["nfm"] * 6
    assert {t.seed for t in of_stage(later, "confirm")} == {
        t.seed for t in of_stage(first, "confirm")
    }


def test_a_new_winner_is_confirmed_apart_from_the_old(tmp_path):
    def later_is_better(trial):
        return 0.7 + trial.trial / 1000

    old = simulate(driver_for(tiny({"dcap": PAPER}, grid=NO_GRID), tmp_path), later_is_better)[-1]
    extended = tiny({"dcap": PAPER}, search={"trials": 6})
    driver = driver_for(extended, tmp_path)
    trials = simulate(driver, later_is_better)
    assert [each.stage for each in trials] == ["search"] * 2 + ["confirm"] * 2
    assert (
        driver.plan[ConfirmStage].winner().configuration
        == trials[1].configuration
        != old.configuration
    )


def test_the_winner_is_chosen_on_fresh_seeds(tmp_path):
    def lucky_in_the_search(trial):
        return deeper_is_better(trial) if trial.stage == "search" else 1 - deeper_is_better(trial)

    driver = driver_for(
        tiny(search={"trials": 8}, confirm={"top": 3, "seeds": 2}, grid=NO_GRID), tmp_path
    )
    simulate(driver, lucky_in_the_search)
    assert cell(driver.plan[ConfirmStage].winner()) == (2, 1)


def test_a_broken_model_is_given_up_and_the_others_go_on(tmp_path):
    study = tiny({"dcap": PAPER, "fm": {"embedding_size": [2, 4]}}, search={"trials": 50})
    driver = driver_for(study, tmp_path)
    trials = simulate(driver, lambda trial: "broken" if trial.model == "dcap" else 0.7)
    assert Counter(each.model for each in trials) == {"dcap": 5, "fm": 4}
    require_a_result(driver.plan)


def test_when_every_trial_fails_the_first_error_is_given_and_a_new_run_tries_again(tmp_path):
    study = tiny({"dcap": PAPER}, search={"trials": 50})
    driver = driver_for(study, tmp_path)
    assert len(simulate(driver, lambda trial: f"error {trial.trial}")) == 5
    with pytest.raises(StudyError, match="Trial 1 failed: error 1"):
        require_a_result(driver.plan)
    assert len(simulate(driver_for(study, tmp_path), trials=6)) == 6


def test_a_time_budget_keeps_time_back_to_confirm(tmp_path):
    study = tiny({"dcap": PAPER}, search={"trials": 50})
    driver = driver_for(study, tmp_path, deadline=time.monotonic() + 3600)
    slow, running = driver.next_job().spec, driver.next_job().spec
    driver.receive(Update(made_up(slow, [0.7], seconds=1500), ended=True))
    assert not driver.clock.is_over()
    assert not driver.receive(Update(made_up(running, [0.6], "pruned"), ended=False))
    confirms = simulate(driver, trials=2)
    assert [(t.stage, t.configuration) for t in confirms] == [("confirm", slow.configuration)] * 2
    assert not driver.clock.is_over()  # they took no time, so the search goes on
    assert driver.next_job().spec == running


def test_a_second_budget_keeps_time_back_though_the_leader_is_confirmed(tmp_path):
    driver = driver_for(tiny({"dcap": PAPER}, search={"trials": 1}), tmp_path)
    while job := driver.next_job():
        driver.receive(Update(made_up(job.spec, [0.7], seconds=600), ended=True))
    longer = tiny({"dcap": PAPER}, search={"trials": 50})
    for slots, is_over in ((1, True), (2, False)):
        driver = driver_for(longer, tmp_path, deadline=time.monotonic() + 1200)
        driver.clock.slots = slots
        assert driver.clock.is_over() == is_over


def test_a_confirmed_baseline_does_not_beat_a_better_model_that_waits_for_its_seeds(tmp_path):
    def score(trial):
        return 0.6 if trial.model == "lr" else 0.7 + trial.trial / 1000

    simulate(driver_for(tiny({"dcap": PAPER, "lr": {}}, search={"trials": 2}), tmp_path), score)
    driver = driver_for(tiny({"dcap": PAPER, "lr": {}}, search={"trials": 9}), tmp_path)
    [better] = simulate(driver, score, trials=1)
    assert driver.plan[ConfirmStage].winner().configuration == better.configuration


def test_a_winner_whose_confirm_trials_all_fail_is_an_error(tmp_path):
    driver = driver_for(tiny(grid=NO_GRID), tmp_path)
    simulate(driver, lambda trial: "no test split" if trial.stage == "confirm" else 0.7)
    with pytest.raises(StudyError, match=r"could not be confirmed\. Trial 5 failed: no test split"):
        require_a_result(driver.plan)


def test_a_study_whose_grid_model_is_given_up_still_finishes(tmp_path):
    study = tiny({"dcap": PAPER, "lr": {}}, search={"trials": 0}, grid={"seeds": 2})
    driver = driver_for(study, tmp_path)
    simulate(driver, lambda trial: "broken" if trial.model == "dcap" else 0.7)
    done, planned = driver.plan.counts()
    assert done == planned == {"search": 0, "grid": 5, "confirm": 2}
