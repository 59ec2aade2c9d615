# The scheduler, its configuration, the tokenizer and the pools.
cluster:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: config-scheduler-company, namespace: kserve}
    data: {epp: &text "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nplugins:\n- type: queue-scorer\n"}
shared:
  - &model {uri: "hf://acme/chat"}
  - &head {apiVersion: llm-d.ai/v1alpha1, kind: EndpointPickerConfig}
  - &map {kind: ConfigMap, name: picker, labels: {app.kubernetes.io/part-of: llminferenceservice}, data: {mine: *text}}
  - &pool {selector: {matchLabels: {app: chat}}, targetPorts: [{number: 8080}], endpointPickerRef: {name: picker, port: {number: 9010}}}
  - &scheduled {model: *model, router: {route: {}, scheduler: {}}}
cases:
  plain: {profiles: [llm, llm-tls, llm-bare], spec: {model: *model, router: {route: {}, gateway: {}, scheduler: {}}}}
  in-full:
    spec:
      model: *model
      router:
        route: {}
        scheduler:
          replicas: 2
          labels: {tier: scheduler}
          annotations: {tier: scheduler}
          config: {inline: {<<: *head, plugins: [{type: queue-scorer}]}}
          template: {containers: [{name: main, args: [--v=4]}]}
  config-map:
    objects: [*map]
    spec: {model: *model, router: {route: {}, scheduler: {config: {ref: {name: picker, key: mine}}}}}
    then: [{objects: [{<<: *map, data: {mine: "apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\nplugins: []\n"}}]}]
  config-map-of-system: {spec: {model: *model, router: {route: {}, scheduler: {config: {ref: {name: config-scheduler-company, key: ""}}}}}}
  config-map-missing: {spec: {model: *model, router: {route: {}, scheduler: {config: {ref: {name: picker, key: mine}}}}}}
  config-key-missing: {objects: [*map], spec: {model: *model, router: {route: {}, scheduler: {config: {ref: {name: picker, key: other}}}}}}
  config-by-flag: {spec: {model: *model, router: {route: {}, scheduler: {template: {containers: [{name: main, args: [--config-text, *text]}]}}}}}
  tokenizer:
    spec: {model: *model, router: {route: {}, scheduler: {tokenizer: {}}}}
    then: [{spec: {router: {scheduler: {tokenizer: null}}}}]
  token-producer:
    profiles: [llm, llm-tls]
    spec: {model: *model, router: {route: {}, scheduler: {config: {inline: {<<: *head, plugins: [{type: token-producer}]}}}}}
  latency-predictor:
    spec: {model: *model, router: {route: {}, scheduler: {config: {inline: {<<: *head, plugins: [{type: predicted-latency-producer}]}}}}}
  own-pool: {spec: {model: *model, router: {route: {}, scheduler: {pool: {spec: *pool}}}}}
  pool-ref:
    spec: {model: *model, router: {route: {}, scheduler: {pool: {ref: {name: shared}}}}}
    then: [{objects: [{kind: InferencePool, name: shared, spec: *pool}]}]
  pool-verdicts: {spec: *scheduled, pools: silent, then: [{pools: rejected}, {}]}
  pool-migrates: {spec: *scheduled, then: [{routes: v1-only}, {}]}
  gateway-without-route:
    spec: {model: *model, router: {gateway: {refs: [{name: edge, namespace: kserve}]}, scheduler: {}}}
  prefill-added: {spec: *scheduled, then: [{spec: {prefill: {}}}]}
  prefill-added-to-group:
    spec: {<<: *scheduled, worker: {containers: [{name: main}]}, parallelism: {data: 2, dataLocal: 1}}
    then: [{spec: {prefill: {}}}]
  removed: {spec: *scheduled, then: [{spec: {router: {scheduler: null}}}]}
  names-that-join-alike:
    name: b-c
    objects: [{kind: LLMInferenceService, name: c, namespace: $NAMESPACE-b, spec: *scheduled}]
    spec: *scheduled
