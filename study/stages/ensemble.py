"""The step after the last stage: the finalists and their seeds are blended into one model.

It trains nothing, so it runs on the driver, from the weights that the confirm trials left.
"""

from itertools import groupby

import numpy as np
import torch

from data.dataset import Dataset
from study.stages.blending import blend
from study.stages.confirm import ConfirmStage
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.model_folder import Mixture, TrainedModel
from study.store.records import BlendMember, BlendRecord
from study.training.assessment import assess
from study.training.batches import Rows, logits_of
from study.training.building import assemble
from study.training.calibration import Logits

_CPU = torch.device("cpu")
ROUNDING = 1e-6  # a smaller gain is no gain, as where all seeds give the same trees


def fit_blend(
    plan: Plan, trained: dict[int, TrainedModel], dataset: Dataset, folder: RunFolder
) -> BlendRecord | None:
    """`trained` has the confirm trials whose weights are at hand. A blend needs two of them."""
    settings, winner = plan.spec.settings, plan[ConfirmStage].winner()
    candidates = plan[ConfirmStage].blend_candidates()
    usable = sorted((t for t in candidates if t.trial in trained), key=lambda t: t.configuration)
    seeds = {key: list(own) for key, own in groupby(usable, lambda t: t.configuration)}
    if len(usable) < 2 or winner is None or winner.configuration not in seeds:
        return None

    def validation_logits(trial: int) -> Logits:
        model = assemble(Mixture.of(trained[trial]), dataset.fields)
        return logits_of(model, Rows(dataset.validation, _CPU).in_order())

    logits = {
        key: np.column_stack([validation_logits(each.trial) for each in own])
        for key, own in seeds.items()
    }
    means = np.column_stack([each.mean(axis=1, dtype=np.float64) for each in logits.values()])
    found = blend(
        means,
        logits[winner.configuration],
        dataset.validation,
        settings.objective,
        settings.calibrate,
    )
    members = [
        BlendMember(
            **each.model_dump(include={"trial", "model", "configuration"}), weight=weight / len(own)
        )
        for weight, own in zip(found.weights, seeds.values(), strict=True)
        for each in own
        if weight
    ]
    members.sort(key=lambda each: (-each.weight, each.trial))
    models = [trained[each.trial] for each in members]
    uncorrected = assemble(Mixture(models, [each.weight for each in members]), dataset.fields)
    record = BlendRecord(
        candidates=[each.trial for each in candidates],
        members=members,
        validation=found.validation,
        gain=found.gain,
        flattery=found.flattery,
        is_saved=found.gain > ROUNDING and len(members) > 1,
        **assess(uncorrected, found.correction, Rows(dataset.test, _CPU), settings.objective),
    )
    folder.write_blend(record)
    return record
