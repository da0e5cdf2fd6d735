# A sweep on Kubernetes, with KubeRay 1.6 or later. It starts a cluster, runs the sweep, and removes the cluster.
#
# Put study.yaml with its data and code on a ReadWriteMany volume, whose claim is called twbr-study. Fill in the image,
# then:  kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: twbr-study
spec:
  # SQLite is unsafe on a shared volume. With an MLflow server, drop --no-mlflow and name it in the secret below.
  entrypoint: >-
    twbr sweep /study/study.yaml resources.max_concurrent_trials=256
    --address auto --out /study/results --cache-dir /study/cache --no-mlflow
  backoffLimit: 3  # after the loss of the head, a new cluster resumes the sweep
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # the operator makes the token, and keeps it in a secret
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "2"  # of 4: the driver and Ray use the rest
      template:
        spec:
          containers:
            - name: head
              image: &image REGISTRY/twbr:TAG  # built from cluster/Dockerfile
              envFrom: &credentials
                - secretRef: {name: twbr-credentials, optional: true}  # AWS_ACCESS_KEY_ID, MLFLOW_TRACKING_URI, ...
              volumeMounts: &mounts
                - {name: study, mountPath: /study}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
          volumes: &volumes
            - name: study
              persistentVolumeClaim: {claimName: twbr-study}
    workerGroupSpecs:
      - groupName: trials
        replicas: 1
        minReplicas: 1
        maxReplicas: 16
        rayStartParams:
          num-cpus: "16"
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                volumeMounts: *mounts
                resources:
                  requests: {cpu: "16", memory: 24Gi}
                  limits: {cpu: "16", memory: 24Gi}
            volumes: *volumes
