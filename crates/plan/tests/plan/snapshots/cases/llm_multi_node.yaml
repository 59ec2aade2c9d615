# Data parallelism over a LeaderWorkerSet.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: chat
spec:
  model: {uri: "hf://org/model", name: org/model}
  parallelism: {data: 4, dataLocal: 2, tensor: 2}
  worker: {containers: [{name: main}]}
