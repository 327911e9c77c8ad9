"""Runs the trials that it is given, under Ray Tune or in this process. It knows no stage."""

import os


def is_ray_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
