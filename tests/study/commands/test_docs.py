"""The manual says what the code does."""

import json
import re

import jsonschema
import pytest

import study
from data import options
from models.training import Training
from reports.records import TrialRecord
from study import InputError
from study.spec import sections
from study.spec.document import parse_yaml, shipped_files
from study.spec.left_out import with_recipe
from study.spec.load import load_spec
from study.spec.schema import schema
from tests.study.studies import CHECKOUT, tiny

DOCS = CHECKOUT / "docs"
SECTIONS = {
    "": Training,
    "search.": sections.Search,
    "search.asha.": sections.Asha,
    "grid.": sections.Grid,
    "confirm.": sections.Confirm,
    "serving.": sections.Serving,
    "resources.": sections.Resources,
    "tracking.": sections.Tracking,
}
MOVIELENS_TRAINING_ROWS = 800_167  # for records that are too old to count their splits
WITH_THE_PAPERS_DCAP = ("movielens-ablation", "movielens-best", "movielens-rivals")

published_runs = pytest.mark.parametrize(
    "archive", sorted(DOCS.glob("results/*.zip")), ids=lambda archive: archive.stem
)


def page(name):
    return (DOCS / f"{name}.md").read_text()


def blocks(name):
    return re.findall(r"```(\w+)\n(.*?)```", page(name), re.DOTALL)


def test_every_key_is_listed_with_its_default_and_meaning():
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \| (.*) \|$", page("study-file"), re.MULTILINE)
    listed = {key: (default, meaning) for key, default, meaning in rows}
    for prefix, section in SECTIONS.items():
        for name, field in section.model_fields.items():
            default, meaning = listed.pop(prefix + name)
            assert meaning == field.description
            assert name == "asha" or parse_yaml(default.strip("`"), name) == field.default
    top_level = sections.StudyFile.model_fields.keys()
    assert listed.keys() == top_level - {
        "data",
        "search",
        "grid",
        "confirm",
        "serving",
        "resources",
        "tracking",
    }


def test_every_data_key_record_key_and_public_name_is_documented():
    kinds = (options.TableOptions, options.MovieLensOptions, options.SyntheticOptions)
    data_keys = [name for kind in (*kinds, options.SplitOptions) for name in kind.model_fields]
    for text, words in (
        (page("data") + page("logs") + page("run-folder"), data_keys),
        (page("run-folder"), TrialRecord.model_fields),
        (page("using-a-result"), study.__all__),
    ):
        assert [w for w in words if not re.search(rf"[`. ]{w}[`:(]", text)] == []


@published_runs
def test_published_records_belong_to_the_shipped_file(archive):
    result = study.load_run(archive)
    published, splits = result._run.plan.spec, result.summary["dataset"].get("splits")
    rows = splits["train"]["rows"] if splits else MOVIELENS_TRAINING_ROWS
    shipped = with_recipe(load_spec(archive.stem), rows)
    assert shipped.spaces.keys() == published.spaces.keys()
    assert shipped.settings.search.trials == published.settings.search.trials
    for label, space in shipped.spaces.items():
        ran, asked = dict(published.spaces[label].dimensions), dict(space.dimensions)
        if "outer" not in asked.get("product", ()):  # then `outer_mean` has no effect
            ran["outer_mean"] = asked["outer_mean"] = None
        ran["hide_drifting_ids"] = asked["hide_drifting_ids"] = None  # a random split has none
        assert ran == asked


@published_runs
def test_the_results_page_gives_the_figures_of_the_records(archive):
    leaderboard = study.load_run(archive).summary["leaderboard"]
    assert leaderboard
    for row in leaderboard:
        if row["model"] == "dcap" and archive.stem in WITH_THE_PAPERS_DCAP:
            continue  # it is given once, among the baselines
        auc, logloss = row["test_auc"], row["test_logloss"]
        spread = "" if auc["sd"] is None else f" ± {auc['sd']:.4f}"
        figures = f"| {auc['mean']:.4f}{spread} | {logloss['mean']:.4f} |"
        assert re.search(rf"\| `{row['model']}`[^|]*{re.escape(figures)}", page("results"))


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_the_results_page_gives_the_grid_at_the_papers_size(metric):
    grid = study.load_run(DOCS / "results/movielens-grid.zip").grid(metric)
    assert grid.shape == (5, 5)
    ours = re.sub(r" \(0\.\d{4}\)", "", page("results"))  # without the paper's figures
    for layers, row in grid.iterrows():
        assert f"| {layers} | {' | '.join(f'{each:.4f}' for each in row)} |" in ours


def test_links_between_pages_lead_somewhere():
    for path in [*DOCS.glob("*.md"), *CHECKOUT.glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            linked = path.parent / target if target else path
            assert linked.exists(), (path.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (path.name, target)


def test_the_pages_that_other_files_name_exist():
    folders = ("benchmarks", "cluster", "data", "models", "reports", "searchspaces", "study")
    for path in (path for folder in folders for path in (CHECKOUT / folder).rglob("*.*")):
        if path.suffix in (".py", ".yaml", ".html"):
            for name in re.findall(r"docs/[\w-]+\.md", path.read_text()):
                assert (CHECKOUT / name).exists(), (path, name)


def test_the_committed_schema_is_current_and_accepts_the_shipped_files():
    committed = json.loads((DOCS / "study-file.schema.json").read_text())
    assert committed == schema()
    validator = jsonschema.Draft202012Validator(committed)
    for text in [path.read_text() for path in shipped_files().values()] + [
        blocks("study-file")[0][1]
    ]:
        validator.validate(parse_yaml(text, "example"))
    load_spec(parse_yaml(blocks("study-file")[0][1], "example"))


@pytest.mark.parametrize(
    "models",
    [{"dcap": {"head": 2}}, {"dcap": {"heads": [0]}}, {"mine": {"model": "fm", "layers": 2}}],
)
def test_the_schema_refuses_what_the_loader_refuses(models):
    assert not jsonschema.Draft202012Validator(schema()).is_valid(tiny(models))
    with pytest.raises(InputError):
        load_spec(tiny(models))
