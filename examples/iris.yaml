# salver serve examples/iris.yaml
#
# On a cluster, copy the iris folder to a bucket or a volume, and give its s3:// or pvc:// URI.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations:
    # The body of the curl line that `salver serve` prints.
    salver.dev/example-request: '{"instances": [[6.8, 2.8, 4.8, 1.4], [5.0, 3.4, 1.5, 0.2]]}'
spec:
  predictor:
    model:
      modelFormat:
        name: sklearn
      storageUri: ./iris
