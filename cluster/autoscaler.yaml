# A CPU head on Azure, and MI300X nodes that exist only while a sweep can use them.
# Build cluster/Dockerfile, push it, and name it under `docker`. Then:
#
#   ray up cluster/autoscaler.yaml
#   ray dashboard cluster/autoscaler.yaml      # forwards port 8265, for `ray job submit`
#
# For another cloud, change `provider`, each `node_config`, and `head_setup_commands`.
cluster_name: gemm-sweep
max_workers: 4
idle_timeout_minutes: 2

provider:
  type: azure
  location: eastus2
  resource_group: gemm-sweep
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/gemm-sweep:latest
  container_name: gemm-sweep
  worker_run_options:
    - --device=/dev/kfd
    - --device=/dev/dri
    - --group-add=video
    - --security-opt=seccomp=unconfined  # ROCm places memory on NUMA nodes

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}
    node_config:
      azure_arm_parameters:
        vmSize: Standard_D4s_v3
        imagePublisher: microsoft-dsvm
        imageOffer: ubuntu-2204
        imageSku: 2204-gen2
        imageVersion: latest
        osDiskSize: 256
  mi300x:
    min_workers: 0
    max_workers: 4
    # The autoscaler cannot look into a node that is not up. --arch and --accelerator need the type.
    resources: {CPU: 96, GPU: 8, "accelerator_type:AMD-Instinct-MI300X-OAM": 1}
    node_config:
      azure_arm_parameters:
        vmSize: Standard_ND96isr_MI300X_v5
        imagePublisher: microsoft-dsvm
        imageOffer: ubuntu-hpc
        imageSku: 2204-rocm
        imageVersion: latest
        osDiskSize: 256

initialization_commands:
  - sudo usermod -aG docker "$USER"
# Left out, these would default to installing a nightly Ray over the image's.
setup_commands: []
worker_setup_commands: []
head_setup_commands:
  - >-
    pip install azure-common==1.1.28 azure-core==1.35.0 azure-identity==1.23.1
    azure-mgmt-compute==35.0.0 azure-mgmt-network==29.0.0 azure-mgmt-resource==24.0.0
    azure-mgmt-resource-deployments==2.0.0 msrestazure==0.6.4.post1

# `ray up` runs these again on a node that is already up, inside that node's own container.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address="$RAY_HEAD_IP:6379"
