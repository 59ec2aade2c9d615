# Status on the way up and down, and sequences of edits.
shared:
  - &model {uri: "hf://acme/chat"}
  - &group {worker: {containers: [{name: main}]}, parallelism: {data: 2, dataLocal: 1}}
  - &all {model: *model, prefill: *group, router: {route: {}, scheduler: {tokenizer: {}}}}
  - &stop {annotations: {serving.kserve.io/stop: "true"}}
  - &resume {annotations: {serving.kserve.io/stop: "false"}}
cases:
  coming-up: {spec: *all, pods: absent, then: [{pods: unavailable}, {}]}
  update: {spec: *all, then: [{spec: {model: {uri: "hf://acme/next", name: next}}}]}
  stop-and-resume: {spec: {<<: *all, scaling: {maxReplicas: 2, wva: {hpa: {}}}}, then: [*stop, *resume]}
  born-stopped: {<<: *stop, profiles: [llm, llm-bare], spec: {model: *model}}
  stopped-without-config: {<<: *stop, spec: {model: *model, baseRefs: [{name: missing}]}}
  one-node-to-group: {spec: {model: *model}, then: [{spec: {<<: *group, parallelism: {data: 2, dataLocal: 2}}}]}
  prefill-removed: {spec: {model: *model, prefill: {}}, then: [{spec: {prefill: null}}]}
  labels-edited: {spec: {model: *model, labels: {team: a}}, then: [{spec: {labels: {team: b}}}]}
  annotations-edited: {spec: {model: *model, annotations: {note: a, old: a}}, then: [{spec: {annotations: {note: b, old: null}}}]}
  child-deleted: {spec: {model: *model}, then: [{delete: [Deployment/chat-kserve]}]}
  account-gone:
    objects: [{kind: ServiceAccount, name: mine}]
    spec: {model: *model, router: {route: {}, scheduler: {template: {serviceAccountName: mine, containers: [{name: main}]}}}}
    then: [{delete: [ServiceAccount/mine, LLMInferenceService/chat]}]
  # KServe makes keys without end meanwhile, so this has a configuration, and with it a round, of its own.
  pending-pod: {profiles: [llm-bare], config: {ingress: {ingressDomain: pending.test}}, spec: {model: *model}, pods: pending}
