# Keys of inferenceservice-config. Each configuration takes a round of its own, so a case changes several keys.
profiles: [llm-tls]
shared:
  - &routed {model: {uri: "s3://models/chat"}, router: {route: {}}}
cases:
  forced-header:
    config:
      ingress: {modelBasedRoutingMode: forced, modelBasedRoutingHeaderName: X-Model}
      storageInitializer: {caBundleConfigMapName: company-ca}
      autoscaling-wva-controller-config:
        prometheus: {tlsInsecureSkipVerify: true, authModes: bearer, triggerAuthName: token, triggerAuthKind: ClusterTriggerAuthentication}
    objects:
      - kind: Gateway
        name: mine
        annotations: {serving.kserve.io/model-based-routing-enabled: "false"}
        spec: {gatewayClassName: parity, listeners: [{name: http, protocol: HTTP, port: 80}]}
    spec: {<<: *routed, router: {route: {}, gateway: {refs: [{name: mine}]}}, scaling: {maxReplicas: 2, wva: {keda: {}}}}
  no-header-no-cache:
    config: {ingress: {modelBasedRoutingMode: disabled}, localModel: {enabled: false}}
    spec: {<<: *routed, model: {uri: "hf://acme/cached"}}
  no-timeouts:
    profiles: [llm]
    config: {ingress: {disableHTTPRouteTimeout: true}}
    spec: *routed
