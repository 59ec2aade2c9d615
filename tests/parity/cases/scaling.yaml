# Autoscalers, canaries and services on several nodes.
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &standard [ingress, gateway]
  - &none {serving.kserve.io/autoscalerClass: none}
  - &keda {serving.kserve.io/autoscalerClass: keda}
  - &cpu {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
  - &memory {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
  - &behavior {scaleUp: {stabilizationWindowSeconds: 10}, scaleDown: {stabilizationWindowSeconds: 20}}
  - &big {modelFormat: {name: huggingface}, storageUri: "pvc://models/big"}
  - &next {name: next, model: {<<: *model, storageUri: "s3://models/next"}}
  - &canary [{trafficPercent: 20, predictor: *next}]
cases:
  range: {spec: {predictor: {<<: *predictor, minReplicas: 2, maxReplicas: 5, scaleTarget: 50, containerConcurrency: 3, timeout: 90}}}
  min-zero: {spec: {predictor: {<<: *predictor, minReplicas: 0}}}
  min-only: {spec: {predictor: {<<: *predictor, minReplicas: 3}}}
  hpa-memory: {profiles: *standard, spec: {predictor: {<<: *predictor, scaleMetric: memory, scaleTarget: 70}}}
  hpa-memory-default: {profiles: *standard, spec: {predictor: {<<: *predictor, scaleMetric: memory}}}
  hpa-metrics: {profiles: *standard, spec: {predictor: {<<: *predictor, maxReplicas: 4, autoScaling: {metrics: [*cpu, *memory]}}}}
  hpa-behavior: {profiles: *standard, spec: {predictor: {<<: *predictor, autoScaling: {metrics: [*cpu], behavior: *behavior}}}}
  recreate: {profiles: *standard, spec: {predictor: {<<: *predictor, deploymentStrategy: {type: Recreate}}}}
  none: {annotations: *none, spec: {predictor: {<<: *predictor, minReplicas: 2}}}
  external: {annotations: {serving.kserve.io/autoscalerClass: external}, spec: {predictor: {<<: *predictor, minReplicas: 2}}}
  keda-default: {annotations: *keda, spec: *iris}
  keda-resources:
    annotations: *keda
    spec: {predictor: {<<: *predictor, minReplicas: 2, maxReplicas: 4, autoScaling: {metrics: [*cpu, *memory], behavior: *behavior}}}
  keda-external:
    annotations: *keda
    spec:
      predictor:
        <<: *predictor
        minReplicas: 0
        maxReplicas: 3
        autoScaling:
          metrics:
            - type: External
              external:
                metric: {backend: prometheus, serverAddress: "http://prometheus", query: up, namespace: a}
                authenticationRef: {authModes: bearer, authenticationRef: {name: token}}
                target: {type: Value, value: "2.5"}
            - {type: External, external: {metric: {backend: graphite, serverAddress: "http://graphite", query: a.b}, target: {type: Value, value: 500m}}}
  keda-pod-metric:
    annotations: {<<: *keda, sidecar.opentelemetry.io/inject: iris-predictor}
    spec:
      predictor:
        <<: *predictor
        autoScaling:
          metrics:
            - type: PodMetric
              podmetric:
                metric: {backend: opentelemetry, metricNames: [waiting], query: waiting, operationOverTime: avg}
                target: {type: Value, value: "4"}
  hpa-to-keda:
    profiles: *standard
    spec: {predictor: {<<: *predictor, maxReplicas: 5, autoScaling: {metrics: [*cpu]}}}
    then: [{replicas: 3}, {annotations: *keda}]
  hpa-to-external-to-none:
    profiles: *standard
    spec: {predictor: {<<: *predictor, maxReplicas: 5}}
    then: [{replicas: 3}, {annotations: {serving.kserve.io/autoscalerClass: external}}, {annotations: *none}]
  kpa-rps: {profiles: [knative], spec: {predictor: {<<: *predictor, scaleMetric: rps, scaleTarget: 9}}}
  knative-hpa:
    profiles: [knative]
    annotations: {autoscaling.knative.dev/class: hpa.autoscaling.knative.dev}
    spec: {predictor: {<<: *predictor, scaleMetric: cpu, scaleTarget: 60}}
  initial-scale: {annotations: {autoscaling.knative.dev/initial-scale: "0"}, spec: {predictor: {<<: *predictor, minReplicas: 0}}}
  workers: {profiles: *standard, annotations: *none, spec: {predictor: {model: *big, workerSpec: {}}}}
  workers-gpus:
    profiles: *standard
    annotations: *none
    spec:
      predictor:
        model: {<<: *big, resources: &pair {requests: {amd.com/gpu: 2}, limits: {amd.com/gpu: 2}}}
        workerSpec: {pipelineParallelSize: 3, tensorParallelSize: 2, containers: [{name: worker-container, resources: *pair}]}
  workers-annotated-gpus:
    profiles: *standard
    annotations: {<<: *none, serving.kserve.io/gpu-resource-types: '["a.test/gpu"]'}
    spec:
      predictor:
        model: {<<: *big, storageUri: "oci://parity/big:1", resources: &two {requests: {a.test/gpu: 2}, limits: {a.test/gpu: 2}}}
        workerSpec: {pipelineParallelSize: 3, tensorParallelSize: 2, nodeSelector: {a: b}, containers: [{name: worker-container, resources: *two}]}
  workers-mp:
    profiles: *standard
    annotations: *none
    spec: {predictor: {model: {<<: *big, runtime: mp}, workerSpec: {pipelineParallelSize: 3, tensorParallelSize: 4}}}
  workers-too-few-gpus:
    profiles: *standard
    annotations: *none
    spec:
      predictor:
        model: {<<: *big, resources: {requests: &one {nvidia.com/gpu: 1}, limits: *one}}
        workerSpec: {pipelineParallelSize: 8, containers: [{name: worker-container, resources: {requests: &four {nvidia.com/gpu: 4}, limits: *four}}]}
  canaries:
    profiles: *standard
    spec:
      predictor: {<<: *predictor, minReplicas: 4, maxReplicas: 6, nodeSelector: {a: b}}
      canary: [{trafficPercent: 30, predictor: *next}, {trafficPercent: 10, predictor: {<<: *next, name: other, minReplicas: 1}}]
  canary-not-ready: {profiles: *standard, spec: {predictor: {<<: *predictor, minReplicas: 4}}, then: [{spec: {canary: *canary}, pods: loading}]}
  canary-transformer: {profiles: *standard, spec: {predictor: *predictor, transformer: *custom, canary: *canary}}
  canary-logger: {profiles: *standard, spec: {predictor: {<<: *predictor, logger: {mode: all}}, canary: *canary}}
  canary-keda: {profiles: *standard, annotations: *keda, spec: {predictor: {<<: *predictor, autoScaling: {metrics: [*cpu]}}, canary: *canary}}
  canary-uris:
    profiles: *standard
    spec:
      predictor: {model: &bare {modelFormat: {name: sklearn}}, storageUris: [{uri: "s3://models/iris"}]}
      canary: [{trafficPercent: 20, predictor: {name: next, model: *bare, storageUris: [{uri: "s3://models/next"}]}}]
