# A study as a job of KubeRay 1.5.1 or later, with GPU workers that scale from zero. Build the
# image from cluster/Dockerfile and name it below, create the volume claim dcap-study-runs, and:
#   kubectl apply -f cluster/rayjob.yaml
# It has not been run on Kubernetes. See docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dcap-study
spec:
  entrypoint: python -m study.run --space movielens --out /runs/movielens
  shutdownAfterJobFinishes: true
  backoffLimit: 3            # a new attempt goes on in the same folder
  rayClusterSpec:
    # Ray does not start without a token. KubeRay makes one only if both of these are given.
    rayVersion: "2.61.0"     # as in constraints.txt
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 1000}   # lets the image's user write to the volume
          containers:
            - name: head
              image: &image registry.example/dcap-study:1
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            # The run folder outlives the job here. Only the head needs it.
            - name: runs
              persistentVolumeClaim: {claimName: dcap-study-runs}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
