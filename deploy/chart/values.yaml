image:
  repository: localhost/salver
  # Empty for the chart's own version.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Serve only these namespaces and the release's own, and do without the model caches. Empty for all.
namespaces: []

operator:
  replicas: 2
  # More arguments; see `salver operator --help`.
  args: []
  # For a cluster whose API server cannot reach pods' addresses. Each replica then needs a node of its own.
  hostNetwork: false
  ports: {webhook: 9443, metrics: 8080}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

gateway:
  enabled: true
  replicas: 2
  # Of the Service for public services. The gateway has no TLS and no authentication.
  serviceType: ClusterIP
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

# For the operator and the gateway.
nodeSelector: {}
tolerations: []
priorityClassName: ""

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  prometheus: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  labels: {}
