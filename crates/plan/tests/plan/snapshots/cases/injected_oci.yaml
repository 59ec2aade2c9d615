# A model in an image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: inferenceservice-config
data:
  storageInitializer: '{"enableModelcar": true, "memoryRequest": "100Mi", "memoryLimit": "1Gi", "cpuRequest": "100m", "cpuLimit": "1"}'
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: oci://example.com/iris:1
