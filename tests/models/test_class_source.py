"""A model's class, from the cells of a real IPython or from a module, as code that stands alone."""

import importlib
import sys

import pytest
import torch

from models.custom import loading
from models.custom.class_source import source_of
from models.custom.local_imports import unpack
from models.errors import ModelError
from tests.models.samples import plain_fields, random_batch
from tests.models.test_custom import EXAMPLE
from tests.study.commands.test_model_code import write

FIELDS = plain_fields(3, size=4)
IMPORTS = """
import functools, xml.dom.minidom
from typing import Annotated, Literal
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import nn
from models.embedding import FieldEmbedding
from models.options import ModelOptions
%config InteractiveShell.cache_size = 0
x = torch.zeros(3)
"""
OPTIONS = """
WIDTH = 4
Size = Annotated[int, Field(gt=0)]
class Options(ModelOptions):
    size: Size = WIDTH
    activation: Literal["relu", "gelu"] = "gelu"
"""
HELPERS = """
ACTIVATIONS, LIMITS = {"relu": nn.ReLU, "gelu": nn.GELU}, (float("-inf"), 9.0)
double = lambda x: 2 * x

@functools.cache
def depth(n=2):
    return 0 if n == 0 else 1 + depth(n - 1)

class Base(nn.Module):
    names = {name for name in ACTIVATIONS}

    def forward(self, batch):
        x = self.activation(self.embedding(batch)).sum((1, 2))
        return double(F.softplus(x)).clamp(*LIMITS) * depth() * xml.dom.Node.TEXT_NODE
"""
MODEL = """
class Net(Base):
    def __init__(self, fields, options):
        super(Net, self).__init__()
        self.embedding = FieldEmbedding(fields, options.size)
        self.activation = ACTIVATIONS[options.activation]()
"""


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells after the ones above, and returns the class `Net`."""
    shells = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = shells.InteractiveShell()

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True)
        return shell.user_ns["Net"]

    run(IMPORTS, OPTIONS, HELPERS, MODEL)
    return run


def logits(cls):
    torch.manual_seed(0)
    return loading.build(cls, FIELDS, {})(random_batch(FIELDS, 5))


@pytest.mark.parametrize(
    "cells",
    [
        [],
        ["LIMITS = (0, 0.5)", OPTIONS.replace("= 4", "= 6")],
        [MODEL.replace("options.size", "7"), "def broken(", "1 / 0" + MODEL],
        [MODEL + "    Options = Options"],
        [MODEL.replace("Net", "First"), "class Net(First): pass"],
        ["from __future__ import annotations", OPTIONS, MODEL.replace("fields,", "fields: No,", 1)],
    ],
    ids=["plain", "changed values", "failed cells", "own options", "no methods", "annotations"],
)
def test_a_notebooks_class_scores_as_the_original_does(notebook, cells):
    original = notebook(*cells)
    rebuilt = loading.load_class(source_of(original), "Net", "Net.py")
    assert rebuilt.__module__ != "__main__" and torch.equal(logits(rebuilt), logits(original))


def test_other_cells_and_comments_do_not_change_the_code(notebook):
    before = source_of(notebook())
    assert source_of(notebook("import json; x = 1", OPTIONS, MODEL + "        # done")) == before


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["LIMITS = (x, x)"], "uses `LIMITS`, whose Tensor can't be written"),
        (["WIDTH = 5"], "the source of Options no longer gives"),
        (["1 / 0" + OPTIONS.replace('= "gelu"', '= "relu"')], "source of Options no longer gives"),
        (["Net.forward = lambda self, batch: x"], "the source of Net no longer gives"),
        ([HELPERS], "Base has been defined again"),
        ([f"exec({MODEL!r})"], "the source of Net can't be found"),
    ],
)
def test_a_class_that_would_not_be_the_same_is_refused(notebook, cells, message):
    with pytest.raises(ModelError, match=message):
        source_of(notebook(*cells))


@pytest.mark.parametrize("name", ["my_fwfm", "my_kit.nets.fwfm"])
def test_an_imported_class_brings_its_whole_file(tmp_path, monkeypatch, name):
    files = {f"{name.replace('.', '/')}.py": EXAMPLE}
    monkeypatch.syspath_prepend(write(tmp_path, files))
    original = importlib.import_module(name).FwFM
    code = source_of(original)
    assert unpack(code)[1] == files
    assert torch.equal(logits(loading.load_class(code, "FwFM", "FwFM.py")), logits(original))
