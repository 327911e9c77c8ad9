"""Small studies, and ways to run them: by command, in this process, or with made-up scores."""

import io
import json
import math
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import study
from reports.records import TrialRecord, Validation, best_point
from study.commands import shell
from study.pipeline import checked_inputs
from study.spec.load import load_spec
from study.stages.clock import Clock
from study.stages.driver import Driver
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.resuming import facts_of, open_run
from study.training.messages import CheckpointPiece, Job, Update
from study.watching.console import Console

CHECKOUT = Path(__file__).resolve().parents[2]
RELEASED = Path(__file__).with_name("released")
FAULTY = f"{Path(__file__).with_name('faulty_model.py')}:Faulty"
DATA = {"kind": "synthetic", "rows": 3000}
TRAINING = {"batch_size": 256, "max_epochs": 3}  # the defaults, but for what saves time


def tiny(models=None, grid=None, **changes):
    """Its grid has only the first map, unless `grid` names other axes."""
    dcap = {"heads": [1, 2], "layers": [1, 2], "embedding_size": [4, 8]}
    return {
        "name": "tiny",
        "data": DATA,
        "models": models or {"dcap": dcap},
        "training": TRAINING,
        "search": {"trials": 4},
        "grid": {"axes": ["layers", "heads"]} | (grid or {}),
    } | changes


def saved(folder, document):
    path = folder / "my study.yaml"
    path.write_text(json.dumps(document))
    return path


def records_of(run):
    return RunFolder(run).records()


def call(name, *words):
    """A command in this process. Returns its exit status."""
    try:
        shell.main(name, [str(word) for word in words])
    except SystemExit as ending:
        return ending.code


def start(name, *words, python=sys.executable, **options):
    command = [python, "-m", f"study.{name}", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **pipes | options)


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output


def run_here(document, run):
    return study.run_study(document, out=run, in_process=True, quiet=True)


def trial_of(model="dcap", objective="auc", params=None, **training):
    document = tiny({model: params or {}}, training=TRAINING | training, objective=objective)
    return Plan(load_spec(document)).start_next()


def updates(worker, trial, checkpoint=None, **job):
    opener = checkpoint and partial(io.BytesIO, checkpoint)
    return list(worker.run(Job(trial, None, opener, math.inf, **job)))


def checkpoints(worker, trial):
    """The file that each validation but the last would leave."""
    files = []
    for message in worker.run(Job(trial, None, None, checkpoint_seconds=0)):
        if isinstance(message, CheckpointPiece):
            files.append((files.pop() if message.offset else b"") + message.content)
    return files


def curve(worker, trial):
    return updates(worker, trial.model_copy(update={"stage": "grid"}))[-1].record.curve


def driver_for(document, run, deadline=math.inf, quiet=True):
    spec, folder, dataset = checked_inputs(load_spec(document), Path(run), Console(quiet))
    records = open_run(folder, spec, facts_of(spec, dataset.summary(), "run"))
    plan = Plan(spec, records, folder.unfinished(), folder.next_number())
    return Driver(plan, Clock(plan, deadline), dataset, folder, Console(quiet=True))


def made_up(trial, aucs, state="complete", **details):
    curve = [
        Validation(epoch=epoch, train_loss=0.5, auc=auc, logloss=1 - auc)
        for epoch, auc in enumerate(aucs, 1)
    ]
    best = best_point(curve, trial.objective) if state in ("complete", "pruned") else None
    details = {"seconds": 1.0, "started": time.time(), "finished": time.time()} | details
    return TrialRecord(**trial.model_dump(), state=state, curve=curve, best=best, **details)


def deeper_is_better(trial):
    return 0.7 + 0.01 * trial.params.get("layers", 0) + 0.001 * trial.params.get("heads", 0)


def simulate(driver, score=deeper_is_better, trials=None):
    """Ends each job at once with its score; a text is an error. Returns the trials in order."""
    ran = []
    while len(ran) != trials and not driver.clock.is_over():
        trial = driver.next_job().spec
        result = score(trial)
        failed = isinstance(result, str)
        record = made_up(trial, [], "failed", error=result) if failed else made_up(trial, [result])
        driver.receive(Update(record, ended=True))
        ran.append(trial)
    return ran
