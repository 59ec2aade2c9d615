# Routing, and the keys of inferenceservice-config. Cases that share a configuration run together.
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &standard [ingress, gateway]
  - &all {predictor: *predictor, transformer: *custom, explainer: *custom}
  - &private {networking.kserve.io/visibility: cluster-local, networking.knative.dev/visibility: cluster-local}
  - &paths
    ingress:
      pathTemplate: /serving/{{ .Namespace }}/{{ .Name }}
      additionalIngressDomains: [other.test, other.test, sub.example.com]
      urlScheme: https
    storageInitializer: {caBundleConfigMapName: company-ca, caBundleVolumeMountPath: /certs, enableOciModelSupport: true, ociModelMode: fetch, ociInsecureRegistry: true}
  - &tuned
    ingress: {domainTemplate: "{{ .Name }}.{{ .Labels.team }}.{{ .IngressDomain }}", disableHTTPRouteTimeout: true, ingressClassName: null, knativeLocalGatewayService: other.istio-system.svc.cluster.local}
    service: {serviceClusterIPNone: true}
    security: {autoMountServiceAccountToken: false}
    deploy: {deploymentRolloutStrategy: {defaultRollout: {maxSurge: 50%, maxUnavailable: 10%}}}
    inferenceService: {serviceAnnotationDisallowedList: [secret], serviceLabelDisallowedList: [secret]}
    metricsAggregator: {enableMetricAggregation: "true", enablePrometheusScraping: "true"}
    credentials: {s3: {s3Endpoint: s3.test, s3Region: north, s3UseHttps: "0", s3AccessKeyIDName: id, s3SecretAccessKeyName: key}}
    logger: {caBundle: log-ca, caCertFile: ca.pem, tlsSkipVerify: true, batchSize: 3, batchInterval: 4s, marshallerUrl: "http://m"}
    knative: {allow-zero-initial-scale: "true"}
  - &unrouted
    ingress: {disableIngressCreation: true, disableIstioVirtualHost: true}
    storageInitializer: {enableModelcar: false}
  - &internal
    ingress: {ingressDomain: svc.cluster.local}
    storageInitializer: {enableOciModelSupport: true, ociModelMode: native}
  - &oci {predictor: {model: {<<: *model, storageUri: "oci://parity/model:1"}}}
cases:
  private: {labels: *private, spec: *all}
  name-holds-predictor: {name: a-predictor-b-default, spec: {predictor: *predictor, transformer: *custom}}
  rest-and-grpc:
    spec:
      predictor: {timeout: 10, model: {<<: *model, ports: &both [{name: http, containerPort: 8080}, {name: grpc, containerPort: 9000}]}}
      transformer: {timeout: 20, containers: [{image: "parity/custom:1", ports: *both}]}
      explainer: {<<: *custom, timeout: 30}
  paths: {config: *paths, spec: *iris}
  paths-all: {config: *paths, spec: *all}
  paths-private: {config: *paths, labels: *private, spec: *iris}
  oci-fetch: {config: *paths, spec: *oci}
  tuned:
    config: *tuned
    objects: [{kind: Secret, name: a, stringData: {id: a, key: b}}, {kind: ServiceAccount, name: default, secrets: [{name: a}]}]
    labels: {team: a, secret: a}
    annotations: {secret: a, autoscaling.knative.dev/initial-scale: "0"}
    spec: {predictor: {<<: *predictor, minReplicas: 0}}
  tuned-all: {config: *tuned, labels: {team: b}, spec: {<<: *all, transformer: {<<: *custom, logger: {mode: all}}}}
  gpu-type:
    profiles: *standard
    annotations: {serving.kserve.io/autoscalerClass: none}
    spec: {predictor: {workerSpec: {}, model: {modelFormat: {name: huggingface}, storageUri: "pvc://big", resources: {limits: {b.test/gpu: 1}}}}}
  unrouted: {config: *unrouted, spec: *all}
  unrouted-long-name: {config: *unrouted, name: a123456789b123456789c123456789d123456789e123456, spec: *iris}
  oci-off: {config: *unrouted, spec: *oci}
  oci-off-native: {config: *unrouted, spec: {predictor: {model: {<<: *model, storageUri: "oci+native://parity/model:1"}}}}
  internal: {config: *internal, spec: *all}
  oci-native: {config: *internal, spec: *oci}
  default-modelmesh: {config: {deploy: {defaultDeploymentMode: ModelMesh}}, profiles: [ingress], spec: *iris}
