# What else the pod webhook adds.
profiles: [ingress, knative]
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &all {predictor: *predictor, transformer: *custom, explainer: *custom}
cases:
  accelerator:
    annotations: {serving.kserve.io/gke-accelerator: t4}
    spec: {predictor: {model: {<<: *model, resources: {limits: {nvidia.com/gpu: 1}}}}, transformer: *custom}
  initializer-uid: {annotations: {serving.kserve.io/storage-initializer-uid: "1400"}, spec: *iris}
  istio-cni:
    annotations: {sidecar.istio.io/status: '{"containers": ["istio-proxy"]}', sidecar.istio.io/interceptionMode: REDIRECT}
    spec: {predictor: {<<: *predictor, containers: [{name: istio-proxy, image: "parity/proxy:1"}]}}
  logger: {spec: {predictor: {<<: *predictor, logger: {mode: all}}}}
  logger-options:
    annotations: {team: a}
    spec:
      predictor:
        model: {<<: *model, ports: [{containerPort: 8000}], readinessProbe: {httpGet: {path: /ready, port: 8000}}}
        logger: {mode: request, url: "http://sink", metadataHeaders: [a, b], metadataAnnotations: [team], batchSize: 5, batchInterval: 2s, marshallerUrl: "http://m"}
      transformer: {<<: *custom, logger: {mode: response}}
      explainer: {<<: *custom, logger: {mode: all}}
  logger-storage:
    objects:
      - {kind: Secret, name: a, stringData: {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}}
      - {kind: ServiceAccount, name: logs, secrets: [{name: a}]}
    spec:
      predictor:
        <<: *predictor
        logger: {mode: all, url: "s3://logs", storage: {path: /a, key: a, parameters: {type: s3, format: csv}, serviceAccountName: logs}}
  batcher: {spec: {predictor: {<<: *predictor, batcher: {}}}}
  batcher-options: {spec: {predictor: *predictor, transformer: {<<: *custom, batcher: {maxBatchSize: 8, maxLatency: 50, timeout: 5}}}}
  scraping: {annotations: {serving.kserve.io/enable-prometheus-scraping: "true"}, spec: *all}
  aggregation:
    annotations: {serving.kserve.io/enable-metric-aggregation: "true", serving.kserve.io/enable-prometheus-scraping: "true"}
    spec: *all
