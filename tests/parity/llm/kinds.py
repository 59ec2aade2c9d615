"""The kinds that an LLM case can hold or make."""

from __future__ import annotations

from ..objects import Kind

SERVICE, CONFIG = "LLMInferenceService", "LLMInferenceServiceConfig"
GROUP, STORED, OLDER = "serving.kserve.io", "v1alpha2", "v1alpha1"
_RBAC, _GATEWAY = "rbac.authorization.k8s.io/v1", "gateway.networking.k8s.io/v1"

# By the names that `objects.key` gives them.
ADD_ONS: dict[str, Kind] = {
    "GatewayClass": (_GATEWAY, "GatewayClass"),
    "Gateway": (_GATEWAY, "Gateway"),
    "HTTPRoute": (_GATEWAY, "HTTPRoute"),
    "InferencePool": ("inference.networking.k8s.io/v1", "InferencePool"),
    "AlphaInferencePool": ("inference.networking.x-k8s.io/v1alpha2", "InferencePool"),
    "LeaderWorkerSet": ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    "ScaledObject": ("keda.sh/v1alpha1", "ScaledObject"),
}
ALWAYS_WATCHED: dict[str, Kind] = {
    **{kind: (f"{GROUP}/{STORED}", kind) for kind in (SERVICE, CONFIG)},
    **{kind: ("v1", kind) for kind in ("ConfigMap", "Secret", "Service", "ServiceAccount", "PersistentVolumeClaim")},
    **{kind: (_RBAC, kind) for kind in ("Role", "RoleBinding", "ClusterRoleBinding")},
    "Deployment": ("apps/v1", "Deployment"),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "HorizontalPodAutoscaler"),
    "Ingress": ("networking.k8s.io/v1", "Ingress"),
    "ResourceClaimTemplate": ("resource.k8s.io/v1", "ResourceClaimTemplate"),
}
KINDS: dict[str, Kind] = {
    **ALWAYS_WATCHED,
    **ADD_ONS,
    "LocalModelNamespaceCache": (f"{GROUP}/{OLDER}", "LocalModelNamespaceCache"),
}
