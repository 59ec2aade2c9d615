"""What one seed's user wants in a namespace, and the edits by which that changes."""

import contextlib

from tests.parity.api import Refused, address, collection
from tests.parity.objects import SERVICE_LABEL, new

from .cluster import FOREIGN, insist

NAMES = ["a", "b", "c", "llm-a", "llm-b", "graph"]
# With a gateway, these always scale to zero. A service that stopped doing so would stay behind the gateway until it had
# a pod, and no pod runs here.
SLEEPERS = ["c", "llm-b"]
BLOCKED = "blocked"


def some(dice, **choices):
    """Each field is present half of the time."""
    return {name: dice.choice(values) for name, values in choices.items() if dice.random() < 0.5}


def container(dice, name):
    variables = [[{"name": "A", "value": "1"}], [{"name": "B", "value": "2"}, {"name": "A", "value": "3"}]]
    ports = [[{"containerPort": 8000}], [{"containerPort": 9000, "name": "http"}]]
    return {"name": name, "image": dice.choice(["one", "two"]), **some(dice, env=variables, args=[["-v"]], ports=ports)}


def metadata(dice):
    annotations = {"serving.kserve.io/autoscalerClass": ["hpa", "none", "external"], "note": ["x", "y"]}
    stop = {"serving.kserve.io/stop": "true"} if dice.random() < 0.15 else {}
    return {"labels": some(dice, team=["red", "blue"]), "annotations": {**some(dice, **annotations), **stop}}


def inference_service(dice):
    storage = dice.choice([{"storageUri": "s3://models/one"}, {"storageUri": "pvc://claim/two"}])
    predictor = {
        "model": {"modelFormat": {"name": "own"}, "runtime": "own", **storage},
        **some(
            dice,
            minReplicas=[1, 2],
            maxReplicas=[3, 4],
            logger=[{"url": "http://sink", "mode": "all"}],
            labels=[{"part": "p"}],
        ),
    }
    return {"predictor": predictor, **some(dice, transformer=[{"containers": [container(dice, "kserve-container")]}])}


def llm_service(dice):
    template = {"containers": [container(dice, "main")]}
    return {
        "model": {"uri": dice.choice(["s3://m/one", "pvc://claim"])},
        **some(dice, replicas=[1, 3], template=[template]),
    }


def graph(dice):
    steps = [{"serviceUrl": f"http://{name}"} for name in dice.sample(NAMES, dice.randint(1, 3))]
    return {"nodes": {"root": {"routerType": "Sequence", "steps": steps}}, **some(dice, minReplicas=[1, 2])}


def let_sleep(service):
    annotations = service["metadata"]["annotations"]
    annotations.pop("serving.kserve.io/autoscalerClass", None)
    if service["kind"] == "InferenceService":
        service["spec"]["predictor"]["minReplicas"] = 0
    else:
        annotations["salver.dev/scale-to-zero"] = "true"


class World:
    def __init__(self, api, namespace, has_gateway):
        self.sleepers = SLEEPERS if has_gateway else []
        self.api, self.namespace, self.services, self.history = api, namespace, {}, []
        self.put(new("v1", "Namespace", namespace))
        self.set_runtime({"name": "kserve-container", "image": "first"})
        # One has the label of a service, one the name of a child, and one both.
        pod = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
        foreign = [
            (
                new(
                    "apps/v1",
                    "Deployment",
                    "a-other",
                    namespace,
                    spec={"selector": {"matchLabels": {"app": "x"}}, "template": pod},
                ),
                "a",
            ),
            (new("v1", "Service", f"{BLOCKED}-predictor", namespace, spec={"ports": [{"port": 1}]}), None),
            (new("v1", "ConfigMap", "modelconfig-b-0", namespace, data={"mine": "yes"}), "b"),
        ]
        for it, service in foreign:
            it["metadata"]["labels"] = {FOREIGN: "yes", **({SERVICE_LABEL: service} if service else {})}
        self.foreign = [self.put(it) for it, _ in foreign]
        spec = {"predictor": {"containers": [{"name": "kserve-container", "image": "x"}]}}
        self.blocked = self.put(new("serving.kserve.io/v1beta1", "InferenceService", BLOCKED, namespace, spec=spec))

    def put(self, obj):
        def apply():
            stored = self.api.apply(obj)
            if "deletionTimestamp" in stored["metadata"]:
                raise Refused(409, "an earlier object of that name is still being deleted")
            return stored

        return insist(apply)

    def remove(self, obj):
        def delete():
            # A 404 may also come from a server that does not know the kind yet.
            found = self.api.call("GET", address(obj).rpartition("/")[0])["items"]
            if any(it["metadata"]["name"] == obj["metadata"]["name"] for it in found):
                self.api.delete(obj)

        insist(delete)

    def set_runtime(self, server):
        spec = {"supportedModelFormats": [{"name": "own"}], "containers": [server]}
        self.runtime = new("serving.kserve.io/v1alpha1", "ServingRuntime", "own", self.namespace, spec=spec)
        self.put(self.runtime)

    def edit(self, dice):
        name, deed = dice.choice(NAMES), dice.choices(["apply", "delete", "runtime", "tamper"], [6, 1, 1, 2])[0]
        if deed == "runtime":
            self.set_runtime(container(dice, "kserve-container"))
        elif deed == "tamper":
            self.tamper(dice.choice([("apps/v1", "Deployment"), ("v1", "Service")]), dice.random(), dice.random() < 0.5)
        elif deed == "delete" and name in self.services:
            self.remove(self.services.pop(name))
        else:
            version, kind, spec = {
                "llm": ("v1alpha2", "LLMInferenceService", llm_service),
                "gra": ("v1alpha1", "InferenceGraph", graph),
            }.get(name[:3], ("v1beta1", "InferenceService", inference_service))
            self.services[name] = new(f"serving.kserve.io/{version}", kind, name, self.namespace, spec=spec(dice))
            self.services[name]["metadata"] |= metadata(dice)
            if name in self.sleepers:
                let_sleep(self.services[name])
            self.put(self.services[name])
        self.history.append(f"{deed} {self.services.get(name) if deed == 'apply' else name}")

    def tamper(self, kind, which, deletes):
        """Deletes a child, or changes something that the operator set in it."""
        path = collection(*kind, self.namespace)
        children = insist(lambda: self.api.call("GET", f"{path}?labelSelector=!{FOREIGN}"))["items"]
        change = (
            {"selector": {"app": "wrong"}}
            if kind[1] == "Service"
            else {"template": {"metadata": {"annotations": None}}}
        )
        for child in children[int(which * len(children)) :][:1]:
            with contextlib.suppress(Refused, OSError):
                request = ("DELETE", None) if deletes else ("PATCH", {"spec": change})
                self.api.call(request[0], f"{path}/{child['metadata']['name']}", request[1])

    def clear(self):
        for service in self.blocked, *self.services.values():
            self.remove(service)
        self.services, self.blocked = {}, None
