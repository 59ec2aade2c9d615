//! Canaries, and a table that changes under requests.

use crate::support::*;

#[tokio::test]
async fn each_version_gets_its_percent_and_is_metered_apart() {
    let rig = Rig::start();
    let canary = backend(async |_| with_status(500));
    rig.deploy(&[marked("stable"), canary], |it| {
        (it.versions[0].percent, it.versions[1].percent) = (80, 20);
    });
    for _ in 0..100 {
        rig.post("").await.unwrap();
    }
    rig.until(0, 0).await;
    assert_eq!(
        rig.metric("requests_total", &[r#"version="m-0""#, "200"])
            .await,
        80
    );
    assert_eq!(
        rig.metric("requests_total", &[r#"version="m-1""#, "500"])
            .await,
        20
    );
    assert_eq!(
        rig.metric("request_duration_seconds_count", &[r#"version="m-1""#])
            .await,
        20
    );
}

#[tokio::test]
async fn a_queue_its_load_and_its_meters_outlive_a_change_of_the_table() {
    let (listener, address) = listen();
    let rig = Rig::start();
    let deploy = |wait| {
        rig.deploy(&[address], |it| {
            (it.policy.concurrency, it.policy.wait) = (Some(1), wait)
        });
    };
    deploy(PATIENCE);
    let first = rig.post("1");
    let mut server = Socket::accept(&listener).await;
    server.read_through("\r\n\r\n1").await;
    let second = rig.post("2");
    rig.until(2, 1).await;

    deploy(PATIENCE * 2);
    rig.until(2, 1).await;
    server.write("HTTP/1.1 204 No Content\r\n\r\n").await;
    server.read_through("\r\n\r\n2").await;
    server.write("HTTP/1.1 204 No Content\r\n\r\n").await;
    assert_eq!([first.await.unwrap().0, second.await.unwrap().0], [204; 2]);
    rig.until(0, 0).await;
    assert_eq!(rig.metric("requests_total", &[]).await, 2);
}

#[tokio::test]
async fn a_pod_that_is_leaving_finishes_its_stream_and_gets_nothing_new() {
    let (rig, mut client, mut server, _) = begun(GET).await;
    server.write(CHUNKED).await;
    rig.gateway.put_pod(Pod {
        state: PodState::Unready,
        ..pod("ns", "m-0")
    });
    let _waiting = rig.post("");
    rig.until(2, 1).await;
    server.write("4\r\nlast\r\n0\r\n\r\n").await;
    assert!(client.read_through("\r\n0\r\n\r\n").await.contains("last"));
}

#[tokio::test]
async fn a_services_own_port_follows_its_claim() {
    let rig = Rig::start();
    let (reserved, address) = closed_port();
    let mut ports = salver_gateway::ServicePorts::new(
        rig.gateway.clone(),
        address.ip(),
        Server::default(),
        Default::default(),
        rig.stop.clone(),
    );
    drop(reserved);
    let claim = |ports: &mut salver_gateway::ServicePorts, name: &'static str, listener_port| {
        let mut service = service(name, &[marked(name).port()]);
        service.components[0].ports[0].listener_port = listener_port;
        rig.gateway.put_service(&service);
        rig.gateway.put_pod(pod("ns", &format!("{name}-0")));
        ports.put(&service);
    };
    claim(&mut ports, "a", Some(address.port()));
    let mut kept = Socket(TcpStream::connect(address).await.unwrap());
    kept.write("GET /ns/b/x HTTP/1.1\r\n\r\n").await;
    kept.read_through("\r\n\r\na").await;
    claim(&mut ports, "b", Some(address.port()));
    assert_eq!(
        get(address, "/x").await.0,
        503,
        "a port that two claim leads to neither"
    );
    claim(&mut ports, "a", None);
    let _ = kept.0.write_all(GET.as_bytes()).await;
    assert!(
        !kept.rest().await.contains("200 OK"),
        "a connection to one service reached another"
    );
    patiently(async { while TcpStream::connect(address).await.is_ok() {} }).await;
    ports.tidy();
    assert_eq!(get(address, "/x").await.1, "b");
}
