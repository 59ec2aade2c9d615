//! List-and-watch against a real API server, through a relay that breaks or goes silent.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use salver_cluster::watch::{Event, Watch};
use salver_cluster::{Client, Collection, Kubeconfig};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::support::{Background, Cluster, Run, free_port};

const OUTAGE: Duration = Duration::from_secs(45);
/// The bounds of the design, 13 and 4 seconds, with room for a busy machine.
const NOTICED_WITHIN: Duration = Duration::from_secs(18);
const BACK_WITHIN: Duration = Duration::from_secs(9);

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Up,
    /// Connections are closed.
    Down,
    /// Connections stay open, and never carry a byte again.
    Silent,
}

/// Relays TCP connections to `server`, and returns its own address.
pub async fn relay(server: String, network: watch::Receiver<Network>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server: Arc<str> = server.into();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let server = server.clone();
            let mut network = network.clone();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(&*server).await.unwrap();
                let is_silent = tokio::select! {
                    biased;
                    Ok(now) = network.wait_for(|now| *now != Network::Up) => *now == Network::Silent,
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => false,
                };
                if is_silent {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
    address
}

/// What a consumer of a watch knows.
struct Follower {
    events: BoxStream<'static, Event>,
    names: BTreeSet<String>,
}

impl Follower {
    fn new(client: &Client, collection: Collection) -> Follower {
        Follower {
            events: Watch::new(client, collection).into_stream(),
            names: BTreeSet::new(),
        }
    }

    /// Follows the changes, and returns the next event that is about the watch itself.
    async fn next_state(&mut self) -> Event {
        loop {
            match self.events.next().await.unwrap() {
                Event::Applied(object) => self.names.insert(object.name.name().to_owned()),
                Event::Deleted { name, .. } => self.names.remove(name.name()),
                state => return state,
            };
        }
    }

    /// Returns whether the cluster has the kind.
    async fn synced(&mut self, limit: Duration) -> bool {
        let synced = async {
            loop {
                if let Event::Synced { is_served } = self.next_state().await {
                    return is_served;
                }
            }
        };
        timeout(limit, synced).await.expect("not synced in time")
    }

    fn names(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).collect()
    }
}

fn kubectl(args: &[&str]) -> String {
    block_in_place(|| Command::new("kubectl").args(args).run())
}

fn apply(manifest: &str) {
    let mut command = Command::new("kubectl");
    command
        .args(["apply", "--filename=-"])
        .input(manifest)
        .run();
}

pub fn kubeconfig() -> Value {
    let config = kubectl(&["config", "view", "--flatten", "--raw", "-ojson"]);
    serde_json::from_str(&config).unwrap()
}

async fn connect(config: &Value) -> Client {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let kubeconfig = Kubeconfig {
        file: Some(file.path().to_owned()),
        context: None,
    };
    Client::connect(&kubeconfig).await.unwrap()
}

/// Takes one watch through a quiet spell, an outage and a silence.
async fn endure(server: &str) {
    let (network, state) = watch::channel(Network::Up);
    let (scheme, address) = server.split_once("://").unwrap();
    let relay = relay(address.to_owned(), state).await;
    let mut config = kubeconfig();
    config["clusters"][0]["cluster"]["server"] = json!(format!("{scheme}://{relay}"));
    let client = connect(&config).await;

    kubectl(&["create", "secret", "generic", "listed"]);
    let mut follower = Follower::new(&client, Collection::new("v1", "secrets", "default"));
    assert!(follower.synced(NOTICED_WITHIN).await);
    kubectl(&["create", "secret", "generic", "watched"]);
    let quiet = timeout(NOTICED_WITHIN, follower.next_state()).await;
    assert!(quiet.is_err(), "a quiet watch is not stale: {quiet:?}");
    assert_eq!(follower.names(), ["listed", "watched"]);

    network.send_replace(Network::Down);
    let start = Instant::now();
    kubectl(&["delete", "secret", "listed"]);
    kubectl(&["create", "secret", "generic", "missed"]);
    let mut attempts = 0;
    while start.elapsed() < OUTAGE {
        let state = timeout(BACK_WITHIN, follower.next_state()).await.unwrap();
        assert!(matches!(state, Event::Stale(_)), "{state:?}");
        attempts += 1;
    }
    assert!(attempts < 30, "{attempts} attempts");
    network.send_replace(Network::Up);
    assert!(follower.synced(BACK_WITHIN).await);
    assert_eq!(follower.names(), ["missed", "watched"]);

    let quiet = timeout(Duration::from_secs(2), follower.next_state()).await;
    assert!(quiet.is_err(), "{quiet:?}");
    network.send_replace(Network::Silent);
    let state = timeout(NOTICED_WITHIN, follower.next_state()).await;
    assert!(matches!(state, Ok(Event::Stale(_))), "{state:?}");
    kubectl(&["delete", "secret", "watched"]);
    // The next attempt hangs too, and is still under way when the network returns.
    let hanging = timeout(Duration::from_secs(3), follower.next_state()).await;
    assert!(hanging.is_err(), "{hanging:?}");
    network.send_replace(Network::Up);
    assert!(follower.synced(NOTICED_WITHIN).await);
    assert_eq!(follower.names(), ["missed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_notices_an_outage_and_silence_and_is_back_within_seconds() {
    if !Cluster::enter_bare() {
        return;
    }
    let config = kubeconfig();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    endure(server).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_a_watch_through_a_proxy_that_has_no_pings() {
    if !Cluster::enter_bare() {
        return;
    }
    let port = free_port().to_string();
    let mut command = Command::new("kubectl");
    let mut proxy = Background::start("kubectl proxy", command.args(["proxy", "--port", &port]));
    proxy.wait_for_log("Starting to serve");
    endure(&format!("http://127.0.0.1:{port}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kind_that_the_cluster_lacks_is_empty_until_it_is_installed() {
    if !Cluster::enter_bare() {
        return;
    }
    let client = connect(&kubeconfig()).await;
    let widgets = Collection::new("example.com/v1", "widgets", "").labels("seen=yes");
    let mut follower = Follower::new(&client, widgets);
    assert!(!follower.synced(NOTICED_WITHIN).await);

    apply(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
",
    );
    kubectl(&["wait", "--for=condition=Established", "crd", "--all"]);
    sleep(Duration::from_secs(1)).await;
    // More than a page of them, and one that the selector leaves out.
    let widget = |number: u32| {
        let labels = json!({"seen": if number == 0 { "no" } else { "yes" }});
        let metadata = json!({"name": format!("w{number}"), "labels": labels});
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata})
    };
    let items = Vec::from_iter((0..=260).map(widget));
    apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    assert!(follower.synced(NOTICED_WITHIN).await);
    assert_eq!(follower.names.len(), 260);

    kubectl(&["delete", "crd", "widgets.example.com"]);
    while follower.synced(NOTICED_WITHIN).await {}
    assert!(follower.names.is_empty());
}
