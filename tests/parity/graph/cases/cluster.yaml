# What every case finds on its cluster.
apiVersion: v1
kind: List
items:
  - &runtime
    apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterServingRuntime
    metadata: {name: both}
    spec:
      protocolVersions: [v1, v2]
      supportedModelFormats: [{name: sklearn, autoSelect: true, priority: 10}]
      containers: &containers [{name: kserve-container, image: "parity/runtime:1"}]
  - <<: *runtime
    metadata: {name: tensors}
    spec: {protocolVersions: [grpc-v2, v2], supportedModelFormats: [{name: sklearn}], containers: *containers}
