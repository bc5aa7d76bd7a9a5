# A cluster for Ray's autoscaler on AWS. docs/clusters.md says how to use it.
cluster_name: temporal-tradeoff
max_workers: 32
upscaling_speed: 10.0
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # Spot instances cannot be stopped and started again.
  # Ray's default security group admits SSH only, and the dashboard listens on the head's loopback.

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: ray
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env MLFLOW_DISABLE_TELEMETRY=true
    # Results written under /results are on the head's disk, and outlive the container.
    - --volume /home/ubuntu/results:/results

head_node_type: head
available_node_types:
  head:
    # On demand, because the driver runs here. With no CPUs it gets no task and no actor.
    resources: { CPU: 0 }
    min_workers: 0
    max_workers: 0
    node_config:
      InstanceType: m7i.xlarge
      # The current Ubuntu 24.04 with Docker and NVIDIA's drivers. Ray's default image is Ubuntu 18.04.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 200, VolumeType: gp3 }
  worker:
    # A lost worker costs only the seconds of work that it had in hand.
    resources: { CPU: 16 }
    min_workers: 0
    max_workers: 32
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      InstanceMarketOptions: { MarketType: spot }
  gpu-worker:
    # Started only for a design whose [resources] ask for a GPU.
    resources: { CPU: 4, GPU: 1 }
    min_workers: 0
    max_workers: 4
    docker:
      worker_image: rayproject/ray:2.61.0-py311-gpu
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token # From `ray get-auth-token --generate`.

initialization_commands:
  - install -d -m 0777 /home/ubuntu/results

# Left out, these would default to a nightly Ray and a dashboard on every interface.
setup_commands:
  - pip install "ray[default]==2.61.0"
head_setup_commands:
  - pip install "boto3>=1.36,<2"
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  # With gRPC's fork support, the head fails some ray:// connections.
  - >-
    GRPC_ENABLE_FORK_SUPPORT=0 ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
