"""Studies that decide their own length, with made-up scores in place of training."""

import random
import re
import shlex
import time
from collections import Counter

import numpy as np
import pytest

from study import InputError, load_run
from study.results.notes import notes
from study.spec.load import load_spec, single_trial
from study.stages.confirm import ConfirmStage
from study.stages.search import chance_of_gain
from study.training.messages import Update
from tests.study.stages.test_stages import NO_GRID, PAPER, cell, of_stage
from tests.study.studies import call, driver_for, made_up, saved, simulate, tiny


def noisy(truth=lambda params: 0.8, sd=0.0001):
    def score(trial):
        return truth(trial.params) + random.Random(trial.trial).gauss(0, sd)

    return score


def study_of(search=None, **changes):
    """It has a grid only if `grid` is given."""
    return tiny({"dcap": PAPER}, **{"search": search or {}, "grid": NO_GRID} | changes)


def timed(driver, score, seconds):
    """Like `simulate`, with a training time for each trial."""
    ran = []
    while not driver.clock.is_over():
        ran.append(trial := driver.next_job().spec)
        record = made_up(trial, [score(trial)], seconds=seconds(trial))
        driver.receive(Update(record, ended=True))
    return ran


class TestStoppingEarly:
    def test_a_search_on_a_plateau_ends_says_so_and_stays_ended(self, tmp_path):
        searches = of_stage(simulate(driver_for(study_of(), tmp_path), noisy()), "search")
        assert len(searches) == 12
        for name in PAPER:
            wanted = load_spec(study_of()).spaces["dcap"].searched[name].values
            assert {each.params[name] for each in searches} == set(wanted)
        result = load_run(tmp_path)
        assert result.finished
        assert "ended after 12 of at most 50 trials" in result.summary["decisions"][0]
        assert simulate(driver_for(study_of(), tmp_path)) == []

    def test_a_search_whose_best_scores_lie_far_apart_goes_on(self, tmp_path):
        trials = simulate(driver_for(study_of(), tmp_path), lambda trial: 0.7 + 0.002 * trial.trial)
        assert len(of_stage(trials, "search")) == 50

    def test_a_noisy_search_ends_once_it_has_long_gained_nothing(self, tmp_path):
        def score(trial):
            return 0.8 - 0.002 * abs(trial.trial - 6)

        assert len(of_stage(simulate(driver_for(study_of(), tmp_path), score), "search")) == 26

    def test_running_trials_end_before_the_next_stage_and_do_not_reopen_the_search(self, tmp_path):
        driver = driver_for(study_of(), tmp_path)
        slow = driver.next_job().spec
        simulate(driver, noisy(), trials=12)
        assert driver.next_job() is None
        driver.receive(Update(made_up(slow, [0.9]), ended=True))
        after = simulate(driver, noisy())
        assert [(t.stage, t.configuration) for t in after] == [("confirm", slow.configuration)] * 2

    def test_a_trial_that_was_running_still_ends_after_a_restart(self, tmp_path):
        driver = driver_for(study_of(), tmp_path)
        slow = driver.next_job().spec
        simulate(driver, noisy(), trials=12)
        assert of_stage(simulate(driver_for(study_of(), tmp_path), noisy()), "search") == [slow]

    def test_it_stays_ended_when_the_workers_clocks_disagree(self, tmp_path):
        driver = driver_for(study_of(), tmp_path)
        slow = driver.next_job().spec
        simulate(driver, noisy(), trials=12)
        before_the_twelfth = driver.plan.ledger.records[-2].finished
        driver.receive(Update(made_up(slow, [0.9], finished=before_the_twelfth), ended=True))
        simulate(driver, noisy())
        assert load_run(tmp_path).finished

    def test_a_start_that_is_added_later_is_tried(self, tmp_path):
        first = simulate(
            driver_for(study_of({"trials": 20, "stop_early": False}), tmp_path), noisy()
        )
        tried = set(map(cell, first))
        layers = next(n for n in range(1, 6) if (n, 16) not in tried)
        search = {"trials": 50, "stop_early": True, "start": [{"layers": layers, "heads": 16}]}
        later = simulate(driver_for(study_of(search), tmp_path), noisy())
        assert [cell(each) for each in of_stage(later, "search")] == [(layers, 16)]

    def test_a_value_that_is_added_later_and_never_tried_is_named(self, tmp_path):
        simulate(first := driver_for(study_of(), tmp_path), noisy())
        assert not any("never tried" in each for each in notes(first.plan))
        wider = study_of() | {"models": {"dcap": PAPER | {"embedding_size": [16, 32, 64, 128]}}}
        assert "never tried embedding_size 128" in notes(driver_for(wider, tmp_path).plan)[-1]

    def test_with_the_rule_turned_off_the_same_folder_searches_on(self, tmp_path):
        simulate(driver_for(study_of(), tmp_path), noisy())
        later = simulate(
            driver_for(study_of({"trials": 15, "stop_early": False}), tmp_path), noisy()
        )
        assert len(of_stage(later, "search")) == 3

    @pytest.mark.parametrize("scale", [0.0003, 0.001])
    def test_the_chance_of_a_gain_is_about_the_true_one(self, scale):
        scores = np.random.default_rng(0).exponential(scale, size=(2000, 50))
        gained = scores[:, 12:].max(axis=1) > scores[:, :12].max(axis=1) + 0.001
        foretold = [chance_of_gain(each[:12], 38, 0.001) for each in scores]
        assert np.mean(foretold) == pytest.approx(gained.mean(), abs=0.08)


