# A Ray cluster on AWS that grows to 256 CPUs on spot instances. Fill in the values in capitals, then:
#
#   ray get-auth-token --generate > /dev/null
#   ray up cluster/autoscaler.yaml
#   ray dashboard cluster/autoscaler.yaml &     # a tunnel to the head
#   twbr sweep study.yaml resources.max_concurrent_trials=256 --address http://127.0.0.1:8265 --out s3://BUCKET/study
#   ray down cluster/autoscaler.yaml
cluster_name: twbr
auth_mode: token  # `ray up` copies this machine's token to the nodes
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: REGISTRY/twbr:TAG  # built from cluster/Dockerfile
  container_name: twbr

# One instance family, so that a run which moves to another node goes on with the same arithmetic.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4}  # of 8: the driver, Ray and the copy to MLflow use the rest
    node_config:
      InstanceType: m7a.2xlarge
      IamInstanceProfile: {Name: HEAD_PROFILE}  # may use the bucket, and start workers
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      InstanceType: c7a.8xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: WORKER_PROFILE}  # may use the bucket
      BlockDeviceMappings: *disk

# The image has everything. Ray's default commands would install other versions.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --autoscaling-config="$HOME/ray_bootstrap_config.yaml"
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address="$RAY_HEAD_IP:6379"
