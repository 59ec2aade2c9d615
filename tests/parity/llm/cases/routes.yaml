# Routes, gateways, addresses and groups.
shared:
  - &model {uri: "hf://acme/chat"}
  - &routed {model: *model, router: {route: {}}}
  - &http {name: http, protocol: HTTP, port: 80}
  - &gateway {kind: Gateway, name: mine, spec: {gatewayClassName: parity, listeners: [*http]}}
  - &through-mine {model: *model, router: {route: {}, gateway: {refs: [{name: mine}]}}}
  - &backend [{name: chat-kserve-workload-svc, port: 8000}]
  - &rule {matches: [{path: {value: /chat}}], backendRefs: *backend}
  - &member {model: {<<: *model, name: shared}, router: {route: {group: g, weight: 9}, scheduler: {}}}
  - &peer {kind: LLMInferenceService, name: next, spec: {<<: *member, router: {route: {group: g, weight: 1}}}}
  - &opted-out {<<: *gateway, annotations: {serving.kserve.io/model-based-routing-enabled: "false"}}
cases:
  verdicts: {profiles: [llm, llm-tls], spec: *routed, routes: silent, then: [{routes: rejected}, {}]}
  removed: {spec: *routed, then: [{spec: {router: null}}]}
  ingress: {profiles: [llm, llm-bare], spec: {model: *model, router: {ingress: {}}}}
  own-rules:
    spec:
      model: *model
      router: {route: {http: {spec: {hostnames: [chat.example.com], rules: [*rule, {<<: *rule, matches: [{path: {value: /old}}]}]}}}}
    then: [{spec: {router: {route: {http: {spec: {rules: [*rule]}}}}}}]
  route-refs:
    spec: {model: *model, router: {route: {http: {refs: [{name: mine}]}}}}
    then: [{objects: [{kind: HTTPRoute, name: mine, spec: {parentRefs: [{name: edge, namespace: kserve}], rules: [*rule]}}]}]
  route-refs-other-gateway:
    objects: [*gateway, {kind: HTTPRoute, name: mine, spec: {parentRefs: [{name: edge, namespace: kserve}], rules: [*rule]}}]
    spec: {model: *model, router: {route: {http: {refs: [{name: mine}]}}, gateway: {refs: [{name: mine}]}}}
  gateway-refs: {spec: *through-mine, then: [{objects: [*gateway], gateways: pending}, {}]}
  parents-agree:
    objects: [*gateway]
    spec: {model: *model, router: {gateway: {refs: [{name: mine}]}, route: {http: {spec: {parentRefs: [{name: mine}], rules: [*rule]}}}}}
  listeners:
    profiles: [llm, llm-tls]
    objects:
      - <<: *gateway
        spec:
          gatewayClassName: parity
          listeners:
            - {<<: *http, hostname: "*.example.com"}
            - {name: other, protocol: HTTP, port: 8080, hostname: llm.example.org}
            - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: a}]}}
      - {kind: Service, name: mine, spec: {ports: [{name: a, port: 80}, {name: b, port: 443}]}}
    spec: *through-mine
    then: [{spec: {router: {gateway: {refs: [{name: mine, sectionName: other}, {name: edge, namespace: kserve}]}}}}]
  private-gateway:
    objects: [{<<: *gateway, spec: {gatewayClassName: parity, listeners: [*http], addresses: [{type: IPAddress, value: 10.1.2.3}]}}]
    spec: *through-mine
  no-header-matches: {spec: {<<: *routed, annotations: {serving.kserve.io/model-based-routing-enabled: "false"}}}
  gateway-opts-out: {objects: [*opted-out], spec: *through-mine}

  group:
    objects: [*peer]
    spec: *member
    then:
      - {spec: {router: {route: {weight: 5}}}}
      - {objects: [{kind: LLMInferenceService, name: next, annotations: {serving.kserve.io/stop: "true"}}]}
  group-member-deleted: {objects: [*peer], spec: *member, then: [{delete: [LLMInferenceService/next]}]}
  group-member-leaves: {objects: [*peer], spec: *member, then: [{spec: {router: {route: {group: null, weight: null}}}}]}
  group-not-ready: {objects: [*peer], spec: *member, pods: unavailable}
  group-models-differ: {objects: [*peer], spec: {<<: *member, model: *model}}
  same-model-ungrouped: {objects: [{<<: *peer, spec: {<<: *routed, model: {<<: *model, name: chat}}}], spec: *routed}
