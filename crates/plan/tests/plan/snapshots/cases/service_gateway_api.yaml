# HTTPRoutes in place of an Ingress.
apiVersion: v1
kind: ConfigMap
metadata:
  name: inferenceservice-config
data:
  ingress: '{"enableGatewayApi": true, "kserveIngressGateway": "kserve/kserve-ingress-gateway", "ingressGateway": "knative-serving/knative-ingress-gateway", "ingressDomain": "example.com", "additionalIngressDomains": ["example.org"], "pathTemplate": "/serving/{{ .Namespace }}/{{ .Name }}"}'
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: kserve-ingress-gateway
  namespace: kserve
spec:
  gatewayClassName: envoy
  listeners: [{name: http, port: 80, protocol: HTTP}]
status:
  addresses: [{type: IPAddress, value: 192.0.2.1}]
  conditions: [{type: Programmed, status: "True"}]
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
spec:
  predictor:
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
