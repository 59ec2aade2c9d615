//! A gateway outside the cluster, against a real API server. The tests write the statuses.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::support::{Background, Cluster, Request, Run, SALVER, ensure, eventually, free_port};
use crate::watch::{Network, kubeconfig, relay};

struct Gateway {
    process: Background,
    public: u16,
    admin: u16,
}

impl Gateway {
    /// It takes itself for the pod `own`.
    fn start(kubeconfig: &Value) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let [public, internal, peer, admin] = [(); 4].map(|()| free_port());
        let mut command = Command::new(SALVER);
        command
            .args(["gateway", "--linger=0"])
            .env("KUBECONFIG", file.path())
            .env("HOSTNAME", "own");
        for (flag, port) in [
            ("", public),
            ("internal-", internal),
            ("peer-", peer),
            ("metrics-", admin),
        ] {
            command.arg(format!("--{flag}listen=127.0.0.1:{port}"));
        }
        let mut process = Background::start("gateway", &mut command);
        process.wait_for_log("\"ready\"");
        Self {
            process,
            public,
            admin,
        }
    }

    /// The status of a request to the service `m`.
    fn status(&self) -> Result<u16, String> {
        Ok(
            Request::get(format!("http://127.0.0.1:{}/default/m/x", self.public))
                .send()?
                .status,
        )
    }

    fn await_status(&self, wanted: u16) {
        eventually(&format!("a {wanted}"), || {
            self.status().and_then(|it| ensure(it == wanted, it))
        });
    }

    fn await_staleness(&self, wanted: u8) {
        eventually("the metric", || {
            let page = Request::get(format!("http://127.0.0.1:{}/metrics", self.admin))
                .send()?
                .body;
            ensure(
                page.contains(&format!("salver_gateway_table_stale {wanted}")),
                page,
            )
        });
    }
}

fn kubectl(args: &[&str], input: impl ToString) {
    Command::new("kubectl")
        .args(args)
        .input(input.to_string())
        .run();
}

fn add_ready_pod(namespace: &str, name: &str, labels: Value, address: &str) {
    let spec = json!({"containers": [{"name": "c", "image": "c"}]});
    let metadata = json!({"name": name, "labels": labels});
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    kubectl(&["apply", "-n", namespace, "-f-"], account);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    kubectl(&["create", "-n", namespace, "-f-"], pod);
    let status = json!({"podIP": address, "conditions": [{"type": "Ready", "status": "True"}]});
    set_status(namespace, &format!("pod/{name}"), status);
}

fn set_status(namespace: &str, object: &str, status: Value) {
    let patch = format!("--patch={}", json!({"status": status}));
    kubectl(
        &[
            "patch",
            "-n",
            namespace,
            object,
            "--subresource=status",
            "--type=merge",
            &patch,
        ],
        "",
    );
}

/// A server that has no path `/x`, so that a 404 means that it was reached.
fn start_server(port: u16) -> Background {
    let mut command = Command::new("kubectl");
    let mut server =
        Background::start("server", command.args(["proxy", &format!("--port={port}")]));
    server.wait_for_log("Starting to serve");
    server
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_that_fails_while_the_api_server_is_away_is_not_dialled_again() {
    if !Cluster::enter_bare() {
        return;
    }
    let ((network, state), mut config, port) =
        (watch::channel(Network::Up), kubeconfig(), free_port());
    let server = &mut config["clusters"][0]["cluster"]["server"];
    let address = server.as_str().unwrap().replace("https://", "");
    *server = json!(format!("https://{}", relay(address, state).await));
    block_in_place(|| {
        Command::new(SALVER)
            .args(["install", "--no-operator"])
            .run();
        kubectl(&["create", "-f-"], crate::operator::service("m", "", ""));
        let version = json!({"pods": "m", "percent": 100, "ports": [port]});
        let route =
            json!({"components": [{"name": "predictor", "ports": [{}], "versions": [version]}]});
        set_status(
            "default",
            "isvc/m",
            json!({"annotations": {"salver.dev/route": route.to_string()}}),
        );
        let labels = json!({"app": "m", "serving.kserve.io/inferenceservice": "m"});
        add_ready_pod("default", "old", labels.clone(), "127.0.0.1");
        let (own_pod, gateway) = (start_server(port), Gateway::start(&config));
        gateway.await_status(404);

        network.send_replace(Network::Silent);
        gateway.await_staleness(1);
        assert_eq!(gateway.status(), Ok(404), "it serves from its last table");
        drop(own_pod);
        kubectl(&["delete", "pod/old"], "");
        gateway.await_status(503);
        let _another_models_pod = start_server(port);
        assert_eq!(gateway.status(), Ok(503));

        network.send_replace(Network::Up);
        gateway.await_staleness(0);
        assert_eq!(gateway.status(), Ok(503));
        add_ready_pod("default", "new", labels, "127.0.0.1");
        gateway.await_status(404);
    });
}

#[test]
fn a_gateway_that_is_told_to_stop_serves_until_the_last_of_its_slices_is_rewritten() {
    if !Cluster::enter_bare() {
        return;
    }
    const OWN: &str = "192.0.2.7";
    kubectl(&["create", "namespace", "kserve"], "");
    add_ready_pod(
        "kserve",
        "own",
        json!({"app.kubernetes.io/name": "salver-gateway"}),
        OWN,
    );
    let slice = |number: u32| {
        let labels = json!({"endpointslice.kubernetes.io/managed-by": "salver.dev", "last": (number == 0).to_string()});
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": format!("s{number}"), "labels": labels},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [OWN]}],
        })
    };
    let items = Vec::from_iter((0..1000).map(slice));
    kubectl(
        &["create", "-f-"],
        json!({"apiVersion": "v1", "kind": "List", "items": items}),
    );
    let mut gateway = Gateway::start(&kubeconfig());
    kill_process(
        Pid::from_raw(gateway.process.id() as i32).unwrap(),
        Signal::TERM,
    )
    .unwrap();
    gateway
        .process
        .wait_for_log("waiting until no Service leads here");

    let slices = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
    kubectl(
        &[
            "delete",
            "--raw",
            &format!("{slices}?labelSelector=last%3Dfalse"),
        ],
        "",
    );
    assert_eq!(gateway.status(), Ok(404));
    kubectl(
        &["patch", "endpointslice/s0", r#"--patch={"endpoints": []}"#],
        "",
    );
    assert!(gateway.process.wait().success());
}
