shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &container {name: kserve-container, image: "parity/custom:1"}
  - &v2 [{name: PROTOCOL, value: v2}]
  - &custom {predictor: {containers: [*container]}}
  - &far {serviceUrl: "http://far.test/predict"}
  - &nodes {root: {routerType: Sequence, steps: [*far]}}
  - &plain {nodes: *nodes}
  - &stop {annotations: {serving.kserve.io/stop: "true"}}
  - &term {matchExpressions: [{key: zone, operator: In, values: [a, b]}]}
  - &near
    topologyKey: zone
    namespaces: [a]
    namespaceSelector: {}
    matchLabelKeys: [tier]
    mismatchLabelKeys: [team]
    labelSelector: {<<: *term, matchLabels: {value: "", key: b}}
cases:
  every-node:
    services: {one: *custom}
    spec:
      nodes:
        root:
          routerType: Sequence
          steps:
            - {name: first, serviceName: one, dependency: Hard, data: $request, mapPredictionsToInstances: false}
            - {nodeName: Zed, data: $response, mapPredictionsToInstances: true, condition: "predictions.#(a>1)"}
        Zed:
          routerType: Switch
          steps: [{nodeName: limits, condition: "[@this].#(k==\"<é & \u2028\\\t\b>\")"}, {nodeName: all, condition: "@this"}]
        limits: {routerType: Splitter, steps: [{<<: *far, weight: 0}, {serviceName: one, weight: 100, name: ""}]}
        all: {routerType: Ensemble, steps: [{<<: *far, dependency: Soft}, {serviceUrl: "https://far.test/?a=1&b=2"}]}
        unused: {routerType: Ensemble, steps: []}
  endpoints:
    services:
      default: {predictor: {model: *model}}
      second: {predictor: {model: {<<: *model, protocolVersion: v2}}}
      named: {predictor: {model: {<<: *model, runtime: both, protocolVersion: v2}}}
      tensors: {predictor: {model: {<<: *model, runtime: tensors}}}
      variable: {predictor: {model: {<<: *model, env: [{name: MLSERVER_MODEL_NAME, value: by-variable}]}}}
      flag: {predictor: {containers: [{<<: *container, env: *v2, args: [--model_name, by-flag]}]}}
      front:
        predictor: {model: {<<: *model, args: [--model_name=behind]}}
        transformer: {containers: [{<<: *container, env: *v2, args: [--model_name=in-front]}]}
      many: {predictor: {containers: [{<<: *container, env: [{name: MULTI_MODEL_SERVER, value: "true"}]}]}}
    spec:
      nodes:
        root:
          routerType: Ensemble
          steps:
            - {serviceName: default}
            - {serviceName: second}
            - {serviceName: named}
            - {serviceName: tensors}
            - {serviceName: variable}
            - {serviceName: flag}
            - {serviceName: front}
            - {serviceName: many}
  placement:
    labels: {team: a, networking.knative.dev/visibility: cluster-local}
    annotations: {note: a, serving.knative.openshift.io/enablePassthrough: "true"}
    spec:
      nodes: *nodes
      resources: {requests: {memory: 1024Mi, cpu: "0.5"}, limits: {cpu: 2}}
      timeout: 45
      routerTimeouts: {serviceClient: 4, serverIdle: 3, serverWrite: 2, serverRead: 0}
      serviceAccountName: caller
      nodeName: a
      nodeSelector: {name: b, disk: ssd}
      tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 0}, {operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{<<: *term, matchFields: [{key: metadata.name, operator: In, values: [a]}]}]
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: *term}]
        podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [*near]}
        podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 2, podAffinityTerm: *near}]}
  configured:
    config:
      router: {imagePullPolicy: Always, imagePullSecrets: [a, b], headers: {propagate: [Authorization, "X-.*"]}}
      service: {serviceClusterIPNone: true}
    services: {one: *custom}
    spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: one}]}}}
  scaled: {spec: {<<: *plain, minReplicas: 2, maxReplicas: 5, scaleMetric: memory, scaleTarget: 60}}
  scaled-to-zero:
    annotations: {autoscaling.knative.dev/initial-scale: "0", autoscaling.knative.dev/max-scale: "7"}
    spec: {<<: *plain, minReplicas: 0, maxReplicas: 0, scaleMetric: rps, scaleTarget: 9}
  unscaled: {annotations: {serving.kserve.io/autoscalerClass: none}, spec: {<<: *plain, minReplicas: 3}}
  scaled-by-others: {annotations: {serving.kserve.io/autoscalerClass: external}, spec: *plain}
  old-standard-name: {profiles: [knative], annotations: {serving.kserve.io/deploymentMode: RawDeployment}, spec: *plain}
  old-knative-name: {profiles: [ingress], annotations: {serving.kserve.io/deploymentMode: Serverless}, spec: *plain}

  edited:
    labels: {team: a}
    spec: *plain
    then: [{labels: {team: b}, spec: {maxReplicas: 3, nodes: {root: {steps: [*far, *far]}}}}]
  stop-and-resume: {spec: *plain, then: [*stop, {annotations: {serving.kserve.io/stop: "false"}}]}
  born-stopped: {<<: *stop, spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: absent}]}}}}
  router-crashes: {spec: *plain, pods: crashes}
  update-fails: {spec: *plain, then: [{spec: {nodes: {root: {steps: [{<<: *far, name: broken}]}}}, pods: crashes}]}
  service-missing: {spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: absent}]}}}}
  service-starting:
    services: {one: *custom}
    pods: absent
    spec: {nodes: {root: {routerType: Sequence, steps: [{serviceName: one}]}}}

  no-root: {spec: {nodes: {other: {routerType: Ensemble}}}, refused: named `root`}
  bad-name: {name: 1st, spec: *plain, refused: start with a letter}
  unknown-type: {spec: {nodes: {root: {routerType: Chain}}}, refused: Chain}
  unknown-field: {spec: {nodes: {root: {routerType: Sequence, steps: [{serviceURL: x}]}}}, refused: serviceURL}
  same-name:
    spec: {nodes: {root: {routerType: Ensemble, steps: [{<<: *far, name: a}, {<<: *far, name: a}]}}}
    refused: also named "a"
  no-target: {spec: {nodes: {root: {routerType: Sequence, steps: [{name: a}]}}}, refused: needs one of}
  two-targets: {spec: {nodes: {root: {routerType: Sequence, steps: [{<<: *far, serviceName: a}]}}}, refused: only one of}
  no-weight: {spec: {nodes: {root: {routerType: Splitter, steps: [*far]}}}, refused: required in a Splitter}
  short-weight: {spec: {nodes: {root: {routerType: Splitter, steps: [{<<: *far, weight: 99}]}}}, refused: add up to 99}
  negative-weight:
    spec: {nodes: {root: {routerType: Splitter, steps: [{<<: *far, weight: -1}, {<<: *far, weight: 101}]}}}
    refused: from 0 to 100
  dangling: {spec: {nodes: {root: {routerType: Sequence, steps: [{nodeName: absent}]}}}, refused: no node "absent"}
  cycle:
    spec:
      nodes:
        root: {routerType: Sequence, steps: [{nodeName: a}]}
        a: {routerType: Ensemble, steps: [*far, {nodeName: root}]}
    refused: "cycle: a -> root -> a"
  long-name:
    profiles: [ingress]
    name: a-name-of-fifty-nine-letters-leaves-no-room-for-isvc-prefix
    spec: *plain
    refused: too long
