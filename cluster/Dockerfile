# One image for every node. From the repository's root:  docker build -f cluster/Dockerfile -t twbr .
FROM python:3.11-slim

# gcc builds the learner's kernels on each node. Ray's autoscaler needs ssh and rsync, and KubeRay's probes need wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# For GPUs:  --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /opt/twbr
COPY constraints.txt ./
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md ./
COPY twbr_rllib twbr_rllib
COPY tune_configs tune_configs
COPY analysis analysis
# boto3 is for the autoscaler on AWS, and for an MLflow server that keeps its artifacts on S3.
RUN pip install --no-cache-dir --constraint constraints.txt . boto3

# Pass tokens and keys to the container when it starts. Anyone who can pull an image can read its variables.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
WORKDIR /root
CMD ["twbr", "--help"]
