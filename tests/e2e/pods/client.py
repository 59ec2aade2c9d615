"""Creates, waits for, patches and deletes a service with KServe's own client."""

import os
import time

import kserve
from kubernetes.client import V1ObjectMeta


def service(**predictor):
    model = kserve.V1beta1ModelSpec(model_format=kserve.V1beta1ModelFormat(name="double"), storage_uri="pvc://model")
    return kserve.V1beta1InferenceService(
        api_version="serving.kserve.io/v1beta1",
        kind="InferenceService",
        metadata=V1ObjectMeta(name="client", namespace="default"),
        spec=kserve.V1beta1InferenceServiceSpec(predictor=kserve.V1beta1PredictorSpec(model=model, **predictor)),
    )


client = kserve.KServeClient(config_file=os.environ["KUBECONFIG"])
client.create(service())
client.wait_isvc_ready("client", namespace="default", timeout_seconds=300, polling_interval=1)

client.patch("client", service(max_replicas=3), namespace="default")
client.wait_isvc_ready("client", namespace="default", timeout_seconds=300, polling_interval=1, expected_generation=2)
assert client.hpa_v2_api.read_namespaced_horizontal_pod_autoscaler("client-predictor", "default").spec.max_replicas == 3

client.delete("client", namespace="default")
deadline = time.monotonic() + 120
while any(item["metadata"]["name"] == "client" for item in client.get(namespace="default")["items"]):
    assert time.monotonic() < deadline, "the service is still there"
    time.sleep(0.5)
