//! `salver router` as a process. Its responses are for crates/router/tests and
//! tests/parity/router.

use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Background, Request, Run, SALVER, ensure, eventually, free_port, provided};

/// Responds to a POST with its `Authorization`, over TLS.
const STEP: &str = "
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['Content-Length']))
        self.send_response(200)
        self.send_header('Content-Length', len(self.headers['Authorization']))
        self.end_headers()
        self.wfile.write(self.headers['Authorization'].encode())
server, tls = http.server.HTTPServer(('127.0.0.1', 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('step.crt', 'step.key')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, 'is open', flush=True)
server.serve_forever()
";

/// It is called as KServe calls its own, with no subcommand.
fn start(url: &str, trusted: &Path) -> (Background, String) {
    let graph =
        json!({"nodes": {"root": {"routerType": "Sequence", "steps": [{"serviceUrl": url}]}}});
    let mut command = Command::new(SALVER);
    command
        .arg(format!("--graph-json={graph}"))
        .args(["--listen=127.0.0.1:0", "--linger=600"]);
    command.arg(format!("--sidecar=127.0.0.1:{}", free_port()));
    command
        .env("PROPAGATE_HEADERS", "Authorization")
        .env("SSL_CERT_FILE", trusted)
        .env_remove("SSL_CERT_DIR");
    let mut router = Background::start("router", command.env("SALVER_LOG", "trace"));
    let line: serde_json::Value = serde_json::from_str(&router.wait_for_log("listening")).unwrap();
    (
        router,
        format!("http://{}", line["address"].as_str().unwrap()),
    )
}

#[test]
fn it_verifies_https_steps_keeps_secrets_and_lingers() {
    let (Some(python), folder) = (
        provided("SALVER_TEST_KSERVE_PYTHON"),
        tempfile::tempdir().unwrap(),
    ) else {
        return;
    };
    for name in ["step", "other"] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.crt \
             -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        Command::new("openssl")
            .args(line.split(' '))
            .current_dir(&folder)
            .run();
    }
    let mut step = Background::start(
        "step",
        Command::new(python).args(["-c", STEP]).current_dir(&folder),
    );
    let port = step.wait_for_log("is open").replace(" is open", "");
    let url = format!("https://me:hunter2@127.0.0.1:{port}/hunter2?key=hunter2");
    let ask = |origin: &str| {
        Request::post(origin, "{}")
            .header("Authorization", "hunter2")
            .send()
            .unwrap()
    };

    let (wary, origin) = start(&url, &folder.path().join("other.crt"));
    let error = ask(&origin);
    assert_eq!(error.status, 500);
    for said in [error.body, wary.log()] {
        assert!(
            said.contains("invalid peer certificate") && !said.contains("hunter2"),
            "{said}"
        );
    }

    let (mut router, origin) = start(&url, &folder.path().join("step.crt"));
    let readiness = || {
        Request::get(format!("{origin}/readyz"))
            .send()
            .unwrap()
            .status
    };
    assert_eq!((readiness(), ask(&origin).body.as_str()), (200, "hunter2"));
    kill_process(Pid::from_raw(router.id() as i32).unwrap(), Signal::TERM).unwrap();
    eventually("it to be unready", || ensure(readiness() == 503, "ready"));
    assert_eq!(ask(&origin).status, 200);
    router.stop(Signal::TERM);
    assert!(!router.log().contains("hunter2"), "{}", router.log());
}

#[test]
fn a_graph_that_cannot_run_is_refused_at_the_start() {
    let cycle =
        r#"{"nodes": {"root": {"routerType": "Sequence", "steps": [{"nodeName": "root"}]}}}"#;
    for (graph, cause) in [
        ("{", "EOF"),
        (r#"{"nodes": {}}"#, "`root`"),
        (cycle, "cycle"),
    ] {
        let error = Command::new(SALVER)
            .args(["router", "--listen=127.0.0.1:0", "--graph-json", graph])
            .try_run();
        assert!(
            error.as_ref().is_err_and(|said| said.contains("--graph-json is invalid") && said.contains(cause)),
            "{error:?}"
        );
    }
}
