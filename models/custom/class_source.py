"""Writes the code of a model that was passed as a class, with all that the class uses.

The script or notebook that runs the study can't serve as that code: loading it would start the
study again, and any edit would count as a change of the model. So the class is copied out of it.
"""

import __future__

import ast
import inspect
import linecache
import symtable
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, get_origin

from pydantic import BaseModel

from models.custom.loading import load_class
from models.custom.local_imports import with_imported_files
from models.errors import ModelError

_Definition = ast.ClassDef | ast.FunctionDef
_PLAIN = (type(None), bool, int, str, bytes)


def source_of(cls: type) -> str:
    """Returns the text of a file that defines the class, followed by the files that it imports."""
    folders = [Path(each) for each in sys.path]
    if root := _import_root(cls):
        return with_imported_files(f"from {cls.__module__} import {cls.__name__}\n", root, folders)
    writer = _Writer(cls)
    writer.bind(cls.__name__, cls)
    if not hasattr(cls, "Options") and isinstance(writer.names.get("Options"), type):
        writer.bind("Options", writer.names["Options"])
    imports = "\n".join(sorted(writer.imports, key=lambda line: ("__future__" not in line, line)))
    code = with_imported_files(
        "\n\n\n".join([imports, *writer.statements]) + "\n", Path.cwd(), folders
    )
    writer.require_same_result(load_class(code, cls.__name__, f"{cls.__name__}.py"))
    return code


def _import_root(cls: type) -> Path | None:
    """The folder from which the class can be imported, unless its module is running the study."""
    module, parts = sys.modules.get(cls.__module__), tuple(cls.__module__.split("."))
    if parts == ("__main__",) or getattr(module, cls.__name__, None) is not cls:
        return None
    if any(frame.f_globals is vars(module) for frame, _ in traceback.walk_stack(None)):
        return None
    file = Path(getattr(module, "__file__", None) or "")
    stem = file.parent if file.name == "__init__.py" else file.parent / file.stem
    return stem.parents[len(parts) - 1] if stem.parts[-len(parts) :] == parts else None


