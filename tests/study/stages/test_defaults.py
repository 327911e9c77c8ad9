"""What a study file gets for the keys that it leaves out."""

import pytest

from models.training import scaled_recipe
from study import train_model
from study.spec.left_out import with_recipe
from study.spec.load import load_spec
from study.store.folder import RunFolder
from tests.study.studies import DATA, driver_for, records_of, simulate, tiny

BARE = {"data": DATA, "models": {"dcap": {"heads": [1, 2], "layers": [1, 2]}}}


def recipe(rows, model="dcap", **training):
    spec = load_spec({"data": DATA, "models": {model: {}}, "training": training})
    return with_recipe(spec, rows).spaces[model].params({})


def test_a_bare_file_gets_a_controlled_grid_a_careful_search_and_calibration():
    spelt_out = BARE | {
        "search": {"stop_early": True, "asha": {"grace_epochs": "auto"}},
        "grid": {"seeds": "auto", "at": "cheapest"},
        "confirm": {"seeds": "auto"},
        "calibrate": True,
        "ensemble": False,
    }
    bare = load_spec(BARE)
    assert bare.settings == load_spec(spelt_out).settings
    assert bare.spaces["dcap"].params({})["outer_mean"]


def test_the_recipe_follows_the_rows():
    small, medium, large = map(recipe, (20_000, 800_000, 40_000_000))
    assert [each["batch_size"] for each in (small, medium, large)] == [256, 4096, 4096]
    assert small["embedding_decay"] > medium["embedding_decay"] > large["embedding_decay"]
    assert small["weight_average"] < medium["weight_average"] < large["weight_average"]
    assert (medium["validate_every"], large["validate_every"]) == (1, 0.25)
    assert medium == load_spec({"data": DATA, "models": {"dcap": {}}}).spaces["dcap"].params({})


@pytest.mark.parametrize("rows", [1, 2, 50, 10**4, 10**7, 10**10])
@pytest.mark.parametrize("batch_size", [None, 2, 2**24])
def test_the_recipe_is_valid_at_any_size(rows, batch_size):
    values = scaled_recipe(rows, batch_size, sparse_embeddings=False, is_deep=True)
    assert recipe(rows, **values).items() >= values.items()


def test_what_the_file_gives_is_never_scaled():
    given = {"batch_size": 4096, "embedding_decay": None, "weight_average": 0.0}
    assert recipe(1000, **given).items() >= given.items()


def test_the_recipe_suits_the_model_and_the_options_that_are_given():
    assert recipe(20_000, "fm")["embedding_decay"] < recipe(20_000)["embedding_decay"] / 5
    assert recipe(20_000, batch_size=32)["weight_average"] > recipe(20_000)["weight_average"]
    assert recipe(20_000, sparse_embeddings=True)["weight_average"] == 0
    assert "batch_size" not in recipe(20_000, "lightgbm")


def test_the_folder_and_each_record_hold_the_scaled_values(tmp_path):
    simulate(driver_for(BARE, tmp_path), trials=1)
    stored = RunFolder(tmp_path).read_study()[0].spaces["dcap"]
    [record] = records_of(tmp_path)
    assert record.params["batch_size"] == stored.largest("batch_size") == 32
    assert record.params.keys() == load_spec(BARE).spaces["dcap"].dimensions.keys()


def test_a_key_that_is_left_out_keeps_the_folders_value(tmp_path, capsys):
    first = tiny(margin=0.01, grid={"seeds": 1}, search={"trials": 3, "seed": 5})
    first["data"] = DATA | {"seed": 3}
    first["models"]["dcap"] |= {"dropout": [0.3, 0.4]}
    simulate(driver_for(first, tmp_path))
    before = (tmp_path / "study.yaml").read_bytes()

    bare = {"name": "tiny", "data": DATA, "models": {"dcap": {}}}
    assert driver_for(bare, tmp_path, quiet=False).plan.is_complete()
    assert (tmp_path / "study.yaml").read_bytes() == before
    said = capsys.readouterr().err
    for key in ("margin", "grid.seeds", "search.seed", "dropout", "heads", "max_epochs"):
        assert key in said

    [more, *_] = simulate(driver_for(bare | {"search": {"trials": 4}}, tmp_path))
    assert (more.stage, more.seed, more.params["max_epochs"]) == ("search", 5, 3)


def test_a_model_that_is_added_gets_the_defaults_and_the_machines_keys_are_not_kept(tmp_path):
    first = tiny({"mlp": {"dropout": 0.4}}, resources={"gpus_per_trial": 1})
    simulate(driver_for(first, tmp_path))
    spec = driver_for(tiny({"mlp": {}, "nfm": {}}), tmp_path).plan.spec
    assert [space.largest("dropout") for space in spec.spaces.values()] == [0.4, 0.1]
    assert spec.settings.resources.gpus_per_trial is None


def test_deleting_a_key_under_which_every_trial_failed_gives_its_default(tmp_path):
    simulate(driver_for(tiny({"mlp": {"dropout": 0.9}}), tmp_path), lambda trial: "broken")
    assert driver_for(tiny({"mlp": {}}), tmp_path).next_job().spec.params["dropout"] == 0.1


def test_a_model_that_has_not_begun_keeps_the_folders_values_too(tmp_path):
    models = {"mlp": {}, "dcn": {}}
    simulate(driver_for(tiny(models, training={"learning_rate": 0.3}), tmp_path), trials=1)
    later = simulate(driver_for(tiny(models, training={}), tmp_path))
    assert {(t.model, t.params["learning_rate"]) for t in later} == {("mlp", 0.3), ("dcn", 0.3)}


def test_a_study_in_the_folder_of_a_single_trial_gets_its_own_seeds(tmp_path):
    train_model(tiny({"lr": {}}), out=tmp_path, quiet=True)
    assert [each.seed for each in simulate(driver_for(tiny({"lr": {}}), tmp_path))] == [2]
