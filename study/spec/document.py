"""A study file as plain data. It applies `--set`, and remembers where each key was written."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from study.errors import InputError

Key = tuple[str | int, ...]
MAX_BYTES = 2**20


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return _yaml().load(text)
    except MarkedYAMLError as error:
        where = f"{origin}, line {error.problem_mark.line + 1}"
        if isinstance(error, DuplicateKeyError):
            repeated = str(error.problem).partition(" with value")[0].removeprefix("found ")
            raise InputError(f"{where}: {repeated}: a key may be given only once") from None
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} that starts on line {error.context_mark.line + 1})"
        advice = "Indent and separate with plain spaces, not tabs or non-breaking ones."
        raise InputError(f"{where}: broken YAML: {error.problem}{context}. {advice}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{origin}: this is not YAML in UTF-8: {error}") from None


def dump_yaml(document: Any) -> str:
    yaml = _yaml()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.representer.add_representer(
        list, lambda writer, items: writer.represent_sequence("tag:yaml.org,2002:seq", items, True)
    )
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def shipped_files() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "searchspaces"
    folder = in_wheel if in_wheel.is_dir() else package.parent / "searchspaces"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


@dataclass
class StudyDocument:
    content: dict[str, Any]
    origin: str
    folder: Path  # relative paths in the document start here
    tree: Node | None = None
    flags: dict[Key, str] = field(default_factory=dict)  # keys that a flag has overridden
    added: set[Key] = field(default_factory=set)  # those of them that the file lacks

    @classmethod
    def read(cls, space: str | Path) -> "StudyDocument":
        path = Path(space).expanduser()
        shipped = shipped_files()
        if path.is_dir() or not path.exists():
            if str(space) not in shipped:
                raise InputError(
                    f"there is no study file {space}. Give a path, or one of the shipped files: "
                    f"{', '.join(shipped)}"
                )
            path = shipped[str(space)]
        try:
            with path.open("rb") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {space}: {error.strerror}") from None
        if len(text) > MAX_BYTES:
            raise InputError(f"{space}: a study file may have 1 MB at most. Is this the data?")
        document = parse_yaml(text, str(space))
        if not isinstance(document, dict):
            raise InputError(f"{space}, line 1: a study file needs the keys `data` and `models`")
        return cls({"name": path.stem} | document, str(space), path.parent, _yaml().compose(text))

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "StudyDocument":
        return cls(_plain(document), "the study", Path.cwd())

    def assign(self, assignment: str) -> None:
        dotted, equals, text = assignment.partition("=")
        if not equals or not dotted.strip():
            raise InputError(f"--set {assignment}: write KEY=VALUE, as in search.trials=10")
        self.set(dotted.strip(), parse_yaml(text, f"--set {assignment}"), "--set")

    def set(self, dotted: str, value: Any, flag: str) -> None:
        block, key = self.content, []
        while "." in dotted and dotted not in block:
            # A label may have dots of its own.
            known = [name for name in block if dotted.startswith(f"{name}.")]
            name = max(map(str, known), key=len, default=dotted.partition(".")[0])
            key.append(name)
            if not isinstance(block.get(name), dict):
                self.flags[tuple(key)] = flag
                block[name] = {}
            block[name] = dict(block[name])  # a copy, since YAML anchors share their blocks
            block, dotted = block[name], dotted[len(name) + 1 :]
        if dotted not in block:
            self.added.add((*key, dotted))
        block[dotted] = _plain(value)
        self.flags[(*key, dotted)] = flag

    def flag_for(self, key: Key) -> str | None:
        return next(
            (flag for start, flag in self.flags.items() if key[: len(start)] == start), None
        )

    def describe(self, key: Key, rule: str) -> str:
        where = self.flag_for(key) or self.origin
        if self.tree is not None and not self.flag_for(key):
            where += f", line {_line(self.tree, key)}"
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
        return f"{where}: {dotted.removeprefix('.')}: {rule}"


def _plain(value: Any) -> Any:
    """Converts paths, tuples, ranges and NumPy values to the types that YAML would give."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if isinstance(value, Path):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _line(node: Node, key: Sequence[str | int]) -> int:
    """The line of a key, or of the nearest block around it that the file has."""
    mark = node.start_mark
    for part in key:
        children: dict[str, tuple[Node, Node]] = {}
        if isinstance(node, MappingNode):
            children = {str(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        if str(part) not in children:
            break
        name, node = children[str(part)]
        mark = name.start_mark
    return int(mark.line) + 1
