# The built-in runtimes. They carry KServe's names, formats and priorities, so a manifest picks the same one on both.
# Each anchor is defined where it is first used. A merge key copies one level only, so nested fields are set whole.
apiVersion: v1
kind: List
items:
  - &runtime
    apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterServingRuntime
    metadata: {name: kserve-sklearnserver, annotations: {serving.kserve.io/server-type: sklearnserver}}
    spec:
      <<: &both-protocols
        protocolVersions: [v1, v2]
        annotations: &metrics {prometheus.kserve.io/path: /metrics, prometheus.kserve.io/port: "8080"}
      supportedModelFormats:
        - {name: sklearn, version: "1", priority: 1, autoSelect: true}
      containers:
        - <<: &server
            name: kserve-container
            resources: {requests: &size {cpu: "1", memory: 2Gi}, limits: *size}
            securityContext:
              <<: &unprivileged {privileged: false, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              runAsNonRoot: true
          image: kserve/sklearnserver:v0.20.0
          args: &python-args [&name "--model_name={{.Name}}", &dir --model_dir=/mnt/models, &port --http_port=8080]

  - <<: *runtime
    metadata: {name: kserve-xgbserver, annotations: {serving.kserve.io/server-type: xgbserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: xgboost, version: "2", priority: 1, autoSelect: true}
      containers:
        - {<<: *server, image: "kserve/xgbserver:v0.20.0", args: [*name, *dir, *port, --nthread=1]}

  - <<: *runtime
    metadata: {name: kserve-lgbserver, annotations: {serving.kserve.io/server-type: lgbserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: lightgbm, version: "4", priority: 1, autoSelect: true}
      containers:
        - {<<: *server, image: "kserve/lgbserver:v0.20.0", args: [*name, *dir, *port, --nthread=1]}

  - <<: *runtime
    metadata: {name: kserve-autogluonserver, annotations: {serving.kserve.io/server-type: autogluonserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: autogluon, version: "1", priority: 1, autoSelect: true}
      containers:
        - {<<: *server, image: "kserve/autogluonserver:v0.20.0", args: *python-args}

  - <<: *runtime
    metadata: {name: kserve-paddleserver, annotations: {serving.kserve.io/server-type: paddleserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: paddle, version: "2", priority: 1, autoSelect: true}
      containers:
        - {<<: *server, image: "kserve/paddleserver:v0.20.0", args: *python-args}

  - <<: *runtime
    metadata: {name: kserve-pmmlserver, annotations: {serving.kserve.io/server-type: pmmlserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: pmml, version: "3", priority: 1, autoSelect: true}
        - {name: pmml, version: "4", priority: 1, autoSelect: true}
      containers:
        - {<<: *server, image: "kserve/pmmlserver:v0.20.0", args: *python-args}

  # One image for three formats. A service gets it only by naming it.
  - <<: *runtime
    metadata: {name: kserve-predictiveserver, annotations: {serving.kserve.io/server-type: predictiveserver}}
    spec:
      <<: *both-protocols
      supportedModelFormats:
        - {name: sklearn, version: "1", priority: 3, autoSelect: false}
        - {name: xgboost, version: "2", priority: 3, autoSelect: false}
        - {name: lightgbm, version: "4", priority: 3, autoSelect: false}
      containers:
        - <<: *server
          image: kserve/predictiveserver:v0.20.0
          args: [*name, *dir, *port, "--framework={{.Annotations.modelFormat}}", --nthread=1]

  - <<: *runtime
    metadata: {name: kserve-mlserver, annotations: {serving.kserve.io/server-type: mlserver}}
    spec:
      protocolVersions: [v2]
      annotations: {<<: *metrics, prometheus.kserve.io/port: "8082"}
      supportedModelFormats:
        - {name: sklearn, version: "0", priority: 2, autoSelect: true}
        - {name: sklearn, version: "1", priority: 2, autoSelect: true}
        - {name: xgboost, version: "1", priority: 2, autoSelect: true}
        - {name: xgboost, version: "2", priority: 2, autoSelect: true}
        - {name: lightgbm, version: "3", priority: 2, autoSelect: true}
        - {name: lightgbm, version: "4", priority: 2, autoSelect: true}
        - {name: mlflow, version: "1", priority: 1, autoSelect: true}
        - {name: mlflow, version: "2", priority: 1, autoSelect: true}
      containers:
        - <<: *server
          image: docker.io/seldonio/mlserver:1.7.1
          env:
            - {name: MLSERVER_MODEL_IMPLEMENTATION, value: "{{.Labels.modelClass}}"}
            - {name: MLSERVER_HTTP_PORT, value: "8080"}
            - {name: MLSERVER_GRPC_PORT, value: "9000"}

  - <<: *runtime
    metadata: {name: kserve-tensorflow-serving, annotations: {serving.kserve.io/server-type: tensorflow-serving}}
    spec:
      protocolVersions: [v1, grpc-v1]
      annotations: *metrics
      supportedModelFormats:
        - {name: tensorflow, version: "1", priority: 2, autoSelect: true}
        - {name: tensorflow, version: "2", priority: 2, autoSelect: true}
      containers:
        # For images that name no numeric user, which `runAsNonRoot` would refuse to start.
        - <<: &server-as-user
            <<: *server
            securityContext: {<<: *unprivileged, runAsNonRoot: true, runAsUser: 1000}
          image: tensorflow/serving:2.6.2
          command: [/usr/bin/tensorflow_model_server]
          args: [*name, --port=9000, --rest_api_port=8080, --model_base_path=/mnt/models, --rest_api_timeout_in_ms=60000]

  - <<: *runtime
    metadata: {name: kserve-torchserve, annotations: {serving.kserve.io/server-type: torchserve}}
    spec:
      protocolVersions: [v1, v2, grpc-v2]
      annotations: {<<: *metrics, prometheus.kserve.io/port: "8082"}
      supportedModelFormats:
        - {name: pytorch, version: "1", priority: 2, autoSelect: true}
      containers:
        - <<: *server-as-user
          image: pytorch/torchserve-kfs:0.9.0
          args: [torchserve, --start, --model-store=/mnt/models/model-store, --ts-config=/mnt/models/config/config.properties]
          env:
            - {name: TS_SERVICE_ENVELOPE, value: "{{.Labels.serviceEnvelope}}"}

  - <<: *runtime
    metadata: {name: kserve-tritonserver, annotations: {serving.kserve.io/server-type: tritonserver}}
    spec:
      protocolVersions: [v2, grpc-v2]
      annotations: {<<: *metrics, prometheus.kserve.io/port: "8002"}
      supportedModelFormats:
        - {name: tensorrt, version: "8", priority: 1, autoSelect: true}
        - {name: tensorflow, version: "1", priority: 1, autoSelect: true}
        - {name: tensorflow, version: "2", priority: 1, autoSelect: true}
        - {name: onnx, version: "1", priority: 1, autoSelect: true}
        - {name: pytorch, version: "1"}
        - {name: triton, version: "2", priority: 1, autoSelect: true}
      containers:
        - <<: *server-as-user
          image: nvcr.io/nvidia/tritonserver:23.05-py3
          args: [tritonserver, --model-store=/mnt/models, --grpc-port=9000, --http-port=8080, --allow-grpc=true, --allow-http=true]

  - <<: *runtime
    metadata: {name: kserve-huggingfaceserver, annotations: &huggingface {serving.kserve.io/server-type: huggingfaceserver}}
    spec:
      protocolVersions: [v2, v1]
      annotations: *metrics
      supportedModelFormats:
        - {name: huggingface, version: "1", priority: 1, autoSelect: true}
      # PyTorch's workers talk through /dev/shm, of which a container gets 64 MiB by default.
      volumes: &shm-volume [{name: devshm, emptyDir: {medium: Memory}}]
      containers:
        - <<: *server
          image: kserve/huggingfaceserver:v0.20.0
          args: [*name]
          env: [&lmcache {name: LMCACHE_USE_EXPERIMENTAL, value: "True"}]
          volumeMounts: &shm-mount [{name: devshm, mountPath: /dev/shm}]

  - <<: *runtime
    metadata: {name: kserve-vllmserver, annotations: {serving.kserve.io/server-type: vllmserver}}
    spec:
      annotations: *metrics
      supportedModelFormats:
        - {name: vLLM, version: "1", priority: 1, autoSelect: true}
      volumes: *shm-volume
      containers:
        - <<: *server
          image: vllm/vllm-openai:v0.23.0
          securityContext: *unprivileged
          command: [python3, -m, vllm.entrypoints.openai.api_server]
          args: [--port=8080, "--served-model-name={{.Name}}", --model=/mnt/models]
          env:
            - *lmcache
            - {name: HF_HOME, value: /tmp}
            - &vllm-config {name: VLLM_CONFIG_ROOT, value: /tmp}
            - {name: VLLM_WORKER_MULTIPROC_METHOD, value: spawn}
            - {name: VLLM_ENGINE_READY_TIMEOUT_S, value: "7200"}
          volumeMounts: *shm-mount
          readinessProbe: {httpGet: &models {path: /v1/models, port: 8080}, timeoutSeconds: 5}
          # Two hours to load.
          startupProbe: {httpGet: *models, timeoutSeconds: 10, periodSeconds: 10, failureThreshold: 720}

  # For an LLMInferenceService that names it in `spec.runtime`. Its preset has the rest of the pod.
  - <<: *runtime
    metadata: {name: kserve-llm-sglang}
    spec:
      supportedModelFormats: [{name: sglang, version: "1", autoSelect: false}]
      containers: [{name: main, image: "docker.io/lmsysorg/sglang:v0.5.14"}]

  # One model over several nodes, joined by Ray. The operator sets RAY_NODE_COUNT, HEAD_SVC and the parallel sizes.
  - <<: *runtime
    metadata: {name: kserve-huggingfaceserver-multinode, annotations: *huggingface}
    spec:
      protocolVersions: [v2, v1]
      annotations: *metrics
      supportedModelFormats:
        - {name: huggingface, version: "1", priority: 2, autoSelect: true}
      volumes: &ray-volume [{name: shm, emptyDir: {medium: Memory, sizeLimit: 3Gi}}]
      containers:
        - <<: &ray-node
            # The last release whose image has Ray.
            image: kserve/huggingfaceserver:v0.17.0-gpu
            resources: {requests: {cpu: "2", memory: 6Gi}, limits: {cpu: "4", memory: 12Gi}}
            volumeMounts: [{name: shm, mountPath: /dev/shm}]
          name: kserve-container
          command:
            - bash
            - -ec
            - |
              ray start --head --port=6379 --include-dashboard=false --disable-usage-stats
              python - <<'END'
              import os, time, ray
              ray.init()
              while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["RAY_NODE_COUNT"]):
                  time.sleep(2)
              END
              model=${MODEL_DIR:-$MODEL_ID}
              exec python -m huggingfaceserver ${model:+"--model_dir=$model"} \
                --tensor-parallel-size="$TENSOR_PARALLEL_SIZE" --pipeline-parallel-size="$PIPELINE_PARALLEL_SIZE" "$@"
            - ray-head
          args: [*name]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: RAY_ADDRESS, value: "$(POD_IP):6379"}
            - {name: HF_HUB_CACHE, value: /tmp}
            - *vllm-config
          startupProbe: {httpGet: *models, timeoutSeconds: 10, periodSeconds: 10, failureThreshold: 720}
          readinessProbe: {httpGet: *models, timeoutSeconds: 15}
          # A model that has lost a node never recovers, so the head starts over.
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - |
                  import os, sys, ray, urllib.request
                  urllib.request.urlopen("http://127.0.0.1:8080/")
                  ray.init()
                  sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(os.environ["RAY_NODE_COUNT"]))
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 2
      workerSpec:
        pipelineParallelSize: 1
        tensorParallelSize: 1
        volumes: *ray-volume
        containers:
          # It needs no liveness probe: with `--block`, Ray exits when the head is gone.
          - <<: *ray-node
            name: worker-container
            command:
              - bash
              - -ec
              - |
                until ray health-check --address="$HEAD_SVC:6379"; do sleep 2; done
                exec ray start --address="$HEAD_SVC:6379" --block
            startupProbe:
              exec:
                command:
                  - python
                  - -c
                  - import os, urllib.request; urllib.request.urlopen(f"http://{os.environ['HEAD_SVC']}:8080/v1/models")
              timeoutSeconds: 10
              periodSeconds: 10
              failureThreshold: 720
