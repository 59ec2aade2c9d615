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
  # Of the Service for public services, which has no TLS. To publish them, use `expose`.
  serviceType: ClusterIP
  # A LoadBalancer with TLS, and authentication required on the public listener.
  expose:
    enabled: false
    # Secrets of the release's namespace. With none, the operator issues a certificate.
    tlsSecrets: []
    # More names for that certificate.
    hosts: []
    # Of the LoadBalancer.
    annotations: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

# Lets `helm uninstall` go on even if that leaves open a service that requires authentication.
forceUninstall: false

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
