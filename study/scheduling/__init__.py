"""Runs the trials that a plan asks for, under Ray Tune or in this process. Ray stays in here."""

import os


def is_ray_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
