# With the gateway, a service may scale to zero.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: salver-gateway
  namespace: kserve
  labels: {kubernetes.io/service-name: salver-gateway}
addressType: IPv4
endpoints: [{addresses: [10.0.0.1]}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
    minReplicas: 0
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
