# Choosing a runtime, merging over it, and the rules for runtimes themselves.
profiles: [ingress, knative]
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &gpu {limits: {nvidia.com/gpu: 1}}
  - &server [{name: kserve-container, image: "parity/own:1"}]
  - &own {supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 1}], containers: *server}
  - &named {predictor: {model: {<<: *model, runtime: own}}}
cases:
  by-protocol: {spec: {predictor: {model: {<<: *model, protocolVersion: v2}}}}
  by-version: {spec: {predictor: {model: {<<: *model, modelFormat: {name: sklearn, version: "1"}}}}}
  no-such-version: {spec: {predictor: {model: {<<: *model, modelFormat: {name: sklearn, version: "9"}}}}}
  not-automatic: {spec: {predictor: {model: {<<: *model, modelFormat: {name: manual}}}}}
  named: {spec: {predictor: {model: {<<: *model, modelFormat: {name: manual}, runtime: plain}}}}
  named-missing: {spec: *named}
  named-wrong-format: {spec: {predictor: {model: {<<: *model, runtime: tf}}}}
  named-wrong-protocol: {spec: {predictor: {model: {<<: *model, runtime: ml, protocolVersion: v1}}}}
  named-disabled: {objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, disabled: true}}], spec: *named}
  namespace-first: {objects: [{kind: ServingRuntime, name: own, spec: *own}], spec: *iris}
  namespace-shadows:
    objects: [{kind: ServingRuntime, name: plain, spec: *own}]
    spec: {predictor: {model: {<<: *model, runtime: plain}}}
  skips-disabled-and-multi-model:
    objects:
      - {kind: ServingRuntime, name: a, spec: {<<: *own, disabled: true}}
      - {kind: ServingRuntime, name: b, spec: {<<: *own, multiModel: true}}
    spec: *iris
  priority-beats-none:
    objects:
      - {kind: ServingRuntime, name: b, spec: *own}
      - {kind: ServingRuntime, name: a, spec: {<<: *own, supportedModelFormats: [{name: sklearn, autoSelect: true}]}}
    spec: *iris
  no-kserve-container:
    objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, containers: [{name: other, image: "parity/own:1"}]}}]
    spec: *named
  bad-template:
    objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, containers: [{name: kserve-container, image: "{{.Nope}}"}]}}]
    spec: *named
  merge:
    labels: {team: a}
    objects:
      - kind: ServingRuntime
        name: own
        spec:
          <<: *own
          nodeSelector: {a: runtime, b: runtime}
          tolerations: [{key: runtime, operator: Exists}]
          imagePullSecrets: [{name: runtime}]
          volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]
          containers:
            - {name: sidecar, image: "parity/sidecar:1"}
            - name: kserve-container
              image: parity/own:1
              args: ["{{.Namespace}}/{{.Labels.team}}", --port=1]
              ports: [{name: http, containerPort: 8000}]
              volumeMounts: [{name: a, mountPath: /a}]
              readinessProbe: {httpGet: {path: /a, port: 8000}, periodSeconds: 3}
            - {name: transformer-container, image: "parity/own:1", args: [--a], env: [{name: A, value: a}]}
    spec:
      predictor:
        nodeSelector: {b: service}
        tolerations: [{key: service, operator: Exists}]
        imagePullSecrets: [{name: service}]
        volumes: [{name: c, emptyDir: {}}, {name: b, emptyDir: {medium: Memory}}]
        containers: [{name: transformer-container, args: [--b], env: [{name: B, value: b}]}]
        model:
          <<: *model
          runtime: own
          args: [--port=2]
          ports: [{name: grpc, containerPort: 9000}]
          volumeMounts: [{name: c, mountPath: /c}]
          readinessProbe: {httpGet: {path: /b, port: 8000}}
  host-ipc: {profiles: [ingress], objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, hostIPC: true}}], spec: *named}
  host-ipc-off: {objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, hostIPC: false}}], spec: *named}
  stock-name:
    objects: [{kind: ServingRuntime, name: kserve-mlserver, spec: *own}]
    spec: {predictor: {model: {<<: *model, runtime: kserve-mlserver}}}
  version-keeps-digest:
    spec:
      predictor:
        model: {<<: *model, runtimeVersion: "2", image: "parity/own@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
  version-adds-tag: {spec: {predictor: {model: {<<: *model, runtimeVersion: "2", image: "registry.test:5000/own"}}}}
  gpu-tensorflow: {spec: {predictor: {model: {<<: *model, modelFormat: {name: tensorflow}, resources: *gpu}}}}
  gpu-torch: {spec: {predictor: {model: {<<: *model, modelFormat: {name: pytorch}, protocolVersion: v2, resources: *gpu}}}}
  gpu-hub: {spec: {predictor: {model: {<<: *model, modelFormat: {name: huggingface}, resources: *gpu}}}}
  gpu-vllm: {spec: {predictor: {model: {<<: *model, modelFormat: {name: vLLM}, resources: *gpu}}}}
  cpu-vllm: {spec: {predictor: {model: {<<: *model, modelFormat: {name: vLLM}}}}}
  mlserver-named: {spec: {predictor: {model: {<<: *model, modelFormat: {name: mlflow}, runtime: ml}}}}
  mlserver-no-storage: {spec: {predictor: {model: {modelFormat: {name: lightgbm}, runtime: ml}}}}
  triton-no-storage: {spec: {predictor: {model: {modelFormat: {name: triton}}}}}
  edited:
    objects: [{kind: ServingRuntime, name: own, spec: *own}]
    spec: *named
    then: [{objects: [{kind: ServingRuntime, name: own, spec: {<<: *own, containers: [{name: kserve-container, image: "parity/own:2"}]}}]}]
  validation:
    objects:
      - {kind: ServingRuntime, name: a, spec: {<<: *own, protocolVersions: [v1]}}
      - kind: ServingRuntime
        name: ray
        spec: &ray {containers: *server, workerSpec: {containers: [{name: worker-container, image: "parity/own:1"}]}}
    then:
      - objects:
          - {kind: ServingRuntime, name: same-priority, spec: {<<: *own, protocolVersions: [v1, v2]}, refused: priority}
          - {kind: ServingRuntime, name: other-protocol, spec: {<<: *own, protocolVersions: [grpc-v2]}}
          - kind: ServingRuntime
            name: two-priorities
            refused: priority
            spec:
              containers: *server
              supportedModelFormats: [{name: a, autoSelect: true, priority: 1}, {name: a, version: "2", autoSelect: true, priority: 2}]
          - {kind: ServingRuntime, name: ray, spec: {containers: *server, workerSpec: null}, refused: workerSpec}
          - {kind: ServingRuntime, name: no-nodes, spec: {<<: *ray, workerSpec: {containers: *server, pipelineParallelSize: 0}}}
          - {kind: ServingRuntime, name: env, spec: {containers: [{name: a, env: [{name: PYTHONPATH, value: /}]}]}}
