"""Downloads a MovieLens release into the cache, once."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from data.atomic import replacing
from data.cache import Cache, cache_folder
from data.errors import DataError
from data.progress import Progress

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
MD5_SUMS = {
    "1m": "c4d9eecfca2ab87c1945afe126590906",
    "100k": "0e33842e24a9c977be4e0107933c0723",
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


def download_movielens(version: str, cache: Cache) -> Path:
    name, checksum = f"ml-{version}.zip", MD5_SUMS[version]
    path = cache_folder() / "downloads" / name
    if path.is_file():
        if hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == checksum:
            return path
        cache.repairs.append(f"The cache file {path} was damaged, so it was downloaded again.")
    import pooch

    pooch.get_logger().setLevel("WARNING")
    bar = _Bar(f"Downloading {name}", cache.progress)
    fetch = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=30)
    try:
        with replacing(path) as new:
            pooch.retrieve(BASE_URL + name, f"md5:{checksum}", name, new.parent, downloader=fetch)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash of downloaded" in str(error) else str(error)
        raise DataError(
            f"Could not download {BASE_URL}{name}: {cause}\n"
            f"Fetch it another way, and pass the zip or its folder with `--data {name}`."
        ) from error
    return path
