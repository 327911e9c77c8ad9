"""Makes `data`, `models` and `reports` mean our packages, whatever the current folder holds.

`python -m` and Ray's workers put the current folder first on the path, and users' projects often
have a `models/` or a `data.py` of their own.
"""

import shutil
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

SIBLINGS = ("data", "models", "reports")
_ADVICE = "Rename yours, or run dcap-study in a process of its own."
_STUDY = Path(__file__).resolve().parent
# Ray unpacks each uploaded package into a folder of its own. To keep ours together on a cluster,
# the other three are uploaded inside `study`.
_BUNDLED = "bundled"
_ROOT = _STUDY / _BUNDLED if (_STUDY / _BUNDLED).is_dir() else _STUDY.parent


class _SiblingFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package not in SIBLINGS or "." in inner:
            return None
        found = PathFinder.find_spec(name, [str(_ROOT / package if inner else _ROOT)])
        if found is None and (theirs := _hidden_namesake(package)):
            raise ModuleNotFoundError(
                f"No module named {name!r}. Since `import study`, `{package}` means dcap-study's "
                f"package and not {theirs}. {_ADVICE}"
            )
        return found


def _hidden_namesake(package: str) -> Path | None:
    folders = (Path(entry).resolve() for entry in sys.path)
    paths = (
        each / name for each in folders if each != _ROOT for name in (package, f"{package}.py")
    )
    return next(filter(Path.exists, paths), None)


def claim_names() -> None:
    for name in SIBLINGS:
        if name not in sys.modules:
            continue
        origin = getattr(sys.modules[name], "__file__", None)
        if origin is None or Path(origin).resolve().parent != _ROOT / name:
            raise ImportError(
                f"dcap-study has a package named `{name}`, but this process has already imported "
                f"another ({origin or 'a folder of that name'}). {_ADVICE}"
            )
    sys.meta_path.insert(0, _SiblingFinder)


def bundle(folder: Path) -> Path:
    """Copies all our code into one package under `folder`, for upload to a cluster."""
    caches = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(_STUDY, folder / "study", ignore=caches)
    for name in SIBLINGS:
        shutil.copytree(_ROOT / name, package / _BUNDLED / name, ignore=caches, dirs_exist_ok=True)
    return package
