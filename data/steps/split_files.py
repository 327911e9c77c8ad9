"""Finds a study's files, and keeps apart those that are named after splits."""

from pathlib import Path

from data.cache import Cache
from data.options import FileOptions, MovieLensOptions, SplitOptions
from data.reading.files import Files, expand, find_files, named_splits


def files_by_split(options: FileOptions, cache: Cache) -> tuple[Files, list[str]]:
    """Returns the files, and warnings. They are pooled only if the options ask for a new split."""
    split = options.split
    is_open = split.by == "auto" and not split.at and split.fractions == SplitOptions().fractions
    by_name = is_open or (
        split.by == "files" and not (split.train or split.validation or split.test)
    )
    if isinstance(options, MovieLensOptions) or not by_name:
        return find_files(options, cache), []
    pooled = find_files(options.model_copy(update={"split": SplitOptions(by="random")}), cache)
    # Of a competition's folder, only the training files are pooled: its test rows have no labels.
    everything = expand(Path(str(options.path)).expanduser())
    named, warnings = named_splits(everything), []
    held_out = named.get("test") or named.get("validation") or []
    # A log is split by its times, unless its files say what all three splits are.
    is_log = split.by == "auto" and any(getattr(options, n, None) for n in ("time", "impressions"))
    if len(named) == 2 and not is_log and "train" in named and set(held_out) <= set(pooled.paths):
        parts = dict.fromkeys(named["train"], 0) | dict.fromkeys(held_out, 2)
        files = Files(list(parts), parts)
        warnings.append(
            f"There are files for two splits. {held_out[0].name} is in the test split, and a tenth "
            "of the training rows is held out for validation."
        )
    elif len(named) == 3 or split.by == "files":
        files = find_files(options.model_copy(update={"split": SplitOptions(by="files")}), cache)
    else:
        return pooled, []
    others = [path for path in everything if path not in (files.parts or ())]
    return files, warnings + [
        f"{path.name} belongs to no split, so it is left out. To read every file of the folder, "
        "choose another `data.split`, or give a refit a glob such as 'FOLDER/*'."
        for path in others[:1]
    ]
