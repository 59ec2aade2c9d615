//! Stores what keys have used in their statuses. It runs in the leader, and remembers nothing: a
//! gateway offers its counts until it sees them in a status, and merging them twice is harmless.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use salver_api::Kind;
use salver_api::api_key::ApiKey;
use salver_api::convert::FromJson;
use salver_gateway::ledger::{Ledger, Unstored};
use salver_gateway::report::USAGE_PATH;
use salver_gateway::spec;
use salver_plan::Key;
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval};
use tracing::warn;

use crate::context::Operator;
use crate::poll::ask_gateways;

/// A key in use gets one write in this time, and all keys together at most `MOST_WRITES`.
const PERIOD: Duration = Duration::from_secs(5);
const MOST_WRITES: usize = 250;
const WRITES_AT_ONCE: usize = 4;

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) async fn run(operator: Arc<Operator>, token: Arc<str>) {
    let (mut ticks, mut last) = (interval(PERIOD), (String::new(), 0));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let reports = ask_gateways::<Vec<Unstored>>(&operator, USAGE_PATH, &token).await;
        let is_complete = reports.iter().all(Option::is_some);
        let mut news = BTreeMap::<_, Ledger>::new();
        for Unstored { key, uid, ledger } in reports.into_iter().flatten().flatten() {
            news.entry((key, uid)).or_default().merge(ledger);
        }
        // Keys take turns.
        let (done, due): (Vec<_>, _) = news.into_iter().partition(|(key, _)| *key <= last);
        let turn = Vec::from_iter(due.into_iter().chain(done).take(MOST_WRITES));
        last = turn.last().map(|(key, _)| key.clone()).unwrap_or_default();
        let operator = &operator;
        let write = |((key, uid), news): ((String, u64), Ledger)| async move {
            if let Err(error) = store(operator, &key, uid, news, is_complete).await {
                warn!(key, %error, "cannot store a key's usage");
            }
        };
        stream::iter(turn)
            .for_each_concurrent(WRITES_AT_ONCE, write)
            .await;
    }
}

/// `is_complete` says whether every gateway has been heard.
async fn store(
    operator: &Operator,
    name: &str,
    uid: u64,
    news: Ledger,
    is_complete: bool,
) -> Result<(), Failure> {
    let (namespace, name) = name.split_once('/').unwrap_or_default();
    let path = Key::new(Kind::ApiKey, namespace, name);
    let live = operator.client.get_unmanaged(&path).await?;
    let key = live.as_ref().map(ApiKey::from_json).transpose()?;
    let Some(key) = key.filter(|key| spec::ApiKey::of(key).is_some_and(|it| it.uid == uid)) else {
        return Ok(());
    };
    let mut ledger = Ledger::of(&key);
    if ledger.merge(news) {
        if is_complete {
            ledger.fold(jiff::Timestamp::now().as_second());
        }
        let version = key.metadata.resource_version.unwrap_or_default();
        let status = json!({"ledger": serde_json::to_string(&ledger)?});
        operator.client.set_status(&path, &version, status).await?;
        operator.metrics.wrote(Kind::ApiKey, "status");
    }
    Ok(())
}
