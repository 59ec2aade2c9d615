# The sidecar.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    logger: {mode: all, url: "http://sink.default"}
    batcher: {maxBatchSize: 8, maxLatency: 100}
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
