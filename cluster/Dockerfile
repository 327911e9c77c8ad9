# The image for rayjob.yaml. From the root of this checkout:
#   docker build --file cluster/Dockerfile --tag REGISTRY/dcap-study:1 .
# torch's wheels bring CUDA, so a node needs only NVIDIA's driver and device plugin.
FROM python:3.11.14-slim-bookworm

# g++ compiles the CPU kernels, and KubeRay's health checks call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# GKE mounts NVIDIA's driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

WORKDIR /opt/dcap-study
COPY pyproject.toml constraints.txt README.md ./
COPY study study
COPY data data
COPY models models
COPY reports reports
COPY searchspaces searchspaces
# Not into a virtual environment: KubeRay may start Ray in a login shell, which resets PATH.
RUN pip install --no-cache-dir --constraint constraints.txt '.[cluster,trees]'

RUN useradd --create-home --uid 1000 study
USER 1000
WORKDIR /home/study
