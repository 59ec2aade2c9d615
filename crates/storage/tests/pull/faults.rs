//! The engine, against servers that cut, stall, throttle and lie. A server's request 0 is the probe
//! for the size.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use salver_storage::Error;

use crate::support::{
    MIB, PullFolder, env, failure, noise, pulled,
    server::{Request, Server, cut, file, status},
};

const SOON: Duration = Duration::from_millis(50);
const NEVER: Duration = Duration::from_secs(3600);

async fn serve(length: usize, handler: fn(&Request, &[u8]) -> Response) -> (Server, Arc<Vec<u8>>) {
    let content = Arc::new(noise(length));
    let served = content.clone();
    (
        Server::start(move |request| handler(request, &served)).await,
        content,
    )
}

fn starts(server: &Server) -> Vec<usize> {
    server
        .requests()
        .iter()
        .skip(1)
        .map(|request| request.range().map_or(0, |(first, _)| first))
        .collect()
}

#[tokio::test]
async fn parts_are_fetched_side_by_side() {
    let (server, _) = serve(20 * MIB, |request, content| match request.number {
        0 => file(request, content, "1"),
        _ => cut(file(request, content, "1"), 10, NEVER),
    })
    .await;
    let (model, uri, env) = (PullFolder::new(), server.at("m"), env([]));
    let all_asked = async {
        while server.requests().len() < 4 {
            tokio::time::sleep(SOON).await;
        }
    };
    tokio::select! {
        result = model.pull(&uri, &env) => panic!("no part ever ends, yet {result:?}"),
        () = all_asked => {}
    }
    let mut starts = starts(&server);
    starts.sort();
    assert_eq!(starts, [0, 8 * MIB, 16 * MIB]);
    assert!(model.names().is_empty());
}

#[tokio::test]
async fn a_cut_goes_on_from_the_last_byte_and_costs_no_attempt() {
    let (server, content) = serve(4000, |request, content| match request.number {
        1..=3 => cut(file(request, content, "1"), 1000, SOON),
        _ => file(request, content, "1"),
    })
    .await;
    assert_eq!(
        pulled(&server.at("m"), &env([("SALVER_PULL_ATTEMPTS", "2")]))
            .await
            .read("m"),
        *content
    );
    assert_eq!(starts(&server), [0, 1000, 2000, 3000]);
}

#[tokio::test]
async fn a_stall_is_retried() {
    let (server, content) = serve(4000, |request, content| match request.number {
        1 => cut(file(request, content, "1"), 1000, NEVER),
        _ => file(request, content, "1"),
    })
    .await;
    let model = pulled(&server.at("m"), &env([("SALVER_PULL_STALL_SECONDS", "1")])).await;
    assert_eq!(model.read("m"), *content);
    assert!(model.log().contains("stalled"), "{}", model.log());
}

