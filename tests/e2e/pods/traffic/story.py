"""What users do with the gateway. Arguments: an ingress controller's URL, an empty folder, and any steps by name."""

import asyncio
import collections
import json
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import kserve
import numpy
import openai
from rig import SLEEPY, Load, address, apply, ask, claim_folder, container, get, kubectl, pods, predict, settle, until

INGRESS = sys.argv[1]
GATEWAY, INTERNAL = address("salver-gateway", "kserve"), address("salver-gateway-internal", "kserve")


def each(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


def fall_asleep(name, namespace="default"):
    until(f"{name} to sleep", lambda: not pods(f"serving.kserve.io/inferenceservice={name}", namespace))


def sleeper(name, mark, namespace="default", **predictor):
    spec = {"minReplicas": 0, "containers": [container(mark, ABRUPT="1")], **predictor}
    apply(name, {"predictor": spec}, namespace, annotations=SLEEPY)
    settle(name, namespace)


def a_burst_wakes_a_model_with_one_write():
    sleeper("burst", "burst", containerConcurrency=8)
    fall_asleep("burst")
    url, before = address("burst-predictor"), get("deployment", "burst-predictor")["metadata"]["generation"]
    for path in ["/", "/v1/models/burst", "/v2/health/ready", "/metrics"]:
        until("a health check to pass", lambda path=path: ask(url + path)[0] == 200)
    assert get("deployment", "burst-predictor")["metadata"]["generation"] == before, "a health check woke it"

    responses = each(lambda number: predict(url, number, seconds=0.02), range(500))
    assert 1 < max(response["most"] for response in responses) <= 8
    fall_asleep("burst")
    assert get("deployment", "burst-predictor")["metadata"]["generation"] == before + 2
    events = kubectl("get", "events", "--field-selector=involvedObject.name=burst", "-ojsonpath={.items[*].reason}")
    assert events.split().count("InferenceServiceReady") == 1, "it stays Ready while it sleeps and wakes"
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    assert predict(INGRESS, Host="burst-default.example.com", traceparent=trace)["trace"] == trace


def every_name_wakes_the_right_namespace():
    def within(namespace):
        kubectl("create", "namespace", namespace)
        apply("caller", {"predictor": {"containers": [container("caller")]}}, namespace)
        sleeper("same", namespace, namespace)
        settle("caller", namespace)
        full = f"http://same-predictor.{namespace}.svc.cluster.local"
        for url in [full, "http://same-predictor", address("same-predictor", namespace)]:
            fall_asleep("same", namespace)
            status, response = ask(f"{GATEWAY}/{namespace}/caller/", {"url": url})
            assert (status, response["mark"]) == (200, namespace), url
        assert predict(GATEWAY, Host=f"same-{namespace}.example.com")["mark"] == namespace
        assert get("service", "caller-predictor", namespace)["spec"]["selector"] == {"app": "isvc.caller-predictor"}

    each(within, ["red", "blue"])


def no_request_is_lost_at_the_edge_of_sleep():
    def cycles(index):
        name, dice = f"edge{index}", random.Random(index)
        sleeper(name, name)
        url, seen = address(f"{name}-predictor"), []
        while len(set(seen)) <= 5:
            assert len(seen) < 100, "it never sleeps"
            seen.append(predict(url, len(seen))["pod"])
            if len(seen) % 2:
                kubectl("wait", f"deployment/{name}-predictor", "--for=jsonpath={.spec.replicas}=0", "--timeout=200s")
            else:
                time.sleep(dice.uniform(2, 4.5))
        return len(seen)

    print(f"  20 cycles, {sum(each(cycles, range(4)))} requests")


def it_scales_up_on_concurrency_and_back():
    sleeper("grow", "grow", maxReplicas=3, scaleMetric="concurrency", scaleTarget=2)
    url, seen = address("grow-predictor"), set()
    until(
        "three pods", lambda: seen.update(each(lambda _: predict(url, seconds=0.5)["pod"], range(12))) or len(seen) >= 3
    )
    assert get("deployment", "grow-predictor")["spec"]["replicas"] == 3
    fall_asleep("grow")


def canaries_and_rollouts_drop_nothing():
    def version(mark, canary=None, **predictor):
        stable = {"containers": [container(mark, STORAGE_URI="pvc://empty")], **predictor}
        apply("roll", {"predictor": stable, **({"canary": [canary]} if canary else {})})
        settle("roll")

    def split(**wanted):
        def holds():
            seen = collections.Counter(predict(url)["mark"] for _ in range(200))
            return seen.keys() == wanted.keys() and all(abs(seen[mark] - 2 * wanted[mark]) <= 20 for mark in seen)

        until(f"a split of {wanted}", holds)

    version("one")
    url = address("roll-predictor")
    until("kube-proxy to learn of it", lambda: socket.socket().connect_ex((url.removeprefix("http://"), 80)) == 0)
    with Load(url, f"{GATEWAY}/default/roll", may_keep=False) as load:
        version("two", canaryTrafficPercent=30)
        split(one=70, two=30)
        # A connection from the time of the direct path would stay with its pod, and end with it.
        load.may_keep = True
        version("two", canaryTrafficPercent=0)
        split(one=100)
        version("three", canaryTrafficPercent=50)
        split(one=50, three=50)
        version("three", canaryTrafficPercent=100)
        split(three=100)
        until("the candidate to go", lambda: not pods("app=isvc.roll-predictor-next"))
        version("four", canaryTrafficPercent=100)
        split(four=100)

        kubectl("rollout", "restart", "deployment/salver-gateway", "-n", "kserve")
        kubectl("rollout", "status", "deployment/salver-gateway", "-n", "kserve", "--timeout=200s")
        until("the old gateways to end", lambda: len(pods("app.kubernetes.io/name=salver-gateway", "kserve")) == 2)

        version("four", {"trafficPercent": 25, "predictor": {"name": "try", "containers": [container("five")]}})
        split(four=75, five=25)
        version("four")
        split(four=100)
        until(
            "the direct path",
            lambda: (
                "gateway"
                not in kubectl("get", "endpointslices", "-oname", "-lkubernetes.io/service-name=roll-predictor")
            ),
        )
        split(four=100)
    print(f"  {sum(load.marks.values())} requests")


def promoting_a_named_canary_drops_nothing():
    old, new = ({"containers": [container(mark, STORAGE_URI=f"pvc://empty/{mark}")]} for mark in ["old", "new"])
    apply("promo", {"predictor": old, "canary": [{"trafficPercent": 50, "predictor": {"name": "new", **new}}]})
    settle("promo")
    host = {"Host": "promo-default.example.com"}
    until("the Ingress", lambda: ask(f"{INGRESS}/health", **host)[0] == 200)
    with Load(INGRESS, GATEWAY, **host) as load:
        until("both to respond", lambda: len(load.marks) == 2)
        apply("promo", {"predictor": {"name": "new", **new}})
        until("the old pod to go", lambda: not pods("app=isvc.promo-predictor"))
    assert {predict(url, **host)["mark"] for url in [INGRESS, GATEWAY] * 10} == {"new"}


def a_new_port_drops_nothing():
    def version(mark, port, **predictor):
        # kube-proxy learns of a pod's end a moment after the pod does.
        server = {**container(mark, PORT=port), "lifecycle": {"preStop": {"sleep": {"seconds": 4}}}}
        apply("port", {"predictor": {"containers": [server], **predictor}})

    def await_mark(mark):
        until(f"{mark} to respond", lambda: mark in load.marks)

    version("one", "8000")
    settle("port")
    url = address("port-predictor")
    until("kube-proxy to learn of it", lambda: socket.socket().connect_ex((url.removeprefix("http://"), 80)) == 0)
    with Load(url, f"{GATEWAY}/default/port", may_keep=False) as load:
        version("stuck", "8001", nodeSelector={"none": "yes"})
        until("a pod that cannot start", lambda: len(pods("app=isvc.port-predictor")) == 2)
        version("two", "8002")
        await_mark("two")
        settle("port")
        version("three", "8003", canaryTrafficPercent=50)
        await_mark("three")
        version("three", "8003")
        until("the candidate to go", lambda: not pods("app=isvc.port-predictor-next"))
    assert predict(url)["mark"] == "three"


def a_host_stays_with_its_first_namespace():
    for name, namespace in [("a-b", "c"), ("a", "b-c")]:
        kubectl("create", "namespace", namespace)
        apply(name, {"predictor": {"containers": [container(namespace)]}}, namespace)
        path = f"{GATEWAY}/{namespace}/{name}"
        until("a pod to respond", lambda path=path: ask(path, {"instances": [1]})[0] == 200)
        assert predict(path)["mark"] == namespace
        assert predict(GATEWAY, Host="a-b-c.example.com")["mark"] == "c"
    until("the Ingress", lambda: ask(f"{INGRESS}/health", Host="a-b-c.example.com")[0] == 200)
    assert {predict(INGRESS, Host="a-b-c.example.com")["mark"] for _ in range(10)} == {"c"}
    conditions = {it["type"]: it.get("reason") for it in get("isvc", "a", "b-c")["status"]["conditions"]}
    assert conditions["HostsAvailable"] == "HostTaken"


def cluster_local_services_stay_inside():
    labels = {"networking.kserve.io/visibility": "cluster-local"}
    apply("secret", {"predictor": {"containers": [container("secret")]}}, labels=labels)
    settle("secret")
    assert predict(f"{INTERNAL}/default/secret")["mark"] == "secret"
    for path, host in [("/default/secret/", "x"), ("/", "secret-default.example.com")]:
        assert ask(GATEWAY + path, {"instances": [1]}, Host=host) == ask(f"{GATEWAY}/default/absent/", {"a": 1})


def kserves_clients_work():
    ports = [{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 8081}]
    probe = {"tcpSocket": {"port": 8081}, "periodSeconds": 1}
    sleeper("real", "", containers=[{**container("", "kserve_model.py"), "ports": ports, "readinessProbe": probe}])
    fall_asleep("real")
    tensor = kserve.InferInput("x", [1, 2], "INT32")
    tensor.set_data_from_numpy(numpy.array([[3, 4]], dtype=numpy.int32), binary_data=False)

    async def call():
        request = kserve.InferRequest("real", [tensor])
        own = kserve.InferenceGRPCClient(address("real-predictor").removeprefix("http://") + ":8081", timeout=200)
        assert await own.is_model_ready("real") and not pods("app=isvc.real-predictor")
        authority = [("grpc.default_authority", "real-default.example.com")]
        shared = kserve.InferenceGRPCClient(
            GATEWAY.removeprefix("http://") + ":80", channel_args=authority, timeout=200
        )
        rest = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2", timeout=200))
        responses = [await own.infer(request), await shared.infer(request)]
        responses.append(await rest.infer(f"{GATEWAY}/default/real", request, model_name="real"))
        assert [response.outputs[0].as_numpy().tolist() for response in responses] == [[[6, 8]]] * 3

    asyncio.run(call())


def openais_client_chooses_by_model():
    def engine(name, namespace, model):
        main = {**container(namespace, ABRUPT="1"), "name": "main", "livenessProbe": None}
        main["startupProbe"] = main["readinessProbe"] = {
            "httpGet": {"path": "/health", "port": 8000},
            "periodSeconds": 1,
        }
        spec = {"model": {"uri": "hf://none/none", **model}, "storageInitializer": {"enabled": False}}
        annotations = {**SLEEPY, "salver.dev/scale-to-zero": "true", "salver.dev/expose": "true"}
        apply(
            name,
            {**spec, "template": {"containers": [main]}},
            namespace,
            "LLMInferenceService",
            annotations=annotations,
        )
        settle(name, namespace, "llmisvc")

    def chat(model, base=GATEWAY, **extra):
        client = openai.OpenAI(base_url=f"{base}/v1", api_key="unused", max_retries=0)
        question = [{"role": "user", "content": "Hello"}]
        chunks = client.chat.completions.create(model=model, messages=question, stream=True, extra_body=extra)
        return [chunk.choices[0].delta.content for chunk in chunks]

    kubectl("create", "namespace", "early")
    engine("chat", "default", {"name": "org/small"})
    engine("chat", "early", {"name": "org/small"})
    until("both to sleep", lambda: not kubectl("get", "pods", "-A", "-lapp.kubernetes.io/name=chat", "-oname"))
    listed = [model.id for model in openai.OpenAI(base_url=f"{GATEWAY}/v1", api_key="unused").models.list()]
    assert listed == [f"publishers/{namespace}/models/org/small" for namespace in ["default", "early"]]
    pin = {"data": {"salver": json.dumps({"pinnedModels": {"org/small": "default"}})}}
    kubectl("patch", "cm/inferenceservice-config", "-nkserve", "--type=merge", "--patch", json.dumps(pin))
    until("the pin", lambda: all(ask(f"{GATEWAY}/v1/models/org/small")[0] == 200 for _ in range(10)))
    # The stream outlasts the idle time, on an engine that would cut it if it were stopped.
    assert chat("org/small", pause=4) == ["default", "org/small"]
    assert chat("publishers/early/models/org/small") == ["early", "org/small"]
    assert chat("org/small", address("chat-kserve-workload-svc", "early") + ":8000") == ["early", "org/small"]
    assert chat("org/small", f"{GATEWAY}/publishers/early/models/org/small") == ["early", "org/small"]
    status, response = ask(f"{GATEWAY}/v1/completions", {"model": "absent"})
    assert status == 404 and "absent" in response["error"]["message"]


def a_decode_pod_serves_through_its_proxy():
    def pod(mark, port):
        main = {**container(mark, PORT=str(port)), "name": "main", "livenessProbe": None}
        main["startupProbe"] = main["readinessProbe"] = {"httpGet": {"path": "/", "port": port}, "periodSeconds": 1}
        return {"template": {"containers": [main]}}

    spec = {"model": {"uri": "hf://none/none"}, "storageInitializer": {"enabled": False}}
    apply("split", {**spec, **pod("decode", 8001), "prefill": pod("prefill", 8000)}, kind="LLMInferenceService")
    settle("split", kind="llmisvc")
    sidecars = get("deployment", "split-kserve")["spec"]["template"]["spec"]["initContainers"]
    assert [it["name"] for it in sidecars] == ["salver-proxy"]
    body = {"model": "split", "messages": [{"role": "user", "content": "word " * 2000}], "stream": True}
    url = f"{INTERNAL}/default/split/v1/chat/completions"
    until("the decode pod's response", lambda: '"content": "decode"' in str(ask(url, body)[1]))
    assert ask(url, {**body, "kv_transfer_params": {"remote_host": "localhost"}})[0] == 400


def bad_clients_and_dead_backends_hurt_nobody_else():
    def say(text):
        with socket.create_connection((GATEWAY.removeprefix("http://"), 80), timeout=200) as line:
            line.sendall(f"POST /default/calm/ HTTP/1.1\r\nhost: h\r\n{text}".encode())
            return line.makefile().read()

    deaf = {**container("deaf"), "ports": [{"containerPort": 8001}]}
    for name, server in [("calm", container("calm")), ("deaf", deaf)]:
        apply(name, {"predictor": {"containers": [server]}})
        settle(name)
        until("a route", lambda name=name: ask(f"{GATEWAY}/default/{name}/health")[0] in (200, 502))
    cases = [
        (f"x: {'x' * 70_000}\r\n\r\n", 431, ""),
        ("content-length: 2000000000\r\n\r\n", 413, "over the limit of 1024 MiB"),
        *[("x: unfinished", 408, "did not arrive within 10 seconds")] * 200,
        ("content-length: 9\r\n\r\n{", 408, "nothing of it came for 30 seconds"),
    ]
    with Load(f"{GATEWAY}/default/calm"):
        status, response = ask(f"{GATEWAY}/default/deaf/", {"instances": [1]})
        assert status == 502 and "default/deaf did not respond: Connection refused" in response["error"], response
        for (_, status, cause), response in zip(cases, each(say, [text for text, _, _ in cases])):
            assert response.startswith(f"HTTP/1.1 {status}") and cause in response, response


def metrics_count_each_service():
    sleeper("counted", "counted")
    for _ in range(7):
        predict(f"{GATEWAY}/default/counted")
    addresses = kubectl("get", "pods", "-nkserve", "-lapp.kubernetes.io/name=salver-gateway", "-ojsonpath={..podIP}")
    lines = b"".join(ask(f"http://{ip}:9090/metrics")[1] for ip in addresses.split()).decode().splitlines()

    def total(start):
        return sum(float(line.split()[-1]) for line in lines if line.startswith(start) and '"counted"' in line)

    assert total("salver_gateway_requests_total{") == total("salver_gateway_request_duration_seconds_count{") == 7
    assert any(line.startswith("salver_gateway_waiting_requests{") for line in lines)


def run(step):
    started = time.monotonic()
    step()
    print(f"{step.__name__}: {time.monotonic() - started:.0f} s", flush=True)


# `spec.canary` is only for a predictor that has storage.
claim_folder("empty", sys.argv[2])

# The steps of one list run side by side. The gateway is restarted in the last but one.
for steps in [
    [a_burst_wakes_a_model_with_one_write, every_name_wakes_the_right_namespace, cluster_local_services_stay_inside],
    [
        no_request_is_lost_at_the_edge_of_sleep,
        openais_client_chooses_by_model,
        metrics_count_each_service,
        a_host_stays_with_its_first_namespace,
    ],
    [it_scales_up_on_concurrency_and_back, kserves_clients_work, bad_clients_and_dead_backends_hurt_nobody_else],
    [canaries_and_rollouts_drop_nothing, promoting_a_named_canary_drops_nothing, a_new_port_drops_nothing],
    [a_decode_pod_serves_through_its_proxy],
]:
    if chosen := [step for step in steps if step.__name__ in sys.argv[3:] or not sys.argv[3:]]:
        each(run, chosen)
