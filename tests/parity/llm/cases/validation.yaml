# What admission refuses. Each pattern names the field at fault.
shared:
  - &model {uri: "hf://acme/chat"}
  - &pod {containers: [{name: main}]}
  - &refs {refs: [{name: mine}]}
  - &rules {rules: [{backendRefs: [{name: other, port: 80}]}]}
  - &hpa {maxReplicas: 3, wva: {hpa: {}}}
  - &triggers [{type: cpu, metricType: Utilization, metadata: {value: "70"}}]
  - &adapter {name: a, uri: "hf://acme/a"}
  - &disk {emptyDir: {size: 1Gi}}
  # A service that names a missing config is admitted like any other, and costs the controllers nothing.
  - &idle {model: *model, baseRefs: [{name: missing}]}
cases:
  unknown-field: {spec: {model: *model, engine: vllm}, refused: spec.engine}
  route-refs-and-spec: {spec: {model: *model, router: {route: {http: {<<: *refs, spec: *rules}}}}, refused: refs}
  route-refs-managed-gateway: {spec: {model: *model, router: {route: {http: *refs}, gateway: {}}}, refused: gateway}
  parents-conflict:
    spec: {model: *model, router: {gateway: *refs, route: {http: {spec: {<<: *rules, parentRefs: [{name: other}]}}}}}
    refused: parentRefs
  group-alone: {spec: {model: *model, router: {route: {group: g}}}, refused: weight}
  weight-alone: {spec: {model: *model, router: {route: {weight: 1}}}, refused: group}
  group-with-ingress: {spec: {model: *model, router: {route: {group: g, weight: 1}, ingress: {}}}, refused: "[iI]ngress"}
  group-with-refs: {spec: {model: *model, router: {route: {group: g, weight: 1, http: *refs}}}, refused: refs}

  worker-alone: {spec: {model: *model, worker: *pod}, refused: parallelism}
  worker-tensor-only: {spec: {model: *model, worker: *pod, parallelism: {tensor: 2}}, refused: parallelism}
  prefill-worker-alone: {spec: {model: *model, prefill: {worker: *pod}}, refused: prefill}
  data-and-pipeline: {spec: {model: *model, parallelism: {data: 2, dataLocal: 1, pipeline: 2}}, refused: pipeline}
  data-alone: {spec: {model: *model, parallelism: {data: 2}}, refused: dataLocal}
  data-local-alone: {spec: {model: *model, parallelism: {dataLocal: 2}}, refused: data}
  pipeline-zero: {spec: {model: *model, parallelism: {pipeline: 0}}, refused: pipeline}
  group-size-is-fixed:
    spec: {<<: *idle, worker: *pod, parallelism: {data: 4, dataLocal: 2}}
    then:
      - {spec: {parallelism: {data: 8}}, refused: parallelism}
      - {spec: {parallelism: {data: 8, dataLocal: 4}}}

  scheduler-no-replicas: {spec: {model: *model, router: {scheduler: {replicas: 0}}}, refused: replicas}
  scheduler-config-empty: {spec: {model: *model, router: {scheduler: {config: {}}}}, refused: inline}
  scheduler-config-twice:
    spec: {model: *model, router: {scheduler: {config: {inline: {plugins: []}, ref: {name: a, key: b}}}}}
    refused: inline
  scheduler-config-unnamed: {spec: {model: *model, router: {scheduler: {config: {ref: {key: b}}}}}, refused: name}

  adapter-unnamed: {spec: {model: {<<: *model, lora: {adapters: [*model]}}}, refused: name}
  adapter-twice: {spec: {model: {<<: *model, lora: {adapters: [*adapter, *adapter]}}}, refused: 'adapters\[1\]'}
  adapter-dots: {spec: {model: {<<: *model, lora: {adapters: [{<<: *adapter, name: ..}]}}}, refused: name}
  adapter-as-base: {spec: {model: {<<: *model, lora: {adapters: [{<<: *adapter, name: chat}]}}}, refused: name}
  adapter-rank-zero: {spec: {model: {<<: *model, lora: {maxRank: 0, adapters: [*adapter]}}}, refused: maxRank}

  scaling-and-replicas: {spec: {model: *model, replicas: 2, scaling: *hpa}, refused: replicas}
  scaling-no-mode: {spec: {model: *model, scaling: {maxReplicas: 3}}, refused: wva}
  scaling-two-modes: {spec: {model: *model, scaling: {<<: *hpa, keda: {triggers: *triggers}}}, refused: keda}
  scaling-no-actuator: {spec: {model: *model, scaling: {maxReplicas: 3, wva: {}}}, refused: hpa}
  scaling-two-actuators: {spec: {model: *model, scaling: {maxReplicas: 3, wva: {hpa: {}, keda: {}}}}, refused: keda}
  scaling-min-over-max: {spec: {model: *model, scaling: {<<: *hpa, minReplicas: 4}}, refused: minReplicas}
  scaling-idle-at-min:
    spec: {model: *model, scaling: {minReplicas: 1, maxReplicas: 3, keda: {idleReplicaCount: 1, triggers: *triggers}}}
    refused: idleReplicaCount
  scaling-idle-without-min:
    spec: {model: *model, scaling: {maxReplicas: 3, wva: {keda: {idleReplicaCount: 1}}}}
    refused: minReplicas
  scaling-no-triggers: {spec: {model: *model, scaling: {maxReplicas: 3, keda: {triggers: []}}}, refused: trigger}
  scaling-cost: {spec: {model: *model, scaling: {maxReplicas: 3, wva: {variantCost: x, hpa: {}}}}, refused: variantCost}
  scaling-modes-differ:
    spec: {model: *model, scaling: *hpa, prefill: {scaling: {maxReplicas: 3, keda: {triggers: *triggers}}}}
    refused: prefill
  scaling-actuators-differ:
    spec: {model: *model, scaling: *hpa, prefill: {scaling: {maxReplicas: 3, wva: {keda: {}}}}}
    refused: prefill

  rollout-both-zero: {spec: {model: *model, rolloutStrategy: {maxSurge: 0, maxUnavailable: 0%}}, refused: maxSurge}
  rollout-negative: {spec: {model: *model, rolloutStrategy: {maxSurge: -1}}, refused: maxSurge}
  rollout-over-all: {spec: {model: *model, rolloutStrategy: {maxUnavailable: 120%}}, refused: maxUnavailable}
  rollout-group-stuck:
    spec: {model: *model, worker: *pod, parallelism: {data: 2, dataLocal: 1}, rolloutStrategy: {maxUnavailable: 0}}
    refused: maxSurge

  tier-empty: {spec: {model: *model, kvCacheOffloading: {cpu: 1Gi, secondary: [{}]}}, refused: fileSystem}
  tier-without-cpu: {spec: {model: *model, kvCacheOffloading: {cpu: "0", secondary: [{fileSystem: *disk}]}}, refused: cpu}
  tier-two-kinds:
    spec: {model: *model, kvCacheOffloading: {cpu: 1Gi, secondary: [{fileSystem: {<<: *disk, pvc: {ref: {name: a}}}}]}}
    refused: emptyDir
  tier-empty-claim: {spec: {model: *model, kvCacheOffloading: {cpu: 1Gi, secondary: [{fileSystem: {pvc: {}}}]}}, refused: pvc}
  confidential-resource: {spec: {model: {<<: *model, confidential: {enabled: true, resourceId: nowhere}}}, refused: resourceId}
  dra-without-class: {annotations: {serving.kserve.io/exp-dra-device-count: "2"}, spec: {model: *model}, refused: exp-dra}
  dra-count:
    annotations: {serving.kserve.io/exp-dra-device-class: gpu.test, serving.kserve.io/exp-dra-device-count: none}
    spec: {model: *model}
    refused: exp-dra-device-count

  older-worker-alone: {version: v1alpha1, spec: {model: *model, worker: *pod}, refused: parallelism}
  older-refs-and-spec:
    version: v1alpha1
    spec: {model: *model, router: {route: {http: {<<: *refs, spec: *rules}}}}
    refused: refs

  config-with-base: {objects: [{kind: &config LLMInferenceServiceConfig, name: a, spec: *idle, refused: baseRefs}]}
  older-config-with-base: {version: v1alpha1, objects: [{kind: *config, name: a, spec: *idle, refused: baseRefs}]}
  config-no-replicas: {objects: [{kind: *config, name: a, spec: {router: {scheduler: {replicas: 0}}}, refused: replicas}]}
  config-unknown-value: {objects: [{kind: *config, name: a, spec: {labels: {a: "{{ .Spec.Nothing }}"}}, refused: Nothing}]}
  config-unknown-function: {objects: [{kind: *config, name: a, spec: {labels: {a: "{{ shout 1 }}"}}, refused: shout}]}
