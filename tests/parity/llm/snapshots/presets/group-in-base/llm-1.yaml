LLMInferenceService/chat:
  apiVersion: serving.kserve.io/v1alpha2
  kind: LLMInferenceService
  metadata:
    finalizers:
    - serving.kserve.io/llmisvc-finalizer
    name: chat
  spec:
    baseRefs:
    - name: a
    model:
      name: chat
      uri: hf://acme/chat
  status:
    addresses:
    - url: http://chat-kserve-workload-svc.n35d068.svc.cluster.local
    annotations:
      serving.kserve.io/config-llm-decode-template: kserve-config-llm-decode-template
      serving.kserve.io/config-llm-decode-worker-data-parallel: kserve-config-llm-decode-worker-data-parallel
      serving.kserve.io/config-llm-decode-worker-pipeline-parallel: kserve-config-llm-decode-worker-pipeline-parallel
      serving.kserve.io/config-llm-prefill-template: kserve-config-llm-prefill-template
      serving.kserve.io/config-llm-prefill-worker-data-parallel: kserve-config-llm-prefill-worker-data-parallel
      serving.kserve.io/config-llm-prefill-worker-pipeline-parallel: kserve-config-llm-prefill-worker-pipeline-parallel
      serving.kserve.io/config-llm-router-route: kserve-config-llm-router-route
      serving.kserve.io/config-llm-scheduler: kserve-config-llm-scheduler
      serving.kserve.io/config-llm-scheduler-latency-predictor: kserve-config-llm-scheduler-latency-predictor
      serving.kserve.io/config-llm-template: kserve-config-llm-template
      serving.kserve.io/config-llm-tokenizer: kserve-config-llm-tokenizer
      serving.kserve.io/config-llm-tracing: kserve-config-llm-tracing
      serving.kserve.io/config-llm-worker-data-parallel: kserve-config-llm-worker-data-parallel
      serving.kserve.io/config-llm-worker-pipeline-parallel: kserve-config-llm-worker-pipeline-parallel
    appliedConfigs:
    - name: kserve-config-llm-worker-data-parallel
      namespace: kserve
      source: Preset
    - name: a
      namespace: n35d068
      source: UserRef
    conditions:
      LatestDeploymentReady:
        severity: Info
        status: 'True'
      PresetsCombined:
        status: 'True'
      Ready:
        status: 'True'
      RouterReady:
        status: 'True'
      WorkerWorkloadReady:
        severity: Info
        status: 'True'
      WorkloadsReady:
        status: 'True'
    observedGeneration: current
    workloads:
      primary:
        apiGroup: leaderworkerset.x-k8s.io
        kind: LeaderWorkerSet
        name: chat-kserve-mn
        readyReplicas: 1
      service:
        kind: Service
        name: chat-kserve-workload-svc
LLMInferenceServiceConfig/a:
  apiVersion: serving.kserve.io/v1alpha2
  kind: LLMInferenceServiceConfig
  metadata:
    finalizers:
    - serving.kserve.io/llmisvcconfig-finalizer
    name: a
  spec:
    parallelism:
      data: 4
      dataLocal: 2
    worker:
      containers:
      - name: main
  status:
    conditions:
      ConfigInUse:
        message: referenced by 1 LLMInferenceService(s)
        reason: InUse
        severity: Info
        status: 'True'
      Ready:
        status: 'True'
    observedGeneration: current
    referencedBy:
    - name: chat
      namespace: n35d068
