# All three components, each with its own scaling.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 5
    scaleMetric: memory
    scaleTarget: 70
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
  transformer:
    containers:
    - {name: kserve-container, image: example.com/transformer:1}
  explainer:
    containers:
    - {name: kserve-container, image: example.com/explainer:1}
