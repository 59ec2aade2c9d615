# The gateway schedules decode groups and prefill pods, which sleep together.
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
  parallelism: {pipeline: 2}
  worker: {containers: [{name: main}]}
  prefill: {replicas: 2}
  router: {scheduler: {}}
