# A study as a KubeRay job, with GPU workers that scale from zero. It has not been run on
# Kubernetes: only its study command is checked. See docs/clusters.md.
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dcap-study
spec:
  entrypoint: python -m study.run --space movielens --out /runs/movielens
  shutdownAfterJobFinishes: true
  backoffLimit: 3            # a new attempt goes on in the same folder
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example/dcap-study   # yours, after `pip install '.[cluster]'`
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
