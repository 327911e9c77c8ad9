"""Decides what a run's `model/` holds: the winner's best seed, or the blend where that wins."""

from data.dataset import Dataset
from data.row_sample import RowSample
from reports.records import BlendRecord, TrialRecord
from study.stages.confirm import ConfirmStage
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.kept_models import keep_code, sound_weights, trained_model
from study.store.model_folder import Goal, Mixture, TrainedModel, finish_replacing, save_model

_WINNER_IS_LOST = "model/ stays as it is. `study.train --space best.yaml` trains the winner again."


def current_blend(plan: Plan, folder: RunFolder) -> BlendRecord | None:
    """The stored blend, if it is of the present finalists' seeds or model/ still holds it."""
    if (stored := folder.read_blend()) is None:
        return None
    trials = {each.trial for each in plan.ledger.records}
    is_held = stored.is_saved and all(each.trial in trials for each in stored.members)
    return stored if is_held or _is_up_to_date(stored, plan) else None


def _is_up_to_date(blend: BlendRecord, plan: Plan) -> bool:
    candidates = [each.trial for each in plan[ConfirmStage].blend_candidates()]
    return (blend.candidates, blend.limit_ms) == (candidates, plan.spec.settings.serving.latency_ms)


def save_best(plan: Plan, dataset: Dataset, folder: RunFolder, *, may_blend: bool) -> None:
    """Fitting a blend takes time, so a study that was interrupted passes `may_blend=False`."""
    confirm, spaces = plan[ConfirmStage], plan.spec.spaces
    finish_replacing(folder.model)
    for code in filter(None, (space.code for space in spaces.values())):
        keep_code(folder, code)
    winner = confirm.winner()
    if not winner or not (best := confirm.best_seeds().get(winner.configuration)):
        if folder.model.exists():
            folder.warn("model/ holds an earlier winner until the new one is confirmed.")
        return
    if not confirm.is_in_time(winner.configuration):
        if folder.model.exists():
            folder.warn("model/ holds an earlier winner, since no finalist is fast enough.")
        return

    trained: dict[int, TrainedModel] = {}

    def load(record: TrialRecord, consequence: str) -> None:
        if record.trial not in trained and (weights := sound_weights(folder, record, consequence)):
            trained[record.trial] = trained_model(record, weights, spaces[record.model].code)

    load(best, _WINNER_IS_LOST)
    if not trained:
        return
    for record in confirm.blend_candidates():
        load(record, f"the blend goes without that seed of {record.model}.")
    blend = stored = folder.read_blend()
    if not (
        stored and _is_up_to_date(stored, plan) and all(m.trial in trained for m in stored.members)
    ):
        if stored and stored.is_saved and plan.spec.settings.ensemble and not may_blend:
            folder.warn("model/ keeps the earlier blend until the study has fitted a new one.")
            return
        blend = None
        if may_blend and len(trained) > 1:
            from study.stages.blending import fit_blend

            blend = fit_blend(plan, trained, dataset)
    mixture = None
    if blend and blend.is_saved:
        members = [trained[each.trial] for each in blend.members]
        mixture = Mixture(members, [each.weight for each in blend.members], blend.correction)
    single, rows = trained[best.trial], RowSample.of(dataset.train, dataset.fields).to_bytes()
    save_model(
        folder.model,
        single,
        mixture,
        dataset.encoder,
        dataset.fingerprint,
        folder.warn,
        training_rows=rows,
        goal=Goal(objective=plan.spec.settings.objective, margin=plan.spec.settings.margin),
    )
    # Only now, so that the last model keeps its record until the new one is whole.
    if blend is None:
        folder.drop_blend()
    elif blend is not stored:
        folder.write_blend(blend)
