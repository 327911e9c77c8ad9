"""Makes `data`, `models` and `reports` mean our packages, whatever the current folder holds.

`python -m` and Ray's workers put the current folder first on the path, and users' projects often
have a `models/` or a `data.py` of their own.
"""

import shutil
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

SIBLINGS = ("data", "models", "reports")
_STUDY = Path(__file__).resolve().parent
# Ray unpacks each uploaded module into a folder of its own, so there the siblings travel inside.
_BUNDLED = "bundled"
_ROOT = _STUDY / _BUNDLED if (_STUDY / _BUNDLED).is_dir() else _STUDY.parent


class _SiblingFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_ROOT)]) if name in SIBLINGS else None


def claim_names() -> None:
    for name in SIBLINGS:
        if name not in sys.modules:
            continue
        origin = getattr(sys.modules[name], "__file__", None)
        if origin is None or Path(origin).resolve().parent != _ROOT / name:
            raise ImportError(
                f"dcap-study has a package named `{name}`, but this process has already imported "
                f"another ({origin or 'a folder of that name'}). Rename yours, or run dcap-study "
                "in a process of its own."
            )
    sys.meta_path.insert(0, _SiblingFinder)


def bundle(folder: Path) -> Path:
    """Copy all our code into one package under `folder`, for upload to a cluster."""
    caches = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(_STUDY, folder / "study", ignore=caches)
    for name in SIBLINGS:
        shutil.copytree(_ROOT / name, package / _BUNDLED / name, ignore=caches, dirs_exist_ok=True)
    return package
