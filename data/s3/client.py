"""The few operations on S3 that we need, through pyarrow. Each failure is a `DataError`."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from data.errors import DataError
from data.s3.urls import SCHEME

THREADS = 8  # for many small objects, whose time is all waiting
ATTEMPTS = 5  # of each request, with growing pauses
_PIECE_BYTES = 1 << 23  # a connection that drops loses no more than this
_UPLOAD_BYTES = 1 << 26
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Stamp(NamedTuple):
    size: int
    modified: float


class NoSuchObject(DataError):
    pass


def endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def _file_system(key: str) -> Any:
    settings = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
    return _connected(key.partition("/")[0], settings)


@lru_cache(maxsize=16)
def _connected(bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    """AWS's library finds the credentials. A change to the `settings` needs a new connection."""
    from pyarrow import fs

    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint(),
        region=region if endpoint() else fs.resolve_s3_region(bucket),
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        allow_delayed_open=True,  # a small file then takes one request, not three
    )


@contextmanager
def _trying(action: str, key: str) -> Iterator[Any]:
    from pyarrow import ArrowException

    try:
        yield _file_system(key)
    except FileNotFoundError:
        raise NoSuchObject(f"{SCHEME}{key} does not exist.") from None
    except (OSError, ArrowException) as error:
        cause = re.sub(r"://[^/\s]*@", "://", str(error)).rstrip(".")
        for secret in filter(None, map(os.environ.get, _SECRETS)):
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        raise DataError(
            f"Could not {action} {SCHEME}{key}: {cause}. Check the bucket, your AWS credentials "
            "and AWS_ENDPOINT_URL."
        ) from None


def stamp_of(key: str) -> Stamp | None:
    """None unless an object has exactly this key."""
    with _trying("find", key) as s3:
        found = s3.get_file_info(key)
    return Stamp(found.size, found.mtime.timestamp()) if found.is_file else None


def objects_in(folder: str, *, recursive: bool = True) -> dict[str, Stamp]:
    from pyarrow.fs import FileSelector

    with _trying("list", folder) as s3:
        found = s3.get_file_info(FileSelector(folder, allow_not_found=True, recursive=recursive))
    files = {each.path: Stamp(each.size, each.mtime.timestamp()) for each in found if each.is_file}
    # Some programs mark a folder with an empty object of its name.
    folders = {key[:end] for key in files for end, mark in enumerate(key) if mark == "/"}
    return {key: stamp for key, stamp in files.items() if key not in folders}


def read(key: str) -> bytes | None:
    with suppress(NoSuchObject), _trying("read", key) as s3, s3.open_input_file(key) as source:
        return bytes(source.read())
    return None


def download(key: str, path: Path) -> None:
    """A large object takes several requests, between which it might be replaced."""
    with _trying("download", key) as s3, s3.open_input_file(key) as source, path.open("wb") as file:
        while piece := source.read(_PIECE_BYTES):
            file.write(piece)
        if source.size() > _PIECE_BYTES:
            with s3.open_input_file(key) as again:
                if again.metadata().get("ETag") != source.metadata().get("ETag"):
                    raise OSError("it was replaced meanwhile")


def write(key: str, content: bytes) -> None:
    with _trying("write", key) as s3, s3.open_output_stream(key, compression=None) as stream:
        stream.write(content)


def upload(path: Path, key: str) -> None:
    """pyarrow's `copy_files` won't do, since it ignores a failure of the last request."""
    from pyarrow import memory_map

    def send() -> None:
        with (
            _trying("write", key) as s3,
            memory_map(str(path)) as file,
            s3.open_output_stream(key, compression=None) as stream,
        ):
            while piece := file.read_buffer(min(_UPLOAD_BYTES, file.size() - file.tell())):
                stream.write(piece)
                stream.flush()  # or the whole file would wait in memory

    # Out of Ctrl-C's reach, since a stream that is closed halfway becomes an object.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(send).result()


def delete(key: str) -> None:
    with suppress(NoSuchObject), _trying("delete", key) as s3:
        s3.delete_file(key)
