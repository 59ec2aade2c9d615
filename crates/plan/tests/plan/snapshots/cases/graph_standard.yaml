# A router as a Deployment.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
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
spec:
  minReplicas: 2
  maxReplicas: 3
  timeout: 20
  nodes:
    root:
      routerType: Sequence
      steps:
      - {name: first, serviceName: iris}
      - {name: second, serviceUrl: "http://other.example.com/predict", data: $response}
