//! The injected sidecar, before a server that is written with the kserve package.

use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use crate::operator::patch;
use crate::support::{Background, Cluster, Request, ensure, eventually, free_port};

const SINK: &str = "
import http.server, sys
from cloudevents.http import from_http
class Sink(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        event = from_http(dict(self.headers), self.rfile.read(int(self.headers['Content-Length'])))
        print(event['type'], event['inferenceservicename'], event['component'], event.data, flush=True)
        self.send_response(202)
        self.end_headers()
http.server.ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Sink).serve_forever()";

/// Gives the service `math`, which doubles numbers, a logger and a batcher.
pub fn log_and_batch(
    cluster: &Cluster,
    python: &Path,
    ask: impl Fn(Value) -> Result<Value, String> + Sync,
) {
    let (address, port) = (cluster.address(), free_port().to_string());
    let mut sink = Background::start(
        "sink",
        cluster.command(python).args(["-c", SINK, &address, &port]),
    );
    let logger = json!({"mode": "all", "url": format!("http://{address}:{port}")});
    let batcher = json!({"maxBatchSize": 3, "maxLatency": 3_600_000});
    patch(
        cluster,
        "isvc/math",
        json!({"spec": {"predictor": {"logger": logger, "batcher": batcher}}}),
    );
    let pod = eventually("the new pod alone", || {
        let pods = cluster.kubectl(&[
            "get",
            "pods",
            "-lserving.kserve.io/inferenceservice=math",
            "-ojson",
        ]);
        let pods = serde_json::from_str::<Value>(&pods).unwrap()["items"].take();
        let is_alone = pods[1].is_null() && pods[0]["spec"]["containers"][1]["name"] == "agent";
        ensure(is_alone, &pods).map(|()| pods[0]["status"]["podIP"].as_str().unwrap().to_owned())
    });
    eventually("a full batch", || ask(json!({"instances": [0, 0, 0]})));

    let [one, two] = thread::scope(|scope| {
        let callers = [json!([1]), json!([2, 3])].map(|rows| {
            let ask = &ask;
            scope.spawn(move || ask(json!({"instances": rows})).unwrap())
        });
        callers.map(|caller| caller.join().unwrap())
    });
    assert_eq!(
        [&one["predictions"], &two["predictions"]],
        [&json!([2]), &json!([4, 6])]
    );
    assert_eq!(one["batchId"].as_str().unwrap(), two["batchId"]);
    sink.wait_for_log("inference.request math predictor {'instances': [2, 3]}");
    assert!(
        sink.wait_for_log("'predictions': [4, 6]")
            .contains("inference.response math predictor")
    );
    let metrics = Request::get(format!("http://{pod}:9084/metrics"))
        .send_in(cluster)
        .unwrap()
        .body;
    assert!(
        metrics.contains("salver_agent_batches_total 2\n"),
        "{metrics}"
    );
}
