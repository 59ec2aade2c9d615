# Each step applies objects, deletes some, or says how a download ends. A Node or a Deployment is ready at once.
name: a cache on two groups
apply:
  - {apiVersion: v1, kind: Namespace, metadata: {name: jobs}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, namespace: jobs}, secrets: [{name: s3}]}
  - apiVersion: v1
    kind: Secret
    metadata: {name: s3, namespace: jobs, annotations: {serving.kserve.io/s3-endpoint: store.test}}
    stringData: {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}
  - apiVersion: v1
    kind: Secret
    metadata: {name: storage-config, namespace: jobs}
    stringData: {own: '{"type": "s3", "bucket": "models"}'}
  - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: gpu, kubernetes.io/hostname: a}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {pool: cpu, kubernetes.io/hostname: b}}}
  - {apiVersion: v1, kind: Node, metadata: {name: c}}
  - apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelNodeGroup
    metadata: {name: gpu}
    spec: &group
      storageLimit: 10Gi
      persistentVolumeSpec: &volume
        accessModes: [ReadWriteOnce]
        capacity: {storage: 10Gi}
        storageClassName: local
        persistentVolumeReclaimPolicy: Delete
        local: {path: /models}
        nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [gpu]}]}]}}
      persistentVolumeClaimSpec:
        accessModes: [ReadWriteOnce]
        storageClassName: local
        resources: {requests: {storage: 10Gi}}
  - apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelNodeGroup
    metadata: {name: cpu}
    spec:
      <<: *group
      persistentVolumeSpec:
        <<: *volume
        nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [cpu]}]}]}}
  - apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterStorageContainer
    metadata: {name: hub}
    spec:
      workloadType: localModelDownloadJob
      container: {name: hub, image: parity/hub:1, env: [{name: OWN, value: "1"}]}
      supportedUriFormats: [{prefix: "hf://"}]
  - apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterServingRuntime
    metadata: {name: server}
    spec:
      protocolVersions: [v1, v2]
      supportedModelFormats: [{name: sklearn, autoSelect: true}]
      containers: [{name: kserve-container, image: parity/server:1}]
  - apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelCache
    metadata: {name: iris}
    spec: {sourceModelUri: "s3://models/iris", modelSize: 1Gi, nodeGroups: [gpu, cpu], serviceAccountName: reader}
---
name: the download ends
jobs: {iris: {succeeded: 1}}
---
name: a cache of a namespace, and one with a container of its own
apply:
  - apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelNamespaceCache
    metadata: {name: near, namespace: default}
    spec:
      {sourceModelUri: "s3://models/near", modelSize: 1Gi, nodeGroups: [gpu], storage: {key: own, parameters: {region: r}}}
  - apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelCache
    metadata: {name: chat}
    spec: {sourceModelUri: "hf://org/chat", modelSize: 1Gi, nodeGroups: [gpu]}
---
name: one download runs and one fails
jobs: {near: {active: 1, ready: 1}, chat: {failed: 1}}
---
name: services use the caches
apply:
  - apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: below, namespace: default}
    spec: {predictor: {model: {modelFormat: {name: sklearn}, storageUri: "s3://models/iris/v2"}}}
  - apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: grouped, namespace: default, annotations: {serving.kserve.io/nodegroup: cpu}}
    spec: {predictor: {model: {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}}}
  - apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: near, namespace: default}
    spec: {predictor: {model: {modelFormat: {name: sklearn}, storageUri: "s3://models/near"}}}
  - apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: opted-out, namespace: default, annotations: {serving.kserve.io/disable-localmodel: "true"}}
    spec: {predictor: {model: {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}}}
  - apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: many, namespace: default}
    spec: {predictor: {model: {modelFormat: {name: sklearn}, protocolVersion: v2, resources: {limits: {memory: 1Gi}}}}}
---
name: trained models
apply:
  - apiVersion: serving.kserve.io/v1alpha1
    kind: TrainedModel
    metadata: {name: one, namespace: default}
    spec: {inferenceService: many, model: {storageUri: "s3://models/one", framework: sklearn, memory: 256Mi}}
  - apiVersion: serving.kserve.io/v1alpha1
    kind: TrainedModel
    metadata: {name: two, namespace: default}
    spec: {inferenceService: many, model: {storageUri: "gs://models/two", framework: sklearn, memory: 0.5Gi}}
---
name: what does not fit, and what is refused
apply:
  - &model
    apiVersion: serving.kserve.io/v1alpha1
    kind: TrainedModel
    metadata: {name: large, namespace: default}
    spec: {inferenceService: many, model: {storageUri: "s3://models/large", framework: sklearn, memory: 512Mi}}
  - {<<: *model, metadata: {name: with.dot, namespace: default}}
  - {<<: *model, metadata: {name: one, namespace: default}}
  - <<: *model
    metadata: {name: claim, namespace: default}
    spec: {inferenceService: many, model: {storageUri: "pvc://claim", framework: sklearn, memory: 1Mi}}
  - &cache
    apiVersion: serving.kserve.io/v1alpha1
    kind: LocalModelCache
    metadata: {name: twin}
    spec: {sourceModelUri: "hf://org/chat", modelSize: 1Gi, nodeGroups: [gpu]}
  - {<<: *cache, metadata: {name: iris}}
delete: [LocalModelCache/iris, LocalModelNamespaceCache/near]
---
name: models and a consumer go
delete: [TrainedModel/large, TrainedModel/one, InferenceService/near]
---
name: the other consumers go, and the parent
delete: [InferenceService/below, InferenceService/grouped, InferenceService/many]
---
name: the caches go
delete: [LocalModelCache/iris, LocalModelCache/chat, LocalModelNamespaceCache/near]
