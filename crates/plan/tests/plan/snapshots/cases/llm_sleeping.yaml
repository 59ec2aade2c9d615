# An LLM on a cluster with the gateway.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: salver-gateway
  namespace: kserve
  labels: {kubernetes.io/service-name: salver-gateway}
addressType: IPv4
endpoints: [{addresses: [10.0.0.1]}]
---
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
  annotations:
    salver.dev/scale-to-zero: "true"
spec:
  model: {uri: "hf://org/model", name: org/model}
  replicas: 1
