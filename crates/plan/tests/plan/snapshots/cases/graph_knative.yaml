# A router as a Knative Service.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations:
    serving.kserve.io/deploymentMode: Knative
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
---
apiVersion: serving.kserve.io/v1alpha1
kind: InferenceGraph
metadata:
  name: pipeline
  annotations:
    serving.kserve.io/deploymentMode: Knative
spec:
  scaleMetric: rps
  scaleTarget: 5
  nodes:
    root:
      routerType: Sequence
      steps:
      - {name: first, serviceName: iris}
      - {name: second, serviceUrl: "http://other.example.com/predict", data: $response}
