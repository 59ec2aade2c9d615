//! The next step for each cause that a condition can give.

use salver_plan::Key;

use super::presence::ABSENT;

/// Stands for the reason of a service that has no conditions.
pub(super) const UNSEEN: &str = "NotReconciled";

pub(super) fn shows_in_log(reason: &str) -> bool {
    ["ContainerCrashed", "OutOfMemory"].contains(&reason)
}

pub(super) fn next_step(service: &Key, reason: &str, message: &str) -> String {
    let kubectl = format!("kubectl -n {}", service.namespace);
    let says = |words: &str| message.to_lowercase().contains(words);
    let step = match reason {
        "NoSupportingRuntime" | "RuntimeNotRecognized" | "RuntimeDisabled" => {
            "Name a runtime that fits in `runtime`, or add one. `kubectl get \
             clusterservingruntimes` lists them."
        }
        "ConfigNotFound" => "Create that LLMInferenceServiceConfig, or take it out of `baseRefs`.",
        "ServiceAccountNotFound" => "Create that ServiceAccount, or correct `serviceAccountName`.",
        "FailedCreate" if says("quota") => {
            return format!(
                "Raise the quota, or ask for less. `{kubectl} describe quota` shows its use."
            );
        }
        "SecretNotFound" | "CreateContainerConfigError" | "FailedCreate" if says("secret") => {
            return format!(
                "Create that Secret with `{kubectl} create secret`, or correct its name."
            );
        }
        "FailedCreate" => "Change the service so that the cluster admits its pods.",
        "ModelLoadFailed" => {
            "Check the model's URI, and the credentials of its ServiceAccount. `salver pull URI \
             DIR` tries it here."
        }
        "ImagePullFailed" => {
            "Correct the image's name, or give the pod an entry in `imagePullSecrets`."
        }
        "Unschedulable" if says("gpu") => {
            "Add a node with a free GPU, or ask for fewer. Check that its device plugin runs and \
             that its taints are tolerated."
        }
        "Unschedulable" => {
            "Add a node that fits, or ask for less. Check the pod's selectors, tolerations and \
             claims."
        }
        "OutOfMemory" => "Raise `resources.limits.memory` of that container.",
        "ContainerCrashed" => {
            "Mend what its log says, in the container's arguments or in the model."
        }
        "ReleaseRejected" => {
            return format!(
                "Edit the service again. `salver rollout status -n {} {}` has the evidence, and \
                 `salver rollout promote` overrides it.",
                service.namespace, service.name
            );
        }
        "RolloutPolicyNotFound" => "Create that RolloutPolicy, or correct `salver.dev/rollout`.",
        "AddOnMissing" | "ServerlessModeRejected" => {
            "Install that add-on. Salver notices it with no restart."
        }
        "OwnershipConflict" => "Delete the object that is in the way, or rename the service.",
        "GatewayUnavailable" => "See the pods of the Deployment salver-gateway.",
        "InferenceServiceNotFound" | "InferenceServiceNotReady" => {
            "Run `salver status` on the service that the step names."
        }
        "HostTaken" => {
            "Give this service another name, or change `ingress.domainTemplate` in \
             inferenceservice-config."
        }
        "ConfigMissing" => {
            "Apply it again, or run `salver install`, which makes it from its last valid values."
        }
        "InvalidConfig" => "Correct that key of the ConfigMap inferenceservice-config.",
        "ChildContested" => {
            "Have that controller leave the object alone, or set its field in the service."
        }
        "ForeignRouteMatch" => "Change the rules in `router.route.http.spec`.",
        ABSENT => "Run `salver install`. It replaces the pods that were made meanwhile.",
        "Stopped" => "Remove the annotation serving.kserve.io/stop to start it.",
        UNSEEN => {
            "Check that the Deployment salver-operator runs, and that it serves this namespace."
        }
        "Starting" | "Progressing" | "RollingOut" | "MinimumReplicasUnavailable" => {
            return format!(
                "Wait for its pods. If they stay unready, see their probes in `{kubectl} events`."
            );
        }
        _ if says("route") || says("gateway") || says("pool") => {
            "Check that the Gateway exists, and that a listener allows this namespace and host. \
             `kubectl get gateways -A` lists them."
        }
        _ => {
            return format!(
                "Correct the service, with `{kubectl} edit {} {}`.",
                service.kind.plural(),
                service.name
            );
        }
    };
    step.to_owned()
}
