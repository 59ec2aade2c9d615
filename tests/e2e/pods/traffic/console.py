"""The console, as a person uses it. Arguments: salver, Chromium, a Python with scikit-learn, and an empty folder.

With SALVER_SCREENSHOTS set to a folder, it leaves a picture of each screen there.
"""

import json
import os
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright
from rig import Load, address, apply, ask, claim_folder, connect, container, get, kubectl, settle, until

SALVER, CHROMIUM, TRAINER, FOLDER = sys.argv[1:]
IMAGE = "docker.io/seldonio/mlserver:1.7.1"
SMALL = {"requests": {"cpu": "10m", "memory": "16Mi"}}
MARKUP = "<img src=x onerror=document.title=1>"
GATEWAY = address("salver-gateway", "kserve")
TRAIN = """
import joblib, sys
from sklearn.linear_model import LogisticRegression
joblib.dump(LogisticRegression().fit([[0], [1], [8], [9]], [0, 0, 1, 1]), sys.argv[1])
"""
expect.set_options(timeout=90_000)


def server(mark, **env):
    return {**container(mark, **env), "image": IMAGE}


def create(kind, version, name, namespace=None, **fields):
    metadata = {"name": name, "namespace": namespace}
    kubectl("apply", "-f-", text=json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields}))


def deploy_fraud(mark):
    spec = {"predictor": {"containers": [server(mark)]}}
    apply("fraud", spec, annotations={"salver.dev/rollout": "auto"})


def deploy_services():
    model = Path(FOLDER, "models/size")
    model.mkdir(parents=True)
    subprocess.run([TRAINER, "-c", TRAIN, model / "model.joblib"], check=True)
    settings = {"name": "size", "implementation": "mlserver_sklearn.SKLearnModel"}
    settings["inputs"] = [
        {"name": "length", "datatype": "FP64", "shape": [-1, 1], "parameters": {"content_type": "np"}}
    ]
    (model / "model-settings.json").write_text(json.dumps({**settings, "parameters": {"content_type": "pd"}}))
    claim_folder("models", str(model.parent))
    sklearn = {"modelFormat": {"name": "sklearn"}, "protocolVersion": "v2", "resources": SMALL}
    apply("size", {"predictor": {"model": {**sklearn, "storageUri": "pvc://models/size"}}})
    deploy_fraud("one")
    crash = {"image": IMAGE, "command": ["sh", "-c", f"printf '%s\\033[2J\\n' '{MARKUP}'; exit 3"], "resources": SMALL}
    apply("broken", {"predictor": {"containers": [crash]}})
    apply("imageless", {"predictor": {"containers": [{"image": "localhost/absent:1", "resources": SMALL}]}})
    main = {**server(MARKUP, MODEL="chat"), "name": "main", "livenessProbe": None}
    main["startupProbe"] = main["readinessProbe"] = {"httpGet": {"path": "/health", "port": 8000}, "periodSeconds": 1}
    spec = {"model": {"uri": "hf://none/none"}, "storageInitializer": {"enabled": False}}
    spec["template"] = {"containers": [main]}
    apply("chat", spec, "team", "LLMInferenceService", annotations={"salver.dev/auth": "required"})
    steps = [{"serviceName": "fraud", "weight": 80}, {"nodeName": "both", "weight": 20}]
    nodes = {"root": {"routerType": "Splitter", "steps": steps}}
    nodes["both"] = {"routerType": "Sequence", "steps": [{"serviceName": "size"}, {"serviceName": "fraud"}]}
    create("InferenceGraph", "serving.kserve.io/v1alpha1", "checkout", spec={"nodes": nodes, "resources": SMALL})


def tenant_kubeconfig():
    kubectl("create", "serviceaccount", "ann", "-nteam")
    kubectl("create", "rolebinding", "ann", "-nteam", "--clusterrole=edit", "--serviceaccount=team:ann")
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "--flatten", "-ojson"))
    config["users"][0]["user"] = {"token": kubectl("create", "token", "ann", "-nteam").strip()}
    config["contexts"][0]["context"]["namespace"] = "team"
    path = Path(FOLDER, "tenant.kubeconfig")
    path.write_text(json.dumps(config))
    return path


