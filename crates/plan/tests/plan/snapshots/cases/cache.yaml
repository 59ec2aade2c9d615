# A cached model on one node, and a service that uses it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: inferenceservice-config
data:
  localModel: '{"enabled": true, "jobNamespace": "kserve-localmodel-jobs"}'
---
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {gpu: present, kubernetes.io/hostname: a}
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelNodeGroup
metadata:
  name: gpu
spec:
  storageLimit: 10Gi
  persistentVolumeSpec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 10Gi}
    local: {path: /models}
    nodeAffinity:
      required:
        nodeSelectorTerms: [{matchExpressions: [{key: gpu, operator: Exists}]}]
  persistentVolumeClaimSpec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 10Gi}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: LocalModelCache
metadata:
  name: iris
spec:
  sourceModelUri: s3://models/iris
  modelSize: 1Gi
  nodeGroups: [gpu]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
