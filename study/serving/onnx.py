"""A trained model as an ONNX graph from ids to probabilities."""

import json
import logging
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from data.atomic import replacing
from data.encoding.encoder import FILE_NAME, Encoder
from data.errors import DataWarning
from models.inputs import Batch
from study.errors import InputError, StudyError

_EXAMPLE_ROWS = 7  # above 1, or the exporter would take the batch size for a constant


class _Probabilities(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        if values is None:
            values = torch.zeros(ids.shape[0], 0)
        return torch.sigmoid(self.model(Batch(ids, values)))


def export(model: nn.Module, encoder: Encoder, file: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("exporting needs the ONNX extra: pip install 'dcap-study[onnx]'")
    slots = sum(field.slots for field in encoder.fields)
    inputs = {"ids": torch.zeros(_EXAMPLE_ROWS, slots, dtype=torch.int64)}
    if scaled := sum(field.scaled for field in encoder.fields):
        inputs["values"] = torch.zeros(_EXAMPLE_ROWS, scaled)
    program, folder = _traced(model, inputs), file.parent
    program.model.metadata_props["ids"] = json.dumps(_slots(encoder))
    if computed := [field.name for field in encoder.fields if field.is_past]:
        warnings.warn(
            f"The caller must compute the last inputs from the log: {', '.join(computed)}. The "
            "model's metadata `ids` lists their slots, and docs/logs.md defines them.",
            DataWarning,
            stacklevel=2,
        )
    try:
        with replacing(file) as new:
            program.save(new)  # past 2 GB, the weights go into a second file beside it
            replace(encoder, last_rows=None).save(new.parent)
            _require_no_other_vocabulary(new.parent, file)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _slots(encoder: Encoder) -> list[dict[str, object]]:
    """Describes the columns of the input `ids`, field by field."""
    joined = encoder.joined_fields
    return [
        {
            "field": field.name,
            "slots": field.slots,
            "from": "past" if field.is_past else "join" if field.name in joined else "row",
        }
        | ({"statistics": field.statistics} if field.statistics else {})
        for field in encoder.fields
    ]


def _require_no_other_vocabulary(scratch: Path, file: Path) -> None:
    old, new = (folder / FILE_NAME for folder in (file.parent, scratch))
    others = sorted(set(file.parent.glob("*.onnx")) - {file})
    if others and old.exists() and old.read_bytes() != new.read_bytes():
        raise InputError(f"{old} is the vocabulary of {others[0].name}. Export to another folder.")


def _traced(model: nn.Module, inputs: dict[str, Tensor]) -> torch.onnx.ONNXProgram:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    rows = torch.export.Dim("rows")
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Probabilities(model).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["probability"],
                dynamic_shapes=[{0: rows} for _ in inputs],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise StudyError(f"torch cannot export this model: {error.__cause__ or error}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # its stack trace names this machine's folders
    return program
