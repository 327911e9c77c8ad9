"""The files that a user's model imports from around it."""

import sys

import pytest

from models.custom import loading
from models.custom.local_imports import unpack, with_imported_files
from models.errors import ModelError
from tests.study.commands.test_model_code import write

CLASS = """
from torch import nn
class Mine(nn.Module):
    found = FOUND
    def __init__(self, fields, options): ...
"""


def code_of(folder, source, files):
    return with_imported_files(source + CLASS, write(folder, files), [])


def found(code):
    return loading.load_class(code, "Mine", "mine.py").found


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("from layers import FOUND", {"layers.py": "FOUND = 7"}),
        ("from .layers import *", {"layers.py": "FOUND = 7"}),
        ("import a; FOUND = a.b.X", {"a.py": "import b", "b.py": "import a\nX = 7"}),
        ("import kit.deep.x; FOUND = kit.deep.x.X", {"kit/deep/x.py": "X = 7"}),
        ("import kit.x as y; FOUND = y.X", {"kit/__init__.py": "", "kit/x.py": "X = 7"}),
        (
            "from kit.deep import x; FOUND = x.y.X",
            {"kit/deep/x.py": "from .. import y", "kit/y.py": "from top import X", "top.py": "X=7"},
        ),
    ],
)
def test_every_form_of_import_is_carried(tmp_path, source, files):
    code = code_of(tmp_path, source, files | {"unused.py": ""})
    for name in files:
        (tmp_path / name).unlink()
    assert unpack(code) == (source + CLASS, files) and found(code) == 7
    assert with_imported_files(code, tmp_path, []) == code


def test_a_model_without_imported_files_is_its_own_text(tmp_path):
    source = "import json, numpy, models.options\nif __name__ == '__main__':\n    import demo\n"
    namesakes = dict.fromkeys(["json.py", "numpy.py", "models/options.py", "demo.py"], "")
    assert code_of(tmp_path, source, namesakes) == source + CLASS


def test_a_model_in_a_package_brings_the_package_and_the_current_folders_files(
    tmp_path, monkeypatch
):
    write(tmp_path, {"src/nets/parts.py": "from here import FOUND", "cwd/here.py": "FOUND = 7"})
    monkeypatch.chdir(tmp_path / "cwd")
    assert found(code_of(tmp_path / "src/nets", "from nets.parts import FOUND", {})) == 7


def test_two_models_keep_their_own_files_of_one_name(tmp_path):
    source = "from layers import FOUND"
    codes = [code_of(tmp_path / str(n), source, {"layers.py": f"FOUND = {n}"}) for n in (1, 2)]
    assert [*map(found, codes)] == [1, 2] and "layers" not in sys.modules


def test_an_imported_file_on_the_path_still_opens_the_files_beside_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    reader = "import pathlib\nFOUND = pathlib.Path(__file__).with_name('n.txt').read_text()"
    files = {"kit/reader.py": reader, "kit/n.txt": "7"}
    assert found(code_of(tmp_path, "from kit.reader import FOUND", files)) == "7"


@pytest.mark.parametrize("text", ["\ndef broken(", "\nFOUND = 1 / 0"])
def test_a_mistake_in_an_imported_file_is_named_with_its_line(tmp_path, text):
    with pytest.raises(ModelError, match=r"layers\.py, line 2"):
        found(code_of(tmp_path, "from layers import FOUND", {"layers.py": text}))
