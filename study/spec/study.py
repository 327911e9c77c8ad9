"""A checked study, with every default filled in."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from data.s3.urls import is_url, spelt
from study.errors import input_errors
from study.spec.sections import MAX_AXIS_VALUES, USUAL_AXES, StudyFile
from study.spec.space import Choice, ModelSpace, Params, axis_values, from_written, respell


class MapAxes(NamedTuple):
    """The sides of one map of the grid, as `GridLayout` describes them."""

    rows: str
    columns: str
    judged_elsewhere: str = ""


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

    def axes(self, space: ModelSpace) -> list[str]:
        """The parameters that would get a verdict if the grid were this model's."""
        grid = self.settings.grid
        sides = [grid.rows, grid.columns]
        if grid.axes == "auto" and grid.seeds:
            names = list(dict.fromkeys([*sides, *USUAL_AXES[2:]]))
        else:
            names = sides if grid.axes == "auto" else grid.axes
            names = names if set(names) <= space.dimensions.keys() else []
        return [name for name in names if name in space.searched]

    def maps(self, space: ModelSpace) -> list[MapAxes]:
        """Pairs the axes, `rows` and `columns` first. An odd one is crossed with the earlier axis
        that has the fewest values, as a single line of cells would say little about its noise."""
        grid, axes = self.settings.grid, self.axes(space)
        sides = [grid.rows, grid.columns]
        if set(sides) <= set(axes):
            axes = list(dict.fromkeys([*sides, *axes]))
        if len(axes) == 1:
            fixed = [name for name in sides if name in space.dimensions.keys() - space.searched]
            return [MapAxes(*sides) if axes[0] in sides and fixed else MapAxes(axes[0], "")]
        maps = [MapAxes(*pair) for pair in zip(axes[::2], axes[1::2], strict=False)]
        if len(axes) % 2:
            partner = min(axes[-2::-1], key=lambda name: len(self.axis_values(space, name)))
            maps.append(MapAxes(axes[-1], partner, judged_elsewhere=partner))
        return maps

    def axis_values(self, space: ModelSpace, name: str) -> list[Any]:
        """A grid that only shows the search's trials costs nothing, and so has every value."""
        grid = self.settings.grid
        most = grid.max_values if grid.seeds else MAX_AXIS_VALUES
        return axis_values(space.dimensions[name], most) if name else [""]

    @property
    def wants_gpus(self) -> bool:
        can_use_one = any(space.family.uses_gpu for space in self.spaces.values())
        return can_use_one and self.settings.resources.gpus_per_trial != 0

    @cached_property
    def grid_space(self) -> ModelSpace | None:
        """The first model with an axis; one that has both `rows` and `columns` goes before."""
        grid = self.settings.grid
        named = (each for each in self.spaces.values() if grid.model in (None, each.label))
        able = [each for each in named if self.axes(each) and (grid.seeds or self.trials_for(each))]
        mapped = (each for each in able if self.maps(each)[0][:2] == (grid.rows, grid.columns))
        return next(mapped, next(iter(able), None))

    def fixed_grace(self, space: ModelSpace) -> float | None:
        """The pruner's first rung in epochs, if the study file gives it."""
        asha = self.settings.search.asha
        if asha is None or asha.grace_epochs == "auto":
            return None
        # A few trees say nothing, so for trees the number counts validations.
        step: float = space.largest("validate_every") if space.family.epoch_is_one_step else 1
        return asha.grace_epochs * step

    def is_pruned(self, space: ModelSpace) -> bool:
        if self.settings.search.asha is None or not self.is_searched(space):
            return False
        return bool((self.fixed_grace(space) or 0) < space.largest("max_epochs"))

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
        for join in document["data"].get("join", ()):
            join["path"] = spell_path(join["path"])
        document["models"] = {}
        for label, space in self.spaces.items():
            options = {name: each.written() for name, each in space.dimensions.items()}
            training = {name: options.pop(name) for name in space.family.training.model_fields}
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
            dimensions = {name: from_written(value) for name, value in options.items()}
            spaces[label] = ModelSpace(label, architecture, dimensions)
        return cls(settings, spaces)


def absolute(path: str, folder: Path) -> str:
    if is_url(path):
        with input_errors():
            return spelt(path)
    # pathlib's expanduser would raise for a name such as ~old, which is no user's home.
    return os.path.normpath(folder.resolve() / os.path.expanduser(path))  # noqa: PTH111


def with_data_path(
    settings: StudyFile, folder: Path, joins_folder: Path | None = None
) -> StudyFile:
    """Side tables start at the same folder, unless `joins_folder` is another."""
    paths: dict[str, Any] = {}
    if path := getattr(settings.data, "path", None):
        paths["path"] = absolute(path, folder)
    if joins := getattr(settings.data, "join", None):
        paths["join"] = [
            join.model_copy(update={"path": absolute(join.path, joins_folder or folder)})
            for join in joins
        ]
    return settings.model_copy(update={"data": settings.data.model_copy(update=paths)})


def portable(spec: StudySpec) -> tuple[dict[str, Any], list[str]]:
    """The study file, and the paths that it expects beside itself."""
    tails: dict[str, Path] = {}
    spec.written(
        lambda path: path if is_url(path) else str(tails.setdefault(path, _tail(Path(path))))
    )
    for tail in set(tails.values()):  # two models may both be in a file called net.py
        if len(namesakes := [path for path in tails if tails[path] == tail]) > 1:
            tails |= {p: Path(p).relative_to(os.path.commonpath(namesakes)) for p in namesakes}
    short = {path: tail.as_posix() for path, tail in tails.items()}
    return spec.written(lambda path: short.get(path, path)), list(short.values())


def _tail(path: Path) -> Path:
    """From the folder above the first pattern or partition, such as `day=3`, and else the name.

    Without that folder, a pattern such as `*` would match the study file too.
    """
    parts = path.parts[1:]
    first = next((k for k, part in enumerate(parts) if re.search(r"[*?[]|.=", part)), len(parts))
    return Path(*parts[max(0, first - 1) :])
