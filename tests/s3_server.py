"""A real S3 server, behind a network that can fail. AWS's libraries probe other hosts, so these
tests run only in tests/loopback-only."""

import itertools
import logging
import socket
import threading
from contextlib import contextmanager, suppress

import boto3
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

from benchmarks.scratch_cluster import is_isolated
from tests.programs import unavailable

SECRETS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUPFORATEST00",
    "AWS_SECRET_ACCESS_KEY": "a/made+up/secret",
    "AWS_SESSION_TOKEN": "a-made-up-token",
}
_numbers = itertools.count()


class Network:
    """Passes connections on to the server, and cuts them as it is told."""

    def __init__(self, server_port):
        self._server_port, self._listener = server_port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cuts = {"up": 0, "down": 0}  # how many more to cut, each after `cut_after` bytes
        self.cut_after, self.requests = 0, []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self._server_port))
                for way in ((client, server, "up"), (server, client, "down")):
                    threading.Thread(target=self._pass_on, args=way, daemon=True).start()

    def _pass_on(self, source, sink, way):
        passed = 0
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                if way == "up" and piece.startswith((b"GET /", b"PUT /", b"DELETE /")):
                    self.requests.append(piece.partition(b" HTTP/")[0].decode())
                if (passed := passed + len(piece)) > self.cut_after and self.cuts[way] > 0:
                    self.cuts[way] -= 1
                    break
                sink.sendall(piece)
        for each in (source, sink):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        source.close()

    @contextmanager
    def down(self):
        self.cut_after, self.cuts["up"] = 0, 10**9
        try:
            yield
        finally:
            self.cuts["up"] = 0

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class Bucket:
    """It reaches the server through another library than the one under test, and directly."""

    def __init__(self, client, network):
        self._client, self.network, self.name = client, network, f"bucket-{next(_numbers)}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def __setitem__(self, key, content):
        self._client.put_object(Bucket=self.name, Key=key, Body=content)

    def plant(self, key, content):
        """Many times faster than a request."""
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(self.name, key, content)

    def __getitem__(self, key):
        return self._client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def __delitem__(self, key):
        self._client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self._client.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=self.name, Prefix=prefix).search("Contents[].Key")
        return [key for key in found if key and not key.endswith("/")]


@pytest.fixture(scope="module")
def s3_server():
    if not is_isolated():
        unavailable("run it through tests/loopback-only")
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    with pytest.MonkeyPatch.context() as patch:
        settings = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        for name, value in (SECRETS | settings).items():
            patch.setenv(name, value)
        (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
        network = Network(port := server.get_host_and_port()[1])
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{network.port}")
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}"), network
        network.close()
        server.stop()


@pytest.fixture
def bucket(s3_server):
    return Bucket(*s3_server)
