# salver serve examples/iris.yaml
#
# On a cluster, copy the iris folder to a bucket or a volume, and give its s3:// or pvc:// URI.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    model:
      modelFormat:
        name: sklearn
      storageUri: ./iris
