//! Several gateways, which together keep to one limit on concurrency.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::try_join_all;

use crate::support::*;

/// A server that takes a moment for each request, and the most that it has had at once.
fn counting() -> (SocketAddr, Arc<AtomicU32>) {
    let (now, most) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let seen = most.clone();
    let server = backend(move |request| {
        let (now, most) = (now.clone(), most.clone());
        async move {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(5)).await;
            now.fetch_sub(1, SeqCst);
            Response::new(Body::whole(
                request.headers()["x-forwarded-for"].as_bytes().to_vec(),
            ))
        }
    });
    (server, seen)
}

pub struct Replicas(pub Vec<(Rig, SocketAddr)>);

impl Replicas {
    pub fn start(count: usize) -> Self {
        Self::of((0..count).map(|_| Rig::start()))
    }

    pub fn of(rigs: impl Iterator<Item = Rig>) -> Self {
        Self(
            rigs.map(|rig| (rig.open(Listener::Peer), rig))
                .map(|(peer, rig)| (rig, peer))
                .collect(),
        )
    }

    fn limited_to_one(count: usize, server: SocketAddr) -> Self {
        let replicas = Self::start(count);
        for (rig, _) in &replicas.0 {
            rig.deploy(&[server], |it| it.policy.concurrency = Some(1));
        }
        replicas
    }

    /// Tells each which of them are ready.
    pub fn introduce(&self, ready: &[usize]) {
        for (rig, own) in &self.0 {
            let replicas = self
                .0
                .iter()
                .enumerate()
                .map(|(index, (_, address))| Replica {
                    address: *address,
                    is_ready: ready.contains(&index),
                    is_this_one: address == own,
                });
            rig.gateway.set_replicas(&Vec::from_iter(replicas));
        }
    }

    fn burst(&self) -> Vec<tokio::task::JoinHandle<(u16, String)>> {
        self.0
            .iter()
            .flat_map(|(rig, _)| (0..20).map(|_| rig.post("")))
            .collect()
    }
}

#[tokio::test]
async fn a_limit_of_one_holds_over_three_gateways() {
    let (server, most) = counting();
    let replicas = Replicas::limited_to_one(3, server);
    replicas.introduce(&[0, 1, 2]);
    let responses = try_join_all(replicas.burst()).await.unwrap();
    assert!(
        responses
            .iter()
            .all(|it| *it == (200, "127.0.0.1".to_owned())),
        "{responses:?}"
    );
    assert_eq!(most.load(SeqCst), 1);

    let mut metered = Vec::new();
    for (rig, _) in &replicas.0 {
        rig.until(0, 0).await;
        metered.push(rig.metric("requests_total", &[]).await);
    }
    metered.sort();
    assert_eq!(metered, [0, 0, 60]);
}

#[tokio::test]
async fn it_holds_while_the_owner_changes() {
    let (server, most) = counting();
    let replicas = Replicas::limited_to_one(2, server);
    let mut responses = Vec::new();
    for owner in [0, 1] {
        replicas.introduce(&[owner]);
        responses.extend(replicas.burst());
        let rig = &replicas.0[owner].0;
        let arrived = async || {
            rig.metric("active_requests", &[]).await + rig.metric("requests_total", &[]).await
        };
        eventually(async || arrived().await >= 40).await;
    }
    assert!(
        try_join_all(responses)
            .await
            .unwrap()
            .iter()
            .all(|(status, _)| *status == 200)
    );
    assert_eq!(most.load(SeqCst), 1);
}

#[tokio::test]
async fn an_owner_that_cannot_be_reached_fails_no_request() {
    let (_reserved, dead) = closed_port();
    let mut replicas = Replicas::limited_to_one(2, echo());
    replicas.0[1].1 = dead;
    replicas.introduce(&[1]);
    assert_eq!(
        replicas.0[0].0.post("whole").await.unwrap(),
        (200, "whole".to_owned())
    );
}

#[tokio::test]
async fn a_long_request_at_the_last_owner_takes_up_only_its_own_pod() {
    let ((listener, slow), replicas) = (listen(), Replicas::start(2));
    for (rig, _) in &replicas.0 {
        rig.deploy(&[slow, marked("free")], |it| {
            (it.versions[0].percent, it.versions[1].percent) = (1, 99);
            it.policy.concurrency = Some(1);
        });
    }
    replicas.introduce(&[0]);
    let _long = replicas.0[0].0.post("");
    let _server = Socket::accept(&listener).await;

    let new_owner = &replicas.0[1].0;
    new_owner.deploy(&[slow, marked("free")], |it| {
        (it.versions[0].percent, it.versions[1].percent) = (0, 100);
        it.policy.concurrency = Some(1);
    });
    replicas.introduce(&[1]);
    assert_eq!(new_owner.post("").await.unwrap().1, "free");
}
