"""What only a cluster has of authentication: its own tokens, side doors, several gateways, and Prometheus.

The tests run in the order of their names, and the last ones take the install apart.
"""

import itertools
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import unittest

import httpx
import yaml
from issuer import certificate
from published import chat, graph, language_model, published, salver
from targets import ADDRESS, HERE, Cluster, call, each, kubectl, until

GATEWAYS = ["pods", "-nkserve", "-lapp.kubernetes.io/name=salver-gateway"]
PREDICT = "/v1/models/m:predict"


def items(*words):
    return json.loads(kubectl("get", *words, "-ojson"))["items"]


def await_gateways():
    kubectl("rollout", "status", "deployment/salver-gateway", "-nkserve", "--timeout=240s")
    until("two gateways", lambda: len(items(*GATEWAYS)) == 2)
    kubectl("wait", *GATEWAYS, "--for=condition=Ready", "--timeout=240s")


class OnCluster(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.it = published()
        cls.secret = cls.it.create_key("cluster")
        cls.prometheus = cls.start_prometheus()

    @classmethod
    def start_prometheus(cls):
        cls.targets = cls.it.folder / "targets.json"
        job = {"job_name": "salver", "scrape_interval": "1s", "file_sd_configs": [{"files": [str(cls.targets)]}]}
        rules = HERE.parents[2] / "deploy/chart/files/alerts.yaml"
        config = {"global": {"evaluation_interval": "1s"}, "rule_files": [str(rules)], "scrape_configs": [job]}
        (cls.it.folder / "prometheus.yaml").write_text(json.dumps(config))
        pods = items("pods", "-nkserve")
        port = lambda pod: 9090 if "gateway" in pod["metadata"]["name"] else 8080  # noqa: E731
        cls.targets.write_text(json.dumps([{"targets": [f"{it['status']['podIP']}:{port(it)}" for it in pods]}]))
        command = ["prometheus", "--config.file=prometheus.yaml", f"--web.listen-address={ADDRESS}:9091"]
        process = subprocess.Popen(command, cwd=cls.it.folder, stderr=subprocess.DEVNULL)
        cls.addClassCleanup(lambda: (process.terminate(), process.wait()))
        return httpx.Client(base_url=f"http://{ADDRESS}:9091/api/v1", trust_env=False)

    def url(self, service, namespace="default", port=80):
        return f"http://{self.it.target.service(service, namespace).removesuffix(':80')}:{port}"

    def test_1_every_service_leads_to_the_gateway_and_each_caller_is_checked(self):
        for account in "reader", "stranger":
            kubectl("create", "serviceaccount", account)
        kinds = "inferenceservices,llminferenceservices,inferencegraphs"
        kubectl("create", "role", "reader", "--verb=get", f"--resource={kinds}")
        kubectl("create", "rolebinding", "reader", "--role=reader", "--serviceaccount=default:reader")
        token = lambda *words: kubectl("create", "token", *words).strip()  # noqa: E731
        reader = "kubernetes:system:serviceaccount:default:reader"
        callers = [
            ("", 401),
            ("made-up", 401),
            (token("reader", "--audience=other"), 401),
            (token("stranger"), 403),
            (self.it.create_key("foreign", "-nkserve"), 403),
            (token("reader"), reader),
            (token("reader", "--audience=salver-gateway"), reader),
            (self.secret, "key:default/cluster"),
        ]
        ways = [self.url(f"staged-{part}") for part in ["transformer", "predictor", "next-predictor"]]
        ways += [self.url("chat-kserve-workload-svc", port=8000), self.it.origin + "/default/staged"]
        ways += [self.url(f"salver-gateway{it}", "kserve") + "/default/staged" for it in ["", "-internal"]]
        for way, (secret, wanted) in itertools.product(ways, callers):
            response = self.it.post(way + PREDICT, secret)
            seen = response.json()["predictions"][0] if response.is_success else response.status_code
            self.assertEqual(seen, wanted, way)
        self.assertEqual(self.it.post(self.url("flow")).status_code, 401)

    def test_2_its_own_pods_and_graphs_need_no_key_and_other_pods_do(self):
        asking = {"call": f"http://staged-predictor.default{PREDICT}"}
        for name, wanted in ("staged", ["service:default/staged"]), ("open", 401):
            self.assertEqual(self.it.post(f"/default/{name}{PREDICT}", self.secret, asking).json()["called"], wanted)
        self.assertEqual(self.it.post("/default/flow", self.secret).json()["predictions"], ["service:default/flow"])
        far = graph("far", {"serviceUrl": asking["call"], "dependency": "Hard"}, "far", {})
        Cluster([far]).await_ready(far)
        until("the other namespace's graph", lambda: "needs a key" in self.it.post(self.url("far", "far")).text)

    def test_3_the_annotation_closes_a_running_service_and_restarts_nothing(self):
        pods = lambda: kubectl("get", "pods", "-lserving.kserve.io/inferenceservice=unsaid", "-oname")  # noqa: E731
        before, url = pods(), self.url("unsaid-predictor") + PREDICT
        self.assertEqual(self.it.post(url).status_code, 200)
        kubectl("annotate", "isvc/unsaid", "salver.dev/auth=required")
        until("a closed Service", lambda: self.it.post(url).status_code == 401)
        kubectl("get", "networkpolicy/unsaid-inferenceservice-auth")
        self.assertEqual(self.it.post(url, self.secret).status_code, 200)
        kubectl("annotate", "isvc/unsaid", "salver.dev/auth-")
        until("an open Service", lambda: self.it.post(url).status_code == 200)
        until("no policy", lambda: "unsaid" not in kubectl("get", "networkpolicies"))
        self.assertEqual(pods(), before)
        with self.assertRaisesRegex(AssertionError, "cannot make its callers authenticate"):
            kubectl("annotate", "isvc/real", "salver.dev/gateway=false")

    def test_4_the_dashboard_and_the_alerts_work_in_prometheus(self):
        files = HERE.parents[2] / "deploy/chart/files"
        panels = json.loads((files / "dashboard.json").read_text())["panels"]
        queries = [it["expr"] for panel in panels for it in panel["targets"]]

        def has_data(query):
            self.it.post("/v1/chat/completions", self.secret, chat(3, stream=True))
            query = query.replace("$__rate_interval", "1m").replace("$namespace", ".*")
            try:
                response = self.prometheus.get("/query", params={"query": query})
            except httpx.ConnectError:
                return False
            self.assertNotEqual(response.status_code, 400, response.text)
            return response.is_success and response.json()["data"]["result"]

        # Only the share of failures is empty while there is none.
        for query in filter(lambda it: '"5.."' not in it, queries):
            until(query, lambda query=query: has_data(query))
        [group] = self.prometheus.get("/rules").json()["data"]["groups"]
        [written] = yaml.safe_load((files / "alerts.yaml").read_text())["groups"]
        self.assertEqual([rule["health"] for rule in group["rules"]], ["ok"] * len(written["rules"]))

        def is_alerting():
            each(lambda _: [self.it.post(f"/default/staged{PREDICT}", "slv_guess") for _ in range(5)], range(10))
            alerts = self.prometheus.get("/alerts").json()["data"]["alerts"]
            return "SalverCallersDenied" in [it["labels"]["alertname"] for it in alerts]

        until("the alert", is_alerting)

    def spend(self, name, midway):
        """200 clients stream until the budget is spent. Returns what the engine has counted meanwhile."""
        secret, is_midway = self.it.create_key(name, "--budget=12k/month"), threading.Event()
        [engine] = [f"{it['status']['podIP']}:8000" for it in items("pods", "-lapp.kubernetes.io/name=chat")]
        before = call(engine, "/")[1]

        def client(index):
            for turn in itertools.count():
                try:
                    response = self.it.post("/v1/chat/completions", secret, chat(13, stream=True, pause=0.1))
                except httpx.TransportError:
                    continue
                if "has spent its budget" in response.text:
                    return
                if (index, turn) == (0, 0):
                    is_midway.set()

        interruption = threading.Thread(target=lambda: (is_midway.wait(), midway()))
        interruption.start()
        each(client, range(200))
        is_midway.set()
        interruption.join()
        counted = [call(engine, "/")[1][it] - before[it] for it in ["input", "output"]]
        self.assertIn(sum(counted), range(12_000, 12_000 + 200 * 20 + 1))
        return secret, counted

    def test_5_a_budget_holds_across_gateways_and_their_restarts(self):
        _, counted = self.spend("exact", lambda: None)
        until(f"the engine's own {counted}", lambda: self.it.usage("exact")[1:] == counted)

        def kill():
            [status] = items(*GATEWAYS)[0]["status"]["containerStatuses"]
            container = status["containerID"].split("/")[-1]
            subprocess.run(["ctr", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", container], check=True)

        secret, _ = self.spend("killed", kill)
        await_gateways()
        last = self.it.create_key("last", "--budget=5/month")
        self.it.post("/v1/chat/completions", last, chat(3, stream=True))
        kubectl("delete", *GATEWAYS)
        await_gateways()
        for spent in [secret, last] * 5:
            self.assertEqual(self.it.post("/v1/chat/completions", spent, chat(1)).status_code, 429)
        self.assertRegex(salver("key", "list").stdout, r"last .* 10 of 5 a month")

    def test_6_the_gateway_reaches_an_engine_that_speaks_tls(self):
        def configure(**ingress):
            data = json.dumps({"data": {"ingress": json.dumps(ingress)}})
            kubectl("patch", "configmap/inferenceservice-config", "-nkserve", "-p", data)

        kubectl("delete", "llmisvc/chat")
        configure(enableLLMInferenceServiceTLS=True)
        self.addCleanup(configure)
        model = language_model("inner", {"salver.dev/expose": "true"}, CERTIFICATES="/var/run/kserve/tls")
        [main] = model["spec"]["template"]["containers"]
        main["readinessProbe"]["httpGet"]["scheme"] = "HTTPS"
        Cluster([model]).await_ready(model)
        until("a response", lambda: self.it.post("/v1/embeddings", self.secret, {"model": "inner"}).is_success)

    def test_7_certificates_come_from_secrets_by_name_and_are_renewed(self):
        def store(name, host):
            chain, key = certificate(self.it.folder, name, f"DNS:{host}")
            words = ["create", "secret", "tls", name, "-nkserve", f"--cert={chain}", f"--key={key}"]
            kubectl("apply", "-f-", text=kubectl(*words, "--dry-run=client", "-ojson"))
            return chain.read_text()

        def presented(host):
            raw = socket.create_connection((self.it.address.split(":")[0], 443))
            with ssl._create_unverified_context().wrap_socket(raw, server_hostname=host) as tls:
                return ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))

        with self.assertRaisesRegex(AssertionError, "there is no Secret one"):
            salver("install", "--expose", "--tls-secret=one")
        chains = {host: store(name, host) for name, host in [("one", "one.test"), ("two", "two.test")]}
        salver("install", "--expose", "--tls-secret=one", "--tls-secret=two")
        # An upgrade keeps that.
        self.assertIn("published at", salver("install").stderr)
        until("both", lambda: all(presented(host) == chains[host] for host in [*chains] * 5))
        renewed = store("two", "two.test")
        until("the renewal", lambda: all(presented("two.test") == renewed for _ in range(10)))

    def test_8_nothing_takes_the_gateway_away_unasked(self):
        for words in ["uninstall"], ["install", "--no-gateway"]:
            done = subprocess.run([os.environ["SALVER"], *words], capture_output=True, text=True)
            self.assertTrue(done.returncode and re.search("anyone could call.*staged", done.stderr), done.stderr)
        salver("uninstall", "--force")
        self.assertEqual(items("networkpolicies", "-A"), [])
        until("the direct path", lambda: self.it.post(self.url("staged-predictor") + PREDICT).status_code == 200)
