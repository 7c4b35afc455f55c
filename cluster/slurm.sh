#!/bin/bash
# A sweep on every GPU of a Slurm allocation. The arguments are those of `sweep run`:
#
#   sbatch --nodes 4 cluster/slurm.sh workload.yaml -o runs/workload
#
# Submit it from a Python environment that holds gemm-sweep and that every node can read.
#SBATCH --job-name=gemm-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --no-kill
set -euo pipefail

scratch=$(mktemp -d /tmp/sweep-XXXXXX)
port=$((20000 + SLURM_JOB_ID % 10000))

finish() {
    # shellcheck disable=SC2046  # one word per process id
    kill $(jobs -p) 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap finish EXIT

# Others can reach these ports, so the job gets a token of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0

# Slurm names the GPUs in ROCR_VISIBLE_DEVICES, which Ray refuses unless this is set too.
export HIP_VISIBLE_DEVICES=''

# Without this file in its home, the head would probe cloud metadata addresses.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
PYTHONUSERBASE=$(python -c 'import site; print(site.getuserbase())') HOME=$scratch \
    ray start --head --block --port "$port" --temp-dir "$scratch" \
    --num-cpus 0 --num-gpus 0 --include-dashboard false --object-store-memory 500000000 \
    --min-worker-port 0 --max-worker-port 0 >/dev/null &
head_pid=$!
until [[ -s $scratch/ray_current_cluster ]]; do
    if ! kill -0 "$head_pid" 2>/dev/null; then
        echo "Ray's head did not start on port $port; its messages are above" >&2
        exit 2
    fi
    sleep 0.5
done
address=$(<"$scratch/ray_current_cluster")

# HIP counts from 0 within ROCr's list, so Slurm's other copies of that list would hide GPUs.
# A node that fails leaves the others running.
# shellcheck disable=SC2016  # expanded on each node
srun --kill-on-bad-exit=0 --wait=0 --no-kill bash -c '
    unset CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
    HIP_VISIBLE_DEVICES=$(seq -s, 0 $((SLURM_GPUS_ON_NODE - 1))) \
        exec ray start --block --address "$0" --num-gpus "$SLURM_GPUS_ON_NODE" \
        --object-store-memory 500000000 --min-worker-port 0 --max-worker-port 0 \
        --dashboard-agent-listen-port 0 >/dev/null' "$address" &

# Nodes that load Python from a shared disk can take longer to join than a sweep waits for them.
python - "$address" "$SLURM_JOB_NUM_NODES" $! <<'PYTHON'
import sys, time, psutil, ray
address, nodes, srun_pid = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
ray.init(address, logging_level="error", log_to_driver=False)
deadline_s = time.monotonic() + 300
while len(ray.nodes()) <= nodes and time.monotonic() < deadline_s:
    if not psutil.pid_exists(srun_pid):
        sys.exit("srun has ended, so no node will join; its messages are above")
    time.sleep(0.5)
PYTHON

python -m sweep run --address "$address" "$@"
