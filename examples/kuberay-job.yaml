# A KubeRay job. Build an image that has ipad-drive and your planner's libraries, and create the
# volume claim, which holds the checkpoint and the results. Only the head mounts it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ipad-regress
spec:
  entrypoint: >-
    ipad regress all --planner /runs/model.safetensors --baseline /runs/baseline.json
    --address auto --device cuda --workers 8 --out /runs/gate
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: YOUR-IMAGE
              resources: {limits: {cpu: 2, memory: 8Gi}}
              volumeMounts: [{name: runs, mountPath: /runs}]
          volumes: [{name: runs, persistentVolumeClaim: {claimName: ipad-runs}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR-IMAGE
                resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
