# KEDA scales on a resource, on Prometheus and on a pod's own metric.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: iris
  annotations:
    serving.kserve.io/autoscalerClass: keda
    sidecar.opentelemetry.io/inject: iris-predictor
spec:
  predictor:
    maxReplicas: 4
    autoScaling:
      metrics:
      - type: Resource
        resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
      - type: External
        external:
          metric: {backend: prometheus, serverAddress: "http://prometheus:9090", query: queue}
          target: {type: Value, value: "2"}
      - type: PodMetric
        podmetric:
          metric: {backend: opentelemetry, metricNames: [running], query: running}
          target: {type: Value, value: "4"}
    model:
      modelFormat: {name: sklearn}
      storageUri: s3://models/iris
