"""The figures of a split at one validation."""

from numpy.typing import ArrayLike

from data.dataset import Dataset, Split
from reports.analysis import metrics
from reports.analysis.bootstrap import FEWEST_GROUPS, objective_replicates
from reports.analysis.requests import rank_requests
from reports.records import REQUEST_FIGURES, Objective, Validation
from study.errors import InputError
from study.training.calibration import Logits, corrected, sampling_correction


def validation_point(
    split: Split, logits: ArrayLike, objective: Objective, epoch: float = 0, train_loss: float = 0
) -> Validation:
    labels, weights = split.labels, split.figure_weights
    figures = {
        "auc": metrics.auc(labels, logits, weights),
        "logloss": metrics.logloss(labels, logits, weights),
    }
    if objective == "gauc" and split.groups is not None:
        figures["gauc"] = metrics.group_auc(labels, logits, split.groups, weights)
    if split.requests is not None:
        ranked = rank_requests(labels, logits, split.requests, weights, split.negative_rate)
        figures |= ranked.means()
    return Validation(epoch=epoch, train_loss=train_loss, **figures)


def validation_replicates(split: Split, logits: Logits, objective: Objective) -> list[float]:
    """Of a model's own logits, which are corrected as for its learning curve."""
    logits = corrected(logits, sampling_correction(split))
    return objective_replicates(
        split.labels, logits, split.groups, split.figure_weights, objective, split.requests
    )


def is_defined(objective: Objective, split: Split) -> bool:
    """Whether the split has a user or request of both classes, if the objective needs one."""
    if objective in REQUEST_FIGURES:
        return _mixed(split, split.requests) > 0
    return objective != "gauc" or _mixed(split, split.groups) > 0


def require_objective(objective: Objective, dataset: Dataset) -> None:
    """Refuses an objective that the data doesn't define."""
    if objective in ("auc", "logloss"):
        return
    needs, by_user = f"`objective: {objective}` needs", objective == "gauc"
    for name in ("validation", "test"):
        split: Split = getattr(dataset, name)
        if (codes := split.groups if by_user else split.requests) is None:
            key, noun = ("group", "users") if by_user else ("request", "requests")
            raise InputError(f"{needs} `data.{key}`, the column of {noun}.")
        count = _mixed(split, codes)
        if by_user and not count:
            raise InputError(f"{needs} a user with both labels, and the {name} split has none.")
        if not by_user and count < FEWEST_GROUPS:
            raise InputError(
                f"{needs} {FEWEST_GROUPS} requests with both labels, and the {name} split has "
                f"{count}."
            )
    if objective in ("mrr", "ndcg") and dataset.validation.negative_rate < 1:
        raise InputError(
            f"{needs} all of a request's negatives, and `data.negative_rate` says that some were "
            "dropped. Use `objective: request_auc`, which does not."
        )


def _mixed(split: Split, codes: ArrayLike | None) -> int:
    """How many of these users or requests have both classes."""
    if codes is None:
        return 0
    ranking = metrics.GroupedRanking(split.labels, split.labels, codes, split.weights)
    return int((ranking.aucs()[1] > 0).sum())
