# Teaches Flux when Salver's kinds are healthy. It is a patch for a Kustomization; see docs/guides/use-gitops.md.
spec:
  healthCheckExprs:
    - &service
      apiVersion: serving.kserve.io/v1beta1
      kind: InferenceService
      failed: |
        status.conditions.exists(it, it.type in ["Ready", "LatestDeploymentReady", "CanaryPredictorReady"] &&
          it.status != "True" && has(it.reason) && it.reason in [
            "InvalidSpec", "InvalidStorage", "InvalidPredictorSpec", "InvalidGPUAllocation", "InvalidHost",
            "InvalidPath", "InvalidConfig", "InvalidRenderedConfig", "CombineBaseError", "ConfigNotFound",
            "RefsInvalid", "ForeignRouteMatch", "HostTooLong", "RuntimeDisabled", "NoSupportingRuntime",
            "RuntimeNotRecognized", "ServerlessModeRejected", "AddOnMissing", "SecretNotFound",
            "ServiceAccountNotFound", "ImagePullFailed", "ReleaseRejected", "RolloutPolicyNotFound",
            "CreateContainerConfigError", "CreateContainerError",
            "ContainerCrashed", "OutOfMemory", "ModelLoadFailed", "OwnershipConflict", "ReconcileFailed", "LoadFailed",
            "IsNotMMSPredictor", "MemoryResourceNotAvailable", "FailedCreate", "ProgressDeadlineExceeded",
            "RevisionFailed"])
      current: |
        status.conditions.exists(it, has(it.reason) && it.reason == "Stopped") ||
        status.conditions.all(it, it.status == "True" ||
          !(it.type in ["Ready", "LatestDeploymentReady", "CanaryPredictorReady"]))
    - {<<: *service, apiVersion: serving.kserve.io/v1alpha2, kind: LLMInferenceService}
    - {<<: *service, apiVersion: serving.kserve.io/v1alpha1, kind: InferenceGraph}
    - {<<: *service, apiVersion: serving.kserve.io/v1alpha1, kind: TrainedModel}
    - &cache
      apiVersion: serving.kserve.io/v1alpha1
      kind: LocalModelCache
      failed: has(status.copies.failed)
      current: "!has(status.copies.total) || has(status.copies.available) && status.copies.available == status.copies.total"
    - {<<: *cache, kind: LocalModelNamespaceCache}
