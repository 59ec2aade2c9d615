# What admission refuses.
profiles: [ingress, knative]
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &none {serving.kserve.io/autoscalerClass: none}
  - &hpa {serving.kserve.io/autoscalerClass: hpa}
  - &keda {serving.kserve.io/autoscalerClass: keda}
  - &big {modelFormat: {name: huggingface}, storageUri: "pvc://models/big"}
  - &path [{name: PYTHONPATH, value: /}]
  - &bare {modelFormat: {name: sklearn}}
  - &canary {trafficPercent: 60, predictor: {<<: *predictor, name: a}}
cases:
  name: {name: 1iris, spec: *iris, refused: name}
  name-with-dot: {name: a.b, spec: *iris, refused: name}
  name-too-long: {name: a123456789b123456789c123456789d123456789e123456789f123456789, spec: *iris, refused: characters}
  misspelt: {spec: {predictor: {model: {<<: *bare, storageURI: "s3://a/b"}}}, refused: storageURI}
  misspelt-deep: {spec: {predictor: {model: {<<: *model, resources: {limit: {cpu: 1}}}}}, refused: limit}
  empty-predictor: {spec: {predictor: {}}, refused: predictor}
  two-implementations: {spec: {predictor: {<<: *predictor, xgboost: {storageUri: "s3://a/b"}}}}
  two-legacy-keys: {spec: {predictor: {sklearn: {storageUri: "s3://a/a"}, xgboost: {storageUri: "s3://a/b"}}}}
  model-and-container: {spec: {predictor: {<<: [*predictor, *custom]}}}
  empty-transformer: {spec: {predictor: *predictor, transformer: {}}, refused: transformer}
  two-explainers: {spec: {predictor: *predictor, explainer: {<<: *custom, art: {type: SquareAttack}}}, refused: explainer}
  model-name: {spec: {predictor: {model: {<<: *model, name: a}}}, refused: name}
  pythonpath: {spec: {predictor: {model: {<<: *model, env: *path}}}, refused: PYTHONPATH}
  pythonpath-init: {spec: {predictor: *predictor, transformer: {<<: *custom, initContainers: [{name: a, env: *path}]}}, refused: PYTHONPATH}
  negative-min: {spec: {predictor: {<<: *predictor, minReplicas: -1}}, refused: minReplicas}
  min-over-max: {spec: {predictor: {<<: *predictor, minReplicas: 3, maxReplicas: 2}}, refused: Replicas}
  negative-concurrency: {spec: {predictor: {<<: *predictor, containerConcurrency: -1}}, refused: containerConcurrency}
  logger-no-mode: {spec: {predictor: {<<: *predictor, logger: {url: "http://sink"}}}}
  logger-storage-incomplete: {spec: {predictor: {<<: *predictor, logger: {mode: all, storage: {path: /logs}}}}}
  autoscaler-class: {annotations: {serving.kserve.io/autoscalerClass: other}, spec: *iris, refused: autoscalerClass}
  hpa-metric: {profiles: [ingress], annotations: *hpa, spec: {predictor: {<<: *predictor, scaleMetric: rps}}, refused: scaleMetric}
  hpa-target: {profiles: [ingress], annotations: *hpa, spec: {predictor: {<<: *predictor, scaleTarget: 101}}, refused: scaleTarget}
  hpa-external:
    profiles: [ingress]
    annotations: *hpa
    spec: {predictor: {<<: *predictor, autoScaling: {metrics: [{type: External}]}}}
    refused: metrics
  keda-metric: {profiles: [ingress], annotations: *keda, spec: {predictor: {<<: *predictor, scaleMetric: cpu}}, refused: scaleMetric}
  keda-no-query:
    profiles: [ingress]
    annotations: *keda
    spec: {predictor: {<<: *predictor, autoScaling: {metrics: [{type: External, external: {metric: {backend: prometheus}, target: {type: Value, value: "1"}}}]}}}
    refused: query
  keda-cpu-value:
    profiles: [ingress]
    annotations: *keda
    spec: {predictor: {<<: *predictor, autoScaling: {metrics: [{type: Resource, resource: {name: cpu, target: {type: Value, value: "1"}}}]}}}
    refused: Utilization
  metric-without-type:
    spec: {predictor: {<<: *predictor, autoScaling: {metrics: [{type: Resource, resource: {name: cpu, target: {averageUtilization: 50}}}]}}}
    refused: type
  metric-without-backend:
    annotations: *keda
    spec: {predictor: {<<: *predictor, autoScaling: {metrics: [{type: External, external: {metric: {query: up}, target: {type: Value, value: "1"}}}]}}}
    refused: backend
  kpa-metric: {profiles: [knative], spec: {predictor: {<<: *predictor, scaleMetric: cpu}}, refused: scaleMetric}
  kpa-strategy: {profiles: [knative], spec: {predictor: {<<: *predictor, deploymentStrategy: {type: Recreate}}}, refused: deploymentStrategy}
  uri-and-uris: {spec: {predictor: {<<: *predictor, storageUris: [{uri: "s3://a/b"}]}}, refused: storageUri}
  uris-relative: {spec: {predictor: {model: *bare, storageUris: [{uri: "s3://a/b", mountPath: a}]}}, refused: mountPath}
  uris-dots: {spec: {predictor: {model: *bare, storageUris: [{uri: "s3://a/b", mountPath: /a/../b}]}}, refused: mountPath}
  uris-no-parent:
    spec: {predictor: {model: *bare, storageUris: [{uri: "s3://a/a", mountPath: /a}, {uri: "s3://a/b", mountPath: /b}]}}
    refused: storageUris
  storage-type: {spec: {predictor: {model: {<<: *bare, storage: {path: a, parameters: {type: ftp}}}}}}
  storage-and-uri: {spec: {predictor: {model: {<<: *bare, storageUri: "gs://a/b", storage: {key: a}}}}}
  collocated-uri:
    spec: {predictor: {<<: *predictor, containers: [{name: transformer-container, image: a, env: [{name: STORAGE_URI, value: "s3://a/b"}]}]}}
    refused: STORAGE_URI
  pmml-workers: {spec: {predictor: {pmml: {storageUri: "s3://a/b", args: [--workers=2]}}}}
  workers-autoscaler: {spec: {predictor: {model: *big, workerSpec: {}}}, refused: autoscalerClass}
  workers-uri: {annotations: *none, spec: {predictor: {model: {<<: *big, storageUri: "s3://a/b"}, workerSpec: {}}}, refused: pvc}
  workers-two: {annotations: *none, spec: {predictor: {model: *big, workerSpec: {containers: [{name: a}, {name: b}]}}}, refused: container}
  workers-size: {annotations: *none, spec: {predictor: {model: *big, workerSpec: {tensorParallelSize: 0}}}, refused: tensorParallelSize}
  workers-gpu: {annotations: *none, spec: {predictor: {model: {<<: *big, resources: {limits: {a.test/gpu: 1}}}, workerSpec: {}}}, refused: GPU}
  workers-env:
    annotations: *none
    spec: {predictor: {model: {<<: *big, env: [{name: PIPELINE_PARALLEL_SIZE, value: "2"}]}, workerSpec: {}}}
    refused: PIPELINE_PARALLEL_SIZE
  canary-mode: {profiles: [knative], spec: {<<: *iris, canary: [*canary]}, refused: Standard}
  canary-unnamed: {profiles: [ingress], spec: {<<: *iris, canary: [{<<: *canary, predictor: *predictor}]}, refused: name}
  canary-twice: {profiles: [ingress], spec: {<<: *iris, canary: [*canary, {<<: *canary, trafficPercent: 1}]}, refused: name}
  canary-total: {profiles: [ingress], spec: {<<: *iris, canary: [*canary, {<<: *canary, predictor: {<<: *predictor, name: b}}]}, refused: "100"}
  canary-scaling:
    {profiles: [ingress], spec: {<<: *iris, canary: [{<<: *canary, predictor: {<<: *predictor, name: a, maxReplicas: 2}}]}, refused: maxReplicas}
  canary-min:
    {profiles: [ingress], spec: {<<: *iris, canary: [{<<: *canary, predictor: {<<: *predictor, name: a, minReplicas: 2}}]}, refused: minReplicas}
  confidential-no-uri: {spec: {predictor: {model: {<<: *bare, confidential: {enabled: true}}}}, refused: storageUri}
  confidential-id: {spec: {predictor: {model: {<<: *model, confidential: {enabled: true, resourceId: "kbs:///a"}}}}, refused: resourceId}
  mode-change: {spec: *iris, then: [{annotations: {serving.kserve.io/deploymentMode: ModelMesh}, refused: deploymentMode}]}
  rename-same-model: {spec: *iris, then: [{spec: {predictor: {name: b}}, refused: name}]}
