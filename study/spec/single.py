"""Reduces a study to the one trial that `study.train` runs, or says which flags would."""

import json
import shlex

from study.errors import InputError
from study.spec.sections import Confirm, Grid
from study.spec.space import ModelSpace, first_value
from study.spec.study import StudySpec
from study.training.options import Training


def single_trial(spec: StudySpec) -> StudySpec:
    space, *others = spec.spaces.values()
    if others:
        dropped = " ".join(f"--set {shlex.quote(f'models.{each.label}=false')}" for each in others)
        labels = {"grid.model": spec.settings.grid.model}
        labels["confirm.reference"] = spec.settings.confirm.reference
        for key, label in labels.items():
            if label not in (None, space.label):
                dropped += f" --set {key}=null"
        raise InputError(
            f"study.train trains one model, and this study has {len(spec.spaces)}. Compare them "
            f"with study.run, or leave the others out:\n  {dropped} {_fixing_flags(spec, space)}"
        )
    if space.searched:
        raise InputError(
            f"study.train trains one configuration, and this study searches "
            f"{', '.join(space.searched)}. Search with study.run, or fix each value, as in:\n"
            f"  {_fixing_flags(spec, space)}"
        )
    search = spec.settings.search.model_copy(update={"start": []})
    return spec.with_settings(search=search, confirm=Confirm(seeds=1), grid=Grid())


def _fixing_flags(spec: StudySpec, space: ModelSpace) -> str:
    flags = []
    own_training = (spec.settings.models[space.label] or {}).get("training") or {}
    for name, dimension in space.searched.items():
        block = f"models.{space.label}"
        if name in Training.model_fields:
            block = f"{block}.training" if name in own_training else "training"
        value = first_value(dimension)
        written = value if isinstance(value, str) and value.isidentifier() else json.dumps(value)
        flags.append(f"--set {shlex.quote(f'{block}.{name}={written}')}")
    return " ".join(flags)
