"""A saved model goes on from its weights, day after day."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from scipy import special
from sklearn.metrics import roc_auc_score

import study
from data.encoding.encoder import Encoder
from data.prepare import prepare
from study import InputError
from study.store.folder import RunFolder
from tests.data.logs import LOG, START, past_ids, shown_items
from tests.programs import unavailable
from tests.reports.browser import CHROMIUM, chromium, tab, visit
from tests.study.studies import RELEASED, call

pytestmark = pytest.mark.filterwarnings("ignore:.*is unknown or missing")

TABLE = {"kind": "table", "label": "click", "time": "at", "min_count": 1}
TABLE |= {"categorical": ["item", "user"], "multi_valued": ["tags"], "ignore": ["at"]}
NETWORK = {"training": {"batch_size": 128, "max_epochs": 4, "learning_rate": 0.05}}
TREES = {"training": {"learning_rate": 0.3, "max_epochs": 20}}
MODELS = {
    "fm": NETWORK | {"embedding_size": 4},
    "lightgbm": TREES | {"min_data_per_group": 10, "cat_smooth": 1.0},
    "catboost": TREES | {"depth": 3},
}


def day(number, rows=1500):
    """Ten items stay for good, and ten others last for two days."""
    random = np.random.default_rng(number)
    passing = 100 + 10 * (number // 2) + random.integers(10, size=rows)
    item = np.where(random.random(rows) < 0.5, random.integers(10, size=rows), passing)
    return pd.DataFrame(
        {
            "at": START + pd.to_timedelta(number + np.sort(random.random(rows)), "D").round("s"),
            "item": [f"i{each}" for each in item],
            "user": [f"u{each}" for each in random.integers(20, size=rows)],
            "tags": [f"t{each % 3}|d{number // 2}" for each in item],
            "click": (random.random(rows) < special.expit(2.0 * (-1) ** item - 1)).astype(int),
        }
    )


def train(out, models, data=TABLE, rows=None, **keys):
    rows = pd.concat([day(0), day(1)]) if rows is None else rows
    space = {"name": "items", "data": data, "models": models, "confirm": {"seeds": 1}} | keys
    return study.run_study(space, data=rows, out=out, in_process=True, quiet=True).folder


def warm(source, out, rows, **options):
    return study.refit_model(source, out=out, data=rows, warm=True, quiet=True, **options)


def vocabulary(folder, name):
    return next(
        e for e in Encoder.load(folder / "model").encoders if e.recipe.name == name
    ).vocabulary


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), MODELS, ensemble=True, confirm={"seeds": 2})


@pytest.mark.parametrize("label", [*MODELS, "blend"])
def test_it_learns_new_ids_and_keeps_the_old_ones_day_after_day(run, tmp_path, label):
    source, stale = run, study.load_model(run, label=label)
    for number in (2, 4):
        options = {"label": label} if number == 2 else {"forget_after": "1d"}
        model, source = warm(source, tmp_path, day(number), **options), tmp_path
        rows = day(number + 1)
        is_new, scores = rows.item.str.len() > 2, model.predict(rows)
        assert roc_auc_score(rows.click[is_new], stale.predict(rows)[is_new]) < 0.65
        assert roc_auc_score(rows.click[is_new], scores[is_new]) > 0.78
        assert roc_auc_score(rows.click[~is_new], scores[~is_new]) > 0.78
        assert scores.mean() == pytest.approx(rows.click.mean(), rel=0.15)
    assert model.members == stale.members and model.refit["warm_refits"] == 2
    assert set(vocabulary(tmp_path, "item")) == set(rows.item)


def test_an_id_without_new_rows_keeps_its_embedding(run, tmp_path):
    def vector(folder, model):
        table = model._module.state_dict()
        [weights] = (
            each for name, each in table.items() if name.endswith("embedding.table.weight")
        )
        fields = Encoder.load(folder / "model").fields
        start = sum(f.size for f in fields[: [f.name for f in fields].index("item")])
        return weights[start + 1 + vocabulary(folder, "item").index("i103")]

    before, after = study.load_model(run, label="fm"), warm(run, tmp_path, day(2), label="fm")
    assert torch.equal(vector(run, before), vector(tmp_path, after))


def test_trees_of_old_refits_are_dropped(run, tmp_path, monkeypatch):
    monkeypatch.setattr("models.trees.boosted.MOST_WARM_REFITS", 2)
    warm(run, tmp_path, day(2, 400), label="lightgbm")
    for number in (3, 4, 5):
        warm(tmp_path, tmp_path, day(number, 400))
    stored = safetensors.torch.load_file(tmp_path / "model/weights.safetensors")
    assert sum(name.endswith("_extra_state") for name in stored) == 1 + 2


def test_rows_that_were_learnt_are_left_out_or_refused(run, tmp_path, capsys):
    shutil.copytree(run / "model", tmp_path / "alone")
    pd.concat([day(1), day(2)]).to_csv(log := tmp_path / "log.csv", index=False)
    flags = ["--data", log, "--warm", "--out", tmp_path / "out"]
    assert call("refit", tmp_path / "alone", *flags) == 0
    assert "not trained on 900 of the rows up to then" in " ".join(capsys.readouterr().err.split())
    assert study.load_model(tmp_path / "out").refit["rows"] == 2100
    assert call("refit", tmp_path / "out", *flags) == 2
    assert "has no later row" in capsys.readouterr().err


@pytest.mark.parametrize("first_is_warm", [True, False])
def test_late_rows_are_learnt_and_only_once(run, tmp_path, first_is_warm):
    is_late = np.arange(1500) % 5 == 0
    timely, options = day(2)[~is_late], {"label": "fm", "quiet": True}
    study.refit_model(run, out=tmp_path, data=timely, warm=first_is_warm, **options)
    overlapping = pd.concat([day(2), day(3)])
    assert warm(tmp_path, tmp_path, overlapping).refit["rows"] == 300 + 1500
    assert warm(tmp_path, tmp_path, pd.concat([overlapping, day(4)])).refit["rows"] == 1500


def test_one_wrong_date_does_not_end_the_nightly_job(run, tmp_path):
    stray = day(2)[:1].assign(at=pd.Timestamp("2099-01-01"))
    warm(run, tmp_path, pd.concat([day(2), stray]), label="fm")
    assert "i103" in vocabulary(tmp_path, "item")
    assert warm(tmp_path, tmp_path, day(3)).refit["rows"] == 1500


def test_without_times_learnt_rows_are_recognised_by_their_values(tmp_path):
    def rows(number):
        visit = np.random.default_rng(number).integers(200, size=1500)
        return day(number).drop(columns="at").assign(visit=[f"v{each}" for each in visit])

    data = TABLE | {"time": None, "ignore": [], "split": {"by": "order"}}
    run = train(tmp_path / "run", {"lr": NETWORK}, data, rows(0))
    warm(run, tmp_path / "out", rows(1))
    for again in (rows(0), rows(1)):
        with pytest.raises(InputError, match="has already learnt rows of the DataFrame"):
            warm(tmp_path / "out", tmp_path / "again", again)
    with pytest.raises(InputError, match="was trained on rows of"):
        study.evaluate_model(tmp_path / "out", rows(1))


def test_the_past_goes_on_as_if_it_had_been_counted_at_once(tmp_path):
    rows = shown_items(requests=900)
    early, new, late = rows[:2400], rows[2400:3200], rows[3200:]
    run = train(tmp_path / "run", {"din": NETWORK}, LOG | {"min_count": 1}, early)
    model = warm(run, tmp_path / "out", new)
    assert model.state_end == new["at"].max()

    options = RunFolder(run).read_study()[0].settings.data
    whole = prepare(options, frame=rows[:3200], like=Encoder.load(run / "model")).encoder
    found = []
    for encoder in (model._encoder, whole):
        ids = encoder.encode(late[:40].assign(at=new["at"].max() + pd.Timedelta("20min")))[0]
        *counts, history = np.split(ids, np.cumsum([f.slots for f in encoder.fields])[:-1], 1)[-4:]
        items = [encoder.decode("item", id) for id in history[:, 0]]
        found.append(([each[:, 3:9].tolist() for each in counts], items))  # the rates and lifts
    assert found[0] == found[1] and set(found[0][1]) - set(map(str, early.item))


SHOWN = shown_items(requests=900)


@pytest.fixture(scope="module")
def counting_run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("counting"), {"lr": NETWORK}, LOG, SHOWN[:2400])


def test_no_row_is_learnt_with_a_past_that_lacks_its_start(counting_run, tmp_path):
    is_after = SHOWN["at"] >= SHOWN["at"][2399]
    assert warm(counting_run, tmp_path, SHOWN[2000:]).refit["rows"] == is_after.sum()
    assert warm(counting_run, tmp_path, SHOWN[2000:], log=SHOWN[:2000]).refit["rows"] == 1600


def test_late_rows_are_learnt_with_their_own_past(counting_run, tmp_path):
    is_late = SHOWN.request_id.between(700, 720)
    stray = SHOWN[:1].assign(at=pd.Timestamp("2099-01-01"), request_id=-5)
    model = warm(counting_run, tmp_path, pd.concat([SHOWN[~is_late][2400:3000], stray]))
    rest = SHOWN[is_late | (SHOWN["at"] > model.state_end)]
    assert warm(tmp_path, tmp_path, rest).refit["rows"] == len(rest) > 500


def test_the_keys_of_the_past_are_forgotten_too(counting_run, tmp_path):
    kept, few = (
        warm(counting_run, tmp_path / after, SHOWN[2400:], forget_after=after)._encoder
        for after in ("365d", "12h")
    )
    assert len(few.past.folded[0].stamps) < 20 < len(kept.past.folded[0].stamps)
    counts = (past_ids(each.fields, each.encode(SHOWN[-4:])[0])[:, :22] for each in (kept, few))
    assert np.array_equal(*counts)  # of these items and this user


def test_a_newer_side_table_gives_new_items_their_columns(tmp_path):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(200)], "user": np.arange(200) % 2})
    items[:110].to_csv(path := tmp_path / "items.csv", index=False)
    data = TABLE | {"join": [{"path": str(path), "key": "item"}]}
    source = train(tmp_path / "run", {"fm": MODELS["fm"]}, data)
    items.to_csv(path, index=False)
    unseen = day(4).query("item.str.len() > 2")
    for name, join, is_known in (("old", [], False), ("new", [path], True)):
        encoder = warm(source, tmp_path / name, day(2), join=join)._encoder
        assert encoder.fields[-1].name == "items.user"
        assert set(encoder.encode(unseen)[0][:, -1] > 0) == {is_known}


def test_crosses_and_their_optimizer_go_on(tmp_path):
    crosses = {"crosses": [["item", "user"]], "ftrl_l1": 0.0, "dense_layers": [4]}
    run = train(tmp_path / "run", {"wide_deep": NETWORK | crosses})
    found = []
    for model in (study.load_model(run), warm(run, tmp_path / "out", day(4), forget_after="1d")):
        [cross] = (each for each in model._module.modules() if hasattr(each, "sizes"))
        ids = torch.from_numpy(
            model._encoder.encode(day(4).query("item < 'i10' or item > 'i2'"))[0]
        )
        found.append(cross(ids).detach())
    assert np.corrcoef(*found)[0, 1] > 0.5


def test_a_model_with_tables_of_its_own_keeps_its_vocabulary(tmp_path, capsys):
    (tmp_path / "own.py").write_text(
        "import torch\n"
        "class Own(torch.nn.Module):\n"
        "    def __init__(self, fields, options):\n"
        "        super().__init__()\n"
        "        self.first = torch.nn.Embedding(fields[0].size, 1)\n"
        "    def forward(self, batch):\n"
        "        return self.first(batch.ids[:, 0])[:, 0]\n"
    )
    run = train(tmp_path / "run", {"own": NETWORK | {"model": f"{tmp_path / 'own.py'}:Own"}})
    study.refit_model(run, out=tmp_path / "out", data=day(2), warm=True)
    assert "no id can be added" in " ".join(capsys.readouterr().err.split())
    assert vocabulary(tmp_path / "out", "item") == vocabulary(run, "item")


def test_downsampled_rows_give_the_rate_of_the_full_log(run, tmp_path):
    rows = day(2, 4000)
    kept = rows[(rows.click == 1) | (rows.index % 3 == 0)]
    model = warm(run, tmp_path, kept, label="fm", overrides={"data.negative_rate": 1 / 3})
    assert model.predict(day(3)).mean() == pytest.approx(day(3).click.mean(), rel=0.15)


def test_a_model_of_the_first_format_names_what_it_lacks(tmp_path):
    with pytest.raises(InputError, match="--label"):
        warm(RELEASED / "format-1", tmp_path, RELEASED / "format-1/scored.csv")
    rows = pd.read_csv(RELEASED / "format-1/scored.csv")
    assert warm(RELEASED / "format-1", tmp_path, rows, overrides={"data.label": "click"}).refit


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (None, {}, "name them with --data"),
        (day(2).assign(click=0), {}, "must hold both classes"),
        (day(2)[:50].assign(click=np.arange(50) == 7), {}, "too few new rows of one class"),
        (day(2), {"forget_after": "soon"}, "must be a time such as"),
        (day(2), {"overrides": {"data.sample": 0.5}}, "can't change data.sample"),
    ],
)
def test_rows_that_it_cannot_learn_from_are_refused(run, tmp_path, rows, options, cause):
    with pytest.raises(InputError, match=cause):
        warm(run, tmp_path, rows, **options)
    assert not (tmp_path / "model").exists()


def test_a_backtest_gives_the_figures_of_the_nightly_job(run, tmp_path, capsys):
    days = [day(number) for number in range(4)]
    pd.concat(days).sample(frac=1, random_state=0).to_csv(tmp_path / "log.csv", index=False)
    flags = ["--input", tmp_path / "log.csv", "--model", "fm", "--output", tmp_path]
    assert call("evaluate", run, "--backtest", 2, *flags) == 0
    found = json.loads((tmp_path / "evaluation.json").read_text())
    assert [(each["start"], each["rows"]) for each in found["periods"]] == [
        ("2024-03-03", 1500),
        ("2024-03-04", 1500),
    ]
    first, second = (each["difference"]["auc"] for each in found["periods"])
    assert found["first_rows"] == 3000 and first["value"] == 0 and second["low"] > 0.02
    assert f"{second['value']:+.4f}" in capsys.readouterr().out
    if CHROMIUM is None:
        unavailable("install chromium")
    with chromium() as browser:
        shown = visit(tab(browser), tmp_path / "evaluation.html")
        shown.wait_until_drawn()
        assert shown.page.locator(".plot.drawn").count() == 3 and shown.complaints == []


def test_no_period_of_a_backtest_depends_on_later_labels(tmp_path):
    rows = shown_items(requests=900)
    run = train(tmp_path, {"lr": NETWORK}, LOG, rows)
    is_last = rows["at"] >= START + pd.Timedelta("5D")
    changed = rows.assign(click=rows.click.where(~is_last, 1 - rows.click))
    one, other = (study.backtest_model(run, 3, data=each, quiet=True) for each in (rows, changed))
    assert one.summary["periods"][:2] == other.summary["periods"][:2]
    assert one.periods["model.request_auc.value"][2] > other.periods["model.request_auc.value"][2]
    with pytest.raises(InputError, match="too short for 3 periods"):
        study.backtest_model(run, 3, period="2d", data=rows, quiet=True)


def test_a_backtest_needs_times():
    with pytest.raises(InputError, match="needs the rows' times"):
        study.backtest_model(RELEASED / "format-1", 2)