class TestStarts:
    def test_they_come_first_also_after_a_restart(self, tmp_path):
        starts = [{"heads": 16, "layers": 5.0}, {"model": "dcap", "product": "outer"}, {"heads": 1}]
        document = study_of({"trials": 6, "start": starts})
        trials = simulate(driver_for(document, tmp_path), trials=1)
        trials += simulate(driver_for(document, tmp_path))
        assert (cell(trials[0]), type(trials[0].params["layers"])) == ((5, 16), int)
        assert trials[1].params["product"] == "outer"
        assert 1 in (trials[1].params["heads"], trials[2].params["heads"])
        assert [each.origin for each in trials[:2]] == ["start"] * 2
        assert "start" not in [each.origin for each in trials[3:]]
        assert call("report", tmp_path) == 0
        assert load_spec(tmp_path / "best.yaml").settings.search.start == []

    def test_an_earlier_run_gives_its_best_within_the_new_ranges(self, tmp_path, capsys):
        old = simulate(driver_for(tiny(search={"trials": 8}, grid=NO_GRID), tmp_path / "old"))[-1]
        models = {
            "new": {"model": "dcap", "heads": [2, 4], "layers": [1, 2], "embedding_size": [2, 3]}
        }
        space = saved(tmp_path, tiny(models, search={"trials": 1, "start": "old"}))
        assert cell(driver_for(space, tmp_path / "new").next_job().spec) == cell(old) == (2, 2)
        stored = load_spec(tmp_path / "new/study.yaml").settings.search.start
        assert stored[0] == {"model": "new", "layers": 2, "heads": 2}

        assert call("run", "--space", space, "--set", "search.start=gone", "--dry-run") == 2
        assert "search.start: " in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("start", "message"),
        [
            ({"head": 2}, r"search.start\[0\].head: unknown key; did you mean `heads`"),
            ({"heads": 3}, "3 is outside what dcap searches"),
            ({"model": "dcpa"}, "did you mean `dcap`"),
        ],
    )
    def test_a_mistake_is_named(self, start, message):
        with pytest.raises(InputError, match=message):
            load_spec(study_of({"start": [start]}))

    def test_one_that_an_earlier_trial_meets_is_skipped(self, tmp_path):
        starts = [{"heads": 2, "layers": 1}, {"heads": 2}, {"model": None, "heads": 4}]
        trials = simulate(driver_for(study_of({"trials": 2, "start": starts}), tmp_path))
        assert [each.params["heads"] for each in trials[:2]] == [2, 4]
        notes = load_run(tmp_path)._run.study.notes
        assert any(each.startswith("search.start has more entries") for each in notes)

    @pytest.mark.parametrize("start", ["~nobody-at-all/run", "", 5, None, {"heads": 2}, ["run"]])
    def test_a_value_of_another_kind_is_refused(self, tmp_path, capsys, start):
        space = saved(tmp_path, study_of({"start": start}))
        assert call("run", "--space", space, "--out", tmp_path / "run", "--in-process") == 2
        assert "search.start" in capsys.readouterr().err

    def test_a_value_for_a_fixed_parameter_gets_a_note(self, tmp_path):
        driver = driver_for(study_of({"start": [{"dropout": 0.4, "heads": 8}]}), tmp_path)
        assert "dcap does not search dropout" in notes(driver.plan)[-1]
        assert driver.next_job().spec.params.items() >= {("dropout", 0.1), ("heads", 8)}