#[tokio::test]
async fn a_server_that_always_stalls_fails_the_pull() {
    let (server, _) = serve(4000, |request, content| {
        cut(file(request, content, "1"), 0, NEVER)
    })
    .await;
    let env = env([
        ("SALVER_PULL_STALL_SECONDS", "1"),
        ("SALVER_PULL_ATTEMPTS", "2"),
    ]);
    let message = failure(&server.at("m"), &env).await;
    assert!(message.ends_with("stalled (attempt 2 of 2)"), "{message}");
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let (server, content) = serve(10, |request, content| match request.number {
        1 => status(429, [("retry-after", "2")]),
        _ => file(request, content, "1"),
    })
    .await;
    let start = Instant::now();
    assert_eq!(pulled(&server.at("m"), &env([])).await.read("m"), *content);
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_server_without_ranges_is_read_again_from_the_start() {
    let handlers: [fn(&Request, &[u8]) -> Response; 3] = [
        // It has no ranges, and gives no length.
        |request, content| match request.number {
            1 => cut(content.repeat(2).into_response(), content.len(), SOON),
            _ => Body::from_stream(Body::from(content.to_vec()).into_data_stream()).into_response(),
        },
        // It has ranges, but nothing that would show a change.
        |request, content| {
            let mut response = file(request, content, "1");
            response.headers_mut().remove("etag");
            if request.number == 1 {
                cut(response, 1000, SOON)
            } else {
                response
            }
        },
        // It seemed to have ranges.
        |request, content| {
            if request.number == 0 {
                file(request, content, "1")
            } else {
                content.to_vec().into_response()
            }
        },
    ];
    for handler in handlers {
        let (server, content) = serve(9 * MIB, handler).await;
        assert!(pulled(&server.at("m"), &env([])).await.read("m") == *content);
        assert_eq!(server.requests().last().unwrap().range(), None);
    }
}

#[tokio::test]
async fn an_object_that_changes_or_a_wrong_range_is_noticed() {
    type Case = (fn(&Request, &[u8]) -> Response, &'static str);
    let cases: [Case; 3] = [
        (
            |request, content| file(request, content, if request.number < 2 { "1" } else { "2" }),
            "changed",
        ),
        (
            |request, content| file(request, &content.repeat(1 + request.number.min(1)), "1"),
            "changed",
        ),
        (
            |_, content| {
                status(
                    206,
                    [
                        ("etag", "1"),
                        ("content-range", &format!("bytes 5-5/{}", content.len())),
                    ],
                )
            },
            "without the wanted bytes",
        ),
    ];
    for (handler, cause) in cases {
        let (server, _) = serve(9 * MIB, handler).await;
        let model = PullFolder::new();
        let message = model
            .pull(&server.at("m"), &env([]))
            .await
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
        assert!(model.names().is_empty());
    }
}

#[tokio::test]
async fn a_second_pull_keeps_the_finished_parts_of_the_same_version() {
    for (new_version, expected_starts) in [("1", &[16 * MIB][..]), ("2", &[0, 8 * MIB, 16 * MIB])] {
        let (content, is_mended) = (Arc::new(noise(17 * MIB)), Arc::new(AtomicBool::new(false)));
        let (served, mended) = (content.clone(), is_mended.clone());
        let server = Server::start(move |request| match request.range() {
            _ if mended.load(Ordering::Relaxed) => file(request, &served, new_version),
            Some((first, _)) if first == 16 * MIB => status(500, []),
            _ => file(request, &served, "1"),
        })
        .await;
        let (model, env) = (
            PullFolder::new(),
            env([
                ("SALVER_PULL_CONNECTIONS", "1"),
                ("SALVER_PULL_ATTEMPTS", "1"),
            ]),
        );
        assert!(matches!(
            model.pull(&server.at("m"), &env).await,
            Err(Error::Network(_))
        ));
        assert!(model.names().is_empty());

        is_mended.store(true, Ordering::Relaxed);
        let before = server.requests().len();
        assert_eq!(
            model.pull(&server.at("m"), &env).await.unwrap().bytes,
            content.len() as u64
        );
        assert_eq!(&starts(&server)[before..], expected_starts);
        assert!(model.read("m") == *content);
    }
}

#[tokio::test]
async fn the_parts_that_the_last_release_finished_are_kept() {
    let Some(release) = std::env::var_os("SALVER_TEST_PREVIOUS_RELEASE") else {
        return crate::support::leave_out("an upgrade: SALVER_TEST_PREVIOUS_RELEASE is not set");
    };
    let (content, is_mended) = (Arc::new(noise(17 * MIB)), Arc::new(AtomicBool::new(false)));
    let (served, mended) = (content.clone(), is_mended.clone());
    let server = Server::start(move |request| match request.range() {
        Some((first, _)) if first == 16 * MIB && !mended.load(Ordering::Relaxed) => status(500, []),
        _ => file(request, &served, "1"),
    })
    .await;
    let (model, mut earlier) = (PullFolder::new(), tokio::process::Command::new(release));
    earlier
        .args(["pull", &server.at("m")])
        .arg(&model.path)
        .env_clear();
    earlier.envs([
        ("SALVER_PULL_CONNECTIONS", "1"),
        ("SALVER_PULL_ATTEMPTS", "1"),
    ]);
    assert_eq!(earlier.output().await.unwrap().status.code(), Some(1));

    is_mended.store(true, Ordering::Relaxed);
    let before = server.requests().len();
    model.pull(&server.at("m"), &env([])).await.unwrap();
    assert_eq!(&starts(&server)[before..], [16 * MIB]);
    assert!(model.read("m") == *content);
}

#[tokio::test]
async fn pulls_into_one_folder_take_turns() {
    let (server, content) = serve(9 * MIB, |request, content| file(request, content, "1")).await;
    let model = Arc::new(PullFolder::new());
    let start = || {
        let (model, uri) = (model.clone(), server.at("m"));
        tokio::spawn(async move { model.pull(&uri, &env([])).await })
    };
    for pull in [start(), start()] {
        pull.await.unwrap().unwrap();
    }
    assert!(model.read("m") == *content);
    assert!(model.log().contains("Waiting for another pull"));
}
