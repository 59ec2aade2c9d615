# A head and its workers.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: ray
spec:
  supportedModelFormats: [{name: huggingface}]
  containers:
  - {name: kserve-container, image: example.com/ray:1}
  workerSpec:
    pipelineParallelSize: 2
    tensorParallelSize: 1
    containers:
    - {name: worker-container, image: example.com/ray:1}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: llama
  annotations:
    serving.kserve.io/autoscalerClass: none
spec:
  predictor:
    model:
      modelFormat: {name: huggingface}
      runtime: ray
      storageUri: pvc://models/llama
    workerSpec: {pipelineParallelSize: 2, tensorParallelSize: 2}
