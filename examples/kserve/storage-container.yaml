# Makes Salver the storage initializer of a cluster that runs KServe. Set the image, then:
#
#   kubectl get clusterstoragecontainer default -o yaml > kserve-default.yaml    # to go back
#   kubectl apply -f examples/kserve/storage-container.yaml
#
# It replaces KServe's `default`, because KServe takes whichever matching container it happens to list first.
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterStorageContainer
metadata:
  name: default
spec:
  container:
    name: storage-initializer
    # No command is needed: KServe passes pairs of URI and folder, which Salver takes to mean `salver pull`.
    image: localhost/salver:0.2.0
    resources:
      requests: {cpu: 100m, memory: 100Mi}
      limits: {cpu: "1", memory: 1Gi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
      runAsNonRoot: true
  supportedUriFormats:
    - prefix: s3://
    - prefix: gs://
    - prefix: hf://
    - prefix: modelscope://
    # Leave these two out if HDFS needs Kerberos. A URI that nothing matches goes to KServe's own image.
    - prefix: hdfs://
    - prefix: webhdfs://
    # Also Azure and git.
    - regex: "^https?://"
  workloadType: initContainer
  supportsMultiModelDownload: true