@contextmanager
def console(*flags):
    with subprocess.Popen([SALVER, "ui", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def screenshot(page, name):
    assert page.title().endswith("Salver") and not page.locator("main img").count(), "a text has become markup"
    if folder := os.environ.get("SALVER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def click(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).click()


def type_search(page, text):
    """The browser gives the field its focus at the first frame, which may come after the page has loaded."""
    expect(page.get_by_label("Search")).to_be_focused()
    page.keyboard.type(text)


def choose_namespace(page, name):
    page.get_by_label("Namespace").fill(name)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(f"namespace={name}"))


def confirm(page, verb):
    click(page, verb)
    expect(page.get_by_role("link", name="Cancel")).to_be_focused()
    screenshot(page, "confirm")
    click(page, verb, "button")


def others_are_refused(url):
    def status(method, path, **headers):
        connection = connect(url)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    root, origin = urlsplit(url).path, f"http://{urlsplit(url).netloc}"
    delete = f"{root}services/isvc/default/absent/do?action=delete"
    assert [status("GET", root), status("POST", delete, Origin=origin), status("GET", root + "absent")] == [
        200,
        303,
        404,
    ]
    assert status("GET", f"{root}services/isvc/..%2F..%2Fsecrets/a") == 404
    for refused in [
        status("GET", "/"),
        status("GET", "/" + "0" * 32 + "/"),
        status("GET", root, Host="other.example"),
        status("GET", root, Origin="http://127.0.0.1:1"),
        status("POST", delete, Origin="null"),
        status("POST", delete),
    ]:
        assert refused == 403


def the_list_is_live_and_has_trouble_first(page):
    expect(page.get_by_text("There are no services here yet")).to_be_visible()
    screenshot(page, "empty")
    deploy_services()
    names = page.locator("tbody th")
    expect(names).to_have_text(["broken", "imageless", "checkout", "fraud", "size", "chat"])
    expect(page.get_by_text("6 in all, and 2 in need of attention")).to_be_visible()
    expect(page.get_by_role("row", name="broken")).to_contain_text("ContainerCrashed")
    screenshot(page, "services")
    type_search(page, "imagepull")
    expect(names).to_have_text(["imageless"])
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("imagepull")
    page.get_by_label("Search").fill("nothing")
    expect(page.get_by_text("No service matches")).to_be_visible()
    page.get_by_label("Search").fill("")
    choose_namespace(page, "team")
    expect(names).to_have_text(["chat"])


def a_broken_service_says_why(page):
    type_search(page, "broken")
    expect(page.locator("tbody th")).to_have_text(["broken"])
    for _ in range(5):
        if page.evaluate("document.activeElement.textContent") != "broken":
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#cause")).to_contain_text(re.compile(f"exit code 3.*{MARKUP}.*Next: Mend", re.S))
    expect(page.locator("#events")).to_contain_text("BackOff")
    screenshot(page, "broken")
    click(page, "Logs")
    expect(page.get_by_role("log", name="which exited with 3")).to_contain_text(MARKUP)
    screenshot(page, "logs")


def a_service_has_plots_and_a_release(page):
    click(page, "fraud")
    with Load(f"{GATEWAY}/default/fraud", pause=0.1):
        deploy_fraud("two")
        expect(page.locator(".flow")).to_contain_text(re.compile("predictor · 90%.*predictor-next · 10%"))
        expect(page.get_by_role("figure").filter(has_text="Requests a second")).to_contain_text(
            re.compile(r"all [1-9]\d")
        )
        expect(page.get_by_role("figure").filter(has_text="Latency")).to_contain_text(
            re.compile(r"median (9\d|1\d\d)\.\d ms")
        )
        expect(page.get_by_role("figure").filter(has_text="Replicas")).to_contain_text("ready 2")
        top = json.loads(subprocess.check_output([SALVER, "top", "-ojson"]))["items"][0]
        assert top["name"] == "fraud" and top["rates"]["requests"] > 1 and top["rates"]["errors"] == 0, top
        time.sleep(40 if "SALVER_SCREENSHOTS" in os.environ else 0)
        screenshot(page, "service")
        click(page, "Light or dark", "button")
        page.reload()
        assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        screenshot(page, "narrow-and-dark")
        page.set_viewport_size({"width": 1280, "height": 720})
        click(page, "Light or dark", "button")

        click(page, "Release")
        expect(page.get_by_role("row", name="predictor errors")).to_contain_text(re.compile(r"undecided0% of [1-9]"))
        screenshot(page, "release")
        confirm(page, "Abort")
        expect(page.locator("#release")).to_contain_text("was rolled back")
        confirm(page, "Promote")
        expect(page.locator("#release")).to_contain_text("was promoted")
        settle("fraud")


def a_graph_has_its_nodes(page):
    click(page, "checkout")
    expect(page.locator(".nodes > li")).to_have_text([re.compile("root Splitter.*fraud · 80%"), re.compile("both Seq")])
    screenshot(page, "graph")


def the_playground_makes_a_form(page):
    click(page, "size")
    click(page, "Playground")
    for length, wanted in [("9", '"data":[1]'), ("0.5", '"data":[0]'), ("long", "500 Internal Server Error")]:
        page.get_by_label("length").fill(length)
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        page.keyboard.press("Enter")
        expect(page.get_by_role("log")).to_contain_text(wanted)
        if length == "9":
            screenshot(page, "playground")
            url, body = re.findall("'([^']+)'", page.locator("#curl").inner_text())[::2]
            headers = {"Host": urlsplit(url).netloc, "Content-Type": "application/json"}
            assert ask(GATEWAY + urlsplit(url).path, json.loads(body), **headers)[1]["outputs"][0]["data"] == [1]
    page.goto(page.url.replace("size", "fraud"))
    for body, wanted in [('{"instances": [21]}', "[42]"), ("{", "The request is no JSON")]:
        page.get_by_label("Request, in JSON").fill(body)
        click(page, "Send", "button")
        expect(page.get_by_role("log")).to_contain_text(wanted)


def chat(page):
    click(page, "chat")
    click(page, "Playground")
    for count, question in enumerate(["Hello", "It's me"], 1):
        page.get_by_label("Message").fill(question)
        page.keyboard.press("Enter")
        expect(page.locator("#transcript .output")).to_have_text([MARKUP + "chat"] * count)
        expect(page.get_by_label("Message")).to_have_value("")
    expect(page.locator("#curl")).to_contain_text(
        re.compile(r"Bearer \$SALVER_API_KEY.*Hello.*assistant.*It'\\''s me", re.S)
    )
    screenshot(page, "chat")
    until("its pass to be deleted", lambda: "salver-pass" not in kubectl("get", "apikeys", "-nteam"))


def a_key_is_made_used_and_revoked(page):
    click(page, "Keys")
    choose_namespace(page, "team")
    expect(page.get_by_text("This namespace has no keys")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("search")
    page.get_by_label("Budget").fill("a lot")
    click(page, "Create", "button")
    expect(page.get_by_role("alert")).to_contain_text("Budget: write the tokens")
    page.get_by_label("Budget").fill("50k/month")
    click(page, "Create", "button")
    key = {"Authorization": f"Bearer {page.locator('#secret').inner_text()}"}

    def status():
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "stream": True}
        return ask(f"{address('salver-gateway-internal', 'kserve')}/team/chat/v1/chat/completions", body, **key)[0]

    until("the key to work", lambda: status() == 200)
    expect(page.get_by_role("row", name="search")).to_contain_text(re.compile(r" [1-9]\d* of 50,000 a month"))
    screenshot(page, "keys")
    click(page, "Revoke search")
    click(page, "Revoke", "button")
    expect(page.get_by_text("This namespace has no keys")).to_be_visible()
    until("the key to be refused", lambda: status() == 401)


def caches_are_shown_by_node(page):
    click(page, "Caches")
    expect(page.get_by_text("No node has a cached model")).to_be_visible()
    affinity = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}]}
    }
    Path(FOLDER, "cache").mkdir()
    modes = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    volume = {**modes, "capacity": {"storage": "1Gi"}, "local": {"path": f"{FOLDER}/cache"}, "nodeAffinity": affinity}
    claim = {**modes, "resources": {"requests": {"storage": "1Gi"}}}
    group = {"storageLimit": "1Gi", "persistentVolumeSpec": volume, "persistentVolumeClaimSpec": claim}
    create("LocalModelNodeGroup", "serving.kserve.io/v1alpha1", "all", spec=group)
    cache = {"sourceModelUri": "http://127.0.0.1:1/model?token=hidden", "modelSize": "1Mi", "nodeGroups": ["all"]}
    create("LocalModelCache", "serving.kserve.io/v1alpha1", "weights", spec=cache)
    expect(page.get_by_role("heading", name="node")).to_be_visible()
    expect(page.get_by_role("row", name="weights")).to_contain_text("http://127.0.0.1:1/model")
    assert "hidden" not in page.locator("#caches").inner_text()
    kubectl("patch", "localmodelnodegroup/all", "--type=merge", '-p{"spec": {"storageLimit": "1Ki"}}')
    expect(page.get_by_role("row", name="weights")).to_contain_text("failed")
    expect(page.locator("#caches > p")).to_contain_text("weights: it does not fit in the storageLimit")
    screenshot(page, "caches")


