import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import reports
from reports import tables
from reports.analysis.findings import findings
from reports.analysis.runs import compare
from reports.exports import latex
from reports.exports.results import results
from reports.exports.runs import run_tables
from reports.figures import figures
from reports.inputs import GridLayout
from reports.outputs import render
from reports.wording import phrases
from tests.programs import require
from tests.reports import studies
from tests.reports.test_runs import run


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_trials_csv_has_the_promised_columns_and_exact_figures(full, files):
    header = "trial,stage,model,seed,state,epochs,seconds,val_auc,val_logloss,test_auc,test_logloss"
    assert files["trials.csv"].startswith(f"{header},layers,heads,")
    written = list(csv.DictReader(io.StringIO(files["trials.csv"])))
    for row, trial in zip(written, full.trials, strict=True):
        assert row["val_auc"] == (repr(trial.best.auc) if trial.best else "")
        assert row["test_auc"] == (repr(trial.test.auc) if trial.test else "")
        assert row["heads"] == str(trial.params["heads"])


def test_a_parameter_named_like_a_column_keeps_both():
    header, row = rows(render(studies.study([studies.trial(params={"seed": 7})]))["trials.csv"])
    written = dict(zip(header, row, strict=True))
    assert (written["seed"], written["params.seed"]) == ("0", "7")


def test_the_grids_and_the_summary_follow_from_trials_csv(files):
    trials = pd.read_csv(io.StringIO(files["trials.csv"]))
    for metric in ("auc", "logloss"):
        means = trials.query("stage == 'grid'").pivot_table(f"val_{metric}", "layers", "heads")
        written = pd.read_csv(io.StringIO(files[f"grid_{metric}.csv"]), index_col="layers")
        assert written.to_numpy() == pytest.approx(means.to_numpy())

    summary = json.loads(files["summary.json"])
    confirmed = trials.query("stage == 'confirm' and model == 'dcap'")
    for figure in ("val_auc", "test_auc", "test_logloss"):
        expected = {"mean": confirmed[figure].mean(), "sd": confirmed[figure].std(), "n": 3}
        assert summary["best"][figure] == pytest.approx(expected)
    assert (summary["best"]["model"], summary["grid"]["verdict"]) == ("dcap", "differs")
    assert summary["grid"]["p_value"] < 0.001


@pytest.mark.parametrize("make", studies.SPARSE)
@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_a_study_with_little_in_it_still_has_an_answer(make, objective):
    sparse = replace(make(), objective=objective)
    files = render(sparse)
    answer = json.loads(files["summary.json"])["answer"]
    assert len(answer) in (2, 3, 4)
    assert answer[-1].startswith("Next, ") and answer[-1] != "Next, ."
    assert len(rows(files["trials.csv"])) == 1 + len(sparse.trials)


@pytest.mark.parametrize(
    ("make", "sections"),
    [
        (studies.study, "repeat"),
        (studies.failed_study, "trials repeat"),
        (studies.lone_study, "leaderboard winner search trials repeat"),
        (studies.running_study, "leaderboard grid search pruning trials repeat"),
    ],
)
def test_a_section_without_data_is_left_out(make, sections):
    assert re.findall(r'<section id="(\w+)"', render(make())["report.html"]) == sections.split()


def test_a_study_renders_at_every_point_of_its_run(full):
    for count in (1, 9, 47, 71, 72, 147, 150):
        done = {s: sum(t.stage == s for t in full.trials[:count]) for s in full.planned}
        page = render(replace(full, trials=full.trials[:count], done=done))["report.html"]
        assert 'class="unfinished" data-state="stopped"' in page


def test_trials_of_an_unknown_stage_are_listed_and_drawn():
    running = studies.running_study()
    extra = studies.trial(trial=99, stage="distil", started=1.8e9, finished=1.8e9 + 5)
    longer = replace(running, trials=[*running.trials, extra], planned={"distil": 2})
    files = render(longer)
    assert rows(files["trials.csv"])[-1][:2] == ["99", "distil"]
    assert json.loads(files["summary.json"])["progress"]["distil"]["planned"] == 2
    assert "<td>distil</td>" in files["report.html"]
    assert figures(longer)["timeline"].data[-1].name == "distil"


