AlphaInferencePool/chat-inference-pool:
  apiVersion: inference.networking.x-k8s.io/v1alpha2
  kind: InferencePool
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-inference-pool
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    extensionRef:
      failureMode: FailOpen
      kind: Service
      name: chat-epp-service
      portNumber: 9002
    selector:
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
    targetPortNumber: 8000
ClusterRoleBinding/n777510-chat-epp-auth-rb:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: n777510-chat-epp-auth-rb
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: system:auth-delegator
  subjects:
  - kind: ServiceAccount
    name: chat-epp-sa
    namespace: n777510
Deployment/chat-kserve:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
      llm-d.ai/role: decode
    name: chat-kserve
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: llminferenceservice-workload
        app.kubernetes.io/name: chat
        app.kubernetes.io/part-of: llminferenceservice
        kserve.io/component: workload
        llm-d.ai/role: decode
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app.kubernetes.io/component: llminferenceservice-workload
          app.kubernetes.io/name: chat
          app.kubernetes.io/part-of: llminferenceservice
          kserve.io/component: workload
          llm-d.ai/role: decode
      spec:
        containers:
        - command:
          - /bin/bash
          - -c
          - "set -f\neval \"extra=(${ENGINE_OFFLOADING//\\\\/} $VLLM_ADDITIONAL_ARGS $*)\"\nif [[ $ENGINE_DATA$ENGINE_PIPELINE\
            \ ]]; then\n  until read -r leader _ < <(getent hosts \"$LWS_LEADER_ADDRESS\"); do sleep 1;\
            \ done\n  rank=${LWS_WORKER_INDEX:-0}\n  if [[ $ENGINE_PIPELINE ]]; then\n    group=\"--pipeline-parallel-size=$ENGINE_PIPELINE\
            \ --nnodes=$ENGINE_PIPELINE\"\n    group+=\" --node-rank=$rank --master-addr=$leader\"\n \
            \ else\n    group=\"$ENGINE_DATA --data-parallel-size-local=$ENGINE_DATA_LOCAL --data-parallel-address=$leader\"\
            \n    ((rank)) && group+=\" --data-parallel-start-rank=$((rank * ENGINE_DATA_LOCAL))\"\n \
            \ fi\n  ((rank)) && group+=\" --headless\"\nfi\n# An older vLLM refuses a flag that it lacks.\
            \ The package's metadata tells its version at once, where\n# `vllm --version` first loads\
            \ torch. A build from source calls itself 0.1, and is taken to be new.\nversion=$(python3\
            \ -c 'import importlib.metadata as m; print(m.version(\"vllm\"))' 2>/dev/null ||\n  vllm --version\
            \ 2>/dev/null)\nminor=99\n[[ $version =~ (^|[^0-9.])0\\.([2-9]|[0-9]{2})\\.[0-9] ]] && minor=${BASH_REMATCH[2]}\n\
            ((minor >= 16)) && recent=--disable-access-log-for-endpoints=/health,/metrics,/ping\n((minor\
            \ >= 18)) && recent+=\" --shutdown-timeout=$ENGINE_DRAIN\"\n# By default vLLM listens on IPv4\
            \ alone, gives up on its own start after ten minutes, and tells\n# other pods to fetch its\
            \ KV cache from localhost.\n[[ $ENGINE_IP == *:* ]] && host=--host=::\nexport VLLM_ENGINE_READY_TIMEOUT_S=${VLLM_ENGINE_READY_TIMEOUT_S:-7200}\n\
            export VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$ENGINE_IP}\nexec vllm serve\
            \ /mnt/models --served-model-name \"$ENGINE_MODEL\" \"$ENGINE_PUBLISHED_MODEL\" \\\n  $host\
            \ --port=\"${ENGINE_LISTEN:-8000}\" $recent \\\n  $ENGINE_TLS $ENGINE_TENSOR $group \"${extra[@]}\"\
            \n"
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
            value: publishers/n777510/models/chat
          - name: ENGINE_TLS
          - name: ENGINE_TENSOR
          - name: ENGINE_OFFLOADING
          - name: ENGINE_DRAIN
            value: '40'
          - name: ENGINE_LISTEN
            value: '8001'
          image: ghcr.io/llm-d/llm-d-cuda:v0.9.0
          imagePullPolicy: IfNotPresent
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
              port: 8001
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: main
          ports:
          - containerPort: 8001
            protocol: TCP
          readinessProbe:
            failureThreshold: 2
            httpGet:
              path: /health
              port: 8001
              scheme: HTTP
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          startupProbe:
            failureThreshold: 1440
            httpGet:
              path: /health
              port: 8001
              scheme: HTTP
            periodSeconds: 5
            successThreshold: 1
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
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
        dnsPolicy: ClusterFirst
        initContainers:
        - command:
          - /app/pd-sidecar
          - --port=8000
          - --model-server-port=8001
          - --kv-connector=nixlv2
          - --enable-ssrf-protection
          - --inference-pool=n777510/chat-inference-pool
          - --secure-proxy=false
          - --enable-tls=
          - --cert-path=/var/run/kserve/tls
          env:
          - name: SSL_CERT_DIR
            value: /var/run/kserve/tls:/etc/ssl/certs
          - name: INFERENCE_POOL_NAME
            value: chat-inference-pool
          image: ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.10.0
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 10
            httpGet:
              path: /health
              port: 8000
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: llm-d-routing-sidecar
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
            successThreshold: 1
            timeoutSeconds: 2
          restartPolicy: Always
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/run/kserve/tls
            name: tls-certs
            readOnly: true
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
          imagePullPolicy: IfNotPresent
          name: storage-initializer
          resources:
            limits:
              cpu: '2'
              memory: 3Gi
            requests:
              cpu: 110m
              memory: 110Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
        restartPolicy: Always
        schedulerName: default-scheduler
        serviceAccount: chat-kserve
        serviceAccountName: chat-kserve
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
            defaultMode: 420
            secretName: chat-kserve-self-signed-certs
        - emptyDir:
            medium: Memory
            sizeLimit: 1Gi
          name: dshm
        - emptyDir: {}
          name: kserve-provision-location
