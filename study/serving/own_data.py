"""Scores a split of the data that a model's study ran on."""

from pathlib import Path

from data.dataset import SPLITS
from data.options import checked
from data.prepare import opened, prepare
from data.progress import Progress
from data.reading.columnar import Rows, as_frame
from data.scoring.files import Score, require_another_output, write_scored
from data.scoring.split_rows import scored_split
from study.errors import InputError
from study.spec.study import absolute
from study.store.folder import RunFolder
from study.store.model_folder import ModelCard


def write_split(
    run: RunFolder,
    card: ModelCard,
    score: Score,
    split: str,
    data: "str | Path | Rows | None",
    output: Path,
    top: int | None,
    per: str | None,
    progress: Progress,
) -> int:
    if split not in SPLITS:
        raise InputError(f"the split should be one of {', '.join(SPLITS)}, but is {split!r}")
    options, frame = run.read_study()[0].settings.data, None
    if isinstance(data, str | Path):
        path = absolute(str(data), Path.cwd())
        options = checked(type(options), options.model_dump() | {"path": path})
    elif data is not None:
        frame = as_frame(data)
    elif options.kind == "table" and options.path is None:
        raise InputError("The study's data was a DataFrame. Give it again, as `data=`.")
    dataset = prepare(options, frame=frame, progress=progress)
    if dataset.fingerprint != card.fingerprint:
        raise InputError(
            "These are not the rows that the study had, so their splits are not its splits. Name "
            "the study's own data with --data, or score other rows with --input."
        )
    with opened(dataset.options, frame) as (source, paths):
        require_another_output(output, paths)
        scored = scored_split(source.tables, getattr(dataset, split), score, progress)
        return write_scored(scored, source.layout, output, top, per)
