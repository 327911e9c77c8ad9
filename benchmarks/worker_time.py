"""Where the workers' time went in a study that ran without a break.

    python -m benchmarks.worker_time RUN

Every worker counts from the first trial's start to the last one's end, busy or not.
"""

import sys

from study.store.folder import RunFolder


def main(run: str) -> None:
    records = RunFolder(run).records()
    span = max(each.finished for each in records) - min(each.started for each in records)
    workers = len({each.worker for each in records})
    steps = sum(each.step_seconds for each in records)
    training = sum(each.seconds for each in records)
    busy = sum(each.finished - each.started for each in records)
    print(f"{len(records)} trials on {workers} workers in {span:.0f} s")
    for name, seconds in {
        "training steps": steps,
        "validation": training - steps,
        "building, reporting and testing": busy - training,
        "between trials, and idle at the end": workers * span - busy,
    }.items():
        print(f"{seconds / (workers * span):6.1%}  {name}")


if __name__ == "__main__":
    main(sys.argv[1])