def a_model_is_deployed_stopped_started_and_deleted(page):
    formats = [{"name": "pmml", "autoSelect": True}]
    create(
        "ServingRuntime",
        "serving.kserve.io/v1alpha1",
        "own",
        spec={"supportedModelFormats": formats, "containers": [server("own")]},
    )
    click(page, "Deploy")
    page.get_by_label("URI").fill("pvc://models/size")
    page.get_by_label("Name", exact=True).fill("fresh")
    click(page, "Show the manifest", "button")
    expect(page.get_by_role("alert")).to_contain_text("only a pod can read a claim")
    page.get_by_label("Format").select_option("pmml")
    click(page, "Show the manifest", "button")
    expect(page.locator("#manifest")).to_contain_text("storageUri: pvc://models/size")
    assert "fresh" not in kubectl("get", "isvc")
    screenshot(page, "deploy")
    click(page, "Deploy", "button")
    badge = page.locator(".heading .badge")
    expect(badge).to_have_text("ready")
    confirm(page, "Stop")
    expect(badge).to_have_text("stopped")
    confirm(page, "Start")
    expect(badge).to_have_text("ready")
    link = page.url
    click(page, "Delete")
    click(page, "Cancel")
    assert "deletionTimestamp" not in get("isvc", "fresh")["metadata"]
    confirm(page, "Delete")
    page.goto(link)
    expect(page.get_by_text("There is no such service")).to_be_visible()


