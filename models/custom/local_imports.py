"""Carries the files that a user's model imports from around it.

A model's code is one text: its own file, and then each imported file under a heading. So whatever
sends, stores, checksums or trusts that text covers those files too.
"""

import ast
import builtins
import importlib.util
import linecache
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from models.errors import ModelError

_HEADING = "\n# ---- dcap-study carries this file with the model: {} ----\n"
_HEADINGS = re.compile(_HEADING.format(r"([\w/]+\.py)"))
_OURS = ("study", "data", "models", "reports", "__main__")
_NEVER_TRUE = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


def unpack(code: str) -> tuple[str, dict[str, str]]:
    """Returns the text of the model's own file, and the imported files' by their paths."""
    own, *rest = _HEADINGS.split(code)
    return own, dict(zip(rest[::2], rest[1::2], strict=True))


def read_source(path: str | Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError) as error:
        raise ModelError(f"cannot read the model's file: {error}") from None


def with_imported_files(source: str, folder: Path, others: Sequence[Path]) -> str:
    """Appends what `source` imports, directly or not, from its own `folder`, the current folder,
    the running script's, or the `others`."""
    if unpack(source)[1]:  # a run's copy of a model, which has them already
        return source
    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None) if getattr(main, "__spec__", None) is None else None
    others = [*others, Path.cwd(), *([Path(script).parent] if script else [])]
    files, waiting = dict[str, str](), [(source, "")]
    while waiting:
        for module in _imported_modules(*waiting.pop()):
            for name, path in _files_of(module, folder, others):
                if name not in files:
                    files[name] = read_source(path)
                    waiting.append((files[name], ".".join(Path(name).parent.parts)))
    return source + "".join(_HEADING.format(name) + files[name] for name in sorted(files))


def _imported_modules(source: str, package: str) -> Iterator[str]:
    """Yields the full name of all that may be a module among the imports."""
    try:
        waiting: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return  # running the file reports it, with its line
    while waiting:
        match node := waiting.pop():
            case ast.Import():
                yield from (each.name for each in node.names)
            case ast.ImportFrom():
                parents = package.split(".")[: package.count(".") + 2 - node.level]
                start = filter(None, [*(parents if node.level else []), node.module])
                module = ".".join(start)
                yield from (f"{module}.{each.name}".lstrip(".") for each in node.names)
            case ast.If() if ast.unparse(node.test) in _NEVER_TRUE:
                waiting += node.orelse
            case _:
                waiting += ast.iter_child_nodes(node)


def _files_of(module: str, folder: Path, others: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Yields the files that importing `module` runs, if they are the user's own."""
    parts = module.split(".")
    for root in _roots_of(parts[0], folder, others):
        for count in range(1, len(parts) + 1):
            stem = "/".join(parts[:count])
            names = [
                each for each in (f"{stem}/__init__.py", f"{stem}.py") if (root / each).is_file()
            ]
            yield from ((name, root / name) for name in names[:1])


def _roots_of(name: str, folder: Path, others: Sequence[Path]) -> list[Path]:
    """Where a user's module of this name lies. What Python itself would import comes first."""
    if name in _OURS or name in sys.stdlib_module_names or not name.isidentifier():
        return []
    own_package = [each.parent for each in (folder, *folder.parents) if each.name == name]
    near = [each.resolve() for each in (folder, *own_package, *others)]
    loaded = getattr(sys.modules.get(name), "__spec__", None)
    spec = loaded or PathFinder.find_spec(name, [*sys.path, *map(str, near)])
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    roots = dict.fromkeys(Path(place).parent.resolve() for place in places)
    # A folder with a .dist-info holds installed packages.
    return [each for each in roots if each in near and not any(each.glob("*.dist-info"))]


class Importer:
    """Imports the carried files as parts of the model's own module, so that they never clash
    with another model's, or with modules of the same name in the process."""

    def __init__(self, model: ModuleType, files: dict[str, str]) -> None:
        self._prefix, self._files = f"{model.__name__}.", files
        self._names = {re.split("[/.]", name)[0] for name in files}
        self._builtins = vars(builtins) | {"__import__": self._import}
        vars(model).update(__builtins__=self._builtins, __package__=model.__name__, __path__=[])

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        first = name.partition(".")[0]
        if level or first not in self._names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(self._prefix + name, fromlist=fromlist)
        return module if fromlist else sys.modules[self._prefix + first]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        stem = name.removeprefix(self._prefix).replace(".", "/")
        is_package = f"{stem}.py" not in self._files
        if is_package and not any(each.startswith(f"{stem}/") for each in self._files):
            return None
        file = f"{stem}/__init__.py" if is_package else f"{stem}.py"
        # Where the original is at hand, a module can still open the data files beside it.
        originals = (Path(folder, file) for folder in sys.path)
        original = next(filter(Path.exists, originals), Path(file))
        spec = importlib.util.spec_from_file_location(
            name,
            original,
            loader=self,  # type: ignore[arg-type]
            submodule_search_locations=[str(original.parent)] if is_package else None,
        )
        assert spec is not None
        spec.loader_state = file
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python then makes an ordinary one."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        file = module.__spec__.loader_state
        vars(module)["__builtins__"] = self._builtins
        execute(self._files.get(file, ""), file, module)


def execute(source: str, filename: str, module: ModuleType) -> None:
    # Tracebacks look a file's lines up here.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
