"""The server on a Ray cluster. It needs `pip install 'ray[serve]'`, and a model that all nodes see.

serve run --app-dir cluster ray_serve:build run=/shared/live replicas=4
"""

from ray import serve

import study


def build(arguments: dict[str, str]) -> serve.Application:
    def app() -> object:  # called in each replica, which follows the folder on its own
        return study.create_app(arguments["run"])

    deployment = serve.deployment(
        serve.ingress(app)(),
        name="dcap-study",
        num_replicas=int(arguments.get("replicas", 2)),
        ray_actor_options={"num_cpus": 1},
    )
    return deployment.bind()