def test_eighteen_models_are_all_ranked_and_compared():
    summary = json.loads(render(studies.full_study(1, studies.EVERY_MODEL, 3))["summary.json"])
    assert {row["model"] for row in summary["leaderboard"]} == set(studies.EVERY_MODEL)
    assert len(summary["comparisons"]) == 18 * 17 // 2


def test_the_same_study_gives_the_same_files(full, files):
    assert render(full) == files


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1+1", "a\r=1+1", '",=1'])
def test_no_name_becomes_a_formula_in_a_spreadsheet(name):
    files = render(studies.named_study(name))
    for table in (rows(text) for file, text in files.items() if file.endswith(".csv")):
        assert len({len(row) for row in table}) == 1
        texts = [cell for row in table for cell in row if not re.fullmatch(r"-[\d.]+", cell)]
        assert not [text for text in texts if text.lstrip().startswith(tuple("=+-@"))]
    assert rows(files["trials.csv"])[1][2].endswith(name.replace("\r", "\n"))


def test_a_negative_number_stays_a_number():
    table = rows(render(studies.study([studies.trial(params={"bias": -0.5})]))["trials.csv"])
    assert table[1][-1] == "-0.5"


@pytest.mark.parametrize("start", ["", "# ", "1. ", "- "])
def test_names_stay_text_in_markdown(start):
    name = start + r"<b>a|b</b> *c* _d_ [e](f) `g` \ &amp; ~~h~~ wide_deep"
    parser = MarkdownIt().enable(["table", "strikethrough"])
    tokens = parser.parse(render(studies.named_study(name))["tables.md"])
    inline = [child for token in tokens for child in token.children or []]
    assert sum(token.type == "table_open" for token in tokens) == 5
    assert [token.tag for token in tokens if token.tag in ("ul", "ol", "h1")] == []
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {name, f"{name} #1"} <= {child.content for child in inline}


def test_names_stay_text_in_latex():
    name = "\\input{x} a_b & 5% $c$ #1 ^~\n\n[d]"
    escaped = (
        r"\textbackslash{}input\{x\} a\_b \& 5\% \$c\$ \#1 "
        r"\textasciicircum{}\textasciitilde{} {[}d]"
    )
    assert latex.escaped(name) == escaped
    written = render(studies.named_study(name))["tables.tex"]
    assert escaped in written
    assert r"\input" not in written


def test_latex_and_markdown_hold_the_grids_means(files):
    means = pd.read_csv(io.StringIO(files["grid_auc.csv"]), index_col=0).to_numpy()
    for mean in np.ravel(means):
        assert f"{mean:.4f} ± " in files["tables.md"]
        assert f"{mean:.4f}" in files["tables.tex"]


def test_a_grids_table_has_the_winners_cell_in_bold(full, files):
    table = files["tables.tex"].split("tab:grid-auc")[1].split("end{")[0]
    assert "& 1 & 2 & 4 & 8 & 16 \\\\" in table  # it fits one column
    means, own = tables.grid(full), findings(full).winner.params
    assert re.findall(r"textbf\{([\d.]+)", table) == [
        f"{means.loc[own['layers'], own['heads']]:.4f}"
    ]


def test_each_further_map_has_its_own_files_tables_and_charts():
    made = studies.grid_study(np.random.default_rng(0).normal(0.81, 0.0005, (3, 2, 2)))
    first = made.grid
    cells = [list(column) for column in zip(*first.configurations, strict=True)]
    turned = GridLayout("dcap", "heads", "layers", first.column_values, first.row_values, 2, cells)
    both = replace(made, further_maps=[turned])
    files = render(both)
    one, two = (
        pd.read_csv(io.StringIO(files[f"grid_auc{n}.csv"]), index_col=0) for n in ("", "_2")
    )
    assert one.to_numpy().T.tolist() == two.to_numpy().tolist()
    assert "tab:grid-auc-heads" in files["tables.tex"]
    assert {"grid_auc", "grid_auc/heads"} < figures(both).keys()


