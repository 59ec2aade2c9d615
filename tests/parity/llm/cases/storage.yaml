# How models and adapters reach the pod. Nothing is downloaded, since no pod runs.
cluster:
  - apiVersion: serving.kserve.io/v1alpha1
    kind: ClusterStorageContainer
    metadata: {name: vault}
    spec:
      supportedUriFormats: [{prefix: "s3://vault/"}]
      container: {name: storage-initializer, image: "parity/vault:1", env: [{name: VAULT, value: "1"}]}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: company-ca, namespace: kserve}, data: {cabundle.crt: a certificate}}
shared:
  - &s3 {uri: "s3://models/chat"}
  - &s3-secret
    kind: Secret
    name: s3
    annotations: {serving.kserve.io/s3-endpoint: "s3.test:9000", serving.kserve.io/s3-usehttps: "0"}
    stringData: {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}
  - &hub-secret {kind: Secret, name: hub, stringData: {HF_TOKEN: token}}
  - &account {kind: ServiceAccount, name: default, secrets: [{name: s3}, {name: hub}]}
  - &adapters [{name: z/last, uri: "hf://acme/z"}, {name: first, uri: "s3://models/a"}, {name: kept, uri: "pvc://adapters/b"}]
cases:
  claim: {spec: {model: {uri: "pvc://models/chat/v1"}}}
  image: {spec: {model: {uri: "oci://registry.test/chat:1"}}}
  native-image: {spec: {model: {uri: "oci+native://registry.test/chat:1"}}}
  s3: {objects: [*s3-secret, *hub-secret, *account], spec: {model: *s3}}
  hub-token: {objects: [*s3-secret, *hub-secret, *account], spec: {model: {uri: "hf://acme/chat:main"}}}
  other-scheme: {spec: {model: {uri: "gs://models/chat"}}}
  switched-off: {spec: {model: *s3, storageInitializer: {enabled: false}}}
  own-initializer:
    spec:
      model: *s3
      template:
        containers: [{name: main}]
        initContainers:
          - {name: storage-initializer, image: "parity/mine:1", args: [mine], env: [{name: A, value: a}], resources: {limits: {memory: 8Gi}}}
  storage-container: {spec: {model: {uri: "s3://vault/chat"}}}
  confidential: {spec: {model: {<<: *s3, confidential: {enabled: true, resourceId: "kbs:///default/key/chat"}}}}
  adapters:
    spec:
      model: {uri: "hf://acme/chat", lora: {adapters: *adapters, maxRank: 32, maxAdapters: 2, maxCpuAdapters: 4}}
      template: {containers: [{name: main, args: [--own]}]}
      router: {route: {}, scheduler: {}}
  adapters-own-flags:
    spec:
      model: {uri: "pvc://models", lora: {adapters: *adapters}}
      template: {containers: [{name: main, env: [{name: VLLM_ADDITIONAL_ARGS, value: --lora-modules a=/mnt/lora/first}]}]}
      prefill: {}
  adapter-other-scheme: {spec: {model: {<<: *s3, lora: {adapters: [{name: a, uri: "oci://registry.test/a:1"}]}}}}
