# A sweep on Kubernetes, with MI300X and MI355X pods that exist only while it can use them.
# Needs KubeRay, and AMD's device plugin and node labeller. Set the image and the bucket, then:
#
#   kubectl create configmap gemm-sweep-inputs --from-file=workload.yaml
#   kubectl create secret generic gemm-sweep-store \
#       --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gemm-sweep
spec:
  # Naming both models starts both groups. The head is deleted with the job, so -o is a URI.
  entrypoint: >-
    python -m sweep run /inputs/workload.yaml -o s3://my-bucket/gemm-sweep/run1
    --accelerator MI300X --accelerator MI355X
  backoffLimit: 2  # a retry resumes from -o
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 60
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/gemm-sweep:latest
              resources:
                limits: {cpu: "4", memory: 16Gi}
              # The driver alone reads the inputs and writes the results.
              envFrom:
                - secretRef: {name: gemm-sweep-store}
              volumeMounts:
                - {name: inputs, mountPath: /inputs}
          volumes:
            - name: inputs
              configMap: {name: gemm-sweep-inputs}
    workerGroupSpecs:
      - groupName: mi300x
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams:
          # The autoscaler cannot look into a pod that is not up, so it is told the type.
          resources: '"{\"accelerator_type:AMD-Instinct-MI300X-OAM\": 1}"'
        template:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:  # the whole GPU, and its virtual function
                        - {key: amd.com/gpu.device-id, operator: In, values: ["74a1", "74b5"]}
            tolerations: &tolerations
              - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
            containers: &workers
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "32", memory: 256Gi, amd.com/gpu: "8"}
      - groupName: mi355x
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams:
          resources: '"{\"accelerator_type:AMD-Instinct-MI355X-OAM\": 1}"'
        template:
          spec:
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions:  # the whole GPU, and its virtual function
                        - {key: amd.com/gpu.device-id, operator: In, values: ["75a3", "75b3"]}
            tolerations: *tolerations
            containers: *workers
