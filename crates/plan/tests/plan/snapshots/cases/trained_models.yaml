# Two models, of which one fits.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: server
spec:
  supportedModelFormats: [{name: sklearn, autoSelect: true}]
  protocolVersions: [v2]
  containers: [{name: kserve-container, image: example.com/server:1}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      protocolVersion: v2
      resources: {limits: {memory: 1Gi}, requests: {memory: 1Gi}}
---
apiVersion: serving.kserve.io/v1alpha1
kind: TrainedModel
metadata:
  name: first
spec:
  inferenceService: iris
  model: {storageUri: "s3://models/first", framework: sklearn, memory: 768Mi}
---
apiVersion: serving.kserve.io/v1alpha1
kind: TrainedModel
metadata:
  name: second
spec:
  inferenceService: iris
  model: {storageUri: "s3://models/second", framework: sklearn, memory: 768Mi}
