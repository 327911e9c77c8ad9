"""MovieLens from its publisher, once."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from data.cache import cache_folder
from data.errors import DataError
from data.progress import Progress

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
CHECKSUMS = {
    "1m": "md5:c4d9eecfca2ab87c1945afe126590906",
    "100k": "md5:0e33842e24a9c977be4e0107933c0723",
}


@dataclass
class _Bar:
    """What pooch expects of a progress bar."""

    step: str
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.progress(self.step, min(1.0, self.done / self.total) if self.total else None)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.progress(self.step, 1.0)


def download_movielens(version: str, progress: Progress) -> Path:
    import pooch

    name = f"ml-{version}.zip"
    folder = cache_folder() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    bar = _Bar(f"Downloading {name}", progress)
    downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=30)
    try:
        with FileLock(folder / f"{name}.lock"):
            pooch.retrieve(BASE_URL + name, CHECKSUMS[version], name, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash of downloaded" in str(error) else str(error)
        raise DataError(
            f"Could not download {BASE_URL}{name}: {cause}\n"
            f"Fetch it another way, and pass the zip or its folder with `--data {name}`."
        ) from error
    return folder / name
