# One Deployment, with an adapter.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model:
    uri: hf://org/model
    name: org/model
    lora:
      adapters: [{name: sql, uri: "hf://org/sql"}]
  replicas: 2