class TestAutomaticGrid:
    def run(self, folder, score, **grid):
        document = study_of({"trials": 0}, grid=grid)
        trials = simulate(driver_for(document, folder), score)
        result = load_run(folder)
        assert result.finished
        verdicts = {name: each["verdict"] for name, each in result.summary["grid"]["axes"].items()}
        return of_stage(trials, "grid"), verdicts

    def test_one_round_decides_a_quiet_grid(self, tmp_path, capsys):
        grid, verdicts = self.run(tmp_path, noisy(lambda params: 0.8 + 0.002 * params["layers"]))
        assert verdicts == {"layers": "differs", "heads": "equivalent"}
        assert len(set(map(cell, grid))) == len({each.seed for each in grid}) == len(grid) == 25
        assert call("report", tmp_path) == 0
        assert capsys.readouterr().out.startswith("Axis:    differs. The choice of layers matters")

    def test_a_noisy_grid_runs_to_its_cap_and_goes_on_when_that_is_raised(self, tmp_path):
        grid, verdicts = self.run(tmp_path, noisy(sd=0.0008), max_seeds=2)
        assert (len(grid), set(verdicts.values())) == (50, {"inconclusive"})
        more, _ = self.run(tmp_path, noisy(sd=0.0008), max_seeds=3)
        assert len(more) == 25
        assert len({each.seed for each in grid + more}) == 75

    def test_a_number_is_that_many_rounds_of_the_same_design(self, tmp_path):
        first, _ = self.run(tmp_path / "raised", noisy())
        more, verdicts = self.run(tmp_path / "raised", noisy(), seeds=2)
        fixed, _ = self.run(tmp_path / "fixed", noisy(), seeds=2)
        assert len(first) == len(more) == 25
        assert [(cell(t), t.seed) for t in first + more] == [(cell(t), t.seed) for t in fixed]
        assert set(verdicts.values()) == {"equivalent"}

    def test_a_long_range_gives_a_spread_and_the_search_keeps_all_of_it(self, tmp_path):
        models = {"dcap": {"heads": {"min": 1, "max": 16}, "layers": [1, 2]}}
        search = {"trials": 1, "start": [{"heads": 7, "layers": 1}]}
        driver = driver_for(tiny(models, search=search), tmp_path)
        assert "takes heads at 1, 2, 4, 8 and 16, a spread of its range" in notes(driver.plan)[-1]
        trials = simulate(driver, noisy(lambda params: 0.8 + 0.01 * params["layers"]))
        assert {t.params["heads"] for t in of_stage(trials, "grid")} == {1, 2, 4, 8, 16}
        assert [(t.params["heads"], t.params["layers"]) for t in trials[:1]] == [(7, 1)]
        assert {t.params["layers"] for t in of_stage(trials, "confirm")} == {1, 2}
        assert call("report", tmp_path) == 0

    @pytest.mark.parametrize(
        ("axis", "written", "values"),
        [
            ("heads", {"min": 1, "max": 6}, [1, 2, 3, 4, 6]),
            ("heads", {"min": 3, "max": 7}, [3, 4, 5, 6, 7]),
            ("heads", {"min": 10, "max": 15}, [10, 11, 12, 14, 15]),
            ("heads", [1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6]),
            ("dropout", {"min": 0, "max": 0.4}, [0, 0.1, 0.2, 0.3, 0.4]),
            ("dropout", {"min": 1e-5, "max": 0.1, "log": True}, [1e-5, 1e-4, 1e-3, 0.01, 0.1]),
        ],
    )
    def test_the_values_of_an_axis(self, axis, written, values):
        spec = load_spec(tiny({"dcap": {axis: written}}, grid={"axes": [axis]}))
        assert spec.axis_values(spec.grid_space, axis) == values

    @pytest.mark.parametrize(("at", "size"), [("winner", 64), ("cheapest", 32)])
    def test_it_runs_at_the_cheapest_settings_within_the_margin(self, tmp_path, at, size):
        by_size = {16: 0.797, 32: 0.7995, 64: 0.8}
        trials = timed(
            driver_for(study_of(grid={"at": at}), tmp_path),
            noisy(lambda params: by_size[params["embedding_size"]], 0.00005),
            lambda trial: trial.params["embedding_size"] * trial.params["layers"] ** 2,
        )
        assert "cover" not in {each.origin for each in trials}
        assert {each.params["embedding_size"] for each in of_stage(trials, "grid")} == {size}
        assert {each.params["embedding_size"] for each in of_stage(trials, "confirm")} == {64}
        said = load_run(tmp_path).summary["decisions"][-1]
        assert said.startswith(f"The layers × heads grid is held at embedding_size {size}")
        assert at in said

    def test_a_clearly_better_cell_than_the_searchs_becomes_a_finalist(self, tmp_path):
        start = {"trials": 1, "start": [{"layers": 1}]}
        driver = driver_for(study_of(start, grid={}), tmp_path)
        trials = simulate(driver, noisy(lambda params: 0.8 + 0.002 * params["layers"]))
        assert Counter(t.params["layers"] for t in of_stage(trials, "confirm")) == {1: 2, 5: 2}
        assert load_run(tmp_path).summary["best"]["params"]["layers"] == 5


