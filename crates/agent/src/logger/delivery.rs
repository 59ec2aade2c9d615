//! Takes records from the queue to the sink, several at a time, and counts what becomes of them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::events::Events;
use super::record::Record;
use super::store::Store;
use crate::metrics::{Loss, Metrics};
use crate::options::LoggerOptions;

/// A dead sink would otherwise cost a line for each request.
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(10);
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

enum Sink {
    Events(Arc<Events>),
    Store(Arc<Store>),
}

pub(super) struct Delivery {
    sink: Sink,
    options: Arc<LoggerOptions>,
    metrics: Arc<Metrics>,
    last_complaint: Mutex<Option<Instant>>,
}

impl Delivery {
    pub fn new(options: &Arc<LoggerOptions>, metrics: &Arc<Metrics>) -> Result<Arc<Self>, String> {
        let sink = match options.url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("http" | "https") => Sink::Events(Arc::new(Events::new(options)?)),
            Some("s3" | "gs" | "abfs" | "abfss") => Sink::Store(Arc::new(Store::new(options)?)),
            _ => return Err("--log-url must start with http://, https://, s3://, gs:// or abfs://".to_owned()),
        };
        Ok(Arc::new(Self {
            sink,
            options: options.clone(),
            metrics: metrics.clone(),
            last_complaint: Mutex::default(),
        }))
    }

    pub async fn run(self: Arc<Self>, mut records: mpsc::UnboundedReceiver<Record>, stop: CancellationToken) {
        let usual = if let Sink::Events(_) = self.sink { 128 } else { 16 };
        let workers = Arc::new(Semaphore::new(self.options.workers.unwrap_or(usual)));
        while let (Ok(worker), Some(first)) = (workers.clone().acquire_owned().await, records.recv().await) {
            let delivery = self.clone();
            match &self.sink {
                Sink::Events(events) => {
                    let events = events.clone();
                    tokio::spawn(async move {
                        delivery.count(1, events.send(&first).await);
                        drop(worker);
                    });
                }
                Sink::Store(store) => {
                    let (store, batch) = (store.clone(), self.fill(first, &mut records, &stop).await);
                    tokio::spawn(async move {
                        delivery.count(batch.len(), store.write(batch).await);
                        drop(worker);
                    });
                }
            }
        }
    }

    /// Waits for a file's worth of records. After `stop` it waits for none, since the process may be killed.
    async fn fill(
        &self,
        first: Record,
        records: &mut mpsc::UnboundedReceiver<Record>,
        stop: &CancellationToken,
    ) -> Vec<Record> {
        let deadline = Instant::now() + self.options.batch_interval.unwrap_or(A_YEAR).min(A_YEAR);
        let (mut bytes, mut batch) = (first.share.bytes(), vec![first]);
        // A batch that took the whole queue would wait for records that cannot get in.
        while batch.len() < self.options.batch_size && bytes < self.options.queue_bytes / 4 {
            let next = match records.try_recv() {
                Ok(record) => Some(record),
                Err(_) => {
                    stop.run_until_cancelled(timeout_at(deadline, records.recv())).await.and_then(|next| next.ok()?)
                }
            };
            let Some(record) = next else { break };
            bytes += record.share.bytes();
            batch.push(record);
        }
        batch
    }

    fn count(&self, records: usize, outcome: Result<(), String>) {
        let Err(error) = outcome else {
            self.metrics.log_sent.inc_by(records as u64);
            return;
        };
        let so_far = self.metrics.log_dropped(Loss::SinkFailed).inc_by(records as u64) + records as u64;
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() > BETWEEN_COMPLAINTS) {
            *last = Some(Instant::now());
            warn!(error, so_far, "dropping log records that the sink did not take");
        }
    }
}