class _Writer:
    """Names get the values that they have now, as they would if the class were used here."""

    def __init__(self, cls: type) -> None:
        self.imports: set[str] = set()
        self.statements: list[str] = []
        self._cls, self._bound = cls, dict[str, Any]()
        self.names = _visible_names(cls)
        # IPython keeps every cell that has been run, and the class may come from any of them.
        own_file = "".join(linecache.getlines(self.names.get("__file__") or ""))
        self._trees = _parsed([own_file, *self.names.get("_ih", [])])

    def bind(self, name: str, value: Any) -> None:
        """Adds what gives `name` this value."""
        if name in self._bound:
            if self._bound[name] is not value:
                raise ModelError(
                    f"{name} has been defined again since {self._cls.__name__} was. Run the cells "
                    "that define the model again, in order."
                )
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            alias = "" if value.__name__ == name else f" as {name}"
            self.imports.add(f"import {value.__name__}{alias}")
        elif self._is_own(value) and value.__name__ == name:
            self._define(value)
        elif not self._is_own(value) and (home := _home_of(value)):
            alias = "" if value.__name__ == name else f" as {name}"
            self.imports.add(f"from {home} import {value.__name__}{alias}")
        elif (get_origin(value) or _is_lambda(value)) and (written := self._assignment_to(name)):
            self._add(written)
        else:
            self.statements.append(f"{name} = {self._expression(value, name)}")

    def _is_own(self, value: Any) -> bool:
        is_code = isinstance(value, type) or (callable(value) and _function_in(value))
        return bool(is_code and value.__module__ == self._cls.__module__ and not _is_lambda(value))

    def _expression(self, value: Any, name: str) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if kind is float:
            return repr(value) if value - value == 0 else f"float('{value}')"
        if kind is dict:
            pairs = ([self._expression(each, name) for each in pair] for pair in value.items())
            return f"{{{', '.join(map(': '.join, pairs))}}}"
        if kind in (list, tuple, set, frozenset):
            items = [self._expression(each, name) for each in value]
            listed = f"[{', '.join(items if kind in (list, tuple) else sorted(items))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if self._is_own(value):
            self.bind(value.__name__, value)
            return str(value.__name__)
        if home := _home_of(value):
            self.imports.add(f"import {home}")
            return f"{home}.{value.__name__}"
        raise ModelError(
            f"{self._cls.__name__} uses `{name}`, whose {kind.__name__} can't be written as source "
            "code. Make it inside the class, or pass plain values as options."
        )

    def _define(self, value: Any) -> None:
        for base in filter(self._is_own, getattr(value, "__bases__", ())):
            self.bind(base.__name__, base)
        functions = list(_functions_of(value))
        if any(f.__code__.co_flags & __future__.annotations.compiler_flag for f in functions):
            self.imports.add("from __future__ import annotations")
        self._add(self._definition_of(value, functions))

    def _definition_of(self, value: Any, functions: list[FunctionType]) -> _Definition:
        """A function knows its line. A class without any is taken to be the latest of its name."""
        trees, line = self._trees, None
        if functions:
            code = functions[0].__code__
            trees, line = (
                _parsed(["".join(linecache.getlines(code.co_filename))]),
                code.co_firstlineno,
            )
        for tree in reversed(trees):
            found = [
                node
                for name, node in _definitions(tree)
                if name == value.__qualname__ and (line is None or line in _lines_of(node))
            ]
            if found:
                return found[-1]
        raise ModelError(
            f"the source of {value.__name__} can't be found, as at Python's own prompt or under a "
            f"cell magic such as %%time. Put it into a file or a plain cell."
        )

    def _assignment_to(self, name: str) -> ast.stmt | None:
        statements = (node for tree in self._trees for node in tree.body)
        found = [n for n in statements if isinstance(n, ast.Assign) and _targets(n) == [name]]
        return found[-1] if found else None

    def _add(self, statement: ast.stmt) -> None:
        """What the statement needs at once comes before it, and what its functions need after."""
        text = ast.unparse(statement)
        at_once, later = _global_names(symtable.symtable(text, "model", "exec"))
        self._bind_names(at_once | _copied_names(statement))
        self.statements.append(text)
        self._bind_names(later)
        for node in ast.walk(statement):  # `import scipy` alone may not give `scipy.special`
            if isinstance(node, ast.Attribute):
                first, _, rest = ast.unparse(node).partition(".")
                module = self._bound.get(first)
                if isinstance(module, ModuleType) and f"{module.__name__}.{rest}" in sys.modules:
                    self.imports.add(f"import {module.__name__}.{rest}")

    def _bind_names(self, names: set[str]) -> None:
        for name in sorted(names & self.names.keys() - {"__name__", "__file__"}):
            self.bind(name, self.names[name])

    def require_same_result(self, rebuilt: type) -> None:
        """A cell that failed, or a value that has changed since, would give another model."""
        again = vars(sys.modules[rebuilt.__module__])
        for each, value in self._bound.items():
            if self._is_own(value) and _outline(value) != _outline(again[each]):
                raise ModelError(
                    f"the source of {each} no longer gives what it gave when it was run. Run the "
                    f"cells that define the model again, in order, or put the model into a file."
                )


def _visible_names(cls: type) -> dict[str, Any]:
    """The names of the class's module, and of the function in which it was defined, if any."""
    functions = list(_functions_of(cls))
    module = sys.modules.get(cls.__module__)
    names = dict(functions[0].__globals__ if functions else getattr(module, "__dict__", {}))
    owner = cls.__qualname__.rpartition(".<locals>.")[0]
    frames = (frame for frame, _ in traceback.walk_stack(None))
    names |= next((each.f_locals for each in frames if each.f_code.co_qualname == owner), {})
    for function in functions:
        names |= inspect.getclosurevars(function).nonlocals
    return names


