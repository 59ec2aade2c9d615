# A small chat model. On one machine: salver serve examples/chat.yaml
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
    name: smollm
  router:
    route: {}
