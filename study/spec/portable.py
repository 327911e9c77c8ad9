"""A study file to pass around. Its paths keep only the folders that decide what is read."""

import os
import re
from pathlib import Path
from typing import Any

from study.spec.study import StudySpec


def portable(spec: StudySpec) -> tuple[dict[str, Any], list[str]]:
    """The study file, and the paths that it expects beside itself."""
    tails: dict[str, Path] = {}
    spec.written(lambda path: str(tails.setdefault(path, _tail(Path(path)))))
    for tail in set(tails.values()):  # two models may both be in a file called net.py
        if len(namesakes := [path for path in tails if tails[path] == tail]) > 1:
            tails |= {p: Path(p).relative_to(os.path.commonpath(namesakes)) for p in namesakes}
    spelt = {path: tail.as_posix() for path, tail in tails.items()}
    return spec.written(spelt.__getitem__), list(spelt.values())


def _tail(path: Path) -> Path:
    """From the folder above the first pattern or partition, such as `day=3`, and else the name.

    Without that folder, a pattern such as `*` would match the study file too.
    """
    parts = path.parts[1:]
    first = next((k for k, part in enumerate(parts) if re.search(r"[*?[]|.=", part)), len(parts))
    return Path(*parts[max(0, first - 1) :])
