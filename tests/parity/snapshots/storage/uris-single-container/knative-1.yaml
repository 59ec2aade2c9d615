InferenceService/iris:
  apiVersion: serving.kserve.io/v1beta1
  kind: InferenceService
  metadata:
    annotations:
      modelFormat: sklearn
    finalizers:
    - inferenceservice.finalizers
    name: iris
  spec:
    predictor:
      model:
        modelFormat:
          name: sklearn
      storageUris:
      - mountPath: /m/a
        uri: vault://a
      - mountPath: /m/b
        uri: vault://b
  status:
    clusterServingRuntimeName: plain
    conditions:
      IngressReady:
        status: Unknown
      LatestDeploymentReady:
        message: ClusterStorageContainer vault lacks supportsMultiModelDownload, which storageUris needs
        reason: InvalidStorage
        severity: Info
        status: 'False'
      PredictorReady:
        message: ClusterStorageContainer vault lacks supportsMultiModelDownload, which storageUris needs
        reason: InvalidStorage
        status: 'False'
      Ready:
        message: ClusterStorageContainer vault lacks supportsMultiModelDownload, which storageUris needs
        reason: InvalidStorage
        status: 'False'
      RoutesReady:
        reason: PredictorRouteReady not ready
        severity: Info
        status: Unknown
      Stopped:
        severity: Info
        status: 'False'
    deploymentMode: Knative
    modelStatus:
      copies:
        failedCopies: 0
      states:
        targetModelState: Pending
      transitionStatus: InProgress
    observedGeneration: 1
refused: {}
