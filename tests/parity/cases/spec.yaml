# The fields of a service, and their defaults.
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &all {predictor: *predictor, transformer: *custom, explainer: *custom}
cases:
  model: {spec: *iris}
  named-predictor: {spec: {predictor: {<<: *predictor, name: blue}}}
  legacy-sklearn: {spec: {predictor: {sklearn: &uri {storageUri: "gs://models/m"}}}}
  legacy-xgboost: {spec: {predictor: {xgboost: {<<: *uri, protocolVersion: v2}}}}
  legacy-tensorflow: {spec: {predictor: {tensorflow: {<<: *uri, runtimeVersion: "7"}}}}
  legacy-pytorch: {spec: {predictor: {pytorch: *uri}}}
  legacy-triton: {spec: {predictor: {triton: *uri}}}
  legacy-onnx: {spec: {predictor: {onnx: *uri}}}
  legacy-huggingface: {spec: {predictor: {huggingface: {args: [--model_id=a/b]}}}}
  legacy-pmml: {spec: {predictor: {pmml: *uri}}}
  legacy-lightgbm: {spec: {predictor: {lightgbm: *uri}}}
  legacy-paddle: {spec: {predictor: {paddle: *uri}}}
  custom: {spec: {predictor: *custom}}
  custom-unnamed: {spec: {predictor: {containers: [{image: "parity/custom:1", resources: {limits: {cpu: 1.5}}}]}}}
  custom-other-name: {spec: {predictor: {containers: [{name: a, image: "parity/a:1"}, {name: b, image: "parity/b:1"}]}}}
  custom-with-sidecar:
    spec:
      predictor:
        containers:
          - {name: sidecar, image: "parity/sidecar:1"}
          - {name: kserve-container, image: "parity/custom:1", env: [{name: STORAGE_URI, value: "s3://models/m"}]}
  custom-before-sidecar:
    spec: {predictor: {containers: [{name: kserve-container, image: "parity/custom:1"}, {name: sidecar, image: "parity/sidecar:1"}]}}
  custom-v2: {spec: {predictor: {containers: [{image: "parity/custom:1", env: [{name: PROTOCOL, value: v2}]}]}}}
  multi-model: {spec: {predictor: {model: {modelFormat: {name: sklearn}}}}}
  multi-model-custom:
    spec: {predictor: {containers: [{image: "parity/custom:1", env: [{name: MULTI_MODEL_SERVER, value: "true"}]}]}}
  pod-fields:
    spec:
      predictor:
        serviceAccountName: serving
        nodeSelector: {disk: ssd}
        tolerations: [{key: gpu, operator: Exists}]
        imagePullSecrets: [{name: registry}]
        securityContext: {runAsUser: 1001}
        terminationGracePeriodSeconds: 5
        volumes: [{name: cache, emptyDir: {sizeLimit: 1024Mi}}, {name: files, configMap: {name: files}}]
        initContainers: [{name: warm, image: "parity/warm:1"}]
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}
        model:
          <<: *model
          image: parity/mine:2
          command: [serve]
          args: [--name=mine, --more]
          env: [{name: C, value: $(A)}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          resources: {requests: {cpu: 0.25}, limits: {memory: 2048Mi}}
          volumeMounts: [{name: cache, mountPath: /cache}]
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
          livenessProbe: {tcpSocket: {port: 8080}}
  ports:
    spec:
      predictor:
        model: {<<: *model, ports: [{name: http, containerPort: 8000}, {name: grpc, containerPort: 9000}, {name: metrics, containerPort: 9100}]}
  unnamed-port: {spec: {predictor: {model: {<<: *model, ports: [{containerPort: 8000}, {name: grpc, containerPort: 9000}]}}}}
  probe-without-port: {spec: {predictor: {model: {<<: *model, readinessProbe: {httpGet: {path: /ready}}}}}}
  grpc-only: {spec: {predictor: {model: {<<: *model, ports: [{name: h2c, containerPort: 9000}]}}}}
  transformer-and-explainer: {spec: *all}
  transformer-args:
    spec:
      predictor: {<<: *predictor, name: blue, timeout: 30}
      transformer:
        containerConcurrency: 4
        timeout: 20
        containers:
          - {image: "parity/custom:1", args: [--model_name, mine, --http_port=9999], env: [{name: STORAGE_URI, value: "s3://t/t"}]}
          - {name: sidecar, image: "parity/sidecar:1"}
  transformer-v2: {spec: {predictor: {model: {<<: *model, protocolVersion: v2}}, transformer: *custom}}
  explainer-custom: {spec: {predictor: *predictor, explainer: {<<: *custom, containerConcurrency: 2}}}
  explainer-art:
    spec: {predictor: *predictor, explainer: {art: {type: SquareAttack, storageUri: "s3://e/e", config: {b: "2", a: "1"}}}}
  explainer-art-args:
    spec: {predictor: *predictor, explainer: {containerConcurrency: 2, art: {type: SquareAttack, runtimeVersion: "2", args: [--more]}}}
  collocated:
    spec:
      predictor:
        <<: *predictor
        containers:
          - {name: transformer-container, image: "parity/custom:1", args: ["{{.Name}}"], ports: [{containerPort: 8085}]}
          - {name: sidecar, image: "parity/sidecar:1"}
  collocated-custom:
    spec:
      predictor:
        containers:
          - {name: kserve-container, image: "parity/custom:1", env: [{name: STORAGE_URI, value: "pvc://models/m"}]}
          - {name: transformer-container, image: "parity/custom:1", ports: [{containerPort: 8085}]}
  metadata:
    labels: {tier: service, team: a}
    annotations:
      tier: service
      note: kept
      autoscaling.knative.dev/min-scale: "3"
      kubectl.kubernetes.io/last-applied-configuration: "{}"
      serving.knative.dev/rollout-duration: 30s
    spec:
      predictor: {<<: *predictor, labels: {tier: predictor}, annotations: {tier: predictor, autoscaling.knative.dev/max-scale: "9"}}
      transformer: {<<: *custom, labels: {tier: transformer}, annotations: {own: transformer}}
  mode-standard-alias: {annotations: {serving.kserve.io/deploymentMode: RawDeployment}, spec: *iris}
  mode-knative-alias: {annotations: {serving.kserve.io/deploymentMode: Serverless}, spec: *iris}
  mode-unknown: {annotations: {serving.kserve.io/deploymentMode: Other}, spec: *iris}
  mode-modelmesh: {annotations: &mesh {serving.kserve.io/deploymentMode: ModelMesh}, spec: {predictor: {sklearn: *uri}}}
  mode-modelmesh-transformer:
    annotations: *mesh
    spec: {predictor: *predictor, transformer: *custom}
    then:
      - status:
          conditions: [{type: PredictorReady, status: "True"}]
          components: {predictor: {url: "grpc://modelmesh.mesh:8033"}}
