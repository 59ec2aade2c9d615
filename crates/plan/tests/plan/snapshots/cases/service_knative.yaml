# Knative mode, with a transformer and a route by path.
apiVersion: v1
kind: ConfigMap
metadata:
  name: inferenceservice-config
data:
  ingress: '{"ingressGateway": "knative-serving/knative-ingress-gateway", "localGateway": "knative-serving/knative-local-gateway", "localGatewayService": "knative-local-gateway.istio-system.svc.cluster.local", "ingressDomain": "example.com", "pathTemplate": "/serving/{{ .Namespace }}/{{ .Name }}"}'
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations:
    serving.kserve.io/deploymentMode: Knative
spec:
  predictor:
    minReplicas: 0
    containerConcurrency: 4
    timeout: 30
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
  transformer:
    containers:
    - {name: kserve-container, image: example.com/transformer:1}
  explainer:
    containers:
    - {name: kserve-container, image: example.com/explainer:1}
