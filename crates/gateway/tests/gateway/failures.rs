//! Pods that fail, vanish, or have given their address to another.

use std::net::SocketAddr;

use futures::{StreamExt, stream};

use crate::http2::{connect, grpc};
use crate::support::*;

#[tokio::test]
async fn a_bad_row_fails_nobody_else_though_the_server_closes_after_its_500() {
    let (listener, address) = listen();
    // As uvicorn does: it does not say that it will close, and does so a moment later.
    tokio::spawn(async move {
        loop {
            let mut socket = Socket::accept(&listener).await;
            tokio::spawn(async move {
                while socket.0.peek(&mut [0]).await.is_ok_and(|length| length > 0) {
                    if socket.read_through("!").await.ends_with("bad!") {
                        break;
                    }
                    socket
                        .write("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                        .await;
                }
                let _ = socket
                    .0
                    .write_all(b"HTTP/1.1 500 Error\r\ncontent-length: 0\r\n\r\n")
                    .await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            });
        }
    });
    let rig = Rig::to(address);
    let bodies = (0..1000).map(|number| if number % 10 == 0 { "bad!" } else { "good!" });
    let statuses = stream::iter(bodies)
        .map(|body| rig.post(body))
        .buffer_unordered(16);
    let statuses: Vec<_> = statuses.map(|it| it.unwrap().0).collect().await;
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    assert_eq!([count(200), count(500)], [900, 100]);
}

#[tokio::test]
#[cfg_attr(target_os = "macos", ignore = "it needs several loopback addresses")]
async fn a_pod_that_resets_each_request_is_set_aside_and_tried_again_later() {
    let (bad, address) = listen();
    let rig = Rig::start();
    rig.gateway.put_service(&service("m", &[address.port()]));
    for host in 1..=4 {
        let (mut pod, address) = (
            pod("ns", "m-0"),
            SocketAddr::from(([127, 0, 0, host], address.port())),
        );
        (pod.id.name, pod.address) = (host.to_string(), address.ip());
        if host > 1 {
            serve(salver_http::listen(address).unwrap(), async |_| {
                tokio::time::sleep(Duration::from_millis(5)).await;
                Response::default()
            });
        }
        rig.gateway.put_pod(pod);
    }

    let load = stream::iter(0..1000)
        .map(|_| rig.post(""))
        .buffer_unordered(16);
    let failures = load
        .filter(|it| std::future::ready(it.as_ref().unwrap().0 != 200))
        .count();
    let resetting = async {
        loop {
            Socket::accept(&bad).await.read_through(END_OF_HEAD).await;
        }
    };
    let failures = tokio::select! {
        failures = failures => failures,
        never = resetting => never,
    };
    assert!((1..30).contains(&failures), "{failures} of 1,000 failed");

    serve(bad, async |_| Response::new(Body::whole("recovered")));
    eventually(async || rig.post("").await.unwrap().1 == "recovered").await;
}

#[tokio::test]
async fn a_response_that_stalls_ends_once_its_pod_is_gone() {
    for sent in ["", &format!("{CHUNKED}4\r\nhalf\r\n")] {
        let (rig, mut client, mut server, _) = begun(GET).await;
        server.write(sent).await;
        rig.gateway.remove_pod(&pod("ns", "m-0").id);
        if sent.is_empty() {
            assert!(client.read_through("}").await.contains("its pod is gone"));
        } else {
            assert!(client.rest().await.ends_with("half\r\n"));
        }
        assert_eq!(server.rest().await, "");
    }
}

#[tokio::test]
async fn while_the_table_is_stale_an_address_that_has_failed_is_not_dialled_again() {
    for gets_a_request in [true, false] {
        let (rig, (socket, address)) = (Rig::start(), closed_port());
        rig.deploy(&[address], |it| it.policy = Policy::default());
        if gets_a_request {
            assert_eq!(rig.post("").await.unwrap().0, 502);
        }
        rig.gateway.set_stale(true);
        let id = service("m", &[1]).id;
        eventually(async || !rig.gateway.is_healthy(&id, "predictor")).await;
        assert_eq!(rig.metric("table_stale", &[]).await, 1);

        serve(socket.listen(64).unwrap(), async |_| {
            Response::new(Body::whole("whoever has it now"))
        });
        assert_eq!(rig.post("").await.unwrap().0, 503);
        rig.gateway.set_stale(false);
        assert_eq!(
            rig.post("").await.unwrap().0,
            200,
            "the pod is known to be there after all"
        );
    }
}

#[tokio::test]
#[cfg_attr(target_os = "macos", ignore = "it needs several loopback addresses")]
async fn a_queue_moves_on_when_a_pod_that_was_set_aside_is_due_again() {
    let ((socket, address), rig) = (closed_port(), Rig::start());
    rig.deploy(&[address], |it| it.policy.concurrency = Some(1));
    let mut other = pod("ns", "m-0");
    (other.id.name, other.address) = ("other".to_owned(), [127, 0, 0, 2].into());
    let busy = salver_http::listen((other.address, address.port()).into()).unwrap();
    rig.gateway.put_pod(other);
    let _long = rig.post("");
    let _server = Socket::accept(&busy).await;
    let waiting = rig.post("");
    rig.until(2, 1).await;
    serve(socket.listen(64).unwrap(), async |_| {
        Response::new(Body::whole("back"))
    });
    assert_eq!(waiting.await.unwrap().1, "back");
}

#[tokio::test]
async fn calls_in_a_protocol_that_a_pod_lacks_do_not_set_it_aside() {
    let (listener, stable) = listen();
    let rig = Rig::start();
    rig.deploy(&[stable, marked("canary")], |it| {
        (it.versions[0].percent, it.versions[1].percent) = (100, 1)
    });
    let mut client = connect(rig.address).await;
    for _ in 0..5 {
        let call = client.send_request(grpc("http://h/a", ""));
        Socket::accept(&listener).await.read_through("SM").await;
        assert_eq!(call.await.unwrap().headers()["grpc-status"], "14");
    }
    serve(listener, async |_| Response::new(Body::whole("stable")));
    assert_eq!(rig.post("").await.unwrap().1, "stable");
}
