//! Tells the API server from other callers of the webhooks, who could learn of other namespaces'
//! Secrets and caches.
//!
//! An API server shows no client certificate unless its own flags say so. So each webhook's path
//! holds a random token, which only those can read who may read the webhook configurations. It is
//! renewed each hour and at each start, since the API server quotes the path when a call fails.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::registration;
use crate::api::Api;

const LIFETIME_SECONDS: i64 = 3600;
/// For every API server to learn of a new path.
const GRACE: Duration = Duration::from_secs(30);
/// However many strangers call, the configurations are read no more often.
const BETWEEN_READS: Duration = Duration::from_millis(200);

pub(super) fn new(webhook: &str) -> String {
    format!(
        "/{webhook}/{}-{}",
        jiff::Timestamp::now().as_second(),
        uuid::Uuid::new_v4().simple()
    )
}

/// `None` for a path with no token.
pub(super) fn is_expired(path: &str) -> Option<bool> {
    let issued: i64 = path.split('/').nth(2)?.split_once('-')?.0.parse().ok()?;
    Some(jiff::Timestamp::now().as_second().saturating_sub(issued) > LIFETIME_SECONDS)
}

/// The path that a webhook of a configuration is called at.
pub(super) fn of(webhook: &Value) -> Option<&str> {
    let client = &webhook["clientConfig"];
    let in_url = || {
        client["url"]
            .as_str()?
            .strip_prefix("https://")
            .and_then(|rest| Some(&rest[rest.find('/')?..]))
    };
    client["service"]["path"].as_str().or_else(in_url)
}

/// The paths that the API server has been told to call.
#[derive(Default)]
pub(crate) struct Paths {
    /// By webhook and path. One that has been replaced has the time until which it still counts.
    known: Mutex<HashMap<(String, String), Option<Instant>>>,
    /// When the last read began.
    read: tokio::sync::Mutex<Option<Instant>>,
    /// Told when a webhook turns out to have no path.
    pub(super) lacking: Notify,
}

impl Paths {
    pub(super) fn note(&self, configuration: &Value) {
        let (mut known, now) = (self.known.lock(), Instant::now());
        for webhook in salver_api::json::each(&configuration["webhooks"]) {
            let name = webhook["name"].as_str().unwrap_or_default();
            known.retain(|(of, _), end| of != name || *end.get_or_insert(now + GRACE) > now);
            known.extend(of(webhook).map(|path| ((name.to_owned(), path.to_owned()), None)));
        }
    }

    /// Another replica, or a command, may have just registered the path.
    pub(super) async fn admit(&self, path: &str, api: &Api) -> bool {
        let asked = Instant::now();
        if self.has(path) {
            return true;
        }
        let mut read = self.read.lock().await;
        if read.is_none_or(|began| began <= asked) {
            sleep_until(read.map_or(asked, |began| began + BETWEEN_READS)).await;
            *read = Some(Instant::now());
            for path in registration::paths() {
                let Ok(Some(live)) = api.read(&path).await else {
                    continue;
                };
                self.note(&live);
                if salver_api::json::each(&live["webhooks"]).any(|webhook| of(webhook).is_none()) {
                    self.lacking.notify_one();
                }
            }
        }
        self.has(path)
    }

    /// It compares digests, so that the time taken says nothing of a token.
    fn has(&self, path: &str) -> bool {
        let (asked, now) = (salver_plan::digest(path), Instant::now());
        self.known.lock().iter().any(|((_, known), end)| {
            salver_plan::digest(known) == asked && end.is_none_or(|end| now < end)
        })
    }
}
