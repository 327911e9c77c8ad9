# A small head on AWS, and spot GPU workers that scale from zero. Fill in ImageId below, and then,
# from the root of this checkout:
#   pip install boto3
#   ray up cluster/aws.yaml
#   ray submit cluster/aws.yaml cluster/submit.py -- --space movielens
# This file has been checked against Ray's schema only. See docs/clusters.md.
cluster_name: dcap-study
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  # Otherwise `ray down` only stops the head, and its disk goes on costing money.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It prepares the data and keeps the run folder, so it is on demand, and trains nothing.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # Ray's default image is Ubuntu 18.04, whose glibc is too old for torch. This prints the id of
      # Ubuntu 24.04 with NVIDIA's driver:
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text --name \
      #     /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      ImageId: &image ami-FILL-IN
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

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
  # Ray refuses a node whose Python is of another patch release, so uv brings exactly this one.
  - >-
    command -v dcap-study || (cd ~/dcap-study && curl -LsSf https://astral.sh/uv/install.sh | sh &&
    ~/.local/bin/uv venv --clear --python 3.11.14 ~/dcap-env &&
    ~/.local/bin/uv pip install --python ~/dcap-env --constraint constraints.txt
    --editable '.[cluster,trees]' boto3 &&
    echo 'export PATH=~/dcap-env/bin:$PATH' >> ~/.bashrc)
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
