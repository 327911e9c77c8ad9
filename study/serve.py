"""Serve a run's model over HTTP, and change to a new one when its folder is replaced."""

import argparse
import gc
import logging
import socket
from contextlib import suppress

from study.commands import shell
from study.commands.arguments import (
    add_log_flag,
    add_model_flags,
    add_negative_rate_flag,
    data_options,
    positive,
    seconds,
)
from study.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on; by default this machine only"
    )
    parser.add_argument(
        "--port", type=int, default=8000, metavar="N", help="8000 by default; 0 takes a free one"
    )
    add_log_flag(
        parser, "labelled rows, whose new files keep the model's past current; put it in quotes"
    )
    add_negative_rate_flag(parser, "the files of --log")
    parser.add_argument(
        "--poll", type=seconds, metavar="TIME", help="how often to look for new files (1s)"
    )
    parser.add_argument(
        "--max-rows", type=positive, metavar="N", help="the most rows in a request (10,000)"
    )
    parser.add_argument(
        "--max-megabytes", type=positive, metavar="N", help="the largest body of a request (8)"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="data.KEY=VALUE",
        help="the notation of the requests and the log, such as data.decimal=','; may be repeated",
    )


def execute(arguments: argparse.Namespace) -> None:
    from study.api import create_app, require_serve_extra

    require_serve_extra()
    with _bound(arguments.host, arguments.port) as listener:
        import torch
        import uvicorn

        import study.serving.server.app  # noqa: F401

        # More threads would wait for each other on so few rows. For more cores, start more servers.
        torch.set_num_threads(1)
        gc.freeze()  # or a full collection would go through all of torch, and hold up a request
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logger = logging.getLogger("study.serve")
        logger.setLevel(logging.INFO)
        given = {
            "poll_seconds": arguments.poll,
            "max_rows": arguments.max_rows,
            "max_megabytes": arguments.max_megabytes,
        }
        app = create_app(
            arguments.run,
            label=arguments.model,
            trust_code=arguments.trust_code,
            log=arguments.log or (),
            **{name: value for name, value in given.items() if value is not None},
            **data_options(arguments),
        )
        host, port = listener.getsockname()[:2]
        logger.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none")
        with suppress(KeyboardInterrupt):  # raised once the open requests have been answered
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Bound before the model is loaded, so that a port which is taken is reported at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from None
    # Or an answer's body would wait 40 ms for the acknowledgement of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


if __name__ == "__main__":
    shell.main("serve")