LeaderWorkerSet/chat-kserve-mn:
  apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload-worker
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-mn
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    leaderWorkerTemplate:
      leaderTemplate:
        metadata:
          labels:
            app.kubernetes.io/component: llminferenceservice-workload-leader
            app.kubernetes.io/name: chat
            app.kubernetes.io/part-of: llminferenceservice
            kserve.io/component: workload
            llm-d.ai/role: both
        spec:
          containers:
          - command:
            - /bin/bash
            - -c
            - "set -f\neval \"extra=(${ENGINE_OFFLOADING//\\\\/} $VLLM_ADDITIONAL_ARGS $*)\"\nif [[ $ENGINE_DATA$ENGINE_PIPELINE\
              \ ]]; then\n  until read -r leader _ < <(getent hosts \"$LWS_LEADER_ADDRESS\"); do sleep\
              \ 1; done\n  rank=${LWS_WORKER_INDEX:-0}\n  if [[ $ENGINE_PIPELINE ]]; then\n    group=\"\
              --pipeline-parallel-size=$ENGINE_PIPELINE --nnodes=$ENGINE_PIPELINE\"\n    group+=\" --node-rank=$rank\
              \ --master-addr=$leader\"\n  else\n    group=\"$ENGINE_DATA --data-parallel-size-local=$ENGINE_DATA_LOCAL\
              \ --data-parallel-address=$leader\"\n    ((rank)) && group+=\" --data-parallel-start-rank=$((rank\
              \ * ENGINE_DATA_LOCAL))\"\n  fi\n  ((rank)) && group+=\" --headless\"\nfi\n# An older vLLM\
              \ refuses a flag that it lacks. The package's metadata tells its version at once, where\n\
              # `vllm --version` first loads torch. A build from source calls itself 0.1, and is taken\
              \ to be new.\nversion=$(python3 -c 'import importlib.metadata as m; print(m.version(\"vllm\"\
              ))' 2>/dev/null ||\n  vllm --version 2>/dev/null)\nminor=99\n[[ $version =~ (^|[^0-9.])0\\\
              .([2-9]|[0-9]{2})\\.[0-9] ]] && minor=${BASH_REMATCH[2]}\n((minor >= 16)) && recent=--disable-access-log-for-endpoints=/health,/metrics,/ping\n\
              ((minor >= 18)) && recent+=\" --shutdown-timeout=$ENGINE_DRAIN\"\n# By default vLLM listens\
              \ on IPv4 alone, gives up on its own start after ten minutes, and tells\n# other pods to\
              \ fetch its KV cache from localhost.\n[[ $ENGINE_IP == *:* ]] && host=--host=::\nexport\
              \ VLLM_ENGINE_READY_TIMEOUT_S=${VLLM_ENGINE_READY_TIMEOUT_S:-7200}\nexport VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$ENGINE_IP}\n\
              exec vllm serve /mnt/models --served-model-name \"$ENGINE_MODEL\" \"$ENGINE_PUBLISHED_MODEL\"\
              \ \\\n  $host --port=\"${ENGINE_LISTEN:-8000}\" $recent \\\n  $ENGINE_TLS $ENGINE_TENSOR\
              \ $group \"${extra[@]}\"\n"
            - --
            env:
            - name: HOME
              value: /home
            - name: HF_HUB_CACHE
              value: /models
            - name: ENGINE_IP
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: status.podIP
            - name: ENGINE_MODEL
              value: chat
            - name: ENGINE_PUBLISHED_MODEL
              value: publishers/n35d068/models/chat
            - name: ENGINE_TLS
            - name: ENGINE_TENSOR
            - name: ENGINE_OFFLOADING
            - name: ENGINE_DRAIN
              value: '40'
            - name: ENGINE_DATA
              value: '--data-parallel-size=4 --data-parallel-rpc-port=5555 '
            - name: ENGINE_DATA_LOCAL
              value: '2'
            image: ghcr.io/llm-d/llm-d-cuda:v0.9.0
            lifecycle:
              preStop:
                exec:
                  command:
                  - /bin/sleep
                  - '15'
            livenessProbe:
              failureThreshold: 10
              httpGet:
                path: /health
                port: 8000
                scheme: HTTP
              periodSeconds: 10
              timeoutSeconds: 5
            name: main
            ports:
            - containerPort: 8000
              protocol: TCP
            readinessProbe:
              failureThreshold: 2
              httpGet:
                path: /health
                port: 8000
                scheme: HTTP
              periodSeconds: 2
              timeoutSeconds: 2
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                add:
                - IPC_LOCK
                drop:
                - ALL
              runAsNonRoot: true
              seccompProfile:
                type: RuntimeDefault
            startupProbe:
              failureThreshold: 1440
              httpGet:
                path: /health
                port: 8000
                scheme: HTTP
              periodSeconds: 5
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /home
              name: home
            - mountPath: /tmp
              name: tmp-dir
            - mountPath: /models
              name: model-cache
            - mountPath: /var/run/kserve/tls
              name: tls-certs
              readOnly: true
            - mountPath: /dev/shm
              name: dshm
            - mountPath: /mnt/models
              name: kserve-provision-location
              readOnly: true
          initContainers:
          - args:
            - hf://acme/chat
            - /mnt/models
            env:
            - name: HF_HUB_ENABLE_HF_TRANSFER
              value: '1'
            - name: HF_XET_HIGH_PERFORMANCE
              value: '1'
            - name: HF_XET_NUM_CONCURRENT_RANGE_GETS
              value: '8'
            image: parity/initializer:1
            name: storage-initializer
            resources:
              limits:
                cpu: '2'
                memory: 3Gi
              requests:
                cpu: 110m
                memory: 110Mi
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /mnt/models
              name: kserve-provision-location
          serviceAccountName: chat-kserve-mn
          terminationGracePeriodSeconds: 60
          volumes:
          - emptyDir: {}
            name: home
          - emptyDir: {}
            name: tmp-dir
          - emptyDir: {}
            name: model-cache
          - name: tls-certs
            secret:
              secretName: chat-kserve-self-signed-certs
          - emptyDir:
              medium: Memory
              sizeLimit: 8Gi
            name: dshm
          - emptyDir: {}
            name: kserve-provision-location
      restartPolicy: RecreateGroupOnPodRestart
      size: 2
      workerTemplate:
        metadata:
          labels:
            app.kubernetes.io/component: llminferenceservice-workload-worker
            app.kubernetes.io/name: chat
            app.kubernetes.io/part-of: llminferenceservice
        spec:
          containers:
          - command:
            - /bin/bash
            - -c
            - "set -f\neval \"extra=(${ENGINE_OFFLOADING//\\\\/} $VLLM_ADDITIONAL_ARGS $*)\"\nif [[ $ENGINE_DATA$ENGINE_PIPELINE\
              \ ]]; then\n  until read -r leader _ < <(getent hosts \"$LWS_LEADER_ADDRESS\"); do sleep\
              \ 1; done\n  rank=${LWS_WORKER_INDEX:-0}\n  if [[ $ENGINE_PIPELINE ]]; then\n    group=\"\
              --pipeline-parallel-size=$ENGINE_PIPELINE --nnodes=$ENGINE_PIPELINE\"\n    group+=\" --node-rank=$rank\
              \ --master-addr=$leader\"\n  else\n    group=\"$ENGINE_DATA --data-parallel-size-local=$ENGINE_DATA_LOCAL\
              \ --data-parallel-address=$leader\"\n    ((rank)) && group+=\" --data-parallel-start-rank=$((rank\
              \ * ENGINE_DATA_LOCAL))\"\n  fi\n  ((rank)) && group+=\" --headless\"\nfi\n# An older vLLM\
              \ refuses a flag that it lacks. The package's metadata tells its version at once, where\n\
              # `vllm --version` first loads torch. A build from source calls itself 0.1, and is taken\
              \ to be new.\nversion=$(python3 -c 'import importlib.metadata as m; print(m.version(\"vllm\"\
              ))' 2>/dev/null ||\n  vllm --version 2>/dev/null)\nminor=99\n[[ $version =~ (^|[^0-9.])0\\\
              .([2-9]|[0-9]{2})\\.[0-9] ]] && minor=${BASH_REMATCH[2]}\n((minor >= 16)) && recent=--disable-access-log-for-endpoints=/health,/metrics,/ping\n\
              ((minor >= 18)) && recent+=\" --shutdown-timeout=$ENGINE_DRAIN\"\n# By default vLLM listens\
              \ on IPv4 alone, gives up on its own start after ten minutes, and tells\n# other pods to\
              \ fetch its KV cache from localhost.\n[[ $ENGINE_IP == *:* ]] && host=--host=::\nexport\
              \ VLLM_ENGINE_READY_TIMEOUT_S=${VLLM_ENGINE_READY_TIMEOUT_S:-7200}\nexport VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$ENGINE_IP}\n\
              exec vllm serve /mnt/models --served-model-name \"$ENGINE_MODEL\" \"$ENGINE_PUBLISHED_MODEL\"\
              \ \\\n  $host --port=\"${ENGINE_LISTEN:-8000}\" $recent \\\n  $ENGINE_TLS $ENGINE_TENSOR\
              \ $group \"${extra[@]}\"\n"
            - --
            env:
            - name: HOME
              value: /home
            - name: HF_HUB_CACHE
              value: /models
            - name: ENGINE_IP
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: status.podIP
            - name: ENGINE_MODEL
              value: chat
            - name: ENGINE_PUBLISHED_MODEL
              value: publishers/n35d068/models/chat
            - name: ENGINE_TENSOR
            - name: ENGINE_OFFLOADING
            - name: ENGINE_DATA
              value: '--data-parallel-size=4 --data-parallel-rpc-port=5555 '
            - name: ENGINE_DATA_LOCAL
              value: '2'
            - name: ENGINE_DRAIN
              value: '40'
            image: ghcr.io/llm-d/llm-d-cuda:v0.9.0
            lifecycle:
              preStop:
                exec:
                  command:
                  - /bin/sleep
                  - '15'
            name: main
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                add:
                - IPC_LOCK
                drop:
                - ALL
              runAsNonRoot: true
              seccompProfile:
                type: RuntimeDefault
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /home
              name: home
            - mountPath: /tmp
              name: tmp-dir
            - mountPath: /models
              name: model-cache
            - mountPath: /var/run/kserve/tls
              name: tls-certs
              readOnly: true
            - mountPath: /dev/shm
              name: dshm
            - mountPath: /mnt/models
              name: kserve-provision-location
              readOnly: true
          initContainers:
          - args:
            - hf://acme/chat
            - /mnt/models
            env:
            - name: HF_HUB_ENABLE_HF_TRANSFER
              value: '1'
            - name: HF_XET_HIGH_PERFORMANCE
              value: '1'
            - name: HF_XET_NUM_CONCURRENT_RANGE_GETS
              value: '8'
            image: parity/initializer:1
            name: storage-initializer
            resources:
              limits:
                cpu: '2'
                memory: 3Gi
              requests:
                cpu: 110m
                memory: 110Mi
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
            - mountPath: /mnt/models
              name: kserve-provision-location
          serviceAccountName: chat-kserve-mn
          terminationGracePeriodSeconds: 60
          volumes:
          - emptyDir: {}
            name: home
          - emptyDir: {}
            name: tmp-dir
          - emptyDir: {}
            name: model-cache
          - name: tls-certs
            secret:
              secretName: chat-kserve-self-signed-certs
          - emptyDir:
              medium: Memory
              sizeLimit: 8Gi
            name: dshm
          - emptyDir: {}
            name: kserve-provision-location
    replicas: 1
    rolloutStrategy:
      type: RollingUpdate
    startupPolicy: LeaderCreated
Secret/chat-kserve-self-signed-certs:
  apiVersion: v1
  data:
    ca.crt:
    - CERTIFICATE
    tls.crt:
    - 127.0.0.1
    - Service/chat-kserve-workload-svc
    - chat-kserve-workload-svc.n35d068.svc
    - chat-kserve-workload-svc.n35d068.svc.cluster.local
    - localhost
    tls.key:
    - PRIVATE KEY
  kind: Secret
  metadata:
    annotations:
      certificates.kserve.io/expiration: a date
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-self-signed-certs
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  type: kubernetes.io/tls
Service/chat-kserve-workload-svc:
  apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-workload-svc
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - appProtocol: http
      name: http
      port: 8000
      protocol: TCP
      targetPort: 8000
    selector:
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
    sessionAffinity: None
    type: ClusterIP
ServiceAccount/chat-kserve-mn:
  apiVersion: v1
  kind: ServiceAccount
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-mn
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
refused: {}
