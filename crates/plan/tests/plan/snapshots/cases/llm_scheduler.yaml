# A scheduler, its pool and a managed route.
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
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model: {uri: "hf://org/model", name: org/model}
  router: {scheduler: {}, route: {}, gateway: {}}
