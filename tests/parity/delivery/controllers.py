"""KServe's manager, its cache controller, and its agent on the node `a`."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..api import Api
from ..controllers import KServe, launch_manager
from ..objects import Object, new

# Where the node agent finds its disk, under the cluster's folder.
DISK = "mnt/models/models"


@dataclass
class KServeDelivery(KServe):
    caches: Path
    node_agent: Path

    def start(self, api: Api, cluster: Path) -> subprocess.Popen[bytes]:
        """The other two processes end with the cluster, whose PID namespace they are in."""
        manager = super().start(api, cluster)
        hooks = api.call("GET", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kserve")
        like = hooks["webhooks"][0]

        home = cluster / "caches"
        (home / "log").mkdir(parents=True)
        for name in ("address", "tls.crt", "tls.key", "ca.crt"):
            (home / name).symlink_to(cluster / name)
        _, caches_url, _ = launch_manager(self.caches, home)
        webhooks = [
            _validator(like, like["clientConfig"]["url"].rpartition("/")[0], "trainedmodel"),
            _validator(like, caches_url, "localmodelcache"),
            _validator(like, caches_url, "localmodelnamespacecache"),
        ]
        api.create(new(hooks["apiVersion"], hooks["kind"], "delivery", webhooks=webhooks))

        # The agent deletes folders under /mnt/models, so it gets a /mnt of its own.
        (cluster / DISK).mkdir(parents=True)
        script = 'mount --bind "$0" /mnt && exec "$1"'
        command = ["unshare", "--mount", "sh", "-c", script, str(cluster / "mnt"), str(self.node_agent)]
        with (cluster / "log/node-agent").open("wb") as log:
            subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, "NODE_NAME": "a"})
        return manager


def _validator(like: Object, url: str, kind: str) -> Object:
    rule = {"apiGroups": ["serving.kserve.io"], "apiVersions": ["v1alpha1"], "resources": [f"{kind}s"]}
    return {
        **like,
        "name": f"{kind}.parity.salver.dev",
        "clientConfig": {**like["clientConfig"], "url": f"{url}/validate-serving-kserve-io-v1alpha1-{kind}"},
        "rules": [{**rule, "operations": ["CREATE", "UPDATE", "DELETE"]}],
    }
