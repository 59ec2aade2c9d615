# Replicas and autoscalers.
shared:
  - &model {uri: "hf://acme/chat"}
  - &group {worker: {containers: [{name: main}]}, parallelism: {data: 2, dataLocal: 1}}
  - &hpa {minReplicas: 2, maxReplicas: 5, wva: {variantCost: "2.5", hpa: {behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}}}
  - &keda
    minReplicas: 1
    maxReplicas: 4
    keda: {idleReplicaCount: 0, cooldownPeriod: 30, triggers: [{type: cpu, metricType: Utilization, metadata: {value: "70"}}]}
cases:
  hpa:
    profiles: [llm, llm-bare]
    spec: {model: *model, scaling: *hpa, prefill: {scaling: {maxReplicas: 2, wva: {hpa: {}}}}}
    scalers: silent
    then: [{scalers: failing}, {replicas: 3}]
  wva-keda:
    spec:
      <<: *group
      model: *model
      scaling: {minReplicas: 2, maxReplicas: 4, wva: {keda: {pollingInterval: 5, idleReplicaCount: 1}}}
  keda:
    profiles: [llm, llm-bare]
    spec: {model: *model, scaling: *keda, prefill: {scaling: *keda}}
    scalers: silent
    then: [{scalers: failing}, {}]
  switched:
    spec: {model: *model, scaling: *hpa}
    then: [{spec: {scaling: {wva: {hpa: null, keda: {}}}}}, {spec: {scaling: null, replicas: 2}}]
  unset-replicas-kept: {spec: {model: *model, prefill: *group}, then: [{replicas: 3, spec: {model: {uri: "hf://acme/next"}}}]}
  set-replicas-restored: {spec: {model: *model, replicas: 2}, then: [{replicas: 3}, {spec: {replicas: 0}}]}
