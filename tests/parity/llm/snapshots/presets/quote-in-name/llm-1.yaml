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
      llm-d.ai/role: both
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
        llm-d.ai/role: both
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
          llm-d.ai/role: both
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
            value: a "quoted" name
          - name: ENGINE_PUBLISHED_MODEL
            value: publishers/n93edb0/models/a "quoted" name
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
LLMInferenceService/chat:
  apiVersion: serving.kserve.io/v1alpha2
  kind: LLMInferenceService
  metadata:
    finalizers:
    - serving.kserve.io/llmisvc-finalizer
    name: chat
  spec:
    model:
      name: a "quoted" name
      uri: hf://acme/chat
  status:
    addresses:
    - url: http://chat-kserve-workload-svc.n93edb0.svc.cluster.local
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
    - name: kserve-config-llm-template
      namespace: kserve
      source: Preset
    conditions:
      LatestDeploymentReady:
        severity: Info
        status: 'True'
      MainWorkloadReady:
        severity: Info
        status: 'True'
      PresetsCombined:
        status: 'True'
      Ready:
        status: 'True'
      RouterReady:
        status: 'True'
      WorkloadsReady:
        status: 'True'
    observedGeneration: current
    workloads:
      primary:
        apiGroup: apps
        kind: Deployment
        name: chat-kserve
        readyReplicas: 1
      service:
        kind: Service
        name: chat-kserve-workload-svc
Secret/chat-kserve-self-signed-certs:
  apiVersion: v1
  data:
    ca.crt:
    - CERTIFICATE
    tls.crt:
    - 127.0.0.1
    - Service/chat-kserve-workload-svc
    - chat-kserve-workload-svc.n93edb0.svc
    - chat-kserve-workload-svc.n93edb0.svc.cluster.local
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
refused: {}
