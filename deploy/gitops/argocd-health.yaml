# Teaches Argo CD when Salver's kinds are healthy. It is a patch for the ConfigMap argocd-cm; see docs/guides/use-gitops.md.
data:
  resource.customizations.health.serving.kserve.io_InferenceService: &service |
    local faults = {}
    for _, reason in ipairs({
      "InvalidSpec", "InvalidStorage", "InvalidPredictorSpec", "InvalidGPUAllocation", "InvalidHost", "InvalidPath",
      "InvalidConfig", "InvalidRenderedConfig", "CombineBaseError", "ConfigNotFound", "RefsInvalid",
      "ForeignRouteMatch", "HostTooLong", "RuntimeDisabled", "NoSupportingRuntime", "RuntimeNotRecognized",
      "ServerlessModeRejected", "AddOnMissing", "SecretNotFound", "ServiceAccountNotFound", "ImagePullFailed",
      "ReleaseRejected", "RolloutPolicyNotFound",
      "CreateContainerConfigError", "CreateContainerError", "ContainerCrashed", "OutOfMemory", "ModelLoadFailed",
      "OwnershipConflict", "ReconcileFailed", "LoadFailed", "IsNotMMSPredictor", "MemoryResourceNotAvailable",
      "FailedCreate", "ProgressDeadlineExceeded", "RevisionFailed"
    }) do faults[reason] = true end
    local decisive = {Ready = true, LatestDeploymentReady = true, CanaryPredictorReady = true}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Salver has not seen this spec yet"}
    end
    local health = {status = "Healthy"}
    for _, condition in ipairs(obj.status.conditions or {}) do
      local reason = condition.reason or ""
      if reason == "Stopped" or (condition.type == "Stopped" and condition.status == "True") then
        return {status = "Suspended", message = "It is stopped"}
      end
      if decisive[condition.type] and condition.status ~= "True" and health.status ~= "Degraded" then
        health = {status = faults[reason] and "Degraded" or "Progressing", message = condition.message}
      end
    end
    return health
  resource.customizations.health.serving.kserve.io_LLMInferenceService: *service
  resource.customizations.health.serving.kserve.io_InferenceGraph: *service
  resource.customizations.health.serving.kserve.io_TrainedModel: *service
  resource.customizations.health.serving.kserve.io_LocalModelCache: &cache |
    if obj.status == nil or obj.status.copies == nil then
      return {status = "Progressing", message = "Salver has not seen it yet"}
    end
    local copies = obj.status.copies
    local health = {status = "Progressing", message = (copies.available or 0) .. " of " .. (copies.total or 0) .. " copies"}
    if copies.failed ~= nil then
      health.status = "Degraded"
    elseif copies.available == copies.total then
      health.status = "Healthy"
    end
    return health
  resource.customizations.health.serving.kserve.io_LocalModelNamespaceCache: *cache