Deployment/chat-kserve-prefill:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload-prefill
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
      kserve.io/component: workload
      llm-d.ai/role: prefill
    name: chat-kserve-prefill
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: llminferenceservice-workload-prefill
        app.kubernetes.io/name: chat
        app.kubernetes.io/part-of: llminferenceservice
        kserve.io/component: workload
        llm-d.ai/role: prefill
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app.kubernetes.io/component: llminferenceservice-workload-prefill
          app.kubernetes.io/name: chat
          app.kubernetes.io/part-of: llminferenceservice
          kserve.io/component: workload
          llm-d.ai/role: prefill
      spec:
        containers:
        - command:
          - /bin/bash
          - -c
          - "set -f\neval \"extra=(${ENGINE_OFFLOADING//\\\\/} $VLLM_ADDITIONAL_ARGS $*)\"\nif [[ $ENGINE_DATA$ENGINE_PIPELINE\
            \ ]]; then\n  until read -r leader _ < <(getent hosts \"$LWS_LEADER_ADDRESS\"); do sleep 1;\
            \ done\n  rank=${LWS_WORKER_INDEX:-0}\n  if [[ $ENGINE_PIPELINE ]]; then\n    group=\"--pipeline-parallel-size=$ENGINE_PIPELINE\
            \ --nnodes=$ENGINE_PIPELINE\"\n    group+=\" --node-rank=$rank --master-addr=$leader\"\n \
            \ else\n    group=\"$ENGINE_DATA --data-parallel-size-local=$ENGINE_DATA_LOCAL --data-parallel-address=$leader\"\
            \n    ((rank)) && group+=\" --data-parallel-start-rank=$((rank * ENGINE_DATA_LOCAL))\"\n \
            \ fi\n  ((rank)) && group+=\" --headless\"\nfi\n# An older vLLM refuses a flag that it lacks.\
            \ The package's metadata tells its version at once, where\n# `vllm --version` first loads\
            \ torch. A build from source calls itself 0.1, and is taken to be new.\nversion=$(python3\
            \ -c 'import importlib.metadata as m; print(m.version(\"vllm\"))' 2>/dev/null ||\n  vllm --version\
            \ 2>/dev/null)\nminor=99\n[[ $version =~ (^|[^0-9.])0\\.([2-9]|[0-9]{2})\\.[0-9] ]] && minor=${BASH_REMATCH[2]}\n\
            ((minor >= 16)) && recent=--disable-access-log-for-endpoints=/health,/metrics,/ping\n((minor\
            \ >= 18)) && recent+=\" --shutdown-timeout=$ENGINE_DRAIN\"\n# By default vLLM listens on IPv4\
            \ alone, gives up on its own start after ten minutes, and tells\n# other pods to fetch its\
            \ KV cache from localhost.\n[[ $ENGINE_IP == *:* ]] && host=--host=::\nexport VLLM_ENGINE_READY_TIMEOUT_S=${VLLM_ENGINE_READY_TIMEOUT_S:-7200}\n\
            export VLLM_NIXL_SIDE_CHANNEL_HOST=${VLLM_NIXL_SIDE_CHANNEL_HOST:-$ENGINE_IP}\nexec vllm serve\
            \ /mnt/models --served-model-name \"$ENGINE_MODEL\" \"$ENGINE_PUBLISHED_MODEL\" \\\n  $host\
            \ --port=\"${ENGINE_LISTEN:-8000}\" $recent \\\n  $ENGINE_TLS $ENGINE_TENSOR $group \"${extra[@]}\"\
            \n"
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
            value: publishers/n777510/models/chat
          - name: ENGINE_TLS
          - name: ENGINE_TENSOR
          - name: ENGINE_OFFLOADING
          - name: ENGINE_DRAIN
            value: '40'
          image: ghcr.io/llm-d/llm-d-cuda:v0.9.0
          imagePullPolicy: IfNotPresent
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
            successThreshold: 1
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
            successThreshold: 1
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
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
            successThreshold: 1
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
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
        dnsPolicy: ClusterFirst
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
          imagePullPolicy: IfNotPresent
          name: storage-initializer
          resources:
            limits:
              cpu: '2'
              memory: 3Gi
            requests:
              cpu: 110m
              memory: 110Mi
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /mnt/models
            name: kserve-provision-location
        restartPolicy: Always
        schedulerName: default-scheduler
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
            defaultMode: 420
            secretName: chat-kserve-self-signed-certs
        - emptyDir:
            medium: Memory
            sizeLimit: 1Gi
          name: dshm
        - emptyDir: {}
          name: kserve-provision-location
