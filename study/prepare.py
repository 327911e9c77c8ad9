"""Encode a study's data, and print its counts as JSON."""

import argparse
import json

from study.commands import shell
from study.commands.arguments import add_study_flags, spec_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    spec = spec_from(arguments)

    from data.prepare import prepare
    from study.commands.data_profile import profile_lines
    from study.watching.console import Console

    console = Console()
    with console.preparing() as progress:
        dataset = prepare(spec.settings.data, progress=progress)
    console.note("\n".join(profile_lines(dataset.profile)))
    for key, reason in dataset.reasons.items():
        if reason:
            value = dataset.options.model_dump(exclude_defaults=True).get(key)
            console.note(f"Guessed {key}: {json.dumps(value, ensure_ascii=False)} ({reason}).")
    for warning in dataset.warnings:
        console.note(f"Warning: {warning}")
    print(json.dumps(dataset.summary(), indent=2))


if __name__ == "__main__":
    shell.main("prepare")
