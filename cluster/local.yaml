# Your own machines as a Ray cluster. Fill in the addresses and the login, then, from the root of
# this checkout:
#   ray up cluster/local.yaml
#   ray submit cluster/local.yaml cluster/submit.py -- --space movielens
# Each machine needs ssh, rsync, and a python3 of 3.11 or later that is the same on all of them, down
# to the patch release. See docs/clusters.md.
cluster_name: dcap-study

provider:
  type: local
  head_ip: 192.0.2.1
  worker_ips: [192.0.2.2, 192.0.2.3]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519

# Named one by one, since the launcher would read all of .venv and runs/ to see if they changed.
file_mounts:
  ~/dcap-study/study: study
  ~/dcap-study/data: data
  ~/dcap-study/models: models
  ~/dcap-study/reports: reports
  ~/dcap-study/searchspaces: searchspaces
  ~/dcap-study/pyproject.toml: pyproject.toml
  ~/dcap-study/constraints.txt: constraints.txt
  ~/dcap-study/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - >-
    command -v dcap-study || (cd ~/dcap-study && python3 -m venv ~/dcap-env &&
    ~/dcap-env/bin/pip install --constraint constraints.txt --editable '.[cluster,trees]' &&
    echo 'export PATH=~/dcap-env/bin:$PATH' >> ~/.bashrc)

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