Deployment/chat-kserve-router-scheduler:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-router-scheduler
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: llminferenceservice-router-scheduler
        app.kubernetes.io/name: chat
        app.kubernetes.io/part-of: llminferenceservice
    strategy:
      type: Recreate
    template:
      metadata:
        annotations:
          app.kubernetes.io/version: 0.10.0
        labels:
          app.kubernetes.io/component: llminferenceservice-router-scheduler
          app.kubernetes.io/name: chat
          app.kubernetes.io/part-of: llminferenceservice
      spec:
        containers:
        - args:
          - --config-text
          - "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nplugins:\n- type: disagg-headers-handler\n\
            - type: prefill-filter\n- type: decode-filter\n- type: queue-scorer\n- type: kv-cache-utilization-scorer\n\
            - type: active-request-scorer\n- type: prefix-cache-scorer\n- type: max-score-picker\n- type:\
            \ always-disagg-pd-decider\n- parameters:\n    deciders:\n      prefill: always-disagg-pd-decider\n\
            \  type: disagg-profile-handler\nschedulingProfiles:\n- name: prefill\n  plugins:\n  - pluginRef:\
            \ prefill-filter\n  - pluginRef: prefix-cache-scorer\n    weight: 3\n  - pluginRef: queue-scorer\n\
            \    weight: 2\n  - pluginRef: kv-cache-utilization-scorer\n    weight: 2\n  - pluginRef:\
            \ max-score-picker\n- name: decode\n  plugins:\n  - pluginRef: decode-filter\n  - pluginRef:\
            \ active-request-scorer\n    weight: 2\n  - pluginRef: prefix-cache-scorer\n    weight: 3\n\
            \  - pluginRef: max-score-picker\n"
          command:
          - /app/epp
          - --pool-name=chat-inference-pool
          - --pool-namespace=n777510
          - --grpc-port=9002
          - --grpc-health-port=9003
          - --cert-path=/var/run/kserve/tls
          - --enable-cert-reload
          - ''
          env:
          - name: SSL_CERT_DIR
            value: /var/run/kserve/tls:/etc/ssl/certs
          image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 10
            grpc:
              port: 9003
              service: liveness
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: main
          ports:
          - containerPort: 9002
            name: grpc
            protocol: TCP
          - containerPort: 9003
            name: grpc-health
            protocol: TCP
          - containerPort: 9090
            name: metrics
            protocol: TCP
          - containerPort: 5557
            name: zmq
            protocol: TCP
          readinessProbe:
            failureThreshold: 2
            grpc:
              port: 9003
              service: readiness
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 2
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
          - mountPath: /var/run/kserve/tls
            name: tls-certs
            readOnly: true
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        serviceAccount: chat-epp-sa
        serviceAccountName: chat-epp-sa
        terminationGracePeriodSeconds: 60
        volumes:
        - name: tls-certs
          secret:
            defaultMode: 420
            secretName: chat-kserve-self-signed-certs
