from study.scheduling.on_ray.tuner import run_on_ray as run_on_ray
