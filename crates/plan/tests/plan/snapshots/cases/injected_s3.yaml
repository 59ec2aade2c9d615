# The initializer, with credentials by reference.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
  annotations:
    serving.kserve.io/s3-endpoint: minio:9000
secrets: [{name: s3}]
---
apiVersion: v1
kind: Secret
metadata:
  name: s3
data: {AWS_ACCESS_KEY_ID: aWQ=, AWS_SECRET_ACCESS_KEY: a2V5}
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
