"""Installs KServe from its charts. cert-manager is played, since its images cannot be had."""

import base64
import json
import subprocess
import threading
import time

from tests.parity.api import Api, Refused
from tests.parity.controllers import install_crds
from tests.parity.objects import new

INJECT = "cert-manager.io/inject-ca-from"
CONTROLLERS = ["kserve-controller-manager", "llmisvc-controller-manager"]
SERVICES = ["kserve-webhook-server-service", "llmisvc-webhook-server-service", "localmodel-webhook-server-service"]
METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


def helm(*words):
    return subprocess.check_output(["helm", "--namespace=kserve", *map(str, words)], text=True)


def install(api, charts, folder, has_caches):
    api.create(new("v1", "Namespace", "kserve"))
    play_cert_manager(api, folder)
    small = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    controller = {"imagePullPolicy": "IfNotPresent", "resources": small}
    proxy = {"rbacProxyImage": "kserve/rbac-proxy:test", "rbacProxy": {"resources": small}}
    standard = {"deploymentMode": "Standard", "gateway": {"ingressGateway": {"className": "traefik"}}}
    values = {
        "kserve-crd": {},
        "kserve-llmisvc-crd": {},
        "kserve-localmodel-crd": {},
        "kserve-resources": {"controller": {**controller, **proxy, **standard}, "localmodel": {"enabled": has_caches}},
        "kserve-llmisvc-resources": {"createSharedResources": False, "llmisvc": {"controller": controller}},
        "kserve-localmodel-resources": {"localmodel": {"controller": controller}},
        "kserve-runtime-configs": {"llmisvcConfigs": {"enabled": True}, "servingruntime": {"enabled": True}},
    }
    releases = [chart for chart in values if has_caches or "localmodel" not in chart]
    api.create(
        new("networking.k8s.io/v1", "IngressClass", "traefik", spec={"controller": "traefik.io/ingress-controller"})
    )
    for chart in releases:
        (folder / "values.json").write_text(json.dumps({"kserve": {"version": "test", **values[chart]}}))
        options = [] if chart.endswith("crd") else ["--values", folder / "values.json", "--wait"]
        helm("install", chart, charts / chart, *options)
        time.sleep(2 if options else 0)
    return releases


def play_cert_manager(api, folder):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    common = {"group": "cert-manager.io", "scope": "Namespaced"}
    common["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    specs = [{**common, "names": {"kind": kind, "plural": f"{kind.lower()}s"}} for kind in ("Certificate", "Issuer")]
    crd = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
    install_crds(api, [new(*crd, f"{spec['names']['plural']}.cert-manager.io", spec=spec) for spec in specs])

    names = ",".join(f"DNS:{service}.kserve.svc" for service in SERVICES)
    files = ["-keyout", folder / "webhook.key", "-out", folder / "webhook.crt", "-addext", f"subjectAltName={names}"]
    subprocess.run(
        ["openssl", *"req -x509 -newkey rsa:2048 -nodes -subj /CN=kserve".split(), *files],
        check=True,
        capture_output=True,
    )
    data = {
        f"tls.{part}": base64.b64encode((folder / f"webhook.{part}").read_bytes()).decode() for part in ("crt", "key")
    }
    for owner in "kserve", "llmisvc", "localmodel":
        api.create(new("v1", "Secret", f"{owner}-webhook-server-cert", "kserve", data=data))
    threading.Thread(target=inject, args=[data["tls.crt"]], daemon=True).start()


def inject(authority):
    """Like cert-manager, it puts its CA on whatever has the annotation, whoever's webhook that is."""
    api, seen = Api(), set()
    paths = [
        f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations" for kind in ("mutating", "validating")
    ]
    while True:
        time.sleep(0.5)
        for path in *paths, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions":
            for metadata in (it["metadata"] for it in api.call("GET", path, headers=METADATA)["items"] or []):
                version = metadata["uid"], metadata["generation"]
                if INJECT in metadata.get("annotations", {}) and version not in seen:
                    try:
                        put_authority(api, f"{path}/{metadata['name']}", authority)
                        seen.add(version)
                    except Refused as error:
                        assert error.code in (404, 409), error


def put_authority(api, path, authority):
    live = api.call("GET", path)
    hooks = live.get("webhooks") or list(filter(None, [live["spec"]["conversion"].get("webhook")]))
    if INJECT in live["metadata"].get("annotations", {}) and any(
        it["clientConfig"].get("caBundle") != authority for it in hooks
    ):
        for hook in hooks:
            hook["clientConfig"]["caBundle"] = authority
        patch = {"webhooks": hooks} if "webhooks" in live else {"spec": {"conversion": live["spec"]["conversion"]}}
        api.call("PATCH", path, {**patch, "metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}})
