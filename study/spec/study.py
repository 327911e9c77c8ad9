"""A checked study, with every default filled in."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from study.spec.later_options import with_later_defaults
from study.spec.sections import StudyFile
from study.spec.space import Choice, ModelSpace, Params, from_written, respell

MAX_AXIS_VALUES = 64


@dataclass(frozen=True)
class StudySpec:
    """Paths in a spec are absolute. They are made relative again when it is written."""

    settings: StudyFile  # use `spaces` in place of its unchecked `models` and `training`
    spaces: Mapping[str, ModelSpace]

    def trials_for(self, space: ModelSpace) -> int:
        if space.searched:
            return int(min(self.settings.search.trials, space.size))
        # With nothing to search or to confirm, a model is trained once for its validation figures.
        searches = any(each.searched for each in self.spaces.values())
        return int(not searches and not self.settings.confirm.seeds)

    def is_searched(self, space: ModelSpace) -> bool:
        return bool(space.searched and self.trials_for(space))

    def has_axes(self, space: ModelSpace) -> bool:
        axes = set(self.settings.grid.axes)
        return axes <= space.dimensions.keys() and bool(axes & space.searched.keys())

    def axis_values(self, space: ModelSpace) -> tuple[list[Any], list[Any]]:
        rows, columns = (space.dimensions[axis].values or [] for axis in self.settings.grid.axes)
        return list(rows), list(columns)

    @property
    def wants_gpus(self) -> bool:
        """Trees train on the CPU."""
        has_networks = not all(space.is_tree for space in self.spaces.values())
        return has_networks and self.settings.resources.gpus_per_trial != 0

    @cached_property
    def grid_space(self) -> ModelSpace | None:
        wanted = self.settings.grid.model
        for space in self.spaces.values():
            trained = self.settings.grid.seeds or self.trials_for(space)
            if trained and self.has_axes(space) and wanted in (None, space.label):
                return space
        return None

    def rungs(self, space: ModelSpace) -> list[float]:
        """ASHA's rungs in epochs, where the study file fixes them."""
        asha = self.settings.search.asha
        if asha is None or asha.grace_epochs == "auto" or not self.is_searched(space):
            return []
        # A few trees say nothing, so for trees the grace period counts validations.
        grace = asha.grace_epochs * (space.largest("validate_every") if space.is_tree else 1)
        rungs: list[float] = []
        while True:
            rung = round(grace * asha.reduction_factor ** len(rungs), 6)
            if rung >= space.largest("max_epochs"):
                return rungs
            rungs.append(rung)

    def is_pruned(self, space: ModelSpace) -> bool:
        asha = self.settings.search.asha
        is_auto = asha and asha.grace_epochs == "auto" and self.is_searched(space)
        return bool(is_auto or self.rungs(space))

    def starts(self, space: ModelSpace) -> list[Params]:
        """The entries of `search.start` for a model. One without `model` is for all it fits."""
        entries = self.settings.search.start
        return [
            {name: value for name, value in entry.items() if name != "model"}
            for entry in ([] if isinstance(entries, str) else entries)
            if entry.get("model") in (None, space.label)
            and entry.keys() <= {"model", *space.dimensions}
        ]

    def searched_starts(self, space: ModelSpace) -> list[Params]:
        """The values that the entries give to searched parameters, for those that give any."""
        searched = space.searched
        entries = (
            {name: searched[name].own(value) for name, value in start.items() if name in searched}
            for start in self.starts(space)
        )
        return list(filter(None, entries))

    def with_settings(self, **changes: Any) -> "StudySpec":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def with_start(self, start: str | list[Params]) -> "StudySpec":
        return self.with_settings(search=self.settings.search.model_copy(update={"start": start}))

    def fixed_at(self, label: str, params: Params) -> "StudySpec":
        dimensions = {name: Choice([value]) for name, value in params.items()}
        alone = replace(self, spaces={label: replace(self.spaces[label], dimensions=dimensions)})
        seeds = self.settings.confirm.seeds or 1  # with 0, there would be nothing to train
        confirm = self.settings.confirm.model_copy(update={"reference": None, "seeds": seeds})
        return alone.with_start([]).with_settings(confirm=confirm)

    def written(self, spell_path: Callable[[str], str]) -> dict[str, Any]:
        """The study as a study file, with every default written out. It leaves out `tracking`,
        because such a file is passed around."""
        left_out = {"training", "tracking"}
        document = self.settings.model_dump(mode="json", exclude=left_out, by_alias=True)
        if document["data"].get("path"):
            document["data"]["path"] = spell_path(document["data"]["path"])
        document["models"] = {}
        for label, space in self.spaces.items():
            options = {name: each.written() for name, each in space.dimensions.items()}
            training = {name: options.pop(name) for name in space.training_type.model_fields}
            architecture = respell(space.architecture, spell_path)
            document["models"][label] = {"model": architecture, **options, "training": training}
        return document

    @classmethod
    def from_written(cls, document: Mapping[str, Any], folder: Path) -> "StudySpec":
        """Reads what `written` gave, in this release or an earlier one. It runs no model's code."""
        settings = with_data_path(StudyFile.model_validate(document), folder)
        spaces = {}
        for label, block in document["models"].items():
            options = {**block, **block["training"]}
            architecture = respell(options.pop("model"), lambda path: absolute(path, folder))
            del options["training"]
            options = with_later_defaults(architecture, options)
            dimensions = {name: from_written(value) for name, value in options.items()}
            spaces[label] = ModelSpace(label, architecture, dimensions)
        return cls(settings, spaces)


def absolute(path: str, folder: Path) -> str:
    # pathlib's expanduser would raise for a name such as ~old, which is no user's home.
    return os.path.normpath(folder.resolve() / os.path.expanduser(path))  # noqa: PTH111


def with_data_path(settings: StudyFile, folder: Path) -> StudyFile:
    path = getattr(settings.data, "path", None)
    if path is None:
        return settings
    data = settings.data.model_copy(update={"path": absolute(path, folder)})
    return settings.model_copy(update={"data": data})
