# One node, groups of nodes, prefill and decode, and what each carries.
shared:
  - &model {uri: "hf://acme/chat"}
  - &pod {containers: [{name: main}]}
  - &data {worker: *pod, parallelism: {data: 8, dataLocal: 2, tensor: 2, expert: true, dataRPCPort: 5600}}
  - &pipeline {worker: *pod, parallelism: {pipeline: 3, tensor: 2}}
  - &routed {route: {}, scheduler: {}}
  - &metadata
    labels: {kueue.x-k8s.io/queue-name: a, team: a}
    annotations:
      kueue.x-k8s.io/podset-preferred-topology: rack
      prometheus.io/scrape: "true"
      k8s.v1.cni.cncf.io/networks: fast
      leaderworkerset.sigs.k8s.io/exclusive-topology: rack
      note: a
  - &own {labels: {tier: main}, annotations: {tier: main}}
  - &prefill-own {labels: {tier: prefill}, annotations: {tier: prefill}}
  - &rollout {rolloutStrategy: {maxSurge: 1, maxUnavailable: 25%}}
  - &token {kind: Secret, name: token, stringData: {HF_TOKEN: token}}
  - &default-account {kind: ServiceAccount, name: default, secrets: [{name: token}], imagePullSecrets: [{name: registry}]}
  - &named {serviceAccountName: mine, containers: [{name: main}]}
  - &everywhere [llm, llm-tls, llm-bare]
cases:
  one-node: {profiles: *everywhere, spec: {model: *model}, pods: running}
  one-node-in-full: {<<: *metadata, spec: {<<: [*own, *rollout], model: {<<: *model, name: acme/chat}, replicas: 2, parallelism: {tensor: 2}}}
  own-command: {spec: {model: *model, template: {containers: [{name: main, image: "parity/cpu:1", command: [serve], args: [/mnt/models]}]}}}
  prefill-and-decode:
    <<: *metadata
    profiles: [llm, llm-tls]
    objects: [*token, *default-account]
    spec: {<<: *own, model: *model, router: *routed, prefill: {<<: [*prefill-own, *rollout], replicas: 2, parallelism: {tensor: 4}}}
  prefill-unrouted: {profiles: [llm, llm-bare], spec: {model: *model, prefill: {}}}
  data-parallel:
    <<: *metadata
    profiles: *everywhere
    objects: [*token, *default-account]
    spec: {<<: [*data, *own, *rollout], model: *model, replicas: 2}
  data-parallel-prefill:
    <<: *metadata
    profiles: [llm, llm-tls]
    spec: {<<: [*data, *own], model: *model, router: *routed, prefill: {<<: *prefill-own, worker: *pod, parallelism: {data: 2, dataLocal: 1}}}
  group-prefill-only: {spec: {model: *model, prefill: *data}}
  pipeline-parallel: {spec: {<<: *pipeline, model: *model}}
  pipeline-parallel-prefill: {spec: {<<: *pipeline, model: *model, prefill: *pipeline}}

  named-account:
    objects: [{kind: ServiceAccount, name: mine}]
    spec: {model: *model, template: *named, prefill: {template: *named}, router: {route: {}, scheduler: {template: *named}}}
  named-account-group: {objects: [{kind: ServiceAccount, name: mine}], spec: {<<: *data, model: *model, template: *named, worker: *named}}
  missing-account: {spec: {model: *model, template: *named}}
  anothers-deployment:
    objects:
      - kind: Deployment
        name: chat-kserve
        ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: other, uid: other, controller: true}]
        spec:
          selector: {matchLabels: {app: other}}
          template: {metadata: {labels: {app: other}}, spec: {containers: [{name: other, image: "parity/other:1"}]}}
    spec: {model: *model}

  cache-tiers:
    spec:
      model: *model
      kvCacheOffloading:
        cpu: 2Gi
        evictionPolicy: arc
        secondary:
          - fileSystem: {emptyDir: {size: 10Gi}}
          - fileSystem: {pvc: {ref: {name: shared, path: kv}}}
          - fileSystem: {pvc: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}}}
      prefill: {kvCacheOffloading: {cpu: 1Gi}}
  devices:
    annotations:
      serving.kserve.io/exp-dra-device-class: gpu.test
      serving.kserve.io/exp-dra-device-count: "2"
      serving.kserve.io/exp-dra-cel-selector: "device.driver == 'gpu.test'\ndevice.driver != 'other'"
      serving.kserve.io/exp-dra-container-name: main
    spec: {<<: *data, model: *model, prefill: {}}
    then:
      - annotations:
          serving.kserve.io/exp-dra-device-class: null
          serving.kserve.io/exp-dra-device-count: null
          serving.kserve.io/exp-dra-cel-selector: null
          serving.kserve.io/exp-dra-container-name: null
  tracing: {spec: {model: *model, tracing: {}, prefill: {}, router: *routed}}
  tracing-own-values:
    spec:
      <<: *data
      model: *model
      tracing: {exporterEndpoint: "http://traces:4317", sampler: always_on}
      template:
        containers: [{name: main, args: [--collect-detailed-traces, model], env: [{name: OTEL_SERVICE_NAME, value: mine}]}]