HTTPRoute/chat-kserve-route:
  apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-route
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: edge
      namespace: kserve
    rules:
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /n777510/chat/v1/completions
      name: v1-completions-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/chat/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /n777510/chat/v1/chat/completions
      name: v1-chat-completions-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/responses
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /n777510/chat/v1/responses
      name: v1-responses-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/messages
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /n777510/chat/v1/messages
      name: v1-messages-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      matches:
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/chat/completions
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/chat/completions/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/responses
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/responses/
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/messages
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: Exact
          value: /v1/messages/
      name: v1-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/n777510/models/chat/v1/completions
      name: v1-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/chat/completions
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/n777510/models/chat/v1/chat/completions
      name: v1-chat-completions-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/responses
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/n777510/models/chat/v1/responses
      name: v1-responses-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - group: inference.networking.x-k8s.io
        kind: InferencePool
        name: chat-inference-pool
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /v1/messages
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/n777510/models/chat/v1/messages
      name: v1-messages-publisher-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: chat-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /publishers/n777510/models/chat
      name: v1-publisher-path-catch-all
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: chat-kserve-workload-svc
        port: 8000
        weight: 1
      filters:
      - type: URLRewrite
        urlRewrite:
          path:
            replacePrefixMatch: /
            type: ReplacePrefixMatch
      matches:
      - path:
          type: PathPrefix
          value: /n777510/chat
      name: v1-catch-all-path
      timeouts:
        backendRequest: 0s
        request: 0s
    - backendRefs:
      - kind: Service
        name: chat-kserve-workload-svc
        port: 8000
        weight: 1
      matches:
      - headers:
        - name: X-Gateway-Model-Name
          type: Exact
          value: publishers/n777510/models/chat
        path:
          type: PathPrefix
          value: /
      name: v1-catch-all-model-routing
      timeouts:
        backendRequest: 0s
        request: 0s
InferencePool/chat-inference-pool:
  apiVersion: inference.networking.k8s.io/v1
  kind: InferencePool
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-inference-pool
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  spec:
    appProtocol: http
    endpointPickerRef:
      failureMode: FailOpen
      kind: Service
      name: chat-epp-service
      port:
        number: 9002
    selector:
      matchLabels:
        app.kubernetes.io/name: chat
        app.kubernetes.io/part-of: llminferenceservice
        kserve.io/component: workload
    targetPorts:
    - number: 8000