def test_only_finalists_in_doubt_get_more_seeds(tmp_path):
    def score(trial):
        luck = 0.001 * (-1) ** (trial.seed + (trial.model == "fm"))
        return {"lr": 0.5, "fm": 0.8, "mlp": 0.8}[trial.model] + luck

    document = tiny({"lr": {}, "fm": {}, "mlp": {}}, confirm={"seeds": "auto", "max_seeds": 5})
    trials = simulate(driver_for(document, tmp_path), score, trials=7)
    trials += simulate(driver := driver_for(document, tmp_path), score)
    assert Counter(each.model for each in trials) == {"lr": 2, "fm": 5, "mlp": 5}
    assert driver.plan.is_complete()
    assert driver.plan[ConfirmStage].winner().model == "fm"


@pytest.fixture
def seconds(monkeypatch):
    """Gives each trial 100 seconds, on a clock that starts at 0 and that only trials move."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def pass_time(trial):
        now[0] += 100
        return 100

    return pass_time


@pytest.mark.parametrize(("budget", "grid"), [(5000, 25), (1500, 0)])
def test_a_time_budget_leaves_room_for_a_round_of_the_grid_if_one_fits(
    tmp_path, seconds, budget, grid
):
    document = study_of({"stop_early": False}, grid={})
    counts = Counter(
        t.stage for t in timed(driver_for(document, tmp_path, budget), noisy(), seconds)
    )
    assert (counts["grid"], counts["confirm"]) == (grid, 2)
    assert counts["search"] >= 10
    assert time.monotonic() <= budget
    summary = load_run(tmp_path).summary
    assert summary["best"]["params"]
    assert summary["progress"]["confirm"]["done"] == 2
    if grid:
        assert {each["verdict"] for each in summary["grid"]["axes"].values()} == {"equivalent"}


def test_a_better_cell_is_confirmed_though_a_budget_cuts_the_grid_short(tmp_path, seconds):
    document = study_of({"trials": 1, "start": [{"layers": 1}]}, grid={})
    score = noisy(lambda params: 0.7 + 0.02 * params["layers"], sd=0.002)
    trials = timed(driver_for(document, tmp_path, 3600), score, seconds)
    assert {t.params["layers"] for t in of_stage(trials, "confirm")} == {1, 5}
    result = load_run(tmp_path)
    assert not result.finished
    assert result.summary["best"]["params"]["layers"] == 5


def test_the_flags_that_train_suggests_work_on_a_file_that_names_other_models():
    models = {"fm": {}, "dcap": PAPER}
    keys = {"grid": {"model": "dcap"}, "confirm": {"reference": "dcap"}}
    with pytest.raises(InputError) as refusal:
        single_trial(load_spec(tiny(models, **keys)))
    assignments = shlex.split(str(refusal.value).splitlines()[-1])[1::2]
    assert list(single_trial(load_spec(tiny(models, **keys), None, assignments)).spaces) == ["fm"]


@pytest.mark.parametrize("seeds", [0, "auto"])
def test_best_yaml_can_be_trained(tmp_path, seeds):
    document = tiny(search={"trials": 8}, confirm={"seeds": seeds})
    simulate(driver_for(document, tmp_path))
    assert call("report", tmp_path) == 0
    best = single_trial(load_spec(tmp_path / "best.yaml")).spaces["dcap"].params({})
    assert (best["layers"], best["heads"]) == (2, 2)


def test_a_dry_run_gives_ranges_where_the_length_is_open(tmp_path, capsys, monkeypatch):
    # On a quick machine both ends of the range would round to the same second.
    monkeypatch.setattr("study.commands.dry_run.epoch_seconds", lambda *_: 600.0)
    document = tiny(
        {
            "fm": {"embedding_size": {"min": 1, "max": 64}},
            "dcap": {"heads": [1, 2], "layers": [1, 2]},
        },
        search={"trials": 30},
    )
    assert (
        call("run", "--space", saved(tmp_path, document), "--out", tmp_path / "run", "--dry-run")
        == 0
    )
    plan = capsys.readouterr().out
    assert "Trials:  14 to 34 search, 4 to 16 grid, 4 to 12 confirm" in plan
    assert re.search(r"Time: +about .+ to .+ on this machine", plan)
