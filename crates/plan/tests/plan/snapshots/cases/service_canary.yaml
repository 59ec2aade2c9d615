# A named canary beside the stable predictor.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
  canary:
  - trafficPercent: 20
    predictor:
      name: next
      model:
        modelFormat: {name: sklearn}
        storageUri: s3://models/iris-2