def a_tenant_is_told_what_it_may_not_do(page):
    expect(page.get_by_text("You may not list the services of all namespaces")).to_be_visible()
    expect(page.locator("tbody th")).to_have_text(["chat"])
    chat(page)
    click(page, "Overview")
    expect(page.locator("#plots")).to_contain_text("to get pods/proxy in the namespace kserve")
    screenshot(page, "tenant")
    page.goto(page.url.replace("llmisvc/team/chat", "isvc/default/fraud/do?action=stop"))
    click(page, "Stop", "button")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("cannot patch.*Ask an administrator"))
    click(page, "Caches")
    expect(page.get_by_role("alert")).to_contain_text("Ask an administrator")


class Relay(socketserver.ThreadingTCPServer):
    """A way to the API server that can be cut."""

    daemon_threads = True
    is_cut = False

    def finish_request(self, near, _):
        with socket.create_connection(self.target) as far, suppress(OSError):
            while not self.is_cut:
                for one in select.select([near, far], [], [], 0.1)[0]:
                    if not (data := one.recv(1 << 16)):
                        return
                    (far if one is near else near).sendall(data)


def a_lost_cluster_is_shown_until_it_is_back(page):
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "--flatten", "-ojson"))
    cluster, path = config["clusters"][0]["cluster"], Path(FOLDER, "relayed.kubeconfig")
    relay, real = Relay(("127.0.0.1", 0), None), urlsplit(cluster["server"])
    relay.target = (real.hostname, real.port)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    cluster.update({"server": f"https://127.0.0.1:{relay.server_address[1]}", "tls-server-name": real.hostname})
    path.write_text(json.dumps(config))
    with console("--kubeconfig", path) as url:
        page.goto(url)
        relay.is_cut = True
        notice = page.get_by_text("The cluster cannot be reached")
        expect(notice).to_be_visible()
        expect(page.get_by_role("row", name="fraud")).to_be_visible()
        screenshot(page, "unreachable")
        relay.is_cut = False
        expect(notice).to_be_hidden()


def logs_follow_new_pods():
    with subprocess.Popen([SALVER, "logs", "-f", "size"], stdout=subprocess.PIPE, text=True) as process:
        titles = (line for line in process.stdout if line.startswith("==>"))
        first = next(titles)
        kubectl("delete", "pods", "-lapp=isvc.size-predictor", "--wait=false")
        assert "/kserve-container <==" in next(title for title in titles if title != first)
        process.terminate()


kubectl("create", "namespace", "team")
with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
    page.set_default_timeout(90_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
    with console() as url:
        others_are_refused(url)
        for step in [
            the_list_is_live_and_has_trouble_first,
            a_broken_service_says_why,
            a_service_has_plots_and_a_release,
            a_graph_has_its_nodes,
            the_playground_makes_a_form,
            chat,
            a_key_is_made_used_and_revoked,
            caches_are_shown_by_node,
            a_model_is_deployed_stopped_started_and_deleted,
        ]:
            began = time.monotonic()
            page.goto(url)
            try:
                step(page)
            except Exception:
                print(page.url, page.locator("main").inner_text(), file=sys.stderr)
                raise
            print(f"{step.__name__}: {time.monotonic() - began:.0f} s", flush=True)
    expect(page.get_by_text("Salver has stopped")).to_be_visible()
    screenshot(page, "disconnected")
    with console("--kubeconfig", tenant_kubeconfig()) as url:
        page.goto(url)
        a_tenant_is_told_what_it_may_not_do(page)
    a_lost_cluster_is_shown_until_it_is_back(page)
    assert not faults, faults
logs_follow_new_pods()
