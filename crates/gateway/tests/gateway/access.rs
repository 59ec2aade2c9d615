//! What callers from outside can reach.

use crate::http2::{connect, grpc};
use crate::support::*;

const UNLOAD: &str = "/ns/m/v2/repository/models/m/unload";

#[tokio::test]
async fn control_paths_are_closed_to_the_public_until_their_owner_opens_them() {
    let (rig, server) = (Rig::start(), marked("reached"));
    rig.deploy(&[server], |_| ());
    let public = rig.open(Listener::Public);
    for path in [
        UNLOAD,
        "/ns/m/v2//%72epository/models/m/load",
        "/ns/m/v1/load_lora_adapter",
    ] {
        let (status, error) = post(public, path, "").await.unwrap();
        assert!(
            status == 403 && error.contains("salver.dev/expose-control-paths"),
            "{error}"
        );
        assert_eq!(post(rig.address, path, "").await.unwrap().1, "reached");
    }
    let call = grpc(
        "http://h/inference.GRPCInferenceService/RepositoryModelUnload",
        "",
    );
    let response = connect(public).await.send_request(call).await.unwrap();
    assert_eq!(response.headers()["grpc-status"], "7");
    assert_eq!(
        post(public, "/ns/m/v2/models/m/infer", "").await.unwrap().1,
        "reached"
    );

    rig.gateway.put_service(&Service {
        exposes_control_paths: true,
        ..service("m", &[server.port()])
    });
    assert_eq!(post(public, UNLOAD, "").await.unwrap().1, "reached");
}

#[tokio::test]
async fn to_the_public_an_internal_service_does_not_exist() {
    let (rig, server) = (Rig::start(), marked("reached"));
    rig.gateway.put_service(&Service {
        is_public: false,
        ..service("m", &[server.port()])
    });
    rig.gateway.put_pod(pod("ns", "m-0"));
    let public = rig.open(Listener::Public);
    assert_eq!(rig.post("").await.unwrap().1, "reached");
    let absent = get(public, "/ns/absent/x").await;
    assert_eq!(get(public, "/ns/m/x").await, absent);
    let by_host = Request::get("/x")
        .header("host", "H:80")
        .body(Body::empty())
        .unwrap();
    assert_eq!(send(public, by_host).await.unwrap(), absent);

    // Nor can a caller pass for another gateway.
    let message = r#"{"CountOutstanding":{"service":{"namespace":"ns","name":"m","kind":"Inference"},"component":"predictor"}}"#;
    let forged = || {
        Request::post("/x")
            .header("x-salver-peer", message)
            .body(Body::empty())
            .unwrap()
    };
    assert_eq!(send(public, forged()).await.unwrap(), absent);
    let peer = rig.open(Listener::Peer);
    assert_eq!(send(peer, forged()).await.unwrap().0, 403);
    rig.gateway.set_replicas(&[Replica {
        address: peer,
        is_ready: true,
        is_this_one: true,
    }]);
    assert!(send(peer, forged()).await.unwrap().1.contains("loads"));
    // Even another gateway reaches no model there.
    assert_eq!(get(peer, "/ns/m/x").await.0, 400);
}

#[tokio::test]
async fn a_host_stays_with_the_namespace_that_first_claimed_it() {
    let rig = Rig::to(marked("first"));
    let mut later = service("a", &[marked("later").port()]);
    (later.id.namespace, later.components[0].hosts[0].1) = ("aa".to_owned(), 1);
    rig.gateway.put_service(&later);
    rig.gateway.put_pod(pod("aa", "a-0"));
    assert!(
        rig.dial(GET)
            .await
            .read_through("first")
            .await
            .starts_with("HTTP/1.1 200")
    );
    assert_eq!(rig.get("/aa/a/x").await.1, "later");
}
