apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: sklearn}
      protocolVersion: v2
      storageUri: http://models/model.joblib
      resources:
        requests: {cpu: 100m, memory: 256Mi}
