# No runtime serves this format.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat: {name: unheard-of}
      storageUri: s3://models/iris
