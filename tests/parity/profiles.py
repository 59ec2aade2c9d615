"""The three set-ups in which each case runs. Both controllers get the same, complete configuration."""

from __future__ import annotations

import json

from .objects import Object, merged, new

PROFILES: dict[str, Object] = {
    "ingress": {},
    "gateway": {"ingress": {"enableGatewayApi": True}},
    "knative": {"deploy": {"defaultDeploymentMode": "Knative"}},
}
KNATIVE_DOMAIN = "example.com"


def _sizes(cpu: str, memory: str) -> Object:
    return {"cpuRequest": cpu, "cpuLimit": "2", "memoryRequest": memory, "memoryLimit": "3Gi"}


# No two sizes are alike, so that a value taken from the wrong key shows.
_BASE: Object = {
    "deploy": {"defaultDeploymentMode": "Standard"},
    "ingress": {
        "kserveIngressGateway": "kserve/edge",
        "ingressGateway": "knative-serving/public",
        "localGateway": "knative-serving/private",
        "localGatewayService": "private.istio-system.svc.cluster.local",
        "ingressDomain": "example.com",
        "ingressClassName": "edge",
    },
    "storageInitializer": {
        "image": "parity/initializer:1",
        **_sizes("110m", "110Mi"),
        "enableModelcar": True,
        "cpuModelcar": "12m",
        "memoryModelcar": "12Mi",
        "uidModelcar": 1012,
    },
    "credentials": {
        "storageSpecSecretName": "storage-config",
        "storageSecretNameAnnotation": "serving.kserve.io/storageSecretName",
        "gcs": {"gcsCredentialFileName": "gcloud-application-credentials.json"},
        "s3": {"s3AccessKeyIDName": "AWS_ACCESS_KEY_ID", "s3SecretAccessKeyName": "AWS_SECRET_ACCESS_KEY"},
    },
    "agent": {"image": "parity/agent:1", **_sizes("130m", "130Mi")},
    "logger": {"image": "parity/logger:1", **_sizes("140m", "140Mi"), "defaultUrl": "http://broker"},
    "batcher": {"image": "parity/batcher:1", **_sizes("150m", "150Mi"), "maxBatchSize": "32", "maxLatency": "5000"},
    "inferenceService": {"resource": _sizes("160m", "160Mi")},
    "opentelemetryCollector": {
        "scrapeInterval": "7s",
        "metricReceiverEndpoint": "scaler.keda.svc:4317",
        "metricScalerEndpoint": "scaler.keda.svc:4318",
        "resource": _sizes("170m", "170Mi"),
    },
    "explainers": {"art": {"image": "parity/art", "defaultImageVersion": "1"}},
    "metricsAggregator": {"enableMetricAggregation": "false", "enablePrometheusScraping": "false"},
    "security": {"autoMountServiceAccountToken": True},
    "autoscaler": {"scaleUpStabilizationWindowSeconds": "0", "scaleDownStabilizationWindowSeconds": "300"},
    "service": {},
    # KServe reads this one only as it starts.
    "multiNode": {"customGPUResourceTypeList": ["b.test/gpu"]},
    "localModel": {"enabled": False},
    # Not a key of inferenceservice-config: the data of Knative's config-autoscaler.
    "knative": {"allow-zero-initial-scale": "false"},
}


def settings(profile: str, overrides: Object) -> Object:
    result: Object = merged(merged(_BASE, PROFILES[profile]), overrides)
    return result


def config_maps(values: Object) -> list[Object]:
    data = {name: json.dumps(value) for name, value in values.items() if name != "knative"}
    return [
        new("v1", "ConfigMap", "inferenceservice-config", "kserve", data=data),
        new("v1", "ConfigMap", "config-autoscaler", "knative-serving", data=values["knative"]),
        new("v1", "ConfigMap", "config-domain", "knative-serving", data={KNATIVE_DOMAIN: ""}),
    ]
