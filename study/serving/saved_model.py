"""A trained model that scores raw rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.typing import NDArray

from data.encoder import Encoder
from data.scoring import PROBABILITY, best_rows, score_file
from models.inputs import Batch
from study.display.console import Console
from study.errors import InputError, input_errors
from study.serving.model_folder import find_model, read_card, read_code, read_weights
from study.training.batches import in_parts
from study.training.building import build_model


class SavedModel:
    """A study's winner with its encoder, on the CPU. Get one from `load_model`."""

    def __init__(self, path: str | Path, *, trust_code: bool = False) -> None:
        folder = find_model(path)
        card = read_card(folder)
        code = read_code(folder, card, trust_code)
        self.label: str = card.label
        self.params: dict[str, Any] = card.params
        # Building draws random weights, which must not disturb the caller's generator.
        with input_errors(), torch.random.fork_rng(devices=[]):
            self._encoder = Encoder.load(folder)
            self._module = build_model(card.architecture, code, self._encoder.fields, card.params)
        self._module.load_state_dict(safetensors.torch.load(read_weights(folder, card)))
        self._module.eval()

    def __repr__(self) -> str:
        return f"<SavedModel {self.label!r}>"

    @property
    def columns(self) -> list[str]:
        """The columns that a row needs."""
        return self._encoder.columns

    def predict(self, frame: pd.DataFrame) -> "pd.Series[float]":
        """Each row's probability, under the frame's own index."""
        with input_errors():
            ids, values = self._encoder.encode(frame)
        return pd.Series(self._score(ids, values), frame.index, name=PROBABILITY)

    def rank(self, frame: pd.DataFrame, top: int, per: str | None = None) -> pd.DataFrame:
        """The `top` likeliest rows with their `probability`, overall or for each value of `per`."""
        if top < 1:
            raise InputError(f"top should be 1 or more, but is {top}")
        if per is not None and per not in frame.columns:
            raise InputError(f"there is no column {per!r} to rank by; the frame has {list(frame)}")
        probabilities = self.predict(frame).to_numpy()
        groups = np.zeros(len(frame), int)
        if per is not None:
            groups = pd.factorize(frame[per], use_na_sentinel=False)[0]
        kept = best_rows(probabilities, groups, top)
        return frame.iloc[kept].assign(**{PROBABILITY: probabilities[kept]})

    def predict_file(
        self,
        input: str | Path,
        output: str | Path,
        top: int | None = None,
        per: str | None = None,
        *,
        encoding: str | None = None,
        quiet: bool = False,
    ) -> int:
        """Streams a file of rows into `output`, and returns how many were written."""
        with input_errors(), Console(quiet).preparing() as progress:
            return score_file(
                self._encoder,
                Path(input),
                Path(output).expanduser(),
                self._score,
                top=top,
                per=per,
                encoding=encoding,
                progress=progress,
            )

    def export_onnx(self, output: str | Path) -> Path:
        """Writes a .onnx file, or model.onnx in a folder, and encoder.json beside it."""
        from study.serving.onnx import export

        path = Path(output).expanduser()
        path = path if path.suffix.lower() == ".onnx" else path / "model.onnx"
        export(self._module, self._encoder, path)
        return path

    @torch.inference_mode()
    def _score(self, ids: NDArray[Any], values: NDArray[np.float32]) -> NDArray[np.float64]:
        if not len(ids):
            return np.empty(0)
        batch = Batch(torch.tensor(ids, dtype=torch.int64), torch.tensor(values))
        logits = torch.cat([self._module(part) for part in in_parts(batch)])
        return logits.double().sigmoid().numpy()
