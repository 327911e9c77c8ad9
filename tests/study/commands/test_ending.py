"""The console's last lines."""

import study
from study.commands.ending import print_result
from tests.study.studies import CHECKOUT, tiny


def ending(result, capsys):
    print_result(result)
    printed = capsys.readouterr()
    lines = (line.split(":", 1) for line in (printed.out + printed.err).splitlines())
    return {title: text.strip() for title, text in lines}


def test_it_gives_the_lead_the_saved_model_and_a_wrong_rate(capsys):
    lines = ending(study.load_run(CHECKOUT / "docs/results/movielens-baselines.zip"), capsys)
    assert "dcn. On test, the winner leads (+0.0001 AUC, 95% interval −0.0036 to" in lines["Lead"]
    assert lines["Saved"].startswith("model/ holds dcnv2 as trained in trial 52")
    assert "predicted rate is 0.8% too low" in lines["Warning"]


def test_without_confirm_seeds_it_gives_the_validation_figures(tmp_path, capsys):
    result = study.train_model(tiny({"lr": {}}, confirm={"seeds": 0}), out=tmp_path, quiet=True)
    lines = ending(result, capsys)
    assert lines["Validation"].startswith(f"AUC {result.trials.val_auc[0]:.4f}, Logloss ")
    assert not {"Test", "Saved"} & lines.keys()
