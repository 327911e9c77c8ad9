import numpy as np
import pytest

from study import InputError
from study.spec.document import shipped_files
from study.spec.load import load_spec
from study.spec.space import Choice, Range
from tests.study.studies import call, tiny

HEAD = "data: {kind: synthetic}\nmodels:\n  dcap:\n"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (HEAD + "    head: 2", ["line 4", "models.dcap.head", "did you mean `heads`"]),
        (HEAD + "serch: {trials: 3}", ["line 4", "serch", "did you mean `search`"]),
        (HEAD + "search:\n  asha: {grace: 3}", ["line 5", "`grace_epochs`"]),
        (HEAD + "    heads: many", ["line 4", "heads", "integer", "'many'"]),
        (HEAD + "    heads: '2'", ["line 4", "the text '2'"]),
        (HEAD + "    dense_layers: [[8], [4, 4]]", ["line 4", "{choice: [...]}"]),
        (
            HEAD + "    heads: [1, 2]\nsearch: {trials: 0}\nconfirm: {seeds: 0}\ngrid: {seeds: 0}",
            ["line 6", "nothing to train"],
        ),
        (HEAD + "    heads: true", ["line 4", "integer"]),
        (HEAD + "    heads: [1, 0]", ["line 4", "heads", "but is 0"]),
        (HEAD + "    dropout: 1.5", ["line 4", "dropout", "less than 1"]),
        (HEAD + "    product: iner", ["line 4", "'inner'"]),
        (HEAD + "    layers: []", ["line 4", "not empty"]),
        (HEAD + "    layers: [1, 1]", ["line 4", "repeated"]),
        pytest.param(HEAD + f"    heads: {[*range(1, 1002)]}", ["line 4", "1,000"], id="many"),
        pytest.param(
            HEAD + f"    dense_layers: {[8192] * 40}", ["line 4", "the limit is"], id="huge"
        ),
        (HEAD + "    layers: {min: 5, max: 1}", ["line 4", "reversed"]),
        (HEAD + "    layers: {min: 1}", ["line 4", "both `min` and `max`"]),
        (HEAD + "    dropout: {min: 0, max: 0.5, log: true}", ["line 4", "above 0"]),
        (HEAD + "    heads: 2\n    heads: 4", ["line 5", "heads", "only once"]),
        (HEAD + "    heads: [1, 2\n    layers: 2", ["line 5", "broken YAML"]),
        (HEAD + "\theads: 2", ["line 4", "broken YAML"]),
        (HEAD + "    learning_rate: 0.1", ["line 4", "under `training:`"]),
        (HEAD + "    heads: [2, 3]\n    project_values: false", ["line 3", "3 does not divide 16"]),
        (HEAD + "training: {learning_rate: .nan}", ["line 4", "finite"]),
        (HEAD + "grid: {seeds: Auto}", ["line 4", "integer (or 'auto')"]),
        (HEAD + "confirm: {reference: dcp}", ["line 4", "did you mean `dcap`"]),
        (HEAD + "grid: {rows: layer}", ["line 4", "did you mean `layers`"]),
        (HEAD + "  dcpa:", ["line 4", "did you mean `dcap`"]),
        (HEAD + "  mine: {model: 'gone.py:Mine'}", ["line 4", "gone.py"]),
        ("data: {kind: movielen}\nmodels: {dcap: }", ["line 1", "data.kind", "movielens"]),
        ("data: {kind: table, path: a.csv}\nmodels: {dcap: }", ["data.label", "required"]),
        ("models: {dcap: }", ["data", "required"]),
        ("", ["line 1", "`data` and `models`"]),
        ("a: !!python/object/apply:os.getcwd []", ["line 1", "broken YAML"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_rule(tmp_path, capsys, text, parts):
    (tmp_path / "study.yaml").write_text(text)
    assert call("run", "--space", tmp_path / "study.yaml", "--dry-run") == 2
    error = capsys.readouterr().err
    assert [part for part in parts if part not in error] == [], error
    assert not (tmp_path / "run").exists()


def test_every_mistake_is_listed_at_once():
    with pytest.raises(InputError) as refusal:
        load_spec(tiny({"dcap": {"heads": 0}, "fm": {"size": 3}}, training={"patience": -1}))
    assert len(str(refusal.value).splitlines()) == 3


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}\n\nresources:\n  # retries: 1\n".encode(),
    ],
    ids=["CRLF", "byte-order mark", "UTF-16", "empty section"],
)
def test_a_file_as_editors_save_it_reads_the_same(tmp_path, save):
    (tmp_path / "movielens.yaml").write_bytes(save(shipped_files()["movielens"].read_text("utf-8")))
    assert load_spec(tmp_path / "movielens.yaml").written(str) == load_spec("movielens").written(
        str
    )


def test_lists_ranges_and_list_values():
    flags = [
        "models.dcap.heads={min: 1, max: 16}",
        "models.dcap.dense_layers=[32, 16]",
        "models.mlp.dense_layers={choice: [[8], [8, 8]]}",
        "models.mlp.training.learning_rate={min: 1e-4, max: 1e-2, log: true}",
    ]
    dcap, mlp = (each.dimensions for each in load_spec("movielens", None, flags).spaces.values())
    assert dcap["heads"] == Range(1, 16)
    assert dcap["dense_layers"] == Choice([[32, 16]])
    assert dcap["learning_rate"] == Choice([0.01])
    assert mlp["dense_layers"] == Choice([[8], [8, 8]])
    assert mlp["learning_rate"] == Range(1e-4, 1e-2, log=True)


def test_a_mistake_in_a_flag_names_the_flag():
    with pytest.raises(InputError, match=r"^--set: search\.trials: .*integer"):
        load_spec("movielens", None, ["search.trials=many"])


def test_a_path_starts_at_the_file_or_where_the_flag_was_typed(tmp_path, monkeypatch):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies/a.yaml").write_text("data: {kind: movielens, path: x}\nmodels: {lr: }")
    monkeypatch.chdir(tmp_path)
    assert load_spec("studies/a.yaml").settings.data.path == str(tmp_path / "studies/x")
    assert load_spec("studies/a.yaml", "y").settings.data.path == str(tmp_path / "y")


@pytest.mark.parametrize("name", shipped_files())
def test_a_shipped_file_survives_being_written_out(name):
    spec = load_spec(name, None if name == "demo" else "some data")
    assert spec.settings.name == name
    assert load_spec(spec.written(str)).spaces == spec.spaces


def test_a_dict_may_hold_pythons_own_values(tmp_path):
    dcap = {"heads": (1, 2), "layers": range(1, 3), "embedding_size": list(np.arange(4, 6))}
    data = {"kind": "movielens", "path": tmp_path}
    spec = load_spec(tiny({"dcap": dcap}, data=data), overrides={"search.trials": np.int64(9)})
    assert (spec.spaces["dcap"].size, spec.settings.search.trials) == (8, 9)


def test_leaving_out_a_model_that_is_not_there_is_a_mistake():
    with pytest.raises(InputError, match="did you mean `dcap`"):
        load_spec("demo", None, ["models.dcpa=false"])
