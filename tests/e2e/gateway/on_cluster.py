"""What only a cluster has: two listeners, a kubelet, an operator, and gateways that are replaced."""

import json
import os
import subprocess
import threading
import unittest

from targets import Cluster, call, container, kubectl, llm, manifest, service, until

GATEWAYS = ["pods", "-nkserve", "-lapp.kubernetes.io/name=salver-gateway"]


def predict(address, path=""):
    return call(address, f"{path}/v1/models/m:predict", {"instances": [1]})


class OnCluster(unittest.TestCase):
    def start(self, *manifests):
        cluster = Cluster(list(manifests))
        self.addCleanup(cluster.close)
        return cluster

    def test_what_kserve_gives_no_route_is_internal_until_it_is_exposed(self):
        step = {"serviceName": "step", "data": "$request"}
        graph = manifest(
            "InferenceGraph", "v1alpha1", "graph", {"nodes": {"root": {"routerType": "Sequence", "steps": [step]}}}
        )
        chat = llm("inner", "inner", annotations={})
        cluster = self.start(service("step"), graph, chat)
        internal = cluster.service("salver-gateway-internal", "kserve")
        for it, path in [(graph, "/default/graph"), (chat, "/default/inner")]:
            cluster.await_ready(it)
            until("the internal listener", lambda path=path: predict(internal, path)[0] == 200)
            self.assertEqual(predict(cluster.address, path)[0], 404)
            kubectl("annotate", it["kind"], it["metadata"]["name"], "salver.dev/expose=true")
            until("the public listener", lambda path=path: predict(cluster.address, path)[0] == 200)
        url = kubectl("get", "llmisvc/inner", "-ojsonpath={.status.url}")
        self.assertEqual(url, "http://salver-gateway.kserve.svc.cluster.local/default/inner")

    def test_a_request_does_not_wait_for_the_kubelets_next_probe(self):
        slow = container("slow", LOADS_FOR="3")
        slow["readinessProbe"]["periodSeconds"] = 3600
        cluster = self.start(service("slow", minReplicas=0, containers=[slow]))
        until("a response", lambda: predict(cluster.address, "/default/slow")[0] == 200)
        pods = json.loads(kubectl("get", "pods", "-lserving.kserve.io/inferenceservice=slow", "-ojson"))["items"]
        self.assertEqual([it["status"]["containerStatuses"][0]["ready"] for it in pods], [False])

    def test_compare_reaches_services_with_the_kubeconfig_alone(self):
        services = [service("former"), service("latter", minReplicas=0)]
        cluster = self.start(*services)
        for it in services:
            cluster.await_ready(it)
        command = [os.environ["SALVER"], "compare", "former", "latter", "--requests=/dev/stdin", "-ojson"]
        report = json.loads(subprocess.check_output(command, input=b'{"instances": [1, 2, 3]}'))
        self.assertEqual((report["compared"], report["agreement"]["value"]), (3, 1))

    def test_only_the_operator_pauses_and_only_gateways_use_the_peer_port(self):
        for address in kubectl("get", *GATEWAYS, "-ojsonpath={.items[*].status.podIP}").split():
            self.assertEqual(call(f"{address}:9090", "/internal/hold/default/slow/predictor", {})[0], 403)
            self.assertEqual(call(f"{address}:8082", "/")[0], 403)

    def test_no_request_fails_while_the_gateways_are_replaced_with_the_operator_away(self):
        steady = service("steady", {"salver.dev/idle-seconds": "3600"}, minReplicas=0, containerConcurrency=1)
        cluster = self.start(steady)
        cluster.await_ready(steady)
        address, outcomes, is_over = cluster.service("steady-predictor"), [], threading.Event()
        until("the gateway to be in the path", lambda: self.is_through_gateway(address))

        def load():
            while not is_over.is_set():
                try:
                    status, response = predict(address)
                    outcomes.append((status, response.get("most")))
                except OSError as error:
                    outcomes.append(error)

        threads = [threading.Thread(target=load) for _ in range(3)]
        for thread in threads:
            thread.start()
        try:
            old = set(kubectl("get", *GATEWAYS, "-oname").split())
            kubectl("scale", "deployment/salver-operator", "-nkserve", "--replicas=0")
            until("the operator to go", lambda: "operator" not in kubectl("get", "pods", "-nkserve", "-oname"))
            kubectl("rollout", "restart", "deployment/salver-gateway", "-nkserve")
            kubectl("rollout", "status", "deployment/salver-gateway", "-nkserve", "--timeout=240s")
            for pod in old:
                until("it to wait", lambda pod=pod: "waiting until no Service" in kubectl("logs", "-nkserve", pod))
                self.assertNotIn("draining", kubectl("logs", "-nkserve", pod))
            kubectl("scale", "deployment/salver-operator", "-nkserve", "--replicas=1")
            until("the old gateways to end", lambda: not old & set(kubectl("get", *GATEWAYS, "-oname").split()))
        finally:
            is_over.set()
            for thread in threads:
                thread.join()
        self.assertEqual(set(outcomes), {(200, 1)})

    @staticmethod
    def is_through_gateway(address):
        try:
            return all(predict(address)[1].get("callers") for _ in range(20))
        except OSError:
            return False
