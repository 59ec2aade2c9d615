# What every case finds on its cluster. The runtimes outrank the catalogue's, which `salver render` adds to them.
apiVersion: v1
kind: List
items:
  - &runtime
    apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterServingRuntime
    metadata: {name: plain}
    spec:
      protocolVersions: [v1, v2]
      labels: {tier: runtime, from-runtime: "yes"}
      annotations: {tier: runtime, prometheus.kserve.io/port: "8082", prometheus.kserve.io/path: /stats}
      supportedModelFormats:
        - {name: sklearn, version: "1", autoSelect: true, priority: 10}
        - {name: xgboost, autoSelect: true, priority: 10}
        - {name: lightgbm, autoSelect: true, priority: 10}
        - {name: pmml, autoSelect: true, priority: 10}
        - {name: paddle, autoSelect: true, priority: 10}
        - {name: manual}
      containers:
        - name: kserve-container
          image: parity/plain:1
          args: ["--name={{.Name}}", "--format={{.Annotations.modelFormat}}"]
          env: [{name: A, value: runtime}, {name: B, value: runtime}]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}
  - <<: *runtime
    metadata: {name: ml, annotations: {serving.kserve.io/server-type: mlserver}}
    spec:
      protocolVersions: [v2]
      supportedModelFormats:
        - {name: sklearn, version: "1", autoSelect: true, priority: 20}
        - {name: xgboost, autoSelect: true, priority: 20}
        - {name: lightgbm}
        - {name: mlflow}
      containers:
        - {name: kserve-container, image: "parity/ml:1", env: [{name: CLASS, value: "{{.Labels.modelClass}}"}]}
  - <<: *runtime
    metadata: {name: torch, annotations: {serving.kserve.io/server-type: torchserve}}
    spec:
      protocolVersions: [v1, v2, grpc-v2]
      supportedModelFormats: [{name: pytorch, autoSelect: true, priority: 10}]
      containers:
        - {name: kserve-container, image: "parity/torch:1", args: ["{{.Labels.serviceEnvelope}}"]}
  - <<: *runtime
    metadata: {name: tf, annotations: {serving.kserve.io/server-type: tensorflow-serving}}
    spec:
      protocolVersions: [v1, grpc-v1]
      supportedModelFormats: [{name: tensorflow, autoSelect: true, priority: 10}]
      containers: [{name: kserve-container, image: "registry.test:5000/tf:1"}]
  - <<: *runtime
    metadata: {name: triton, annotations: {serving.kserve.io/server-type: tritonserver}}
    spec:
      protocolVersions: [v2, grpc-v2]
      supportedModelFormats: [{name: triton, autoSelect: true, priority: 10}, {name: onnx, autoSelect: true, priority: 10}]
      containers: [{name: kserve-container, image: "parity/triton:1", args: [serve]}]
  - <<: *runtime
    metadata: {name: hub, annotations: {serving.kserve.io/server-type: huggingfaceserver}}
    spec:
      protocolVersions: [v2, v1]
      supportedModelFormats: [{name: huggingface, autoSelect: true, priority: 10}]
      containers: [{name: kserve-container, image: "parity/hub:1"}]
  - <<: *runtime
    metadata: {name: vllm, annotations: {serving.kserve.io/server-type: vllmserver}}
    spec:
      supportedModelFormats: [{name: vLLM, autoSelect: true, priority: 10}]
      containers: [{name: kserve-container, image: "parity/vllm:1"}]
  - <<: *runtime
    metadata: {name: ray}
    spec: &ray
      protocolVersions: [v2, v1]
      supportedModelFormats: [{name: huggingface, autoSelect: true, priority: 11}]
      containers: [{name: kserve-container, image: "parity/ray:1", args: ["{{.Name}}"]}]
      workerSpec:
        pipelineParallelSize: 2
        tensorParallelSize: 1
        volumes: [{name: shm, emptyDir: {medium: Memory}}]
        containers: [{name: worker-container, image: "parity/ray:1", volumeMounts: [{name: shm, mountPath: /dev/shm}]}]
  - <<: *runtime
    metadata: {name: mp}
    spec:
      <<: *ray
      annotations: {multinode/executor-backend: mp}
      supportedModelFormats: [{name: huggingface}]
  # Refused: it ties with `plain`.
  - <<: *runtime
    metadata: {name: tied}

  - &storage
    apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterStorageContainer
    metadata: {name: vault}
    spec:
      supportedUriFormats: [{prefix: "vault://"}, {regex: "^https://vault\\.test/(.+)"}]
      container:
        name: storage-initializer
        image: parity/vault:1
        env: [{name: VAULT, value: "1"}, {name: HF_HUB_ENABLE_HF_TRANSFER, value: "0"}]
        resources: {limits: {memory: 4Gi}}
        securityContext: {runAsNonRoot: true}
  - <<: *storage
    metadata: {name: many}
    spec:
      supportedUriFormats: [{prefix: "many://"}, {prefix: "s3://many/"}]
      supportsMultiModelDownload: true
      container: {name: storage-initializer, image: "parity/many:1"}
  - <<: *storage
    metadata: {name: disabled}
    disabled: true
    spec:
      supportedUriFormats: [{prefix: "s3://"}]
      container: {name: storage-initializer, image: "parity/disabled:1"}
  - <<: *storage
    metadata: {name: jobs}
    spec:
      workloadType: localModelDownloadJob
      supportedUriFormats: [{prefix: "gs://"}]
      container: {name: storage-initializer, image: "parity/jobs:1"}

  - {apiVersion: v1, kind: ConfigMap, metadata: {name: company-ca, namespace: kserve}, data: {cabundle.crt: a certificate}}
