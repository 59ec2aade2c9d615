//! A hundred pulls from MinIO, through a proxy that breaks one response in four, each killed up to
//! three times.
//!
//! A seed fixes each pull's faults and the byte at which it is killed. `SALVER_TEST_SEED` chooses
//! another hundred.

use std::{
    collections::BTreeMap, env, os::unix::process::ExitStatusExt, path::Path, time::Duration,
};

use fastrand::Rng;
use futures::{StreamExt, stream};
use tokio::process::Child;

use crate::support::{
    MIB, PullFolder, child,
    minio::Minio,
    noise,
    proxy::{Fault, Proxy},
    tar,
};

type Tree = BTreeMap<String, Vec<u8>>;

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_pulls_end_right_whatever_happens_to_them() {
    let Some(minio) = Minio::start(false).await else {
        return;
    };
    let sizes = [0, 1, 700, 40_000, 500_000, MIB + 1, 9 * MIB];
    let model: Tree = sizes
        .into_iter()
        .map(|size| (format!("{}/{size}.bin", size % 2), noise(size)))
        .collect();
    for (name, content) in &model {
        minio.put(&format!("folder/{name}"), content.clone()).await;
    }
    minio
        .put(
            "model.tar",
            tar(&Vec::from_iter(
                model
                    .iter()
                    .map(|(name, bytes)| (name.as_str(), &bytes[..])),
            )),
        )
        .await;

    let first = env::var("SALVER_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    let pulls = stream::iter(first..first + 100).map(|seed| survive(seed, &minio, &model));
    let kills: Vec<usize> = pulls.buffer_unordered(12).collect().await;
    // A kill can come too late, but the test would be worthless if most did.
    assert!(kills.iter().sum::<usize>() >= 100, "{kills:?}");
}

/// Returns how many kills hit a running pull.
async fn survive(seed: u64, minio: &Minio, model: &Tree) -> usize {
    let mut random = Rng::with_seed(seed);
    let mut faults = random.fork();
    let mut proxy = Proxy::start(&minio.address, move || match faults.u8(..24) {
        0 => Fault::Status(429),
        1 => Fault::Status(503),
        2 => Fault::Cut(faults.f64()),
        3 => Fault::Truncate(faults.f64()),
        4 => Fault::TruncateQuietly(faults.f64()),
        5 => Fault::Stall(faults.f64()),
        _ => Fault::None,
    })
    .await;
    let uri = if seed.is_multiple_of(4) {
        "s3://models/model.tar"
    } else {
        "s3://models/folder"
    };
    let (target, size) = (
        PullFolder::new(),
        model.values().map(Vec::len).sum::<usize>() as u64,
    );
    std::fs::create_dir(&target.path).unwrap();

    let mut kills = 0;
    for _ in 0..random.u8(1..=3) {
        // Some kills come after the last byte, while files are checked, unpacked and renamed.
        let moment = *proxy.passed.borrow() + random.u64(..size * 5 / 4).min(size);
        let mut pull = start(uri, &target.path, minio, &proxy.url);
        tokio::select! {
            _ = proxy.passed.wait_for(|passed| *passed >= moment) => {}
            status = pull.wait() => assert!(status.unwrap().success(), "seed {seed}"),
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..30))).await;
        let _ = pull.start_kill();
        kills += usize::from(pull.wait().await.unwrap().signal() == Some(9));
        for (name, content) in target.tree() {
            assert!(
                model.get(&name) == Some(&content),
                "seed {seed}: {name} is not whole"
            );
        }
    }
    let last = start(uri, &target.path, minio, &proxy.url)
        .wait_with_output()
        .await
        .unwrap();
    assert!(
        last.status.success(),
        "seed {seed}: {}",
        String::from_utf8_lossy(&last.stderr)
    );
    assert!(
        target.tree() == *model && !target.path.join(".salver-partial").exists(),
        "seed {seed}"
    );
    kills
}

fn start(uri: &str, folder: &Path, minio: &Minio, endpoint: &str) -> Child {
    let patience = [
        ("SALVER_PULL_STALL_SECONDS", "1"),
        ("SALVER_PULL_ATTEMPTS", "15"),
    ];
    child::pull(uri, folder)
        .envs(minio.variables())
        .envs(patience)
        .env("AWS_ENDPOINT_URL", endpoint)
        .spawn()
        .unwrap()
}
