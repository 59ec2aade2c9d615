# Where a model comes from, and the credentials for it.
profiles: [ingress, knative]
shared:
  - &model {modelFormat: {name: sklearn}, storageUri: "s3://models/iris"}
  - &predictor {model: *model}
  - &iris {predictor: *predictor}
  - &custom {containers: [{name: kserve-container, image: "parity/custom:1"}]}
  - &bare {modelFormat: {name: sklearn}}
  - &keys {AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: key}
  - &account {kind: ServiceAccount, name: default, secrets: [{name: a}]}
  - &config
    kind: Secret
    name: storage-config
    stringData:
      default: '{"type": "s3", "bucket": "first"}'
      default_hdfs: '{"type": "hdfs"}'
      mine: '{"type": "s3", "bucket": "mine", "cabundle_configmap": "my-ca"}'
cases:
  pvc: {spec: {predictor: {model: {<<: *bare, storageUri: "pvc://models/a/b"}}}}
  pvc-writable: {annotations: {storage.kserve.io/readonly: "false"}, spec: {predictor: {model: {<<: *bare, storageUri: "pvc://models"}}}}
  hub: {spec: {predictor: {model: {<<: *bare, storageUri: "hf://a/b:main", env: [{name: HF_TOKEN, value: t}]}}}}
  https: {spec: {predictor: {model: {<<: *bare, storageUri: "https://models.test/a.zip"}}}}
  file: {spec: {predictor: {model: {<<: *bare, storageUri: "file:///models/a"}}}}
  unknown-scheme: {spec: {predictor: {model: {<<: *bare, storageUri: "gopher://a/b"}}}}
  modelcar: {spec: {predictor: {model: {<<: *bare, storageUri: "oci://parity/model:1"}}}}
  modelcar-collocated:
    spec: {predictor: {model: {<<: *bare, storageUri: "oci://parity/model:1"}, containers: [{name: transformer-container, image: "parity/custom:1"}]}}
  image-volume: {spec: {predictor: {model: {<<: *bare, storageUri: "oci+native://parity/model:1"}}}}
  oci-fetch: {spec: {predictor: {imagePullSecrets: [{name: registry}], model: {<<: *bare, storageUri: "oci+fetch://parity/model:1"}}}}
  container-by-prefix: {spec: {predictor: {model: {<<: *bare, storageUri: "vault://a"}}}}
  container-by-regex: {spec: {predictor: {model: {<<: *bare, storageUri: "https://vault.test/a"}}}}
  container-by-name: {spec: {predictor: {storageContainerName: many, model: {<<: *bare, storageUri: "s3://many/a"}}}}
  container-missing: {spec: {predictor: {<<: *predictor, storageContainerName: nothing}}}
  container-disabled: {spec: {predictor: {<<: *predictor, storageContainerName: disabled}}}
  own-initializer: {spec: {predictor: {<<: *predictor, initContainers: [{name: storage-initializer, image: "parity/mine:1"}]}}}
  uris:
    objects: [{kind: Secret, name: a, stringData: *keys}, *account]
    spec:
      predictor:
        model: *bare
        storageUris: [{uri: "s3://a/base", mountPath: /mnt/models/base}, {uri: "hf://a/lora", mountPath: /mnt/models/lora}]
      transformer: {<<: *custom, storageUris: [{uri: "s3://a/t"}]}
      explainer: {<<: *custom, storageUris: [{uri: "pvc://e", mountPath: /e}]}
  uris-pvc-subpath:
    spec: {predictor: {model: *bare, storageUris: [{uri: "pvc://a/sub", mountPath: /a}, {uri: "pvc://b", mountPath: /b}, {uri: "s3://a/c", mountPath: /c/d}]}}
  uris-oci: {spec: {predictor: {model: *bare, storageUris: [{uri: "oci://parity/a:1", mountPath: /a/a}, {uri: "oci://parity/b:1", mountPath: /b/b}]}}}
  uris-container: {spec: {predictor: {model: *bare, storageUris: [{uri: "many://a", mountPath: /m/a}, {uri: "many://b", mountPath: /m/b}]}}}
  uris-single-container: {spec: {predictor: {model: *bare, storageUris: [{uri: "vault://a", mountPath: /m/a}, {uri: "vault://b", mountPath: /m/b}]}}}
  spec-default: {objects: [*config], spec: {predictor: {model: {<<: *bare, storage: {path: a/b}}}}}
  spec-key: {objects: [*config], spec: {predictor: {model: {<<: *bare, storage: {key: mine, path: /a, parameters: {region: north}}}}}}
  spec-type: {objects: [*config], spec: {predictor: {model: {<<: *bare, storage: {path: a, parameters: {type: hdfs}}}}}}
  spec-no-secret: {spec: {predictor: {model: {<<: *bare, storage: {path: a, parameters: {type: s3, bucket: b}}}}}}
  spec-missing-key: {objects: [*config], spec: {predictor: {model: {<<: *bare, storage: {key: nothing, path: a}}}}}
  confidential: {spec: {predictor: {model: {<<: *model, confidential: {enabled: true, resourceId: "kbs:///a/b/c"}}}}}
  s3-annotations:
    objects:
      - kind: Secret
        name: a
        stringData: {<<: *keys, AWS_DEFAULT_REGION: overruled}
        annotations:
          serving.kserve.io/s3-endpoint: s3.test:9000
          serving.kserve.io/s3-usehttps: "0"
          serving.kserve.io/s3-region: north
          serving.kserve.io/s3-verifyssl: "0"
          serving.kserve.io/s3-usevirtualbucket: "false"
          serving.kserve.io/s3-useaccelerate: "false"
          serving.kserve.io/s3-useanoncredential: "false"
          serving.kserve.io/s3-cabundle-configmap: my-ca
          serving.kserve.io/s3-cabundle: /certs/ca.crt
      - *account
    spec: *iris
  s3-data:
    objects: [{kind: Secret, name: a, stringData: {<<: *keys, S3_ENDPOINT: s3.test, AWS_DEFAULT_REGION: north, S3_VERIFY_SSL: "1"}}, *account]
    spec: *iris
  s3-account-annotations:
    objects: [{kind: Secret, name: a, stringData: *keys}, {<<: *account, annotations: {serving.kserve.io/s3-region: north}}]
    spec: *iris
  irsa:
    objects: [{kind: ServiceAccount, name: role, annotations: {eks.amazonaws.com/role-arn: arn, serving.kserve.io/s3-endpoint: s3.test}}]
    spec: {predictor: {<<: *predictor, serviceAccountName: role}}
  annotated-secret:
    objects: [{kind: Secret, name: a, stringData: {HF_TOKEN: t}}, {kind: Secret, name: b, stringData: *keys}, *account]
    annotations: {serving.kserve.io/storageSecretName: b}
    spec: *iris
  missing-secret: {objects: [*account], spec: *iris}
  other-secrets:
    objects:
      - {kind: Secret, name: gcs, stringData: {gcloud-application-credentials.json: "{}"}}
      - {kind: Secret, name: azure, stringData: {AZURE_CLIENT_ID: a, AZURE_TENANT_ID: b, AZURE_CLIENT_SECRET: c}}
      - {kind: Secret, name: hdfs, stringData: {HDFS_NAMENODE: a}}
      - {kind: Secret, name: hub, stringData: {HF_TOKEN: t}}
      - {kind: Secret, name: scope, stringData: {MODELSCOPE_API_TOKEN: t}}
      - {kind: Secret, name: other, stringData: {a: b}}
      - {<<: *account, secrets: [{name: gcs}, {name: azure}, {name: hdfs}, {name: hub}, {name: scope}, {name: other}]}
    spec: *iris
  azure-legacy: {objects: [{kind: Secret, name: a, stringData: {AZ_CLIENT_ID: a, AZ_TENANT_ID: b}}, *account], spec: *iris}
  azure-key: {objects: [{kind: Secret, name: a, stringData: {AZURE_STORAGE_ACCESS_KEY: a}}, *account], spec: *iris}
  https-headers:
    objects: [{kind: Secret, name: a, stringData: {https-host: models.test, headers: '{"a": "b"}'}}, *account]
    spec: {predictor: {model: {<<: *bare, storageUri: "https://models.test/a"}}}
