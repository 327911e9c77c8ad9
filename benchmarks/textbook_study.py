"""A MovieLens search as the Ray Tune and Optuna tutorials would have one write it.

It is the baseline of `whole_study`, and gets the data ready encoded. It prints a JSON line with
the times and the best validation AUC whenever a trial ends.
"""

import json
import sys
import time

import numpy as np
import ray
import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch
from sklearn.metrics import roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.plain_dcap import PlainDCAP
from benchmarks.scratch_cluster import is_isolated
from data.options import MovieLensOptions
from data.prepare import prepare

SPACE = {
    "heads": tune.choice([1, 2, 4, 8, 16]),
    "layers": tune.randint(1, 6),
    "embedding_size": tune.choice([16, 32, 64]),
    "product": tune.choice(["inner", "outer", "kernel"]),
}
MAX_EPOCHS, PATIENCE, BATCH = 30, 2, 4096


def epochs(config: dict, sizes: list[int], training: tuple, validation: tuple, seed: int):
    """Trains without end, and yields the validation AUC after each epoch."""
    torch.manual_seed(seed)
    model = PlainDCAP(sizes, **config)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, weight_decay=1e-6)
    batches = DataLoader(TensorDataset(*training), BATCH, shuffle=True)
    held_out = DataLoader(TensorDataset(*validation), BATCH)
    while True:
        model.train()
        for ids, labels in batches:
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(model(ids), labels).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            auc = roc_auc_score(validation[1], torch.cat([model(ids) for ids, _ in held_out]))
        yield auc


def train(config: dict, **data) -> None:
    started, best, best_epoch = time.time(), 0.0, 0
    for epoch, auc in zip(range(MAX_EPOCHS), epochs(config, **data), strict=False):
        if auc > best:
            best, best_epoch = auc, epoch
        tune.report({"auc": best, "started": started})
        if epoch - best_epoch >= PATIENCE:
            return


def tensors(split) -> tuple:
    return torch.tensor(split.ids.astype(np.int64)), torch.tensor(split.labels.astype(np.float32))


def scheduler() -> ASHAScheduler:
    return ASHAScheduler(max_t=MAX_EPOCHS, grace_period=4, reduction_factor=3)


class Announce(tune.Callback):
    def on_trial_complete(self, iteration: int, trials: list, trial, **info) -> None:
        last = trial.last_result
        ending = {"params": trial.config, "epochs": last["training_iteration"], "auc": last["auc"]}
        print(
            json.dumps(ending | {"started": last["started"], "finished": time.time()}), flush=True
        )


def main(path: str, trials: int, seed: int) -> None:
    if not is_isolated():
        raise SystemExit("Start this through tests/loopback-only.")
    dataset = prepare(MovieLensOptions(kind="movielens", path=path))
    training, validation = tensors(dataset.train), tensors(dataset.validation)
    sizes = [field.size for field in dataset.fields]
    ray.init("local", include_dashboard=False, log_to_driver=False)
    tune.Tuner(
        tune.with_parameters(
            train, sizes=sizes, training=training, validation=validation, seed=seed
        ),
        param_space=SPACE,
        tune_config=tune.TuneConfig(
            metric="auc",
            mode="max",
            num_samples=trials,
            search_alg=OptunaSearch(seed=seed),
            scheduler=scheduler(),
        ),
        run_config=tune.RunConfig(verbose=0, callbacks=[Announce()]),
    ).fit()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
