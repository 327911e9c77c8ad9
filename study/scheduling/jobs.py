"""Whether this process was started by `ray job submit`. It is asked before Ray is imported."""

import os


def is_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
