# The built-in presets, for vLLM and llm-d. They carry KServe's names, and so do their containers, ports, volumes and
# route rules, since manifests override those by name. Each anchor is defined where it is first used. A merge key
# copies one level only, so nested fields are set whole.
apiVersion: v1
kind: List
items:
  # One node

  - &preset
    apiVersion: serving.kserve.io/v1alpha2
    kind: LLMInferenceServiceConfig
    metadata: {name: kserve-config-llm-template}
    spec:
      annotations: &by-model-name {serving.kserve.io/model-based-routing-enabled: "true"}
      template:
        <<: &pod
          terminationGracePeriodSeconds: 60
          volumes:
            - &home {name: home, emptyDir: {}}
            - &tmp {name: tmp-dir, emptyDir: {}}
            - &cache {name: model-cache, emptyDir: {}}
            - &certificate
              name: tls-certs
              secret: {secretName: "{{ ChildName .ObjectMeta.Name `-kserve-self-signed-certs` }}"}
            - {name: dshm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        containers:
          - &server
            <<: &engine
              name: main
              image: ghcr.io/llm-d/llm-d-cuda:v0.9.0
              # Manifests write `args` and VLLM_ADDITIONAL_ARGS as shell words, quotes and all, so it takes a shell to
              # read them. They come last, where they win. The script has no template: values reach it as variables.
              command:
                - /bin/bash
                - -c
                - |
                  set -f
                  eval "extra=(${ENGINE_OFFLOADING//\\/} $VLLM_ADDITIONAL_ARGS $*)"
                  if [[ $ENGINE_DATA$ENGINE_PIPELINE ]]; then
                    until read -r leader _ < <(getent hosts "$LWS_LEADER_ADDRESS"); do sleep 1; done
                    rank=${LWS_WORKER_INDEX:-0}
                    if [[ $ENGINE_PIPELINE ]]; then
                      group="--pipeline-parallel-size=$ENGINE_PIPELINE --nnodes=$ENGINE_PIPELINE"
                      group+=" --node-rank=$rank --master-addr=$leader"
                    else
                      group="$ENGINE_DATA --data-parallel-size-local=$ENGINE_DATA_LOCAL --data-parallel-address=$leader"
                      ((rank)) && group+=" --data-parallel-start-rank=$((rank * ENGINE_DATA_LOCAL))"
                    fi
                    ((rank)) && group+=" --headless"
                  fi
                  # An older vLLM refuses a flag that it lacks. The package's metadata tells its version at once, where
                  # `vllm --version` first loads torch. A build from source calls itself 0.1, and is taken to be new.
                  version=$(python3 -c 'import importlib.metadata as m; print(m.version("vllm"))' 2>/dev/null ||
                    vllm --version 2>/dev/null)
                  minor=99
                  [[ $version =~ (^|[^0-9.])0\.([2-9]|[0-9]{2})\.[0-9] ]] && minor=${BASH_REMATCH[2]}
                  ((minor >= 16)) && recent=--disable-access-log-for-endpoints=/health,/metrics,/ping
                  ((minor >= 18)) && recent+=" --shutdown-timeout=$ENGINE_DRAIN"
                  # By default vLLM listens on IPv4 alone, gives up on its own start after ten minutes, and tells
                  # other pods to fetch its KV cache from localhost.
                  [[ $ENGINE_IP == *:* ]] && host=--host=::
                  export VLLM_ENGINE_READY_TIMEOUT_S=${VLLM_ENGINE_READY_TIMEOUT_S:-7200}
                  export VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$ENGINE_IP}
                  exec vllm serve /mnt/models --served-model-name "$ENGINE_MODEL" "$ENGINE_PUBLISHED_MODEL" \
                    $host --port="${ENGINE_LISTEN:-8000}" $recent \
                    $ENGINE_TLS $ENGINE_TENSOR $group "${extra[@]}"
                - --
              # Gives gateways time to drop the pod before vLLM stops taking requests.
              lifecycle: &drain-first {preStop: {exec: {command: [/bin/sleep, "15"]}}}
              securityContext: &confined
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts: &engine-mounts
                - {name: home, mountPath: /home}
                - &tmp-mount {name: tmp-dir, mountPath: /tmp}
                - {name: model-cache, mountPath: /models}
                - &certificate-mount {name: tls-certs, mountPath: /var/run/kserve/tls, readOnly: true}
                - {name: dshm, mountPath: /dev/shm}
            ports: [{containerPort: 8000, protocol: TCP}]
            startupProbe:
              httpGet: &health
                path: /health
                port: 8000
                scheme: "{{ if .GlobalConfig.EnableTLS }}HTTPS{{ else }}HTTP{{ end }}"
              # Two hours, for the largest models from a slow disk.
              <<: &starting {periodSeconds: 5, failureThreshold: 1440}
            readinessProbe: {httpGet: *health, <<: &ready {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2}}
            livenessProbe: {httpGet: *health, <<: &alive {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 10}}
            env:
              - &at-home {name: HOME, value: /home}
              - &hub {name: HF_HUB_CACHE, value: /models}
              - &ip {name: ENGINE_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
              - &model {name: ENGINE_MODEL, value: "{{ .Spec.Model.Name }}"}
              - &published
                name: ENGINE_PUBLISHED_MODEL
                value: &published-name publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}
              - &tls
                name: ENGINE_TLS
                value: >-
                  {{ if .GlobalConfig.EnableTLS }}--ssl-certfile=/var/run/kserve/tls/tls.crt
                  --ssl-keyfile=/var/run/kserve/tls/tls.key --enable-ssl-refresh{{ end }}
              - &tensor
                name: ENGINE_TENSOR
                value: >-
                  {{ if and .Spec.Parallelism .Spec.Parallelism.Tensor
                  }}--tensor-parallel-size={{ .Spec.Parallelism.Tensor }}{{ end }}
              - &offload {name: ENGINE_OFFLOADING, value: "{{ kvTransferConfig .Spec.KVCacheOffloading }}"}
              - &drain {name: ENGINE_DRAIN, value: "{{ shutdownTimeout .Spec.Template 15 }}"}

  # The same with SGLang, whose image comes from the runtime that the service names

  - <<: *preset
    metadata: {name: kserve-config-sglang-template}
    spec:
      annotations: *by-model-name
      template:
        <<: *pod
        containers:
          - name: main
            command:
              - /bin/bash
              - -c
              - |
                [[ $ENGINE_IP == *:* ]] && host=::
                exec python3 -m sglang.launch_server --model-path=/mnt/models --served-model-name="$ENGINE_MODEL" \
                  --host="${host:-0.0.0.0}" --port=8000 --enable-metrics $ENGINE_TLS $ENGINE_TENSOR "$@"
              - --
            env: [*at-home, *hub, *ip, *model, *tls, *tensor]
            ports: [{containerPort: 8000, protocol: TCP}]
            # Its health check generates a token.
            startupProbe: {<<: *starting, httpGet: *health, timeoutSeconds: 20}
            readinessProbe: {<<: *ready, httpGet: *health, periodSeconds: 10, timeoutSeconds: 20}
            livenessProbe: {<<: *alive, httpGet: *health, timeoutSeconds: 20}
            lifecycle: *drain-first
            # The image's user is root.
            securityContext: {<<: *confined, runAsNonRoot: false}
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts: *engine-mounts

  # Several nodes: the leader answers, and its workers have no server

  - <<: *preset
    metadata: {name: kserve-config-llm-worker-data-parallel}
    spec:
      annotations: *by-model-name
      template:
        <<: &group-pod
          <<: *pod
          volumes: [*home, *tmp, *cache, *certificate, {name: dshm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}]
        containers:
          - &leader
            <<: *server
            # RDMA between nodes pins memory.
            securityContext: &pinning {<<: *confined, capabilities: {drop: [ALL], add: [IPC_LOCK]}}
            env: [*at-home, *hub, *ip, *model, *published, *tls, *tensor, *offload, *drain,
              &data {name: ENGINE_DATA, value: "--data-parallel-size={{ or .Spec.Parallelism.Data 1 }}
                --data-parallel-rpc-port={{ or .Spec.Parallelism.DataRPCPort 5555 }}
                {{ if .Spec.Parallelism.Expert }}--enable-expert-parallel{{ end }}"},
              &local {name: ENGINE_DATA_LOCAL, value: "{{ or .Spec.Parallelism.DataLocal 1 }}"}]
      worker: &data-worker
        <<: *group-pod
        containers:
          - &worker
            <<: *engine
            securityContext: *pinning
            env: [*at-home, *hub, *ip, *model, *published, *tensor, *offload, *data, *local,
              &worker-drain {name: ENGINE_DRAIN, value: "{{ shutdownTimeout .Spec.Worker 15 }}"}]

  - <<: *preset
    metadata: {name: kserve-config-llm-worker-pipeline-parallel}
    spec:
      annotations: *by-model-name
      template:
        <<: *group-pod
        containers:
          - <<: *leader
            env: [*at-home, *hub, *ip, *model, *published, *tls, *tensor, *offload, *drain,
              &pipeline {name: ENGINE_PIPELINE, value: "{{ or .Spec.Parallelism.Pipeline 1 }}"}]
      worker: &pipeline-worker
        <<: *group-pod
        containers: [{<<: *worker, env: [*at-home, *hub, *ip, *model, *published, *tensor, *offload, *pipeline, *worker-drain]}]

  # Decode: llm-d's sidecar takes port 8000, and has a prefill pod read the prompt first

  - <<: *preset
    metadata: {name: kserve-config-llm-decode-template}
    spec:
      annotations: *by-model-name
      template:
        <<: *pod
        initContainers: &sidecar
          - name: llm-d-routing-sidecar
            image: ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.10.0
            restartPolicy: Always
            command:
              - /app/pd-sidecar
              - --port=8000
              - --model-server-port=8001
              - --kv-connector=nixlv2
              # Only pods of the pool may be named as a request's prefill pod.
              - --enable-ssrf-protection
              - --inference-pool={{ .GlobalConfig.InferencePoolNamespacedName }}
              - --secure-proxy={{ if .GlobalConfig.EnableTLS }}true{{ else }}false{{ end }}
              - --enable-tls={{ if .GlobalConfig.EnableTLS }}prefiller,decoder{{ end }}
              - --cert-path=/var/run/kserve/tls
            env: [&trust {name: SSL_CERT_DIR, value: "/var/run/kserve/tls:/etc/ssl/certs"}]
            ports: [{containerPort: 8000, protocol: TCP}]
            readinessProbe: {<<: *ready, httpGet: *health}
            livenessProbe: {<<: *alive, httpGet: *health}
            securityContext: *confined
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts: [*certificate-mount]
        containers:
          - &decoder
            <<: *engine
            ports: [{containerPort: 8001, protocol: TCP}]
            startupProbe: {<<: *starting, httpGet: &behind {<<: *health, port: 8001}}
            readinessProbe: {<<: *ready, httpGet: *behind}
            livenessProbe: {<<: *alive, httpGet: *behind}
            env: [*at-home, *hub, *ip, *model, *published, *tls, *tensor, *offload, *drain,
              &listen {name: ENGINE_LISTEN, value: "8001"}]

  - <<: *preset
    metadata: {name: kserve-config-llm-decode-worker-data-parallel}
    spec:
      annotations: *by-model-name
      template:
        <<: *group-pod
        initContainers: *sidecar
        containers:
          - <<: *decoder
            securityContext: *pinning
            env: [*at-home, *hub, *ip, *model, *published, *tls, *tensor, *offload, *drain, *listen, *data, *local]
      worker: *data-worker

  - <<: *preset
    metadata: {name: kserve-config-llm-decode-worker-pipeline-parallel}
    spec:
      annotations: *by-model-name
      template:
        <<: *group-pod
        initContainers: *sidecar
        containers:
          - <<: *decoder
            securityContext: *pinning
            env: [*at-home, *hub, *ip, *model, *published, *tls, *tensor, *offload, *drain, *listen, *pipeline]
      worker: *pipeline-worker

  # Prefill: the same engine, with the values under `prefill`. KServe gives templates no `prefill` if it comes from a
  # baseRef, hence the guards.

  - <<: *preset
    metadata: {name: kserve-config-llm-prefill-template}
    spec:
      prefill:
        annotations: *by-model-name
        template:
          <<: *pod
          containers:
            - <<: *server
              env: [*at-home, *hub, *ip, *model, *published, *tls,
                &p-tensor {name: ENGINE_TENSOR, value: "{{ if and .Spec.Prefill .Spec.Prefill.Parallelism
                  .Spec.Prefill.Parallelism.Tensor }}--tensor-parallel-size={{ .Spec.Prefill.Parallelism.Tensor }}{{ end }}"},
                &p-offload {name: ENGINE_OFFLOADING, value: "{{ if .Spec.Prefill
                  }}{{ kvTransferConfig .Spec.Prefill.KVCacheOffloading }}{{ end }}"},
                &p-drain {name: ENGINE_DRAIN, value: "{{ if .Spec.Prefill
                  }}{{ shutdownTimeout .Spec.Prefill.Template 15 }}{{ else }}{{ shutdownTimeout nil 15 }}{{ end }}"}]

  - <<: *preset
    metadata: {name: kserve-config-llm-prefill-worker-data-parallel}
    spec:
      prefill:
        annotations: *by-model-name
        template:
          <<: *group-pod
          containers:
            - <<: *leader
              env: [*at-home, *hub, *ip, *model, *published, *tls, *p-tensor, *p-offload, *p-drain,
                &p-data {name: ENGINE_DATA, value: "--data-parallel-size={{ or .Spec.Prefill.Parallelism.Data 1 }}
                  --data-parallel-rpc-port={{ or .Spec.Prefill.Parallelism.DataRPCPort 5555 }}
                  {{ if .Spec.Prefill.Parallelism.Expert }}--enable-expert-parallel{{ end }}"},
                &p-local {name: ENGINE_DATA_LOCAL, value: "{{ or .Spec.Prefill.Parallelism.DataLocal 1 }}"}]
        worker:
          <<: *group-pod
          containers:
            - <<: *worker
              env: [*at-home, *hub, *ip, *model, *published, *p-tensor, *p-offload, *p-data, *p-local,
                &p-worker-drain {name: ENGINE_DRAIN, value: "{{ shutdownTimeout .Spec.Prefill.Worker 15 }}"}]

  - <<: *preset
    metadata: {name: kserve-config-llm-prefill-worker-pipeline-parallel}
    spec:
      prefill:
        annotations: *by-model-name
        template:
          <<: *group-pod
          containers:
            - <<: *leader
              env: [*at-home, *hub, *ip, *model, *published, *tls, *p-tensor, *p-offload, *p-drain,
                &p-pipeline {name: ENGINE_PIPELINE, value: "{{ or .Spec.Prefill.Parallelism.Pipeline 1 }}"}]
        worker:
          <<: *group-pod
          containers:
            - <<: *worker
              env: [*at-home, *hub, *ip, *model, *published, *p-tensor, *p-offload, *p-pipeline, *p-worker-drain]

  # The router

  - <<: *preset
    metadata: {name: kserve-config-llm-scheduler}
    spec:
      router:
        scheduler:
          # The controller fits the scheduler's flags and configuration to this version.
          annotations: {app.kubernetes.io/version: 0.10.0}
          pool:
            spec:
              selector:
                matchLabels:
                  app.kubernetes.io/name: "{{ .ObjectMeta.Name }}"
                  app.kubernetes.io/part-of: llminferenceservice
                  kserve.io/component: workload
              targetPorts: [{number: 8000}]
              endpointPickerRef:
                kind: Service
                name: "{{ ChildName .ObjectMeta.Name `-epp-service` }}"
                port: {number: 9002}
                failureMode: FailOpen
          template:
            terminationGracePeriodSeconds: 60
            volumes: [*certificate]
            containers:
              - name: main
                image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0
                command:
                  - /app/epp
                  - --pool-name={{ ChildName .ObjectMeta.Name `-inference-pool` }}
                  - --pool-namespace={{ .ObjectMeta.Namespace }}
                  - --grpc-port=9002
                  - --grpc-health-port=9003
                  # Gateways speak TLS to the scheduler whether or not the engines have it.
                  - --cert-path=/var/run/kserve/tls
                  - --enable-cert-reload
                  # This version has no such flag: the controller moves it into the configuration.
                  - "{{ if .GlobalConfig.EnableTLS }}--model-server-metrics-scheme=https{{ end }}"
                env: [*trust]
                ports:
                  - {name: grpc, containerPort: 9002, protocol: TCP}
                  - {name: grpc-health, containerPort: 9003, protocol: TCP}
                  - {name: metrics, containerPort: 9090, protocol: TCP}
                  - {name: zmq, containerPort: 5557, protocol: TCP}
                readinessProbe: {<<: *ready, grpc: {port: 9003, service: readiness}}
                livenessProbe: {<<: *alive, grpc: {port: 9003, service: liveness}}
                resources: {requests: {cpu: 500m, memory: 1Gi}}
                securityContext: &read-only {<<: *confined, readOnlyRootFilesystem: true}
                terminationMessagePolicy: FallbackToLogsOnError
                volumeMounts: [*certificate-mount]

  - <<: *preset
    metadata: {name: kserve-config-llm-tokenizer}
    spec:
      router:
        scheduler:
          tokenizer:
            template:
              automountServiceAccountToken: false
              volumes: [*tmp, *certificate]
              containers:
                - name: main
                  image: docker.io/vllm/vllm-openai-cpu:v0.23.0
                  # vLLM refuses an empty argument, which is all that a template could leave of the TLS flags.
                  command: [/bin/bash, -c, 'exec vllm launch render /mnt/models/base --port=8000 $ENGINE_TLS "$@"', --]
                  env: [{name: HOME, value: /tmp}, *tls]
                  ports: [{name: render-http, containerPort: 8000, protocol: TCP}]
                  readinessProbe: {<<: *ready, httpGet: *health}
                  resources: {requests: {cpu: "1", memory: 4Gi}}
                  # The image's user is root.
                  securityContext: {<<: *read-only, runAsNonRoot: false}
                  terminationMessagePolicy: FallbackToLogsOnError
                  volumeMounts: [*tmp-mount, *certificate-mount]

  - <<: *preset
    metadata: {name: kserve-config-llm-scheduler-latency-predictor}
    spec:
      router:
        scheduler:
          template:
            volumes: [{name: training-server-tmp, emptyDir: {}}, {name: prediction-server-storage, emptyDir: {}}]
            containers:
              - name: main
                env:
                  - &trainer {name: TRAINING_SERVER_URL, value: "http://localhost:8000"}
                  - {name: PREDICTION_SERVER_URL, value: "http://localhost:8001"}
              - name: training-server
                image: ghcr.io/llm-d/llm-d-latency-predictor-training-server:0.9.0
                # By default it trains every half hour, and only on a thousand samples.
                env:
                  - {name: LATENCY_RETRAINING_INTERVAL_SEC, value: "30"}
                  - {name: LATENCY_MIN_SAMPLES_FOR_RETRAIN, value: "100"}
                ports: [{name: training-port, containerPort: 8000, protocol: TCP}]
                readinessProbe: {<<: *ready, httpGet: {path: /readyz, port: 8000}}
                livenessProbe: {<<: *alive, httpGet: {path: /healthz, port: 8000}}
                resources: {requests: {cpu: "1", memory: 2Gi}}
                # Neither image names a user.
                securityContext: &nobody {<<: *confined, runAsUser: 65532}
                volumeMounts: [{name: training-server-tmp, mountPath: /tmp}]
              - name: prediction-server
                image: ghcr.io/llm-d/llm-d-latency-predictor-prediction-server:0.9.0
                env: [*trainer, {name: UVICORN_WORKERS, value: "2"}, {name: OMP_NUM_THREADS, value: "1"}]
                ports: [{name: predict-port, containerPort: 8001, protocol: TCP}]
                readinessProbe: {<<: *ready, httpGet: {path: /readyz, port: 8001}}
                livenessProbe: {<<: *alive, httpGet: {path: /healthz, port: 8001}}
                resources: {requests: {cpu: "2", memory: 2Gi}}
                securityContext: *nobody
                volumeMounts: [{name: prediction-server-storage, mountPath: /local_models}]

  # A model is reached under the service's path, under its published name, or at the root with that name in a header.
  # Generation goes to the pool, and all else to the Service.
  - <<: *preset
    metadata: {name: kserve-config-llm-router-route}
    spec:
      router:
        route:
          http:
            spec:
              parentRefs:
                - group: gateway.networking.k8s.io
                  kind: Gateway
                  name: "{{ .GlobalConfig.IngressGatewayName }}"
                  namespace: "{{ .GlobalConfig.IngressGatewayNamespace }}"
              rules:
                - name: v1-completions-path
                  <<: &to-pool
                    backendRefs:
                      - group: inference.networking.k8s.io
                        kind: InferencePool
                        name: "{{ ChildName .ObjectMeta.Name `-inference-pool` }}"
                        port: 8000
                        weight: 1
                    # A stream lasts as long as it lasts.
                    timeouts: &unlimited {request: 0s, backendRequest: 0s}
                  matches:
                    - path:
                        type: PathPrefix
                        value: /{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}/v1/completions
                  filters: &completions
                    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/completions}}}
                - name: v1-chat-completions-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}/v1/chat/completions
                  filters: &chat-completions
                    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/chat/completions}}}
                - name: v1-responses-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}/v1/responses
                  filters: &responses
                    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/responses}}}
                - name: v1-messages-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}/v1/messages
                  filters: &messages
                    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v1/messages}}}
                - name: v1-model-routing
                  <<: *to-pool
                  matches:
                    - path: {type: Exact, value: /v1/completions}
                      headers: &named
                        - {type: Exact, name: "{{ .GlobalConfig.ModelBasedRoutingHeaderName }}", value: *published-name}
                    - {path: {type: Exact, value: /v1/completions/}, headers: *named}
                    - {path: {type: Exact, value: /v1/chat/completions}, headers: *named}
                    - {path: {type: Exact, value: /v1/chat/completions/}, headers: *named}
                    - {path: {type: Exact, value: /v1/responses}, headers: *named}
                    - {path: {type: Exact, value: /v1/responses/}, headers: *named}
                    - {path: {type: Exact, value: /v1/messages}, headers: *named}
                    - {path: {type: Exact, value: /v1/messages/}, headers: *named}
                - name: v1-completions-publisher-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}/v1/completions
                  filters: *completions
                - name: v1-chat-completions-publisher-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}/v1/chat/completions
                  filters: *chat-completions
                - name: v1-responses-publisher-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}/v1/responses
                  filters: *responses
                - name: v1-messages-publisher-path
                  <<: *to-pool
                  matches:
                    - path:
                        type: PathPrefix
                        value: /publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}/v1/messages
                  filters: *messages
                - name: v1-publisher-path-catch-all
                  <<: &to-service
                    backendRefs:
                      - kind: Service
                        name: "{{ ChildName .ObjectMeta.Name `-kserve-workload-svc` }}"
                        port: 8000
                        weight: 1
                    timeouts: *unlimited
                  matches:
                    - path:
                        type: PathPrefix
                        value: /publishers/{{ .ObjectMeta.Namespace }}/models/{{ .Spec.Model.Name }}
                  filters: &root
                    - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}
                - name: v1-catch-all-path
                  <<: *to-service
                  matches:
                    - path:
                        type: PathPrefix
                        value: /{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}
                  filters: *root
                - {name: v1-catch-all-model-routing, <<: *to-service, matches: [{headers: *named}]}

  - <<: *preset
    metadata: {name: kserve-config-llm-tracing}
    spec:
      tracing:
        exporter: otlp
        exporterEndpoint: http://otel-collector:4317
        sampler: parentbased_traceidratio
        samplerArg: "0.05"
