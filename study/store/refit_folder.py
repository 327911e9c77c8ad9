"""The folder of a refit. It has a `model/` like a run's, and no records."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data.atomic import remove
from study import formats
from study.errors import InputError
from study.formats import Damaged
from study.store.folder import RunFolder, is_leftover, write_file
from study.store.kept_models import is_sound
from study.store.model_folder import CARD, ModelCard, content_of


class RefitFolder:
    def __init__(self, path: str | Path) -> None:
        self._folder = RunFolder(path)  # for its lock, which also keeps a study out
        self.path, self.model = self._folder.path, self._folder.model
        self._unfinished = self.path / "unfinished-refit"

    def require_ours_or_empty(self, source: Path) -> None:
        """`source` is the folder of the model that is refitted."""
        advice = "Choose a new or empty folder with --out."
        if self.path.is_relative_to(source):
            raise InputError(f"{self.path} lies in the model that is refitted. {advice}")
        if self._folder.study_file.exists():
            raise InputError(f"{self.path} holds a study, which a refit never changes. {advice}")
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. {advice}")
        with suppress(Damaged, OSError):
            if formats.read(ModelCard, self.model / CARD).refit:
                return
        for each in sorted(self.path.glob("*")):
            if each != self._unfinished and not is_leftover(each):
                raise InputError(
                    f"{self.path} holds something other than a refit ({each.name}). {advice}"
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The members of a blend wait in the folder until the work in this block has succeeded."""
        with self._folder.claimed():
            yield
            remove(self._unfinished)

    def member(self, key: str) -> bytes | None:
        """The weights that an interrupted refit has left for the same trial, code and data."""
        weights = content_of(self._member_file(key))
        return weights if is_sound(weights, None) else None

    def keep_member(self, key: str, weights: bytes) -> None:
        write_file(self._member_file(key), weights)

    def _member_file(self, key: str) -> Path:
        return self._unfinished / f"{key}.safetensors"
