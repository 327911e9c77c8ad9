"""Tells an S3 URL from a path. Within this package, a `key` begins with its bucket."""

import os
import re

from data.errors import DataError

SCHEME = "s3://"
_BUCKET = re.compile(r"[A-Za-z0-9][\w.-]*")


def is_url(path: str | os.PathLike[str]) -> bool:
    """It also knows a URL that has been through `pathlib`, which joins the two slashes."""
    return os.fspath(path).replace(os.sep, "/").startswith("s3:/")


def key_of_url(url: str | os.PathLike[str]) -> str:
    text = os.fspath(url).replace(os.sep, "/").removeprefix("s3:").strip("/")
    # The message leaves the URL out, since it may hold a secret.
    if not _BUCKET.fullmatch(text.partition("/")[0]) or re.search(r"[?&](X-Amz-|Signature)", text):
        raise DataError(
            "An S3 URL must have the form s3://BUCKET/KEY, without credentials. Give those in "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
        )
    return plain_key(text)


def plain_key(key: str) -> str:
    """S3 allows keys that would lead out of the folder which holds their copies."""
    if {"", ".", ".."} & set(key.replace(os.sep, "/").split("/")):
        raise DataError(f"{SCHEME}{key} has '.', '..' or '//' in its path, which is not supported.")
    return key


def spelt(path: str | os.PathLike[str]) -> str:
    """A path as it is, and a URL in its one spelling."""
    return SCHEME + key_of_url(path) if is_url(path) else os.fspath(path)