def _global_names(scope: symtable.SymbolTable) -> tuple[set[str], set[str]]:
    """The global names that a scope reads when it is run, and those that its functions read."""
    used = [each for each in scope.get_symbols() if each.is_referenced()]
    at_once = {each.get_name() for each in used if each.is_global()}
    later = set[str]()
    for inner in scope.get_children():
        first, second = _global_names(inner)
        is_deferred = isinstance(inner, symtable.Function) and ".0" not in inner.get_parameters()
        (later if is_deferred else at_once).update(first)  # a comprehension's parameter is ".0"
        later |= second
    return at_once, later


def _copied_names(statement: ast.stmt) -> set[str]:
    """In a class, `Options = Options` reads a global, although the name is the class's own."""
    classes = (node for node in ast.walk(statement) if isinstance(node, ast.ClassDef))
    lines = (n for each in classes for n in each.body if isinstance(n, ast.Assign | ast.AnnAssign))
    return {line.value.id for line in lines if isinstance(line.value, ast.Name)}


def _parsed(sources: list[str]) -> list[ast.Module]:
    trees = []
    for source in sources:
        with suppress(SyntaxError):
            trees.append(ast.parse(source))
    return trees


def _definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, _Definition]]:
    """Yields each class and function with its qualified name."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition):
            yield prefix + child.name, child
            inside = "." if isinstance(child, ast.ClassDef) else ".<locals>."
            yield from _definitions(child, prefix + child.name + inside)
        else:
            yield from _definitions(child, prefix)


def _lines_of(node: _Definition) -> range:
    return range(
        min(each.lineno for each in (node, *node.decorator_list)), (node.end_lineno or 0) + 1
    )


def _targets(assignment: ast.Assign) -> list[str]:
    return [ast.unparse(each) for each in assignment.targets]


def _is_lambda(value: Any) -> bool:
    return isinstance(value, FunctionType) and value.__name__ == "<lambda>"


def _function_in(value: Any) -> FunctionType | None:
    """The function under any decorators."""
    outer: Any = value.fget if isinstance(value, property) else value
    inner = inspect.unwrap(outer)
    return inner if isinstance(inner, FunctionType) else None


def _functions_of(value: Any) -> Iterator[FunctionType]:
    """The function itself, or those that are written in the class's body."""
    for each in vars(value).values() if isinstance(value, type) else [value]:
        function = _function_in(each)
        if function and f"{function.__code__.co_qualname}.".startswith(f"{value.__qualname__}."):
            yield function


def _home_of(value: Any) -> str | None:
    """The shortest module name from which the value can be imported."""
    module, name = (getattr(value, key, None) for key in ("__module__", "__name__"))
    if not (isinstance(module, str) and isinstance(name, str)) or module == "__main__":
        return None
    parts = module.split(".")
    homes = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
    return next(
        (each for each in homes if getattr(sys.modules.get(each), name, None) is value), None
    )


def _outline(value: Any) -> object:
    """What was fixed when a definition was run, in a form that can be compared."""
    if isinstance(value, type) and issubclass(value, BaseModel):
        return {name: _outline(field.default) for name, field in value.model_fields.items()}
    if isinstance(value, type):
        members = {k: v for k, v in vars(value).items() if _function_in(v) or k[:2] != "__"}
        return {
            k: _outline(v) for k, v in members.items() if k == "Options" or not isinstance(v, type)
        }
    if function := _function_in(value):
        name = function.__code__.co_qualname.rpartition("<locals>.")[2]
        return name, _outline(function.__defaults__), _outline(function.__kwdefaults__)
    if isinstance(value, list | tuple | dict):
        return [*map(_outline, value.items() if isinstance(value, dict) else value)]
    return repr(value) if isinstance(value, (*_PLAIN, float)) else type(value).__name__
