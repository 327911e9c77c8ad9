"""From a table to a study file that runs as it is, and the shipped files for the paper's logs."""

import json
import sys

import pytest

from data.prepare import prepare
from study.commands import shell
from study.commands.starter_file import starter_file
from study.errors import InputError
from study.spec.load import load_spec
from tests.data.tables import clicks, prepared, tokens, write

AWKWARD_NAMES = {"user": "no", "zip": "007", "city": 'a: "b" # c\nd', "price": "{größe} 💶"}


def started(table, **options):
    """The starter file, saved in another folder than its table, and the data that it gives."""
    text, _ = starter_file({"path": str(table), "label": "click"} | options)
    saved = write(table.parent / "studies/study.yaml", text)
    return text, prepare(load_spec(saved).settings.data)


def command(name, *words):
    with pytest.raises(SystemExit) as stop:
        shell.main(name, list(map(str, words)))
    return stop.value.code


def test_the_file_spells_out_the_guessed_roles_whatever_the_names(csv):
    table = clicks().rename(columns=AWKWARD_NAMES).rename_axis("row").reset_index()
    guessed = prepared(csv, table)
    text, dataset = started(csv)
    assert (dataset.options, dataset.fingerprint) == (guessed.options, guessed.fingerprint)
    assert dataset.options.categorical == ["no", "007", AWKWARD_NAMES["city"]]
    assert '- "row"              # unique per row' in text


def test_the_flags_go_into_the_file(csv):
    rows = clicks().assign(click=[1, 5] * 60).to_csv(index=False, header=False)
    _, dataset = started(
        write(csv, rows.encode("cp1252")), label="7", positive="> 3", encoding="cp1252"
    )
    assert dataset.summary()["positives"] == 60


@pytest.mark.parametrize("column", [[], ["--set", "data.split.column=seen_at"]])
def test_weights_and_dates_to_cut_at_go_into_the_file(csv, capsys, column):
    table = clicks().assign(w=2)
    flags = ["--weight", "w", "--negative-rate", 0.5, "--group", "user", *column]
    flags += ["--set", "data.split.at=[2024-02-01, 2024-02-15]"]
    assert command("init", write(csv, table), "--label", "click", *flags) == 0
    saved = write(csv.with_name("study.yaml"), capsys.readouterr().out)
    test = prepare(load_spec(saved).settings.data).test
    assert len(test) == (table.seen_at >= "2024-02-15").sum()
    assert set(test.figure_weights) == {2, 4} and test.groups is not None


def test_the_separator_of_a_history_is_guessed(csv):
    table = clicks().assign(tags=lambda rows: rows.tags.str.replace("|", "^"))
    _, dataset = started(write(csv, table), keep_last=["tags"], max_values=1, split={"by": "order"})
    assert tokens(dataset, "tags") == table.tags.str[-1].tolist()


def test_libfm_with_values(tmp_path):
    rows = "".join(f"{row % 2} {row % 3}:1 9:{row}\n" for row in range(30))
    table = write(tmp_path / "a.libfm", rows)
    assert (
        started(table, label="0", past=None)[1].fingerprint == prepared(table, label=0).fingerprint
    )


def test_it_compares_dcap_with_a_linear_model_and_trees(csv):
    started(write(csv, clicks()), split={"by": "random"})
    spec = load_spec(csv.parent / "studies/study.yaml")
    assert list(spec.spaces) == ["dcap", "lr", "lightgbm", "catboost"]
    assert spec.grid_space.name == "dcap" and spec.settings.ensemble


def test_a_large_table_gets_the_smaller_study_of_the_shipped_log(csv, monkeypatch):
    monkeypatch.setattr("study.commands.starter_file.LARGE_ROWS", 10)
    started(write(csv, clicks()), split={"by": "random"})
    spec, shipped = load_spec(csv.parent / "studies/study.yaml"), load_spec("ebnerd")
    assert list(spec.spaces) == ["dcap", "lr", "lightgbm"]
    assert spec.grid_space is spec.spaces["dcap"]  # only the shipped file goes without a grid
    apart = {"name", "data", "grid"}
    assert spec.settings.model_dump(exclude=apart) == shipped.settings.model_dump(exclude=apart)


def test_without_the_trees_extra_it_runs_and_says_how_to_add_them(csv, monkeypatch):
    monkeypatch.setitem(sys.modules, "catboost", None)
    text, _ = started(write(csv, clicks()), split={"by": "random"})
    assert list(load_spec(csv.parent / "studies/study.yaml").spaces) == ["dcap", "lr"]
    assert "dcap-study[trees]" in text and "  # catboost:" in text


def test_dcap_can_be_left_out_of_it(csv):
    started(write(csv, clicks()), split={"by": "random"})
    spec = load_spec(csv.parent / "studies/study.yaml", assignments=["models.dcap=false"])
    assert list(spec.spaces) == ["lr", "lightgbm", "catboost"] and spec.grid_space is None


def test_a_bad_flag_is_named(csv):
    with pytest.raises(InputError, match="encoding 'klingon': must be a text encoding"):
        starter_file({"path": str(csv), "label": "click", "encoding": "klingon"})


def test_prepare_shows_the_fields_the_splits_and_the_guesses(csv, tmp_path, capfd):
    space = {"data": {"kind": "table", "label": "click"}, "models": {"lr": {}}}
    space = write(tmp_path / "study.yaml", json.dumps(space))
    assert command("prepare", "--space", space, "--data", write(csv, clicks())) == 0
    out, err = capfd.readouterr()
    assert json.loads(out) == prepared(csv).summary()
    shown, labels = [line.split() for line in err.splitlines()], prepared(csv).test.labels
    assert ["city", "categorical", "5", "0.00%"] in shown
    assert ["test", "12", str(labels.sum()), f"{labels.mean():.2%}"] in shown
    assert 'Guessed split: {"by": "time", "column": "seen_at"}' in err


def test_a_bad_table_gets_exit_status_2(csv, capfd):
    assert command("init", write(csv, "user,click\na,1\nb\nc,0\n"), "--label", "click") == 2
    out, err = capfd.readouterr()
    assert out == ""
    assert "clicks.csv, line 3" in err


@pytest.mark.parametrize(("name", "min_count"), [("criteo", 10), ("avazu", 4)])
def test_the_papers_logs_have_its_min_count(name, min_count):
    data = load_spec(name).settings.data
    assert (data.kind, data.min_count) == (name, min_count)