LLMInferenceService/chat:
  apiVersion: serving.kserve.io/v1alpha2
  kind: LLMInferenceService
  metadata:
    finalizers:
    - serving.kserve.io/llmisvc-finalizer
    name: chat
  spec:
    model:
      name: chat
      uri: hf://acme/chat
    prefill: {}
    router:
      route: {}
      scheduler: {}
  status:
    addresses:
    - models:
      - name: publishers/n777510/models/chat
      name: gateway-external-model-routing
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://203.0.113.7/
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-external
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://203.0.113.7/n777510/chat
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-external
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://203.0.113.7/publishers/n777510/models/chat
    - models:
      - name: publishers/n777510/models/chat
      name: gateway-internal-model-routing
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://edge-proxy.kserve.svc.cluster.local/
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-internal
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://edge-proxy.kserve.svc.cluster.local/n777510/chat
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-internal
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: http://edge-proxy.kserve.svc.cluster.local/publishers/n777510/models/chat
    - models:
      - name: publishers/n777510/models/chat
      name: gateway-external-model-routing
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: https://203.0.113.7/
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-external
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: https://203.0.113.7/n777510/chat
    - models:
      - name: publishers/n777510/models/chat
      - name: chat
      name: gateway-external
      origin:
        group: gateway.networking.k8s.io
        kind: Gateway
        name: edge
        namespace: kserve
      url: https://203.0.113.7/publishers/n777510/models/chat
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
    - name: kserve-config-llm-scheduler
      namespace: kserve
      source: Preset
    - name: kserve-config-llm-router-route
      namespace: kserve
      source: Preset
    - name: kserve-config-llm-prefill-template
      namespace: kserve
      source: Preset
    - name: kserve-config-llm-decode-template
      namespace: kserve
      source: Preset
    conditions:
      HTTPRoutesReady:
        severity: Info
        status: 'True'
      InferencePoolReady:
        severity: Info
        status: 'True'
      LatestDeploymentReady:
        severity: Info
        status: 'True'
      MainWorkloadReady:
        severity: Info
        status: 'True'
      PrefillWorkloadReady:
        severity: Info
        status: 'True'
      PresetsCombined:
        status: 'True'
      Ready:
        status: 'True'
      RouterReady:
        status: 'True'
      SchedulerWorkloadReady:
        severity: Info
        status: 'True'
      WorkloadsReady:
        status: 'True'
    observedGeneration: current
    router:
      gateways:
      - group: gateway.networking.k8s.io
        httpRoutes:
        - group: gateway.networking.k8s.io
          kind: HTTPRoute
          name: chat-kserve-route
          namespace: n777510
        kind: Gateway
        name: edge
        namespace: kserve
      scheduler:
        inferencePool:
          group: inference.networking.k8s.io
          kind: InferencePool
          name: chat-inference-pool
        service:
          kind: Service
          name: chat-epp-service
    url: http://203.0.113.7/n777510/chat
    workloads:
      prefill:
        apiGroup: apps
        kind: Deployment
        name: chat-kserve-prefill
        readyReplicas: 1
      primary:
        apiGroup: apps
        kind: Deployment
        name: chat-kserve
        readyReplicas: 1
      scheduler:
        apiGroup: apps
        kind: Deployment
        name: chat-kserve-router-scheduler
        readyReplicas: 1
      service:
        kind: Service
        name: chat-kserve-workload-svc
Role/chat-epp-role:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-epp-role
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  rules:
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.k8s.io
    - inference.networking.x-k8s.io
    resources:
    - inferencepools
    - inferenceobjectives
    - inferencemodels
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.x-k8s.io
    resources:
    - inferencemodelrewrites
    - inferencepoolimports
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - llm-d.ai
    resources:
    - inferenceobjectives
    - inferencemodelrewrites
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
Role/chat-kserve-role:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-role
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  rules:
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - inference.networking.x-k8s.io
    - inference.networking.k8s.io
    resources:
    - inferencepools
    verbs:
    - get
    - list
    - watch
RoleBinding/chat-epp-rb:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-epp-rb
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: chat-epp-role
  subjects:
  - kind: ServiceAccount
    name: chat-epp-sa
    namespace: n777510
RoleBinding/chat-kserve-rb:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve-rb
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: chat-kserve-role
  subjects:
  - kind: ServiceAccount
    name: chat-kserve
    namespace: n777510
Secret/chat-kserve-self-signed-certs:
  apiVersion: v1
  data:
    ca.crt:
    - CERTIFICATE
    tls.crt:
    - 127.0.0.1
    - Service/chat-kserve-workload-svc
    - chat-epp-service.n777510.svc
    - chat-epp-service.n777510.svc.cluster.local
    - chat-kserve-workload-svc.n777510.svc
    - chat-kserve-workload-svc.n777510.svc.cluster.local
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
Service/chat-epp-service:
  apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-epp-service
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
    - name: grpc
      port: 9002
      protocol: TCP
      targetPort: grpc
    - name: grpc-health
      port: 9003
      protocol: TCP
      targetPort: grpc-health
    - name: metrics
      port: 9090
      protocol: TCP
      targetPort: metrics
    - name: zmq
      port: 5557
      protocol: TCP
      targetPort: zmq
    selector:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    sessionAffinity: None
    type: ClusterIP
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
ServiceAccount/chat-epp-sa:
  apiVersion: v1
  kind: ServiceAccount
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-router-scheduler
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-epp-sa
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
ServiceAccount/chat-kserve:
  apiVersion: v1
  kind: ServiceAccount
  metadata:
    annotations: {}
    labels:
      app.kubernetes.io/component: llminferenceservice-workload
      app.kubernetes.io/name: chat
      app.kubernetes.io/part-of: llminferenceservice
    name: chat-kserve
    ownerReferences:
    - apiVersion: serving.kserve.io/v1alpha2
      blockOwnerDeletion: true
      controller: true
      kind: LLMInferenceService
      name: chat
refused: {}
