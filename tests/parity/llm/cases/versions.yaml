# Conversion, and defaulting in both versions. A missing config keeps these services from making anything.
cluster:
  - &cache
    apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelCache
    metadata: {name: everyones}
    spec: {sourceModelUri: "hf://acme/cached", modelSize: 1Gi, nodeGroups: [first, second]}
shared:
  - &model {uri: "hf://acme/chat"}
  - &idle {model: *model, baseRefs: [{name: missing}]}
  - &cached {<<: *idle, model: {uri: "hf://acme/cached"}}
  - &own-cache
    kind: LocalModelNamespaceCache
    name: ours
    spec: &near {sourceModelUri: "hf://acme/cached", modelSize: 1Gi, nodeGroups: [near]}
  - &older
    model: {<<: *model, criticality: Critical, lora: {adapters: [{name: a, uri: "hf://acme/a"}, {name: b, uri: "hf://acme/b", criticality: Sheddable}]}}
    router: {scheduler: {pool: {spec: {selector: {app: chat}, targetPortNumber: 8080, extensionRef: {name: picker, portNumber: 9010, failureMode: FailClose}}}}}
cases:
  older-service: {version: v1alpha1, spec: {<<: [*older, *idle]}, then: [{rewrite: true}]}
  older-config: {version: v1alpha1, objects: [{kind: LLMInferenceServiceConfig, name: a, spec: *older}]}
  older-runs: {version: v1alpha1, spec: {model: *model, router: {route: {}, gateway: {}, scheduler: {}}}}
  newer-pool:
    spec:
      <<: *idle
      router: {scheduler: {pool: {spec: {selector: {matchLabels: {app: chat}}, targetPorts: [{number: 8080}], endpointPickerRef: {name: picker, port: {number: 9010}}}}}}
    then: [{rewrite: true}]
  round-trip:
    spec:
      <<: *idle
      model: {<<: *model, confidential: {enabled: true, resourceId: "kbs:///default/key/chat"}}
      kvCacheOffloading: {cpu: 2Gi}
      prefill: {kvCacheOffloading: {cpu: 1Gi}}
    then: [{rewrite: true}]
  defaults: {spec: {<<: *idle, template: {}, prefill: {template: {}}, router: {scheduler: {template: {}}}}}
  group-label:
    spec: {<<: *idle, router: {route: {group: a, weight: 1}}}
    then: [{spec: {router: {route: {group: b}}}}, {spec: {router: {route: {group: null, weight: null}}}}]
  cache-match: {spec: *cached, then: [{spec: {model: *model}}]}
  cache-match-older: {version: v1alpha1, spec: *cached}
  cache-node-group:
    annotations: {serving.kserve.io/nodegroup: second}
    spec: *cached
    then: [{annotations: {serving.kserve.io/nodegroup: third}}]
  cache-opt-out: {spec: *cached, then: [{annotations: {serving.kserve.io/disable-localmodel: "true"}}]}
  cache-of-namespace:
    objects: [*own-cache]
    spec: *cached
    then: [{objects: [{<<: *own-cache, spec: {<<: *near, nodeGroups: [near, far]}}], annotations: {serving.kserve.io/nodegroup: second}}]
  cache-mounted: {spec: {model: {uri: "hf://acme/cached"}}}
