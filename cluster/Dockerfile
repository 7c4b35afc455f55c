# One image for the head and the workers, since Ray needs the same versions on both.
# From the checkout's root:  docker build -f cluster/Dockerfile -t REGISTRY/gemm-sweep:TAG .
# Winners hold for one library build, so choose the ROCm release that your application runs on.
ARG ROCM_IMAGE=rocm/dev-ubuntu-24.04:7.2.4-complete
FROM ${ROCM_IMAGE}

# Ray's cluster launcher copies files with rsync, and reaches workers from the head by ssh.
# KubeRay's probes run wget, up to version 1.5.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client python3-venv rsync wget \
    && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/venv/bin:${PATH} \
    ROCM_PATH=/opt/rocm \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_worker_niceness=0

# ray[default] serves `ray job submit`. Without ROCm's amdsmi package, Ray sees no AMD GPU.
ARG RAY_VERSION=2.61.0
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir "ray[default]==${RAY_VERSION}" /opt/rocm/share/amd_smi

COPY pyproject.toml README.md /opt/gemm-sweep/
COPY sweep /opt/gemm-sweep/sweep
COPY actors /opt/gemm-sweep/actors
RUN pip install --no-cache-dir /opt/gemm-sweep

WORKDIR /root
CMD ["sweep", "doctor"]
