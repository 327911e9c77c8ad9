"""Runs a command: reads its arguments, and turns its errors into a message and an exit status."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from study.errors import InputError, StudyError, input_errors
from study.signals import on_stop_signals

FAILED, BAD_INPUT, INTERRUPTED, READER_GONE = 1, 2, 130, 141


class _Once(argparse.Action):
    """Stores a flag's value. argparse would let a second one replace the first in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) is not self.default:
            parser.error(f"{option_string} is given twice, but takes one value")
        setattr(namespace, self.dest, values)


def main(name: str, words: Sequence[str] | None = None, program: str | None = None) -> NoReturn:
    """Runs the module `study.<name>`, which defines `add_arguments` and `execute`."""
    # OpenMP's threads spin while they wait. Beside other busy programs, that can make a step
    # thirty times slower. OpenMP reads this when torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    words = sys.argv[1:] if words is None else words
    program = program or f"python -m study.{name}"
    command = import_module(f"study.{name}")
    parser = argparse.ArgumentParser(program, description=command.__doc__, allow_abbrev=False)
    parser.register("action", None, _Once)
    command.add_arguments(parser)
    parser.set_defaults(command_line=f"{program} {shlex.join(words)}")
    arguments = parser.parse_args(words)
    try:
        with on_stop_signals(signal.default_int_handler), input_errors():
            command.execute(arguments)
        sys.stdout.flush()
    except (InputError, StudyError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # as after `| head`
        # Python flushes stdout once more on exit, and would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(READER_GONE)
    sys.exit(0)