def test_the_dagger_follows_the_trial_whose_figure_is_shown():
    cell = {"layers": 1, "heads": 1}
    trials = [studies.trial(0.81, params=cell, state="pruned"), studies.trial(0.7, params=cell)]
    trials = studies.study(trials).trials  # which numbers them
    assert "0.8100† (2)" in render(replace(studies.running_study(), trials=trials))["tables.md"]


def test_the_exported_leaderboard_has_each_finalists_settings(full, files):
    for finalist in findings(full).finalists:
        row = next(line for line in files["tables.md"].splitlines() if finalist.name in line[:14])
        assert row.endswith(f"| {phrases.settings(finalist.varied)} |")


def test_comparisons_csv_equals_the_summary(files):
    def ends(pair):
        return repr(pair["test_auc"]["low"]), repr(pair["test_logloss"]["high"])

    summary = json.loads(files["summary.json"])
    written = pd.read_csv(io.StringIO(files["comparisons.csv"]), dtype=str)
    for family, key in (("reference", "against_reference"), ("all pairs", "comparisons")):
        own = written[written.family == family]
        assert own[
            ["first", "second", "outcome", "auc_low", "logloss_high"]
        ].to_numpy().tolist() == [
            [p["first"], p["second"], p["outcome"], *ends(p)] for p in summary[key]
        ]
    assert len(written) == 5


def test_the_latex_compiles_unscaled_within_one_column_of_a_paper(full, tmp_path):
    require(pdflatex="texlive-latex-recommended")
    named = studies.named_study("[*\\input{x} a_b & 5% $c$ #1 ^~ <|> é \x07" + "W" * 30)
    many = studies.full_study(1, studies.EVERY_MODEL, 3)
    kinds = (studies.blended(full), named, studies.running_study(), many)
    written = [latex.latex(results(findings(each))) for each in kinds]
    runs = compare([run("a"), run("with a long name", blur=1.5), run("c", rows=1)])
    written.append(latex.latex(run_tables(runs)))
    document = [r"\documentclass[twocolumn]{article}\usepackage{booktabs}\columnsep=31pt"]
    document += [r"\begin{document}\typeout{column \the\columnwidth}"]
    document += [text + r"\clearpage" for text in written] + [r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(document), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert ran.returncode == 0, ran.stdout
    assert f"column {latex.COLUMN}.0pt" in ran.stdout
    assert not re.findall(r"Overfull.*\n\[\] *\n|Float too large.*", ran.stdout)
    captions = "".join(written).count("\\caption")
    assert (tmp_path / "paper.aux").read_text().count("numberline") == captions


def test_every_figure_is_valid_plotly(full):
    assert {name.split("/")[0] for name in figures(full)} == {
        *("test_auc", "test_logloss", "difference_auc", "difference_logloss", "winners_curse"),
        *("grid_auc", "grid_logloss", "auc_against", "logloss_against"),
        *("reliability", "columns", "attention"),
        *("progress", "cost", "importance", "slice", "parallel", "timeline"),
        *("curves", "curves_logloss", "curves_train"),
    }


def test_the_summary_loads_no_pandas_or_plotly_and_the_report_no_torch_or_sibling():
    steps = ("reports.exports.summary", "reports.outputs")
    code = "import sys; " + "; ".join(f"import {name}; print(*sys.modules)" for name in steps)
    root = Path(reports.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    for_summary, for_report = (set(line.split()) for line in printed.splitlines())
    assert not {"pandas", "plotly", "jinja2", "reports.page", "reports.figures"} & for_summary
    assert not {"torch", "ray", "study", "models", "data"} & for_report
