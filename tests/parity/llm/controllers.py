"""Starts KServe's LLM controller beside the API server."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..api import Api
from ..controllers import install_crds, launch_manager
from ..objects import Object, new, plural, read
from .kinds import CONFIG, GROUP, OLDER, SERVICE, STORED

_NEEDED = (SERVICE, CONFIG, "ClusterStorageContainer", "LocalModelCache", "LocalModelNamespaceCache")


@dataclass
class KServeLlm:
    binary: Path
    crds: Path

    def install(self, api: Api) -> None:
        install_crds(api, [crd for kind in _NEEDED for crd in read(self.crds / f"{GROUP}_{plural(kind)}.yaml")])

    def start(self, api: Api, cluster: Path) -> subprocess.Popen[bytes]:
        process, url, ca_bundle = launch_manager(self.binary, cluster)

        def client(path: str) -> Object:
            return {"url": f"{url}/{path}", "caBundle": ca_bundle}

        def hooks(verb: str, kind: str, *more_operations: str) -> list[Object]:
            rule = {"apiGroups": [GROUP], "resources": [plural(kind)]}
            return [
                {
                    "name": f"{version}.{kind.lower()}.parity.salver.dev",
                    "clientConfig": client(f"{verb}-serving-kserve-io-{version}-{kind.lower()}"),
                    "rules": [{**rule, "apiVersions": [version], "operations": ["CREATE", "UPDATE", *more_operations]}],
                    "matchPolicy": "Exact",
                    "admissionReviewVersions": ["v1"],
                    "sideEffects": "None",
                    "timeoutSeconds": 30,
                }
                for version in (OLDER, STORED)
            ]

        converter = {"clientConfig": client("convert"), "conversionReviewVersions": ["v1"]}
        for kind in (SERVICE, CONFIG):
            crd = new("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural(kind)}.{GROUP}")
            api.patch(crd, {"spec": {"conversion": {"strategy": "Webhook", "webhook": converter}}})
        for stage, webhooks in {
            "Mutating": hooks("mutate", SERVICE),
            "Validating": hooks("validate", SERVICE) + hooks("validate", CONFIG, "DELETE"),
        }.items():
            version = "admissionregistration.k8s.io/v1"
            api.create(new(version, f"{stage}WebhookConfiguration", "kserve", webhooks=webhooks))
        return process
