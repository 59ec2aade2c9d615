//! Tells the API server from other callers of the webhooks, who could learn of other namespaces'
//! Secrets and caches.
//!
//! An API server shows no client certificate unless its own flags say so. So each webhook's path
//! holds a random token, which only those can read who may read the webhook configurations. It is
//! renewed each hour and at each start, since the API server quotes the path when a call fails.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use salver_cluster::objects::WebhookConfiguration;
use salver_cluster::{Client, webhooks};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// For every API server to learn of a new path.
const GRACE: Duration = Duration::from_secs(30);
/// However many strangers call, the configurations are read no more often.
const BETWEEN_READS: Duration = Duration::from_millis(200);

/// The paths that the API server has been told to call.
#[derive(Default)]
pub(crate) struct WebhookPaths {
    /// By webhook and path. One that has been replaced has the time until which it still counts.
    known: Mutex<HashMap<(String, String), Option<Instant>>>,
    /// When the last read began.
    read: tokio::sync::Mutex<Option<Instant>>,
    /// Told when a webhook turns out to have no path.
    pub missing: Notify,
}

impl WebhookPaths {
    pub fn note(&self, configuration: &WebhookConfiguration) {
        let mut known = self.known.lock();
        let now = Instant::now();
        for webhook in &configuration.webhooks {
            let name = &webhook.name;
            known.retain(|(of, _), end| of != name || *end.get_or_insert(now + GRACE) > now);
            known.extend(
                webhook
                    .path()
                    .map(|path| ((name.to_owned(), path.to_owned()), None)),
            );
        }
    }

    /// Another replica, or a command, may have just registered the path.
    pub async fn is_registered(&self, path: &str, client: &Client) -> bool {
        let asked = Instant::now();
        if self.has(path) {
            return true;
        }
        let mut read = self.read.lock().await;
        if read.is_none_or(|began| began <= asked) {
            sleep_until(read.map_or(asked, |began| began + BETWEEN_READS)).await;
            *read = Some(Instant::now());
            for path in webhooks::paths() {
                let Ok(Some(live)) = client.get(&path).await else {
                    continue;
                };
                self.note(&live);
                if live.webhooks.iter().any(|webhook| webhook.path().is_none()) {
                    self.missing.notify_one();
                }
            }
        }
        self.has(path)
    }

    /// It compares digests, so that the time taken says nothing of a token.
    fn has(&self, path: &str) -> bool {
        let asked = salver_plan::digest(path);
        let now = Instant::now();
        self.known.lock().iter().any(|((_, known), end)| {
            salver_plan::digest(known) == asked && end.is_none_or(|end| now < end)
        })
    }
}
